"""A row for each node of each attempt, in arrays of a few whole nodes at a time. One attempt may have thousands."""

import pickle
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Generic, Self, TypeVar

import numpy as np
import pyarrow as pa

from failcast.analysis.arrays import Flags, Floats, Integers
from failcast.analysis.nodes.endings import Endings
from failcast.analysis.nodes.hosts import hosts
from failcast.engine.base import Relation
from failcast.engine.scratch import Scratch
from failcast.trace.trace import Trace

MEMORY_SHARE = 1 / 32


@dataclass(frozen=True)
class Block:
    """In order of `node`, which is a number of `hosts`, and then of `turn`, the attempt's place in order of ending."""

    node: Integers
    turn: Integers
    work: Integers
    width: Integers
    us: Floats
    """When it ended. A time that is not known is NaN."""
    started_us: Floats
    failed: Flags
    counts: Flags
    """False of a failure that repeats another."""

    def __getitem__(self, rows: Flags | slice) -> Self:
        if isinstance(rows, np.ndarray) and rows.all():
            return self
        return replace(self, **{name: column[rows] for name, column in vars(self).items()})


B = TypeVar("B", bound=Block)


class Blocks(Generic[B]):
    """They may be read many times. Those that outgrow a small share of `--memory` wait on disk while it lives."""

    def __init__(self, trace: Trace, blocks: Iterable[B]) -> None:
        self._kept: list[B | Path] = []
        self._scratch = Scratch(trace.engine.scratch)
        room = MEMORY_SHARE * trace.engine.limits.memory
        for block in filter(lambda block: block.node.size, blocks):
            room -= sum(column.nbytes for column in vars(block).values())
            if room < 0:
                path = self._scratch.path / trace.engine.fresh_name()
                path.write_bytes(pickle.dumps(block, pickle.HIGHEST_PROTOCOL))
            self._kept.append(path if room < 0 else block)

    def __iter__(self) -> Iterator[B]:
        for block in self._kept:
            yield pickle.loads(block.read_bytes()) if isinstance(block, Path) else block


@dataclass(frozen=True)
class Outcomes:
    """The `Endings` in arrays. `nodes`, `works` and `turns` are each above all the numbers of their kind."""

    blocks: Blocks[Block]
    failures: Relation
    nodes: int
    works: int
    turns: int


def node_outcomes(trace: Trace, endings: Endings) -> Outcomes:
    sizes = trace.row(f"""
        select (select count(*) from {hosts(trace)}) as nodes, count(*) + 1 as turns,
               coalesce(max(work), 0) + 1 as works from {endings.attempts}""")
    rows = trace.batches(f"select * from {endings.rows} order by node, turn")
    return Outcomes(Blocks(trace, _whole_nodes(rows)), endings.failures, **sizes)


def _whole_nodes(batches: Iterable[pa.RecordBatch]) -> Iterator[Block]:
    """Cuts rows that are in order where one node ends and another begins."""

    def block(parts: list[pa.RecordBatch]) -> Block:
        rows = pa.Table.from_batches(parts)
        return Block(**{name: rows[name].to_numpy() for name in rows.column_names})

    held: list[pa.RecordBatch] = []
    for batch in filter(len, batches):
        nodes = batch["node"].to_numpy()
        if cut := int(np.searchsorted(nodes, nodes[-1])):
            yield block([*held, batch[:cut]])
            held = []
        held.append(batch[cut:])
    if held:
        yield block(held)


def runs(*keys: Integers) -> tuple[Integers, Integers]:
    """Where each run of equal keys begins, and the number of each row's run."""
    begins = np.ones(len(keys[0]), bool)
    begins[1:] = np.logical_or.reduce([key[1:] != key[:-1] for key in keys])
    return np.flatnonzero(begins), np.cumsum(begins) - 1


def distinct(keys: Integers) -> tuple[Integers, Integers]:
    """The keys without repeats, and each row's place among them. It is several times as fast as `np.unique`."""
    encoded = pa.array(keys).dictionary_encode()
    return encoded.dictionary.to_numpy(), encoded.indices.to_numpy().astype(np.intp)


def add(sums: Floats, key: Integers, *terms: Floats | Flags | float) -> None:
    """Adds each term to its own row of `sums`, at the place of its key."""
    for row, term in zip(sums, terms, strict=True):
        np.add.at(row, key, np.asarray(term, float))
