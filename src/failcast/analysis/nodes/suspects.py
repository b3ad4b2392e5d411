"""Names the nodes on which distinct work fails more than it does elsewhere."""

import math
from dataclasses import dataclass, replace
from datetime import datetime
from typing import Any, Literal

from failcast.analysis.nodes.constants import (
    BLACK_HOLE_RECOVERED_AFTER,
    BLACK_HOLE_SECONDS,
    BLACK_HOLE_SHARE,
    CORROBORATION,
    FALSE_DISCOVERY_RATE,
    FEWEST_COMPARED,
    FEWEST_FAILURES,
    RECOVERED_AFTER,
    SEVERITIES,
)
from failcast.analysis.nodes.evidence import score_sql
from failcast.analysis.nodes.trials import hosts, node_outcomes, node_trials
from failcast.engine.base import Relation
from failcast.engine.sql import SO_FAR, from_micros, lits
from failcast.trace.trace import Trace, per_trace

Verdict = Literal["suspect", "cannot tell", "no evidence"]


@dataclass(frozen=True)
class Node:
    """Counts are over the whole log or, for a suspect, from `since` to `until`."""

    node: str
    verdict: Verdict
    attempts: int
    failures: int
    """All of them, with repeats and node failures, and without timeouts."""
    node_failures: int
    programs: int
    """That failed."""
    observed: int
    """Failures, with each crash loop counted once."""
    expected: float
    median_seconds: float | None
    """How long the failures ran."""
    last_failed_job: str | None
    first_failure: datetime | None
    last_failure: datetime | None
    lost_compute: float | None
    """All that the failures held, on this node and on any others, in the unit of `analysis.cost`."""
    q_value: float = 1.0
    since: datetime | None = None
    until: datetime | None = None
    passes_since: int | None = None

    @property
    def suspect(self) -> bool:
        return self.verdict == "suspect"

    @property
    def ongoing(self) -> bool:
        """Whether it is a suspect that has not passed enough work since to be over its fault."""
        enough = BLACK_HOLE_RECOVERED_AFTER if self.black_hole else RECOVERED_AFTER
        return self.suspect and (self.passes_since or 0) < enough

    @property
    def black_hole(self) -> bool:
        quick = self.median_seconds is not None and self.median_seconds <= BLACK_HOLE_SECONDS
        return self.suspect and quick and self.failures >= BLACK_HOLE_SHARE * self.attempts


def ratio_interval(observed: float, expected: float) -> tuple[float, float, float] | tuple[None, None, None]:
    """Observed over expected, and its exact 95% interval as a Poisson count."""
    from scipy.special import gammaincinv

    if not expected:
        return None, None, None
    low = float(gammaincinv(observed, 0.025)) if observed else 0.0
    return observed / expected, low / expected, float(gammaincinv(observed + 1, 0.975)) / expected


@per_trace
def suspect_nodes(trace: Trace) -> tuple[Node, ...]:
    """Those of `study_nodes`, for a caller that cannot wait for the rest of it."""
    outcomes = node_outcomes(trace)
    trials = node_trials(trace, outcomes)
    nodes = judge_nodes(trace, outcomes, trials)
    trace.drop(outcomes, trials)
    return tuple(node for node in nodes if node.suspect)


def judge_nodes(trace: Trace, outcomes: Relation, trials: Relation) -> tuple[Node, ...]:
    """Every node on which something passed or failed: suspects first, then by failures."""
    nodes = {row["number"]: _node(row) for row in _tallies(trace, outcomes, trials)}
    stretches = trace.table(_stretches(trials))
    accused = _accused(trace, stretches, len(nodes))
    if len(accused) > 1 and trace.rows(f"select 1 as one from {trials} where width > 1 and failed = 1 limit 1"):
        unexplained = trace.table(_without_bystanders(trials, stretches))
        trace.drop(stretches)
        stretches = trace.table(_stretches(unexplained))
        trace.drop(unexplained)
        accused = _accused(trace, stretches, len(nodes))

    def in_stretch(rows: Relation) -> str:
        return f"""(select t.* from {rows} t join {stretches} s on t.node = s.node
            where s.node in ({lits(accused)}) and coalesce(t.us between first_us and last_us, true))"""

    for row in _tallies(trace, in_stretch(outcomes), in_stretch(trials)) if accused else ():
        nodes[row["number"]] = replace(_node(row), verdict="suspect", **accused[row["number"]])
    trace.drop(stretches)
    return tuple(sorted(nodes.values(), key=lambda n: (not n.suspect, n.q_value, n.verdict, -n.failures, n.node)))


def _tallies(trace: Trace, outcomes: str, trials: str) -> list[dict[str, Any]]:
    return trace.rows(f"""
        with raw as (
            select node, count(*) as attempts, sum(failed) as failures, sum(crashed) as node_failures
            from {outcomes} p group by node
        ), particulars as (
            select node, count(distinct program) as programs, median(elapsed) as median_seconds,
                   sum(lost_compute) as lost_compute, make_timestamptz(min(us)) as first_failure,
                   make_timestamptz(max(us)) as last_failure,
                   coalesce(max_by(job, case when us is not null then turn end), max(job)) as last_failed_job
            from {outcomes} p where failed = 1 group by node
        ), weighed as (
            select node, sum(failed) as observed, sum(expected) as expected,
                   sum(case when compared then 1 else 0 end) as compared,
                   sum(case when compared then failed else 0 end) as compared_failures
            from {trials} t group by node
        )
        select number, name as node, attempts, failures, node_failures, coalesce(programs, 0) as programs,
               median_seconds, lost_compute, first_failure, last_failure, last_failed_job,
               coalesce(observed, 0) as observed, coalesce(expected, 0) as expected, coalesce(compared, 0) as compared,
               coalesce(compared_failures, 0) as compared_failures
        from raw r join {hosts(trace)} h on r.node = number
        left join particulars p on r.node = p.node left join weighed w on r.node = w.node""")


