"""What is likely to go wrong with a job that is about to be submitted."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta
from pathlib import Path

from failcast.analysis import precedent
from failcast.analysis.precedent import Shortfall, Streak, Thresholds
from failcast.engine.start import running
from failcast.errors import FailcastError
from failcast.sources import asking, loading
from failcast.sources.logfile import Hints
from failcast.sources.profile import profile_of
from failcast.sources.submission import Submission
from failcast.store import journal, manifest
from failcast.trace.reading import Source
from failcast.trace.trace import Trace


@dataclass(frozen=True)
class Risks:
    """As in `predict`, at submission."""

    risk: float
    risk_timeout: float | None
    risk_memory: float | None
    at_risk: bool
    horizon: float | None


@dataclass(frozen=True)
class Forewarning:
    job: Submission
    runs: int = 0
    """The earlier ones that were read."""
    shortfalls: tuple[Shortfall, ...] = ()
    streak: Streak | None = None
    risks: Risks | None = None
    unread: tuple[str, ...] = ()
    """Why the history or the model could not be used."""
    last_failed: str | None = None
    """The latest run's job, if it failed."""

    @property
    def likely_fails(self) -> bool:
        """The model's own threshold suits an operator. An owner is bothered only over a known job, at even odds."""
        return bool(self.runs and self.risks and self.risks.at_risk and self.risks.risk >= 0.5)


def forewarn(trace: Trace, job: Submission, model: Path | None) -> Forewarning:
    runs = precedent.read_runs(precedent.owned(trace, precedent.namesakes(job)))
    now = _submitted_at(trace.end or datetime.now(UTC))
    shortfalls = tuple(precedent.shortfalls(job, runs, now, trace.units, Thresholds()))
    failed = runs[0].job if runs and runs[0].failed else None
    found = Forewarning(job, len(runs), shortfalls, precedent.streak(job, runs, now), last_failed=failed)
    if not (model and os.access(model, os.R_OK)):
        return found
    from failcast.learn.model import load_model
    from failcast.learn.submission import score_submission

    try:
        loaded = load_model(model)
        scores = score_submission(trace, loaded, job, now)
    except FailcastError as error:
        return replace(found, unread=(str(error),))
    risks = Risks(
        scores["risk"], scores.get("risk_timeout"), scores.get("risk_memory"), scores["at_risk"], loaded.horizon
    )
    return replace(found, risks=risks)


def source_of(history: Trace | Path | None) -> Source | None:
    if not isinstance(history, Path):
        return history.source if history else None
    try:
        return next((piece.source for piece in manifest.read(history).pieces), None)
    except (FailcastError, OSError):
        return None


def _submitted_at(log_end: datetime) -> datetime:
    """The present or, if the log is too old to say anything of that, just after its end."""
    now, after = datetime.now(UTC), log_end + timedelta(seconds=1)
    return now if after < now < log_end + timedelta(microseconds=precedent.STALE_US) else after


@contextmanager
def own_history(job: Submission, store: Path | None) -> Iterator[Trace | str | None]:
    """From the store if it can be read, and else from the scheduler. None if there is none, or why it is not known."""
    sources: list[Path | str] = [store] if store else []
    sources += [job.scheduler] if asking.can_ask(job.scheduler) else []
    if store and os.access(store, os.R_OK | os.X_OK) and journal.exists(store):
        # A live service's latest events take as long to merge as the store is large.
        sources.reverse()
    reason = (
        None if job.scheduler in sources else "there is no history of its scheduler: give --store, or configure one"
    )
    for source in sources:
        with running("duckdb", 1, None) as engine:
            try:
                if isinstance(source, Path):
                    trace = loading.load(engine, source, Hints())
                else:
                    question = replace(asking.period(None, None), user=job.user, name=job.name)
                    trace = loading.answered(engine, source, question)
            except asking.NothingFound:
                reason = None
                break
            except (FailcastError, OSError) as error:
                reason = str(error)
                continue
            if trace.source.name == job.scheduler or not profile_of(trace.source).submission:
                yield trace
                return
    yield reason
