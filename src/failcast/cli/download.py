"""`download`."""

import shlex
import sys
from pathlib import Path

import click

from failcast import defaults, words
from failcast.cli.commands import command, flag, option
from failcast.errors import FailcastError
from failcast.report.terminal import say

ASK_ABOVE = 2 << 30


@command
@click.argument("trace", help="google-2011 or google-2019.")
@option("--into", "DIR", "The folder; it is created if need be.", type=Path, required=True)
@option("--tables", "A,B,…", "Google's names, or all. Default: enough for a report.")
@option("--days", "N", f"2011: the first N days, a range like 8-14, or all. Default: {defaults.DOWNLOAD_DAYS}.")
@option("--cell", "LETTER", f"2019: a to h. Default: {defaults.DOWNLOAD_CELL}.")
@flag("--dry-run", "Only show the size.")
@flag("--yes", "Do not ask before fetching more than 2 GB.")
@option("--url", "URL", "The storage service, or a mirror of it.", default=defaults.STORAGE_URL)
def download(
    trace: str, into: Path, tables: str | None, days: str | None, cell: str | None, dry_run: bool, yes: bool, url: str
) -> None:
    """Fetch a part of one of Google's public traces. Run it again to resume."""
    from failcast.sources.download.plan import plan_download

    plan = plan_download(trace, into, tables=tables.split(",") if tables else None, days=days, cell=cell, url=url)
    whole, left = sum(each.size for each in plan.objects), plan.bytes_left
    say(f"{words.count(len(plan.objects), 'file')}, {words.size(whole)}; {words.size(left)} still to fetch.")
    if dry_run:
        return
    if left > ASK_ABOVE and not yes and not (sys.stdin.isatty() and click.confirm("Go on?")):
        raise FailcastError(f"nothing was fetched: add --yes to fetch {words.size(left)}")
    plan.run()
    if unchecked := sum(each.md5 is None for each in plan.objects):
        say(f"The bucket has no checksum for {words.count(unchecked, 'file')}, so only their size was checked.")
    say(f"Done. The data is Google's, under CC BY 4.0. Next: failcast report {shlex.quote(str(plan.folder))}")
