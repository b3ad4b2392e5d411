"""The options that commands share."""

import inspect
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import click

from failcast import api, defaults, words
from failcast.cli.commands import Command, Option, command, flag, option
from failcast.config import NAME, Config, check_zone, read_config
from failcast.errors import FailcastError

read_output_option = flag("--read-output", "Record the errors in other users' job output too, not only in your own.")
output_option = option("--output -o", "FILE", "Write the table: .csv, .json or .parquet.", type=Path)

_input = partial(option, section="Input")
_machine = partial(option, section="Resources")
engine_option = _machine("--engine", "NAME", "duckdb, spark, or a Spark master URL.", default=defaults.ENGINE)
_CONFIG = Option(
    ["--config"], metavar="FILE", help=f"Read after /etc/{NAME} and ~/.config/{NAME}.", type=Path, section="Input"
)


def store_of(config: Config, named: str | Path | None = None, wanted: str = "a log or a store") -> str:
    if not (store := named or config.store):
        raise FailcastError(f"name {wanted}, or set `store` in {NAME}")
    return str(store)


@command
@click.argument(
    "source",
    nargs=-1,
    help="Files, folders or stores; - for stdin; or a live slurm or kubernetes. Default: the configured store.",
)
@_input("--since", "TIME", f"A time, or 7d ago. Default: all of a log, {defaults.ASKED_PERIOD} of a scheduler.")
@_input("--until", "TIME", "A time, or 1d ago.")
@_input(
    "--format",
    "NAME",
    "slurm, pbs, lsf, gridengine, htcondor, nextflow, kubernetes, swf, table, google-2011 or google-2019.",
)
@_input("--columns", "A,B,…", "The columns of a file with no header.")
@_input("--timezone", "ZONE", "For times shown, and those read with no offset. Default: the configured one, or UTC.")
@_input("--map mapping", "THEIRS=OURS", "What a table's column or state word means. May be repeated.", multiple=True)
@_machine("--threads", "N", "Default: the CPUs allowed, up to 8.", type=int)
@_machine("--memory", "SIZE", "Default: 75% of the memory allowed, up to 8GB.")
@engine_option
def _loading(
    config: Config,
    source: tuple[str, ...],
    columns: str | None,
    timezone: str | None,
    mapping: tuple[str, ...],
    **others: Any,
) -> dict[str, Any]:
    """The arguments of `load`, from the command line's."""
    pairs = [pair.partition("=") for each in mapping for pair in each.split(",")]
    if bad := [left for left, equals, _ in pairs if not equals]:
        raise FailcastError(f"--map {bad[0]} has no '=': write it like --map Pass=finished")
    return others | {
        "source": list(source) or [store_of(config)],
        "columns": [name.strip() for name in columns.split(",")] if columns else None,
        "timezone": timezone or config.timezone,
        "mapping": {left.strip(): right.strip() for left, _, right in pairs},
    }


def with_options(*groups: Command) -> Callable[[Command], Command]:
    """Gives a command `--config`, and the options of some groups, which are commands that return a dictionary.

    Its first parameter receives all that they return. A parameter `config`, of it or of a group, gets the settings.
    It reads and writes times in the site's zone.
    """

    def extend(command: Command) -> Command:
        work, own = _callback(command), _names(command)

        def run(**given: Any) -> None:
            config = read_config(given["config"])
            merged: dict[str, Any] = {}
            for group in groups:
                merged |= _callback(group)(config, **{name: given[name] for name in _names(group)})
            theirs = {name: given[name] for name in own}
            check_zone(given.get("timezone"), "--timezone")
            with words.in_zone(given.get("timezone") or config.timezone):
                if _loading in groups:
                    _share_period(merged, theirs)
                if "config" in inspect.signature(work).parameters:
                    theirs["config"] = config
                work(*([merged] if groups else []), **theirs)

        command.params += [*(each for group in groups for each in group.params if each.name not in own), _CONFIG]
        command.callback = run
        return command

    return extend


with_config = with_options()
takes_source = with_options(_loading)
"""Gives a command SOURCE and the shared options. Its first parameter receives them as the arguments of `load`."""


def takes_trace(command: Command) -> Command:
    """Gives a command SOURCE and the shared options. Its first parameter receives the opened trace."""
    work = _callback(command)

    def opening(arguments: dict[str, Any], **own: Any) -> None:
        with api.load(**arguments) as trace:
            work(trace, **own)

    command.callback = opening
    return takes_source(command)


def _callback(command: Command) -> Callable[..., Any]:
    assert command.callback
    return command.callback


def _names(command: Command) -> list[str]:
    return [each.name for each in command.params]


def _share_period(loading: dict[str, Any], own: dict[str, Any]) -> None:
    """A command applies a `--since` or `--until` of its own itself, but a scheduler must be asked to suit it."""
    from failcast.sources.asking import is_scheduler, period

    names = [name for name in ("since", "until") if own.get(name)]
    if not any(map(is_scheduler, loading["source"])):
        loading |= dict.fromkeys(names)
        return
    asked = period(loading["since"], loading["until"])
    own |= {name: getattr(asked, name).isoformat() for name in names}
    if "since" in names and "until" not in own:
        # This is no period, but the time from which to act on what came before.
        loading["since"] = period(None, asked.since).since
