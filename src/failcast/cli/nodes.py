"""`nodes`."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING

from failcast import api
from failcast.cli.commands import command
from failcast.cli.export import check_output, export
from failcast.cli.options import output_option, takes_trace
from failcast.report.terminal import label_simulated, show

if TYPE_CHECKING:
    from failcast.trace.trace import Trace


@takes_trace
@command
@output_option
def nodes(trace: Trace, output: Path | None) -> None:
    """Name the nodes on which work fails more than it does elsewhere."""
    from failcast.report.sections.nodes import sections

    check_output(output)
    study = api.nodes(trace)
    label_simulated(trace.source)
    if not (output and study.nodes):
        show(sections(trace)[0].blocks)
    if output:
        export(study.table(), output)
