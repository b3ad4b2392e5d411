"""Numbers, durations and times, to and from the words that people use for them."""

import math
import re
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from datetime import UTC, datetime, timedelta, tzinfo
from zoneinfo import ZoneInfo

from failcast.errors import FailcastError

LEAST_FIGURE = 0.01
_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86400, "w": 604800}
_LONGEST_NAME = 400
_zone: ContextVar[tzinfo] = ContextVar("zone", default=UTC)


def parse_duration(text: str) -> float:
    """Seconds in `90s`, `5m`, `1.5h` or `7d`."""
    match = re.fullmatch(r"(\d{1,9}(?:\.\d+)?) ?([smhdw]|min)", text.strip().lower())
    if not match:
        raise FailcastError(f"{text!r} is not a duration: write it like 90s, 5m, 1h or 7d")
    return float(match[1]) * _SECONDS[match[2][0]]


def parse_time(value: str | datetime, end: datetime | None = None) -> datetime:
    """An ISO 8601 time, or a duration before `end`. A time with no offset is in the zone in which we write them."""
    if end and isinstance(value, str) and re.fullmatch(r"[\d.]+ ?[a-z]", value.strip().lower()):
        return end - timedelta(seconds=min(parse_duration(value), 1000 * 365 * 86400))
    try:
        time = datetime.fromisoformat(value.strip().upper()) if isinstance(value, str) else value
    except ValueError:
        raise FailcastError(f"{value!r} is not a time: write it like 2026-03-01 or 2026-03-01T13:00:00Z") from None
    return (time if time.tzinfo else time.replace(tzinfo=_zone.get())).astimezone(UTC)


def parse_size(text: str) -> int:
    """Bytes in `512MB`, `2G` or `4GiB`, all in powers of 1024."""
    match = re.fullmatch(r"(\d{1,9}(?:\.\d+)?) ?([kmgt])i?b?", text.strip().lower())
    if not match:
        raise FailcastError(f"{text!r} is not a size: write it like 512MB or 4GB")
    return int(float(match[1]) * (1 << 10 * ("kmgt".index(match[2]) + 1)))


def parse_share(value: str | float) -> float:
    """The fraction in `5%` or `0.05`."""
    match = re.fullmatch(r"(\d{0,9}\.?\d+(?:e-\d+)?) ?(%?)", str(value).strip())
    if not match or (fraction := float(match[1]) / (100 if match[2] else 1)) > 1:
        raise FailcastError(f"{value!r} is not a share: write it like 5% or 0.05")
    return fraction


def number(value: float) -> str:
    """Three significant digits, or the whole number where that is longer."""
    if value == 0 or abs(value) >= 100 or not math.isfinite(value):
        return f"{value:,.0f}"
    decimals = 2 - math.floor(math.log10(abs(value)))
    return f"{value:.{decimals}f}".rstrip("0").rstrip(".")


def figure(value: float) -> str:
    """A number whose unit is given elsewhere, as in a table."""
    return f"<{LEAST_FIGURE}" if 0 < value < LEAST_FIGURE else number(value)


def hours(value: float, unit: str | None = "hours") -> str:
    """`1.5 core-hours`, or `8 core-seconds` for what is too small for a figure."""
    if not (unit and 0 < value < LEAST_FIGURE):
        return f"{number(value)} {unit}"
    seconds, second = round(value * 3600), unit.removesuffix("hours") + "second"
    return count(seconds, second) if seconds else f"under 1 {second}"


def size(count: int) -> str:
    """Bytes, in the units of `parse_size`."""
    power = min(4, max(0, count.bit_length() - 1) // 10)
    return f"{number(round(count / 1024**power, 1))} {('bytes', 'KB', 'MB', 'GB', 'TB')[power]}"


def share(value: float) -> str:
    """A percentage that never rounds a few to none, or most to all."""
    if 0 < value < 0.001:
        return "<0.1%"
    if 0.999 < value < 1:
        return ">99.9%"
    return f"{value:.0%}" if value in (0, 1) else f"{value:.1%}"


def duration(seconds: float) -> str:
    """`25 s`, `6 min`, `30 h`, `2.5 d`."""
    for unit, least in (("d", 2 * 86400), ("h", 3600), ("min", 120)):
        if abs(seconds) >= least:
            return f"{number(round(seconds / _SECONDS[unit[0]], 1))} {unit}"
    return f"{number(round(seconds, 1 if abs(seconds) < 10 else None))} s"


def money(value: float, currency: str) -> str:
    """`$1,200`, `€4.50`, `1,200 NOK`."""
    if 0 < value < 0.005:
        return f"<{money(0.01, currency)}"
    amount = f"{value:,.0f}" if value >= 10 or not value else f"{value:.2f}"
    return f"{amount} {currency}" if currency[-1:].isalpha() else currency + amount


@contextmanager
def in_zone(name: str | None) -> Iterator[None]:
    """Within this, times are written in that zone, rather than in UTC."""
    token = _zone.set(ZoneInfo(name) if name else UTC)
    try:
        yield
    finally:
        _zone.reset(token)


def zone() -> str:
    """The name of the zone in which times are written."""
    return str(_zone.get())


def local(time: datetime) -> datetime:
    return time.astimezone(_zone.get())


def moment(time: datetime) -> str:
    """A time without its zone, for where a heading gives that."""
    return f"{local(time):%Y-%m-%d %H:%M}"


def stamp(time: datetime) -> str:
    """`2026-03-01 13:00 CET`."""
    name = f"{local(time):%Z}"
    return f"{moment(time)} {name if name.isalpha() else 'UTC' + name}"


def period(start: datetime, end: datetime) -> str:
    same_clock = local(start).utcoffset() == local(end).utcoffset()
    return f"{moment(start) if same_clock else stamp(start)} to {stamp(end)}"


def count(n: float, noun: str, plural: str | None = None) -> str:
    """`1 job`, `1,200 jobs`."""
    return f"{n:,.0f} {noun if n == 1 else plural or noun + 's'}"


def times(n: int) -> str:
    """`once`, `twice`, `3 times`."""
    return {1: "once", 2: "twice"}.get(n, f"{n:,} times")


def brief(name: str) -> str:
    """A name as it fits a sentence: the hashes that stand for names in anonymised logs are cut short."""
    name = re.sub(r"[A-Za-z0-9+/]{43}=|\b[0-9a-f]{32,}\b", lambda match: match[0][:8] + "…", name)
    return name if len(name) <= _LONGEST_NAME else name[:_LONGEST_NAME] + "…"


def one_line(text: str) -> str:
    """Without line breaks or control characters, by which a name from a log could pass for our own words."""
    return "".join(each if each.isprintable() else " " for each in text)


def capital(text: str) -> str:
    return text[:1].upper() + text[1:]


def uncapital(text: str) -> str:
    return text[:1].lower() + text[1:]


def sentence(phrase: str) -> str:
    """With a capital, and a full stop unless it has an end already."""
    return capital(phrase) + ("" if phrase.endswith((".", "?", "!")) else ".")


def listed(parts: list[str]) -> str:
    """`a, b and c`."""
    return " and ".join(filter(None, (", ".join(parts[:-1]), *parts[-1:])))
