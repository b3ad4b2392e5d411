"""One risk from features: boosted trees, mixed with a smoothed failure rate."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np

from failcast.analysis.arrays import Floats
from failcast.learn.constants import LEAN, PRIOR_RATE
from failcast.learn.features import Rows, column, matrix
from failcast.learn.trees import Trees

RATE = "smoothed_rate"
RECENT_RATE = "recent_rate"
CAUSES = {"timeout": "timeout", "memory": "out_of_memory"}
"""The risks that a model with no horizon gives beside that of any failure, and the cause that each is of."""

_SURE = (1e-4, 1 - 1e-4)


@dataclass(frozen=True)
class Scaling:
    """Platt's scaling of log-odds."""

    slope: float = 1.0
    bias: float = 0.0
    survival: float = 0.0
    """The shift for each unit of `survived`."""
    floor: float = 0.0
    """Risks are first drawn this far in from 0 and from 1."""

    def odds(self, risks: Floats) -> Floats:
        return log_odds(self.floor + (1 - 2 * self.floor) * risks)

    def scaled(self, risks: Floats, rows: Rows) -> Floats:
        odds = self.slope * self.odds(risks) + self.bias + self.survival * survived(rows)
        scaled: Floats = 1 / (1 + np.exp(-odds))
        return scaled


@dataclass(frozen=True)
class Mixture(Scaling):
    """Trees are overconfident about work that they have not seen, and the rate puts a floor under its risk.

    Only a model of version 1 scales the mixture.
    """

    rate_share: float = 1.0
    ceiling: float = 1.0
    """Only this much of each risk is mixed, so that the trees alone order the cases that both put above it."""

    def mixed(self, trees: Floats, rate: Floats) -> Floats:
        pull: Floats = np.minimum(rate, self.ceiling) - np.minimum(trees, self.ceiling)
        return trees + self.rate_share * pull


@dataclass(frozen=True)
class Predictor:
    """The default is the bare smoothed failure rate, which needs no training."""

    booster: Trees | None = None
    features: tuple[str, ...] = ()
    """The booster's inputs."""
    calibration: Mixture = Mixture()
    threshold: float = 0.5
    """The risk from which a warning is worth giving."""
    rate: str = RATE
    """The feature that the trees' risk is mixed with."""
    scaling: Scaling = Scaling()
    """Of that rate, which knows nothing of the horizon or of the time run."""
    usual: float | None = None
    """The log-odds of all training cases, if the trees start between those and the rate's."""

    def risks(self, rows: Rows) -> Floats:
        return self.calibration.scaled(self.calibration.mixed(*self.components(rows)), rows)

    def rates(self, rows: Rows) -> Floats:
        return self.scaling.scaled(column(rows, self.rate).astype(np.float64), rows)

    def components(self, rows: Rows) -> tuple[Floats, Floats]:
        """The trees' risks and the smoothed failure rates."""
        rate = self.rates(rows)
        if self.booster is None or not len(rows):
            return rate, rate
        return self.booster.risks(matrix(rows, self.features), self.margin(rows)), rate

    def margin(self, rows: Rows) -> Floats | None:
        """The log-odds from which the trees start."""
        if self.usual is None:
            return None
        return self.usual + LEAN * (log_odds(np.clip(self.rates(rows), *_SURE)) - self.usual)

    def contributions(self, rows: Rows) -> dict[str, Floats]:
        """How far each feature moves each row's log-odds.

        The trees' SHAP values count for the trees' share of the risk, and the rest is the rate's.
        """
        trees, rate = self.components(rows)
        if self.booster is None:
            return {self.rate: log_odds(rate) - log_odds(PRIOR_RATE)}
        inputs, at_risk = matrix(rows, self.features), self.risks(rows) >= self.threshold
        values = np.empty((len(rows), len(self.features) + 1))
        # Exact SHAP values are slow to compute, so they are kept for the risks that people will act on.
        for some, rough in ((at_risk, False), (~at_risk, True)):
            if some.any():
                values[some] = self.booster.contributions(inputs[some], rough)
        margin, mixture = self.margin(rows), self.calibration
        lean = 0 if margin is None else margin - (self.usual or 0)
        whole = values[:, :-1].sum(axis=1) + lean + log_odds(mixture.mixed(trees, rate)) - log_odds(trees)
        of_trees = values[:, :-1].T * (1 - mixture.rate_share * np.minimum(1, mixture.ceiling / trees))
        shares = dict(zip(self.features, of_trees, strict=True))
        shares[self.rate] = shares.get(self.rate, 0) + whole - of_trees.sum(axis=0)
        return shares


def rate_among(rows: Rows) -> str:
    """The name of the smoothed failure rate that suits these cases."""
    return RECENT_RATE if RECENT_RATE in rows.schema.names else RATE


def survived(rows: Rows) -> Floats:
    """The logarithm of the minutes run, up to a day's; 0 before the first minute."""
    return np.log(np.clip(np.nan_to_num(column(rows, "age").astype(np.float64)) / 60, 1, 1440))


def log_odds(risks: Floats | float) -> Floats:
    risks = np.clip(risks, 1e-9, 1 - 1e-9)
    odds: Floats = np.log(risks / (1 - risks))
    return odds


@dataclass(frozen=True)
class Fit:
    """A predictor, with the record of its training."""

    predictor: Predictor
    cases: int
    failures: int
    causes: Mapping[str, Predictor] = field(default_factory=dict)
    """For each of `CAUSES`, in a model with no horizon."""

    def cause_risks(self, rows: Rows, risks: Floats) -> dict[str, Floats]:
        """They add up to no more than the `risks` of any failure."""
        own = {name: predictor.risks(rows) for name, predictor in self.causes.items()}
        return {name: values * risks / np.maximum(sum(own.values()), risks) for name, values in own.items()}
