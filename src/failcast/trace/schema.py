"""The tables and their columns. docs/tables.md says what each means."""

from enum import IntEnum

TEXT, NUMBER, WHOLE, TIME, FLAG, TEXTS = "varchar", "double", "bigint", "timestamptz", "boolean", "varchar[]"

ENDINGS = ("finished", "failed", "evicted", "killed", "lost")
OPEN = ("running", "pending")
OUTCOMES = (*ENDINGS, *OPEN)
FROM_OWNER = ("job", "instance", "task", "name")
"""What a pod has from its owner, and keeps if it outlives it."""

TIMES = ("submitted_at", "started_at", "ended_at")

RECYCLED_AFTER_DAYS = 7
"""An id that has been silent for this long, or that returns under another user, belongs to a new job."""


class Event(IntEnum):
    SUBMIT = 0
    START = 1
    EVICT = 2
    FAIL = 3
    FINISH = 4
    KILL = 5
    LOST = 6
    UPDATE = 7
    """Anything that neither starts nor ends an attempt."""


OUTCOME_OF = {
    Event.EVICT: "evicted",
    Event.FAIL: "failed",
    Event.FINISH: "finished",
    Event.KILL: "killed",
    Event.LOST: "lost",
}

OWNER = {"cluster": TEXT, "user": TEXT, "account": TEXT, "name": TEXT}
LINKS = {"parent": TEXT, "dependencies": TEXTS, "vertical_scaling": TEXT}
REQUEST = {
    "queue": TEXT,
    "qos": TEXT,
    "priority": WHOLE,
    "scheduling_class": WHOLE,
    "interactive": FLAG,
    "features": TEXT,
    "time_limit": NUMBER,
    "node_count": WHOLE,
    "cpus": NUMBER,
    "memory": NUMBER,
    "gpus": NUMBER,
    "disk": NUMBER,
    "requested_cpus": NUMBER,
    "requested_memory": NUMBER,
    "requested_gpus": NUMBER,
    "billing": NUMBER,
}
ENDING = {"cause": TEXT, "exit_code": WHOLE, "signal": WHOLE}
ERROR = {"error_kind": TEXT, "error_line": TEXT, "error_signature": TEXT, "error_fix": TEXT}
LIFE = {
    "submitted_at": TIME,
    "started_at": TIME,
    "ended_at": TIME,
    "elapsed": NUMBER,
    "ran": FLAG,
    "outcome": TEXT,
    **ENDING,
    "nodes": TEXTS,
    "failed_node": TEXT,
    "detail": TEXT,
    **ERROR,
    "wait_reason": TEXT,
    "cpu_seconds": NUMBER,
    "max_memory": NUMBER,
}

ATTEMPTS = {
    "job": TEXT,
    "task": TEXT,
    "attempt": WHOLE,
    **OWNER,
    "program": TEXT,
    "chain": TEXT,
    **LIFE,
    "cause_inferred": FLAG,
    "seconds_in_log": NUMBER,
    "tier": TEXT,
    **REQUEST,
    "key": TEXT,
}
JOBS = {"job": TEXT, **OWNER, "program": TEXT, "chain": TEXT, "submitted_at": TIME, **LINKS}

# What readers deliver. Each gives the columns that it has, and the rest are null.

RECORDS = {
    "key": TEXT,
    "seq": WHOLE,
    "ordered_at": TIME,
    "instance": TEXT,
    "stand_in": FLAG,
    "logged_at": TIME,
    "job": TEXT,
    "task": TEXT,
    **OWNER,
    **LINKS,
    **REQUEST,
    **LIFE,
}
"""One row for each attempt, from logs that are written that way.

A row with `logged_at` is one step of an attempt, which `steps` joins to the others: it is `pending`, `running` or a
whole ending. If `ran` is null, it says only that the task was `killed` or `evicted` then. With a null `task`, that is
said of all the job's tasks.

Rows with one `key` tell of the same attempt. A task's attempts are ordered by `ordered_at` (by default their
first known time) and then `seq`. `ran` defaults to whether there is a start or any run time. `instance` is the
scheduler's own identity of a job whose id can be used again at once. A `stand_in` is an attempt known only from its
job's counters or from a copy, and gives way to the real rows which account for it.
"""

EVENTS = {"job": TEXT, "task": TEXT, "time": TIME, "seq": WHOLE, "event": WHOLE, "node": TEXT}
EVENTS |= {**OWNER, **LINKS, **REQUEST, **ENDING}
"""One row for each change of a task (`events`) or of a whole job (`job_events`, which needs no `task`).

`seq` orders equal times. `time` is null after the log's end. `job`, `task`, `node` and `event` may be integers of any
width, which sort much faster than text, provided that a source always gives the same type.
"""

SIDE_TABLES = {
    "usage": {
        "job": TEXT,
        "task": TEXT,
        "node": TEXT,
        "started_at": TIME,
        "ended_at": TIME,
        "cpus": NUMBER,
        "memory": NUMBER,
        "max_cpus": NUMBER,
        "max_memory": NUMBER,
        "page_cache": NUMBER,
        "disk_io": NUMBER,
        "cycles_per_instruction": NUMBER,
        "memory_accesses_per_instruction": NUMBER,
        "cpu_distribution": "double[]",
        "cpu_tail_distribution": "double[]",
    },
    "machines": {
        "node": TEXT,
        "time": TIME,
        "event": TEXT,
        "platform": TEXT,
        "switch": TEXT,
        "cpus": NUMBER,
        "memory": NUMBER,
        "gpus": NUMBER,
    },
    "machine_attributes": {"node": TEXT, "time": TIME, "name": TEXT, "value": TEXT, "deleted": FLAG},
    "constraints": {"job": TEXT, "task": TEXT, "time": TIME, "name": TEXT, "operator": TEXT, "value": TEXT},
}
"""A machine's `event` is `add`, `remove` or `update`. An `operator` is one of = != < > <= >= present absent."""
