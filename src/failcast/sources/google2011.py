"""Google's 2011 cluster trace (v2.1): six tables of headerless CSV."""

import hashlib
import re
from datetime import UTC, datetime

from failcast.engine.base import Csv, Engine
from failcast.engine.sql import conform, micros
from failcast.errors import InputError
from failcast.sources.logfile import HEAD_CHARACTERS, Hints, LogFile
from failcast.sources.profile import Profile
from failcast.sources.tabular.delimited import Header, cells, first_lines
from failcast.trace.reading import Reading, Source, Units
from failcast.trace.schema import NUMBER, TEXT, WHOLE, Event

OPENS_AT = datetime(2011, 5, 1, 23, tzinfo=UTC)
TIME_ZERO = micros(OPENS_AT) - 600_000_000
AFTER_THE_TRACE = 2**63 - 1

SOURCE = Source(
    name="google-2011",
    title="Google 2011 cluster trace",
    units=Units(
        cpus="NCU",
        memory="NMU",
        compute="NCU-hours",
        note="One NCU is all the CPU, and one NMU all the memory, of the largest machine in the 2011 trace.",
    ),
    opens_at=OPENS_AT,
    tiers=((0, "free"), (2, "middle"), (9, "production"), (12, "monitoring")),
    names_are_programs=True,
    credit="Data: Google cluster-usage traces v2.1 (Reiss, Wilkes and Hellerstein), CC BY 4.0, reformatted.",
)


def _columns(text: str) -> dict[str, str]:
    types = {"i": "bigint", "s": "integer", "b": "tinyint", "f": "double", "t": "varchar"}
    return {name: types[kind] for name, kind in (column.split(":") for column in text.split())}


COLUMNS = {
    "job_events": _columns("time:i missing:b job:i event:b owner:t class:b job_name:t logical_name:t"),
    "task_events": _columns(
        "time:i missing:b job:i task:s node:i event:b owner:t class:b priority:s cpus:f memory:f disk:f apart:b"
    ),
    "task_usage": _columns(
        "time:i end_time:i job:i task:s node:i cpus:f memory:f assigned:f unmapped:f page_cache:f max_memory:f "
        "disk_io:f disk:f max_cpus:f max_disk_io:f cpi:f mai:f portion:f aggregation:b sampled_cpus:f"
    ),
    "task_constraints": _columns("time:i job:i task:s operator:b name:t value:t"),
    "machine_events": _columns("time:i node:i event:b platform:t cpus:f memory:f"),
    "machine_attributes": _columns("time:i node:i name:t value:t deleted:b"),
}

# Enough of a row to tell the tables apart, since two of them have six columns.
_HASH = "[A-Za-z0-9+/]{43}="
_ROWS = {
    "job_events": rf"\d+,\d?,\d+,\d,({_HASH})?,\d?,({_HASH})?,({_HASH})?",
    "task_events": rf"\d+,\d?,\d+,\d+,\d*,\d,({_HASH})?,\d?,\d*(,[-+.\deE]*){{4}}",
    "task_usage": r"\d+000000,\d+000000,\d+,\d+,\d+(,[-+.\deE]*){15}",
    "task_constraints": rf"\d+,\d+,\d+,[0-3],{_HASH},[^,]*",
    "machine_events": rf"\d+,\d+,[0-2],{_HASH},[.\deE-]*,[.\deE-]*",
    "machine_attributes": rf"\d+,\d+,{_HASH},[^,]*,[01]",
}

PROFILE = Profile(
    services=True,
    inputs={
        **dict.fromkeys(("nodes", "requests", "retries", "priority"), "task_events"),
        "machines": "task_events and machine_events",
        "constraints": "task_constraints",
        "usage": "task_usage",
    },
    otherwise={"dependencies": "the 2011 trace records none"},
)


def recognises(file: LogFile) -> bool:
    return _layout(file) is not None


