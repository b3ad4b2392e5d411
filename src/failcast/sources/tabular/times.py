"""Points in time, as schedulers, databases and spreadsheets write them."""

import re
import warnings
from collections.abc import Mapping, Sequence
from datetime import UTC, datetime, timedelta
from functools import partial

import pyarrow as pa
import pyarrow.compute as pc

from failcast.engine.sql import micros
from failcast.errors import InputError
from failcast.sources.logfile import Hints
from failcast.sources.tabular import values
from failcast.sources.tabular.block import CORRECT_IT, TIME, Block

_NAIVE = pa.timestamp("us")
_STAMP = pa.struct({"micros": pa.int64(), "local": pa.bool_()})
_LOCAL_ISO = r"^(?:19[89]|2[01]\d)\d-\d\d-\d\d[T ]\d\d:\d\d:\d\d(\.\d{1,6})?$"
_EPOCH_SECONDS = r"^[1-6]\d{9}$"
_NUMERIC = r"^-?\d[\d,.' \x{a0}\x{202f}]*([eE]\+?\d+)?$"
_YEAR_LAST = re.compile(r"(\d\d?)([-/.])(\d\d?)\2(?:\d\d){1,2}\b")
_SPREADSHEET_ZERO = micros(datetime(1899, 12, 30, tzinfo=UTC))
_LATEST = micros(datetime(2200, 1, 1, tzinfo=UTC))
_DAY = 86400 * 10**6


