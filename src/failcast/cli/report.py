"""`report` and `demo`."""

from __future__ import annotations

import shlex
from datetime import timedelta
from pathlib import Path
from typing import TYPE_CHECKING, Any

from failcast import api
from failcast.cli.commands import command, flag, option
from failcast.cli.options import takes_source
from failcast.config import Config
from failcast.engine.files import check_writable
from failcast.report.terminal import say

if TYPE_CHECKING:
    from failcast.report.assembly import Report


_folder_option = option("--output -o", "DIR", "For report.html and report.json.", type=Path, default="failcast-report")
MOST_NAMED = 5
HINDSIGHT = timedelta(days=14)
"""A scheduler is asked this far past `--until`, to learn how the jobs that were running then ended."""


@takes_source
@command
@_folder_option
@option("--since", "TIME", "The period's start: a time, or 7d ago.")
@option("--until", "TIME", "The period's end: a time, or 1d ago.")
@option("--user", "NAME", "Only this user's work.")
@option("--account", "NAME", "Only this account's work.")
@option("--queue", "NAME", "Only this queue's work.")
@flag("--anonymise --anonymize", "Hide users, accounts and job names.")
def report(
    loading: dict[str, Any],
    config: Config,
    output: Path,
    since: str | None,
    until: str | None,
    anonymise: bool,
    **chosen: Any,
) -> None:
    """Show what failures cost, why they happen and what to do."""
    check_writable(output)
    zone = loading["timezone"]
    since, until = ask_around(loading, since, until)
    with api.load(**loading) as trace:
        site: dict[str, Any] = {"prices": config.prices, "timezone": zone, "log_name": _log_name(loading, config)}
        _deliver(api.build_report(trace, since, until, anonymise, **chosen, **site), output)


def ask_around(loading: dict[str, Any], since: str | None, until: str | None) -> tuple[str | None, str | None]:
    """Has a scheduler asked for more than the period, which is returned as times."""
    from failcast.sources import asking

    if any(map(asking.is_scheduler, loading["source"])):
        period = asking.period(since, until)
        since, until = since and period.since.isoformat(), until and period.until.isoformat()
        # The period before is asked for too, to compare with.
        loading["since"] = period.since - (period.until - period.since) if since else until and period.since
        loading["until"] = until and period.until + HINDSIGHT
    return since, until


@command
@_folder_option
def demo(output: Path) -> None:
    """Run the report on a simulated GPU cluster."""
    from failcast.report.assembly import build_report
    from failcast.simulator.demo import simulate

    check_writable(output)
    with simulate() as trace:
        _deliver(build_report(trace), output)


def _log_name(loading: dict[str, Any], config: Config) -> str:
    """The arguments with which another command would read the same log."""
    from failcast.report.problems import SOME_LOG

    sources = loading["source"]
    if len(sources) > MOST_NAMED or any(name == "-" or name.startswith("/dev/") for name in sources):
        return SOME_LOG
    options = {
        "--format": loading["format"],
        "--columns": ",".join(loading["columns"] or ()),
        "--map": ",".join(map("=".join, loading["mapping"].items())),
        "--timezone": loading["timezone"] != config.timezone and loading["timezone"],
    }
    return shlex.join([*sources, *(part for pair in options.items() if pair[1] for part in pair)])


def _deliver(report: Report, folder: Path) -> None:
    from failcast.report.summary import print_summary
    from failcast.report.writing import write_report

    page = write_report(report, folder)
    print_summary(report)
    say(f"Full report, with the evidence and a message for each owner: {page}")
