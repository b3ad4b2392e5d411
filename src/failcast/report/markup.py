"""The templates of every page, and their filters."""

import functools
import itertools
import math
import re
from collections.abc import Iterable
from datetime import datetime
from typing import Any

import jinja2
from markupsafe import Markup, escape

from failcast.report import charts
from failcast.report.blocks import Block, Cell, Chart, Column, Table

_LONG_TEXT = 22
"""Characters from which a cell may break anywhere, and has a line to itself on a phone."""


@functools.cache
def environment() -> jinja2.Environment:
    """For any page that is made from the components in `blocks.html`."""
    made = jinja2.Environment(
        loader=jinja2.PackageLoader("failcast.report"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    made.filters |= {"spec": charts.spec, "runs": _runs, "attributes": _attributes, "prose": _prose}
    made.tests["rich"] = lambda value: isinstance(value, Cell)
    made.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
    return made


def _runs(blocks: Iterable[Block]) -> list[tuple[str, list[Block]]]:
    """Neighbouring blocks of one kind, so that charts can stand side by side."""
    shown = (block for block in blocks if not isinstance(block, Chart | Table) or block.rows)
    return [(kind.__name__.lower(), list(run)) for kind, run in itertools.groupby(shown, type)]


def _prose(text: str) -> Markup:
    """Sets our own commands, which the terminal shows between backticks, as code, and keeps a date on one line."""
    html = re.sub(r"`((?:failcast|sacct|scontrol|kubectl|qstat|--)[^`]*)`", r"<code>\1</code>", str(escape(text)))
    return Markup(re.sub(r"\b\d{4}-\d\d-\d\d\b", r"<time>\g<0></time>", html))


def _attributes(value: Any, column: Column, text: str) -> Markup:
    """A cell's class, and its key for sorting where its text will not do."""
    if column.style == "text":
        note, evidence = (value.note, value.evidence) if isinstance(value, Cell) else ("", ())
        return Markup(' class="long"' if len(text + note) > _LONG_TEXT or evidence else "")
    number = value.timestamp() if isinstance(value, datetime) else value
    known = isinstance(number, int | float) and not math.isnan(number)
    plain = column.style in ("count", "number") and column.currency is None and text[:1].isdigit()
    key = f' data-key="{number:.{10 if column.style == "time" else 5}g}"' if known and not plain else ""
    return Markup(f' class="{"t" if column.style == "time" else "n"}"{key}')
