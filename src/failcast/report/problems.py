"""Problems in words: whose they are, what they cost, the evidence, what to do, and a message for the owner."""

import re
import shlex
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from typing import Literal

from failcast import words
from failcast.analysis.cost import unit
from failcast.analysis.nodes.verdicts import Node
from failcast.problems.details import Details
from failcast.problems.problem import SITE_KINDS, Failures, Outage, Problem, Step
from failcast.problems.ranking import Shortlists
from failcast.report.advice import advice_text, amount
from failcast.report.diagnosis import site_step
from failcast.report.exit_codes import exit_code_text, with_readings
from failcast.sources.profile import profile_of
from failcast.trace.trace import Trace

SOME_LOG = "LOG"
"""Stands in a command for a log that must not, or cannot, be named."""
JOBS_IN_MESSAGE = 5

_NOUNS = {"failed": "failure", "timeout": "timeout", "evicted": "eviction"} | dict.fromkeys(SITE_KINDS, "failure")
_VERBS = {"failed": "failed", "timeout": "timed out", "evicted": "were evicted"} | dict.fromkeys(SITE_KINDS, "failed")
_CAUSES = {"out_of_memory": "out of memory", "node_failure": "node failure", "preempted": "preempted"}
# For the administrator, as "action: reason"; and for the owner.
_STEPS: dict[Step, tuple[str, str]] = {
    "mend_node": ("Mend it, and then put it back: it is out of service", ""),
    "check_node": ("Find out what was wrong with it: it has run work well since", ""),
    "check_nodes": (
        "Check the nodes that went down, and see that such jobs are run again",
        "This was the nodes' fault, not yours. Submit the jobs again, and allow them to be rerun",
    ),
    "check_hang": (
        "Ask the owner whether they hang: either they did, or accounting missed their CPU use",
        "Check whether they hung, since a longer time limit would not help with that",
    ),
    "hold": (
        "Hold the jobs and tell the owner: they are in a crash loop",
        "Please cancel them and read the last run's output, since each retry fails the same way",
    ),
    "cap_retries": (
        "Cap the retries and tell the owner: retrying does not help",
        "Retrying does not help, so please limit the retries and read the last run's output",
    ),
    "ask_if_planned": (
        "Ask the owner whether the restarts are planned: it finished, and a requeue after a checkpoint looks the same",
        "It finished in the end. If it restarts from checkpoints on purpose, nothing needs to change",
    ),
    "notify": (
        "Tell the owner that the jobs keep failing: each is a new job, so a hold would block the run that works",
        "Please read the last failed run's output before you submit more",
    ),
    "resize": ("Ask the owner to request more", "Please request more"),
    "survive_eviction": (
        "Suggest checkpoints or a higher priority: an evicted run may lose its progress",
        "If a run loses its progress when evicted, save checkpoints or ask for a higher priority",
    ),
    "check_placement": (
        "Check the nodes, and whatever places work on them: it was turned away before it started",
        "They were turned away before they started, so no work was lost. Let the scheduler choose their nodes",
    ),
    "try_another_node": (
        "Run one on another node: that tells a bad program from a bad node",
        "Run one on another node. If it works there, tell us, since the node may be at fault",
    ),
    "compare_runs": (
        "Ask the owner what sets the failing runs apart: most runs succeed",
        "Most runs succeed, so look at what sets the failing ones apart, such as their input",
    ),
    "try_short_run": (
        "Suggest a short trial run, and checkpoints: they fail late",
        "They fail late, so try a short run first, and save checkpoints",
    ),
    "mend_output_path": (
        "Ask the owner to check the output folder and their quota: the output file cannot be opened",
        "The output file cannot be opened, so check that its folder exists and that your quota is not full",
    ),
    "read_output": (
        "Ask the owner to read the last run's output",
        "Please read the last failed run's output before you run it again",
    ),
    "fix_error": ("Send the owner the error and its fix", ""),
    "mend_held": (
        "Ask the owner to mend the jobs before they are released: they were in a crash loop, and are held",
        "They are held, since each retry failed the same way. Please read the output before you release them",
    ),
    "mend_outage": ("Check what all jobs share, such as file systems, the network and the latest change", ""),
    "review_outage": ("Find out what was wrong, and tell the owners to resubmit", ""),
    "see_outage": (
        "See the outage first: each of these failures came in it",
        "They failed in an outage that struck many users. Submit them again once it is over",
    ),
    "see_node": (
        "See the bad node first: each of these failures came on one",
        "They failed on a node where other work failed too. Submit them again, away from it",
    ),
    "mend_site": (
        "",
        "This error struck many users at once, so it is the site's and not yours. Resubmit once it is mended",
    ),
}


