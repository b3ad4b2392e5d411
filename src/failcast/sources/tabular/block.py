"""Some rows of a log as columns of text, and their way into the engine."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NoReturn, TypeVar

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from failcast.engine.base import Engine
from failcast.errors import InputError
from failcast.sources.tabular import bulk, hosts, values

T = TypeVar("T")

NUMBER, WHOLE, TEXT, FLAG = pa.float64(), pa.int64(), pa.string(), pa.bool_()
TEXTS, TIME = pa.list_(TEXT), pa.timestamp("us", "UTC")

CORRECT_IT = "correct it, or export the log again"

HOSTS_A_ROW, SPARE_HOSTS = 1000, 2_000_000
"""A block's host lists may name this many hosts a row on average, and this many more."""


@dataclass(frozen=True)
class Block:
    """A column that the log lacks reads as nulls."""

    columns: Mapping[str, pa.Array]
    lines: pa.Array
    """Where in the file each row begins."""
    decimal_comma: bool = False

    @classmethod
    def of(cls, names: Sequence[str], rows: Sequence[Sequence[str | None]], lines: Sequence[int]) -> Block:
        columns = zip(names, zip(*rows, strict=True), strict=True)
        return cls({name: _texts(cells) for name, cells in columns}, pa.array(lines, WHOLE))

    def __len__(self) -> int:
        return len(self.lines)

    def where(self, wanted: pa.Array) -> Block:
        columns = {name: column.filter(wanted) for name, column in self.columns.items()}
        return replace(self, columns=columns, lines=self.lines.filter(wanted))

    def having(self, **columns: pa.Array) -> Block:
        return replace(self, columns={**self.columns, **columns})

    def text(self, *names: str) -> pa.Array:
        """The first of these columns that the log has, trimmed, with null for blanks."""
        name = next((name for name in names if name in self.columns), None)
        if name is None:
            return pa.nulls(len(self), TEXT)
        trimmed = pc.utf8_trim_whitespace(self.columns[name])
        return pc.if_else(pc.equal(trimmed, ""), pa.scalar(None, TEXT), trimmed)

    def parsed(
        self,
        name: str,
        parse: Callable[[str], Any],
        kind: pa.DataType = NUMBER,
        quick: Callable[[pa.Array], pa.Array] | None = None,
        remedy: str = CORRECT_IT,
    ) -> pa.Array:
        """The column through `parse`, which sees each distinct value once, unless `quick` has read that already."""
        if name not in self.columns:
            return pa.nulls(len(self), kind)
        encoded = self.columns[name].dictionary_encode()
        texts = pc.utf8_trim_whitespace(encoded.dictionary)
        known = quick(texts) if quick else None
        results = []
        for text in (texts if known is None else texts.filter(known.is_null())).to_pylist():
            try:
                results.append(None if text.lower() in values.NOTHING else parse(text))
            except ValueError as error:
                self.refuse(name, text, f"is not {error}: {remedy}")
        rest = pa.array(results, kind)
        return (rest if known is None else pc.replace_with_mask(known, known.is_null(), rest)).take(encoded.indices)

    def refuse(self, name: str, text: str, problem: str) -> NoReturn:
        line = self.lines[pc.index(self.text(name), text).as_py()].as_py()
        raise InputError(f"{name} {text if len(text) <= 60 else text[:60] + '…'!r} {problem}", line) from None

    def check_ids(self, name: str) -> None:
        ids = self.text(name)
        if rounded := ids.filter(pc.match_substring_regex(ids, r"^\d([.,]\d+)?E\+\d+$"))[:1].to_pylist():
            self.refuse(name, rounded[0], "is an id that a spreadsheet has rounded: use the original export")

    def amounts(self, name: str) -> pa.Array:
        return self.parsed(name, partial(values.amount, decimal_comma=self.decimal_comma))

    def durations(self, name: str, unit: float = 1.0) -> pa.Array:
        return self.parsed(
            name, partial(values.duration, unit=unit, decimal_comma=self.decimal_comma), quick=bulk.durations
        )

    def sizes(self, name: str, unit: float = values.GIB_IN["b"]) -> pa.Array:
        return self.parsed(name, partial(values.size, unit=unit, decimal_comma=self.decimal_comma), quick=bulk.sizes)

    def hosts(self, name: str) -> pa.Array:
        if (pc.sum(self.parsed(name, hosts.count_hosts, WHOLE)).as_py() or 0) > SPARE_HOSTS + HOSTS_A_ROW * len(self):
            problem = f"the host lists from here on pass the limit of {HOSTS_A_ROW:,} hosts a row on average"
            raise InputError(f"{problem}: export the log without {name}", self.lines[0].as_py())
        return self.parsed(name, lambda text: hosts.hosts(text) or None, TEXTS)

    def blanked(self, name: str, pattern: str) -> Block:
        """The block without the values of this column that match."""
        if name not in self.columns:
            return self
        matches = pc.match_substring_regex(self.text(name), pattern, ignore_case=True)
        return self.having(**{name: pc.if_else(matches, pa.scalar(None, TEXT), self.columns[name])})


def _texts(cells: Sequence[str | None]) -> pa.Array:
    try:
        return pa.array(cells, TEXT)
    except UnicodeEncodeError:
        # JSON can spell half of a character.
        return pa.array([cell and cell.encode(errors="replace") for cell in cells], TEXT)


def read_ahead(blocks: Iterator[T], engine: Engine) -> Iterator[T]:
    """Splits the next block while the caller types this one, if a second thread is allowed."""
    if engine.limits.threads == 1:
        yield from blocks
        return
    with ThreadPoolExecutor(1) as pool:
        coming = pool.submit(next, blocks, None)
        while (block := coming.result()) is not None:
            coming = pool.submit(next, blocks, None)
            yield block


class Spool:
    """Collects rows on disk, so that memory does not grow with the log."""

    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        self._path = engine.scratch / f"{engine.fresh_name()}.parquet"
        self._writer: pq.ParquetWriter | None = None
        self.rows = 0

    def add(self, columns: Mapping[str, pa.Array]) -> None:
        table = pa.table(columns)
        self._writer = self._writer or pq.ParquetWriter(
            self._path, table.schema, write_statistics=False, use_dictionary=False
        )
        self._writer.write_table(table)
        self.rows += len(table)

    def relation(self) -> str:
        assert self._writer, "rows come first"
        self._writer.close()
        return self._engine.read_parquet([self._path])
