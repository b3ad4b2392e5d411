"""`check`."""

import json
import sys
from contextlib import ExitStack
from pathlib import Path

import click

from failcast import api, defaults
from failcast.cli.commands import LightCommand, flag, option
from failcast.cli.options import engine_option, store_of, with_config
from failcast.config import Config
from failcast.report.terminal import harmless, say
from failcast.trace.trace import Trace


@with_config
# It has no short option of its own: Click would find a `-h` in the scheduler's `-pshort` or `-hold_jid`.
@click.command(cls=LightCommand, context_settings={"ignore_unknown_options": True, "help_option_names": ["--help"]})
@click.argument(
    "arguments",
    metavar="SCRIPT [SUBMIT OPTIONS]",
    nargs=-1,
    required=True,
    help="A batch script, or a Kubernetes Job's manifest.",
)
@flag("--json as_json", "Print the request, warnings and risks as JSON.")
@flag("--quiet", "Print nothing but warnings.")
@option("--user", "NAME", "Whose job it is. Default: yours.")
@option("--store", "PATH", "A store or a log. Default: the configured store, or ask the scheduler.")
@engine_option
def check(
    config: Config,
    arguments: tuple[str, ...],
    as_json: bool,
    quiet: bool,
    user: str | None,
    store: str | None,
    engine: str,
) -> None:
    """Warn of a job before it is submitted, from your earlier runs of it."""
    if engine != defaults.ENGINE:
        store = store_of(config, store, "a store with --store")
    with ExitStack() as stack:
        history: Trace | Path | None = config.store
        if store:
            history = stack.enter_context(api.load(store, timezone=config.timezone, engine=engine, threads=1))
        result = api.check(*arguments, history=history, model=config.model, user=user)
    if as_json:
        say(json.dumps(result.to_json()))
        return
    for warning in result.warnings:
        say(warning.text)
    if quiet:
        return
    if not result.warnings and (result.found.runs or not result.found.unread):
        say(result.summary)
    for reason in result.found.unread:
        print(f"failcast: not checked in full: {harmless(reason)}", file=sys.stderr)
