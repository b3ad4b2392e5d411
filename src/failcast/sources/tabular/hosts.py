"""Host lists such as `b04-[09-10],gpu7`, and the ranges of numbers in them and in job arrays."""

import math
import re
from functools import lru_cache

MOST_HOSTS = 200_000
"""In one list. The largest machine yet built has 158,976 nodes."""
LONGEST_NAME = 255

_RANGE = re.compile(r"(\d{1,18})(?:-(\d{1,18})(?::([1-9]\d{0,8}))?)?")
_HOST = re.compile(r"(?:[^][,;\s]|\[[^][]*\])++")
_SEPARATORS = re.compile(r"[,;\s]*")

Ranges = list[tuple[range, int]]
"""Each with the width to which its numbers are padded."""


def ranges(text: str) -> Ranges:
    """The numbers in `1,05-09,20-40:5`, not yet spelled out."""
    return list(map(_range, text.split(",")))


@lru_cache(maxsize=2**15)
def _range(part: str) -> tuple[range, int]:
    """The scattered lists of a site's wide jobs have the same parts over and over."""
    match = _RANGE.fullmatch(part.strip())
    if not match or int(match[2] or match[1]) < int(match[1]):
        raise ValueError("a list with ranges such as [1-4,7]")
    return range(int(match[1]), int(match[2] or match[1]) + 1, int(match[3] or 1)), len(match[1])


def count(numbers: Ranges) -> int:
    return sum(len(run) for run, _ in numbers)


def count_hosts(text: str) -> int:
    """How many names `hosts` would give, at no more cost than reading the text."""
    total = sum(math.prod(count(ranges(group)) for group in parts[1::2]) for parts in _patterns(text))
    if total > MOST_HOSTS:
        raise ValueError(f"within the limit of {MOST_HOSTS:,} hosts in one list")
    return total


def hosts(text: str) -> list[str]:
    count_hosts(text)
    names: list[str] = []
    for first, *parts in _patterns(text):
        heads = [first]
        for numbers, tail in zip(map(ranges, parts[::2]), parts[1::2], strict=True):
            heads = [f"{head}{str(n).zfill(width)}{tail}" for head in heads for run, width in numbers for n in run]
        names += heads
    return names


def _patterns(text: str) -> list[list[str]]:
    """For each entry of the list, its plain text and the insides of its brackets, in turn."""
    if not _SEPARATORS.fullmatch(_HOST.sub("", text)):
        raise ValueError("a host list such as n[01-04],gpu7")
    patterns = [re.split(r"[][]", entry) for entry in _HOST.findall(text)]
    if any(len(parts) + sum(map(len, parts[::2])) > LONGEST_NAME for parts in patterns):
        raise ValueError(f"within the limit of {LONGEST_NAME} characters in a host's name")
    return patterns
