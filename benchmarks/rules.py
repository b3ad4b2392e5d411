"""Failure rules with RRL's clauses and without, beside a decision tree; and RRL on three standard data sets.

Name some logs to run only those.
"""

import sys
from collections.abc import Iterator
from itertools import combinations

import numpy as np
from sklearn.datasets import load_iris, load_wine
from sklearn.metrics import f1_score
from sklearn.model_selection import StratifiedKFold, cross_val_predict
from sklearn.tree import DecisionTreeClassifier

from failcast.analysis.arrays import Floats
from failcast.learn.backtest import Backtest
from failcast.learn.examples import groups, weights
from failcast.learn.features import column
from failcast.learn.metrics import Ranking
from failcast.learn.rrl import RRLClassifier
from failcast.learn.rrl.formulas import conditions_of
from failcast.learn.rules.model import fit_rules
from failcast.learn.rules.variables import Variables
from measure import print_table
from prediction import FIXED, tested
from tictactoe import end_positions

SEEDS = 4


def standard_sets() -> Iterator[list[str]]:
    folds = StratifiedKFold(5, shuffle=True, random_state=0)
    for name, (x, y), categorical in (
        ("tic-tac-toe", end_positions(), range(9)),
        ("wine", load_wine(return_X_y=True), ()),
        ("iris", load_iris(return_X_y=True), ()),
    ):
        row = [name]
        for learner in (RRLClassifier(categorical=categorical), DecisionTreeClassifier()):
            guesses = [
                cross_val_predict(learner.set_params(random_state=seed), x, y, cv=folds) for seed in range(SEEDS)
            ]
            scores = [f1_score(y, guess, average="macro") for guess in guesses]
            differing = np.mean([one != other for one, other in combinations(guesses, 2)])
            row += [f"{np.mean(scores):.3f} ({min(scores):.3f}–{max(scores):.3f})", f"{differing:.1%}"]
        yield row


def tree_risks(test: Backtest, splits: int) -> Floats:
    """A tree on the same features, in which a job of n attempts likewise counts as √n."""
    variables, weight, job = (
        Variables.of(test.trained, "all"),
        weights(test.trained),
        groups(test.trained, "job"),
    )
    tree = DecisionTreeClassifier(criterion="log_loss", max_leaf_nodes=splits + 1, random_state=0)
    tree.fit(
        variables.read(test.trained), column(test.trained, "failed"), weight / np.sqrt(np.bincount(job, weight))[job]
    )
    return tree.predict_proba(variables.read(test.tested))[:, 1]


def real_log(name: str) -> list[str]:
    """On the cases of `prediction.py`."""
    test = tested(name)
    rules, rows = fit_rules(test.trained), test.tested
    lengths = [len(conditions_of(formula)) for formula in rules.formulas]
    risks = rules.risks(rows), fit_rules(test.trained, rrl=False).risks(rows), tree_risks(test, sum(lengths))
    scores = (Ranking(column(rows, "failed"), each).scores(weights(rows)) for each in risks)
    clauses = sum(length > 1 for length in lengths)
    return [name, f"{len(lengths)} / {clauses}", *(f"{auc:.3f} / {ap:.3f}" for auc, ap in scores)]


def main(*names: str) -> None:
    scorers = ["Rules", "Without RRL", "Decision tree"]
    print_table(["Log", "Rules / clauses among them", *scorers], map(real_log, names or FIXED))
    if not names:
        print_table(["Macro-F1", "RRL", "Two seeds differ", "Decision tree", "Two seeds differ"], standard_sets())


if __name__ == "__main__":
    main(*sys.argv[1:])
