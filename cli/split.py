from contextlib import ExitStack
from pathlib import Path
from typing import Annotated

import typer

from recokit.cli._console import print_table
from recokit.cli._log_options import LogReader, with_log_options
from recokit.cli._options import Log
from recokit.errors import RecokitError
from recokit.support.files import refuse_folder, replacing


@with_log_options
def split(
    data: Log,
    test_days: Annotated[float | None, typer.Option(help="Test on the sessions that end in the last N days.")] = None,
    protocol: Annotated[
        str | None, typer.Option(help="Make a split of the paper's: diginetica, yoochoose-1/64 or yoochoose-1/4.")
    ] = None,
    out: Annotated[Path, typer.Option(help="The folder for train.csv and test.csv.")] = Path("split"),
    overwrite: Annotated[bool, typer.Option("--overwrite", help="Replace those files if they exist.")] = False,
    *,
    reader: LogReader,
) -> None:
    """Cut a click log by time into a training and a test file of whole sessions."""
    from recokit.data.logs.reading import read_log
    from recokit.data.logs.splits import PROTOCOLS, as_rows, split_by_protocol, split_by_time
    from recokit.data.logs.writing import write_table

    if (test_days is None) == (protocol is None) or (protocol is not None and protocol not in PROTOCOLS):
        raise RecokitError(f"give either --test-days N or --protocol with one of {', '.join(PROTOCOLS)}")
    paths = [out / "train.csv", out / "test.csv"]
    for path in paths:
        refuse_folder(path)
        if path.exists() and not overwrite:
            raise RecokitError(f"{path} exists: give another --out, or --overwrite")

    options = reader.options()
    if protocol is not None and ".dat" in Path(data).suffixes:
        options.setdefault("column_names", PROTOCOLS[protocol].column_names)
    log = read_log(data, **options)
    parts = split_by_protocol(log, PROTOCOLS[protocol]) if protocol else split_by_time(log, test_days or 0)

    out.mkdir(parents=True, exist_ok=True)
    with ExitStack() as drafts:  # neither file is replaced until both are written
        for path, clicks in zip(paths, parts, strict=True):
            write_table(as_rows(clicks, log), drafts.enter_context(replacing(path)))
    counts = [(len(clicks), clicks["session"].n_unique(), clicks["item"].n_unique()) for clicks in parts]
    print_table(
        ["file", "events", "sessions", "items", "examples"],
        [
            (path, *(f"{count:,}" for count in (events, sessions, items, events - sessions)))
            for path, (events, sessions, items) in zip(paths, counts, strict=True)
        ],
    )
