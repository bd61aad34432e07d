"""kafka-python's settings: our defaults, the user's on top, and secrets kept out of messages."""

import logging
import os
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from kafka.errors import KafkaError, KafkaTimeoutError

from recokit.adapters.kafka.client import Consumer, Producer
from recokit.errors import RecokitError

_SHARED = {"bootstrap_timeout_ms": 6000, "reconnect_backoff_max_ms": 2000, "metrics_enabled": False}
_CONSUMER = _SHARED | {
    "isolation_level": "read_committed",
    "session_timeout_ms": 10_000,
    "heartbeat_interval_ms": 1000,  # a worker hears of a rebalance by its heartbeat, and the others wait for it
    "max_poll_interval_ms": 60_000,  # after which a stuck worker's partitions go to the others
    "request_timeout_ms": 10_000,
    "fetch_max_wait_ms": 100,
}
# Half of what a topic accepts by default.
_PRODUCER = _SHARED | {"batch_size": 512 * 1024, "max_block_ms": 5000}

_DELIVERY = "it would put clicks or answers at risk"
_REFUSED = {
    "bootstrap_servers": "use --bootstrap-servers",
    "group_id": "use --group",
    "auto_offset_reset": "use --from-beginning",
    "enable_auto_commit": _DELIVERY,
    "acks": _DELIVERY,
    "transactional_id": _DELIVERY,
    "key_deserializer": "use --decoder",
    "value_deserializer": "use --decoder",
    "key_serializer": "keys are written as UTF-8",
    "value_serializer": "answers are written as JSON",
    "ssl_crlfile": "kafka-python cannot apply it; pass an ssl_context from Python",
    "ssl_ciphers": "kafka-python ignores it; pass an ssl_context from Python",
}
_SECRETS = ("sasl_plain_password", "ssl_password", "proxy_url", "socks5_proxy")
_DEFAULTS = Producer.DEFAULT_CONFIG | Consumer.DEFAULT_CONFIG


class KafkaOptions:
    """Options by kafka-python's names. Each goes to the consumer, the producer or both, whichever knows it."""

    def __init__(self, servers: str, options: Mapping[str, Any]) -> None:
        for name in options:
            if name in _REFUSED:
                raise RecokitError(f"the Kafka option {name} cannot be set: {_REFUSED[name]}")
            if name not in _DEFAULTS:
                raise RecokitError(f"{name!r} is not an option of kafka-python, whose names look like sasl_mechanism")
        protocol = options.get("security_protocol", "PLAINTEXT")
        for layer in ("SSL", "SASL"):
            # kafka-python would ignore them, and connect in the clear.
            if layer not in protocol and any(name.startswith(layer.lower()) for name in options):
                raise RecokitError(f"{layer.lower()}_ options need a security_protocol with {layer}, such as SASL_SSL")
        self._servers = servers
        self._options = {**options, "bootstrap_servers": [server.strip() for server in servers.split(",")]}

    def check(self) -> None:
        """Raise unless a broker lets us in."""
        with self.explaining_failure():
            self.consumer("unjoined").close()  # some options are refused without a group

    def consumer(self, group: str | None) -> Consumer:
        # With no reset policy, an offset that the topic does not have raises instead of being skipped.
        fixed = {"group_id": group, "enable_auto_commit": False, "auto_offset_reset": "none"}
        return Consumer(**_CONSUMER | self._known_to(Consumer) | fixed)

    def producer(self) -> Producer:
        # Batches are handed over whole, so there is nothing to linger for.
        return Producer(**_PRODUCER | self._known_to(Producer) | {"linger_ms": 0})

    def redact(self, message: object) -> str:
        text = str(message)
        for name in _SECRETS:
            if secret := self._options.get(name):
                text = text.replace(str(secret), "***")
        return text

    @contextmanager
    def explaining_failure(self) -> Iterator[None]:
        """A refused connection, a bad certificate and a wrong password all raise a time-out. The log tells which."""
        cause, client_log = _FirstCause(logging.WARNING), logging.getLogger("kafka.net")
        client_log.addHandler(cause)
        try:
            yield
        except RecokitError:
            raise
        except (KafkaError, OSError, ValueError) as error:
            reason = self.redact(cause.error if cause.error and isinstance(error, KafkaTimeoutError) else error)
            if "socket disconnected" in reason and "sasl_mechanism" in self._options:
                # kafka-python drops a reply that arrives together with the hang-up.
                reason += ", as after a wrong user name or password"
            raise RecokitError(
                f"cannot use Kafka at {self._servers}: check --bootstrap-servers and --kafka ({reason})"
            ) from None
        finally:
            client_log.removeHandler(cause)

    def _known_to(self, client: Any) -> dict[str, Any]:
        return {name: value for name, value in self._options.items() if name in client.DEFAULT_CONFIG}


class _FirstCause(logging.Handler):
    error: Exception | None = None

    def emit(self, record: logging.LogRecord) -> None:
        self.error = self.error or next((part for part in record.args or () if isinstance(part, Exception)), None)


def parse_options(pairs: Iterable[str]) -> dict[str, Any]:
    """OPTION=VALUE pairs from the command line. A value of `env:NAME` or `file:PATH` is read from there."""
    options = {}
    for pair in pairs:
        name, equals, text = pair.partition("=")
        if not equals:  # no message quotes a value, which may be a secret
            raise RecokitError("--kafka takes OPTION=VALUE, such as security_protocol=SASL_SSL")
        try:
            options[name] = _typed(name, _fetched(text))
        except (ValueError, KeyError, OSError) as error:
            unread = "names a variable or file that cannot be read"
            problem = "is not of the type that it takes" if isinstance(error, ValueError) else unread
            raise RecokitError(f"the value of --kafka {name} {problem}") from None
    return options


def _fetched(text: str) -> str:
    if text.startswith("env:"):
        return os.environ[text.removeprefix("env:")]
    if text.startswith("file:"):
        return Path(text.removeprefix("file:")).read_text("utf-8").rstrip("\r\n")
    return text


def _typed(name: str, text: str) -> object:
    default = _DEFAULTS.get(name)
    if name == "api_version":
        return tuple(map(int, text.split(".")))
    if isinstance(default, bool):
        return bool(("false", "true").index(text.lower()))
    if isinstance(default, int | float) or name.endswith("_bytes"):
        return int(text)
    return text
