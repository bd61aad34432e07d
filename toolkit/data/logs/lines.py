"""A text file in blocks of whole lines, none of which may be endless."""

from collections.abc import Iterator
from typing import TextIO

MAX_LINE_CHARACTERS = 1 << 23
BLOCK_CHARACTERS = 1 << 23  # no more than that, so that a line which is too long crosses the end of a block


class LongLineError(Exception):
    """Whoever knows the file's name says so."""


def rest_of_line(text: TextIO, read_already: int = 0) -> str:
    allowed = MAX_LINE_CHARACTERS - read_already
    rest = text.readline(allowed + 1)
    if len(rest.removesuffix("\n")) > allowed:
        raise LongLineError
    return rest


def first_lines(text: TextIO, count: int | None) -> list[str]:
    """So many lines, or as many as fill a block. None is every line."""
    lines, size = [], 0
    while line := rest_of_line(text):
        lines.append(line)
        size += len(line)
        if count is not None and (len(lines) == count or size > MAX_LINE_CHARACTERS):
            break
    return lines


def blocks(start: str, text: TextIO) -> Iterator[str]:
    """`start` and then the rest of `text`."""
    while block := start + text.read(BLOCK_CHARACTERS):
        yield block + rest_of_line(text, len(block) - block.rfind("\n") - 1)
        start = ""
