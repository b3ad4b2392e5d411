"""`reproduce`."""

from __future__ import annotations

from itertools import groupby
from pathlib import Path
from typing import TYPE_CHECKING

from failcast import api
from failcast.cli.commands import heavy_command, option
from failcast.cli.export import check_output, export
from failcast.cli.options import output_option, takes_trace
from failcast.report.terminal import label_simulated, paragraph, say

if TYPE_CHECKING:
    from failcast.trace.trace import Trace


@takes_trace
@heavy_command
@output_option
@option("--paper", "A|B|C", "Test this paper only; may be repeated.", multiple=True)
def reproduce(trace: Trace, output: Path | None, paper: tuple[str, ...]) -> None:
    """Set the claims of three papers on Google's traces beside what this trace shows."""
    from failcast.papers import PAPERS

    check_output(output)
    found = api.reproduce(trace, paper or PAPERS)
    label_simulated(trace.source)
    if output:
        export(found.table(), output)
        return
    for letter, rulings in groupby(found.rulings, key=lambda ruling: ruling.number[0]):
        paragraph(PAPERS[letter].title, f"Paper {letter}: ", style="bold underline")
        for ruling in rulings:
            say("")
            paragraph(ruling.claim, f"{ruling.number:4}", style="bold")
            lines = {
                "Paper": ruling.paper_figure,
                "Its method": ruling.apparent_method,
                "Sound method": ruling.sound_method,
                "Verdict": ": ".join(filter(None, (ruling.verdict, ruling.missing))),
            }
            for label, text in lines.items():
                if text:
                    paragraph(text, f"    {label:14}")
            paragraph(f"{ruling.trace}; {ruling.relation}", f"    {'On':14}", style="dim")
        say("")
    paragraph("The papers' methods are inferred from their abstracts. Verdicts rest on the sound ones.", style="dim")
