"""Lets a dataclass of flags stand as one parameter of a command, so that commands can share it."""

import functools
import inspect
from collections.abc import Callable
from typing import Annotated, Any

import typer

Command = Callable[..., None]

Log = Annotated[str, typer.Argument(help="A click log: a file, folder, glob or database URL.", show_default=False)]
LogOrDemo = Annotated[
    str | None, typer.Argument(help="A click log: a file, folder, glob or database URL. Default: a generated shop.")
]
Model = Annotated[str, typer.Argument(help="A model folder.", show_default=False)]
K = Annotated[int, typer.Option("-k", min=1, help="Items in an answer.")]
Ks = Annotated[
    list[str] | None, typer.Option("-k", metavar="N", help="Items in an answer, or several: 5,10,20. Default: 20.")
]
Replay = Annotated[bool, typer.Option("--replay", help="Learn each click once it is predicted, as `serve` does.")]
Last = Annotated[bool, typer.Option("--last", help="Score only each session's last click: leave-one-out.")]
Items = Annotated[
    str | None, typer.Option(metavar="FILE|URL", help="An item table: its columns describe the items, new ones too.")
]
ItemsTable = Annotated[str | None, typer.Option(metavar="NAME", help="The table, if --items is a database.")]
Json = Annotated[bool, typer.Option("--json", help="Print JSON.")]


def parse_ks(flags: list[str] | None) -> list[int]:
    try:
        return [int(number) for flag in flags or () for number in flag.split(",")]
    except ValueError:
        raise typer.BadParameter("give whole numbers, such as 20 or 5,10,20", param_hint="-k") from None


def flag_group(parameter: str, build: Callable[..., Any]) -> Callable[[Command], Command]:
    """A decorator that replaces a command's `parameter` by those of `build`, and passes it what `build` returns."""
    # The prefix keeps the flags clear of the command's own parameters.
    flags = {
        name: each.replace(name=f"{parameter}_{name}", kind=each.KEYWORD_ONLY)
        for name, each in inspect.signature(build).parameters.items()
    }

    def decorate(command: Command) -> Command:
        @functools.wraps(command)
        def wrapper(**arguments: Any) -> None:
            group = build(**{name: arguments.pop(flag.name) for name, flag in flags.items()})
            command(**arguments, **{parameter: group})

        own = inspect.signature(command, eval_str=True).parameters.values()
        parameters = [*(each for each in own if each.name != parameter), *flags.values()]
        wrapper.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
        wrapper.__annotations__ = {each.name: each.annotation for each in parameters}
        return wrapper

    return decorate
