"""The stream without a broker: JSON lines in, JSON lines out."""

import codecs
import logging
import os
import select
import threading
import time
import zlib
from collections import Counter
from collections.abc import Iterator
from io import FileIO
from itertools import islice
from pathlib import Path
from typing import BinaryIO

from recokit.adapters.engine import BATCH_RECORDS, PURGE_SECONDS, Batch, Engine, Read
from recokit.adapters.records.clicks import MAX_RECORD_BYTES, Record, Source
from recokit.adapters.records.messages import BadRecordLog
from recokit.adapters.state.database import fatal_database_errors
from recokit.adapters.state.store import DEFAULT_GROUP, Position, PositionMovedError, State
from recokit.errors import RecokitError

log = logging.getLogger("recokit")


class LineStream:
    """Answers the clicks of a file, or of standard input if `path` is None.

    >>> LineStream(Engine("model"), Path("clicks.jsonl"), sys.stdout.buffer).run()

    Sessions live in memory unless `state` is given. Then a file that was read before resumes where it was left.
    """

    def __init__(
        self,
        engine: Engine,
        path: Path | None,
        output: BinaryIO,
        *,
        state: str | None = None,
        group: str = DEFAULT_GROUP,
    ) -> None:
        self.engine, self._path, self._output = engine, path, output
        self._state = State(state or "sqlite://", group)
        self._topic = ascii(str(path.resolve()))[1:-1] if path else "stdin"
        self._resumes = bool(path and state)
        self._has_resumed = False
        self._stopping = threading.Event()
        self._bad_records, self._totals = BadRecordLog(), Counter[str]()

    def stop(self) -> None:
        """Make `run` return after the batch in hand. Any thread or a signal handler may call it."""
        self._stopping.set()

    def run(self) -> None:
        try:
            with (
                FileIO(self._path or 0, closefd=bool(self._path)) as file,
                fatal_database_errors(),
                self.engine.running(self._state, in_a_hurry=not file.seekable()),
            ):
                self._answer(file)
        except PositionMovedError:
            raise RecokitError(
                f"another process is reading {self._topic} into this state: give another --group"
            ) from None
        finally:
            self._state.engine.dispose()
        answered, skipped, bad = (self._totals[name] for name in ("answered", "skipped", "bad"))
        if not answered and (bad or (skipped and not self._has_resumed)):
            raise RecokitError(
                f"none of the {bad + skipped:,} lines is a click: {bad:,} are bad (see above), "
                f"and {skipped:,} are events of other types (see --event-type)"
            )
        log.info(f"Answered {answered:,} clicks; skipped {skipped:,} events of other types and {bad:,} bad lines")

    def _answer(self, file: FileIO) -> None:
        self._state.start_at(self._topic, {0: 0})
        position = self._state.positions(self._topic)[0]
        done = position.next_offset if self._has_been_read(file, position) else 0
        if done:
            self._has_resumed = True
            log.info(f"Resuming after line {done:,}: the state already holds the lines before")
        self.engine.live.health.ready = True
        # Not at once: the first lines may continue the sessions of a run long ago.
        count, checksum, purge_at = 0, 0, time.monotonic() + self.engine.reading.keep_seconds
        for lines in self._batches(file):
            now = time.time()
            records = [
                Record(Source(self._topic, 0, number), now, None, line)
                for number, line in enumerate(lines, count + 1)
                if number > done and line.strip()
            ]
            count, checksum = count + len(lines), zlib.crc32(b"".join(lines), checksum)
            if records:
                read = Read(records, position, Position(count, count, checksum))
                position = self.engine.process(self._state, self._topic, {0: read}, self._deliver)[0]
            if time.monotonic() > purge_at:
                self._purge()
                purge_at = time.monotonic() + PURGE_SECONDS
        if not self._stopping.is_set():
            self._purge()

    def _purge(self) -> None:
        self.engine.purge(self._state, positions={}, ends={})  # a line arrives when it is read, so none is waiting

    def _has_been_read(self, file: FileIO, position: Position) -> bool:
        """Whether the file still begins with the lines that the state has had from it."""
        if not (self._resumes and position.next_offset and file.seekable()):
            return False
        checksum = 0
        for line in islice((line for lines in self._batches(file) for line in lines), position.next_offset):
            checksum = zlib.crc32(line, checksum)
        file.seek(0)
        return checksum == position.checksum

    def _batches(self, file: FileIO) -> Iterator[list[bytes]]:
        """The whole lines that have arrived, without waiting for more. An oversized line is cut, to stay oversized."""
        rest, limit = b"", MAX_RECORD_BYTES + 1 + len(codecs.BOM_UTF8)
        while not self._stopping.is_set():
            # A plain read would sleep through stop(). Windows can only select on sockets.
            if os.name == "posix" and not select.select([file], [], [], 0.2)[0]:
                continue
            chunk = file.read(MAX_RECORD_BYTES)
            if not chunk and self._resumes and self._is_half_written(rest):
                log.info("The last line is unfinished, and is left for the next run")
                return
            lines = (rest + chunk).split(b"\n")
            rest = lines.pop()[:limit] if chunk else b""
            for start in range(0, len(lines), BATCH_RECORDS):
                yield [line.removeprefix(codecs.BOM_UTF8) for line in lines[start : start + BATCH_RECORDS]]
            if not chunk:
                return

    def _is_half_written(self, last_line: bytes) -> bool:
        try:
            self.engine.clicks.read(
                Record(Source(self._topic, 0, 0), 0.0, None, last_line.removeprefix(codecs.BOM_UTF8)),
                self.engine.reading,
            )
        except RecokitError:
            return bool(last_line.strip())
        return False

    def _deliver(self, batch: Batch) -> None:
        self._output.write(b"".join(answer + b"\n" for _, answer in batch.answers))
        self._output.flush()
        for letter in batch.dead_letters:
            self._bad_records.write(f"line {letter.source.offset}", letter.reason)
        self._totals.update(answered=len(batch.answers), skipped=batch.skipped, bad=len(batch.dead_letters))
