"""From whatever the user names (a file, folder, glob, database or frame) to its tables."""

import codecs
import glob
import gzip
import io
import logging
import os
import re
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path, PurePath
from typing import IO, Any, cast
from urllib.parse import unquote

import polars as pl

from recokit.data.logs.delimited import Header, delimited_table
from recokit.data.logs.frames import pandas_table, polars_table
from recokit.data.logs.json_lines import json_table
from recokit.data.logs.lines import MAX_LINE_CHARACTERS, LongLineError
from recokit.data.logs.tables import FIRST_ROWS, EmptyTableError, Table, first_line
from recokit.errors import RecokitError

log = logging.getLogger("recokit")

JSON_SUFFIXES = (".jsonl", ".ndjson", ".json")
PARQUET_SUFFIXES = (".parquet", ".pq")
READING_SUFFIX = ".reading"  # of the file that `split` writes beside each part
_DATA_SUFFIXES = (".csv", ".tsv", ".txt", ".dat", ".inter", ".gz", ".zip", *JSON_SUFFIXES, *PARQUET_SUFFIXES)
_OTHER_FORMATS = {
    **dict.fromkeys((".xlsx", ".xls", ".ods"), "save the sheet as CSV"),
    **dict.fromkeys((".db", ".sqlite", ".sqlite3"), "give it as sqlite:///PATH with --table"),
    **dict.fromkeys((".tar", ".tgz", ".7z", ".bz2", ".xz", ".zst"), "unpack it first"),
}


def is_url(source: object) -> bool:
    return isinstance(source, str) and "://" in source


def is_database(source: object) -> bool:
    return is_url(source) or type(source).__module__.startswith("sqlalchemy.")


@dataclass(frozen=True)
class Source:
    data: Any
    encoding: str = "utf-8"
    table: str | None = None
    query: str | None = None
    header: Header = field(default_factory=Header)
    json_lines_searched: int | None = FIRST_ROWS  # for the names of the columns

    def read(self, consume: Callable[[Table], None]) -> None:
        """Call `consume` on each table while it is open, so that any failure is reported with the table's name."""
        if is_database(self.data):
            from recokit.data.logs.sql import connect, sql_table  # SQLAlchemy is slow to import

            with connect(self.data) as connection:
                consume(sql_table(connection, self.table, self.query))
        elif self.table is not None or self.query is not None:
            raise RecokitError("--table and --query need a database URL, such as sqlite:///shop.db")
        elif isinstance(self.data, str | os.PathLike):
            paths = _paths(os.fspath(self.data))
            for path in paths:
                with _explained(str(path), self.encoding, among_many=len(paths) > 1):
                    self._read_file(path, consume)
        elif isinstance(self.data, pl.DataFrame | pl.LazyFrame):
            with _explained("the data frame", self.encoding):
                consume(polars_table("the data frame", self.data.lazy()))
        elif hasattr(self.data, "iloc") and hasattr(self.data, "columns"):
            with _explained("the data frame", self.encoding):
                consume(pandas_table(self.data))
        else:
            raise RecokitError(f"cannot read a {type(self.data).__name__}: give a path, a database URL or a data frame")

    def _read_file(self, path: Path, consume: Callable[[Table], None]) -> None:
        suffix = path.suffix.lower()
        if suffix in PARQUET_SUFFIXES:
            consume(_with_partitions(polars_table(str(path), pl.scan_parquet(path, glob=False))))
        elif suffix == ".zip":
            with zipfile.ZipFile(path) as archive:
                names = _data_files(str(path), [each.filename for each in archive.infolist() if not each.is_dir()])
                for name in names:
                    label = f"{path}/{name}"
                    with _explained(label, self.encoding, among_many=len(names) > 1), archive.open(name) as file:
                        consume(_with_partitions(self._table(label, file)))
        else:
            with path.open("rb") as file:
                consume(_with_partitions(self._table(str(path), file)))

    def _table(self, name: str, file: IO[bytes]) -> Table:
        path = PurePath(name.lower())
        if path.suffix == ".gz":
            path, file = path.with_suffix(""), cast(IO[bytes], gzip.GzipFile(fileobj=file))
        if path.suffix in _OTHER_FORMATS:
            raise RecokitError(f"{name}: {path.suffix} files are not read; {_OTHER_FORMATS[path.suffix]}")
        if path.suffix in PARQUET_SUFFIXES:
            return polars_table(name, pl.scan_parquet(file.read()))
        try:
            is_utf8 = codecs.lookup(self.encoding).name == "utf-8"
            text = io.TextIOWrapper(file, "utf-8-sig" if is_utf8 else self.encoding)
        except LookupError:
            raise RecokitError(f"unknown encoding {self.encoding!r}: give --encoding a name such as cp1252") from None
        if path.suffix in JSON_SUFFIXES:
            return json_table(name, text, self.json_lines_searched)
        return delimited_table(name, text, self.header)


def _with_partitions(table: Table) -> Table:
    """Hive and Spark keep a column in the names of folders, such as event=view/part-0.parquet."""
    folders = (re.fullmatch(r"(\w+)=(.*)", folder) for folder in PurePath(table.name).parent.parts)
    return table.with_constants({match[1]: unquote(match[2]) for match in folders if match})


@contextmanager
def _explained(name: str, encoding: str, among_many: bool = False) -> Iterator[None]:
    try:
        yield
    except EmptyTableError:
        if not among_many:
            raise
        log.warning(f"{name} is empty")
    except LongLineError:
        raise RecokitError(
            f"{name} has a line of over {MAX_LINE_CHARACTERS:,} characters: write each event or session on its own line"
        ) from None
    except UnicodeError:
        raise RecokitError(f"{name} is not {encoding} text: give --encoding, such as cp1252 or utf-16") from None
    except (OSError, EOFError, RuntimeError, zlib.error, zipfile.BadZipFile, pl.exceptions.PolarsError) as error:
        raise RecokitError(f"cannot read {name} ({first_line(error)}): check that it is whole and readable") from error


def _paths(pattern: str) -> list[Path]:
    path = Path(pattern).expanduser()
    if pattern and path.is_dir():
        names = [file.relative_to(path).as_posix() for file in path.rglob("*") if file.is_file()]
        return [path / name for name in _data_files(pattern, names)]
    if pattern and path.exists():
        return [path]
    matches = sorted(glob.glob(str(path), recursive=True), key=_natural_order) if pattern else []  # noqa: PTH207
    if files := [Path(match) for match in matches if Path(match).is_file() and not match.endswith(READING_SUFFIX)]:
        return files
    raise RecokitError(f"there is no file or folder {pattern!r}: check the path")


def _data_files(folder: str, names: list[str]) -> list[str]:
    """Those files of a folder or an archive that hold data. Spark and macOS leave others that start with _ or a dot."""
    visible = [name for name in names if not re.search(r"(^|/)([._]|readme|licen[cs]e)", name, re.IGNORECASE)]
    visible = [name for name in visible if not name.endswith(READING_SUFFIX)]
    files = [name for name in visible if name.lower().endswith(_DATA_SUFFIXES) or len(visible) == 1]
    if not files:
        raise RecokitError(f"{folder} holds no CSV, TSV, Parquet or JSON Lines file: name the files with a glob")
    if others := sorted(set(visible) - set(files)):
        log.warning(f"{folder}: left out {len(others):,} file(s) of other types, such as {others[0]}")
    return sorted(files, key=_natural_order)


def _natural_order(name: str) -> list[str | int]:
    """part-2 comes before part-10, because file order is click order in a log without times."""
    return [int(part) if place % 2 else part for place, part in enumerate(re.split(r"(\d+)", name))]