def _node(row: dict[str, Any]) -> Node:
    alone = row["failures"] >= FEWEST_FAILURES and row["compared"] < FEWEST_COMPARED and not row["compared_failures"]
    known = {name: value for name, value in row.items() if name in Node.__dataclass_fields__}
    return Node(verdict="cannot tell" if alone else "no evidence", **known)


def _accused(trace: Trace, stretches: Relation, nodes: int) -> dict[int, dict[str, Any]]:
    """The nodes that the Benjamini-Hochberg procedure picks, among all that were tried."""
    found = trace.rows(f"select * from {stretches} order by surprise, node")
    accused, q_value = {}, 1.0
    for rank, row in zip(range(len(found), 0, -1), found, strict=True):
        q_value = min(q_value, math.exp(-row["surprise"]) * nodes / rank)
        if q_value <= FALSE_DISCOVERY_RATE:
            since, until = (None if row[end] is None else from_micros(row[end]) for end in ("first_us", "last_us"))
            accused[row["node"]] = {
                "q_value": q_value,
                "since": since,
                "until": until,
                "passes_since": row["passes_since"],
            }
    return accused


def _stretches(trials: Relation) -> str:
    """SQL for each node's worst stretch, where it is worth a look. `surprise` is minus the log of its p-value."""

    def score(failed: str, severity: float) -> str:
        # Whole thousandths add up to the same on every engine.
        return f"cast(floor(1000 * {score_sql(failed, 'expected', severity)}) as bigint)"

    def by_severity(failed: str) -> str:
        return f"case severity {' '.join(f'when {n} then {score(failed, s)}' for n, s in enumerate(SEVERITIES))} end"

    # A stretch opens and closes with a failure, and all passes score the same, so only failures need adding up.
    severities = " union all ".join(f"select {number} as severity" for number in range(len(SEVERITIES)))
    in_order = "partition by node, severity order by n"
    return f"""
        with failing as (
            select node, count(*) as tried from {trials} group by node having sum(failed) >= {FEWEST_FAILURES}
        ), numbered as (
            select node, turn, failed, expected, row_number() over (partition by node order by turn) as n
            from {trials} where node in (select node from failing)
        ), scored as (
            select node, turn, n, severity, {by_severity("1")} as score, {by_severity("0")} as of_pass
            from numbered cross join ({severities}) s where failed = 1
        ), summed as (
            select *, n * of_pass + cast(sum(score - of_pass) over ({in_order} {SO_FAR}) as bigint) as total from scored
        ), lows as (
            select *, least(0, min(least(total, total - score)) over ({in_order} {SO_FAR})) as low from summed
        ), peaks as (
            select node, severity, turn as last_turn, low as base,
                   (total - low) / 1e3 - ln({len(SEVERITIES)} * tried) as surprise
            from lows join failing using (node) where total - low > 1000 * ln({len(SEVERITIES)} * tried)
            qualify row_number() over (partition by node order by total - low desc, severity, n) = 1
        ), stretches as (
            select node, severity, last_turn, surprise, min(turn) as first_turn
            from peaks join lows using (node, severity) where low = base and total > base
            group by node, severity, last_turn, surprise
        ), works as (
            select node, work, min(surprise) as surprise,
                   sum(case when turn <= last_turn then failed else 0 end) as failures,
                   sum(case when turn <= last_turn then 1 - failed else 0 end) as passes,
                   sum(case when turn <= last_turn then {by_severity("failed")} else 0 end) / 1e3 as evidence,
                   sum(case when turn > last_turn then 1 - failed else 0 end) as passes_since,
                   min(case when turn <= last_turn then us end) as first_us,
                   max(case when turn <= last_turn then us end) as last_us
            from {trials} join stretches using (node) where turn >= first_turn group by node, work
        ), ranked as (
            select *, row_number() over (partition by node order by failures desc, work) > 1 as rest from works
        )
        select node, min(surprise) as surprise, min(first_us) as first_us,
               max(last_us) as last_us, sum(passes_since) as passes_since
        from ranked group by node
        having sum(failures) >= {FEWEST_FAILURES}
           and (sum(case when rest then passes else 0 end) = 0
                or sum(case when rest then evidence else 0 end) >= {CORROBORATION})"""


def _without_bystanders(trials: Relation, stretches: Relation) -> str:
    """SQL for the trials, with a failure on many nodes left to the one that has the most evidence against it."""
    return f"""
        with marked as (
            select t.*, case when coalesce(us between first_us and last_us, true) then surprise end as surprise
            from {trials} t left join {stretches} s on t.node = s.node
        ), worst as (
            select turn, max(surprise) as most from marked where width > 1 and failed = 1 group by turn
        )
        select m.turn, work, node, us, failed, expected from marked m left join worst w on m.turn = w.turn
        where most is null or surprise = most"""
