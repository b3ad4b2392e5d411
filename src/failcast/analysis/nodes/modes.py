"""Do servers fall into two kinds, by how much fails on them?

The test looks for a valley in the histogram: a bin that is lower than one bin to its left and one to its right. With a
single mode there is none, so each comparison is an exact binomial test, corrected for all the pairs of bins at all the
widths that were tried. Unlike the dip test it is exact for counts, and it sees a second mode of a few dozen servers.
"""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import bdtr, ndtri, pdtr, pdtrc

from failcast.analysis.arrays import Floats
from failcast.analysis.nodes.blocks import Outcomes, add, runs
from failcast.analysis.nodes.constants import SIGNIFICANCE
from failcast.analysis.nodes.trials import Trials

FEWEST_NODES = 20
"""With fewer, not even the cleanest split could be significant."""

_MOST_BINS = 48
_STEP = 0.25
"""The narrowest bin for residuals, in standard deviations."""


@dataclass(frozen=True)
class Modes:
    p_value: float
    valley: float | None
    """Where the deepest valley lies, if it is significant."""
    above: int
    """The servers beyond it."""

    @property
    def bimodal(self) -> bool:
        return self.valley is not None


@dataclass(frozen=True)
class Distribution:
    nodes: int
    histogram: dict[int, int]
    """Servers by their number of failures."""
    raw: Modes
    adjusted: Modes
    """Of how far each server's failures lie from what its own mix of work leads one to expect."""


def distribution(outcomes: Outcomes, trials: Iterable[Trials]) -> Distribution | None:
    """None if there are too few nodes."""
    failures = np.concatenate([np.add.reduceat(each.failed, runs(each.node)[0], dtype=int) for each in outcomes.blocks])
    if len(failures) < FEWEST_NODES:
        return None
    works, mixes = np.zeros((2, outcomes.works)), np.zeros((2, outcomes.nodes))
    for block in trials:
        add(works, block.work, block.failed, 1)
    rates = works[0] / np.maximum(works[1], 1)
    for block in trials:
        add(mixes, block.node, block.failed, rates[block.work])
    residuals = _residuals(*mixes[:, mixes[1] > 0])
    counts, nodes = np.unique(failures, return_counts=True)
    histogram = dict(zip(counts.tolist(), nodes.tolist(), strict=True))
    return Distribution(len(failures), histogram, find_modes(failures), find_modes(residuals, _STEP))


def find_modes(values: ArrayLike, step: float = 1) -> Modes:
    steps = np.floor(np.asarray(values, dtype=float) / step).astype(np.int64)
    if not steps.size:
        return Modes(1.0, None, 0)
    least = int(steps.min())
    steps -= least
    widths = [2**power for power in range(int(steps.max()).bit_length() - 1)]
    best, valley = 1.0, 0.0
    for width in widths:
        bins = np.bincount(steps[steps < _MOST_BINS * width] // width)
        if len(bins) < 3:
            continue
        lower_peak = np.minimum(np.maximum.accumulate(bins)[:-2], np.maximum.accumulate(bins[::-1])[::-1][2:])
        chances = bdtr(bins[1:-1], bins[1:-1] + lower_peak, 0.5) * len(widths) * len(bins) * (len(bins) - 1) / 2
        if chances.min() < best:
            best, valley = float(chances.min()), (int(chances.argmin()) + 1.5) * width
    if best >= SIGNIFICANCE:
        return Modes(best, None, 0)
    return Modes(best, (least + valley) * step, int(np.sum(steps >= valley)))


def _residuals(observed: Floats, expected: Floats) -> Floats:
    """Randomised quantile residuals (Dunn and Smyth): standard normal if the counts are Poisson, however small."""
    draw = np.random.default_rng(0).random(len(observed))
    one_less = np.maximum(observed - 1, 0)
    below = (1 - draw) * np.where(observed > 0, pdtr(one_less, expected), 0) + draw * pdtr(observed, expected)
    above = (1 - draw) * np.where(observed > 0, pdtrc(one_less, expected), 1) + draw * pdtrc(observed, expected)
    # Each tail is exact only from its own side.
    return np.asarray(np.sign(above - below) * ndtri(np.maximum(np.minimum(below, above), 1e-300)))