@dataclass(frozen=True)
class Wording:
    """A problem in plain text, in parts from which a table's row, a page or a mail can be made."""

    title: str
    """`train_model`, `8-core jobs in black` or `Node gpu07`."""
    what: str
    """`86 failures, 69 out of memory`."""
    summary: str
    evidence: tuple[str, ...]
    step: str
    command: str | None
    """Carries out the step."""
    explain: str | None
    """The command that tells of its latest job."""
    message: str | None

    @property
    def action(self) -> str:
        """The step, without its reason. An option in brackets, such as `memory: 2Gi`, stays whole."""
        return re.split(r"[:.] (?![^(]*\))", self.step)[0].removesuffix(".")


@dataclass(frozen=True)
class Finding:
    """A problem, as the top of the report tells it."""

    kind: Literal["costliest", "repeated"]
    id: str
    subject: str
    """The program that it is about, or `node NAME`."""
    user: str | None
    ongoing: bool
    text: str
    next_step: str
    weight: float
    """Compute lost, in the trace's unit, among the costliest; failures, among the most repeated."""


def wording(
    trace: Trace, problem: Problem, details: Details | None = None, currency: str | None = None, log: str = SOME_LOG
) -> Wording:
    """`log` is how a command line names the log."""
    drain, job = profile_of(trace.source).drain, problem.latest_job
    summary = f"{_summary(trace, problem, currency)} {_when(problem)}".strip()
    return Wording(
        title=_heading(problem),
        what=_what(problem) + (f", holding {held}" if (held := _given(trace, problem.failures)) else ""),
        summary=summary,
        evidence=tuple(_evidence(trace, problem)),
        step=_step(trace, problem, to_owner=False),
        command=drain(problem.subject) if drain and problem.next_step == "drain" else None,
        explain=f"failcast explain {log} --job {shlex.quote(job[:200])}" if job else None,
        message=None if problem.kind in SITE_KINDS else owner_message(trace, problem, details, currency),
    )


def told_apart(problems: Sequence[Problem], wordings: Mapping[str, Wording]) -> dict[str, Wording]:
    """Unnamed programs of one owner that would share a title get the parts of their requests that differ."""
    alike: dict[tuple[str | None, str], dict[str, list[str]]] = defaultdict(dict)
    apart = dict(wordings)
    for each in problems:
        if request := _request(each.subject, each.owner):
            alike[each.owner, wordings[each.id].title][each.id] = _rounded(request).split(", ")
    for (_, title), requests in alike.items():
        for key, parts in requests.items():
            if own := [part for part in parts if not all(part in other for other in requests.values())]:
                apart[key] = replace(apart[key], title=f"{title} ({words.brief(', '.join(own))})")
    return apart


def owner_message(trace: Trace, problem: Problem, details: Details | None = None, currency: str | None = None) -> str:
    """Plain text for the owner of a program's problem. It names nothing of anyone else's."""
    greeting = f"Hello {problem.owner}," if problem.owner and not problem.owner.isdigit() else "Hello,"
    return "\n\n".join([greeting, *map("\n".join, owner_paragraphs(trace, problem, details, currency))])


