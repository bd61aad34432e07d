import faulthandler
import pkgutil
import signal
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

import typer

from recokit.cli._rule_options import with_rule_options
from recokit.errors import RecokitError
from recokit.filters import Filters


def _flag(panel: str, metavar: str, text: str, *names: str, **more: Any) -> Any:
    return typer.Option(*names, metavar=metavar, help=text, rich_help_panel=panel, **more)


STOP_SECONDS = 15.0  # a batch gives up on Kafka after 10 s, and an orchestrator waits for 30
_KAFKA, _CLICKS, _STATE = "Kafka", "Reading the clicks", "State and monitoring"


@with_rule_options
def stream(
    model: Annotated[Path, typer.Argument(help="A model folder. A newly saved model is picked up while running.")],
    k: Annotated[int, typer.Option("-k", help="Items in each answer.")] = 20,
    learn: Annotated[bool, typer.Option(help="Learn from each click, new items too.")] = True,
    goal: Annotated[
        str | None,
        typer.Option(metavar="TYPE", help="Rank by a goal that the model was trained for, such as purchase."),
    ] = None,
    path: Annotated[
        Path | None, typer.Option("--input", help="Without Kafka: a file of JSON lines. Default: standard input.")
    ] = None,
    servers: Annotated[str | None, _flag(_KAFKA, "HOST:PORT", "Brokers, with commas.", "--bootstrap-servers")] = None,
    input_topic: Annotated[str | None, _flag(_KAFKA, "TOPIC", "Where the clicks are.")] = None,
    output_topic: Annotated[str | None, _flag(_KAFKA, "TOPIC", "Where the answers go.")] = None,
    dead_letter_topic: Annotated[str | None, _flag(_KAFKA, "TOPIC", "Where bad records go. Default: the log.")] = None,
    from_beginning: Annotated[
        bool, _flag(_KAFKA, "", "A new group starts at the oldest click, not at the next.", "--from-beginning")
    ] = False,
    kafka: Annotated[
        list[str] | None,
        _flag(
            _KAFKA, "OPTION=VALUE", "An option of kafka-python; repeat for more. VALUE may be env:NAME or file:PATH."
        ),
    ] = None,
    session_field: Annotated[
        str | None,
        _flag(_CLICKS, "NAME", "Each field is found as in training. A dot reaches into an object or a list."),
    ] = None,
    visitor_field: Annotated[str | None, _flag(_CLICKS, "NAME", "The visitor, whose pauses end sessions.")] = None,
    item_field: Annotated[str | None, _flag(_CLICKS, "NAME", "The clicked item.")] = None,
    time_field: Annotated[str | None, _flag(_CLICKS, "NAME", "The click's time, if it has one.")] = None,
    event_field: Annotated[str | None, _flag(_CLICKS, "NAME", "The event's type, if it has one.")] = None,
    event_type: Annotated[
        list[str] | None, _flag(_CLICKS, "TYPE", "Keep events of this type; repeat for more. Default: as in training.")
    ] = None,
    decoder: Annotated[
        str | None, _flag(_CLICKS, "MODULE:FUNCTION", "Turns a record's bytes into a dict. Default: JSON.")
    ] = None,
    idle_minutes: Annotated[
        float | None, _flag(_CLICKS, "N", "The pause that ends a session. Default: as in training, usually 30.")
    ] = None,
    state: Annotated[
        str | None,
        _flag(
            _STATE,
            "URL",
            "SQLite or PostgreSQL. Default: sqlite:///recokit-state.db with Kafka, or else memory.",
            envvar="RECOKIT_STATE",
        ),
    ] = None,
    group: Annotated[str, _flag(_STATE, "NAME", "Workers of one group share the clicks and sessions.")] = "recokit",
    metrics_host: Annotated[str, _flag(_STATE, "HOST", "Where /health and /metrics listen.")] = "127.0.0.1",
    metrics_port: Annotated[
        int | None, _flag(_STATE, "PORT", "Default: any free one with Kafka, or else none.", min=0, max=65535)
    ] = None,
    *,
    filters: Filters,
) -> None:
    """Answer live clicks with recommendations, from Kafka or from JSON lines."""
    if servers is None and (input_topic or output_topic or dead_letter_topic or from_beginning or kafka):
        raise RecokitError("the Kafka flags need a broker: add --bootstrap-servers HOST:PORT")
    if servers is not None and path is not None:
        raise RecokitError("give either --bootstrap-servers or --input, not both")
    if servers is not None and not (input_topic and output_topic):
        raise RecokitError("--bootstrap-servers needs --input-topic and --output-topic")

    from recokit.adapters.engine import Engine
    from recokit.adapters.kafka.options import KafkaOptions, parse_options
    from recokit.adapters.kafka_stream import KafkaStream
    from recokit.adapters.line_stream import LineStream
    from recokit.adapters.records.clicks import ClickFormat, decode_json
    from recokit.adapters.running.metrics import serving

    types = tuple(event_type) if event_type else None
    decode = _decoder(decoder) if decoder else decode_json
    clicks = ClickFormat(session_field, item_field, time_field, event_field, types, decode, visitor_field)
    options = parse_options(kafka or [])
    if servers is not None:
        KafkaOptions(servers, options).check()  # before the model, which takes much longer to load
    engine = Engine(model, k=k, filters=filters, clicks=clicks, idle_minutes=idle_minutes, learn=learn, goal=goal)
    worker: KafkaStream | LineStream
    if servers is not None and input_topic and output_topic:
        metrics_port = metrics_port or 0
        worker = KafkaStream(
            engine,
            servers,
            input_topic,
            output_topic,
            dead_letter_topic=dead_letter_topic,
            group=group,
            state=state,
            from_beginning=from_beginning,
            kafka=options,
        )
    else:
        worker = LineStream(engine, path, sys.stdout.buffer, state=state, group=group)
    for each in (signal.SIGTERM, signal.SIGINT):
        signal.signal(each, lambda *_: _stop(worker.stop))
    with serving(engine.metrics, metrics_host, metrics_port):
        worker.run()


def _stop(after_the_batch: Callable[[], None]) -> None:
    """If the batch never ends, show where it hangs and exit 1. Nothing of it is stored, so it is read again."""
    after_the_batch()
    faulthandler.dump_traceback_later(STOP_SECONDS, exit=True)


def _decoder(name: str) -> Any:
    sys.path.append(str(Path.cwd()))  # last, so that a file here cannot stand in for an installed module
    try:
        function = pkgutil.resolve_name(name)
    except (ImportError, AttributeError, ValueError, SyntaxError) as error:
        raise RecokitError(f"cannot import --decoder {name} ({error}): give MODULE:FUNCTION") from None
    if not callable(function):
        raise RecokitError(f"--decoder {name} is not a function: give MODULE:FUNCTION")
    return function
