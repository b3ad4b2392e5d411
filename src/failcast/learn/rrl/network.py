"""Logical layers under a linear head, and the grafted gradient that trains them."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import accumulate, pairwise

import numpy as np

from failcast.analysis.arrays import Floats

ALPHA, BETA, GAMMA = 0.9, 3, 3
"""The shape of the smooth stand-in."""
MEAN_DECAY, SQUARE_DECAY, EPSILON = 0.9, 0.999, 1e-8
FLOOR = 1e-3
"""Stands for zero. Weights that sink further breed subnormal numbers, which make each step several times slower."""


@dataclass
class Layer:
    """AND nodes and then as many OR nodes. An input belongs to a node if its weight there is above a half."""

    weights: Floats
    """By AND or OR, by input and by node; all in [0, 1]."""

    @property
    def members(self) -> Floats:
        return (self.weights > 0.5).astype(self.weights.dtype)

    def discrete(self, inputs: Floats) -> Floats:
        ands, ors = _against(inputs) @ self.members
        return np.hstack([ands == 0, ors > 0]).astype(inputs.dtype)

    def smooth(self, inputs: Floats) -> Floats:
        """The stand-in, whose derivatives `backward` takes."""
        ands, ors = (1 + _q(_against(inputs)) @ _q(self.weights)) ** -GAMMA
        return np.hstack([ands, 1 - ors])

    def backward(self, inputs: Floats, by_output: Floats, *, to_inputs: bool) -> tuple[Floats, Floats | None]:
        """The loss's gradient by the weights and, if asked, by the inputs."""
        against = _against(inputs)
        pull, grip = _q(against), _q(self.weights)
        by_and, by_or = _halves(by_output)
        by_sum = np.array([-by_and, by_or]) * GAMMA * (1 + pull @ grip) ** -(GAMMA + 1)
        by_weights = pull.mT @ by_sum * _q_slope(self.weights)
        if not to_inputs:
            return by_weights, None
        through_and, through_or = by_sum @ grip.mT * _q_slope(against)
        return by_weights, through_or - through_and


@dataclass
class Network:
    """Later layers read the layer before and its negation. The head reads every layer, so short rules stay short."""

    layers: list[Layer]
    head: Floats
    bias: Floats
    log_temperature: Floats

    @classmethod
    def untrained(
        cls, inputs: int, widths: Sequence[int], classes: int, temperature: float, random: np.random.RandomState
    ) -> Network:
        fans = [inputs, *(4 * width for width in widths[:-1])]
        layers = [
            Layer(random.uniform(0, 0.5, (2, fan, width)).astype(np.float32))
            for fan, width in zip(fans, widths, strict=True)
        ]
        nodes = 2 * sum(widths)
        head = random.uniform(-1, 1, (nodes, classes)) / np.sqrt(nodes)
        rest = (head, np.zeros(classes), np.log([temperature]))
        return cls(layers, *(array.astype(np.float32) for array in rest))

    @property
    def parameters(self) -> list[Floats]:
        return [*(layer.weights for layer in self.layers), self.head, self.bias, self.log_temperature]

    def forward(self, truths: Floats, *, smooth: bool = False) -> tuple[list[Floats], Floats]:
        """What each layer reads, and what all the nodes say."""
        inputs, outputs = [truths], []
        for layer in self.layers:
            outputs.append(layer.smooth(inputs[-1]) if smooth else layer.discrete(inputs[-1]))
            inputs.append(np.hstack([outputs[-1], 1 - outputs[-1]]))
        return inputs[:-1], np.hstack(outputs)

    def gradients(
        self, truths: Floats, classes: Floats, l2: float, *, smooth: bool = False
    ) -> tuple[float, list[Floats]]:
        """The loss on rows with one-hot `classes`, and its gradient by each of the `parameters`.

        Grafting is the default: discrete outputs go forward, and the stand-in's derivatives come back.
        With `smooth` the stand-in goes forward too, and the gradient is exact, which is how it is checked.
        """
        inputs, nodes = self.forward(truths, smooth=smooth)
        sharpness = np.exp(-self.log_temperature)
        logits = (nodes @ self.head + self.bias) * sharpness
        shifted = logits - logits.max(axis=1, keepdims=True)
        log_chances = shifted - np.log(np.exp(shifted).sum(axis=1, keepdims=True))
        by_logits = (np.exp(log_chances) - classes) / len(truths)
        by_scores = by_logits * sharpness
        by_weights = [*self._through_layers(inputs, by_scores @ self.head.T), nodes.T @ by_scores]

        weights = self.parameters[:-2]
        loss = -np.vdot(classes, log_chances) / len(truths) + l2 * sum(np.vdot(each, each) for each in weights)
        return float(loss), [
            *(gradient + 2 * l2 * each for gradient, each in zip(by_weights, weights, strict=True)),
            by_scores.sum(axis=0),
            -np.atleast_1d(np.vdot(by_logits, logits)),
        ]

    def _through_layers(self, inputs: Sequence[Floats], by_nodes: Floats) -> list[Floats]:
        edges = accumulate((2 * layer.weights.shape[2] for layer in self.layers), initial=0)
        by_outputs = [by_nodes[:, first:last] for first, last in pairwise(edges)]
        gradients: list[Floats] = []
        for depth, layer in reversed(list(enumerate(self.layers))):
            by_weights, by_inputs = layer.backward(inputs[depth], by_outputs[depth], to_inputs=depth > 0)
            gradients.insert(0, by_weights)
            if by_inputs is not None:
                plain, negated = _halves(by_inputs)
                by_outputs[depth - 1] = by_outputs[depth - 1] + plain - negated
        return gradients


def _halves(values: Floats) -> tuple[Floats, Floats]:
    """`np.hsplit` takes longer than the arithmetic of a batch."""
    middle = values.shape[1] // 2
    return values[:, :middle], values[:, middle:]


def _against(inputs: Floats) -> Floats:
    """A false input spoils an AND, and a true one settles an OR."""
    return np.array([1 - inputs, inputs])


def _q(values: Floats) -> Floats:
    power = _power(ALPHA * values, BETA)
    return power / (1 - power)


def _q_slope(values: Floats) -> Floats:
    scaled = ALPHA * values
    power = _power(scaled, BETA - 1)
    return np.asarray(ALPHA * BETA * power / np.square(1 - power * scaled))


def _power(values: Floats, exponent: int) -> Floats:
    """Much faster than `**` for small exponents."""
    return values if exponent == 1 else values * _power(values, exponent - 1)


def train(network: Network, batches: Iterable[tuple[Floats, Floats]], rates: Iterable[float], l2: float) -> None:
    """Adam, with the logical weights kept in [0, 1]: a step for each batch of truths and one-hot classes."""
    parameters = network.parameters
    means, squares = ([np.zeros_like(parameter) for parameter in parameters] for _ in range(2))
    for step, ((truths, classes), rate) in enumerate(zip(batches, rates, strict=True), start=1):
        _, gradients = network.gradients(truths, classes, l2)
        unbiased_rate = rate * (1 - SQUARE_DECAY**step) ** 0.5 / (1 - MEAN_DECAY**step)
        for parameter, gradient, mean, square in zip(parameters, gradients, means, squares, strict=True):
            mean += (1 - MEAN_DECAY) * (gradient - mean)
            square += (1 - SQUARE_DECAY) * (gradient * gradient - square)
            parameter -= unbiased_rate * mean / (np.sqrt(square) + EPSILON)
        for layer in network.layers:
            np.clip(layer.weights, FLOOR, 1, out=layer.weights)
