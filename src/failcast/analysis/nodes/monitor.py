"""The evidence against each node as of now, from endings seen one at a time. Times are seconds since 1970."""

import math
import statistics
from collections import Counter, deque
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from failcast.analysis.nodes.constants import (
    COLD_RATE,
    CORROBORATION,
    FALSE_ALARMS,
    FEWEST_FAILURES,
    OUTBREAK_SHARE,
    WORTH_JUDGING,
)
from failcast.analysis.nodes.evidence import chance, is_trial, score
from failcast.analysis.nodes.outages import Burst
from failcast.analysis.outbreaks import Outbreaks
from failcast.engine.sql import SECOND
from failcast.trace.causes import is_fault

DAY = 86400.0
KEPT_TRIALS = 32
KEPT_PROGRAMS = 50_000
_PASS = score(False, 1.0)


class Signal(NamedTuple):
    """Whether, just after a program's failure, something else might be to blame."""

    suspect_node: str | None = None
    """One of its nodes, on which unrelated work fails too."""
    outage: bool = False
    """Whether work is failing all over the site."""
    doubtful: bool = False
    """Whether the case against `suspect_node` rests only on other crash loops."""


@dataclass(frozen=True)
class Suspicion:
    node: str
    since: float
    until: float
    """When it lapses, if nothing more fails there."""
    failures: int
    expected: float
    programs: int
    evidence: float
    proven: int = 0
    """How many of the programs have been seen to finish."""


@dataclass(slots=True, eq=False)
class _Record:
    passes: float = 0
    failures: float = 0

    def chance(self, usual: float) -> float:
        return chance(self.failures, self.failures + self.passes, usual)

    def without(self, failures: int, trials: int) -> "_Record":
        return _Record(max(0, self.passes - (trials - failures)), max(0, self.failures - failures))


class _Trial(NamedTuple):
    time: float
    program: _Record
    failed: bool
    width: int
    error: str | None = None


class _Case:
    """A node's trials, from a failure until passes outweigh the failures."""

    __slots__ = ("evidence", "last_failure", "loopers", "passes_then", "tasks", "trials")

    def __init__(self) -> None:
        self.trials: deque[_Trial] = deque(maxlen=KEPT_TRIALS)
        self.tasks: deque[Hashable] = deque(maxlen=KEPT_TRIALS)
        self.passes_then: dict[_Record, float] = {}
        self.loopers: set[_Record] = set()
        """The programs with a task that has failed here more than once."""
        self.evidence = self.last_failure = 0.0


