"""RRL behind scikit-learn's interface."""

from collections.abc import Sequence
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.special import softmax
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils import check_random_state
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data
from threadpoolctl import threadpool_limits

from failcast.analysis.arrays import Floats
from failcast.learn.rrl.conditions import of_category, of_number, quantile_cuts
from failcast.learn.rrl.extraction import averaged
from failcast.learn.rrl.formulas import Condition
from failcast.learn.rrl.training import Training


class RRLClassifier(ClassifierMixin, BaseEstimator):  # type: ignore[misc]
    """A classifier made of weighted Boolean rules, found by gradient descent. NaN stands for an unknown value.

    `layers` gives the number of AND nodes, and of OR nodes, in each logical layer. Each column is cut at up to `cuts`
    quantiles, but for the `categorical` ones, which hold codes; or `conditions` lists the tests to build rules from.
    Training takes `steps` batches however many rows there are, and its rate falls from `learning_rate` to a tenth.

    Which rules one network finds is much a matter of chance, down to the processor's rounding. So `networks` of them
    are trained from different starts, and their rules' weights are averaged. Fewer give a shorter, less steady model.

    Once fitted, `rules_` and `bias_` are the whole model: predictions are computed from them.
    """

    def __init__(
        self,
        layers: Sequence[int] = (64,),
        *,
        cuts: int = 10,
        categorical: Sequence[int] = (),
        conditions: Sequence[Condition] | None = None,
        networks: int = 5,
        steps: int = 2000,
        batch_size: int = 32,
        learning_rate: float = 0.01,
        l2: float = 1e-4,
        temperature: float = 0.1,
        random_state: int | None = 0,
    ) -> None:
        self.layers = layers
        self.cuts = cuts
        self.categorical = categorical
        self.conditions = conditions
        self.networks = networks
        self.steps = steps
        self.batch_size = batch_size
        self.learning_rate = learning_rate
        self.l2 = l2
        self.temperature = temperature
        self.random_state = random_state

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        if min(*self.layers, self.cuts, self.networks, self.steps, self.batch_size) < 1 or not len(self.layers):
            raise ValueError("give at least one layer, and positive widths, cuts, networks, steps and batch_size")
        x, labels = validate_data(self, X, y, dtype=float, ensure_all_finite="allow-nan")
        check_classification_targets(labels)
        self.classes_, codes = np.unique(labels, return_inverse=True)
        conditions = self._conditions(x) if self.conditions is None else self.conditions
        training = Training(self.layers, self.steps, self.batch_size, self.learning_rate, self.l2, self.temperature)
        random = check_random_state(self.random_state)
        # The matrices are small: more threads only slow them, and change the order of their sums.
        with threadpool_limits(1, user_api="blas"):
            self.rules_, self.bias_ = averaged(
                [training.rules(x, codes, conditions, random) for _ in range(self.networks)]
            )
        return self

    def predict_proba(self, X: ArrayLike) -> Floats:
        check_is_fitted(self)
        x = validate_data(self, X, dtype=float, ensure_all_finite="allow-nan", reset=False)
        logits = np.tile(self.bias_, (len(x), 1))
        for rule in self.rules_:
            logits[rule.formula.holds(x)] += rule.weights
        return np.asarray(softmax(logits, axis=1))

    def predict(self, X: ArrayLike) -> NDArray[Any]:
        likeliest = self.predict_proba(X).argmax(axis=1)
        return np.asarray(self.classes_[likeliest])

    def describe(self, names: Sequence[str] | None = None) -> str:
        """The model as text: a line for each rule, with its weight for each of `classes_` and its support."""
        check_is_fitted(self)
        if names is None:
            names = getattr(self, "feature_names_in_", [f"x{column}" for column in range(self.n_features_in_)])
        rows = [(self.bias_, 1.0, "always"), *((r.weights, r.support, r.formula.text(names)) for r in self.rules_)]
        return "\n".join(
            f"{' '.join(f'{weight:+8.3f}' for weight in weights)} {support:7.1%}  {text}"
            for weights, support, text in rows
        )

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags

    def _conditions(self, x: Floats) -> list[Condition]:
        conditions = []
        for column, values in enumerate(x.T):
            if column in self.categorical:
                conditions += of_category(column, values, np.unique(values[~np.isnan(values)]).tolist())
            else:
                conditions += of_number(column, values, quantile_cuts(values, self.cuts))
        return conditions
