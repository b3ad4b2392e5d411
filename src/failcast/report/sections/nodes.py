"""Is it the job or the node?"""

from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass

from failcast import words
from failcast.analysis.nodes.constants import FALSE_DISCOVERY_RATE
from failcast.analysis.nodes.modes import Distribution, Modes
from failcast.analysis.nodes.study import NodeStudy, row_of, study_nodes
from failcast.analysis.nodes.traits import Group
from failcast.analysis.nodes.verdicts import Node
from failcast.report import effects
from failcast.report.blocks import Block, Chart, Column, Section, Table, Text
from failcast.report.inputs import remedy
from failcast.sources.profile import profile_of
from failcast.trace.trace import Trace

MOST_SHOWN = 25
MOST_UNDECIDED = 3
FEW_NODES = 100

TRAITS = {
    "platform": "platform",
    "family": "node name",
    "shape": "shape",
    "load": "CPU reserved",
    "switch": "switch",
    "removals": "removed from the cluster",
}
_SUSPECT_COLUMNS = (
    Column("node", "Node"),
    Column("observed", "Failures, a loop counted once", "count"),
    Column("expected", "Expected", "number"),
    Column("times", "Ratio (95% interval)"),
    Column("programs", "Programs", "count"),
    Column("since", "Since", "time"),
    Column("remark", "Remark"),
)
_TRAIT_COLUMNS = (
    Column("trait", "By"),
    Column("name", "Group"),
    Column("nodes", "Nodes", "count"),
    Column("suspects", "Suspects", "count"),
    Column("attempts", "Attempts", "count"),
    Column("rate", "Failed", "share"),
    Column("alike", "Like for like, points (95%)"),
)


@dataclass(frozen=True)
class Figures:
    nodes: int
    suspects: tuple[Node, ...]
    cannot_tell: tuple[Node, ...]
    traits: tuple[Group, ...]
    distribution: Distribution | None


def sections(trace: Trace) -> list[Section]:
    study = study_nodes(trace)
    if not any(node.failures for node in study.nodes):
        return [Section("nodes", "Is it the job or the node?", [Text(_nothing(trace, study), note=True)])]
    undecided = tuple(node for node in study.nodes if node.verdict == "cannot tell")
    blocks = (*_suspects(study, undecided), *_undecided(trace, undecided), *_traits(study), *_modes(study.distribution))
    figures = Figures(len(study.nodes), study.suspects, undecided, study.traits, study.distribution)
    return [Section("nodes", "Is it the job or the node?", blocks, headline=_headline(study), figures=figures)]


def _nothing(trace: Trace, study: NodeStudy) -> str:
    if study.nodes:
        return f"Timeouts aside, nothing failed on any of the {words.count(len(study.nodes), 'node')}."
    if trace.knows("nodes"):
        return "No attempt that names its node has finished or failed, so nodes cannot be compared."
    return f"The log does not say where attempts ran, so nodes cannot be compared: {remedy(trace, 'nodes')}."


def _headline(study: NodeStudy) -> str | None:
    if not (suspects := study.suspects):
        return None
    names = ", ".join(node.node[:24] for node in suspects[:2]) + (" and others" if len(suspects) > 2 else "")
    return f"Work fails more than it does elsewhere on {words.count(len(suspects), 'node')}: {names}."


def _suspects(study: NodeStudy, undecided: Sequence[Node]) -> Iterator[Block]:
    suspects, total = study.suspects, words.count(len(study.nodes), "node")
    if not suspects:
        if len(undecided) < len(study.nodes):
            yield Text(f"No suspects among {total}: none clearly fails more than the others.")
        return
    yield Text(f"On {len(suspects):,} of {total}, work fails more than the same work does elsewhere.")
    rows = [row_of(node) | {"remark": _remark(node)} for node in suspects[:MOST_SHOWN]]
    for row in rows:
        row["times"] = "{}× ({} to {})".format(*(f"{row[end]:.1f}" for end in ("ratio", "ratio_low", "ratio_high")))
    yield Table("Suspects" if len(rows) == len(suspects) else f"The {len(rows)} worst suspects", _SUSPECT_COLUMNS, rows)
    yield Text(
        "Figures cover each node's worst stretch, so the ratio errs high. A crash loop counts once, node failures "
        f"count, and timeouts do not. Up to {FALSE_DISCOVERY_RATE:.0%} of suspects may be false alarms.",
        note=True,
    )


