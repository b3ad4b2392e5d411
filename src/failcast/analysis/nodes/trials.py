"""Every node's trials over a whole log, each with its chance of failing had the node been sound."""

from collections.abc import Mapping

from failcast.analysis.cost import priced
from failcast.analysis.nodes.constants import (
    LOUDEST_NODE,
    OUTAGE_SECONDS,
    OUTBREAK_SHARE,
    SUBMITTED_TOGETHER_SECONDS,
    UNTRIED_CHANCE,
)
from failcast.analysis.nodes.evidence import TRIAL, TRIED_NODES, chance_sql
from failcast.engine.base import Relation
from failcast.engine.sql import SECOND, SO_FAR
from failcast.trace.periods import OVER_AT
from failcast.trace.programs import OWNED_BY
from failcast.trace.trace import Trace, per_trace

_KEPT = "turn, work, node, width, us, started_us, failed"


def node_outcomes(trace: Trace) -> Relation:
    """A row for each node of each attempt that passed or failed, unless by an error of the whole site's.

    One attempt may have thousands, so the rows are narrow: `node` is a number of `hosts`, `turn` is the attempt's place
    in order of ending, and only a failure has particulars. It `counts` unless it repeats another.
    """
    tried = trace.table(_tried(trace))

    def spread(attempts: str) -> str:
        return f"""(select s.*, number as node from (select *, unnest(nodes) as host from {attempts}) s
                    join {hosts(trace)} h on {node_name(trace, "host")} = h.name)"""

    # Hindsight allows one thing that the monitor cannot do: a black hole fails a whole batch before the first of its
    # siblings has finished elsewhere, and then as many failures count as there are siblings that finish.
    outcomes = trace.table(f"""
        with histories as (
            select turn, failed, sum(1 - failed) over (partition by work order by turn {SO_FAR}) as passes_before
            from {tried} where work in (select work from {tried} group by work having sum(failed) > 1)
        ), siblings as (
            select work, batch, count(*) as siblings from {tried} where failed = 0 group by work, batch
        ), failing as (
            select * from {tried} left join siblings using (work, batch)
            left join (select turn, passes_before from histories where failed = 1) h using (turn) where failed = 1
        ), failures as (
            select f.*, row_number() over (partition by job, task, node order by attempt) = 1 and crashed = 0 as fresh
            from {spread("failing")} f
            left join ({_sources_of_outbreaks(trace)}) o on outbreak = signature and host = source
            where outbreak is null or source is not null
        )
        select {_KEPT}, crashed, program, job, elapsed, lost_compute,
               crashed = 1 or (fresh and row_number() over (partition by work, node, passes_before, fresh order by turn)
                                         <= greatest(1, coalesce(siblings, 0))) as counts
        from failures
        union all
        select {_KEPT}, 0, null, null, null, null, true from {spread(f"{tried} where failed = 0")} passes""")
    trace.drop(tried)
    return outcomes


def _tried(trace: Trace) -> str:
    """SQL for the attempts that passed or failed, each with the `work` among which it is compared."""
    return f"""
        with works as (
            -- Programs that ran in one place only are pooled by owner, which gives them something to be compared with.
            select program, row_number() over (order by program) as own,
                   min(nodes[1]) = max(nodes[1]) and min(array_length(nodes)) = max(array_length(nodes)) as stays,
                   min({OWNED_BY}) as owner
            from {trace.attempts} where {TRIAL} group by program
        ), pooled as (
            select program, own, case when stays and owner is not null then min(own) over (partition by stays, owner)
                                      else own end as work from works
        )
        select row_number() over (order by epoch_us({OVER_AT}), job, task, attempt) as turn, job, task, attempt,
               own as program, work, cluster, elapsed, {TRIED_NODES} as nodes, array_length({TRIED_NODES}) as width,
               epoch_us({OVER_AT}) as us, epoch_us(started_at) as started_us,
               epoch_us(submitted_at) // {SUBMITTED_TOGETHER_SECONDS * SECOND} as batch,
               case when outcome = 'finished' then 0 else 1 end as failed,
               case when cause = 'node_failure' then 1 else 0 end as crashed,
               case when lost then compute end as lost_compute,
               case when site_error then error_signature end as outbreak
        from {priced(trace)} a join pooled p on a.program = p.program where {TRIAL}"""


@per_trace
def hosts(trace: Trace) -> Relation:
    """The `name` of each node that an attempt names, and its `number`, which counts from 0 in order of name."""
    return trace.table(f"""
        select name, cast(row_number() over (order by name) - 1 as int) as number from (
            select distinct {node_name(trace, "host")} as name
            from (select cluster, unnest(nodes) as host from {trace.attempts}
                  union all select cluster, failed_node from {trace.attempts} where failed_node is not null) a
        ) named""")


