"""Apache Kafka with TLS, SASL and ACLs. Its plain listener is for the tests, as the superuser."""

import shutil
import subprocess
from contextlib import closing

import pytest
from brokers import Topics
from confluent_kafka.admin import AclBinding, AclBindingFilter, ResourcePatternType
from kafka_streams import assert_answered, assert_stored_once, running, send, wait_for_answers, worker
from local_kafka import HOST, free_ports
from serving import offline, random_clicks, wait_for

import recokit
from recokit.adapters.kafka.options import KafkaOptions
from recokit.adapters.state.store import DEFAULT_STATE

pytest_plugins = ["serving_fixtures"]
pytestmark = pytest.mark.slow

USER, PASSWORD = "shop", "hunter2"


@pytest.fixture(scope="module")
def secured(start_kafka, tmp_path_factory):
    """(broker, address of its secure listener, options to log in there)"""
    if not shutil.which("openssl"):
        pytest.skip("openssl is not installed")
    folder, (port,) = tmp_path_factory.mktemp("tls"), free_ports(1)
    certificate, key, both = folder / "certificate.pem", folder / "key.pem", folder / "both.pem"
    request = f"openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=test -addext subjectAltName=IP:{HOST}"
    subprocess.run([*request.split(), "-out", certificate, "-keyout", key], check=True, capture_output=True)
    both.write_text(key.read_text() + certificate.read_text())
    modules, listener = "org.apache.kafka.common.security", "listener.name.sasl_ssl"
    settings = {
        "ssl.keystore.type": "PEM",
        "ssl.keystore.location": both,
        "sasl.enabled.mechanisms": "SCRAM-SHA-512,PLAIN",
        f"{listener}.scram-sha-512.sasl.jaas.config": f"{modules}.scram.ScramLoginModule required;",
        f"{listener}.plain.sasl.jaas.config": f'{modules}.plain.PlainLoginModule required user_{USER}="{PASSWORD}";',
        "authorizer.class.name": "org.apache.kafka.metadata.authorizer.StandardAuthorizer",
        "super.users": "User:ANONYMOUS",
    }
    scram = ("--add-scram", f"SCRAM-SHA-512=[name={USER},password={PASSWORD}]")
    broker = start_kafka(settings=settings, listeners={"SASL_SSL": port}, format_options=scram)
    login = {"security_protocol": "SASL_SSL", "ssl_cafile": str(certificate), "sasl_mechanism": "SCRAM-SHA-512"}
    return broker, f"{HOST}:{port}", login | {"sasl_plain_username": USER, "sasl_plain_password": PASSWORD}


@pytest.fixture
def topics(secured):
    """With no more rights than the docs ask for."""
    with closing(Topics(secured[0])) as topics:
        rights = [("TOPIC", topics.clicks, "READ"), ("TOPIC", topics.output, "WRITE"), ("GROUP", topics.group, "READ")]
        topics.broker.ask("create_acls", [right(AclBinding, *each) for each in rights])
        yield topics


def right(kind, resource, name, operation):
    return kind(resource, name, ResourcePatternType.LITERAL, f"User:{USER}", "*", operation, "ALLOW")


def secure_worker(model, topics, secured, **settings):
    _, servers, login = secured
    return worker(model, topics, servers, **{"kafka": login} | settings)


@pytest.mark.parametrize("mechanism", ["SCRAM-SHA-512", "PLAIN"])
def test_clicks_are_answered_over_tls_with_a_password(knn, topics, secured, mechanism):
    clicks = random_clicks(1200)
    send(topics, clicks)
    with running(secure_worker(knn, topics, secured, kafka=secured[2] | {"sasl_mechanism": mechanism})) as stream:
        assert_answered(topics, clicks, offline(knn, clicks))
        assert stream.engine.live.health.status == "ok"


@pytest.mark.parametrize(
    ("fault", "cause"),
    [
        ({"sasl_plain_password": "hunter3"}, "SaslAuthenticationFailed|wrong user name or password"),
        ({"ssl_cafile": None}, "certificate"),
    ],
)
def test_a_refused_login_names_its_cause(secured, fault, cause):
    _, servers, login = secured
    with pytest.raises(recokit.RecokitError, match=cause) as raised:
        KafkaOptions(servers, login | fault).check()
    assert "hunter" not in str(raised.value)


@pytest.mark.parametrize(
    ("denied", "message"),
    [({"dead_letter_topic": "private"}, "denies access to the topic 'private'"), ({"group": "b"}, "GroupAuthoriz")],
)
def test_a_right_that_is_missing_at_the_start_is_an_error(knn, topics, secured, denied, message):
    with pytest.raises(recokit.RecokitError, match=message):
        secure_worker(knn, topics, secured, **denied).run()


@pytest.mark.parametrize(("which", "operation"), [("clicks", "READ"), ("output", "WRITE")])
def test_a_right_that_is_taken_away_shows_in_health_and_loses_nothing(knn, topics, secured, which, operation):
    def refused():
        sent.extend(more := clicks[len(sent) : len(sent) + 1])
        send(topics, more, producer=producer)
        return "TopicAuthorizationFailed" in health.problems.get("kafka", "")

    clicks, sent, producer = random_clicks(2000), [], topics.producer()
    needed = "TOPIC", getattr(topics, which), operation
    with running(secure_worker(knn, topics, secured)) as stream:
        health = stream.engine.live.health
        refused()
        wait_for_answers(topics, 1)
        topics.broker.ask("delete_acls", [right(AclBindingFilter, *needed)])
        wait_for(refused)
        assert health.status == "down"
        topics.broker.ask("create_acls", [right(AclBinding, *needed)])
        assert_stored_once(DEFAULT_STATE, topics, sent, knn)
        assert_answered(topics, sent, offline(knn, sent))
        wait_for(lambda: health.status == "ok")
