"""Recognises, from events seen one at a time, the work for which another attempt would fail too.

All its state belongs to one program or another, so programs can be replayed apart.
"""

from collections.abc import Sequence
from typing import Literal, NamedTuple

from failcast.analysis.retries.tries import STARTED, tries
from failcast.defaults import KILLER_FAILURES
from failcast.engine.sql import HOUR
from failcast.policy import constants
from failcast.policy.events import Event
from failcast.policy.loops.evidence import Evidence, FailureRun, Job
from failcast.policy.loops.scorecard import log_odds
from failcast.policy.model import PolicyModel
from failcast.trace.causes import is_fault
from failcast.trace.periods import OVER_AT
from failcast.trace.programs import PAUSE_DAYS
from failcast.trace.trace import Trace

Shape = Literal["restarting", "en_masse", "resubmitted"]

PAUSE = PAUSE_DAYS * 24 * HOUR


class Alarm(NamedTuple):
    time: int
    shape: Shape
    action: Literal["hold", "notify"]
    failures: int
    """Of the task or, for a resubmitted program, of its jobs."""
    evidence: Evidence
    failure: Event
    """The latest one."""


class _Program:
    __slots__ = ("jobs", "last", "recovery")

    def __init__(self, recovery: int) -> None:
        self.last = 0
        self.jobs: FailureRun | None = None
        """The first failure of each job since the last success."""
        self.recovery = recovery
        """The most failures after which one of its tasks has finished."""


