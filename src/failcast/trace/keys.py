"""Keys, which name attempts."""

from failcast.engine.sql import lit, lits, whole_seconds
from failcast.trace.schema import OPEN

PROVISIONAL = "|?"
"""Marks the key of an unfinished attempt that its log cannot name for good."""

WITHOUT_ID = "(job like 'row-%' and key not like 'row-%')"
"""Whether a record's job id was made from its key, because its log has none."""

_ARRAY_TASK = "(contains(job, '_') and regexp_matches({}, '^[0-9]+_[0-9]+$'))"
_UNDATED = "split_part(job, '@', 1)"

IS_ARRAY_TASK = _ARRAY_TASK.format("job")
"""Whether `job` is spelled `123_4`, as in a table, where sacct's reader would have split off the task."""

BARE_ID = f"case when {_ARRAY_TASK.format(_UNDATED)} then split_part(job, '_', 1) else {_UNDATED} end"
"""The same for all records and attempts that bear on one another: an array's tasks, and every use of an id."""

NUMBER = "try_cast(regexp_extract(key, '[|]n([0-9]+)', 1) as bigint)"
"""The log's own count of attempts, from a key that has it."""

POD = "regexp_extract(key, '^(.*)/[^/]*/[^/]*$', 1)"
"""The pod's uid, from the key of a record that has an `instance`: `pod/container/number`."""


def time_text(time: str) -> str:
    return f"cast({whole_seconds(time)} as varchar)"


def key(number: str, nth: str, place: str) -> str:
    """SQL for the key of a record that has an id.

    An id and its time of submission, which a requeue resets, name an attempt from pending to ended. Where a log
    repeats that time over attempts, `nth` tells them apart, and where it has no times, their `place` does.
    """
    begun = "coalesce(started_at, ended_at)"
    return f"""job || coalesce('_' || nullif(task, ''), '') || case
        when {number} is not null then concat_ws('/', '|n' || cast({number} as bigint), {time_text("submitted_at")})
        when submitted_at is not null then '|' || {time_text("submitted_at")} || coalesce('/' || nullif({nth}, 1), '')
        when {begun} is not null then '|' || {time_text(begun)}
        when outcome in ({lits(OPEN)}) then {lit(PROVISIONAL)} || coalesce({place}, 1)
        else '|#' || coalesce({place}, 1) end"""
