"""Writing results. The destination changes only once every row is ready, and then all at once."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory

import polars as pl

from recokit.data.logs.id_columns import without_formulas
from recokit.data.logs.sources import JSON_SUFFIXES, PARQUET_SUFFIXES, Source, is_url
from recokit.data.logs.tables import BATCH_ROWS, Table
from recokit.errors import RecokitError
from recokit.support.files import refuse_folder, replacing

Batch = tuple[Sequence[str], Sequence[Sequence[tuple[str, float]]]]

_SCHEMA = pl.Schema({"session_id": pl.String, "rank": pl.Int32, "item_id": pl.String, "score": pl.Float64})
_SEPARATORS = {".csv": ",", ".tsv": "\t"}


def write_recommendations(batches: Iterable[Batch], destination: str | Path, table: str | None = None) -> int:
    """Write (session ids, their answers) to a file or a database, one row a recommendation. Returns how many rows."""
    if is_url(destination):
        return _to_database(batches, str(destination), table or "recommendations")
    if table is not None:
        raise RecokitError("a table to write to needs a database URL as the output, such as sqlite:///shop.db")
    path = Path(destination).expanduser()
    if _suffix(path) not in (*_SEPARATORS, *JSON_SUFFIXES[:2], *PARQUET_SUFFIXES):
        raise RecokitError(f"cannot write {path}: end its name in .csv, .tsv, .parquet or .jsonl")
    refuse_folder(path)
    if path.is_file() and path.stat().st_size:
        _refuse_other_data(path)
    with replacing(path) as draft:
        rows, count = _spooled(batches, draft.parent)
        write_table(rows, draft)
    return count


def write_table(rows: pl.LazyFrame, path: Path) -> None:
    suffix = _suffix(path)
    with path.open("wb") as file:
        if suffix in PARQUET_SUFFIXES:
            rows.sink_parquet(file)
        elif suffix in JSON_SUFFIXES:
            rows.sink_ndjson(file)
        else:
            # Text is always quoted, or a spreadsheet that splits at semicolons could find a formula inside an id.
            safe = rows.with_columns(without_formulas(pl.col(name)).alias(name) for name in _text_columns(rows))
            safe.sink_csv(file, separator=_SEPARATORS[suffix], quote_style="non_numeric")


def _text_columns(rows: pl.LazyFrame) -> list[str]:
    return [name for name, dtype in rows.collect_schema().items() if dtype == pl.String]


def _suffix(path: Path) -> str:
    return path.suffix.lower()


def _refuse_other_data(path: Path) -> None:
    """Naming the input as the output is an easy slip, and would destroy it."""
    tables: list[Table] = []
    with suppress(RecokitError):
        Source(path).read(tables.append)
    if [table.columns for table in tables] != [_SCHEMA.names()]:
        raise RecokitError(f"{path} holds data other than recommendations: write to another file, or delete it")


def _spooled(batches: Iterable[Batch], folder: Path) -> tuple[pl.LazyFrame, int]:
    """The rows wait on disk, so that memory stays bounded and a database is not locked while the model works."""
    parts: list[Path] = []
    count = 0
    for frame in _frames(batches):
        parts.append(folder / f"{len(parts)}.part")
        frame.write_parquet(parts[-1], compression="lz4")
        count += len(frame)
    return pl.scan_parquet(parts, glob=False), count


def _frames(batches: Iterable[Batch]) -> Iterator[pl.DataFrame]:
    rows: list[tuple[str, int, str, float]] = []
    for session_ids, answers in batches:
        for session_id, answer in zip(session_ids, answers, strict=True):
            rows += [(session_id, rank, item, score) for rank, (item, score) in enumerate(answer, 1)]
        if len(rows) >= BATCH_ROWS:
            yield pl.DataFrame(rows, schema=_SCHEMA, orient="row")
            rows = []
    yield pl.DataFrame(rows, schema=_SCHEMA, orient="row")


def _to_database(batches: Iterable[Batch], url: str, table: str) -> int:
    import sqlalchemy as sa  # slow to import

    from recokit.data.logs.sql import connect, locate

    with connect(url, create=True) as connection, TemporaryDirectory(prefix="recokit-") as folder:
        name, schema = locate(connection, table)
        target = sa.Table(
            name,
            sa.MetaData(),
            sa.Column("session_id", sa.Text),
            sa.Column("rank", sa.Integer),
            sa.Column("item_id", sa.Text),
            sa.Column("score", sa.Double),
            schema=schema,
        )
        target.create(connection, checkfirst=True)
        if [column["name"] for column in sa.inspect(connection).get_columns(name, schema)] != _SCHEMA.names():
            raise RecokitError(f"the table {table!r} holds data other than recommendations: write to another table")
        connection.execute(target.delete().where(sa.false()))  # fails now if we may not write
        connection.rollback()

        rows, count = _spooled(batches, Path(folder))
        # One transaction, which keeps the table's indexes and grants: readers see the old rows or the new ones.
        target.create(connection, checkfirst=True)
        connection.execute(target.delete())
        for frame in rows.collect_batches(chunk_size=20_000):
            if len(frame):
                connection.execute(target.insert(), frame.to_dicts())
        connection.commit()
    return count
