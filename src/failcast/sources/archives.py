"""Unpacking compressed files and tar archives into a scratch folder, within limits."""

import re
import tarfile
import tempfile
from collections.abc import Iterable, Iterator
from functools import partial
from pathlib import Path, PurePosixPath
from typing import IO

from failcast.errors import InputError
from failcast.sources.logfile import COLOUR, HEAD_CHARACTERS, LogFile, check_unpacked

MEMBERS = 100_000
NESTING = 2
_CHUNK = 2**20
_NAMES_KEPT = 8
_COLOUR = re.compile(COLOUR.encode())


class Unpacker:
    """Unpacks one file. All that comes out of it, however deep, counts against one limit."""

    def __init__(self, file: LogFile, scratch: Path) -> None:
        self._scratch = scratch
        self._packed = file.path.stat().st_size
        self._bytes = self._members = 0

    def plain(self, file: LogFile) -> LogFile:
        if not file.compression:
            return file
        with file.content() as content:
            return LogFile(self._copy(_chunks(content), file.path), file.name)

    def uncoloured(self, file: LogFile) -> LogFile:
        if not _has_colours(file):
            return file
        with file.content() as content:
            lines = iter(partial(content.readline, _CHUNK), b"")
            return LogFile(self._copy((_COLOUR.sub(b"", each) for each in lines), file.path), file.name)

    def members(self, archive: LogFile, depth: int = 1) -> Iterator[tuple[PurePosixPath, LogFile]]:
        """Its ordinary files, uncompressed, each with its place inside. Links and devices hold no log."""
        if depth > NESTING:
            raise InputError(f"has archives nested more than {NESTING} deep: unpack it, and give the folder")
        before = self._bytes
        whole = self.plain(archive).path
        self._bytes = before
        for place, file in self._files(archive, whole):
            if file.tar:
                yield from self.members(file, depth + 1)
            else:
                yield place, self.plain(file)
        if archive.compression:
            whole.unlink()

    def _files(self, archive: LogFile, whole: Path) -> Iterator[tuple[PurePosixPath, LogFile]]:
        try:
            with whole.open("rb") as raw, tarfile.open(fileobj=raw, mode="r:") as tar:
                for member in tar:
                    self._count(member)
                    if member.isfile() and (content := tar.extractfile(member)):
                        place = _inside(member.name)
                        copy = self._copy(_chunks(content), archive.path / place)
                        yield place, LogFile(copy, f"{archive.name}/{place}")
                # The library takes a damaged or missing header for the end.
                raw.seek(tar.offset)
                if set(raw.read(_CHUNK)) != {0}:
                    raise tarfile.ReadError
        except tarfile.TarError:
            raise InputError("the archive is cut short or corrupt: copy or make it again") from None

    def _count(self, member: tarfile.TarInfo) -> None:
        self._members += 1
        if self._members > MEMBERS:
            raise InputError(f"holds more than the limit of {MEMBERS:,} files: unpack it, and give the folder")
        self._allow(member.size)

    def _allow(self, size: int) -> None:
        check_unpacked(self._bytes + size, self._packed)

    def _copy(self, chunks: Iterable[bytes], like: Path) -> Path:
        """Google's files are known by their own and their folders' names, so those are kept."""
        try:
            path = Path(tempfile.mkdtemp(dir=self._scratch), *_inside(like.absolute().as_posix()).parts[-_NAMES_KEPT:])
            path.parent.mkdir(parents=True, exist_ok=True)
            with path.open("xb") as copy:
                for chunk in chunks:
                    self._allow(len(chunk))
                    self._bytes += copy.write(chunk)
        except OSError as error:
            if error.errno is None:
                raise
            raise InputError(f"cannot be unpacked ({error.strerror}): see that TMPDIR has room") from None
        return path


def _has_colours(file: LogFile) -> bool:
    """Unpacking is slow, so only the start of a packed file is looked at."""
    if file.parquet or "\0" in file.head:
        return False
    with file.content() as content:
        chunks = [content.read(HEAD_CHARACTERS)] if file.compression else _chunks(content)
        return any(b"\x1b" in chunk and _COLOUR.search(chunk) for chunk in chunks)


def _chunks(content: IO[bytes]) -> Iterator[bytes]:
    return iter(partial(content.read, _CHUNK), b"")


def _inside(name: str) -> PurePosixPath:
    """A path that leads nowhere but down."""
    printable = "".join(char if char.isprintable() and char not in "\\:" else "_" for char in name)
    return PurePosixPath(*(part for part in printable.split("/") if part.strip(".")))
