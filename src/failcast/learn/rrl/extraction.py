"""Reads a trained network as a list of weighted rules."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from failcast.analysis.arrays import Floats
from failcast.learn.rrl.formulas import ALWAYS, NEVER, WORDS, Condition, Formula, joined, negated
from failcast.learn.rrl.network import Network


@dataclass(frozen=True)
class WeightedRule:
    formula: Formula
    weights: tuple[float, ...]
    """What it adds to each class's logit when it holds."""
    support: float
    """The share of the training rows for which it holds."""


def extract(network: Network, conditions: Sequence[Condition], x: Floats) -> tuple[list[WeightedRule], Floats]:
    """The rules, heaviest first, and the bias. On the training rows `x` they give the network's own logits."""
    sharpness = np.exp(-network.log_temperature.astype(float))
    weights: dict[Formula, Floats] = defaultdict(lambda: np.zeros(len(network.bias)))
    for formula, row in zip(_nodes(network, conditions, x), network.head, strict=True):
        weights[formula] += row * sharpness
    bias = network.bias * sharpness + weights[ALWAYS]
    rules = [
        # Only differences between classes count, so the weights are centred.
        WeightedRule(formula, tuple((row - row.mean()).tolist()), float(formula.holds(x).mean()))
        for formula, row in weights.items()
        if formula not in (ALWAYS, NEVER)
    ]
    return _heaviest_first(rules), bias - bias.mean()


def averaged(models: Sequence[tuple[list[WeightedRule], Floats]]) -> tuple[list[WeightedRule], Floats]:
    """The rules and the bias whose logits are the mean of several models'. A rule that they share is listed once."""
    alike: dict[Formula, list[WeightedRule]] = defaultdict(list)
    for rules, _ in models:
        for rule in rules:
            alike[rule.formula].append(rule)
    merged = [
        replace(same[0], weights=tuple((np.sum([rule.weights for rule in same], axis=0) / len(models)).tolist()))
        for same in alike.values()
    ]
    return _heaviest_first(merged), np.mean([bias for _, bias in models], axis=0)


def _heaviest_first(rules: list[WeightedRule]) -> list[WeightedRule]:
    return sorted(rules, key=lambda rule: -np.ptp(rule.weights))


def _nodes(network: Network, conditions: Sequence[Condition], x: Floats) -> list[Formula]:
    """The formula of every node, in the order in which the head reads them."""
    inputs: Sequence[Formula] = conditions
    nodes: list[Formula] = []
    for layer in network.layers:
        outputs = [
            _settled(joined(word, (inputs[place] for place in np.flatnonzero(node).tolist())), x)
            for word, members in zip(WORDS, layer.members, strict=True)
            for node in members.T
        ]
        nodes += outputs
        inputs = [*outputs, *map(negated, outputs)]
    return nodes


def _settled(formula: Formula, x: Floats) -> Formula:
    truths = formula.holds(x)
    return ALWAYS if truths.all() else formula if truths.any() else NEVER
