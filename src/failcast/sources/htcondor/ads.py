"""Jobs' ClassAds. One from the history or the queue tells a job's last run, and an epoch's tells any run."""

import json
import re
from collections.abc import Iterator
from contextlib import suppress

import pyarrow as pa
import pyarrow.compute as pc

from failcast import words
from failcast.engine.base import Engine
from failcast.engine.sql import conform, lits, plus_seconds, seconds_between
from failcast.errors import InputError
from failcast.sources.htcondor.runs import (
    FIRST_VACATE,
    NODE_FAILURES,
    RUNS,
    SOURCE,
    SUBMITTED_HOLDS,
    WAITING_HOLDS,
    records,
)
from failcast.sources.logfile import LogFile
from failcast.sources.tabular import bulk
from failcast.sources.tabular.block import TEXT, Block, Spool
from failcast.sources.tabular.delimited import in_blocks
from failcast.sources.tabular.objects import CutShort, objects
from failcast.sources.tabular.stanzas import stanzas
from failcast.sources.tabular.tally import Tally
from failcast.trace.reading import Reading

_REQUIRED = ("ClusterId", "ProcId", "JobStatus")
_TIMES = (
    *("QDate", "JobStartDate", "JobCurrentStartDate", "JobCurrentStartExecutingDate", "CompletionDate"),
    *("EnteredCurrentStatus", "LastVacateTime", "EpochWriteDate"),
)
_NUMBERS = (
    *_REQUIRED,
    *("LastJobStatus", "JobUniverse", "JobPrio", "NumJobStarts", "NumJobCompletions", "ExitCode", "ExitSignal"),
    *("HoldReasonCode", "HoldReasonSubCode", "LastHoldReasonCode", "LastHoldReasonSubCode", "VacateReasonCode"),
    *("VacateReasonSubCode", "RemoteWallClockTime", "LastRemoteWallClockTime", "RemoteUserCpu", "RemoteSysCpu"),
    *("RequestCpus", "RequestMemory", "RequestGPUs", "CpusProvisioned", "MemoryProvisioned", "GPUsProvisioned"),
    *("ResidentSetSize", "ResidentSetSize_RAW", "AllowedExecuteDuration", "AllowedJobDuration", "MaxRuntime"),
)
_TEXTS = (
    *("GlobalJobId", "Owner", "AcctGroup", "ProjectName", "Cmd", "JobBatchName", "RemoteHost", "LastRemoteHost"),
    *("HoldReason", "LastHoldReason", "RemoveReason", "VacateReason", "EpochAdType", "ExitBySignal", "InteractiveJob"),
)
ATTRIBUTES = (*_NUMBERS, *_TIMES, *_TEXTS)
_NAMES = [name.lower() for name in ATTRIBUTES]

_IDLE, _REMOVED, _COMPLETED, _HELD = 1, 3, 4, 5
_SCHEDULER_UNIVERSE = 7
MOST_RUNS = 10_000
"""Of one job, as counted by its ad. More share their time among this many."""


def reading(file: LogFile, engine: Engine) -> Reading:
    tally, spool = Tally(f"a job's ClassAd with {', '.join(_REQUIRED)}, as from condor_history -long"), Spool(engine)
    is_json = re.match(r'[\s\[\]]*\{\s*"', file.head)
    for block in in_blocks(_NAMES, _objects(file, tally)) if is_json else _long_form(file, tally):
        spool.add(_typed(block))
    tally.close()
    ads = engine.table(_described(spool.relation()))
    unused = dict(engine.tuples(f"select unused, count(*) from {ads} where unused is not null group by unused"))
    numbers = engine.table(pa.table({"number": range(1, MOST_RUNS + 1)}))
    runs = engine.view(_runs(engine.view(f"select * from {ads} where unused is null"), engine.columns(ads), numbers))
    [(attempts, earlier)] = engine.tuples(f"select count(*), count(case when stand_in then 1 end) from {runs}")
    left_out = {**tally.left_out, **unused}
    note = (
        f"The history tells only each job's last run in full. It counts {words.count(earlier, 'earlier run')}, with no "
        "node and an even share of the time: `condor_history -epochs` or the event log has each."
    )
    table = {"records": records(runs, engine, file.origin)}
    return Reading(SOURCE, table, attempts + sum(left_out.values()), left_out, (note,) if earlier else ())


