"""A report as one self-contained page."""

import functools
import os
from contextlib import suppress
from importlib.metadata import version
from pathlib import Path

import vl_convert

from failcast import words
from failcast.engine.files import make_folder, write_atomically
from failcast.errors import FailcastError
from failcast.report import charts, first_screen
from failcast.report.assembly import Report
from failcast.report.markup import environment
from failcast.report.tabs import problem_page, tabs


def to_html(report: Report) -> str:
    overview = report.overview
    with words.in_zone(report.timezone):
        top = first_screen.problem_table(report, first_screen.top_problems(report), "Top problems")
        template = environment().get_template("report.html")
        return template.render(
            report=report,
            heading=first_screen.heading(report),
            losses=list(first_screen.tiles(overview)),
            others=list(first_screen.side_tiles(overview)),
            first_screen=[*first_screen.loss_chart(report), *first_screen.unfinished(report), top],
            ranking=first_screen.ranking(overview),
            tabs=tabs(report),
            problems=[problem_page(report, problem) for problem in overview.problems],
            zone=words.zone(),
            chart_config=charts.CONFIG,
            vega=_vega(),
            version=version("failcast"),
        )


@functools.cache
def _vega() -> str:
    """Bundling the library takes two seconds, so the result is kept in the user's cache, if that can be written."""
    cache = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")  # noqa: PTH111 (it never raises)
    kept = Path(cache, "failcast", f"vega-{version('vl-convert-python')}.js")
    with suppress(OSError):
        return kept.read_text(encoding="utf-8")
    script = vl_convert.javascript_bundle("window.vegaEmbed = vegaEmbed;").replace("</script", r"<\/script")
    if kept.is_absolute():
        with suppress(FailcastError):
            make_folder(kept.parent)
            write_atomically(kept, script.encode())
    return script