class NodeMonitor:
    """Give it every ending in time order. Its memory is bounded by the number of nodes."""

    def __init__(self) -> None:
        self.outbreaks = Outbreaks()
        """Tell it of a failure's error before that failure is observed."""
        self._cases: dict[str, _Case] = {}
        self._suspects: dict[str, Suspicion] = {}
        self._programs: dict[Hashable, _Record] = {}
        self._older_programs: dict[Hashable, _Record] = {}
        self._site = _Record()
        self._burst: Burst | None = None
        self._midnight = -math.inf

    def suspect(self, node: str, time: float) -> Suspicion | None:
        found = self._suspects.get(node)
        return found if found and time < found.until else None

    def suspects(self, time: float) -> list[Suspicion]:
        """The worst first."""
        return sorted((s for s in self._suspects.values() if time < s.until), key=lambda s: (-s.evidence, s.node))

    def _is_doubtful(self, node: str) -> bool:
        """Whether a few crash loops that share a suspect node would explain its failures just as well."""
        case = self._cases[node]
        passed_here = {trial.program for trial in case.trials if not trial.failed}
        witnesses = [
            program
            for program, passes in case.passes_then.items()
            if program not in passed_here and (program not in case.loopers or program.passes > passes)
        ]
        return len(witnesses) < FEWEST_FAILURES and not any(program.passes for program in witnesses)

    def outage(self, time: float) -> float | None:
        """When the site-wide outage began, if there is one now."""
        burst = self._burst
        return burst.since if burst and burst.is_outage and time < burst.ends else None

    def observe(
        self,
        time: float,
        program: Hashable,
        task: Hashable,
        nodes: Sequence[str] | None,
        outcome: str | None,
        cause: str | None = None,
        error: str | None = None,
    ) -> Signal | None:
        """`task` is anything that tells it from all others, and `error` is the signature of the one in its output."""
        if not nodes or not is_trial(outcome, cause):
            return None
        if time >= self._midnight:
            self._new_day(time)
        if self._burst and time >= self._burst.ends:
            self._burst = None
        record = self._programs.get(program) or self._recall(program)
        if outcome == "finished":
            self._passed(time, record, nodes)
            return None
        accused = nodes if cause == "node_failure" else [node for node in nodes if self._is_news(node, record, task)]
        if accused and not self._in_outage(time, record, nodes[0]):
            self._failed(_Trial(time, record, True, len(nodes), error), task, accused)
        if error and self.outbreaks.is_on(error):
            for node in list(self._suspects):
                self._judge(node, self._cases[node])
        return self._signal(time, nodes) if is_fault(outcome, cause) else None

    def _signal(self, time: float, nodes: Sequence[str]) -> Signal | None:
        node = next((node for node in nodes if self.suspect(node, time)), None) if self._suspects else None
        outage = self.outage(time) is not None
        return Signal(node, outage, bool(node and self._is_doubtful(node))) if node or outage else None

    def _passed(self, time: float, program: _Record, nodes: Sequence[str]) -> None:
        program.passes += 1
        self._site.passes += 1
        if self._burst:
            self._burst.finished(time, program)
        trial = None
        for node in nodes:
            if case := self._cases.get(node):
                case.trials.append(trial := trial or _Trial(time, program, False, len(nodes)))
                case.evidence += _PASS / len(nodes)
                if node in self._suspects:
                    self._judge(node, case)
                if case.evidence <= 0:
                    self._close(node)

    def _failed(self, trial: _Trial, task: Hashable, accused: Sequence[str]) -> None:
        time, program = trial.time, trial.program
        rough = score(True, program.chance(self._site.chance(COLD_RATE))) / trial.width
        program.failures += 1
        self._site.failures += 1
        for node in accused:
            case = self._cases.get(node) or self._cases.setdefault(node, _Case())
            case.trials.append(trial)
            case.tasks.append(task)
            case.passes_then[program] = program.passes
            case.last_failure = time
            case.evidence += rough
            # Most cases come to nothing, and a rough score is enough to tell.
            if case.evidence > WORTH_JUDGING or len(case.passes_then) > KEPT_TRIALS or node in self._suspects:
                self._judge(node, case)

    def _is_news(self, node: str, program: _Record, task: Hashable) -> bool:
        case = self._cases.get(node)
        if not case:
            return True
        has_passed = case.passes_then.get(program) != program.passes
        if (has_passed or program not in case.loopers) and task in case.tasks:
            case.loopers.add(program)
            return False
        return has_passed

    def _in_outage(self, time: float, program: _Record, node: str) -> bool:
        burst = self._burst = self._burst or Burst(time)
        known = burst.is_outage
        weight = 1.0 if program.passes > program.failures else 0.0 if program.failures else 0.5
        burst.failed(time, program, node, weight)
        if burst.is_outage and not known:
            # The outage's first failures were laid at the door of their nodes.
            for framed in [name for name, case in self._cases.items() if case.trials[0].time >= burst.since]:
                self._close(framed)
        return burst.is_outage

    def _judge(self, node: str, case: _Case) -> None:
        """Scores the whole case again, since its work may have passed or failed elsewhere in the meantime."""
        chances = self._chances(case)
        case.passes_then = {program: passes for program, passes in case.passes_then.items() if program in chances}
        case.loopers &= chances.keys()
        trials = [trial for trial in case.trials if not self._is_the_sites(trial, node)]
        evidence, first = 0.0, 0
        for n, trial in enumerate(trials):
            # Of an attempt on many nodes, each bears a share.
            evidence += score(trial.failed, chances[trial.program]) / trial.width
            if evidence < 0:
                evidence, first = 0.0, n + 1
        case.evidence = evidence
        self._suspects.pop(node, None)
        if evidence < math.log((self._site.passes + self._site.failures) / FALSE_ALARMS):
            return
        stretch = trials[first:]
        failed = [trial.program for trial in stretch if trial.failed]
        if len(failed) < FEWEST_FAILURES:
            return
        worst = statistics.mode(failed)
        rest = [trial for trial in stretch if trial.program is not worst]
        if all(t.failed for t in rest) or sum(score(t.failed, chances[t.program]) for t in rest) >= CORROBORATION:
            expected = sum(chances[trial.program] for trial in stretch)
            until, proven = case.last_failure + DAY, sum(program.passes > 0 for program in set(failed))
            self._suspects[node] = Suspicion(
                node, stretch[0].time, until, len(failed), expected, len(set(failed)), evidence, proven
            )

    def _is_the_sites(self, trial: _Trial, node: str) -> bool:
        """As in `endings.py`, an outbreak counts only against a node that may be its source.

        A licence is spared from the first, or a node could be drained before enough users were struck to show one.
        """
        if not trial.error:
            return False
        outbreak = self.outbreaks.covering(trial.error, round(trial.time * SECOND))
        elsewhere = bool(outbreak and outbreak.by_node[node] < OUTBREAK_SHARE * outbreak.failures)
        return elsewhere or self.outbreaks.kind_of(trial.error) == "license"

    def _chances(self, case: _Case) -> dict[_Record, float]:
        trials = Counter(trial.program for trial in case.trials)
        failures = Counter(trial.program for trial in case.trials if trial.failed)

        site = self._site.without(failures.total(), trials.total()).chance(COLD_RATE)
        return {program: program.without(failures[program], here).chance(site) for program, here in trials.items()}

    def _close(self, node: str) -> None:
        del self._cases[node]
        self._suspects.pop(node, None)

    def _recall(self, program: Hashable) -> _Record:
        """Keeps the programs seen lately in two generations, of which the older is dropped whole."""
        record = self._older_programs.pop(program, None) or _Record()
        if len(self._programs) >= KEPT_PROGRAMS:
            self._older_programs, self._programs = self._programs, {}
        self._programs[program] = record
        return record

    def _new_day(self, time: float) -> None:
        self._midnight = (time // DAY + 1) * DAY
        self._site = _Record(self._site.passes / 2, self._site.failures / 2)
        for node in [name for name, case in self._cases.items() if time - case.last_failure > DAY]:
            self._close(node)
