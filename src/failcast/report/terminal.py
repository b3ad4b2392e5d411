"""Printing for people."""

from __future__ import annotations

import logging
import re
import sys
import textwrap
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from datetime import datetime
from itertools import pairwise
from typing import TYPE_CHECKING, Any

from failcast.report.blocks import Block, Code, Column, Table, Text, labelled
from failcast.report.plain import column_values

if TYPE_CHECKING:
    import pyarrow as pa
    from rich.console import Console

    from failcast.trace.reading import Source

_spinner = ExitStack()
PIPE_WIDTH = 200
TEXT_WIDTH = 110


def harmless(text: str) -> str:
    """Text from a log, without the control characters that would drive the terminal."""
    return re.sub(r"[\x00-\x1f\x7f-\x9f]", " ", text)


@contextmanager
def progress() -> Iterator[None]:
    """Shows what the library logs on one spinning line, until the first result is printed. Quiet in a pipe."""
    if not sys.stderr.isatty():
        yield
        return
    from rich.console import Console
    from rich.text import Text as Plain

    status = Console(stderr=True).status("")

    class Handler(logging.Handler):
        def emit(self, record: logging.LogRecord) -> None:
            status.update(Plain(harmless(record.getMessage())))
            _spinner.enter_context(status)

    logger, handler = logging.getLogger("failcast"), Handler()
    handler.addFilter(lambda record: not record.name.startswith("failcast.live"))
    logger.setLevel(logging.INFO)
    logger.addHandler(handler)
    with _spinner:
        yield
    logger.removeHandler(handler)


def console() -> Console:
    from rich.console import Console

    _spinner.close()
    return Console(markup=False, highlight=False, emoji=False, width=None if sys.stdout.isatty() else PIPE_WIDTH)


def say(text: str) -> None:
    """One line, never wrapped."""
    _spinner.close()
    print(harmless(text))


def paragraph(text: str, bullet: str = "", style: str | None = None) -> None:
    out = console()
    width = min(out.width, TEXT_WIDTH)
    wrapper = textwrap.TextWrapper(width, bullet, " " * len(bullet), break_on_hyphens=False, break_long_words=False)
    out.print(wrapper.fill(harmless(text)), style=style, soft_wrap=True)


def headline(source: Source, text: str) -> None:
    paragraph(labelled(text, source.simulated), style="bold")


def label_simulated(source: Source) -> None:
    if source.simulated:
        headline(source, source.title)


def show(blocks: Iterable[Block], wrap: bool = True) -> None:
    """Prints all but the charts. Without `wrap`, a table's cells can be copied whole."""
    out = console()
    if not wrap:
        out.width = 10_000
    shown = [block for block in blocks if isinstance(block, Text | Code) or (isinstance(block, Table) and block.rows)]
    for before, block in pairwise([None, *shown]):
        if before and not (isinstance(before, Text) and isinstance(block, Text)):
            out.print()
        match block:
            case Text(text, note):
                paragraph(text, style="dim" if note else None)
            case Code(title, text):
                out.print(harmless(title), style="bold")
                out.print("\n".join(f"  {harmless(line)}" for line in text.splitlines()), soft_wrap=True)
            case Table(title, columns, rows):
                if title:
                    out.print(harmless(title), style="bold")
                _grid(out, columns, [[column.spell(row.get(column.field)) for column in columns] for row in rows])


def show_rows(rows: pa.Table) -> None:
    """Prints a query's result in full, with exact values."""
    import pyarrow as pa

    def spell(value: Any) -> str:
        if isinstance(value, datetime):
            return value.isoformat(" ").removesuffix("+00:00")
        if isinstance(value, float):
            return f"{value:.10g}"
        return ",".join(map(spell, value)) if isinstance(value, list) else "" if value is None else str(value)

    texts = [
        [harmless(name), *(harmless(spell(value)) for value in column)]
        for name, column in zip(rows.column_names, column_values(rows), strict=True)
    ]
    aligned = []
    for field, column in zip(rows.schema, texts, strict=True):
        pad = str.rjust if pa.types.is_integer(field.type) or pa.types.is_floating(field.type) else str.ljust
        width = max(map(len, column))
        aligned.append([pad(text, width) for text in column])
    say_all = ("  ".join(line).rstrip() for line in zip(*aligned, strict=True))
    _spinner.close()
    print("\n".join(say_all))


def _grid(out: Console, columns: Iterable[Column], cells: list[list[str]]) -> None:
    from rich import box
    from rich.table import Table as Grid

    grid = Grid(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    for column in columns:
        grid.add_column(
            column.heading, justify="left" if column.style in ("text", "time") else "right", overflow="fold"
        )
    for row in cells:
        grid.add_row(*map(harmless, row))
    with out.capture() as drawn:
        out.print(grid)
    print(re.sub(r" +$", "", drawn.get(), flags=re.M), end="")
