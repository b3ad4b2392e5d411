"""Boolean formulas over the columns of a matrix, in which NaN stands for unknown."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from failcast.analysis.arrays import Flags, Floats

Operator = Literal[">", "<=", "==", "!=", "known", "unknown"]
Word = Literal["and", "or"]
WORDS: tuple[Word, Word] = ("and", "or")
_PAIRS: dict[Operator, Operator] = {">": "<=", "==": "!=", "known": "unknown"}
_OPPOSITES = _PAIRS | {second: first for first, second in _PAIRS.items()}


@dataclass(frozen=True)
class Condition:
    """A test of one column. An unknown value passes `unknown` and `!=`, and no other."""

    column: int
    operator: Operator
    value: float = 0.0

    def holds(self, x: Floats) -> Flags:
        values = x[:, self.column]
        if self.operator in ("known", "unknown"):
            return np.asarray(np.isnan(values) == (self.operator == "unknown"))
        compare = {">": np.greater, "<=": np.less_equal, "==": np.equal, "!=": np.not_equal}[self.operator]
        return np.asarray(compare(values, self.value))

    @property
    def opposite(self) -> Condition:
        """The other side of the test. Neither side of a bound passes an unknown value."""
        return replace(self, operator=_OPPOSITES[self.operator])

    def implies(self, other: Condition) -> bool:
        if self.column != other.column:
            return False
        match self.operator, other.operator:
            case ">", ">":
                return self.value >= other.value
            case "<=", "<=":
                return self.value <= other.value
            case "==", "!=":
                return self.value != other.value
            case (">" | "<=" | "==", "known") | ("unknown", "!="):
                return True
        return self == other

    def text(self, names: Sequence[str]) -> str:
        test = f"is {self.operator}" if self.operator in ("known", "unknown") else f"{self.operator} {self.value:.15g}"
        return f"{names[self.column]} {test}"


@dataclass(frozen=True)
class Not:
    part: Formula

    def holds(self, x: Floats) -> Flags:
        return ~self.part.holds(x)

    def text(self, names: Sequence[str]) -> str:
        return f"not ({self.part.text(names)})"


@dataclass(frozen=True)
class Clause:
    """An empty `and` always holds, and an empty `or` never does."""

    word: Word
    parts: tuple[Formula, ...]

    def holds(self, x: Floats) -> Flags:
        truths = np.array([part.holds(x) for part in self.parts], dtype=bool).reshape(len(self.parts), len(x))
        return np.asarray(truths.all(axis=0) if self.word == "and" else truths.any(axis=0))

    def text(self, names: Sequence[str]) -> str:
        texts = (f"({part.text(names)})" if isinstance(part, Clause) else part.text(names) for part in self.parts)
        return f" {self.word} ".join(texts)


Formula = Condition | Not | Clause
ALWAYS, NEVER = Clause("and", ()), Clause("or", ())


def negated(formula: Formula) -> Formula:
    if isinstance(formula, Not):
        return formula.part
    return NEVER if formula == ALWAYS else ALWAYS if formula == NEVER else Not(formula)


def joined(word: Word, parts: Iterable[Formula]) -> Formula:
    """The clause in its simplest spelling: flat, in a fixed order, and with one bound each way on a column."""
    flat = {
        inner for part in parts for inner in (part.parts if isinstance(part, Clause) and part.word == word else (part,))
    }
    if (decisive := NEVER if word == "and" else ALWAYS) in flat:
        return decisive
    conditions = [part for part in flat if isinstance(part, Condition)]
    for strong in conditions:
        for weak in conditions:
            if strong != weak and strong.implies(weak):
                flat.discard(weak if word == "and" else strong)
    kept = sorted(flat, key=_order)
    return kept[0] if len(kept) == 1 else Clause(word, tuple(kept))


def conditions_of(formula: Formula) -> list[Condition]:
    if isinstance(formula, Condition):
        return [formula]
    parts = (formula.part,) if isinstance(formula, Not) else formula.parts
    return [condition for part in parts for condition in conditions_of(part)]


def _order(formula: Formula) -> tuple[float, float, str]:
    return (
        (formula.column, formula.value, formula.operator)
        if isinstance(formula, Condition)
        else (np.inf, 0, repr(formula))
    )
