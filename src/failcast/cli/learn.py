"""`train`, `predict`, `evaluate` and `rules`."""

from __future__ import annotations

from pathlib import Path
from typing import Any

from failcast import api, defaults
from failcast.cli.commands import command, flag, heavy_command, option
from failcast.cli.export import check_output, export
from failcast.cli.options import output_option, takes_source
from failcast.engine.files import check_writable
from failcast.errors import FailcastError
from failcast.report.terminal import say, show

_split_option = option("--split", "TIME", "Train before this and test after. Default: 70% of the way in.")
_horizon_option = option(
    "--horizon", "DURATION", "How far ahead a risk looks, such as 1h. Default: one that suits the log."
)


@takes_source
@command
@option("--output -o", "MODEL", "The file to write.", type=Path, required=True)
@option("--until", "TIME", "Use only what was known at this time.")
@_horizon_option
@flag("--shareable", "Leave out what the policies learn, which names users and jobs.")
def train(source: dict[str, Any], output: Path, until: str | None, horizon: str | None, shareable: bool) -> None:
    """Learn which attempts fail, and what the policies need to know."""
    from failcast.report.forecasts import model_blocks

    if output.is_dir():
        raise FailcastError(f"{output} is a folder: name a file for the model, such as model.json")
    check_writable(output.parent)
    with api.load(**source) as trace:
        show(model_blocks(api.train(trace, until, horizon, output, shareable=shareable)))
    say(f"Wrote the model to {output}")


@takes_source
@command
@option("--model", "MODEL", "A file that `train` wrote.", type=Path, required=True)
@option("--since", "TIME", "Score every attempt started since, not the unfinished ones.")
@option("--stage", "STAGE", "Score as of submit, start, or a time run such as 5m. Default: now, or start with --since.")
@flag("--reasons/--no-reasons", "Give each risk its reasons, which takes longer.", default=True)
@output_option
def predict(
    source: dict[str, Any], model: Path, since: str | None, stage: str | None, reasons: bool, output: Path | None
) -> None:
    """Score attempts by their risk of failing, with reasons."""
    from failcast.learn.model import load_model
    from failcast.learn.scoring import forecast
    from failcast.report.features import describe_reasons
    from failcast.report.forecasts import prediction_blocks

    check_output(output)
    trained, explain = load_model(model), describe_reasons if reasons else None
    with api.load(**source) as trace, forecast(trace, trained, since, stage, explain) as scores:
        show(prediction_blocks(scores, trained, since, listed=not output))
        if output:
            export(scores.stream(), output)


@takes_source
@heavy_command
@_split_option
@_horizon_option
@option("--protocol", "NAME", "time, or random for the papers' kind of figure, which leaks.", default=defaults.PROTOCOL)
@output_option
def evaluate(
    source: dict[str, Any], split: str | None, horizon: str | None, protocol: str, output: Path | None
) -> None:
    """Test the predictor on the log's later part, against baselines."""
    from failcast.report.evaluation import evaluation_blocks, score_table

    check_output(output)
    with api.load(**source) as trace:
        result = api.evaluate(trace, split, horizon, protocol)
        show(evaluation_blocks(result, trace.source.simulated))
    if output:
        export(score_table(result), output)


@takes_source
@command
@_split_option
@_horizon_option
@option(
    "--features",
    "NAME",
    "all, or attributes: only a job's queue, class, priority and requests.",
    default=defaults.RULE_FEATURES,
)
@option("--most", "N", "The most rules to learn.", default=defaults.MOST_RULES)
@output_option
def rules(
    source: dict[str, Any], split: str | None, horizon: str | None, features: str, most: int, output: Path | None
) -> None:
    """Learn a few readable rules that say which attempts fail."""
    from failcast.report.rules import exported, rule_blocks

    check_output(output)
    with api.load(**source) as trace:
        found = api.rules(trace, split, horizon, features, most)
        show(rule_blocks(found, trace.source))
    if output:
        export(exported(found), output)
