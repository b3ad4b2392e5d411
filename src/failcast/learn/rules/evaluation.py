"""Learns rules from the earlier part of a log, and measures them on the later part."""

import logging
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from datetime import datetime

import numpy as np
import pyarrow as pa

from failcast import defaults, words
from failcast.analysis.arrays import Flags, Floats
from failcast.errors import FailcastError, unknown
from failcast.learn.backtest import MODEL, Backtest, UntestableError, backtest
from failcast.learn.cases import Period
from failcast.learn.constants import MIN_FAILURES, RULE_ROWS, RULES_LIMIT
from failcast.learn.examples import at_stages, weights
from failcast.learn.features import column
from failcast.learn.metrics import Ranking
from failcast.learn.rrl.formulas import Formula, conditions_of
from failcast.learn.rules.model import RuleModel, fit_rules
from failcast.learn.rules.variables import SCOPES, Variable, Variables
from failcast.trace.trace import Trace

log = logging.getLogger(__name__)

Describe = Callable[[Formula, Variables], str]
"""Words a rule."""


@dataclass(frozen=True)
class Rule:
    """All but the text and the factor is measured on later data."""

    text: str
    factor: float
    """What it multiplies the odds of failure by."""
    support: float
    """The share of attempts for which it holds."""
    failure_rate: float | None
    lift: float | None
    """Its failure rate over that of all attempts."""
    failures_covered: float
    """The share of all failures for which it holds."""

    @property
    def confirmed(self) -> bool:
        """Whether later data leans the way that its factor says."""
        return self.lift is not None and (self.lift - 1) * (self.factor - 1) > 0


@dataclass(frozen=True)
class Importance:
    name: str
    description: str
    share: float
    """Of how much the rules move the odds in the training period. A rule's conditions share its part equally."""


@dataclass(frozen=True)
class RankingScores:
    name: str
    auc: float
    average_precision: float


@dataclass(frozen=True)
class RuleSet:
    """The odds that an attempt fails are `base_odds` times the factor of each rule that holds."""

    scope: str
    horizon: float | None
    training: Period
    testing: Period
    base_odds: float
    rules: tuple[Rule, ...]
    """The highest factor first."""
    importances: tuple[Importance, ...]
    """The highest share first."""
    unused: tuple[str, ...]
    """The descriptions of the features in scope that vary in the training period, and are in no rule."""
    failure_rate: float
    """Of all attempts in the later data, on which the scores are measured too."""
    scores: RankingScores
    xgboost: RankingScores
    """It may use every feature, whatever the scope."""
    baseline: RankingScores


def learn_rules(
    trace: Trace, split: str | datetime | None, horizon: str | float | None, scope: str, most: int, describe: Describe
) -> RuleSet:
    if scope not in SCOPES:
        raise unknown("--features", scope, SCOPES)
    if not 1 <= most <= RULES_LIMIT:
        raise FailcastError(f"--most must be between 1 and {RULES_LIMIT}")
    return rule_set(backtest(trace, split, horizon, RULE_ROWS), describe, scope, most)


def rule_set(
    test: Backtest, describe: Describe, scope: str = defaults.RULE_FEATURES, most: int = defaults.MOST_RULES
) -> RuleSet:
    trained, tested = at_stages(test.trained, ["start"]), at_stages(test.tested, ["start"])
    failures = int(column(trained, "failed").sum())
    if min(failures, len(trained) - failures) < MIN_FAILURES:
        raise UntestableError(
            f"rules take {MIN_FAILURES} failures and {MIN_FAILURES} other attempts to learn from, and there are only "
            f"{failures:,} and {len(trained) - failures:,} before {words.stamp(test.training.end)}: "
            "export a longer period"
        )
    log.info("Learning rules")
    model = fit_rules(trained, scope, most)

    def scored(name: str, risks: Floats) -> RankingScores:
        return RankingScores(name, *Ranking(column(tested, "failed"), risks).scores(weights(tested)))

    scorers = test.scorers("start")
    scores = [scored(name, risks) for name, (risks, _) in scorers.items() if name != MODEL]
    rules = [
        _measured(describe(formula, model.variables), factor, holds, tested)
        for formula, factor, holds in zip(model.formulas, model.factors, model.holds(tested), strict=True)
    ]
    return RuleSet(
        scope=scope,
        horizon=test.horizon,
        training=test.training,
        testing=test.testing,
        base_odds=model.base_odds,
        rules=tuple(sorted(rules, key=lambda rule: -rule.factor)),
        importances=importances(model, trained),
        unused=_unused(model, trained),
        failure_rate=float(np.average(column(tested, "failed"), weights=weights(tested))),
        scores=scored("rules", model.risks(tested)),
        xgboost=scored("XGBoost", scorers[MODEL][0]),
        baseline=max(scores, key=lambda each: each.auc),
    )


def _measured(text: str, factor: float, holds: Flags, rows: pa.Table) -> Rule:
    weight, failed = weights(rows), column(rows, "failed")
    support, covered = (float(weight[holds & among].sum() / weight[among].sum()) for among in (weight > 0, failed))
    if not support:
        return Rule(text, factor, 0.0, None, None, 0.0)
    rate = float(np.average(failed[holds], weights=weight[holds]))
    return Rule(text, factor, support, rate, covered / support, covered)


def importances(model: RuleModel, rows: pa.Table) -> tuple[Importance, ...]:
    spreads: dict[Variable, float] = defaultdict(float)
    for formula, factor, holds in zip(model.formulas, model.factors, model.holds(rows), strict=True):
        support, conditions = np.average(holds, weights=weights(rows)), conditions_of(formula)
        spread = float(abs(np.log(factor)) * np.sqrt(support * (1 - support)))
        for condition in conditions:
            spreads[model.variables.columns[condition.column]] += spread / len(conditions)
    shares = [
        Importance(variable.name, variable.description, spread / sum(spreads.values()))
        for variable, spread in spreads.items()
    ]
    return tuple(sorted(shares, key=lambda importance: -importance.share))


def _unused(model: RuleModel, rows: pa.Table) -> tuple[str, ...]:
    used = {condition.column for formula in model.formulas for condition in conditions_of(formula)}
    others = (variable for place, variable in enumerate(model.variables.columns) if place not in used)
    return tuple(variable.description for variable in others if len(np.unique(variable.read(rows))) > 1)
