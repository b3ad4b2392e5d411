"""JSON objects one at a time, from a file of any size."""

import json
import re
from collections.abc import Iterator
from typing import Any, TextIO

from failcast.errors import InputError
from failcast.sources.logfile import LogFile

LONGEST_OBJECT = 256 * 1024 * 1024
"""Characters. One Slurm job with its limit of 40,000 steps fits."""
DEEPEST = 500
"""Levels of nesting that are always read. Python's own limit lies beyond."""

_CHUNK = 1024 * 1024
_BETWEEN = re.compile(r"[\s,\ufeff]*")


class CutShort(InputError):
    """The file ends inside a value."""

    def __init__(self, line: int) -> None:
        super().__init__("this is not valid JSON; the file is cut short or damaged: export it again", line)
        self.line = line


def objects(file: LogFile) -> Iterator[tuple[int, Any]]:
    """The values of JSON Lines, or the items of lists, each with its line."""
    with file.text() as text:
        stream = _Stream(text)
        while stream.peek() == "[":
            yield from stream.items()
        yield from stream.values_until("")


def listed(file: LogFile, key: str) -> Iterator[tuple[int, Any]]:
    """The items under this key in each of the file's documents, each with its line."""
    for stream in _under(file, key, "["):
        yield from stream.items()


def members(file: LogFile, key: str) -> Iterator[tuple[int, Any, Any]]:
    """Likewise for an object under this key: each line, name and value."""
    for stream in _under(file, key, "{"):
        stream.skip("{")
        for line, name in stream.values_until("}"):
            stream.skip(":")
            yield line, name, stream.value()


def _under(file: LogFile, key: str, opening: str) -> Iterator["_Stream"]:
    with file.text() as text:
        stream = _Stream(text)
        while stream.peek():
            stream.skip("{")
            for _, name in stream.values_until("}"):
                stream.skip(":")
                if name == key and stream.peek() == opening:
                    yield stream
                else:
                    stream.value()


class _Stream:
    def __init__(self, text: TextIO) -> None:
        self._text, self._buffer, self._at, self._line = text, "", 0, 1
        self._decoder = json.JSONDecoder(strict=False)

    def _more(self) -> bool:
        rest = self._buffer[self._at :]
        if len(rest) > LONGEST_OBJECT:
            raise InputError(
                f"this value passes the limit of {LONGEST_OBJECT:,} characters: is this a log?", self._line
            )
        self._buffer, self._at = rest + self._text.read(max(_CHUNK, len(rest))), 0
        return len(self._buffer) > len(rest)

    def _move(self, to: int) -> None:
        self._line += self._buffer.count("\n", self._at, to)
        self._at = to

    def peek(self) -> str:
        """The next character that means something; empty at the end."""
        while True:
            if gap := _BETWEEN.match(self._buffer, self._at):
                self._move(gap.end())
            if self._at < len(self._buffer) or not self._more():
                return self._buffer[self._at : self._at + 1]

    def skip(self, mark: str) -> None:
        if self.peek() != mark:
            raise _damaged(self._line)
        self._at += len(mark)

    def value(self) -> Any:
        self.peek()
        while True:
            try:
                value, end = self._decoder.raw_decode(self._buffer, self._at)
            except RecursionError:
                raise InputError(f"nested past the limit of {DEEPEST} levels: is this a log?", self._line) from None
            except json.JSONDecodeError as error:
                line = self._line + self._buffer.count("\n", self._at, error.pos)
                at_end = error.pos > len(self._buffer) - 20 or error.msg.startswith("Unterminated")
                if not at_end:
                    raise _damaged(line) from None
                if not self._more():
                    raise CutShort(line) from None
            except ValueError:
                raise _damaged(self._line) from None
            else:
                self._move(end)
                return value

    def values_until(self, closing: str) -> Iterator[tuple[int, Any]]:
        while self.peek() != closing:
            yield self._line, self.value()
        self.skip(closing)

    def items(self) -> Iterator[tuple[int, Any]]:
        self.skip("[")
        return self.values_until("]")


def _damaged(line: int) -> InputError:
    return InputError(str(CutShort(line)))
