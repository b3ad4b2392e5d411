"""Asking a live scheduler for its log. A reader can be asked if it has a function `ask`, of the type `Ask`."""

import hashlib
import os
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any, Protocol

from failcast import defaults, words
from failcast.engine.base import Engine
from failcast.engine.sql import quoted
from failcast.errors import FailcastError, Refused, Unreachable
from failcast.sources.formats import FORMATS, reader
from failcast.sources.inputs import input_of
from failcast.sources.logfile import Hints, LogFile
from failcast.trace.reading import Input, Reading
from failcast.trace.schema import ERROR, TEXT

Time = str | datetime | None

READING_SECONDS, MOST_READ = 120, 100_000
"""The failed attempts' output that one import reads, latest first."""


@dataclass(frozen=True)
class Question:
    """An answer may hold more than was asked for."""

    since: datetime
    until: datetime
    job: str | None = None
    """Only this job, whenever it ran."""
    user: str | None = None
    """Only this user's jobs."""
    name: str | None = None
    """Only the latest of that user's jobs with this name."""
    unfinished: Mapping[str, datetime] = field(default_factory=dict)
    """Jobs to tell of in any case, and from when: a store holds them as running or pending."""


@dataclass(frozen=True)
class Answer:
    found: bool = True
    """False if there were no jobs."""
    notes: tuple[str, ...] = ()
    """As in `Reading`. Above all, whose jobs could be seen, if not everyone's."""


Ask = Callable[[Question, Path], Answer]
"""Writes a log that its reader reads to the path, with times in UTC. Raises `FailcastError` if it cannot."""


Errors = dict[str, dict[str, Any]]
"""The `error_` columns of attempts, by key: empty if the output is not to be had, and absent if time ran out."""


class Reader(Protocol):
    """Reads errors from output. A scheduler that knows where output is has `errors(attempts, reader, seconds)`."""

    @property
    def others(self) -> bool:
        """Whether it may read other users' output."""

    def of_files(
        self, files: Collection[tuple[str, int, int]], seconds: float
    ) -> Mapping[tuple[str, int, int], tuple[dict[str, str], float | None]]:
        """For each path, with its owner's uid and gid, that is reached in time: the columns, and its last change."""

    def most_telling(self, told: Sequence[dict[str, str]]) -> dict[str, str]:
        """Of the columns from one attempt's several files."""


class NothingFound(FailcastError):
    """The scheduler answered, and knows of no such jobs."""


def is_scheduler(source: str | os.PathLike[str]) -> bool:
    """Whether a source means the live scheduler. A file or a folder of that name comes first."""
    return isinstance(source, str) and can_ask(source) and not Path(source).exists()


def can_ask(scheduler: str) -> bool:
    return scheduler in FORMATS and hasattr(reader(scheduler), "ask")


def period(since: Time, until: Time, otherwise: datetime | None = None) -> Question:
    """Durations count back from now. With no `since`, it begins `otherwise`, or the usual time before its end."""
    now = datetime.now(UTC).replace(microsecond=0) + timedelta(seconds=1)
    last = min(words.parse_time(until, end=now), now) if until else now
    usual = otherwise if otherwise and otherwise < last else words.parse_time(defaults.ASKED_PERIOD, end=last)
    first = words.parse_time(since, end=now) if since else usual
    if first >= last:
        raise FailcastError(f"--since must be earlier than {'--until' if until else 'now'}")
    return Question(first, last)


def ask(scheduler: str, question: Question, engine: Engine) -> Input:
    asker: Ask = vars(reader(scheduler))["ask"]
    path = engine.scratch / engine.fresh_name()
    answer = asker(question, path)
    if not answer.found:
        during = f"jobs from {words.period(question.since, question.until)}"
        nothing = f"{scheduler} shows no {f'job {question.job}' if question.job else during}."
        raise NothingFound(" ".join([nothing, *answer.notes]))
    name = f"{scheduler}:{question.since:%Y-%m-%dT%H:%M:%SZ}..{question.until:%Y-%m-%dT%H:%M:%SZ}"
    plain = input_of(LogFile(path, name), Hints(format=scheduler, timezone="UTC"))

    def read(engine: Engine) -> Reading:
        reading = plain.read(engine)
        # Nobody could have exported more.
        return replace(reading, notes=(*answer.notes, *reading.notes), lacks=())

    return replace(plain, read=read)


def with_errors(scheduler: str, answer: Input, output: Reader, engine: Engine) -> Input:
    """The answer, with the errors that its failed attempts' output shows."""
    from failcast.trace.rows import to_arrow

    if not (errors := vars(reader(scheduler)).get("errors")):
        return answer
    reading = answer.read(engine)
    records = engine.view(str(reading.tables["records"]))
    failed: list[dict[str, object]] = engine.query(f"""
        select key, job, task, "user", epoch_us(started_at) as started_at, epoch_us(ended_at) as ended_at
        from {records} where outcome = 'failed' and started_at is not null and ended_at is not null
        order by ended_at desc, key limit {MOST_READ}""").to_pylist()
    try:
        found: Errors = errors(failed, output, READING_SECONDS)
        missed = len(failed) - len(found)
        notes = [f"The output of {words.count(missed, 'failed attempt')} was not read in time."] * bool(missed)
    except (Refused, Unreachable):
        found, notes = {}, ["No output was read, since the scheduler did not say where it is."]
    reading, digest = replace(reading, notes=(*reading.notes, *notes)), answer.digest
    if rows := [{"error_key": key, **columns} for key, columns in sorted(found.items()) if columns]:
        table = to_arrow(rows, {"error_key": TEXT, **ERROR})
        columns = ", ".join(map(quoted, (*engine.columns(records), *ERROR)))
        joined = f"select {columns} from {records} left join {engine.table(table)} on key = error_key"
        reading = replace(reading, tables={**reading.tables, "records": joined})
        # The same answer with other errors is another import, and replaces nothing.
        digest = hashlib.sha256(ascii((digest, rows)).encode()).hexdigest()[:32]
    return Input(answer.name, digest, lambda _: reading)


def asked_until(scheduler: str, name: str) -> datetime | None:
    """The end of the period that an import of this name asked for, if it did ask."""
    asked = name.startswith(f"{scheduler}:") and name.endswith("Z") and ".." in name
    return words.parse_time(name.rpartition("..")[2]) if asked else None
