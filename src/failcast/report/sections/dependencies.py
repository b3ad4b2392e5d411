"""Jobs that depend on others."""

from collections.abc import Iterator
from dataclasses import asdict

from failcast import words
from failcast.analysis.cost import unit
from failcast.analysis.dependencies import Dependencies, dependencies
from failcast.report.blocks import Block, Chart, Column, Section, Table, Text
from failcast.report.inputs import remedy
from failcast.trace.trace import Trace


def sections(trace: Trace) -> list[Section]:
    found = dependencies(trace)
    if found is None:
        how = remedy(trace, "dependencies")
        blocks: tuple[Block, ...] = (Text(f"This log shows no dependencies between jobs: {how}.", note=True),)
    else:
        blocks = (*_cascades(found, unit(trace)), *_rates(found))
    return [Section("dependencies", "Jobs that depend on others", blocks, figures=found)]


def _cascades(found: Dependencies, unit: str | None) -> Iterator[Block]:
    if not found.fallen_jobs:
        yield Text("No job was killed because its parent or predecessor had ended.")
        return
    used = f", after using {words.hours(found.fallen_compute, unit)}" if found.fallen_compute else ""
    text = f"A parent's end or a predecessor's failure killed {words.count(found.fallen_jobs, 'job')}{used}."
    text += " These are not counted as failures."
    if found.cascades and (largest := found.cascades[0]).jobs > 1:
        text += f" The largest cascade began with job {words.brief(largest.job)} and took {largest.jobs:,} with it."
    yield Text(text)
    columns = (
        Column("job", "Began with job"),
        Column("name", "Its name"),
        Column("outcome", "Its outcome"),
        Column("jobs", "Jobs killed", "count"),
        Column("depth", "Generations", "count"),
        Column("compute", f"They had used ({unit})", "number"),
    )
    if found.cascades:
        yield Table("The largest cascades", columns, [asdict(each) for each in found.cascades], folded=True)


def _rates(found: Dependencies) -> Iterator[Block]:
    alone = next((rate for rate in found.killed if rate.group == "neither"), None)
    linked = [rate for rate in found.killed if rate is not alone]
    if not (alone and linked):
        return
    most = max(linked, key=lambda rate: rate.rate)
    title = (
        f"With {most.group}, {words.share(most.rate)} of attempts are killed; with neither, {words.share(alone.rate)}"
    )
    rows = [
        asdict(rate) | {"group": f"{rate.group}: {ending}"}
        for ending, rates in (("failed", found.failed), ("killed", found.killed))
        for rate in rates
    ]
    x, y = Column("group", "the job has"), Column("rate", "share of ended attempts", "share")
    yield Chart("bars", title, x, y, rows, interval=("low", "high"))
