"""What `check` says of a job, in words and as JSON."""

import math
from collections.abc import Iterator
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from failcast import words
from failcast.analysis.charges import CHECKPOINT_RUNS
from failcast.analysis.precedent import Shortfall, Streak
from failcast.problems.forewarning import Forewarning, Risks, forewarn, own_history
from failcast.report.advice import advice_text, option_for, spelled
from failcast.report.exit_codes import exit_code_text
from failcast.sources.submission import Submission
from failcast.trace.causes import SIGNALS
from failcast.trace.trace import Trace


@dataclass(frozen=True)
class Caution:
    kind: str
    """`timeout`, `out_of_memory`, `failures`, `risk` or `script`."""
    text: str
    evidence: Shortfall | Streak | None = None
    option: str | None = None
    """What to ask for, as the scheduler spells it."""


@dataclass(frozen=True)
class Check:
    found: Forewarning
    warnings: tuple[Caution, ...]
    """Empty for a sound job."""

    @property
    def summary(self) -> str:
        """The one line for a job with no warnings."""
        found, name = self.found, words.brief(self.found.job.name)
        risk = f" {_risk_text(found.risks)}" if found.risks else ""
        if found.last_failed:
            return f"No warning from your {_last(found.runs)} of {name}, though job {found.last_failed} failed.{risk}"
        if found.runs:
            return f"Nothing to warn of in your {_last(found.runs)} of {name}.{risk}"
        return f"No earlier runs of {name} to go by.{risk}"

    def to_json(self) -> dict[str, Any]:
        found = self.found
        job = {name: None if value == math.inf else value for name, value in asdict(found.job).items()}
        return {
            "job": {name: job[name] for name in _REQUEST},
            "runs": found.runs,
            "warnings": [
                {"kind": each.kind, "text": each.text, "option": each.option, **_evidence(each)}
                for each in self.warnings
            ],
            **{name: getattr(found.risks, name, None) for name in ("risk", "risk_timeout", "risk_memory")},
            "unread": list(found.unread),
        }


_REQUEST = (
    *("scheduler", "name", "user", "account", "queue", "qos", "tasks", "node_count", "cpus", "gpus", "time_limit"),
    *("memory", "memory_is_total"),
)


def check(job: Submission, history: Trace | Path | None, model: Path | None) -> Check:
    if isinstance(history, Trace):
        found = forewarn(history, job, model)
        return Check(found, (*_script_warnings(job), *_warnings(history, found)))
    with own_history(job, history) as trace:
        if isinstance(trace, Trace):
            return check(job, trace, model)
        return Check(Forewarning(job, unread=(trace,) if trace else ()), _script_warnings(job))


def _script_warnings(job: Submission) -> tuple[Caution, ...]:
    return tuple(Caution("script", note) for note in job.notes)


def _warnings(trace: Trace, found: Forewarning) -> Iterator[Caution]:
    for each in found.shortfalls:
        option = None if each.hung else option_for(trace, each.advice)
        kind = "timeout" if each.resource == "time" else "out_of_memory"
        yield Caution(kind, " ".join(_shortfall_text(trace, found.job, each)), each, option)
    if found.streak:
        yield Caution("failures", _streak_text(trace, found.job, found.streak), found.streak)
    if found.risks and found.likely_fails:
        yield Caution("risk", _risk_text(found.risks))


def _last(runs: int) -> str:
    return "last run" if runs == 1 else f"last {runs:,} runs"


def _latest(job: Submission, some: int, runs: int) -> str:
    return f"{'Your' if some == runs else f'{some:,} of your'} {_last(runs)} of {words.brief(job.name)}"


def _shortfall_text(trace: Trace, job: Submission, found: Shortfall) -> Iterator[str]:
    is_time = found.resource == "time"
    ran_out, needed = ("timed out", "took longer") if is_time else ("ran out of memory", "used more memory")
    stated = job.time_limit if is_time else job.memory
    request = spelled(trace.units, found.advice, found.request) if found.request else None
    opening = f"{_latest(job, found.hits or found.larger, found.runs)} {ran_out if found.hits else needed}"
    last = f"(job {found.last_job}, {words.local(found.last_at):%Y-%m-%d})"
    if found.larger:
        yield f"{opening} than the {request} that this job asks for {last}."
    else:
        limit = found.limit and spelled(trace.units, found.advice, found.limit)
        asks = f"asks for {'the same' if limit == request else request}" if stated else "leaves its limit to the site"
        yield f"{opening}{f' at {limit}' if limit else ''} {last}, and this job {asks}."
    if found.hung:
        yield "Next to no CPU was used, so more time will not help: look for a hang."
        return
    yield advice_text(trace, found.advice)
    if job.memory_option and not is_time:
        yield f"That replaces {job.memory_option}."
    if is_time and found.hits == found.runs >= CHECKPOINT_RUNS and job.tasks == 1:
        yield "If each run goes on from a checkpoint, nothing is wrong."


def _streak_text(trace: Trace, job: Submission, streak: Streak) -> str:
    error, how = streak.error, "failed"
    if error.cause == "out_of_memory":
        how = "ran out of memory"
    elif error.signal in SIGNALS:
        how = f"died of {SIGNALS[error.signal]}"
    elif error.exit_code:
        how = f"failed with {exit_code_text(trace, error.exit_code)}"
    last = f"(job {streak.last_job}, {words.local(streak.last_at):%Y-%m-%d})"
    said = f": “{words.brief(streak.said)}”" if streak.said else ""
    step = streak.fix or f"Unless you have mended that, see `failcast explain {streak.last_job}` first."
    return f"{_latest(job, streak.runs, streak.runs)} {how} {last}{said}. {step}"


def _risk_text(risks: Risks) -> str:
    within = f" within {words.duration(risks.horizon)}" if risks.horizon else ""
    parts = {"timeout": risks.risk_timeout, "memory": risks.risk_memory}
    of_which = ", ".join(f"{name} {risk:.0%}" for name, risk in parts.items() if risk is not None)
    return (
        f"The site's model puts its risk of failing{within} at {risks.risk:.0%}{f' ({of_which})' if of_which else ''}."
    )


def _evidence(warning: Caution) -> dict[str, Any]:
    if not warning.evidence:
        return {}
    return asdict(warning.evidence) | {"last_at": warning.evidence.last_at.isoformat()}
