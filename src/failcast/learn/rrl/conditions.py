"""Turns columns into the yes-or-no conditions that the first logical layer reads."""

import math
from collections.abc import Iterable, Sequence

import numpy as np

from failcast.analysis.arrays import Floats
from failcast.learn.rrl.formulas import Condition


def roundest(low: float, high: float) -> float:
    """The number in [low, high) that takes the fewest digits."""
    if low <= 0 < high:
        return 0.0
    first = -math.floor(math.log10(max(abs(low), abs(high))))
    middles = (round((low + high) / 2, digits) for digits in range(first, first + 15))
    return next((middle for middle in middles if low <= middle < high), low)


def quantile_cuts(values: Floats, count: int) -> list[float]:
    """Up to `count` cuts, each in the gap between two of the values."""
    known = values[~np.isnan(values)]
    distinct = np.unique(known)
    gaps = np.arange(len(distinct) - 1)
    if len(gaps) > count:
        quantiles = np.quantile(known, np.arange(1, count + 1) / (count + 1), method="lower")
        gaps = np.unique(np.minimum(np.searchsorted(distinct, quantiles), gaps[-1]))
    return [roundest(float(distinct[gap]), float(distinct[gap + 1])) for gap in gaps]


def of_number(column: int, values: Floats, cuts: Iterable[float]) -> list[Condition]:
    bounds = [test for cut in cuts for test in (Condition(column, ">", cut), Condition(column, "<=", cut))]
    return bounds + _of_presence(column, values)


def of_category(column: int, values: Floats, codes: Iterable[float]) -> list[Condition]:
    matches = [test for code in codes for test in (Condition(column, "==", code), Condition(column, "!=", code))]
    return matches + _of_presence(column, values)


def binarised(x: Floats, conditions: Sequence[Condition]) -> Floats:
    truths = np.empty((len(x), len(conditions)), np.float32)
    for place, condition in enumerate(conditions):
        truths[:, place] = condition.holds(x)
    return truths


def _of_presence(column: int, values: Floats) -> list[Condition]:
    return [Condition(column, "known"), Condition(column, "unknown")] if np.isnan(values).any() else []
