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
    last: Annotated[
        bool, typer.Option("--last", help="Hold out each session's last click, for evaluate --last.")
    ] = False,
    out: Annotated[Path, typer.Option(help="The folder for train.csv and test.csv.")] = Path("split"),
    overwrite: Annotated[bool, typer.Option("--overwrite", help="Replace those files if they exist.")] = False,
    *,
    reader: LogReader,
) -> None:
    """Cut a click log into a training and a test file."""
    from recokit.data.logs.origin import Origin
    from recokit.data.logs.reading import read_log
    from recokit.data.logs.splits import PROTOCOLS, as_rows, split_by_protocol, split_by_time, split_last
    from recokit.data.logs.writing import write_table

    if [test_days is not None, protocol is not None, last].count(True) != 1 or (
        protocol is not None and protocol not in PROTOCOLS
    ):
        raise RecokitError(f"give either --test-days N, --last, or --protocol with one of {', '.join(PROTOCOLS)}")
    paths = [out / "train.csv", out / "test.csv"]
    for path in paths:
        refuse_folder(path)
        if path.exists() and not overwrite:
            raise RecokitError(f"{path} exists: give another --out, or --overwrite")

    options = reader.options()
    if protocol is not None:
        # The published splits have nothing but the publishers' sessions, items and times.
        options.setdefault("visitor", "none")
        if ".dat" in Path(data).suffixes:
            options.setdefault("column_names", PROTOCOLS[protocol].column_names)
    log = read_log(data, keep_others=protocol is None, **options)
    if protocol is not None:
        parts = split_by_protocol(log, PROTOCOLS[protocol])
    else:
        parts = split_last(log) if test_days is None else split_by_time(log, test_days)

    out.mkdir(parents=True, exist_ok=True)
    with ExitStack() as drafts:  # no file is replaced until all are written
        for path, clicks in zip(paths, parts, strict=True):
            rows, columns = as_rows(clicks, log)
            write_table(rows, drafts.enter_context(replacing(path)))
            Origin(log.sessions.reading, columns).write(drafts.enter_context(replacing(Origin.path_beside(path))))
    counts = [(len(clicks), clicks["session"].n_unique(), clicks["item"].n_unique()) for clicks in parts]
    examples = [events - sessions for events, sessions, _ in counts]
    if last:
        examples[1] = counts[1][1]
    print_table(
        ["file", "events", "sessions", "items", "examples"],
        [
            (path, *(f"{count:,}" for count in (*sizes, scored)))
            for path, sizes, scored in zip(paths, counts, examples, strict=True)
        ],
    )
