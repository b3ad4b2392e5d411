"""Names the nodes on which distinct work fails more than it does elsewhere."""

import math
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace

import numpy as np
import pyarrow as pa

from failcast.analysis.nodes.blocks import B, Block, Outcomes, add, node_outcomes
from failcast.analysis.nodes.constants import FALSE_DISCOVERY_RATE, FEWEST_COMPARED, FEWEST_FAILURES
from failcast.analysis.nodes.endings import Endings
from failcast.analysis.nodes.hosts import hosts
from failcast.analysis.nodes.stretches import Stretch, surprises_of, without_bystanders, worst_stretches
from failcast.analysis.nodes.trials import Trials, node_trials
from failcast.analysis.nodes.verdicts import Node
from failcast.engine.sql import from_micros
from failcast.trace.trace import Trace, per_trace

_SPANS = pa.schema(dict.fromkeys(("node", "first_us", "last_us"), pa.int64()))


@per_trace
def suspect_nodes(trace: Trace, endings: Endings) -> tuple[Node, ...]:
    """Those of `study_nodes`, for a caller that cannot wait for the rest of it."""
    outcomes = node_outcomes(trace, endings)
    return tuple(node for node in judge_nodes(trace, outcomes, node_trials(trace, outcomes)).values() if node.suspect)


def judge_nodes(trace: Trace, outcomes: Outcomes, trials: Iterable[Trials]) -> dict[int, Node]:
    """Every node on which something passed or failed, by its number."""
    nodes = dict(_tallies(trace, outcomes.nodes, outcomes.failures, outcomes.blocks, trials))
    stretches = worst_stretches(trials)
    q_values = _accused(stretches, len(nodes))
    if len(q_values) > 1 and any((block.width[block.failed] > 1).any() for block in trials):
        stretches = worst_stretches(without_bystanders(trials, stretches, outcomes.turns))
        q_values = _accused(stretches, len(nodes))
    if not q_values:
        return nodes
    accused = {number: stretches[number] for number in q_values}

    def during(blocks: Iterable[B]) -> Iterator[B]:
        return (block[surprises_of(block, accused) > 0] for block in blocks)

    spans = trace.table(pa.Table.from_pylist([vars(each) | {"node": n} for n, each in accused.items()], _SPANS))
    failures = f"""(select f.* from {outcomes.failures} f join {spans} s on f.node = s.node
                    where coalesce(us between first_us and last_us, true))"""
    for number, node in _tallies(trace, outcomes.nodes, failures, during(outcomes.blocks), during(trials)):
        stretch = accused[number]
        since, until = (None if us is None else from_micros(us) for us in (stretch.first_us, stretch.last_us))
        nodes[number] = replace(
            node,
            verdict="suspect",
            q_value=q_values[number],
            since=since,
            until=until,
            passes_since=stretch.passes_since,
        )
    trace.drop(spans)
    return nodes


def _tallies(
    trace: Trace, nodes: int, failures: str, outcomes: Iterable[Block], trials: Iterable[Trials]
) -> Iterator[tuple[int, Node]]:
    sums = np.zeros((5, nodes))
    for block in outcomes:
        add(sums[:1], block.node, 1)
    for block in trials:
        add(sums[1:], block.node, block.failed, block.expected, block.compared, block.compared & block.failed)
    rows = trace.rows(f"""
        with particulars as (
            select node as number, count(*) as failures, sum(crashed) as crashes, count(distinct program) as programs,
                   median(elapsed) as median_seconds, sum(lost_compute) as lost_compute,
                   make_timestamptz(min(us)) as first_failure, make_timestamptz(max(us)) as last_failure,
                   coalesce(max_by(job, case when us is not null then turn end), max(job)) as last_failed_job
            from {failures} f group by node
        )
        select name as node, coalesce(failures, 0) as failures, coalesce(crashes, 0) as node_failures,
               coalesce(programs, 0) as programs, median_seconds, lost_compute, first_failure, last_failure,
               last_failed_job
        from {hosts(trace)} left join particulars using (number) order by number""")
    for number, (row, tally) in enumerate(zip(rows, sums.T.tolist(), strict=True)):
        attempts, observed, expected, compared, compared_failures = tally
        if attempts:
            alone = row["failures"] >= FEWEST_FAILURES and compared < FEWEST_COMPARED and not compared_failures
            row.update(attempts=int(attempts), observed=int(observed), expected=expected)
            yield number, Node(verdict="cannot tell" if alone else "no evidence", **row)


def _accused(stretches: Mapping[int, Stretch], nodes: int) -> dict[int, float]:
    """The q-values of the nodes that the Benjamini-Hochberg procedure picks, among all that were tried."""
    accused, q_value = {}, 1.0
    for place, number in enumerate(sorted(stretches, key=lambda number: stretches[number].surprise)):
        q_value = min(q_value, math.exp(-stretches[number].surprise) * nodes / (len(stretches) - place))
        if q_value <= FALSE_DISCOVERY_RATE:
            accused[number] = q_value
    return accused
