"""Scores of weighted risks."""

from dataclasses import dataclass

import numpy as np
import numpy.typing as npt

from failcast.analysis.arrays import Flags, Floats

Interval = tuple[float, float]


@dataclass(frozen=True)
class Scores:
    """Precision, recall and F1 are those of the warnings. What is undefined is NaN."""

    auc: float
    average_precision: float
    precision: float
    recall: float
    weighted_f1: float
    """The mean F1 of failures and of the rest, weighted by their numbers. AUC weighted in that way is just `auc`."""
    brier: float


def measure(failed: Flags, risks: Floats, warned: Flags, weight: Floats) -> Scores:
    (quiet, false_alarms), (missed, caught) = np.bincount(2 * failed + warned, weight, 4).reshape(2, 2)
    wrong, failures, others = missed + false_alarms, missed + caught, quiet + false_alarms
    with np.errstate(invalid="ignore", divide="ignore"):
        f1 = failures * caught / (caught + wrong / 2) + others * quiet / (quiet + wrong / 2)
        ratios = np.array([caught, caught, f1, (weight * (risks - failed) ** 2).sum()]) / np.array(
            [caught + false_alarms, failures, weight.sum(), weight.sum()]
        )
    return Scores(*Ranking(failed, risks).scores(weight), *map(float, ratios))


class Ranking:
    """Sorted once, so that resampling it many times is cheap."""

    def __init__(self, failed: Flags, risks: Floats) -> None:
        levels, level = np.unique(-risks, return_inverse=True)
        self._risks, self._cell = -levels, level + len(levels) * ~failed

    def scores(self, weight: Floats) -> tuple[float, float]:
        """ROC AUC and average precision; NaN unless some cases failed and some did not."""
        hits, misses = self._counts(weight)
        if not (hits.sum() and misses.sum()):
            return np.nan, np.nan
        found, flagged = hits.cumsum(), (hits + misses).cumsum()
        auc = (misses * (found - hits / 2)).sum() / (found[-1] * misses.sum())
        return float(auc), float((hits * found / np.maximum(flagged, 1e-12)).sum() / found[-1])

    def resampled(self, weight: Floats, group: npt.NDArray[np.int64], times: int) -> Floats:
        """The `scores` of resamples of whole groups, such as jobs, whose rows fail together. The draws are fixed."""
        random, groups = np.random.default_rng(0), group.max(initial=0) + 1
        scores = np.array([self.scores(weight * random.poisson(1, groups)[group]) for _ in range(times)])
        defined: Floats = scores[~np.isnan(scores[:, 0])]
        return defined

    def intervals(self, weight: Floats, job: npt.NDArray[np.int64]) -> tuple[Interval, Interval]:
        """95% intervals of the `scores`."""
        scores = self.resampled(weight, job, 200)
        low, high = np.quantile(scores, [0.025, 0.975], axis=0).tolist() if len(scores) else [[np.nan] * 2] * 2
        return (low[0], high[0]), (low[1], high[1])

    def best_threshold(self, weight: Floats) -> float:
        """The risk from which warnings have the highest F1."""
        hits, misses = self._counts(weight)
        return float(self._risks[np.argmax(hits.cumsum() / ((hits + misses).cumsum() + hits.sum()))])

    def _counts(self, weight: Floats) -> tuple[Floats, Floats]:
        hits, misses = np.bincount(self._cell, weight, 2 * len(self._risks)).reshape(2, -1).astype(np.float64)
        return hits, misses
