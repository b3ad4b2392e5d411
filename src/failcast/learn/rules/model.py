"""The rule model: base odds, multiplied by the factor of every rule that holds.

To fit it, conditions are screened, RRL combines them, and the best of its short clauses are kept.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import combinations

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray
from threadpoolctl import threadpool_limits

from failcast import defaults
from failcast.analysis.arrays import Flags, Floats
from failcast.learn.constants import (
    LEAST_FACTOR,
    LEAST_GAIN,
    LEAST_SUPPORT,
    LONGEST_RULE,
    MOST_CANDIDATES,
    RATE_RULES,
    RULE_FIT_ROWS,
    SCREENED,
)
from failcast.learn.examples import groups
from failcast.learn.features import column
from failcast.learn.predictor import rate_among
from failcast.learn.rrl.formulas import Clause, Condition, Formula, Word, conditions_of, joined
from failcast.learn.rrl.training import Training
from failcast.learn.rules.selection import Dataset, fit_logits, select, with_bias
from failcast.learn.rules.variables import Variables


@dataclass(frozen=True)
class RuleModel:
    """Its numbers are stored as they are printed."""

    variables: Variables
    base_odds: float
    formulas: tuple[Formula, ...]
    factors: tuple[float, ...]

    def holds(self, rows: pa.Table) -> Flags:
        """By rule, and by row of features."""
        x = self.variables.read(rows)
        return np.array([formula.holds(x) for formula in self.formulas], bool).reshape(len(self.formulas), len(rows))

    def risks(self, rows: pa.Table) -> NDArray[np.float64]:
        odds = self.base_odds * np.where(self.holds(rows).T, self.factors, 1.0).prod(axis=1)
        return np.asarray(odds / (1 + odds))


def fit_rules(
    rows: pa.Table, scope: str = defaults.RULE_FEATURES, most: int = defaults.MOST_RULES, rrl: bool = True
) -> RuleModel:
    """Learns from rows as `examples` gives them, among which some failed and some did not.

    Without `rrl`, every rule is a single condition.
    """
    rows, stands_for = _subsample(rows)
    variables = Variables.of(rows, scope)
    data = Dataset(variables.read(rows), column(rows, "failed").astype(float), _job_weights(rows, stands_for))
    rate = rate_among(rows)
    # One thread: the matrices are small, and the order of sums must not depend on the machine.
    with threadpool_limits(1, user_api="blas"):
        singles = variables.tests(data.x)
        tests = select(data, _distinct(data, singles), max(SCREENED, most), LEAST_GAIN / 4)
        # Steps of the smoothed rate come first: it holds for later work, where rules about one burst do not.
        of_rate = (_minority_side(data, test) for test in singles if variables.columns[test.column].name == rate)
        steps = select(data, _distinct(data, of_rate), int(most * RATE_RULES), LEAST_GAIN)
        clauses = _clauses(data, tests) if rrl else ()
        candidates = (_minority_side(data, formula) for formula in [*tests, *clauses])
        formulas, logits = _pruned(
            data, select(data, _distinct(data, [*steps, *candidates]), most, LEAST_GAIN, len(steps))
        )
    base, *factors = (float(f"{odds:.2g}") for odds in np.exp(logits))
    return RuleModel(variables, base, tuple(formulas), tuple(factors))


def _subsample(rows: pa.Table) -> tuple[pa.Table, Floats]:
    """At most `RULE_FIT_ROWS`, of which up to half failed, and how many attempts each stands for."""
    failed, stands_for = column(rows, "failed").astype(bool), column(rows, "weight").astype(float)
    kept: list[NDArray[np.int64]] = []
    for group in sorted((np.flatnonzero(failed), np.flatnonzero(~failed)), key=len):
        room = min(len(group), RULE_FIT_ROWS - len(kept[0]) if kept else RULE_FIT_ROWS // 2)
        kept.append(np.random.RandomState(0).choice(group, room, replace=False))
        stands_for[group] *= len(group) / room
    places = np.sort(np.concatenate(kept))
    return rows.take(places), stands_for[places]


def _job_weights(rows: pa.Table, stands_for: Floats) -> Floats:
    """Weights under which a job of n attempts counts as √n, since its attempts mostly share their fate."""
    job = groups(rows, "job")
    # A job's only row in a sample stands for other jobs, not for more attempts of its own.
    sizes = np.where(np.bincount(job) == 1, 1, np.bincount(job, stands_for))
    return np.asarray(stands_for / np.sqrt(sizes[job]))


def _clauses(data: Dataset, tests: Sequence[Formula]) -> Iterator[Formula]:
    """The rules that RRL builds from the tests and their opposites, and their parts, as far as they are short."""
    conditions = [test for test in tests if isinstance(test, Condition)]
    conditions += [test.opposite for test in conditions]
    if not conditions:
        return
    # RRL's batches are small, so it is shown as many failures as others.
    classes = data.failed.astype(int)
    chances = data.weights / np.bincount(classes, data.weights)[classes]
    rows = np.random.RandomState(0).choice(len(chances), len(chances), p=chances / chances.sum())
    # The heavy penalty keeps its rules short. One network will do, since its rules are only candidates.
    training = Training(layers=(64,), steps=800, batch_size=64, learning_rate=0.02, l2=1e-3, temperature=0.1)
    x = np.asfortranarray(data.x[rows], np.float64)
    rules, _ = training.rules(x, classes[rows], list(dict.fromkeys(conditions)), np.random.RandomState(0))
    learned = [rule.formula for rule in rules]
    for length in range(1, LONGEST_RULE + 1):
        for formula in learned:
            word = formula.word if isinstance(formula, Clause) else "and"
            yield from (joined(word, parts) for parts in combinations(conditions_of(formula), length))


def _minority_side(data: Dataset, formula: Formula) -> Formula:
    """The formula or its opposite, whichever picks the minority, so that the base odds are those of ordinary work."""
    if np.average(formula.holds(data.x), weights=data.weights) <= 0.5:
        return formula
    word: Word = "and" if isinstance(formula, Clause) and formula.word == "or" else "or"
    return joined(word, (condition.opposite for condition in conditions_of(formula)))


def _pruned(data: Dataset, formulas: list[Formula]) -> tuple[list[Formula], Floats]:
    """The formulas that still matter beside the rest, and the log-odds of the base and of each."""
    while True:
        truths = data.truths(formulas)
        logits = fit_logits(data, with_bias(truths))
        effects = logits[1:] * np.sign(data.covariances(truths))
        if np.all(effects >= np.log(LEAST_FACTOR)):
            return formulas, logits
        formulas = [formula for place, formula in enumerate(formulas) if place != effects.argmin()]


def _distinct(data: Dataset, formulas: Iterable[Formula]) -> list[Formula]:
    """The first of those that pick the same rows, if it picks neither nearly all nor nearly none."""
    kept: dict[bytes, Formula] = {}
    for formula in dict.fromkeys(formulas):
        holds = formula.holds(data.x)
        if LEAST_SUPPORT < np.count_nonzero(holds) / len(holds) < 1 - LEAST_SUPPORT:
            kept.setdefault(np.packbits(holds).tobytes(), formula)
        if len(kept) == MOST_CANDIDATES:
            break
    return list(kept.values())
