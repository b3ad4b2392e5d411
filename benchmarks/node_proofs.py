"""Plants bad nodes in a real trace, and shuffles its nodes, to see whom `nodes` blames."""

import failcast
from failcast.engine.sql import conform, lit, lits
from failcast.trace.schema import ATTEMPTS
from failcast.trace.trace import Trace

SEEDS = range(5)


def suspects(trace: Trace) -> set[str]:
    return {node.node for node in failcast.nodes(trace).suspects}


def _lot(seed: int, *columns: str) -> str:
    return f"md5(concat_ws('/', {lit(seed)}, {', '.join(columns)}))"


def planted(trace: Trace, seed: int) -> tuple[Trace, set[str]]:
    """Half the finishes become failures on 20 of the machines that finished tasks of 25 or more jobs."""
    chosen = trace.rows(f"""
        select nodes[1] as node from {trace.attempts} where outcome = 'finished' and nodes is not null group by node
        having count(distinct job) >= 25 order by {_lot(seed, "node")} limit 20""")
    bad = {row["node"] for row in chosen}
    turned = f"outcome = 'finished' and nodes[1] in ({lits(bad)}) and {_lot(seed, 'key')} < '8'"
    columns = conform(
        ATTEMPTS,
        ATTEMPTS,
        outcome=f"case when {turned} then 'failed' else outcome end",
        cause=f"case when {turned} then 'error' else cause end",
    )
    return trace.altered({"attempts": f"select {columns} from {trace.attempts}"}), bad


def shuffled(trace: Trace, seed: int) -> Trace:
    """Each job's attempts swap machines at random."""
    sql = f"""
        with placed as (
            select *, row_number() over (partition by job order by key, attempt) as seat,
                   row_number() over (partition by job order by {_lot(seed, "key", "attempt")}) as drawn
            from {trace.attempts} where nodes is not null
        )
        select a.* exclude (seat, drawn) replace (b.nodes as nodes)
        from placed a join placed b on a.job = b.job and a.seat = b.drawn"""
    return trace.altered({"attempts": sql})


def main() -> None:
    from measure import DATA, print_table

    with failcast.load(DATA / "google-2011/day1") as trace:
        untouched = suspects(trace)
        print(f"Suspects in the untouched trace: {len(untouched)}\n")
        rows = []
        for seed in SEEDS:
            altered, bad = planted(trace, seed)
            found = suspects(altered)
            rows.append([seed, len(found & bad), len(found - bad - untouched), len(suspects(shuffled(trace, seed)))])
    print_table(["Seed", "Planted and found, of 20", "Others newly blamed", "Blamed after shuffling"], rows)


if __name__ == "__main__":
    main()
