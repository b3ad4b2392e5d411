"""sacct's columns of text as typed rows of jobs and of steps."""

from __future__ import annotations

import math
from collections import Counter, defaultdict
from collections.abc import Callable, Collection
from functools import partial, reduce
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from failcast.engine.base import Engine
from failcast.errors import InputError
from failcast.sources.logfile import Hints
from failcast.sources.slurm import values
from failcast.sources.tabular import bulk, hosts
from failcast.sources.tabular.block import NUMBER, TEXT, TEXTS, WHOLE, Block, Spool
from failcast.sources.tabular.states import States
from failcast.sources.tabular.times import Clock

MOST_WAITING_TASKS = 10_000_000
"""In all the array ranges of one file."""

_ID = r"^(?P<job>[^_+.]*)(?:_(?P<task>[^.]*)|(?P<part>\+[^.]*))?(?P<step>\..*)?$"
"""RE2 is three times as fast where, as here, it never has two ways to go on."""
_DEPENDENCY = r"\s(?:--dep[a-z]*[= ]|-d ?)\s*(?P<jobs>(?:after|singleton|\d)\S*)"
_RESOURCES = pa.struct(dict.fromkeys(("cpus", "memory", "gpus", "nodes", "billing"), NUMBER))
_ROLES = {"batch": r"^\.(b|\+)", "extern": r"^\.e", "interactive": r"^\.i"}
"""By the start of a step's id, which may be cut. Any other step is an `srun`."""
_TOTAL = r"^((grand|sub) ?)?(totals?|sum)\b"
_TIME_FORMAT = "export the log again with SLURM_TIME_FORMAT=standard"
_ENDED = r"COMPLETED|FAILED|CANCELLED( by \d+)?|TIMEOUT|OUT_OF_MEMORY|NODE_FAIL|PREEMPTED|REQUEUED"
_ROW_INSIDE = rf"\n\d[\w.+]*\|.*|[|;\t,]({_ENDED})[|;\t,]"
"""What damage leaves of a row in a free value. It is only counted: any user can name a job so."""


