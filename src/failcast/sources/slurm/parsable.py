"""`sacct -P`, which escapes nothing: a name or a command may hold the separator, and even line breaks.

The typed columns around such a value show where it ends. The patterns run in RE2, whose time is linear.
"""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from failcast.errors import InputError
from failcast.sources.logfile import LONGEST_LINE, LogFile, too_long
from failcast.sources.slurm.fields import USED
from failcast.sources.tabular import strict
from failcast.sources.tabular.block import TEXT, Block
from failcast.sources.tabular.delimited import Header, has_decimal_commas, wrong_width

BLOCK_CHARACTERS = 8 * 1024 * 1024

_FREE = ("JobName", "SubmitLine", "comment", "admincomment", "systemcomment", "extra")
_TRES = r"(?:(?:bb/[^,=]+=\w+,)*(?:billing|cpu)=\d+(?:,[\w/:.-]+=[\w.]+)*?)?"
_TYPED = {
    "JobID|JobIDRaw": r"\d+(?:[_+]\d+|_\[[\d,:%.-]+\]?)?(?:\.[\w+]+)?",
    "State": r"[A-Za-z_]+(?: (?i:by) -?\d+)?",
    "ExitCode|derivedexitcode": r"(?:\d+:\d+)?",
    "Submit|Start|End|eligible": r"(?:\d[\d:/. TZ+-]*(?:[AP]M)?|(?i:unknown|none))?",
    "Elapsed|CPUTime|TotalCPU|UserCPU|SystemCPU|suspended": r"(?:\d[\d:.-]*|INVALID)?",
    "Timelimit|TimelimitRaw": r"(?:\d[\d:-]*|(?i:unlimited|partition_limit|invalid))?",
    "ElapsedRaw|CPUTimeRAW|Priority|UID|gid|dbindex|associd|consumedenergyraw": r"\d*",
    "NNodes|AllocNodes|ReqNodes|AllocCPUS|NCPUS|ReqCPUS|NTasks|ReqMem|MaxRSS|AveRSS": r"(?:\d[\d.]*[A-Za-z?]{0,2})?",
    "Constraints": r"(?:[^\s|]+?(?:\|[^\s|]+?)*?)??",
}
_FILLED = ("ExitCode", "Submit", "Start", "End", "Elapsed", "CPUTime", "TotalCPU", "suspended", "Timelimit")
"""A job's row has a value in these, which tells them from the nothing between the bars of `a || b`."""
_WITH_COMMAS = {
    "AllocTRES|ReqTRES": _TRES,
    "TRESUsageInTot": r"(?:cpu=[\d:.-]+(?:,[\w/:.-]+=[\w.]+)*)?",
    "NodeList": r"(?:None assigned|(?:[\w.-]|\[[\d,-]+\])+(?:,(?:[\w.-]|\[[\d,-]+\])+)*?)?",
}


def blocks(file: LogFile, header: Header) -> Iterator[Block]:
    """`header` has sacct's spelling of each name."""
    splitter, decimal_comma = _Splitter(header), has_decimal_commas(file, header)
    with file.text() as text:
        for _ in range(header.line):
            text.readline(LONGEST_LINE)
        first, rest = header.line + 1, ""
        while True:
            more = text.read(BLOCK_CHARACTERS)
            ended = len(more) < BLOCK_CHARACTERS
            lines = pc.split_pattern(pa.array([rest + more], TEXT), "\n").values
            lengths = pc.utf8_length(lines).to_numpy()
            if lengths.max() > LONGEST_LINE:
                raise too_long(first + int(np.argmax(lengths > LONGEST_LINE)))
            columns, numbers = splitter.split(lines if ended else lines[:-1], first, ended)
            if not ended:
                done = int(numbers[-1]) - first if len(numbers) else len(lines) - 1
                numbers = numbers[:-1]
                first, rest = first + done, "\n".join(lines[done:].to_pylist())
                if len(rest) > 2 * LONGEST_LINE:
                    raise too_long(first)
            if len(numbers):
                yield Block(columns, pa.array(numbers), decimal_comma)
            if ended:
                return


