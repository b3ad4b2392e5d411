"""The `failcast` command."""

import os
import signal
import sys
from typing import Any

import click

from failcast.cli import advice, check, diagnose, digest, download, learn, live, nodes, papers, policy, report, store
from failcast.cli.commands import write_sections
from failcast.cli.pipes import outlive_readers
from failcast.errors import FailcastError
from failcast.report.terminal import harmless, progress

SECTIONS: dict[str, tuple[click.Command, ...]] = {
    "Everyday": (
        report.report,
        advice.explain,
        check.check,
        diagnose.diagnose,
        digest.digest,
        policy.loops,
        nodes.nodes,
        policy.replay,
        store.import_,
        store.group,
        store.query,
        report.demo,
    ),
    "Live": (live.watch, live.serve, live.actions, live.undo),
    "Research": (
        learn.train,
        learn.predict,
        learn.evaluate,
        learn.rules,
        advice.scheduling,
        papers.reproduce,
        download.download,
    ),
}


class _App(click.Group):
    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        rows = {
            title: [(f"{each.name:10}", each.get_short_help_str(sys.maxsize)) for each in commands]
            for title, commands in SECTIONS.items()
        }
        write_sections(formatter, rows)

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except KeyboardInterrupt:
            ctx.exit(128 + signal.SIGINT)


@click.group(
    cls=_App,
    commands=[each for commands in SECTIONS.values() for each in commands],
    context_settings={"show_default": True, "max_content_width": 120, "help_option_names": ["--help", "-h"]},
)
@click.version_option(package_name="failcast", message="failcast %(version)s", help="Print the version.")
def app() -> None:
    """What failed jobs cost a compute cluster, which will fail next, and which cure pays."""


def _stop(number: int, _: object) -> None:
    sys.exit(128 + number)


def main() -> None:
    outlive_readers()
    # Leave by the usual door when told to stop, so that scratch files are removed.
    signal.signal(signal.SIGTERM, _stop)
    # `nohup` has asked us to ignore a hang-up.
    if sys.platform != "win32" and signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:
        signal.signal(signal.SIGHUP, _stop)
    # Idle OpenMP threads otherwise spin, which makes a fit many times slower on a busy machine.
    os.environ.setdefault("OMP_WAIT_POLICY", "passive")
    try:
        with progress():
            app(prog_name="failcast")
    except (FailcastError, OSError) as error:
        sys.exit(f"failcast: {harmless(str(error))}")
