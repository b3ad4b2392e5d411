import re
from functools import partial

import numpy as np
import pyarrow as pa
import pytest

import failcast
import support
from failcast import words
from failcast.learn.backtest import backtest
from failcast.learn.catalogue import CATALOGUE
from failcast.learn.constants import RULE_ROWS
from failcast.learn.features import column
from failcast.learn.metrics import Ranking
from failcast.learn.rules.evaluation import rule_set
from failcast.learn.rules.model import fit_rules
from failcast.learn.rules.variables import Variables
from failcast.report.blocks import Table, Text
from failcast.report.features import describe_rule
from failcast.report.rules import rule_blocks, rule_table
from failcast.report.sections.rules import sections
from failcast.trace.reading import Units
from support import at, record, trace_from

NAMES = {feature.description: name for name, feature in CATALOGUE.items()}
NAMES |= {"queue": "queue", "QOS": "qos"}
describe = partial(describe_rule, units=Units())


def reads_true(text, rows):
    """Follows a printed rule as a person would, with no help from the model."""
    for word, join in ((" OR ", np.any), (" AND ", np.all)):
        if word in text:
            return join([reads_true(part, rows) for part in text.split(word)], axis=0)
    if text in NAMES:
        return column(rows, NAMES[text]) == 1
    if match := re.fullmatch(r"not \((.*)\)", text):
        return ~reads_true(match[1], rows)
    if match := re.fullmatch(r"(.*) is (un)?known", text):
        return np.isnan(column(rows, NAMES[match[1]])) == bool(match[2])
    if match := re.fullmatch(r"(.*) is (not )?“(.*)”", text):
        return (column(rows, NAMES[match[1]]) == match[3]) != bool(match[2])
    subject, sign, digits, unit = re.fullmatch(r"(.*) ([>≤]) (-?[\d,.]+)(.*)", text).groups()
    bound = float(digits.replace(",", "")) * {"%": 0.01, " s": 1, " min": 60, " h": 3600, " d": 86400}.get(unit, 1)
    return (np.greater if sign == ">" else np.less_equal)(column(rows, NAMES[subject]), np.float32(bound))


def printed_risks(found, rows):
    table = rule_table(found)
    (_, base), *lines = [[each.spell(row[each.field]) for each in table.columns[:2]] for row in table.rows]
    odds = np.full(len(rows), float(base.replace(",", "")))
    for text, factor in lines:
        odds[reads_true(text, rows)] *= float(factor.replace(",", ""))
    return odds / (1 + odds)


def cluster(chance, jobs=3000):
    """A job a minute, each failing with a chance that depends on its place, queue and memory."""
    random = np.random.RandomState(0)
    for job in range(jobs):
        asked = {"queue": str(random.choice(["gpu", "cpu", "big"])), "memory": float(random.choice([2, 4, 16, 64]))}
        outcome = "failed" if random.uniform() < chance(job, **asked) else "finished"
        noise = {"user": f"u{random.randint(9)}", "priority": int(random.randint(5))}
        yield record(job, outcome, 60 * job, 60 * job + 30, **asked, **noise)


@pytest.fixture(scope="module")
def planted():
    with trace_from(list(cluster(lambda _, queue, memory: 0.8 if queue == "gpu" and memory <= 4 else 0.05))) as trace:
        yield trace


@pytest.fixture(scope="module")
def atlas_test(atlas):
    return backtest(atlas, words.parse_time("2007-05-27T14:34:37Z"), 86400, RULE_ROWS)


def test_a_planted_rule_is_found_and_measured_on_later_data(planted):
    found = failcast.rules(planted, split=at(120_000), horizon="10m", features="attributes")
    [rule] = found.rules
    assert rule.text == "queue is “gpu” AND memory requested ≤ 4 GiB"
    [later] = support.sql(
        planted,
        f"""
        select avg(holds::int) as support, avg(failed::int) filter (holds) as rate, avg(failed::int) as usual
        from (select queue = 'gpu' and memory <= 4 as holds, outcome = 'failed' as failed from attempts
              where started_at >= '{found.testing.start}' and started_at + interval 10 minute <= '{found.testing.end}')
    """,
    )
    assert (rule.support, rule.failure_rate, found.failure_rate) == pytest.approx(list(later.values()))
    assert rule.lift == pytest.approx(later["rate"] / later["usual"])
    assert rule.confirmed
    assert {each.name: each.share for each in found.importances} == {"queue": 0.5, "memory": 0.5}
    assert "priority" in found.unused
    assert "scheduling class" not in found.unused