class _Splitter:
    def __init__(self, header: Header) -> None:
        self._header, self._names, self._separator = header, header.names, header.separator
        self._wanted = {name: self._names.index(name) for name in self._names if name in USED}
        between = "".join(rf"\x{{{ord(character):x}}}" for character in self._separator)
        patterns = [self._pattern(name) for name in self._names]
        filled = [each[:-1] if name in _FILLED else each for name, each in zip(self._names, patterns, strict=True)]
        self._records = [f"^{between.join(self._captured(each))}$" for each in (filled, patterns)]
        leading = next((place for place, name in enumerate(self._names) if name in _FREE), len(self._names) - 1)
        self._opening = "^" + "".join(pattern + between for pattern in patterns[:leading])
        self._anchored = any(name in ("JobID", "JobIDRaw", "State") for name in self._names[:leading])
        self._open_ended = not leading and self._names[-1] in _FREE
        titles = between.join(re.escape(name) if name in USED else ".*" for name in self._names[:2])
        self._noise = rf"(?i)^(?:(?:\s|{between})*$|sacct: |{titles}(?:{between}|$))"

    def _captured(self, patterns: Sequence[str]) -> Iterator[str]:
        for place, (name, pattern) in enumerate(zip(self._names, patterns, strict=True)):
            yield f"(?P<{name}>{pattern})" if self._wanted.get(name) == place else pattern

    def _pattern(self, name: str) -> str:
        if name in _FREE:
            return "(?s:.*?)"
        typed = _TYPED | (_WITH_COMMAS if self._separator == "," else {})
        plain = rf"[^\n\x{{{ord(self._separator[0]):x}}}]*"
        if name == "workdir" or (self._separator == "," and re.match("(?i)flags|Partition|tresusage|licenses", name)):
            plain = ".*?"
        return next((pattern for names, pattern in typed.items() if name in names.split("|")), plain)

    def split(self, lines: pa.Array, first: int, ended: bool) -> tuple[dict[str, pa.Array], np.ndarray]:
        """The columns, and the line on which each record begins.

        Unless the file has `ended`, the last record may go on, and is left out of the columns.
        """
        # Each of several joined files may begin with a byte order mark.
        lines = pc.utf8_ltrim(lines, "\ufeff")
        kept = pc.invert(pc.match_substring_regex(lines, self._noise))
        lines, numbers = lines.filter(kept), first + np.flatnonzero(kept.to_numpy(zero_copy_only=False))
        whole = slice(None if ended else -1)
        if len(self._separator) == 1:
            # Where no value holds a separator or a line break, Arrow's reader is three times as fast.
            with suppress(ValueError):
                text = _joined(lines, [0])[0].as_buffer()
                columns = strict.parsed(text, self._header, self._wanted, quotes=False)
                return {name: column[whole] for name, column in columns.items()}, numbers
        cells, numbers = self._cells(lines, numbers)
        return self._columns(cells[whole], numbers[whole]), numbers

    def _cells(self, lines: pa.Array, numbers: np.ndarray) -> tuple[pa.Array, np.ndarray]:
        """Each record cut at every separator, and the number of its first line."""
        cells = pc.split_pattern(lines, self._separator)
        counts = pc.list_value_length(cells).to_numpy() - 1
        needed = len(self._names) - 1
        if (counts >= needed).all() and self._names[-1] not in _FREE:
            return cells, numbers
        opens = pc.match_substring_regex(lines, self._opening).to_numpy(zero_copy_only=False) & (not self._open_ended)
        starts = self._starts(counts.tolist(), opens.tolist(), needed)
        if len(starts) == len(lines):
            return cells, numbers
        return pc.split_pattern(_joined(lines, starts), self._separator), numbers[starts]

    def _starts(self, counts: Sequence[int], opens: Sequence[bool], needed: int) -> list[int]:
        starts, seen, has_tail = [], needed, self._names[-1] in _FREE
        for place, count in enumerate(counts):
            if seen < needed:
                begins = opens[place] and self._anchored
            else:
                begins = opens[place] or count >= needed or not place or not (has_tail or self._anchored)
                begins = begins or not (has_tail or count)
            if begins:
                starts.append(place)
                seen = 0
            seen += count
        return starts

    def _columns(self, cells: pa.ListArray, numbers: np.ndarray) -> dict[str, pa.Array]:
        offsets, flat = cells.offsets.to_numpy(), cells.values
        widths = np.diff(offsets)
        if (short := widths < len(self._names)).any():
            raise wrong_width(widths[short][0], len(self._names), numbers[short][0])
        columns = {name: flat.take(offsets[:-1] + place) for name, place in self._wanted.items()}
        if (wide := widths > len(self._names)).any():
            records = pc.binary_join(cells.filter(wide), self._separator)
            realigned = pc.coalesce(*(pc.extract_regex(records, pattern) for pattern in self._records))
            if realigned.null_count:
                place = np.flatnonzero(wide)[pc.index(realigned.is_null(), True).as_py()]
                raise InputError(
                    f"expected {len(self._names)} columns and found {widths[place]}, which fit no reading of them: "
                    "check --columns, or export the log again",
                    numbers[place],
                )
            columns = {
                name: pc.replace_with_mask(column, wide, realigned.field(name)) for name, column in columns.items()
            }
        return columns


def _joined(lines: pa.Array, starts: Sequence[int]) -> pa.Array:
    """One text for the lines from each start to the next."""
    return pc.binary_join(pa.ListArray.from_arrays(pa.array([*starts, len(lines)], pa.int32()), lines), "\n")
