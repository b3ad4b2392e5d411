"""CSV in which each line is one well-formed row, which Arrow reads several times faster than Python does."""

import csv
import itertools
import re
from collections.abc import Iterator, Mapping

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv as arrow_csv

from failcast.sources.logfile import LogFile
from failcast.sources.tabular.block import TEXT, Block
from failcast.sources.tabular.delimited import BLOCK_ROWS, Header

BLOCK_CHARACTERS = 64 * 1024 * 1024
"""Whole lines are held, and some exports have each job's script in a column that is not wanted."""


def leading_blocks(file: LogFile, header: Header, places: Mapping[str, int]) -> Iterator[Block]:
    """The file's blocks, up to the first that holds any other kind of line."""
    longest, first = csv.field_size_limit(), header.line + 1
    with file.text() as text:
        rest = iter(lambda: text.readline(longest), "")
        if any(len(title) >= longest for title in itertools.islice(rest, header.line)):
            return
        while batch := list(_some(rest)):
            lines = pa.array(batch, TEXT)
            if max(map(len, batch)) >= longest or not _all_rows(lines, header):
                return
            try:
                columns = parsed(lines.buffers()[2], header, places)
            except ValueError:
                return
            yield Block(columns, pa.array(np.arange(first, first + len(lines))))
            first += len(lines)


def _some(lines: Iterator[str]) -> Iterator[str]:
    room = BLOCK_CHARACTERS
    for line in itertools.islice(lines, BLOCK_ROWS):
        yield line
        if (room := room - len(line)) < 0:
            return


def _all_rows(lines: pa.Array, header: Header) -> bool:
    """Whether no line is blank or a header, and no cell is padded, badly quoted or broken across lines."""
    between = rf"\x{{{ord(header.separator):x}}}"
    cell = rf'(?:"(?:[^"\n]|"")*"|[^" \n\x{{feff}}{between}][^"\n{between}]*)?'
    titles = "[^A-Za-z0-9]*".join(["^", *re.findall("[A-Za-z0-9]+", " ".join(header.names[:2]))])
    return not (
        pc.match_substring_regex(lines, rf"^{cell}(?:{between}{cell})*\n?$").false_count
        or pc.match_substring_regex(lines, "[A-Za-z0-9]").false_count
        or pc.match_substring_regex(lines, titles, ignore_case=True).true_count
    )


def parsed(text: pa.Buffer, header: Header, places: Mapping[str, int], quotes: bool = True) -> dict[str, pa.Array]:
    """The columns at these places. Raises `ValueError` unless every line has the header's width."""
    wanted, names = dict.fromkeys(map(str, places.values()), TEXT), list(map(str, range(len(header.names))))
    table = arrow_csv.read_csv(
        text,
        arrow_csv.ReadOptions(column_names=names, use_threads=False),
        arrow_csv.ParseOptions(delimiter=header.separator, quote_char=quotes and '"'),
        arrow_csv.ConvertOptions(column_types=wanted, include_columns=list(wanted), check_utf8=False),
    )
    return {name: table[str(place)].combine_chunks() for name, place in places.items()}
