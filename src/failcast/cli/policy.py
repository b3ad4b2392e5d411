"""`loops` and `replay`."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING

from failcast import api, defaults, words
from failcast.cli.commands import command, option
from failcast.cli.export import check_output, export
from failcast.cli.options import output_option, takes_trace
from failcast.report.blocks import Text
from failcast.report.terminal import headline, paragraph, say, show

if TYPE_CHECKING:
    from failcast.trace.trace import Trace


_model_option = option("--model", "MODEL", "From `train`, on an earlier period.", type=Path)


@takes_trace
@command
@_model_option
@option("--top", "N", "How many loops to print.", default=10)
@option(
    "--killer-failures", "N", "The failures that make a killer, for the scores alone.", default=defaults.KILLER_FAILURES
)
@output_option
def loops(trace: Trace, model: Path | None, top: int, killer_failures: int, output: Path | None) -> None:
    """Find crash loops, as they would have been recognised live.

    -o writes a row for each alarmed task.
    """
    from failcast.analysis.cost import unit
    from failcast.policy.loops.search import lacking
    from failcast.report import loops
    from failcast.report.exit_codes import with_readings

    check_output(output)
    if (lack := lacking(trace)) and not output:
        paragraph(words.sentence(lack))
        return
    found = api.loops(trace, model, killer_failures, top)
    headline(trace.source, loops.summary(found.totals, unit(trace)))
    for n, loop in enumerate(found.incidents, 1):
        say("")
        paragraph(with_readings(trace, loops.story(trace, loop)), f"{n:2}. ")
    if more := found.totals.incidents - len(found.incidents):
        say("")
        paragraph(f"And {more:,} more: raise --top, or write every alarm with -o FILE.")
    scores = loops.score_table(found, ("loops", "cap:1", "cap:2", "cap:3", "never"))
    if scores.rows:
        say("")
        show([scores, Text(loops.SCORE_NOTE, note=True)])
    if found.hindsight:
        paragraph(loops.HINDSIGHT)
    if output:
        export(found.listing.stream(), output)


@takes_trace
@command
@option("--policy", "NAME", "cap:N, backoff, loops, clone or auto.", default=defaults.POLICY)
@_model_option
@option("--since", "TIME", "When the policy begins to act.")
@option("--budget", "SHARE", "The compute that clones may add.", default=f"{defaults.CLONE_BUDGET:.0%}")
@option("--decisions", "FILE", "Write every decision.", type=Path)
@output_option
def replay(
    trace: Trace,
    policy: str,
    model: Path | None,
    since: str | None,
    budget: str,
    decisions: Path | None,
    output: Path | None,
) -> None:
    """Price a policy on the log's history: what it saves, and what good work it stops.

    -o writes the totals.
    """
    from failcast.policy.loops.search import lacking
    from failcast.report import replay as wording

    check_output(output)
    check_output(decisions)
    if (lack := lacking(trace)) and not (output or decisions):
        paragraph(words.sentence(lack))
        return
    done = api.replay(trace, policy, model, since, budget)
    headline(trace.source, wording.title(done))
    show(wording.blocks(done, trace.source))
    if decisions:
        export(done.listing.stream(), decisions)
    if output:
        export(done.totals, output)
