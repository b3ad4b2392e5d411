"""`import`, `query` and `store`."""

from __future__ import annotations

import os
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from failcast import api, words
from failcast.cli.commands import command, option
from failcast.cli.export import check_output, export
from failcast.cli.options import (
    engine_option,
    output_option,
    read_output_option,
    store_of,
    takes_source,
    takes_trace,
    with_config,
)
from failcast.config import Config
from failcast.errors import FailcastError
from failcast.report.terminal import say, show, show_rows

if TYPE_CHECKING:
    from failcast.trace.trace import Trace

_store_argument = click.argument("store", required=False, help="Default: the configured one.")


@takes_source
@command
@option("--into", "STORE", "It is created if need be. Default: the configured one.")
@read_output_option
def import_(arguments: dict[str, Any], config: Config, into: str | None, read_output: bool) -> None:
    """Add logs to a store. Overlapping logs add only what is new."""
    from failcast.report.inputs import lacking

    # Arrow's own allocator has the kernel clear huge pages for block after block.
    os.environ.setdefault("ARROW_DEFAULT_MEMORY_POOL", "system")
    into = store_of(config, into, "a store with --into")
    if arguments["source"] == [into]:
        raise FailcastError("name what to import: logs, or slurm or kubernetes to ask it")
    read_output = read_output or config.read_output
    imported = api.import_logs(into=into, read_output=read_output, patterns=config.patterns, **arguments)
    for note in (*lacking(imported.source, imported.lacks), *imported.notes):
        say(note)
    files = imported.new_files - len(imported.asked)
    new = [*(f"{name}'s answer" for name in imported.asked), *([words.count(files, "file")] if files else [])]
    added = f"Imported {' and '.join(new)}" if new else "Nothing new"
    if imported.replaced:
        added += f" in place of {words.count(imported.replaced, 'earlier import')}"
    elif imported.new_files:
        added += f" with {words.count(max(0, imported.new_attempts), 'new attempt')}"
    say(f"{added}; {into} holds {words.count(imported.attempts, 'attempt')}.")


@takes_trace
@command
@option("--sql", "TEXT", "SQL over attempts, jobs, usage, machines and constraints.", required=True)
@output_option
def query(trace: Trace, sql: str, output: Path | None) -> None:
    """Run SQL on a log or a store."""
    from failcast.trace.queries import query, stream

    check_output(output)
    if output:
        export(stream(trace, sql), output)
    else:
        show_rows(query(trace, sql))


@with_config
@command
@_store_argument
@engine_option
def info(config: Config, store: str | None, engine: str) -> None:
    """List a store's imports, period and size."""
    from dataclasses import asdict

    from failcast.report.blocks import Column, Table

    store = store_of(config, store, "a store")
    found = api.store_info(store, engine=engine)
    facts = [words.count(found.attempts, "attempt")]
    if found.start and found.end:
        facts.append(words.period(found.start, found.end))
    if found.bytes is not None:
        facts.append(words.size(found.bytes))
    say(f"{store}: {' · '.join(facts)}")
    if found.unfolded:
        say(f"The live service's journal holds {words.count(found.unfolded, 'more row')}, which every command reads.")
    columns = [
        Column("imported_at", "Imported", "time"),
        Column("rows", "Rows", "count"),
        Column("kind", "Kind"),
        Column("name", "Name"),
    ]
    show([Table("", columns, list(map(asdict, found.imports)))], wrap=False)


@command
@click.argument("store", help="The store's folder.")
@click.argument("file", help="The import's name, as `store info` shows it.")
@engine_option
def forget(store: str, file: str, engine: str) -> None:
    """Take one import back out. What other imports told stays."""

    shrunk = api.forget_import(store, file, engine=engine)
    alone = words.count(max(0, shrunk.dropped), "attempt")
    say(f"Forgot {file}, and the {alone} that only it told; {store} holds {words.count(shrunk.attempts, 'attempt')}.")


@with_config
@command
@_store_argument
@option("--before", "TIME", "A time, or a duration before the store's end: 365d.", required=True)
@engine_option
def prune(config: Config, store: str | None, before: str, engine: str) -> None:
    """Drop the attempts that were over before a time."""

    store = store_of(config, store, "a store")
    shrunk = api.prune_store(store, before, engine=engine)
    say(f"Dropped {words.count(shrunk.dropped, 'attempt')}; {store} holds {words.count(shrunk.attempts, 'attempt')}.")


@with_config
@command
@_store_argument
@engine_option
def repair(config: Config, store: str | None, engine: str) -> None:
    """Check every file, rebuild what can be derived, and say what could not be saved."""

    store = store_of(config, store, "a store")
    repaired = api.repair_store(store, engine=engine)
    say(f"Damaged: {', '.join(repaired.damaged)}." if repaired.damaged else "No file was damaged.")
    if repaired.lost:
        kept = "Their attempts were recovered, as one import. " if repaired.recovered else ""
        say(f"Could not save the rows of {', '.join(repaired.lost)}. {kept}Import those logs again if you have them.")
    if repaired.journal:
        say(f"Could not save the live journal, with its decisions and latest rows. It is now {repaired.journal}.")
    lost = repaired.attempts_before - repaired.attempts
    say(
        f"{store} holds {words.count(repaired.attempts, 'attempt')}"
        + (f", {lost:,} fewer than before." if lost > 0 else ".")
    )


group = click.Group("store", [info, forget, prune, repair], help="Look after a store: info, forget, prune, repair.")