class Rows:
    """Takes a file's blocks in order, through two stages that share nothing, so that each can have a thread."""

    def __init__(self, hints: Hints, engine: Engine) -> None:
        self.jobs, self.steps = Spool(engine), Spool(engine)
        self.fields: set[str] = set()
        self.count = self.waiting_tasks = self.resized = 0
        self.left_out: Counter[str] = Counter()
        self.whole_ids = True
        self.clock = Clock(hints, _TIME_FORMAT)
        self._states = States(hints.mapping, {"f": "failed"} | dict.fromkeys(("s", "stopped", "resizing"), "running"))

    def parted(self, block: Block) -> tuple[Block, Block]:
        """Its jobs and its steps."""
        self.fields |= set(block.columns)
        totals = _totals(block)
        self.count += totals.true_count
        block = self._identified(self._without(block, totals, "rows that are no job, such as totals"))
        for name in ("JobName", "SubmitLine"):
            if inside := pc.sum(pc.count_substring_regex(block.text(name), _ROW_INSIDE)).as_py():
                self.count += inside
                self.left_out["rows that seem to have run into another job's name or command"] += inside
        revoked = _matches(block, "State", "^REVOKED")
        block = self._without(block, revoked, "copies of jobs that another cluster of the federation ran")
        is_step = block.text("step").is_valid()
        return block.where(pc.invert(is_step)), block.where(is_step)

    def add(self, jobs: Block, steps: Block) -> None:
        self.jobs.add(self._jobs(jobs))
        self.steps.add(self._steps(steps))

    def _without(self, block: Block, unwanted: pa.Array, reason: str) -> Block:
        if not unwanted.true_count:
            return block
        self.left_out[reason] += unwanted.true_count
        return block.where(pc.invert(unwanted))

    def _identified(self, block: Block) -> Block:
        """The block with `seq`, and with the `job`, `task` and `step` in each id."""
        ids = block.text("JobID", "JobIDRaw")
        block.check_ids(_first(block, "JobID", "JobIDRaw"))
        parts = pc.extract_regex(ids, _ID)
        job, task, part, step = (pc.struct_field(parts, name) for name in ("job", "task", "part", "step"))
        # The dots in `7_[1,3,...]` begin no step.
        cut = pc.and_not(pc.starts_with(task, "["), pc.ends_with(task, "]"))
        task, step = pc.binary_join_element_wise(task, pc.if_else(cut, step, part), ""), pc.if_else(cut, "", step)
        seq = pa.array(np.arange(self.count, self.count + len(block)), WHOLE)
        self.count += len(block)
        unclear = pc.and_(pc.ends_with(ids, "+"), pc.equal(step, "")).fill_null(True)
        if unclear.true_count:
            self.whole_ids = False
            step = pc.if_else(unclear, _apparent_steps(block), step)
            # Tasks whose ids were cut to the same text are still different tasks.
            task = pc.if_else(unclear, pc.binary_join_element_wise(task, block.lines.cast(TEXT), "#"), task)
        return block.having(seq=seq, job=job, task=task, step=step)

    def _shared(self, block: Block, elapsed: pa.Array, times: tuple[str, str, str]) -> dict[str, pa.Array]:
        status = pa.struct({"exit_code": WHOLE, "signal": WHOLE})
        return {
            "seq": block.columns["seq"],
            "cluster": block.text("Cluster"),
            "job": block.text("job"),
            "task": block.columns["task"].fill_null(""),
            **self.clock.read(block, times, elapsed),
            **self._states.read(block, "State"),
            "by_someone": _matches(block, "State", r" by |\+$"),
            **_apart(block, "ExitCode", values.exit_status, status),
        }

    def _steps(self, block: Block) -> dict[str, pa.Array]:
        role = pa.scalar("srun")
        for name, pattern in _ROLES.items():
            role = pc.if_else(_matches(block, "step", pattern), name, role)
        number = pc.replace_substring_regex(block.text("step"), r"^\.(.)", r" \1")
        named = pc.binary_join_element_wise(" (", pc.utf8_slice_codeunits(block.text("JobName"), 0, 40), ")", "")
        return {
            **self._shared(block, pa.nulls(len(block), NUMBER), ("", "Start", "End")),
            "role": role,
            "label": pc.binary_join_element_wise("step", pc.utf8_ltrim(number, "."), named.fill_null(""), ""),
            "max_memory": _step_memory(block),
        }

    def _jobs(self, block: Block) -> dict[str, pa.Array]:
        elapsed = _seconds(block, "ElapsedRaw", "Elapsed")
        resizing = _matches(block, "State", "^RESIZING")
        self.resized += resizing.true_count
        command = block.text("SubmitLine")
        waits = block.having(dependency=pc.struct_field(pc.extract_regex(command, _DEPENDENCY), "jobs"))
        cpu_seconds = _seconds(block, "TotalCPU")
        if "TotalCPU" not in block.columns:
            cpu_seconds = pc.add(_seconds(block, "UserCPU"), _seconds(block, "SystemCPU"))
        return {
            **self._shared(block, elapsed, ("Submit", "Start", "End")),
            "tasks": self._tasks(block),
            "user": block.text("User", "UID"),
            "account": block.text("Account"),
            "name": block.text("JobName"),
            "queue": block.text("Partition"),
            "qos": block.text("QOS"),
            "features": block.text("Constraints"),
            "priority": block.amounts("Priority"),
            "reason": block.text("Reason"),
            "resizing": resizing,
            "resized": pa.nulls(len(block), TEXT),
            "failed_node": block.blanked("FailedNode", r"^(None|\(null\))$|\+$").text("FailedNode"),
            "at_terminal": pc.match_substring_regex(command, r"^(\S*/)?(salloc\b|srun\s.*--pty\b)"),
            "dependencies": waits.parsed("dependency", values.dependencies, TEXTS),
            "elapsed": elapsed,
            "time_limit": _seconds(block, "Timelimit", "TimelimitRaw", unit=60),
            "core_seconds": _seconds(block, "CPUTimeRAW", "CPUTime"),
            "cpu_seconds": cpu_seconds,
            "unassigned": pc.starts_with(block.text("NodeList"), "None", ignore_case=True),
            "nodes": block.blanked("NodeList", r"^None\b|\+$").hosts("NodeList"),
            **_resources(block),
        }

    def _tasks(self, block: Block) -> pa.Array:
        """The tasks of each row that stands for a range of them."""
        ranged = pc.match_substring_regex(block.columns["task"], r"^\[[^#]*$")
        block = block.having(JobID=pc.if_else(ranged, block.columns["task"], None))
        counts = block.parsed("JobID", lambda text: hosts.count(values.array_tasks(text)), WHOLE)
        self.waiting_tasks += pc.sum(counts).as_py() or 0
        if self.waiting_tasks > MOST_WAITING_TASKS:
            problem = f"array ranges pass the limit of {MOST_WAITING_TASKS:,} tasks in one file"
            raise InputError(f"{problem}: export a shorter period", block.lines.filter(ranged)[-1].as_py())
        return block.parsed(
            "JobID", lambda text: [n for run, _ in values.array_tasks(text) for n in run] or None, pa.list_(WHOLE)
        )