def owner_paragraphs(trace: Trace, problem: Problem, details: Details | None, currency: str | None) -> list[list[str]]:
    """That message after its greeting, each paragraph as its lines."""
    jobs = details.jobs[:JOBS_IN_MESSAGE] if details else [problem.latest_job] if problem.latest_job else []
    paragraphs = [
        [f"Your {_jobs(problem.subject, problem.owner)} {_lost(trace, problem, currency)} {_when(problem)}".strip()],
        [f"- {fact}" for fact in _evidence(trace, problem)],
        [_step(trace, problem, to_owner=True)],
        [f"Latest {'job' if len(jobs) == 1 else 'jobs'}: {', '.join(jobs)}"] if jobs else [],
    ]
    return [lines for lines in paragraphs if lines]


def findings(lists: Shortlists, wordings: Mapping[str, Wording]) -> tuple[tuple[Finding, ...], tuple[Finding, ...]]:
    """The costliest and the most repeated."""

    def finding(kind: Literal["costliest", "repeated"], problem: Problem, weight: float) -> Finding:
        subject, said = "node " * (problem.kind == "node") + problem.subject, wordings[problem.id]
        step = " ".join(filter(None, (said.step, (run := said.command or said.explain) and f"Run: {run}")))
        return Finding(kind, problem.id, subject, problem.owner, problem.ongoing, said.summary, step, weight)

    return (
        tuple(finding("costliest", problem, problem.compute or 0) for problem in lists.costliest),
        tuple(finding("repeated", problem, problem.attempts) for problem in lists.repeated),
    )


def who(program: str, user: str | None) -> str:
    """A program as a plural subject: `ada's “train” jobs`, or `ada's 8-core jobs in black`."""
    return f"{whose(user)} {_jobs(program, user)}" if user else f"The {_jobs(program, user)}"


def whose(user: str) -> str:
    return f"{'User ' * user.isdigit()}{words.brief(user)}'s"


def amounts(problem: Problem, of: str | None, currency: str | None) -> list[str]:
    """What it lost, in each unit that is known."""
    parts = (
        currency is not None and problem.money and words.money(problem.money, currency),
        problem.compute and words.hours(problem.compute, of),
        problem.gpu_hours and words.hours(problem.gpu_hours, "GPU-hours"),
    )
    return [part for part in parts if isinstance(part, str)]


def _heading(problem: Problem) -> str:
    if problem.outage:
        return "Outage across the site"
    if problem.kind == "site":
        return f"Site-wide: {words.brief(problem.subject)}"
    return f"Node {words.brief(problem.subject)}" if problem.node else _title(problem.subject, problem.owner)


def _name(program: str, user: str | None) -> str:
    return program.removeprefix(f"{user} / ") if user else program


def _request(program: str, user: str | None) -> str | None:
    """What a program with no name asks for, by which it is known instead."""
    match = re.fullmatch(r"\[(.*)\]", _name(program, user))
    return match[1] if match else None


def _rounded(request: str) -> str:
    rounded = re.sub(r"\d+\.\d+(?= )", lambda match: words.number(float(match[0])), request)
    return re.sub(r"(?<![\d.,])(1 (?:core|GPU))s", r"\1", rounded)


def _title(program: str, user: str | None) -> str:
    request = _request(program, user)
    if request is None:
        name = _name(program, user)
        return f"program {name}" if name.isdigit() else words.brief(name)
    parts = request.split(", ")
    sizes = [f"{m[1]}-{m[2]} " for part in parts if (m := re.fullmatch(r"([\d.]+) (core|GPU)s", part))]
    place = "" if re.match(r"[\d.]+ |class \d|$", parts[0]) else f" in {words.brief(parts[0])}"
    return f"{sizes[-1] if sizes else 'unnamed '}jobs{place}"


def _jobs(program: str, user: str | None) -> str:
    return f"“{words.brief(_name(program, user))}” jobs" if _request(program, user) is None else _title(program, user)