class Clock:
    """Reads one file's times. What a single value cannot say is settled by the file's first block."""

    def __init__(self, hints: Hints, remedy: str = CORRECT_IT) -> None:
        self._remedy = remedy
        self._zone = hints.timezone or "UTC"
        order = {left.lower(): right.lower() for left, right in hints.mapping.items()}.get("dates", "")
        self._day_first = {"day-first": True, "month-first": False}.get(order)
        self._tick: int | None = None
        """Nanoseconds in one unit of a time that is a number."""
        self._zone_given = hints.timezone is not None
        self.zoned = True
        """False once a time with no zone has been taken for UTC."""
        self.relative = False
        """The numbers count from the log's own beginning."""

    def read(self, block: Block, names: Sequence[str], elapsed: pa.Array) -> Mapping[str, pa.Array]:
        """The named columns, which are those of submission, start and end.

        In the hour that repeats when clocks go back, each time is the one that fits the others.
        """
        quick = {}
        for name in dict.fromkeys(names):
            plain, rest = _taken(block, name, _LOCAL_ISO)
            try:
                quick[name], block = plain.cast(_NAIVE).cast(pa.int64()), rest
            except pa.ArrowInvalid:
                quick[name] = pa.nulls(len(block), pa.int64())  # The slow way names the impossible date.
        self._settle(block, names)
        (submit, _), (start, late_start), (end, late_end) = (self._both(block, name, quick[name]) for name in names)
        if self._zone != "UTC":
            run = pc.cast(pc.round(pc.multiply(elapsed, 1e6)), pa.int64(), safe=False)
            start = _later_if(pc.less(start, submit), late_start, start)
            start = _later_if(
                pc.equal(pc.subtract(late_end, late_start), run), late_start, start, pc.equal(end, late_end)
            )
            end = _later_if(pc.less(end, pc.add(start, run.fill_null(0))), late_end, end)
        return {"submitted_at": submit.cast(TIME), "started_at": start.cast(TIME), "ended_at": end.cast(TIME)}

    def _both(self, block: Block, name: str, quick: pa.Array) -> tuple[pa.Array, pa.Array]:
        """Microseconds since 1970, at the earliest and at the latest."""
        epoch = pa.nulls(len(block), pa.int64())
        if self._tick == 10**9:
            plain, block = _taken(block, name, _EPOCH_SECONDS)
            epoch = pc.multiply(plain.cast(pa.int64()), 10**6)
        stamp = partial(self._stamp, decimal_comma=block.decimal_comma)
        stamps = block.parsed(name, stamp, _STAMP, remedy=self._remedy)
        counts = pc.coalesce(quick, epoch, pc.struct_field(stamps, "micros"))
        local = pc.struct_field(stamps, "local").fill_null(quick.is_valid())
        self.zoned &= self._zone_given or not local.true_count
        if self._zone == "UTC":
            return counts, counts
        early, late = (
            pc.assume_timezone(counts.cast(_NAIVE), self._zone, ambiguous=side, nonexistent="latest").cast(pa.int64())
            for side in ("earliest", "latest")
        )
        return pc.if_else(local, early, counts), pc.if_else(local, late, counts)

    def _settle(self, block: Block, names: Sequence[str]) -> None:
        cells = pa.concat_arrays([block.text(name) for name in names])
        texts = cells.drop_null()
        if self._tick is None:
            numeric = texts.filter(pc.match_substring_regex(texts, _NUMERIC)).to_pylist()
            counts = [count for text in numeric if (count := _count(text, block.decimal_comma)) > 0]
            if counts:
                self._tick = _tick(counts)
                self.relative = self._tick == 10**9 and max(counts) < 3e8
        if self._day_first is None:
            dated = texts.filter(pc.match_substring_regex(texts, r"^\d\d?[-/.]\d\d?[-/.]")).to_pylist()
            for match in filter(None, map(_YEAR_LAST.match, dated)):
                if match[2] == "." or max(int(match[1]), int(match[3])) > 12:
                    self._day_first = int(match[3]) <= 12
                    break
            if self._day_first is None and dated:
                raise InputError(
                    f"the date in {dated[0][:40]!r} may have its day or its month first: "
                    "add --map dates=day-first or --map dates=month-first",
                    block.lines[pc.index(cells, dated[0]).as_py() % len(block)].as_py(),
                )

    def _stamp(self, text: str, decimal_comma: bool) -> tuple[int, bool] | None:
        """Microseconds since 1970, and whether they are on the local clock."""
        count = float(text) if text.isdecimal() and len(text) < 20 else _count(text, decimal_comma)
        if count != count:  # Not a number.
            time = self._spelled(text)
            stamp, local = micros(time.replace(tzinfo=time.tzinfo or UTC)), time.tzinfo is None
        elif re.fullmatch(r"\d([.,]\d{1,6})?E\+\d+", text):
            raise ValueError("a whole time, since a spreadsheet has rounded it")
        elif self._tick == _DAY * 1000 and count > 0:
            stamp, local = _SPREADSHEET_ZERO + round(count * 86400) * 10**6, True
        else:
            stamp, local = round(count * ((self._tick or 10**9) / 1000)), False
        if stamp > _LATEST:
            raise ValueError("a time before the year 2200")
        # Databases write zero, or the first day of 1970, for never.
        return (stamp, local) if stamp >= (0 if self.relative else _DAY) else None

    def _spelled(self, text: str) -> datetime:
        try:
            return datetime.fromisoformat(text.upper())
        except ValueError:
            from dateutil import parser
        day_first = bool(self._day_first and _YEAR_LAST.match(text))
        try:
            with warnings.catch_warnings(action="error"):
                # With two different defaults, a date that lacks a part gives two results.
                [time] = {
                    parser.parse(text[:100], default=default, dayfirst=day_first, tzinfos=_only_utc)
                    for default in (datetime.min, datetime.min + timedelta(days=400))  # noqa: DTZ901
                }
        except (ValueError, OverflowError, Warning):
            raise ValueError("a time such as 2026-03-01T13:00:00") from None
        return time


def _taken(block: Block, name: str, pattern: str) -> tuple[pa.Array, Block]:
    """The column's values that match, which Arrow can read all at once, and the block without them."""
    text = block.text(name)
    matches = pc.match_substring_regex(text, pattern).fill_null(False)
    return pc.if_else(matches, text, None), block.having(**{name: pc.if_else(matches, None, text)})


def _only_utc(name: str | None, offset: int | None) -> int | None:
    """Abbreviations such as CST mean different zones in different countries."""
    if name and offset is None:
        raise ValueError(name)
    return offset


def _count(text: str, decimal_comma: bool) -> float:
    try:
        return values.number(text, decimal_comma)
    except ValueError:
        return float("nan")


def _tick(counts: Sequence[float]) -> int:
    """The unit that puts these times in living memory."""
    if min(counts) > 30_000 and max(counts) < 60_000 and any(count % 1 for count in counts):
        return _DAY * 1000
    typical = sorted(counts)[len(counts) // 2]
    return next((tick for tick in (10**9, 10**6, 10**3) if typical * tick / 1000 < _LATEST), 1)


def _later_if(reason: pa.Array, late: pa.Array, early: pa.Array, provided: pa.Array | bool = True) -> pa.Array:
    return pc.if_else(pc.and_(reason, provided).fill_null(False), late, early)