def _remark(node: Node) -> str:
    remarks = (
        node.black_hole and f"black hole: fails work in {words.duration(node.median_seconds or 0)}",
        node.node_failures and f"{words.count(node.node_failures, 'node failure')}",
        node.until and not node.ongoing and f"over by {words.stamp(node.until)}",
    )
    return "; ".join(remark for remark in remarks if isinstance(remark, str))


def _undecided(trace: Trace, undecided: Sequence[Node]) -> Iterator[Block]:
    avoid = profile_of(trace.source).avoid
    for node in undecided[:MOST_UNDECIDED]:
        name = words.brief(node.node)
        how = f" ({avoid(name)})" if avoid else ""
        yield Text(
            f"Cannot tell for {name}: {node.failures:,} of its {node.attempts:,} attempts failed, but that work ran "
            f"nowhere else, and hardly any other ran there. Run job {words.brief(node.last_failed_job or '')} once on "
            f"another node{how}: if it fails there too, it is the job."
        )
    if len(undecided) > MOST_UNDECIDED:
        yield Text(f"The same holds for {words.count(len(undecided) - MOST_UNDECIDED, 'more node')}.")


def _traits(study: NodeStudy) -> Iterator[Block]:
    if not study.traits:
        return
    if group := study.clearest_trait:
        assert group.alike
        yield Text(
            f"The same work fails {'more' if group.alike.value > 0 else 'less'} often on one kind of server "
            f"({TRAITS[group.trait]}: {words.brief(group.name)}). The difference is "
            f"{words.number(100 * abs(group.alike.value))} failures in 100 attempts."
        )
    elif any(group.alike for group in study.traits):
        yield Text("Suspects aside, no kind of server clearly fails the same work more often.")
    else:
        yield Text("Too little work ran on more than one kind of server to compare the kinds.", note=True)
    for group in study.traits:
        if group.trait == "switch" and group.suspects >= max(3, group.nodes / 3):
            yield Text(f"{group.suspects} of the {group.nodes} nodes on switch {words.brief(group.name)} are suspects.")
    rows = [
        asdict(group) | {"trait": TRAITS[group.trait], "alike": effects.points(group.alike)} for group in study.traits
    ]
    yield Table("Failures by kind of server", effects.filled(_TRAIT_COLUMNS, rows), rows, folded=True)


def modes_verdict(modes: Modes) -> str:
    chance = "p < 0.001" if modes.p_value < 0.001 else f"p = {modes.p_value:.2g}"
    if modes.bimodal:
        return f"two modes, with {words.count(modes.above, 'node')} in the upper one ({chance})"
    return f"no significant second mode ({chance})"


def _modes(spread: Distribution | None) -> Iterator[Block]:
    if spread is None:
        return
    if not (spread.raw.bimodal or spread.adjusted.bimodal):
        text = "The nodes do not split into a good group and a bad one."
        text += " With so few nodes, only a stark split would show." if spread.nodes < FEW_NODES else ""
    elif spread.adjusted.bimodal:
        bad = words.count(spread.adjusted.above, "node")
        text = f"A separate group of {bad} has more failures than the rest, even allowing for the work that each ran."
    else:
        bad = words.count(spread.raw.above, "node")
        text = f"A separate group of {bad} has more failures than the rest, but the work that they ran explains it."
    yield Text(text, note=not spread.adjusted.bimodal)
    width = 1 + max(spread.histogram) // 60
    bars = dict.fromkeys(range(0, max(spread.histogram) + 1, width), 0)
    for failures, nodes in spread.histogram.items():
        bars[failures // width * width] += nodes
    counts = [failures for failures, nodes in spread.histogram.items() for _ in range(nodes)]
    title = f"The typical node saw {words.count(counts[len(counts) // 2], 'failure')}, and the worst {counts[-1]:,}"
    rows = [{"failures": failures, "nodes": nodes} for failures, nodes in bars.items()]
    yield Chart("columns", title, Column("failures", "failures", "count"), Column("nodes", "nodes", "count"), rows)