def _objects(file: LogFile, tally: Tally) -> Iterator[tuple[int, list[str | None]]]:
    try:
        for line, ad in objects(file):
            if not isinstance(ad, dict):
                raise InputError("expected a JSON object for each job, as from condor_history -json", line)
            tally.see(1, line)
            values = map(dict(zip(map(str.lower, ad), ad.values(), strict=True)).get, _NAMES)
            row = [None if value is None else str(value) for value in values]
            if all(row[: len(_REQUIRED)]):
                yield line, row
            else:
                tally.damaged(line)
    except CutShort as cut:
        tally.see(1, cut.line + 1)
        tally.damaged(cut.line + 1)


def _long_form(file: LogFile, tally: Tally) -> Iterator[Block]:
    """The history's own files have a banner between ads, where `-long` prints a blank line."""
    for block in stanzas(file, r"|\*\*\*|--", _NAMES, _NAMES[: len(_REQUIRED)], tally):
        block = block.having(**{name: pc.ascii_trim(column, "= \t") for name, column in block.columns.items()})
        yield block.having(**{name: block.parsed(name, _string, TEXT, _plain) for name in map(str.lower, _TEXTS)})


def _plain(values: pa.Array) -> pa.Array:
    return pc.if_else(pc.match_substring_regex(values, r'^"[^"\\]+"$'), pc.ascii_trim(values, '"'), None)


def _string(value: str) -> str | None:
    """Anything unquoted is a flag or an expression."""
    with suppress(ValueError):
        return str(json.loads(value)).encode(errors="replace").decode()
    return value[1:-1] if value.startswith('"') else None


def _typed(block: Block) -> dict[str, pa.Array]:
    return {
        "seq": block.lines,
        **{name: bulk.numbers(block.columns[name.lower()]) for name in _NUMBERS},
        **{name: bulk.moments(block.columns[name.lower()]) for name in _TIMES},
        **{name: block.blanked(name, r"^/Expr\(").text(name) for name in map(str.lower, _TEXTS)},
    }


def _described(ads: str) -> str:
    """Each ad, with the columns of `RUNS` that all its runs share, and what became of the job's last claim.

    Attributes outlast the run that set them, so their times tell which are of the last.
    """
    held = f"(JobStatus = {_HELD} or (JobStatus = {_REMOVED} and LastJobStatus = {_HELD}))"
    idle = f"(JobStatus = {_IDLE} or (JobStatus = {_REMOVED} and LastJobStatus = {_IDLE}))"

    def of_hold(part: str) -> str:
        return f"case when JobStatus = {_REMOVED} then coalesce(LastHold{part}, Hold{part}) else Hold{part} end"

    return f"""
        with claimed as (
            select *, EpochWriteDate is not null as epoch,
                   coalesce(JobCurrentStartExecutingDate >= JobCurrentStartDate,
                            NumJobStarts > 0 or JobStatus = {_COMPLETED}, false) as executed,
                   coalesce(LastVacateTime >= coalesce(JobCurrentStartExecutingDate, JobCurrentStartDate)
                            and LastVacateTime > JobCurrentStartDate, false) or VacateReasonCode > 0 as vacated,
                   coalesce({held}, false) or (EpochWriteDate is not null and HoldReasonCode is not null) as held,
                   coalesce({idle}, false) as idle, lower(ExitBySignal) = 'true' as signalled
            from {ads}
        ), ended as (
            select *, case
                when held then 'held'
                when JobStatus = {_COMPLETED} then 'exited'
                -- The shadow is not told why the schedd wants a job off its slot.
                when epoch and (RemoveReason is not null or (vacated and VacateReasonCode = 0)) then 'removed'
                when epoch or idle
                    then case when not coalesce(vacated, false) and (signalled or ExitCode is not null) then 'exited'
                              else 'vacated' end
                when JobStatus = {_REMOVED} then 'removed' else 'running' end as state
            from claimed
        ), coded as (
            select *, case state when 'held' then {of_hold("ReasonCode")}
                                 when 'vacated' then VacateReasonCode end as code
            from ended
        ), judged as (
            select *, coalesce((code between 1 and {FIRST_VACATE - 1} and code not in ({lits(WAITING_HOLDS)}))
                               or (epoch and code in ({lits(NODE_FAILURES)})), false) as faulty
            from coded
        )
        select *, cast(cast(ClusterId as bigint) as varchar) as job, cast(cast(ProcId as bigint) as varchar) as task,
               nullif(regexp_extract(GlobalJobId, '([^@#]+)#', 1), '') as cluster, Owner as "user",
               coalesce(AcctGroup, ProjectName) as account,
               -- DAGMan and condor_submit make up batch names from the job's id.
               case when not regexp_matches(JobBatchName, '([+]|^ID: )[0-9]+$') then JobBatchName
                    else nullif(regexp_extract(Cmd, '([^/]*)$', 1), '') end as name,
               coalesce(lower(InteractiveJob) = 'true', false) as interactive, JobPrio as priority,
               least(AllowedExecuteDuration, AllowedJobDuration, MaxRuntime) as time_limit,
               RequestCpus as requested_cpus, RequestMemory / 1024 as requested_memory, RequestGPUs as requested_gpus,
               QDate as queued_at,
               case state when 'held' then {of_hold("ReasonSubCode")} when 'vacated' then VacateReasonSubCode end
                   as subcode,
               case state when 'held' then {of_hold("Reason")} when 'vacated' then VacateReason
                          when 'removed' then RemoveReason end as reason,
               case when state <> 'running'
                    then coalesce(EpochWriteDate, case when JobStatus = {_COMPLETED} then CompletionDate end,
                                  {plus_seconds("JobCurrentStartDate", "LastRemoteWallClockTime")},
                                  case when vacated then LastVacateTime end,
                                  case when NumJobStarts = 1 and (held or idle)
                                       then {plus_seconds("JobCurrentStartDate", "RemoteWallClockTime")} end,
                                  EnteredCurrentStatus) end as over_at,
               case when ClusterId is null or ProcId is null or JobStatus is null or ProcId < 0
                         or upper(EpochAdType) <> 'EPOCH' then 'ads that tell no run, such as those of transfers'
                    when JobUniverse = {_SCHEDULER_UNIVERSE} then 'jobs such as DAGMan, which hold no slot'
                    when epoch and not executed and not faulty then 'claims that ended before the job began'
               end as unused
        from judged"""


