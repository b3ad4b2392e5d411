"""Boosted trees in XGBoost's JSON. A few rows are walked down them here, in less time than importing XGBoost takes."""

from __future__ import annotations

import json
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import numpy.typing as npt

from failcast.analysis.arrays import Floats

if TYPE_CHECKING:
    from xgboost import Booster

FEW_ROWS = 8
Singles = npt.NDArray[np.float32]


@dataclass(frozen=True)
class Trees:
    text: str

    def risks(self, inputs: Singles, margin: Floats | None) -> Floats:
        """`margin` is the log-odds from which the trees start."""
        if len(inputs) > FEW_ROWS:
            odds = self._booster.inplace_predict(inputs, base_margin=margin, predict_type="margin")
        else:
            starts = np.full(len(inputs), self._usual_odds) if margin is None else margin
            # XGBoost adds the leaves up in this order and precision.
            terms = [[start, *self._leaves(row)] for start, row in zip(starts, inputs, strict=True)]
            odds = np.array(terms, np.float32).cumsum(axis=1)[:, -1]
        return (1 / (1 + np.exp(-odds.astype(np.float64)).astype(np.float32))).astype(np.float64)

    def contributions(self, inputs: Singles, rough: bool) -> Singles:
        """SHAP values, or their quick approximation. The last column is the bias."""
        from xgboost import DMatrix

        return self._booster.predict(DMatrix(inputs, nthread=1), pred_contribs=True, approx_contribs=rough)

    @cached_property
    def _booster(self) -> Booster:
        from xgboost import Booster

        return Booster({"nthread": 1}, model_file=bytearray(self.text.encode()))

    @cached_property
    def _learner(self) -> Any:
        return json.loads(self.text)["learner"]

    @property
    def _usual_odds(self) -> float:
        rate = np.float32(self._learner["learner_model_param"]["base_score"].strip("[]"))
        return -float(np.log(np.float64(1 / rate - 1)))

    def _leaves(self, row: Singles) -> list[float]:
        leaves = []
        for tree in self._learner["gradient_booster"]["model"]["trees"]:
            node, values = 0, tree["split_conditions"]
            while tree["left_children"][node] >= 0:
                value = row[tree["split_indices"][node]]
                left = tree["default_left"][node] if value != value else value < np.float32(values[node])
                node = tree["left_children" if left else "right_children"][node]
            leaves.append(values[node])
        return leaves
