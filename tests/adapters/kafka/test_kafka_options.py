"""The options for connecting to Kafka, and their secrets."""

import pytest
from postgres_server import free_port

import recokit
from recokit.adapters.kafka.options import KafkaOptions, parse_options

pytest_plugins = ["serving_fixtures"]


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


@pytest.mark.slow
def test_an_unreachable_broker_is_one_clear_line(knn, spawn):
    servers = f"127.0.0.1:{free_port()}"
    process = spawn(
        *("stream", "model", "--bootstrap-servers", servers, "--input-topic", "a", "--output-topic", "b"),
        *("--kafka", "api_version=2.3", "--kafka", "bootstrap_timeout_ms=500"),
    )
    assert process.exit_code() == 1
    assert process.log.startswith(f"error: cannot use Kafka at {servers}") and process.log.count("\n") == 1
