"""The policies that come with failcast."""

import re
from collections.abc import Sequence
from datetime import datetime

from failcast import words
from failcast.analysis.retries.tries import tries
from failcast.engine.base import Relation
from failcast.engine.sql import micros
from failcast.errors import unknown
from failcast.policy.cloning.offers import Offers
from failcast.policy.events import Event
from failcast.policy.interface import Decision, Policy
from failcast.policy.loops.recogniser import Alarm, Recogniser, bears_on_alarms
from failcast.policy.model import PolicyModel
from failcast.trace.trace import Trace

CAPS = range(1, 11)
"""Those that the scores and the report try."""

BACKOFF_FAILURES = 7

_AT_RISK = "likely to fail or be evicted, and a retry would probably succeed"


class Cap(Policy):
    """Holds a task at its Nth failure of any kind."""

    by_program = True
    uses_nodes = uses_lone_starts = False

    def __init__(self, failures: int) -> None:
        self.limit = failures
        self._failures: dict[tuple[str, str], int] = {}

    @property
    def name(self) -> str:
        return f"cap:{self.limit}"

    def concerns(self, trace: Trace) -> str:
        return f"exists (select 1 from {tries(trace)} t where t.job = a.job and t.task = a.task)"

    def decide(self, event: Event) -> Sequence[Decision]:
        task = event.job, event.task
        if event.kind == "finished":
            self._failures.pop(task, None)
        if event.kind != "failed" or event.interactive:
            return ()
        failures = self._failures[task] = self._failures.get(task, 0) + 1
        if failures == self.limit:
            return [Decision("hold", event, f"failed {words.count(failures, 'time')}")]
        return self._below_limit(event, failures) if failures < self.limit else ()

    def _below_limit(self, event: Event, failures: int) -> Sequence[Decision]:
        return ()


def cap_holds(tries: Relation, caps: Sequence[int] = CAPS, since: datetime | None = None) -> str:
    """SQL for `cap, job, task, attempt, program, held_us`: where `Cap` would hold, which needs no replay."""
    limits = " union all ".join(f"select {cap} as cap" for cap in caps)
    reached = f"failures >= cap and over_us >= {micros(since)}" if since else "failures = cap"
    return f"""
        select cap, job, task, attempt, program, over_us as held_us
        from {tries} join ({limits}) limits on {reached} where failed"""


class Backoff(Cap):
    """A Kubernetes Job's defaults: six retries, after waits that double from ten seconds up to six minutes."""

    name = "backoff"

    def __init__(self) -> None:
        super().__init__(BACKOFF_FAILURES)

    def _below_limit(self, event: Event, failures: int) -> Sequence[Decision]:
        return [Decision("delay", event, f"failed {words.count(failures, 'time')}", seconds=backoff_seconds(failures))]


def backoff_seconds(failures: int) -> int:
    return min(360, 10 << (failures - 1))


class Loops(Policy):
    """Holds what the recogniser finds looping, and notifies the owner of what is resubmitted."""

    name = "loops"
    by_program = True
    uses_lone_starts = False
    """A start tells the recogniser only what runs beside a sibling's failure."""

    def __init__(self, model: PolicyModel | None = None) -> None:
        self.recogniser = Recogniser(model)

    def concerns(self, trace: Trace) -> str:
        return bears_on_alarms(trace)

    def decide(self, event: Event) -> Sequence[Decision]:
        alarms = self.recogniser.see(event)
        return [_answer(alarm) for alarm in alarms] if alarms else ()


class Clone(Policy):
    """Offers to clone an attempt that is at risk, unless its work is persistent. A budget picks among the offers."""

    name = "clone"
    by_program = True

    def __init__(self, model: PolicyModel | None = None) -> None:
        self.recogniser = Recogniser(model)
        self._candidates = Offers()

    def risk(self, trace: Trace, since: datetime | None) -> str:
        model = self.recogniser.model
        if model.predictor is None:
            return model.risk_sql
        from failcast.policy.cloning.predictor import predicted

        same = " and ".join(f"p.{name} = chosen.{name}" for name in ("job", "task", "attempt"))
        found = f"select max(p.risk) from {predicted(trace, model.predictor, since)} p where {same}"
        return f"coalesce(({found}), {model.risk_sql})"

    def decide(self, event: Event) -> Sequence[Decision]:
        self.recogniser.see(event)
        return self._offers(event)

    def _offers(self, event: Event) -> Sequence[Decision]:
        if not (candidates := self._candidates.see(event)):
            return ()
        return [
            Decision("clone", start, _AT_RISK, start.nodes or (), worth=worth)
            for start, worth in candidates
            if not (start.interactive or self.recogniser.is_persistent(start, event.time))
        ]


class Auto(Clone):
    """Asks whether another attempt would succeed, and then holds, notifies, moves, clones or leaves alone."""

    name = "auto"

    def __init__(self, model: PolicyModel | None = None, holds_stuck: bool = False) -> None:
        """A replay takes a move to have worked. On a live cluster, set `holds_stuck`: a task that still keeps failing
        on a suspect node was not moved, and a hold is the only cure left."""
        super().__init__(model)
        self._holds_stuck = holds_stuck

    def decide(self, event: Event) -> Sequence[Decision]:
        if self._holds_stuck and event.suspect_node:
            event = event._replace(doubtful=True)
        alarms = self.recogniser.see(event)
        offers = self._offers(event)
        if alarms:
            return [*map(_answer, alarms), *offers]
        return [*self._moves(event), *offers] if event.kind == "failed" and not event.interactive else offers

    def _moves(self, failure: Event) -> Sequence[Decision]:
        job, run = self.recogniser.job(failure), self.recogniser.failure_run(failure)
        if job is None or failure.outage or (run and run.alarmed):
            return ()
        if failure.suspect_node:
            reason, nodes = "unrelated work fails on this node too", [failure.suspect_node]
        elif run and run.last is failure and run.one_place and run.failures == 2:
            # Trying elsewhere is the only way to tell the task from the node.
            reason, nodes = "failed twice in the same place", list(failure.nodes or ())
        else:
            return ()
        if job.moved.get(failure.task) == nodes:
            return ()
        job.moved[failure.task] = nodes
        return [Decision("move", failure, reason, nodes)]


def _answer(alarm: Alarm) -> Decision:
    return Decision(alarm.action, alarm.failure, alarm=alarm)


def named(name: str, model: PolicyModel | None = None) -> Policy:
    """`cap:N`, `backoff`, `loops`, `clone` or `auto`."""
    match name.strip().lower():
        case "backoff":
            return Backoff()
        case "loops":
            return Loops(model)
        case "clone":
            return Clone(model)
        case "auto":
            return Auto(model)
        case cap if re.fullmatch(r"cap:[1-9][0-9]{0,8}", cap):
            return Cap(int(cap.removeprefix("cap:")))
    raise unknown("--policy", name, ("cap:3", "backoff", "loops", "clone", "auto"))