def test_later_outcomes_change_no_rule_and_a_rule_that_lapses_is_marked(planted):
    def lapsing(job, queue, memory):
        return 0.05 if (queue == "gpu" and memory <= 4) == (job >= 2000) else 0.8

    with trace_from(list(cluster(lapsing))) as trace:
        lasting, lapsed = (failcast.rules(each, at(120_000), "10m", "attributes") for each in (planted, trace))
    assert [(rule.text, rule.factor) for rule in lapsed.rules] == [(rule.text, rule.factor) for rule in lasting.rules]
    assert not lapsed.rules[0].confirmed
    assert rule_table(lapsed).columns[-1].label == "Held up"
    assert rule_table(lapsed).columns[1].spell(0.0053) == "0.0053"
    assert lapsed.scores.auc < 0.5 < lasting.scores.auc


def test_chance_makes_no_rules():
    with trace_from(list(cluster(lambda *_, **__: 0.2))) as trace:
        found = failcast.rules(trace)
    assert found.rules == ()
    assert [type(block) for block in rule_blocks(found, support.SOURCE)] == [Text]


@pytest.mark.parametrize("scope", ["all", "attributes"])
def test_the_printed_rules_give_the_models_risks(atlas_test, scope):
    found, rows = rule_set(atlas_test, describe, scope), atlas_test.tested
    risks = fit_rules(atlas_test.trained, scope).risks(rows)
    assert len(np.unique(risks)) > 2
    assert printed_risks(found, rows) == pytest.approx(risks, rel=1e-12)
    assert Ranking(column(rows, "failed"), risks).scores(column(rows, "weight"))[0] == found.scores.auc


@pytest.mark.parametrize("scale", [1e-6, 0.37, 1, 1234.5, 1e7])
def test_every_possible_condition_prints_exactly(scale):
    random = np.random.RandomState(0)
    values = np.float32([*scale * random.lognormal(0, 2, 150), *np.arange(50) / 10, *range(0, 600, 10), np.nan])
    columns = {name: values % 2 // 1 if each.unit == "flag" else values for name, each in CATALOGUE.items()}
    texts = {name: random.choice(["a", "b c", None], len(values)) for name in NAMES.values() if name not in CATALOGUE}
    rows = pa.table(columns | texts | {"failed": values > 1})
    variables = Variables.of(rows, "all")
    x = variables.read(rows)
    for test in variables.tests(x):
        for side in (test, test.opposite):
            assert (reads_true(describe(side, variables), rows) == side.holds(x)).all(), describe(side, variables)


def test_on_atlas_a_few_short_rules_come_close_to_xgboost(atlas_test):
    found = rule_set(atlas_test, describe)
    assert len(found.rules) <= 15
    assert all(len(re.split(" AND | OR ", rule.text)) <= 3 for rule in found.rules)
    assert found.scores.auc >= found.xgboost.auc - 0.04
    assert found.scores.auc > found.baseline.auc


def test_the_report_has_both_kinds_of_rules(planted):
    [section] = sections(planted)
    tables = [block for block in section.blocks if isinstance(block, Table)]
    assert [table.folded for table in tables] == [False, True]
    assert all("queue is “gpu”" in table.rows[1]["rule"] for table in tables)


def test_too_few_failures_are_refused_and_the_report_says_why():
    with trace_from(list(cluster(lambda job, **_: job > 260, jobs=300))) as trace:
        with pytest.raises(failcast.FailcastError, match="export a longer period"):
            failcast.rules(trace)
        [section] = sections(trace)
    assert section.figures is None
    assert [block.note for block in section.blocks] == [True]


@pytest.mark.parametrize(
    ("options", "complaint"),
    [({"features": "some"}, "some is unknown"), ({"most": 0}, "--most"), ({"split": "2001-01-01"}, "--split")],
)
def test_bad_options_are_refused(planted, options, complaint):
    with pytest.raises(failcast.FailcastError, match=complaint):
        failcast.rules(planted, **options)
