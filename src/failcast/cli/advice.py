"""`explain` and `scheduling`."""

from __future__ import annotations

import os
from pathlib import Path
from typing import TYPE_CHECKING, Any

from failcast import api
from failcast.cli.commands import command, option
from failcast.cli.export import check_output, export
from failcast.cli.options import output_option, takes_source, takes_trace
from failcast.config import Config
from failcast.errors import FailcastError
from failcast.report.terminal import label_simulated, show

if TYPE_CHECKING:
    from failcast.trace.trace import Trace

NAME_A_JOB = "name one job, as in `failcast explain 4812949`, or a log and a job in it, with --job"


@takes_source
@command
@option("--job", "ID", "A job in SOURCE, such as 12345, or a task, such as 12345_7.")
def explain(loading: dict[str, Any], config: Config, job: str | None) -> None:
    """Say why a job failed and what to change.

    `failcast explain 4812949` asks the scheduler here, and reads the job's output. On Kubernetes, name a pod or a Job.

    `failcast explain SOURCE --job 4812949` tells its whole story from a log, in text fit for a ticket.
    """
    if job is not None:
        with api.load(**loading) as trace:
            show(api.explain(trace, job).blocks)
        return
    from failcast.sources.asking import is_scheduler
    from failcast.store.manifest import is_store

    name, *others = loading["source"]
    is_log = name == "-" or is_scheduler(name) or os.path.isfile(name) or is_store(Path(name))  # noqa: PTH113
    if others or (is_log and not name.isdigit()):
        raise FailcastError(
            f"{NAME_A_JOB}. For a job's output use `failcast diagnose`, and for a script `failcast check`"
        )
    show(api.explain(name, patterns=config.patterns, read_output=config.read_output).blocks)


explain.no_args_is_help = True


@takes_trace
@command
@output_option
def scheduling(trace: Trace, output: Path | None) -> None:
    """Set run time and rescheduling against machine shape, constraints and priority."""
    from failcast.report.sections.scheduling import sections

    check_output(output)
    table = api.scheduling(trace).table()
    label_simulated(trace.source)
    if not (output and len(table)):
        show(sections(trace)[0].blocks)
    if output:
        export(table, output)
