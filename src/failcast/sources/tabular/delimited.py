"""Delimited text as people save it: with title rows, any separator, quotes and blank rows."""

from __future__ import annotations

import csv
import itertools
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from failcast.errors import InputError
from failcast.sources.logfile import Hints, LogFile

if TYPE_CHECKING:
    from failcast.sources.tabular.block import Block

TITLE_LINES = 30
"""How far down a header may be."""
BLOCK_ROWS = 50_000
_SEPARATORS = ("|", "\t", ";", ",")


@dataclass(frozen=True)
class Header:
    names: tuple[str, ...]
    separator: str
    line: int
    """Rows begin after this line."""


def first_lines(file: LogFile) -> list[str]:
    return file.head.split("\n", TITLE_LINES)[:TITLE_LINES]


def separators(line: str) -> list[str]:
    """The usual ones, and whatever else first stands between two words."""
    other = re.match(r"[\w.+]+([^\w.+\"]{1,8})", line)
    return [separator for separator in dict.fromkeys((*_SEPARATORS, other[1] if other else ",")) if separator in line]


def cells(line: str, separator: str) -> list[str]:
    if len(separator) == 1 and '"' in line and len(line) < csv.field_size_limit():
        return [cell.strip() for cell in next(csv.reader([line], delimiter=separator, skipinitialspace=True))]
    return [cell.strip() for cell in line.split(separator)]


def find_header(file: LogFile, known: Callable[[str], object]) -> Header | None:
    """The line near the top with the most `known` names, if it has two."""
    candidates = [
        Header(tuple(cells(line, separator)), separator, number)
        for number, line in enumerate(first_lines(file), 1)
        for separator in separators(line)
    ]
    scores = [len({known(name) for name in header.names} - {None}) for header in candidates]
    return candidates[scores.index(max(scores))] if max(scores, default=0) >= 2 else None


def given_header(file: LogFile, names: Sequence[str]) -> Header | None:
    """The layout in which a line near the top has these columns, with or without a trailing separator."""
    lines = first_lines(file)
    for number, line in enumerate(lines):
        for separator in separators(line):
            row = cells(line, separator)
            if len(row) == len(names) or (len(row) == len(names) + 1 and not row[-1]):
                is_header = [cell.lower() for cell in row[:2]] == [name.lower() for name in names[:2]]
                # A title fills one cell. Any other line above is a row, even if its width is odd.
                first = next((n for n in range(number) if sum(map(bool, cells(lines[n], separator))) > 1), number)
                return Header((*names, "")[: len(row)], separator, number + 1 if is_header else first)
    return None


def has_decimal_commas(file: LogFile, header: Header) -> bool:
    """Spreadsheets that write them also separate with semicolons, unless the file shows otherwise."""
    if header.separator == ",":
        return False
    cell = (
        rf'(?m)(?:^|{re.escape(header.separator)})"?\d+{{}}(?:\d\d?|\d{{{{4,}}}})"?(?:$|{re.escape(header.separator)})'
    )
    grouped = rf"{re.escape(header.separator)}[1-9]\d{{0,2}}(\.\d{{3}}){{2}}{re.escape(header.separator)}"
    if re.search(cell.format(","), file.head) or re.search(grouped, file.head):
        return True
    return header.separator == ";" and not re.search(cell.format(r"\."), file.head)


def no_layout(hints: Hints) -> InputError:
    if hints.columns:
        return InputError(f"no row near the top has the {len(hints.columns)} columns of --columns: check that list", 1)
    return InputError("no header was found: name the columns with --map THEIRS=OURS, or give --columns", 1)


def in_blocks(names: Sequence[str], rows: Iterator[tuple[int, Sequence[str | None]]]) -> Iterator[Block]:
    """`rows` come with their line numbers."""
    from failcast.sources.tabular.block import Block

    while batch := list(itertools.islice(rows, BLOCK_ROWS)):
        lines, kept = zip(*batch, strict=True)
        yield Block.of(names, kept, lines)


def csv_blocks(file: LogFile, header: Header, wanted: Sequence[str], cut: list[int] | None = None) -> Iterator[Block]:
    """The `wanted` columns of a file with CSV's quoting. Given `cut`, a short last row's line goes there."""
    from failcast.sources.tabular.strict import leading_blocks

    if len(header.separator) > 1:
        raise InputError(f"columns are separated by {header.separator!r}: export with commas or tabs", header.line or 1)
    places = {name: header.names.index(name) for name in wanted}
    decimal_comma = has_decimal_commas(file, header)
    for block in leading_blocks(file, header, places):
        header = replace(header, line=header.line + len(block))
        yield replace(block, decimal_comma=decimal_comma)
    rows = ((line, [row[place] for place in places.values()]) for line, row in _rows(file, header, cut))
    for block in in_blocks(list(places), rows):
        yield replace(block, decimal_comma=decimal_comma)


def _rows(file: LogFile, header: Header, cut: list[int] | None) -> Iterator[tuple[int, list[str]]]:
    text = (line + "\n" for number, line in file.lines() if number > header.line)
    # The added blank line is a row of its own, unless an open quote swallows it.
    reader = csv.reader(itertools.chain(text, ["\n"]), delimiter=header.separator, skipinitialspace=True)
    width = max(place for place, name in enumerate(header.names, 1) if name)
    titles, line = [name.lower() for name in header.names[:2]], header.line + 1
    row: list[str] = []
    try:
        for row in reader:
            begun = line
            if "".join(row).strip() and [cell.strip('\ufeff" ').lower() for cell in row[:2]] != titles:
                if len(row) < width and cut is not None and not any(reader):
                    cut.append(line)
                    return
                if len(row) < width or any(row[len(header.names) :]):
                    raise wrong_width(len(row), width, line)
                yield line, row
            line = header.line + reader.line_num + 1
    except csv.Error:
        limit = f"a value is longer than the limit of {csv.field_size_limit():,} characters"
        raise InputError(f"{limit}: is a closing quote missing?", line) from None
    if row:
        raise InputError("a quote in this row is never closed: correct it, or export the log again", begun)


def wrong_width(found: int, expected: int, line: int) -> InputError:
    return InputError(
        f"expected {expected} columns and found {found}; the file is cut short, or this line is not a job: "
        "remove the line, or export the log again",
        line,
    )
