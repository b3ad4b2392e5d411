"""What every policy is: events in, decisions out."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from datetime import datetime
from typing import Literal, NamedTuple

from failcast.policy.events import Event
from failcast.policy.loops.recogniser import Alarm
from failcast.trace.trace import Trace

Action = Literal["hold", "notify", "move", "clone", "delay"]


class Decision(NamedTuple):
    """What to do, at once, about the task of `event`."""

    action: Action
    event: Event
    reason: str = ""
    nodes: Sequence[str] = ()
    """For `move` and `clone`, where the next attempt or the copy must not run."""
    seconds: float = 0.0
    """For `delay`, the least wait before the next attempt."""
    worth: float = 1.0
    """For `clone`, the gain expected for each unit of compute. The budget goes to the highest."""
    alarm: Alarm | None = None
    """The recogniser's, whose evidence stands in place of a `reason`."""


class Policy(ABC):
    """Implement `decide`. It is called with every event in time order, and may keep whatever state it likes."""

    by_program = False
    """Set this if no decision depends on another program's events, so that Spark can share out the replay."""

    uses_nodes = True
    """Unset this to spare a replay the work of `Event.suspect_node` and `Event.outage`."""

    uses_lone_starts = True
    """Unset this to spare a replay the starts of jobs that have no tasks."""

    @property
    def name(self) -> str:
        return type(self).__name__

    def concerns(self, trace: Trace) -> str:
        """A condition in SQL on the attempts `a` whose events can change a decision. A replay skips all others."""
        return "true"

    def risk(self, trace: Trace, since: datetime | None) -> str:
        """`Event.risk` in a replay that acts from `since`, as SQL on the attempts `chosen`."""
        return "null"

    @abstractmethod
    def decide(self, event: Event) -> Iterable[Decision]: ...