class Recogniser:
    """Each task is alarmed at most once between successes, and so is each run of resubmissions."""

    def __init__(self, model: PolicyModel | None = None) -> None:
        self.model = model or PolicyModel()
        """May be replaced at any time."""
        self._jobs: dict[str, Job] = {}
        self._programs: dict[str, _Program] = {}
        self._next_sweep = 0

    def see(self, event: Event) -> Sequence[Alarm]:
        time, kind = event.time, event.kind
        if event.interactive:
            return ()
        if time >= self._next_sweep:
            self._sweep(time)
        job = self._jobs.get(event.job)
        if job is None:
            job = self._jobs[event.job] = Job()
        elif _is_stale(job, time):
            job = self._jobs[event.job] = Job(job.running)
        job.running.pop(event.task, None)
        if kind == "start":
            job.running[event.task] = time
        elif kind == "finished":
            job.last_finish = time
            self._finished(event, job)
        elif is_fault(kind, event.cause):
            job.last_failure = time
            return self._failed(event, job)
        return ()

    def failure_run(self, event: Event) -> FailureRun | None:
        """The failures that count against the event's task."""
        job = self._jobs.get(event.job)
        return job.runs.get(event.task) if job else None

    def job(self, event: Event) -> Job | None:
        return self._jobs.get(event.job)

    def is_persistent(self, event: Event, now: int) -> bool:
        """Whether the event's task, its whole job or its program has been found to fail whatever is tried."""
        job, program = self._jobs.get(event.job), self._programs.get(event.program)
        if job and (job.doomed or ((run := job.runs.get(event.task)) and run.alarmed)):
            return True
        return bool(program and program.jobs and program.jobs.alarmed and now - program.last <= PAUSE)

    def is_loop(self, run: FailureRun, job: Job) -> bool:
        if run.own >= constants.SAME_EXIT_FAILURES and run.last.exit_code and run.always("exit_code"):
            return True
        return log_odds(self.model.scorecard, run, job) >= constants.LOOP_LOG_ODDS

    def _finished(self, event: Event, job: Job) -> None:
        run = job.finish(event.task)
        # A task that failed in one place and finished in another says nothing of its program.
        if run and not (run.one_place and run.last.nodes != event.nodes):
            recovered = self._program(event)
            recovered.recovery = max(recovered.recovery, run.own)
        if program := self._programs.get(event.program):
            program.jobs = None

    def _failed(self, event: Event, job: Job) -> Sequence[Alarm]:
        if event.suspect_node and not event.outage:
            return _on_suspect_node(event, job)
        run = job.runs.get(event.task)
        program = self._program(event)
        alarms = []
        if run is None:
            run = job.runs[event.task] = FailureRun(event)
            if job.first_failure(event):
                return _mass_alarms(job, event.time)
            if job.failed == 1:
                alarms = _resubmitted(program, event)
        elif run.alarmed and not run.spared:
            run.failures += 1
            job.longest_run = max(job.longest_run, run.own)
            return ()
        else:
            run.add(event)
            job.repeaters += run.own == 2 and not event.outage
            job.longest_run = max(job.longest_run, run.own)
        if event.outage or run.spared:
            return _through_outage(run) or alarms
        if job.shares_doom(run):
            return [_mass_alarm(job, run, event.time)]
        return self._restarting(run, job, program) or alarms

    def _restarting(self, run: FailureRun, job: Job, program: _Program) -> list[Alarm]:
        patience = max(self.model.patience, program.recovery + 2, _fewest_failures(run))
        if run.failures < KILLER_FAILURES and (run.own < patience or not self.is_loop(run, job)):
            return []
        run.alarmed = True
        together = job.repeaters > constants.FEWEST_REPEATERS and job.finished <= constants.FEW * job.failed
        evidence = run.evidence(retry_seconds=run.retry_seconds, repeaters=job.repeaters - 1 if together else 0)
        return [
            Alarm(run.last.time, "en_masse" if together else "restarting", "hold", run.failures, evidence, run.last)
        ]

    def _program(self, event: Event) -> _Program:
        program = self._programs.get(event.program)
        if program is None or event.time - program.last > PAUSE:
            program = self._programs[event.program] = _Program(self.model.recoveries.get(event.program, 0))
        program.last = event.time
        return program

    def _sweep(self, now: int) -> None:
        """Frees what would be started afresh anyway, so that the times of sweeps change no alarm."""
        self._next_sweep = now + HOUR * min(1 + len(self._jobs) // 200, 24)
        self._jobs = {
            name: job
            for name, job in self._jobs.items()
            if job.running or ((job.last_failure, job.last_finish) != (None, None) and not _is_stale(job, now))
        }
        self._programs = {name: program for name, program in self._programs.items() if now - program.last <= PAUSE}


def bears_on_alarms(trace: Trace) -> str:
    """SQL for the attempts `a` that can change an alarm: those of failing tasks, the siblings that run beside a
    repeated or mass failure, and the successes that end a run of resubmissions."""
    # Asking this of each attempt in turn would have the engine copy them all.
    return f"""
        a.job || '|' || a.task in (
            select job || '|' || task from {tries(trace)}
            union all
            select job || '|' || task from {trace.attempts} join (
                select job, max(over_us) as last_us, count(*) as n, count(distinct task) as tasks
                from {tries(trace)} where counts group by job
            ) j using (job)
            where (tasks >= {constants.CROWD} or n > tasks) and coalesce(epoch_us(started_at), 0) <= last_us)
        or a.job || '|' || a.task in (
            select job || '|' || task from (
                select job, task, lag(outcome) over (partition by program order by {OVER_AT}, job, task, attempt)
                       as previous
                from {trace.attempts}
                where outcome in ('finished', 'failed') and {STARTED} and not interactive and program in (
                    select program from {tries(trace)} where counts
                    group by program having count(distinct job) >= {constants.FEWEST_JOBS})
            ) endings where previous = 'failed')"""


def _is_stale(job: Job, now: int) -> bool:
    """Whether its record is too old to count. A retry can wait in the queue for days, so failures last longer."""
    if job.last_failure is not None:
        return now - job.last_failure > PAUSE
    return job.last_finish is not None and now - job.last_finish > constants.IDLE


def _fewest_failures(run: FailureRun) -> int:
    """More proof is asked for while the errors differ, while it is cheap, and while the node may be to blame."""
    if run.agreement("exit_code") < 0:
        return constants.DOUBTED_FAILURES
    if run.retry_seconds < constants.CHEAP_SECONDS:
        return constants.DOUBTED_FAILURES if run.one_place else 3
    return 3 if run.one_place else 2


def _on_suspect_node(failure: Event, job: Job) -> list[Alarm]:
    """The node takes the blame. If only other loops accuse it, it does so for no more than a few failures."""
    run = job.runs.get(failure.task)
    if run and run.alarmed:
        return []
    if not failure.doubtful:
        if run and run.one_place and run.last.nodes == failure.nodes:
            del job.runs[failure.task]
        return []
    if run is None:
        job.runs[failure.task] = FailureRun(failure)
        job.failed += 1
        return []
    run.add(failure)
    if run.failures < constants.DOUBTED_FAILURES:
        return []
    run.alarmed = True
    evidence = run.evidence(suspect_node=failure.suspect_node)
    return [Alarm(failure.time, "restarting", "hold", run.failures, evidence, failure)]


def _through_outage(run: FailureRun) -> list[Alarm]:
    """A loop in an outage is told of at its tenth failure, and held once the outage is over or no longer brief."""
    last = run.last
    brief = last.outage and last.time - run.since < constants.BRIEF_OUTAGE
    if run.failures < KILLER_FAILURES or (brief and run.spared):
        return []
    run.alarmed, run.spared = True, brief
    return [Alarm(last.time, "restarting", "notify" if brief else "hold", run.failures, run.evidence(), last)]


def _resubmitted(program: _Program, failure: Event) -> list[Alarm]:
    if program.jobs is None:
        program.jobs = FailureRun(failure)
        return []
    jobs = program.jobs
    if failure.outage and (failure.started or 0) < jobs.last.time:
        # One outage fails all that is running, which is no resubmission.
        return []
    jobs.add(failure)
    counted = jobs.own if jobs.excused else jobs.failures + jobs.matches / 2
    if jobs.alarmed or (counted < constants.RESUBMISSIONS and jobs.failures < KILLER_FAILURES):
        return []
    jobs.alarmed = True
    return [Alarm(failure.time, "resubmitted", "notify", jobs.failures, jobs.evidence(of="jobs"), failure)]


def _mass_alarms(job: Job, now: int) -> list[Alarm]:
    """Alarms for the tasks that had failed before their job was found doomed. The first is left running."""
    doomed = [run for run in job.runs.values() if not run.alarmed and job.shares_doom(run)]
    alarms = [_mass_alarm(job, run, now) for run in doomed]
    return [alarm._replace(action="notify") for alarm in alarms[:1]] + alarms[1:]


def _mass_alarm(job: Job, run: FailureRun, now: int) -> Alarm:
    assert job.wave
    run.alarmed = True
    evidence = Evidence(job.wave.count, "tasks", run_time=job.wave.run_time)
    return Alarm(now, "en_masse", "hold", run.failures, evidence, run.last)
