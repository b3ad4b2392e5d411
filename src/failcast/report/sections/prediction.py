"""Whether failures can be foreseen here, by a test on the log's later part."""

from collections.abc import Iterator
from dataclasses import replace

from failcast import words
from failcast.analysis.cost import waste
from failcast.learn.backtest import UntestableError, brief_backtest
from failcast.learn.cases import missing_input
from failcast.learn.constants import MIN_FAILURES, REACTION
from failcast.learn.evaluation import Evaluation, StageScores, evaluation
from failcast.report.blocks import Block, Chart, Column, Section, Text
from failcast.report.evaluation import LEGEND, coverage, method, tables, verdict
from failcast.report.forecasts import within
from failcast.trace.trace import Trace

_TITLE = "Can failures be foreseen?"


def sections(trace: Trace) -> list[Section]:
    failures = waste(trace).failures
    if failures and (reason := missing_input(trace)):
        return [_untested(reason)]
    if failures < MIN_FAILURES:
        reason = (
            f"the log has {words.count(failures, 'failure')}, and a test takes {MIN_FAILURES}: export a longer period"
        )
        return [_untested(reason)] if failures else []
    try:
        result = evaluation(brief_backtest(trace), threads=trace.engine.limits.threads, key=False)
    except UntestableError as error:
        return [_untested(str(error))]
    return [Section("prediction", _TITLE, tuple(_blocks(result)), headline=_headline(result), figures=result)]


def _headline(result: Evaluation) -> str | None:
    start = result.start
    if start.failures < MIN_FAILURES:
        return None
    lost, stages = len(result.stages_lost), words.count(len(result.tested_stages), "stage")
    behind = f", which leads at {lost} of {stages}" if lost else ""
    return (
        f"Prediction warns of {start.failures_warned:.0%} of all failures as they start. "
        f"Its AUC is {start.model.auc:.2f}, against {start.rival.auc:.2f} for the best baseline{behind}."
    )


def _untested(reason: str) -> Section:
    return Section("prediction", _TITLE, [Text(f"Prediction is not tested, because {reason}.", note=True)])


def _blocks(result: Evaluation) -> Iterator[Block]:
    start = result.start
    text = f"In a test on later data, {words.share(start.failures / start.cases)} of attempts "
    text += f"failed {within(result.horizon)} of their start. " if result.horizon else "that ran to their end failed. "
    if start.model.recall:
        text += (
            f"The model warned of {words.share(start.model.recall)} of those as they started, a median "
            f"{words.duration(start.lead_time)} ahead, and {words.share(start.model.precision)} of its warnings came "
            f"true. They cover {coverage(start)}. "
        )
    else:
        text += "The model warned of none of them. "
    yield Text(f"{text}{words.share(start.too_fast)} of the failures took under {words.duration(REACTION)}.")
    yield Text(verdict(result))
    if stages := result.tested_stages:
        yield _by_stage(stages)
    yield _calibration(start)
    yield from (replace(table, folded=True) for table in tables(result) if table.rows)
    yield Text(f"{method(result)} {LEGEND} `failcast evaluate` runs this test on larger samples.", note=True)


def _by_stage(stages: list[StageScores]) -> Chart:
    rows = [
        {"stage": stage.name if stage.name.isalpha() else f"after {stage.name}", "by": by, "auc": scores.auc}
        for stage in stages
        for by, scores in (("model", stage.model), ("best baseline", stage.rival))
    ]
    ahead = sum(stage.model.auc > stage.rival.auc for stage in stages)
    title = f"The model ranks attempts better than the best baseline at {ahead} of {words.count(len(stages), 'stage')}"
    x, y = Column("stage", "moment of prediction"), Column("auc", "ROC AUC (0.5 is chance, 1 is perfect)", "score")
    return Chart("bars", title, x, y, rows, "by", stacked=False)


def _calibration(start: StageScores) -> Chart:
    rows = [
        {"band": f"{words.share(band.predicted)} ({words.count(band.cases, 'attempt')})", "of": of, "share": share}
        for band in start.calibration
        for of, share in (("predicted", band.predicted), ("observed", band.observed))
    ]
    title = f"Risks miss the observed failure rate by {100 * start.calibration_error:.1f} points on average"
    x, y = Column("band", "risk at the start"), Column("share", "share that fail", "share")
    return Chart("bars", title, x, y, rows, "of", stacked=False)
