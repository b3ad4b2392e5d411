"""A report as one self-contained page."""

from importlib.metadata import version

from failcast import words
from failcast.report import charts, first_screen
from failcast.report.assembly import Report
from failcast.report.markup import environment
from failcast.report.tabs import problem_page, tabs
from failcast.report.vega import chart_library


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
            vega=chart_library(),
            version=version("failcast"),
        )
