"""Connecting to Kafka: options, secrets, and TLS with SASL through a gate in front of the mock broker."""

import asyncio
import shutil
import ssl
import struct
import subprocess
import threading
from contextlib import closing, suppress

import pytest
from brokers import MockBroker
from kafka.protocol.broker_version_data import BrokerVersionData
from postgres_server import free_port

import recokit
from recokit.adapters.kafka.options import KafkaOptions, parse_options

pytest_plugins = ["serving_fixtures"]

SASL_HANDSHAKE, API_VERSIONS, SASL_AUTHENTICATE, SASL_AUTHENTICATION_FAILED = 17, 18, 36, 58


def test_values_take_their_types_and_secrets_come_from_outside(tmp_path, monkeypatch):
    monkeypatch.setenv("PASSWORD", "007")
    (tmp_path / "key").write_text("a=b\n")
    pairs = ["api_version=2.3", "check_crcs=False", "linger_ms=5", "sasl_plain_password=env:PASSWORD"]
    assert parse_options([*pairs, f"ssl_password=file:{tmp_path}/key"]) == {
        "api_version": (2, 3),
        "check_crcs": False,
        "linger_ms": 5,
        "sasl_plain_password": "007",
        "ssl_password": "a=b",
    }


@pytest.mark.parametrize(
    ("pair", "message"),
    [
        ("hunter2", "OPTION=VALUE"),
        ("linger_ms=hunter2", "not of the type"),
        ("sasl_plain_password=env:hunter2", "cannot be read"),
        ("sasl.password=hunter2", "not an option"),
        ("sasl_plain_password=hunter2", "need a security_protocol with SASL"),
        ("enable_auto_commit=true", "at risk"),
        ("acks=0", "at risk"),
    ],
)
def test_bad_and_unsafe_options_are_refused_without_their_values(pair, message):
    with pytest.raises(recokit.RecokitError, match=message) as raised:
        KafkaOptions("127.0.0.1:1", parse_options([pair]))
    assert "hunter2" not in str(raised.value)


def test_an_unreachable_broker_is_one_clear_line(knn, spawn):
    servers = f"127.0.0.1:{free_port()}"
    process = spawn(
        *("stream", "model", "--bootstrap-servers", servers, "--input-topic", "a", "--output-topic", "b"),
        *("--kafka", "api_version=2.3", "--kafka", "bootstrap_timeout_ms=500"),
    )
    assert process.exit_code() == 1
    assert process.log.startswith(f"error: cannot use Kafka at {servers}") and process.log.count("\n") == 1


async def admit(reader, writer, password):
    """Play the broker's side of SASL PLAIN, which the mock lacks."""
    while True:
        request = await reader.readexactly(int.from_bytes(await reader.readexactly(4)))
        kind, correct = int.from_bytes(request[:2]), request.endswith(b"\0" + password)
        if kind == API_VERSIONS:
            versions = [struct.pack(">hhh", key, *span) for key, span in BrokerVersionData((2, 3)).api_versions.items()]
            reply = struct.pack(">hi", 0, len(versions)) + b"".join(versions) + bytes(4)
        elif kind == SASL_HANDSHAKE:
            reply = struct.pack(">hih5s", 0, 1, 5, b"PLAIN")
        else:
            reply = struct.pack(">hhiq", 0 if correct else SASL_AUTHENTICATION_FAILED, -1, 0, 0)
        writer.write(struct.pack(">i4s", 4 + len(reply), request[4:8]) + reply)
        if kind == SASL_AUTHENTICATE:
            return correct


async def relay(reader, writer):
    with closing(writer), suppress(OSError):
        while data := await reader.read(65536):
            writer.write(data)


@pytest.fixture
def gate(tmp_path):
    """(address, certificate) of a broker that wants TLS and the password hunter2."""
    if not shutil.which("openssl"):
        pytest.skip("openssl is not installed")
    certificate, key = tmp_path / "certificate.pem", tmp_path / "key.pem"
    request = "openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=test -addext subjectAltName=IP:127.0.0.1"
    subprocess.run([*request.split(), "-out", certificate, "-keyout", key], check=True, capture_output=True)
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    context.load_cert_chain(certificate, key)

    async def connected(reader, writer):
        with closing(writer), suppress(OSError, EOFError):
            if await admit(reader, writer, b"hunter2"):
                upstream, onward = await asyncio.open_connection(*broker.servers.split(":"))
                await asyncio.gather(relay(reader, onward), relay(upstream, writer))
            await reader.read()  # kafka-python drops a reply that arrives together with the hang-up

    with closing(MockBroker()) as broker, asyncio.Runner() as runner:
        server = runner.run(asyncio.start_server(connected, "127.0.0.1", 0, ssl=context))
        port, loop = server.sockets[0].getsockname()[1], runner.get_loop()
        broker.call("broker_set_host_port", 1, b"127.0.0.1", port)
        thread = threading.Thread(target=loop.run_forever)
        thread.start()
        yield f"127.0.0.1:{port}", certificate
        loop.call_soon_threadsafe(loop.stop)
        thread.join()
        server.close()


def test_tls_and_sasl_pass_through_and_a_failure_names_its_cause(gate):
    servers, certificate = gate
    login = {"security_protocol": "SASL_SSL", "sasl_mechanism": "PLAIN", "sasl_plain_username": "me"}
    login |= {"api_version": (2, 3), "sasl_plain_password": "hunter2", "ssl_cafile": str(certificate)}
    KafkaOptions(servers, login).check()
    with closing(KafkaOptions(servers, login).producer()) as producer:
        assert producer.send("topic", b"value").get(60).offset == 0
    for fault, cause in (
        ({"sasl_plain_password": "hunter3"}, "SaslAuthenticationFailed"),
        ({"ssl_cafile": None}, "certificate"),
    ):
        with pytest.raises(recokit.RecokitError, match=cause) as raised:
            KafkaOptions(servers, login | fault | {"bootstrap_timeout_ms": 2000}).check()
        assert "hunter" not in str(raised.value)
