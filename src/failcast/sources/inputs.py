"""From what the user names to the files that a store can take."""

import hashlib
import re
import shutil
import sys
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from operator import itemgetter
from pathlib import Path, PurePath

from failcast.engine.base import Engine
from failcast.errors import FailcastError, InputError, in_file
from failcast.sources.archives import Unpacker
from failcast.sources.formats import reader_for
from failcast.sources.logfile import Hints, LogFile, Reader
from failcast.sources.profile import Profile
from failcast.trace.reading import Input, Reading

# What lies beside logs in a download, or is left by our own commands.
_COMPANIONS = (
    "schema.csv",
    "*.schema.json",
    "sha*sum*",
    "md5sum*",
    "readme*",
    "license*",
    "*.md",
    "*.pdf",
    "*.html",
    "report.json",
    "*.partial",
    "_success",
    "thumbs.db",
    "desktop.ini",
)
_NUMBERING = re.compile(r"\.(gz|bz2|xz|zst)$|[\W\d]")
PASSED_OVER = "Files that lie beside the scheduler's logs, and are no logs of jobs, were passed over."


def inputs(paths: Sequence[Path], hints: Hints, scratch: Path) -> list[Input]:
    """Every log among the files, folders and archives. `-` is standard input."""
    try:
        given = [[log for file in _files(path, scratch) for log in _unpacked(file, scratch)] for path in paths]
        found = [log for files in given for log in _inputs(files, hints)]
        return found or [input_of(file, hints) for files in given for file in files]
    except OSError as error:
        raise FailcastError(f"{error.filename}: cannot read it ({error.strerror}): check the path") from error


def _inputs(files: Sequence[LogFile], hints: Hints) -> list[Input]:
    # Among daily files, a quiet day's is empty.
    files = [file for file in files if not file.empty]
    strangers = _strangers(files)
    return [input_of(file, hints, (PASSED_OVER,) if strangers else ()) for file in files if file not in strangers]


def _strangers(files: Sequence[LogFile]) -> set[LogFile]:
    """What a scheduler keeps beside its logs. A file that is named like a log is a damaged one, and no stranger."""
    series = defaultdict(list)
    for file in files:
        series[_NUMBERING.sub("", PurePath(file.name).name)].append(file)
    if len(series) < 2:
        return set()
    readers = {name: next(filter(None, map(_reader_of, some)), None) for name, some in series.items()}
    if not any(getattr(reader, "PROFILE", Profile()).keeps_other_files for reader in readers.values()):
        return set()
    return {file for name, some in series.items() if not readers[name] for file in some}


def _reader_of(file: LogFile) -> Reader | None:
    try:
        # The copy keeps every file's head from staying in memory.
        return reader_for(replace(file), Hints())
    except InputError:
        return None


def _files(path: Path, scratch: Path) -> Iterator[LogFile]:
    if str(path) != "-" and path.is_dir():
        files = [(file.relative_to(path), LogFile(file, str(file))) for file in path.rglob("*") if file.is_file()]
        yield from _logs(files, str(path))
    elif str(path) != "-" and path.is_file():
        yield LogFile(path, str(path))
    else:
        # A pipe can be read only once.
        copy = scratch / f"pipe-{len(list(scratch.glob('pipe-*')))}"
        with sys.stdin.buffer if str(path) == "-" else path.open("rb") as pipe, copy.open("wb") as file:
            shutil.copyfileobj(pipe, file)
        yield LogFile(copy, "standard input" if str(path) == "-" else str(path))


def _unpacked(file: LogFile, scratch: Path) -> list[LogFile]:
    with in_file(file.name):
        return _logs(Unpacker(file, scratch).members(file), file.name) if file.tar else [file]


def _logs(files: Iterable[tuple[PurePath, LogFile]], name: str) -> list[LogFile]:
    """Those of a folder or an archive, by their places in it."""
    found = [file for place, file in sorted(files, key=itemgetter(0)) if _may_be_log(place)]
    if not found:
        raise FailcastError(f"{name}: there are no logs in it: check the path")
    return found


def _may_be_log(place: PurePath) -> bool:
    hidden = any(part.startswith(".") for part in place.parts)
    return not hidden and not any(PurePath(place.name.lower()).match(pattern) for pattern in _COMPANIONS)


def input_of(file: LogFile, hints: Hints, notes: tuple[str, ...] = ()) -> Input:
    content = None if hints == Hints() else _digest(file, Hints())
    return Input(file.name, _digest(file, hints), partial(_read, file, hints, notes), content)


def _digest(file: LogFile, hints: Hints) -> str:
    with file.path.open("rb") as content:
        return hashlib.file_digest(content, lambda: hashlib.sha256(repr(hints).encode())).hexdigest()[:32]


def _read(file: LogFile, hints: Hints, notes: tuple[str, ...], engine: Engine) -> Reading:
    # The engines read gzipped text as a stream, which Google's traces need.
    if not file.gzipped or file.head.startswith("PAR1"):
        file = Unpacker(file, engine.scratch).plain(file)
    file = Unpacker(file, engine.scratch).uncoloured(file)
    reading = reader_for(file, hints).read(file, hints, engine)
    return replace(reading, notes=(*reading.notes, *notes))
