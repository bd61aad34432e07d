"""kafka-python's settings: our defaults, the user's on top, and secrets kept out of messages."""

import logging
import os
from collections.abc import Iterable, Iterator, Mapping
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

from kafka import KafkaConsumer, KafkaProducer
from kafka.errors import KafkaError, KafkaTimeoutError

from recokit.errors import RecokitError

_SHARED = {"bootstrap_timeout_ms": 6000, "reconnect_backoff_max_ms": 2000, "metrics_enabled": False}
_CONSUMER = _SHARED | {
    "isolation_level": "read_committed",
    "session_timeout_ms": 10_000,
    "fetch_max_wait_ms": 100,
}
# Each batch is flushed, so lingering only stops the sender from cutting it into many requests.
_PRODUCER = _SHARED | {"linger_ms": 100, "batch_size": 128 * 1024, "max_block_ms": 5000}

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
    "ssl_crlfile": "kafka-python cannot apply it; pass an ssl_context from Python",
    "ssl_ciphers": "kafka-python ignores it; pass an ssl_context from Python",
}
_SECRETS = ("sasl_plain_password", "ssl_password", "proxy_url", "socks5_proxy")
_DEFAULTS = KafkaProducer.DEFAULT_CONFIG | KafkaConsumer.DEFAULT_CONFIG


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
        with self.explaining_failure(), closing(self.consumer(None)) as consumer:
            # Given an api_version, bootstrap() ignores its timeout and joins an attempt that has none.
            manager = consumer._manager
            manager.run(
                manager.wait_for, manager.bootstrap_async(refresh=False), consumer.config["bootstrap_timeout_ms"]
            )

    def consumer(self, group: str | None) -> Any:
        # With no reset policy, an offset that the topic does not have raises instead of being skipped.
        fixed = {"group_id": group, "enable_auto_commit": False, "auto_offset_reset": "none"}
        return self._create(KafkaConsumer, _CONSUMER | fixed)

    def producer(self) -> Any:
        return self._create(KafkaProducer, _PRODUCER)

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
            raise RecokitError(
                f"cannot use Kafka at {self._servers}: check --bootstrap-servers and --kafka ({reason})"
            ) from None
        finally:
            client_log.removeHandler(cause)

    def _create(self, client: Any, defaults: Mapping[str, Any]) -> Any:
        chosen = {name: value for name, value in self._options.items() if name in client.DEFAULT_CONFIG}
        return client(**{**defaults, **chosen})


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
