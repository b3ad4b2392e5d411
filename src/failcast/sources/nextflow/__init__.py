"""Nextflow's trace file, raw or formatted."""

from __future__ import annotations

from typing import TYPE_CHECKING

from failcast.sources.logfile import Hints, LogFile
from failcast.sources.nextflow.profile import PROFILE as PROFILE
from failcast.sources.tabular import delimited

if TYPE_CHECKING:
    from failcast.engine.base import Engine
    from failcast.trace.reading import Reading

_OWN = {"native_id", "realtime", "peak_rss", "peak_vmem", "rchar", "%cpu", "error_action"}
_COMMON = {
    *("task_id", "hash", "process", "name", "status", "exit", "attempt", "submit", "start", "complete", "duration"),
    *("cpus", "memory", "time", "queue", "hostname", "accelerator"),
}


def field(name: str) -> str | None:
    name = name.strip().lower().replace(" ", "_")
    return name if name in _OWN or name in _COMMON else None


def recognises(file: LogFile) -> bool:
    """`trace.fields` chooses the columns, so a status and two of its own will do, or one beside its usual ones."""
    header = delimited.find_header(file, field)
    names = set(map(field, header.names if header else ()))
    telling = len(names & _OWN) + len(names & {"hash", "process"})
    return "status" in names and (telling > 1 or bool(names & _OWN and "duration" in names))


def read(file: LogFile, hints: Hints, engine: Engine) -> Reading:
    from failcast.sources.nextflow.tasks import reading

    header = delimited.given_header(file, hints.columns) if hints.columns else delimited.find_header(file, field)
    if header is None:
        raise delimited.no_layout(hints)
    return reading(file, header, {name: known for name in header.names if (known := field(name))}, hints, engine)
