"""The parts from which results are told, whether on a terminal, on a page or in JSON."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any, Literal

from failcast import words

Style = Literal["text", "count", "number", "factor", "share", "score", "duration", "time"]
State = Literal["ongoing", "held", "over"]
Rows = Sequence[Mapping[str, Any]]

_SPELLINGS: dict[Style, Callable[[Any], str]] = {
    "text": lambda value: words.brief(", ".join(map(str, value)) if isinstance(value, list | tuple) else str(value)),
    "count": "{:,.0f}".format,
    "number": words.figure,
    "factor": words.number,
    "share": words.share,
    "score": "{:.3f}".format,
    "duration": words.duration,
    "time": words.moment,
}


@dataclass(frozen=True)
class Cell:
    """A table's value, with what the page adds to it: an address, a second line, a command, a badge or evidence."""

    value: Any
    link: str = ""
    note: str = ""
    command: str = ""
    badge: State | None = None
    evidence: Sequence[str] = ()


@dataclass(frozen=True)
class Column:
    """A field of some rows, as a table's column or a chart's axis. The label includes the unit."""

    field: str
    label: str
    style: Style = "text"
    currency: str | None = None

    @property
    def heading(self) -> str:
        return f"{self.label} ({words.zone()})" if self.style == "time" else self.label

    def spell(self, value: Any) -> str:
        if isinstance(value, Cell):
            return self.spell(value.value)
        if self.currency is not None and value is not None:
            return words.money(value, self.currency)
        if isinstance(value, bool):
            return "yes" if value else "no"
        return "–" if value is None or value != value else _SPELLINGS[self.style](value)


@dataclass(frozen=True)
class Text:
    """A paragraph. A `note` is set smaller: a method, an assumption, or the input that an analysis lacks."""

    text: str
    note: bool = False


@dataclass(frozen=True)
class Code:
    """Lines to paste."""

    title: str
    text: str


@dataclass(frozen=True)
class Table:
    """A `folded` one is closed on the page until the reader opens it. A long one is `searchable` anyway.

    A row's `tags`, such as `queue=gpu`, are searches that find it without being shown. Its `key` tells it from
    the others on a page that is renewed.
    """

    title: str
    columns: Sequence[Column]
    rows: Rows
    folded: bool = False
    searchable: bool = False


@dataclass(frozen=True)
class Chart:
    """A few hundred marks at most, under a title that states the one thing that they show.

    `bars` lie on their side, with `x` as the category, in the order of the rows; `columns` stand on a time or a number;
    both stack by `series`, or stand beside one another if not `stacked`.
    `interval` names the fields of a whisker's ends.
    `span` fixes the ends of a time axis, and `step` is the seconds that each column on it covers.
    `about` names a field to show when a mark is pointed at.
    """

    kind: Literal["bars", "columns", "lines", "points"]
    title: str
    x: Column
    y: Column
    rows: Rows
    series: str | None = None
    interval: tuple[str, str] | None = None
    stacked: bool = True
    span: tuple[datetime, datetime] | None = None
    step: float | None = None
    about: str | None = None


@dataclass(frozen=True)
class Tile:
    """A large figure."""

    label: str
    value: str
    note: str = ""
    change: str = ""
    trend: Literal["", "better", "worse"] = ""


Block = Text | Code | Table | Chart


@dataclass(frozen=True)
class Section:
    key: str
    title: str
    blocks: Sequence[Block]
    headline: str | None = None
    """One short line for the terminal's summary."""
    figures: object = None
    """A small dataclass of the numbers behind the words, for report.json."""


def labelled(heading: str, simulated: bool) -> str:
    """So that nobody takes a simulation's figures for a real cluster's."""
    return f"SIMULATED DATA · {heading}" if simulated else heading