def _what(problem: Problem) -> str:
    text, failures = words.count(problem.attempts, _NOUNS[problem.kind]), problem.failures
    if problem.node:
        return f"{text} of {words.count(problem.node.programs, 'program')}"
    if problem.kind in SITE_KINDS:
        return f"{text} of {words.count(problem.users, 'user')}"
    if problem.next_step == "fix_error" and problem.error:
        return f"{text}, {words.brief(problem.error.signature)}"
    if problem.hung:
        return f"{text}, almost no CPU use"
    if failures and problem.cause in _CAUSES:
        some = "" if failures.with_cause == problem.attempts else f"{failures.with_cause:,} "
        by = "by " if some and problem.cause == "node_failure" else ""
        return f"{text}, {some}{by}{_CAUSES[problem.cause]}"
    if failures and failures.detail and problem.kind != "timeout":
        return f"{text}, {words.brief(failures.detail).removesuffix('.')}"
    if problem.loop and problem.loop.shape != "resubmitted":
        return f"{text}, {'then finished' if problem.loop.may_be_planned else 'crash loop'}"
    return (
        f"{text}, exit code {failures.exit_code}"
        if failures and failures.exit_code and problem.kind == "failed"
        else text
    )


def _given(trace: Trace, failures: Failures | None) -> str | None:
    return amount(failures.given_cpus, trace.units.cpus) if failures and failures.given_cpus else None


def _summary(trace: Trace, problem: Problem, currency: str | None) -> str:
    jobs = f"Jobs of {words.count(problem.users, 'user')} {_lost(trace, problem, currency)}"
    if problem.outage:
        return f"Work failed all over the site. {jobs}"
    if problem.kind == "site":
        return f"One error, “{words.brief(problem.subject)}”, suddenly struck across the site. {jobs}"
    if not (node := problem.node):
        return f"{who(problem.subject, problem.owner)} {_lost(trace, problem, currency)}"
    return f"Work failed {words.times(problem.attempts)} on node {words.brief(node.node)}, more than it does elsewhere."


def _lost(trace: Trace, problem: Problem, currency: str | None) -> str:
    text = f"{_VERBS[problem.kind]} {words.times(problem.attempts)}"
    hours = words.listed(amounts(problem, unit(trace), None))
    price = f" ({words.money(problem.money, currency)})" if currency is not None and problem.money else ""
    return f"{text}, which lost {hours}{price}." if hours else f"{text}."


def _when(problem: Problem) -> str:
    if not (problem.first and problem.last):
        return ""
    if problem.ongoing:
        return f"It began {words.stamp(problem.first)}, and was still going at the log's end."
    return f"That was {_span(problem.first, problem.last)}."


def _span(first: datetime, last: datetime) -> str:
    return f"at {words.stamp(last)}" if words.stamp(first) == words.stamp(last) else f"from {words.period(first, last)}"


def _step(trace: Trace, problem: Problem, to_owner: bool) -> str:
    error = problem.error
    if error and problem.next_step == "mend_site" and not to_owner:
        node = error.kind != "license" and problem.failures and problem.failures.node
        step = f"Check node {words.brief(node)}, where all of them ran" if node else site_step(error.kind)
        return f"{step}: it struck many users at once, so it is not theirs to mend."
    if error and error.fix and problem.next_step == "fix_error":
        return error.fix if to_owner else f"{_STEPS['fix_error'][0]}: {error.fix}"
    if problem.next_step == "notify" and not (problem.ongoing or to_owner):
        return "Ask the owner whether it is mended: one job failed after another."
    if problem.next_step == "drain":
        return f"{profile_of(trace.source).drain_step} and check it."
    if not problem.advice or problem.next_step != "resize":
        return f"{_STEPS[problem.next_step][to_owner]}."
    caveat = " If the runs continue from checkpoints, nothing needs to change." * (problem.kind == "timeout")
    return advice_text(trace, problem.advice) + caveat