def _apparent_steps(block: Block) -> pa.Array:
    """Where an id is absent or cut, a step shows by its name, or by lacking what every job has."""
    name = pc.utf8_lower(block.text("JobName")).fill_null("")
    telling = [block.text(column) for column in ("User", "Partition", "Timelimit") if column in block.columns]
    is_step = pc.coalesce(*telling).is_null() if telling else pc.is_in(name, pa.array(["batch", "extern"]))
    is_named = pc.is_in(name, pa.array(list(_ROLES)))
    return pc.if_else(is_step, pc.if_else(is_named, pc.binary_join_element_wise(".", name, ""), "."), "")


def _matches(block: Block, name: str, pattern: str) -> pa.Array:
    return pc.match_substring_regex(block.text(name), pattern, ignore_case=True).fill_null(False)


def _totals(block: Block) -> pa.Array:
    """Rows that someone has added to a saved table: they say so, or have no id, no state and no time."""
    ids = _first(block, "JobID", "JobIDRaw")
    is_job = _matches(block, ids, r"^\d")
    if is_job.false_count:
        signs = (_matches(block, name, r"\w") for name in ("State", "Submit", "Start", "End"))
        is_job = pc.and_not(reduce(pc.or_, signs, is_job), _matches(block, ids, _TOTAL))
    return pc.or_(_matches(block, "State", _TOTAL), pc.invert(is_job))


def _step_memory(block: Block) -> pa.Array:
    """MaxRSS is the peak of the largest task only. Without a total or a mean, all are taken to be as large."""
    block = block.blanked("MaxRSS", r"[+?]$").blanked("AveRSS", r"[+?]$")
    total = pc.extract_regex(block.text("TRESUsageInTot"), r"(?:^|,)mem=(?P<size>[\d.]+[KMGTP]?)(?:,|$)")
    largest, tasks = block.sizes("MaxRSS"), block.parsed("NTasks", values.node_count)
    together = pc.coalesce(
        block.having(TRESUsageInTot=pc.struct_field(total, "size")).sizes("TRESUsageInTot"),
        pc.multiply(pc.coalesce(block.sizes("AveRSS"), largest), tasks),
    )
    return pc.max_element_wise(largest, together)


def _seconds(block: Block, *names: str, unit: float = 1.0) -> pa.Array:
    return block.parsed(_first(block, *names), partial(values.duration, unit=unit), quick=bulk.durations)


def _first(block: Block, *names: str) -> str:
    return next((name for name in names if name in block.columns), names[0])


def _apart(block: Block, name: str, parse: Callable[[str], Any], kind: pa.DataType, prefix: str = "") -> dict[str, Any]:
    """A column for each part of the parser's result."""
    parsed = block.parsed(name, parse, kind)
    return {prefix + part.name: pc.struct_field(parsed, part.name) for part in kind}


def _resources(block: Block) -> dict[str, pa.Array]:
    def count(*names: str) -> pa.Array:
        return block.parsed(_first(block, *names), values.node_count)

    return {
        **_apart(block, "AllocTRES", values.resources, _RESOURCES, "held_"),
        **_apart(block, "ReqTRES", values.resources, _RESOURCES, "asked_"),
        **_apart(block, "ReqMem", values.requested_memory, pa.struct({"size": NUMBER, "per": TEXT}), "memory_"),
        "alloc_cpus": _likely_cpus(block) if has_only_cpu_time(block.columns) else count("AllocCPUS", "NCPUS"),
        "alloc_nodes": count("NNodes", "AllocNodes"),
        "alloc_gres": block.parsed("AllocGRES", values.gpus),
        "req_cpus": count("ReqCPUS"),
        "req_nodes": count("ReqNodes"),
        "req_gres": block.parsed("ReqGRES", values.gpus),
    }


def has_only_cpu_time(fields: Collection[str]) -> bool:
    """Whether the export gives the product of cores and run time, and neither of the two."""
    factors = {"AllocTRES", "AllocCPUS", "NCPUS", "Elapsed", "ElapsedRaw", "End"}
    return ("CPUTimeRAW" in fields or "CPUTime" in fields) and factors.isdisjoint(fields)


def _likely_cpus(block: Block) -> pa.Array:
    """Jobs that ask for the same get the same, often a whole node, and that number divides each one's CPU time."""
    requests = list(zip(*(block.text(name).to_pylist() for name in ("Partition", "ReqCPUS", "ReqNodes")), strict=True))
    times: dict[Any, set[int]] = defaultdict(set)
    for request, seconds in zip(requests, _seconds(block, "CPUTimeRAW", "CPUTime").to_pylist(), strict=True):
        if seconds:
            times[request].add(round(seconds))
    cores = {request: math.gcd(*seconds) for request, seconds in times.items() if len(seconds) >= 3}
    likely = pa.array(map(cores.get, requests), NUMBER)
    return pc.if_else(pc.less(likely, block.parsed("ReqCPUS", values.node_count)).fill_null(False), None, likely)
