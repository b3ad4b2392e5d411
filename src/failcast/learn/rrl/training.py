"""From labelled rows to weighted rules, by way of one network."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from failcast.analysis.arrays import Floats
from failcast.learn.rrl.conditions import binarised
from failcast.learn.rrl.extraction import WeightedRule, extract
from failcast.learn.rrl.formulas import Condition
from failcast.learn.rrl.network import Network, train


@dataclass(frozen=True)
class Training:
    """`RRLClassifier` explains these."""

    layers: Sequence[int]
    steps: int
    batch_size: int
    learning_rate: float
    l2: float
    temperature: float

    def rules(
        self, x: Floats, codes: NDArray[np.intp], conditions: Sequence[Condition], random: np.random.RandomState
    ) -> tuple[list[WeightedRule], Floats]:
        """The rules, heaviest first, and the bias. `codes` number the rows' classes from 0."""
        truths, classes = binarised(x, conditions), np.eye(codes.max() + 1, dtype=np.float32)[codes]
        network = Network.untrained(truths.shape[1], self.layers, classes.shape[1], self.temperature, random)
        picks = (random.randint(len(truths), size=self.batch_size) for _ in range(self.steps))
        rates = np.geomspace(self.learning_rate, self.learning_rate / 10, self.steps).tolist()
        train(network, ((truths[rows], classes[rows]) for rows in picks), rates, self.l2)
        return extract(network, conditions, x)