def read(file: LogFile, hints: Hints, engine: Engine) -> Reading:
    layout = _layout(file)
    if layout is None:
        raise InputError("these rows match none of the six tables of Google's 2011 trace: check --format", 1)
    table, header, first_row = layout
    for number, title in enumerate(first_lines(file)[: header.line], 1):
        if title.count(header.separator) > 3 and re.search(rf"\d{{9}}|{_HASH}", title):
            raise InputError(f"this row of {table} is damaged: remove it, or download the file again", number)
    as_written = all(re.fullmatch(_ROWS[table], line) for line in first_lines(file)[:-1] or [file.head])
    if as_written and _has_regular_lines(file):
        rows = engine.read_csv(Csv(file.path, COLUMNS[table], file.gzipped))
    else:
        # Someone has saved the file again. This way is several times slower.
        from failcast.sources.google_csv import typed

        kinds = {name: kind if kind in (TEXT, NUMBER) else WHOLE for name, kind in COLUMNS[table].items()}
        spooled = typed(file, header, kinds, engine, short_ids=True)
        rows = engine.view(f"select {conform(COLUMNS[table], kinds)}, line from {spooled}")
    numbered = re.search(r"part-(\d{5})-of-\d{5}", file.path.name)
    part = int(numbered[1]) if numbered else None
    name, columns = _select(table, part or 0)
    slot = f"{table}/{hashlib.sha256(first_row.encode()).hexdigest()[:16]}"
    return Reading(SOURCE, {name: f"select {columns} from {rows} where time is not null"}, slot=slot, part=part)


def _has_regular_lines(file: LogFile) -> bool:
    """The engine takes one kind of line end in a file, and passes over a huge last line in silence.

    Unpacking is slow, so only the start of a packed file is looked at.
    """
    with file.text() as text:
        while (chunk := text.read(HEAD_CHARACTERS)) and not file.gzipped:
            if len(chunk) == HEAD_CHARACTERS and "\n" not in chunk:
                return False
        return not isinstance(text.newlines, tuple)


def _layout(file: LogFile) -> tuple[str, Header, str] | None:
    """The table, where its rows begin (people add titles and headers), and the first row as Google wrote it."""
    named = [table for table in COLUMNS if table in file.path.name or table == file.path.parent.name]
    for above, line in enumerate(first_lines(file)):
        separator = max(";\t|,", key=line.count)
        found = [re.sub(r"\.0$", "", cell.replace(",", ".")) for cell in cells(line, separator)]
        for table, columns in COLUMNS.items():
            row = ",".join(found[: len(columns)])
            fits = len(found) == len(columns) or found[len(columns) :] == [""]
            if fits and (re.fullmatch(_ROWS[table], row) or (table in named and not above and row[:1].isdigit())):
                return table, Header(tuple(columns), separator, above), row
    return None


def _select(table: str, part: int) -> tuple[str, str]:
    """Our table for one of Google's, and its columns."""

    def time(column: str) -> str:
        return f"case when {column} < {AFTER_THE_TRACE} then make_timestamptz({column} + {TIME_ZERO}) end"

    def words(column: str, *names: str) -> str:
        return f"case {column} " + " ".join(f"when {code} then '{name}'" for code, name in enumerate(names)) + " end"

    # Google's codes up to LOST are ours.
    event = f"""job, {time("time")} as time, cast({part} as bigint) * {2**32} + line as seq,
        cast(least(event, {Event.UPDATE}) as tinyint) as event, owner as "user", class as scheduling_class"""
    return {
        "job_events": ("job_events", f"{event}, logical_name as name"),
        "task_events": ("events", f"{event}, task, node, priority, cpus, memory, disk"),
        "task_usage": (
            "usage",
            f"""job, task, node, {time("time")} as started_at, {time("end_time")} as ended_at, cpus, memory, max_cpus,
                max_memory, page_cache, disk_io,
                cpi as cycles_per_instruction, mai as memory_accesses_per_instruction""",
        ),
        "task_constraints": (
            "constraints",
            f"job, task, {time('time')} as time, name, {words('operator', '=', '!=', '<', '>')} as operator, value",
        ),
        "machine_events": (
            "machines",
            f"""node, {time("time")} as time, {words("event", "add", "remove", "update")} as event,
                platform, cpus, memory""",
        ),
        "machine_attributes": (
            "machine_attributes",
            f"node, {time('time')} as time, name, value, deleted = 1 as deleted",
        ),
    }[table]