def _sources_of_outbreaks(trace: Trace) -> str:
    """One broken node also strikes many users with one error, but a licence is no node's fault."""
    return f"""
        select signature, source from (
            select signature, source, count(*) / sum(sum(1e0 / width)) over (partition by signature) as share
            from (select error_signature as signature, unnest(nodes) as source, array_length(nodes) as width
                  from {priced(trace)} where site_error and error_kind <> 'license') struck
            group by signature, source) shares
        where share >= {OUTBREAK_SHARE}"""


def node_name(trace: Trace, host: str) -> str:
    """SQL for a node's name, with its cluster's in front if two clusters share a name."""
    return f"concat_ws(':', cluster, {host})" if _names_clash(trace) else host


@per_trace
def _names_clash(trace: Trace) -> bool:
    if trace.row(f"select count(distinct cluster) as n from {trace.attempts}")["n"] < 2:
        return False
    hosts = f"select cluster, unnest(nodes) as host from {trace.attempts}"
    return bool(trace.rows(f"select host from ({hosts}) h group by host having min(cluster) <> max(cluster) limit 1"))


def node_trials(trace: Trace, outcomes: Relation) -> Relation:
    """The rows of `node_outcomes` that are evidence, with `expected` and `compared`."""
    rated = trace.table(_beside_own_work(f"(select {_KEPT} from {outcomes} where counts)"))
    outages = {span: trace.table(_outages(rated, span)) for span in OUTAGE_SECONDS}
    trials = trace.table(_beside_the_site(rated, outages))
    trace.drop(rated, *outages.values())
    return trials


def _beside_own_work(trials: str) -> str:
    def elsewhere(column: str, whole: str, here: str) -> str:
        return f"greatest(0, {whole}.{column} - {here}.{column})"

    # An attempt on many nodes has a row for each, and is one trial of its work.
    totals = "sum(1e0 / width) as trials, sum(failed / width) as failures"
    usual = f"({elsewhere('failures', 's', 'n')} / ({elsewhere('trials', 's', 'n')} + 1))"
    return f"""
        with cells as (
            select work, node, count(*) as trials, cast(sum(failed) as bigint) as failures, min(turn) as first_turn
            from {trials} t group by work, node
        ), works as (
            select work, {totals} from {trials} t group by work
        ), places as (
            select node, sum(trials) as trials, sum(failures) as failures from cells group by node
        ), site as (
            select sum(trials) as trials, sum(failures) as failures from works
        ), chances as (
            select c.work, c.node, first_turn, w.trials - c.trials > 0.01 as compared, {usual} as usual,
                   {chance_sql(elsewhere("failures", "w", "c"), elsewhere("trials", "w", "c"), usual)} as chance
            from cells c join works w on c.work = w.work join places n on c.node = n.node cross join site s
        )
        select t.*, compared,
               least(1, case when compared then chance else greatest(usual, {UNTRIED_CHANCE}) end) as chance
        from {trials} t join chances c on t.work = c.work and t.node = c.node where compared or turn = first_turn"""


def _outages(trials: Relation, span: int) -> str:
    """SQL for the `share` of good work that the other nodes were failing, by `node` and `slot` of so many seconds."""
    weight, slot = f"least(1, {LOUDEST_NODE} / count(*))", f"us // {span * SECOND}"
    others = "(sum({0}) over (partition by slot) - {0})".format
    return f"""
        with loads as (
            select {slot} as slot, node, sum((failed - chance) / width) * {weight} as excess,
                   sum((1 - chance) / width) * {weight} as room
            from {trials}
            where {slot} in (select {slot} from {trials} where failed = 1
                             group by 1 having sum((1 - chance) / width) > 1)
            group by {slot}, node
        )
        select * from (select slot, node, ({others("excess")} - 1) / ({others("room")} + 0.5) as share from loads) o
        where share > 0"""


def _beside_the_site(trials: Relation, outages: Mapping[int, Relation]) -> str:
    """Raises each chance by the greatest share among the outages of its time."""
    joins = (
        f"left join {table} o{span} on t.us // {span * SECOND} = o{span}.slot and t.node = o{span}.node"
        for span, table in outages.items()
    )
    share = "greatest(" + ", ".join(f"coalesce(o{span}.share, 0)" for span in outages) + ")"
    return f"""
        select turn, work, t.node, width, us, started_us, failed, compared, chance + (1 - chance) * {share} as expected
        from {trials} t {" ".join(joins)}"""