def _evidence(trace: Trace, problem: Problem) -> Iterator[str]:
    if error := problem.error:
        some = f"In {error.attempts:,} of them, such as job" if error.attempts > 1 else "In job"
        yield f"{some} {words.brief(error.job)}, the output shows: {error.line or error.signature}"
    if problem.node:
        yield from _node_evidence(problem.node)
    elif problem.outage:
        yield from _outage_evidence(trace, problem.outage)
    elif problem.failures:
        yield from _manner(trace, problem, problem.failures)
        if problem.kind != "site":
            yield _successes(problem.failures, _VERBS[problem.kind])
    if (loop := problem.loop) and not loop.may_be_planned:
        sign = (
            "Running it again had stopped helping"
            if loop.shape == "resubmitted"
            else f"Job {loop.job} was in a crash loop"
        )
        more = f", and {words.count(loop.failures_after, 'more failure')} followed" if loop.failures_after else ""
        yield f"{sign} by {words.stamp(loop.alarm_at)}{more}."
    if problem.kind not in SITE_KINDS and (request := _request(problem.subject, problem.owner)):
        yield f"The jobs have no name of their own, and are grouped by their request: {_rounded(request)}."


def _manner(trace: Trace, problem: Problem, failures: Failures) -> Iterator[str]:
    several = problem.attempts > 1
    each = "Each" if several else "It"
    if problem.cause in _CAUSES:
        some = f"{failures.with_cause:,} of them" if failures.with_cause < problem.attempts else each
        yield f"{some} ended as “{_CAUSES[problem.cause]}”."
    if failures.detail:
        yield words.sentence(f"The scheduler says: {with_readings(trace, words.brief(failures.detail))}")
    if problem.hung:
        yield f"{problem.hung:,} of them recorded almost no CPU use: they hung, or accounting missed it."
    if failures.typical_seconds is not None:
        yield f"{'A typical one' if several else 'It'} ran for {words.duration(failures.typical_seconds)}."
    if held := _given(trace, failures):
        yield f"{'On average each' if several else 'It'} was given {held}, far more than it asked for. All are counted."
    if failures.exit_code and problem.kind == "failed":
        yield f"{each} had {exit_code_text(trace, failures.exit_code)}."
    if failures.node:
        yield f"{each} ran on node {words.brief(failures.node)}."


def _successes(failures: Failures, verb: str) -> str:
    if not failures.successes:
        return "No run succeeded in this period."
    text = f"{words.count(failures.successes, 'run')} succeeded"
    if failures.successes_since == failures.successes:
        return f"{text} afterwards."
    if failures.successes_since:
        return f"{text}, {failures.successes_since:,} of them afterwards."
    return f"{text}, but the last {failures.streak:,} {verb}." if failures.streak > 1 else f"{text} earlier."


def _outage_evidence(trace: Trace, outage: Outage) -> Iterator[str]:
    failed = f"{words.count(outage.jobs, 'job')} of {words.count(outage.programs, 'program')} failed"
    yield f"{failed} on several nodes, while {outage.successes or 'none'} finished."
    if outage.exit_code:
        yield f"Each failure had {exit_code_text(trace, outage.exit_code)}."
    if outage.successes_since:
        yield f"{words.count(outage.successes_since, 'job')} succeeded afterwards."


def _node_evidence(node: Node) -> Iterator[str]:
    yield f"{node.failures:,} of its {words.count(node.attempts, 'attempt')} failed in its worst stretch."
    once = f" That compares with {node.observed:,} here, a crash loop counted once." * (node.observed != node.failures)
    yield f"Elsewhere, the same work would have had {words.number(node.expected)} failures.{once}"
    if node.black_hole:
        yield f"It is a black hole: work fails there in about {words.duration(node.median_seconds or 0)}."
    if node.node_failures:
        yield f"The scheduler recorded {words.count(node.node_failures, 'node failure')}."
    if node.passes_since:
        yield f"{words.count(node.passes_since, 'attempt')} succeeded there afterwards."
