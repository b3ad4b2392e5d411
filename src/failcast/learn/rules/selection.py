"""Picks the few formulas that together say most, by forward selection in a logistic model."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from scipy.special import expit

from failcast.analysis.arrays import Floats
from failcast.learn.constants import LEAST_PERIODS, LENGTH_COST, PERIODS, RIDGE
from failcast.learn.rrl.formulas import Formula, conditions_of


@dataclass(frozen=True)
class Dataset:
    x: Floats
    """In order of time."""
    failed: Floats
    weights: Floats
    """They add up to the number of independent observations that the rows are worth."""

    def truths(self, formulas: Sequence[Formula]) -> Floats:
        return np.array([formula.holds(self.x) for formula in formulas], np.float32).reshape(-1, len(self.x))

    def covariances(self, truths: Floats) -> Floats:
        """Positive for a formula whose rows fail more often than the rest."""
        excess = self.weights * (self.failed - np.average(self.failed, weights=self.weights))
        # A matrix product would first copy all the truths as doubles.
        return np.asarray(np.einsum("ij,j->i", truths, excess))

    def stable_covariances(self, truths: Floats) -> Floats:
        """The same, but zero unless it has that sign in the later half of the rows too."""
        later = slice(len(self.x) // 2, None)
        whole = self.covariances(truths)
        recent = Dataset(self.x[later], self.failed[later], self.weights[later]).covariances(truths[:, later])
        return np.where(whole * recent > 0, whole, 0)


def select(data: Dataset, formulas: Sequence[Formula], most: int, least_gain: float, given: int = 0) -> list[Formula]:
    """Adds the formula with the highest score statistic, until there are `most` or none reaches `least_gain`.

    The first `given` formulas are chosen already.
    """
    truths = data.truths(formulas)
    costs = np.array([1 + LENGTH_COST * (len(conditions_of(formula)) - 1) for formula in formulas])
    edges = np.searchsorted(np.arange(len(data.x)) * PERIODS // len(data.x), np.arange(PERIODS + 1))
    covariances = data.stable_covariances(truths)
    chosen = list(range(given))
    logits: Floats = np.zeros(given)
    while len(chosen) < min(most, len(formulas)):
        design = with_bias(truths[chosen])
        logits = fit_logits(data, design, np.append(logits, 0))
        risks = expit(logits @ design)
        spread = data.weights * risks * (1 - risks)
        terms = np.vstack([data.weights * (data.failed - risks), design * spread]).T.astype(np.float32)
        sums = np.array([truths[:, first:last] @ terms[first:last] for first, last in pairwise(edges)])
        by_period, overlaps = sums[:, :, 0], sums[:, :, 1:].sum(axis=0)
        slopes = by_period.sum(axis=0)
        # Only the part of a formula that the chosen ones do not already express can help.
        known = np.sum(overlaps @ np.linalg.inv(_curvature(design, spread)) * overlaps, axis=1)
        gains = slopes**2 / (np.maximum(overlaps[:, 0] - known, 0) + RIDGE) / costs
        gains[chosen] = 0
        # A rule that lowered the odds of work that fails often would only correct another, and mislead its reader.
        gains[(slopes * covariances <= 0) | (slopes**2 < LEAST_PERIODS * np.sum(by_period**2, axis=0))] = 0
        if gains.max() < least_gain:
            break
        chosen.append(int(gains.argmax()))
    return [formulas[place] for place in chosen]


def with_bias(truths: Floats) -> Floats:
    return np.vstack([np.ones(truths.shape[1]), truths])


def fit_logits(data: Dataset, design: Floats, start: Floats | None = None) -> Floats:
    """The log-odds that each row of the design adds, by Newton's method. The first is the bias."""
    logits = np.zeros(len(design)) if start is None else start
    for _ in range(50):
        risks = expit(logits @ design)
        slopes = design @ (data.weights * (data.failed - risks)) - _penalties(design) * logits
        step = np.linalg.solve(_curvature(design, data.weights * risks * (1 - risks)), slopes)
        logits = logits + step / max(1, np.abs(step).max())
        if np.abs(step).max() < 0.02:
            break
    return logits


def _curvature(design: Floats, spread: Floats) -> Floats:
    return np.asarray((design * spread) @ design.T + np.diag(_penalties(design)))


def _penalties(design: Floats) -> Floats:
    return np.array([1e-6] + [RIDGE] * (len(design) - 1))
