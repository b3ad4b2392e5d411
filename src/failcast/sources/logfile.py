"""An input file, and the contract that every format's reader fulfils."""

from __future__ import annotations

import bz2
import gzip
import hashlib
import io
import lzma
import os
import re
import zlib
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import IO, TYPE_CHECKING, Any, Protocol, TextIO

from failcast.errors import BadCompression, InputError, in_file

if TYPE_CHECKING:
    from failcast.engine.base import Engine
    from failcast.trace.reading import Reading

HEAD_CHARACTERS = 256 * 1024
LONGEST_LINE = 1024 * 1024
GROWTH = 200
"""Logs shrink 5 to 50 times."""
ALWAYS_ALLOWED = 2**30
COLOUR = r"\x1b\[[0-9;]{0,40}[mK]"
"""What `grep --color=always` or `jq -C` puts into text."""
_OPENING = 1024


def check_unpacked(size: int, packed: int) -> None:
    if size > (limit := max(ALWAYS_ALLOWED, GROWTH * packed)):
        raise InputError(
            f"unpacks to more than its limit of {limit / 2**30:,.1f} GiB: if you trust it, unpack it yourself"
        )


class _Gzip(gzip.GzipFile):
    """Its text is read as a stream, within the same limit as what is unpacked to disk."""

    def read1(self, size: int = -1) -> bytes:
        check_unpacked(self.tell(), os.fstat(self.fileno()).st_size)
        return super().read1(size)


def _open_zstd(path: Path) -> Any:
    import pyarrow as pa

    return pa.input_stream(path, compression="zstd")


# By the bytes with which each begins, since names mislead: Google's `.parquet.gz` is no gzip file.
_COMPRESSIONS: dict[bytes, Callable[[Path], Any]] = {
    rb"\x1f\x8b": _Gzip,
    rb"BZh[1-9](1AY&SY|\x17rE8P)": bz2.open,
    rb"\xfd7zXZ": lzma.open,
    rb"\(\xb5/\xfd|[P-_]\*M\x18": _open_zstd,
}


@dataclass(frozen=True)
class Hints:
    """What the user says that a file cannot."""

    format: str | None = None
    columns: tuple[str, ...] | None = None
    timezone: str | None = None
    """The zone of times that carry no offset."""
    mapping: Mapping[str, str] = field(default_factory=dict)
    """The `--map` options, each `left=right`."""


@dataclass(frozen=True)
class LogFile:
    path: Path
    name: str
    """As the user would know it."""

    @cached_property
    def magic(self) -> bytes:
        with self.path.open("rb") as file:
            return file.read(10)

    @cached_property
    def _opening(self) -> bytes:
        with in_file(self.name), self.content() as content:
            return content.read(_OPENING)

    @property
    def tar(self) -> bool:
        return self._opening[257:].startswith(b"ustar")

    @property
    def empty(self) -> bool:
        """Grid Engine begins each new file with comments."""
        return len(self._opening) < _OPENING and not re.sub(rb"(?m)^#.*", b"", self._opening).strip()

    @cached_property
    def origin(self) -> str:
        """Tells this file from others by how it begins, and so stays the same as a long log grows."""
        with self.content() as file:
            return hashlib.sha256(file.read(HEAD_CHARACTERS)).hexdigest()[:16]

    @property
    def compression(self) -> Callable[[Path], Any] | None:
        return next((opener for start, opener in _COMPRESSIONS.items() if re.match(start, self.magic)), None)

    @property
    def gzipped(self) -> bool:
        return self.compression is _Gzip

    @property
    def parquet(self) -> bool:
        return self.magic.startswith(b"PAR1")

    @contextmanager
    def content(self) -> Iterator[IO[bytes]]:
        """Uncompressed."""
        try:
            with self.compression(self.path) if self.compression else self.path.open("rb") as content:
                yield content
        except (EOFError, zlib.error, lzma.LZMAError, OSError) as error:
            if getattr(error, "errno", None) or not self.compression:
                raise
            raise BadCompression from None

    @contextmanager
    def text(self) -> Iterator[TextIO]:
        """The content, with every kind of line end read as a newline."""
        with self.content() as content:
            yield io.TextIOWrapper(content, encoding="utf-8-sig", errors="replace")

    @cached_property
    def head(self) -> str:
        """The start of the text without colours, for recognising its format. Empty for Parquet."""
        if self.parquet:
            return ""
        with self.text() as text:
            return re.sub(COLOUR, "", text.read(HEAD_CHARACTERS))

    def lines(self, with_ends: bool = False) -> Iterator[tuple[int, str]]:
        """Each line with its number, and by default without its end."""
        with self.text() as text:
            for number, line in enumerate(iter(lambda: text.readline(LONGEST_LINE + 1), ""), 1):
                if len(line) > LONGEST_LINE:
                    raise too_long(number)
                yield number, line if with_ends else line.rstrip("\n")


def too_long(line: int) -> InputError:
    return InputError(f"longer than the limit of {LONGEST_LINE:,} characters: is this a log?", line)


class Reader(Protocol):
    """A module that reads one format. It is cheap to import, since every reader is asked about every file."""

    def recognises(self, file: LogFile) -> bool:
        """Whether the file's name and head look like this format."""

    def read(self, file: LogFile, hints: Hints, engine: Engine) -> Reading:
        """The file's rows. Raises `InputError` for a fault in them."""
