"""Rules as blocks, and as a table to export."""

from collections.abc import Iterator
from dataclasses import asdict
from typing import Any

import pyarrow as pa

from failcast import words
from failcast.learn.rules.evaluation import Rule, RuleSet
from failcast.report.blocks import Block, Column, Table, Text
from failcast.report.forecasts import period_of, within
from failcast.trace.reading import Source

_EXPORTED = pa.schema(
    {"rule": pa.string()}
    | dict.fromkeys(("factor", "support", "failure_rate", "lift", "failures_covered"), pa.float64())
    | {"confirmed": pa.bool_()}
)
_WEAK = 0.65
_BEHIND = 0.05
_BASE = "every attempt (the base odds)"


def rule_blocks(found: RuleSet, source: Source) -> Iterator[Block]:
    if source.simulated:
        yield Text("Simulated data: these rules say nothing of any real cluster.")
    yield Text(verdict(found))
    if found.rules:
        yield rule_table(found)
        if found.scope == "attributes":
            yield Text(importance_text(found))
        yield Text(" ".join(filter(None, (method(found), source.units.note))), note=True)


def verdict(found: RuleSet) -> str:
    limited = " on job attributes alone" if found.scope == "attributes" else ""
    if not found.rules:
        return f"No rule{limited} tells failures from other attempts steadily in {period_of(found.training)}."
    count, ours = len(found.rules), found.scores.auc
    text = (
        f"{words.count(count, 'rule')}{limited} {'ranks' if count == 1 else 'rank'} later attempts by risk with AUC "
        f"{ours:.3f}, where 0.5 is chance. The full model (XGBoost) has {found.xgboost.auc:.3f}, and the best "
        f"baseline, “{found.baseline.name}”, {found.baseline.auc:.3f}."
    )
    if ours < _WEAK:
        return f"{text} These rules say little about later attempts."
    if ours < found.baseline.auc - _BEHIND:
        return f"{text} Read these rules as a description of the past, and use `failcast predict` for risks."
    return text


def rule_table(found: RuleSet, title: str = "", folded: bool = False) -> Table:
    columns = [
        Column("rule", "When, as an attempt starts"),
        Column("factor", "Factor", "factor"),
        Column("support", "Support", "share"),
        Column("failure_rate", "Fail", "share"),
        Column("lift", "Lift", "number"),
    ]
    if not all(rule.confirmed for rule in found.rules):
        columns.append(Column("confirmed", "Held up"))
    rows = [row | {"lift": row["lift"] and round(row["lift"], 2)} for row in _rows(found)]
    return Table(title, columns, rows, folded)


def importance_text(found: RuleSet) -> str:
    shares = ", ".join(f"{each.description} {each.share:.0%}" for each in found.importances)
    return f"Share of the rules' weight: {shares}." + (
        f" In no rule: {', '.join(found.unused)}." if found.unused else ""
    )


def method(found: RuleSet) -> str:
    return (
        f"To get the odds that an attempt fails {within(found.horizon)}, multiply the "
        "factors of the lines that hold; its risk is odds / (1 + odds). An unknown value is neither > nor ≤ anything. "
        f"The rules were learned from {period_of(found.training)}. The rest is measured on {period_of(found.testing)}: "
        "support is the share of attempts for which a rule holds, and lift is their failure rate over that of all. "
        "Rules show what goes with failure, which need not be its cause."
    )


def exported(found: RuleSet) -> pa.Table:
    return pa.Table.from_pylist(_rows(found), _EXPORTED)


def _rows(found: RuleSet) -> list[dict[str, Any]]:
    base = Rule(_BASE, found.base_odds, 1.0, found.failure_rate, 1.0, 1.0)
    rows = [asdict(rule) | {"rule": rule.text, "confirmed": rule.confirmed} for rule in found.rules]
    return [asdict(base) | {"rule": _BASE}, *rows]
