"""What the service needs of a scheduler, and where to find it for each."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from importlib import import_module
from typing import Any, Literal, Protocol

from failcast.analysis.diagnosis.recording import OutputReader
from failcast.errors import FailcastError
from failcast.errors import Refused as Refused
from failcast.errors import Unreachable as Unreachable
from failcast.live.decisions.log import Entry
from failcast.sources.asking import Errors
from failcast.store.journal import Row
from failcast.trace.reading import Source

LOG_TAIL_BYTES = 16_384

Fate = Literal["alive", "finished", "failed", "cancelled"]
Change = dict[str, Any]


class AdviceOnly(Refused):
    """The decision stands, but it is for someone else to carry out."""


class NotYet(FailcastError):
    """The action may be possible at a later poll."""


@dataclass(frozen=True)
class Poll:
    records: Sequence[Row] = ()
    """Attempts as they stand, which may have been reported before."""
    usage: Sequence[Row] = ()
    clonable: Collection[str] = ()
    """The keys of records whose owners opted in to cloning."""
    cursor: Any = None
    """Where to go on from after a restart."""
    requeued: Collection[str] = ()
    """The keys of records whose output may show another ending than the scheduler's."""
    given_up: Collection[tuple[str, str]] = ()
    """The jobs and tasks that have failed, and will have no further attempt."""


class Watcher(Protocol):
    source: Source

    def begin(self, cursor: Any, unfinished: Mapping[str, Row]) -> None:
        """Starts, or starts again, from what the store holds: the last cursor, and the unfinished records by key."""

    def poll(self) -> Poll: ...

    def errors(self, failed: Sequence[Row], reader: OutputReader, seconds: float) -> Errors:
        """Reads the output of attempts that it has reported, in order, for about this long. A requeued
        attempt's columns may include its ending."""

    def wait(self, seconds: float) -> None:
        """Returns early if the scheduler has news."""


@dataclass(frozen=True)
class Node:
    name: str
    pools: frozenset[str]
    """The sets of nodes that it belongs to, such as partitions, none of which may be left empty."""
    usable: bool
    drained_for: str | None
    """None unless it is drained."""
    version: str | None = field(default=None, compare=False)


class Nodes(Protocol):
    def nodes(self) -> dict[str, Node]:
        """All of the cluster's, by name."""

    def drain(self, node: Node, note: str) -> None: ...

    def resume(self, node: Node) -> None: ...


class Steps(Protocol):
    """An action comes in two steps, so that its evidence and the way back are on the disk before anything changes."""

    def prepare(self, entry: Entry) -> Change:
        """Checks the action, changes nothing, and returns what `apply` and `undo` need. `unit` is what it acts on."""

    def evidence(self, entry: Entry, reader: OutputReader) -> str: ...

    def apply(self, entry: Entry) -> Change:
        """Acts, unless an earlier call that was cut short already has. `said` is what happened."""

    def undo(self, entry: Entry) -> None: ...

    def endings(self, entries: Sequence[Entry]) -> list[str | None]:
        """For each hold, move or drain, why it is no longer in force, if so."""


class Controls(Steps, Protocol):
    """Of jobs."""

    @property
    def cluster(self) -> Nodes: ...

    def fates(self, clones: Sequence[Entry]) -> list[tuple[Fate, Fate]]:
        """Of each original and its copy."""

    def stop_original(self, clone: Entry) -> None: ...


@dataclass(frozen=True)
class Scheduler:
    connect: Callable[..., tuple[Watcher, Controls]]
    """From the options of its `failcast watch` command."""
    reconnect: Callable[[Any], Controls]
    """To the cluster that a store's cursor came from."""
    advice_only: frozenset[str] = frozenset()
    """The actions that it cannot carry out."""


def scheduler_named(name: str) -> Scheduler:
    """`name` is a profile's `watch`. Each is imported only when asked for, since it may need its own client library."""
    scheduler: Scheduler = import_module(f"failcast.live.{name}.watcher").SCHEDULER
    return scheduler
