"""`digest`."""

from dataclasses import replace
from pathlib import Path
from typing import Any

from failcast import api, defaults, words
from failcast.cli.commands import command, flag, option
from failcast.cli.options import takes_source
from failcast.cli.report import ask_around
from failcast.config import Config
from failcast.errors import FailcastError
from failcast.report.terminal import say


@takes_source
@command
@flag("--send", "Send the mails, with the settings in failcast.toml.")
@option("--output -o", "DIR", "For the mails, without --send.", type=Path, default=defaults.DIGEST_FOLDER)
@option("--since", "TIME", f"A time, or 14d ago. Default: {defaults.DIGEST_PERIOD}.")
@option("--until", "TIME", "The period's end: a time, or 1d ago.")
def digest(
    loading: dict[str, Any], config: Config, send: bool, output: Path, since: str | None, until: str | None
) -> None:
    """Write a mail to each owner who has a problem, and a summary for the operator."""
    from failcast.mail.digest import check_settings

    config = replace(config, timezone=loading["timezone"])
    check_settings(config, send)
    since, until = ask_around(loading, since, until)
    with api.load(**loading) as trace:
        result = api.digest(trace, since, until, config=config, send=send, folder=output)
    for line in result.summary.body.splitlines():
        say(line)
    if not send:
        written = sum(notice.status in ("written", "no_address") for notice in result.notices)
        say("")
        say(f"Nothing was sent. {words.count(written, 'mail')} and this summary are in {output}; --send sends them.")
    elif missed := result.undelivered:
        owners = words.count(len(missed), "owner")
        raise FailcastError(f"could not reach {owners}, such as {missed[0].owner}: {missed[0].why}")
    elif result.summary_error:
        raise FailcastError(f"could not mail the summary: {result.summary_error}")