def _runs(ads: str, columns: list[str], numbers: str) -> str:
    """The last claim, any wait that followed it, and the earlier runs that the ad only counts."""
    shared = [name for name in columns if name not in ("state", "code", "subcode", "reason")]
    place = f"seq * {MOST_RUNS + 2}"
    claim = conform(
        RUNS,
        columns,
        seq=f"{place} + {MOST_RUNS + 1}",
        first="coalesce(NumJobStarts, 0) <= case when executed then 1 else 0 end",
        ran="executed",
        started_at="case when executed then coalesce(JobCurrentStartExecutingDate, JobCurrentStartDate) end",
        ended_at="over_at",
        host="nullif(regexp_extract(coalesce(RemoteHost, LastRemoteHost), '([^@]*)$', 1), '')",
        cpus="CpusProvisioned",
        memory="MemoryProvisioned / 1024",
        gpus="GPUsProvisioned",
        exit_code="case when signalled is not true then ExitCode end",
        signal="case when signalled then ExitSignal end",
        cpu_seconds="case when executed then RemoteUserCpu + coalesce(RemoteSysCpu, 0) end",
        max_memory="case when executed then nullif(coalesce(ResidentSetSize_RAW, ResidentSetSize), 0) / 1048576 end",
    )
    wait = conform(
        RUNS,
        shared,
        seq=f"{place} + {MOST_RUNS + 2}",
        first="not executed and coalesce(NumJobStarts, 0) = 0",
        ran="false",
        state=f"case when JobStatus = {_REMOVED} then 'removed' else 'pending' end",
        ended_at=f"case when JobStatus = {_REMOVED} then EnteredCurrentStatus end",
        reason="RemoveReason",
    )
    was_held = f"number = earlier - exits and not held and LastHoldReasonCode not in ({lits(SUBMITTED_HOLDS)})"
    last = f"coalesce(LastRemoteWallClockTime, {seconds_between('JobCurrentStartDate', 'over_at')})"
    earlier = conform(
        RUNS,
        shared,
        seq=f"{place} + number",
        first="true",
        ran="true",
        stand_in="true",
        number="number",
        elapsed=f"greatest(RemoteWallClockTime - {last}, 0) / earlier",
        state=f"case when number > earlier - exits then 'exited' when {was_held} then 'held' else 'vacated' end",
        code=f"case when {was_held} then LastHoldReasonCode end",
        subcode=f"case when {was_held} then LastHoldReasonSubCode end",
        reason=f"case when {was_held} then LastHoldReason end",
    )
    return f"""
        select {claim} from {ads} where executed or faulty
        union all
        select {wait} from {ads}
        where not epoch and (not (executed or faulty) or (idle and JobStatus = {_REMOVED}))
        union all
        select {earlier}
        from (select *, least(NumJobStarts - case when executed then 1 else 0 end, {MOST_RUNS}) as earlier,
                     coalesce(NumJobCompletions - case when executed and state = 'exited' then 1 else 0 end, 0) as exits
              from {ads}
              where not epoch and JobStatus in ({_REMOVED}, {_COMPLETED})
                and NumJobStarts > case when executed then 1 else 0 end) rerun
        join {numbers} on number <= earlier"""
