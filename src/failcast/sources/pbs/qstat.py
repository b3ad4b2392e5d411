"""`qstat -f`, as text or JSON: each job as it stands, with only its latest run."""

import re
from collections.abc import Iterator, Mapping
from typing import Any

import pyarrow.compute as pc

from failcast.engine.base import Engine
from failcast.errors import InputError
from failcast.sources.logfile import Hints, LogFile
from failcast.sources.pbs import attributes, values
from failcast.sources.tabular import objects
from failcast.sources.tabular.block import TEXT, Block, Spool
from failcast.sources.tabular.delimited import in_blocks
from failcast.sources.tabular.keys import keyed
from failcast.sources.tabular.tally import Tally
from failcast.sources.tabular.times import Clock
from failcast.trace.reading import NO_RECORDS, Reading

MOVED = "jobs that were moved to another server"

_TITLE = re.compile(r"\ufeff?Job Id: *(\S+)")
_ATTRIBUTE = re.compile(r" {0,4}([\w.]+) = (.*)")
_KINDS = dict.fromkeys("QHWT", "Q") | dict.fromkeys("RESU", "S") | dict.fromkeys("CFX", "E")
_FREE_TEXT = ("Variable_List", "Submit_arguments", "submit_args", "argument_list", "comment", "sched_hint")
"""These may hold line breaks of their own."""
_TERMINATED = "91"
_TIMES = ("ctime", "start", "end")
_NAMES = (*attributes.NAMES, *_TIMES, "id", "kind", "remark", "exit_status")

Job = tuple[int, str, dict[str, str]]
"""Its line, its id and its attributes."""


def read(file: LogFile, hints: Hints, engine: Engine, is_json: bool) -> Reading:
    tally, spool, clock = Tally("a job as `qstat -f` prints it"), Spool(engine), Clock(hints)
    for block in in_blocks(_NAMES, _rows(_json_jobs(file) if is_json else _text_jobs(file), tally)):
        columns = attributes.typed(block)
        spool.add(
            columns
            | dict(clock.read(_with_iso_times(block), _TIMES, columns["used_walltime"]))
            | {"torque": block.text("exit_status").is_valid(), "remark": block.text("remark")}
        )
    if not tally.rows:
        raise InputError("there are no jobs in it: export with `qstat -f -t`, and on PBS add -x for those that ended")
    tally.close()
    records = NO_RECORDS
    if spool.rows:
        rows = engine.view(attributes.records(spool.relation(), {"wait_reason": "remark"}))
        records = keyed(engine, rows, file.origin)
    return Reading(attributes.source_of(file), {"records": records}, tally.rows, tally.left_out, zoned=clock.zoned)


def _rows(jobs: Iterator[Job], tally: Tally) -> Iterator[tuple[int, list[str | None]]]:
    for number, id, job in jobs:
        tally.see(1, number)
        state = job.get("job_state", "")
        if "[]" in id:
            tally.left_out[attributes.ARRAYS] += 1
        elif state == "M":
            tally.left_out[MOVED] += 1
        elif state not in _KINDS or not re.match(values.ID, id):
            tally.damaged(number)
        else:
            yield number, list(map(_as_accounted(id, _KINDS[state], job).get, _NAMES))


def _as_accounted(id: str, kind: str, job: Mapping[str, str]) -> dict[str, str | None]:
    def first(*names: str) -> str | None:
        return next((job[name] for name in names if name in job), None)

    return {
        **job,
        "id": id,
        "kind": kind,
        "user": (first("euser", "Job_Owner") or "").partition("@")[0],
        "group": first("egroup"),
        "account": first("Account_Name"),
        "jobname": first("Job_Name"),
        "start": first("stime", "start_time") if kind != "Q" else None,
        "end": first("obittime", "comp_time", "mtime") if kind == "E" else None,
        "Exit_status": None if kind != "E" or _was_deleted(job) else first("Exit_status", "exit_status"),
        # The rest of a comment may name a person.
        "remark": re.sub(r" by .*", "", job.get("comment", "")) if kind == "Q" else None,
    }


def _was_deleted(job: Mapping[str, str]) -> bool:
    """Unless it had reached a limit first."""
    return job.get("substate") == _TERMINATED and job.get("Exit_status") not in ("-26", "-27", "-28", "-29")


def _text_jobs(file: LogFile) -> Iterator[Job]:
    """A long value goes on in the next line, in mid-word and after a tab."""
    start, id, name = 0, "", ""
    parts: dict[str, list[str]] = {}

    def job() -> Iterator[Job]:
        if start:
            yield start, id, {name: "".join(pieces).strip() for name, pieces in parts.items()}

    for number, line in file.lines(with_ends=True):
        if title := _TITLE.match(line):
            yield from job()
            start, id, parts = number, title[1], {}
        elif not line.endswith("\n"):
            # The last job may lack what would have followed, above all how it ended.
            if parts.keys().isdisjoint(("Exit_status", "exit_status")):
                parts.pop("job_state", None)
        elif match := _ATTRIBUTE.match(line):
            name = match[1]
            if name == "job_state" and name in parts:
                raise InputError("this job has no `Job Id:` line; the file is damaged: export it again", number)
            parts[name] = [match[2]]
        elif name in parts and line.startswith(("\t", " " * 5)):
            parts[name].append(line[1:-1] if line[0] == "\t" else line.strip())
        elif start and line.strip() and name not in _FREE_TEXT:
            raise InputError("expected an attribute of a job; the file is damaged: export it again", number)
    yield from job()


def _json_jobs(file: LogFile) -> Iterator[Job]:
    for number, id, job in objects.members(file, "Jobs"):
        yield number, str(id), dict(_flat(job)) if isinstance(job, dict) else {}


def _flat(job: Mapping[str, Any]) -> Iterator[tuple[str, str]]:
    for name, value in job.items():
        if not isinstance(value, dict):
            yield name, str(value)
        elif name in ("Resource_List", "resources_used"):
            yield from ((f"{name}.{resource}", str(amount)) for resource, amount in value.items())


def _with_iso_times(block: Block) -> Block:
    """They are read far sooner than `Mon Jul 28 11:35:00 2014` is."""
    times = {name: pc.strptime(block.text(name), "%a %b %d %H:%M:%S %Y", "s", error_is_null=True) for name in _TIMES}
    return block.having(**{name: pc.coalesce(time.cast(TEXT), block.text(name)) for name, time in times.items()})
