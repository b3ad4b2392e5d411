"""`watch`, `serve`, `actions` and `undo`."""

import logging
import os
import time
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import click

from failcast import defaults, words
from failcast.cli.commands import command, flag, heavy_command, option
from failcast.cli.export import check_output, export
from failcast.cli.options import output_option, read_output_option, store_of, with_config, with_options
from failcast.config import Config
from failcast.errors import FailcastError
from failcast.report.terminal import harmless, say

_store_option = option("--store", "STORE", "Default: the configured one.", type=Path)
_http = partial(option, section="HTTP")
_action = partial(option, section="Actions")


def _folder(config: Config, store: Path | None) -> Path:
    return Path(store_of(config, store, "a store with --store"))


@command
@_store_option
@option("--model", "MODEL", "Read whenever it changes. Default: STORE/model.json.", type=Path)
@option("--webhook", "URL", "Gets one Slack message per incident.", envvar="FAILCAST_WEBHOOK", show_envvar=True)
@option("--budget", "SHARE", "Of running compute, for clones.", default=f"{defaults.CLONE_BUDGET:.0%}")
@_http("--host", "ADDRESS", "The address to listen on.", default=defaults.HOST)
@_http("--port", "N", f"Default: {defaults.PORT}. 0 is any free one.", type=click.IntRange(0, 65535))
@_http("--token-file", "FILE", "Holds the token. Default: $FAILCAST_TOKEN, or one made in STORE.", type=Path)
def _serving(
    config: Config,
    store: Path | None,
    model: Path | None,
    webhook: str | None,
    budget: str,
    host: str,
    port: int | None,
    token_file: Path | None,
) -> dict[str, Any]:
    store = _folder(config, store)
    token = os.getenv("FAILCAST_TOKEN") or None
    if token_file:
        token = token_file.read_text(encoding="utf-8-sig", errors="replace")
    return {
        "store": store,
        "model": model or store / "model.json",
        "webhook": webhook or config.webhook,
        "budget": words.parse_share(budget),
        "prices": config.prices,
        "timezone": config.timezone,
        "host": host,
        "port": port,
        "token": token and token.strip(),
    }


@command
@option("--interval", "DURATION", "The time between polls.", default=defaults.POLL_INTERVAL)
@_action("--act", "hold,move,clone,drain", "What it may do. Default: nothing.", multiple=True)
@_action(
    "--exempt", "FIELD=PATTERN", "Never act on a user, account, name, queue or job. May be repeated.", multiple=True
)
@_action("--max-actions", "N", "The most actions in any hour.", type=click.IntRange(0), default=defaults.MAX_ACTIONS)
@read_output_option
def _acting(
    config: Config, interval: str, act: tuple[str, ...], exempt: tuple[str, ...], max_actions: int, read_output: bool
) -> dict[str, Any]:
    from failcast.analysis.diagnosis.recording import OutputReader

    return {
        "output": OutputReader.of(config.patterns, read_output or config.read_output),
        "mail": config.mail if config.mail.host else None,
        "interval": words.parse_duration(interval),
        "act": frozenset(name.strip() for each in act for name in each.split(",")),
        "exempt": (*config.exempt, *exempt),
        "max_actions": max_actions,
    }


@with_options(_serving, _acting)
@heavy_command
@flag("--all-users", "Follow everyone's jobs, as root always does.")
@option("--look-back", "DURATION", "How much history a first start reads.", default=defaults.LOOK_BACK)
@flag("--usage/--no-usage", "Sample running jobs with sstat, where Slurm allows it.", default=True)
def slurm(options: dict[str, Any], all_users: bool, look_back: str, usage: bool) -> None:
    """Follow Slurm through sacct and squeue."""
    _run(options, "slurm", all_users=all_users, look_back=words.parse_duration(look_back), usage=usage)


@with_options(_serving, _acting)
@heavy_command
@option("--namespace -n", "NAME", "May be repeated. Default: the context's.", multiple=True)
@flag("--all-namespaces -A", "Needs a ClusterRole.")
@option("--selector -l", "LABELS", "Only these pods.")
@option("--context", "NAME", "The kubeconfig's context.")
def kubernetes(
    options: dict[str, Any], namespace: tuple[str, ...], all_namespaces: bool, selector: str | None, context: str | None
) -> None:
    """Follow the pods and Jobs of Kubernetes."""
    named = [name for each in namespace for name in each.split(",")]
    _run(options, "kubernetes", namespaces=named, all_namespaces=all_namespaces, selector=selector, context=context)


watch = click.Group(
    "watch", [slurm, kubernetes], help="Follow a live cluster. It only advises, unless --act allows more."
)


@with_options(_serving)
@heavy_command
def serve(options: dict[str, Any]) -> None:
    """Take any scheduler's events over HTTP, and answer with risks and advice."""
    _run(options)


@with_config
@command
@_store_option
@flag("--advice", "List what was only advised too.")
@output_option
def actions(config: Config, store: Path | None, advice: bool, output: Path | None) -> None:
    """List what the live service has done, and what it left undone and why."""
    from failcast.live.decisions.log import as_table, opened
    from failcast.report.live import action_lines

    check_output(output)
    with opened(_folder(config, store)) as decisions:
        shown = "true" if advice else "status <> 'advised' or detail <> '' or action = 'drain'"
        entries, total = decisions.find(shown), decisions.count("true")
    if output:
        export(as_table(entries), output)
        return
    for line in action_lines(entries, total):
        say(line)


@with_config
@command
@click.argument("number", type=click.IntRange(1, 2**53), help="As `failcast actions` lists it.")
@_store_option
def undo(config: Config, number: int, store: Path | None) -> None:
    """Release a hold, give back the node of a move, stop a clone, or put a drained node back in service."""
    from failcast.live import actions
    from failcast.live.decisions.log import opened
    from failcast.report.live import undone_line

    with opened(_folder(config, store)) as decisions, _live_extra():
        say(undone_line(actions.undo(decisions, actions.controls_of(decisions), number)))


def _run(options: dict[str, Any], scheduler_name: str | None = None, **connection: object) -> None:
    with _live_extra():
        from failcast.live.schedulers import scheduler_named
        from failcast.live.service.runner import Service
        from failcast.live.settings import Settings
        from failcast.live.web.app import run

        scheduler = scheduler_named(scheduler_name) if scheduler_name else None
    if scheduler:
        settings = Settings(**options | {"act": options["act"] - scheduler.advice_only})
        watcher, controls = scheduler.connect(**connection)
    else:
        settings, watcher, controls = Settings(**options), None, None
    _log_to_stderr()
    run(Service(settings, watcher, controls))


def _log_to_stderr() -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(_Lines("%(asctime)s %(message)s", "%Y-%m-%dT%H:%M:%SZ"))
    logger = logging.getLogger("failcast.live")
    logger.setLevel(logging.INFO)
    logger.addHandler(handler)
    logger.propagate = False
    logging.getLogger("failcast").setLevel(logging.WARNING)


class _Lines(logging.Formatter):
    converter = staticmethod(time.gmtime)

    def formatMessage(self, record: logging.LogRecord) -> str:
        return harmless(super().formatMessage(record))


@contextmanager
def _live_extra() -> Iterator[None]:
    try:
        yield
    except ModuleNotFoundError as error:
        raise FailcastError(f"{error.name} is not installed: install failcast with its [live] extra") from None
