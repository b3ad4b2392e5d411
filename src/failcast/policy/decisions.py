"""Runs a policy over a log's history, and keeps what it decides as a table."""

import gc
import itertools
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from datetime import datetime
from functools import partial
from typing import Any, get_args

import pyarrow as pa

from failcast.analysis.nodes.signals import node_signals
from failcast.analysis.retries.tries import begun_us
from failcast.engine.base import Relation
from failcast.engine.sql import lit, micros
from failcast.errors import FailcastError
from failcast.policy.cloning.budget import Budget
from failcast.policy.constants import UNKNOWN_SIZE
from failcast.policy.events import ORDER, events_sql, unpack, values
from failcast.policy.interface import Action, Decision, Policy
from failcast.trace.periods import OVER_AT
from failcast.trace.trace import Trace

_TEXT, _WHOLE, _NUMBER = pa.string(), pa.int64(), pa.float64()
_ATTEMPT = {"job": _TEXT, "task": _TEXT, "attempt": _WHOLE, "decided_us": _WHOLE}
DECISIONS = pa.schema(
    _ATTEMPT
    | {"started_us": _WHOLE, "action": _TEXT, "reason": _TEXT, "node": _TEXT, "seconds": _NUMBER, "worth": _NUMBER}
    | {"shape": _TEXT, "failures": _WHOLE, "evidence": _TEXT}
)
GRANTS = pa.schema(_ATTEMPT | {"budget": _NUMBER})

_ACTIONS = frozenset(get_args(Action))
_START, _OFFER, _END = range(3)
_BATCH_ROWS = 20_000
_OBJECTS_PER_COLLECTION = 500_000

Batches = Iterator[pa.RecordBatch]


def decisions(trace: Trace, policy: Policy, since: datetime | None = None) -> Relation:
    """A table of `DECISIONS`, in which a clone is still only an offer. The policy sees earlier events too."""
    with _seldom_collecting():
        signals = node_signals(trace) if policy.uses_nodes and trace.knows("nodes") else None
    sql = events_sql(trace, policy.concerns(trace), signals, policy.risk(trace, since), policy.uses_lone_starts)
    step = partial(_decisions, policy, micros(since) if since else None)
    return trace.scan(sql, ORDER, step, DECISIONS, "program" if policy.by_program else None)


def _decisions(policy: Policy, since: int | None, batches: Batches) -> Batches:
    def rows() -> Iterator[tuple[Any, ...]]:
        # What was judged before `since` is held at its first failure after that, unless it has finished by then.
        standing: dict[tuple[str, str], Decision] = {}
        decide = policy.decide
        for event in unpack(batches):
            active = since is None or event.time >= since
            if standing and (event.kind == "finished" or (active and event.kind == "failed")):
                hold = standing.pop((event.job, event.task), None)
                if hold and event.kind == "failed":
                    yield _row(hold._replace(event=event), event.time)
            for decision in decide(event) or ():
                if not _is_allowed(policy, decision):
                    continue
                if active:
                    yield _row(decision, event.time)
                elif decision.action == "hold":
                    standing[decision.event.job, decision.event.task] = decision

    return _batched(rows(), DECISIONS)


def _is_allowed(policy: Policy, decision: object) -> bool:
    if not isinstance(decision, Decision) or decision.action not in _ACTIONS:
        actions = ", ".join(get_args(Action))
        raise FailcastError(f"{policy.name}.decide must return a list of Decision, each with one of: {actions}")
    return not (decision.event.interactive and decision.action in ("hold", "clone"))


def _row(decision: Decision, now: int) -> tuple[Any, ...]:
    action, event, reason, nodes, seconds, worth, alarm = decision
    about = event.job, event.task, event.attempt, now, event.started
    found = (alarm.shape, alarm.failures, alarm.evidence.to_json()) if alarm else (None, None, None)
    return *about, action, reason, nodes[0] if nodes else None, seconds, worth, *found


def in_period(since: datetime | None) -> str:
    """SQL for the attempts whose compute the budget is a share of, and that may be cloned."""
    return f"started_at >= {lit(since)}" if since else "ran"


def grants(trace: Trace, offers: Relation, budgets: Sequence[float], since: datetime | None) -> Relation:
    """The clones that each budget pays for. All programs draw on a budget, so this is one pass."""
    sql = f"""
        select * from (
            select {begun_us(trace)} as time, job, task, attempt, {_START} as step,
                   coalesce(cpus, {lit(UNKNOWN_SIZE)}) as amount
            from {trace.attempts} where {in_period(since)}
            union all
            select decided_us, job, task, attempt, {_OFFER}, worth from {offers} where action = 'clone'
            union all
            select epoch_us({OVER_AT}), job, task, attempt, {_END}, 0 from {trace.attempts} where {in_period(since)}
        ) steps where time is not null"""
    return trace.scan(sql, "time, job, task, attempt, step, amount", partial(_grants, budgets), GRANTS)


def _grants(shares: Sequence[float], batches: Batches) -> Batches:
    def rows() -> Iterator[tuple[Any, ...]]:
        budget = Budget(*shares)
        for batch in batches:
            for time, job, task, attempt, step, amount in zip(*map(values, batch.columns), strict=True):
                key = job, task, attempt
                if step == _START:
                    budget.start(time, key, amount)
                elif step == _END:
                    budget.end(time, key)
                else:
                    for share in budget.grant(time, key, amount):
                        yield job, task, attempt, time, share

    return _batched(rows(), GRANTS)


def taken(offers: Relation, paid: Relation | None, budget: float) -> str:
    """SQL for the decisions that take effect: the clones that are `paid` for, and nothing after a task's hold."""
    columns = ", ".join(DECISIONS.names)
    granted = f"""union all
        select {columns} from (
            select *, row_number() over (partition by job, task, attempt order by worth desc) as nth
            from {offers} join {paid} using (job, task, attempt, decided_us)
            where action = 'clone' and budget = {lit(budget)}
        ) ranked where nth = 1"""
    return f"""
        select {columns}
        from (select {columns} from {offers} where action <> 'clone' {granted if paid else ""}) d
        left join (select job, task, min(decided_us) as held_us from {offers}
                   where action = 'hold' group by job, task) h using (job, task)
        where coalesce(decided_us <= held_us, true)"""


def _batched(rows: Iterable[tuple[Any, ...]], schema: pa.Schema) -> Batches:
    rows = iter(rows)
    with _seldom_collecting():
        while some := list(itertools.islice(rows, _BATCH_ROWS)):
            yield pa.record_batch(list(map(list, zip(*some, strict=True))), schema)


@contextmanager
def _seldom_collecting() -> Iterator[None]:
    """At its usual pace, the cycle collector spends a third of a replay on walking the live tasks' state."""
    usual = gc.get_threshold()
    gc.set_threshold(_OBJECTS_PER_COLLECTION)
    try:
        yield
    finally:
        gc.set_threshold(*usual)
