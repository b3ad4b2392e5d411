"""What is said of one node."""

from dataclasses import dataclass
from datetime import datetime
from typing import Literal

from failcast.analysis.nodes.constants import (
    BLACK_HOLE_RECOVERED_AFTER,
    BLACK_HOLE_SECONDS,
    BLACK_HOLE_SHARE,
    RECOVERED_AFTER,
)

Verdict = Literal["suspect", "cannot tell", "no evidence"]


@dataclass(frozen=True)
class Node:
    """Counts are over the whole log or, for a suspect, from `since` to `until`."""

    node: str
    verdict: Verdict
    attempts: int
    failures: int
    """All of them, with repeats and node failures, and without timeouts."""
    node_failures: int
    programs: int
    """That failed."""
    observed: int
    """Failures, with each crash loop counted once."""
    expected: float
    median_seconds: float | None
    """How long the failures ran."""
    last_failed_job: str | None
    first_failure: datetime | None
    last_failure: datetime | None
    lost_compute: float | None
    """All that the failures held, on this node and on any others, in the unit of `analysis.cost`."""
    q_value: float = 1.0
    since: datetime | None = None
    until: datetime | None = None
    passes_since: int | None = None

    @property
    def suspect(self) -> bool:
        return self.verdict == "suspect"

    @property
    def ongoing(self) -> bool:
        """Whether it is a suspect that has not passed enough work since to be over its fault."""
        enough = BLACK_HOLE_RECOVERED_AFTER if self.black_hole else RECOVERED_AFTER
        return self.suspect and (self.passes_since or 0) < enough

    @property
    def black_hole(self) -> bool:
        quick = self.median_seconds is not None and self.median_seconds <= BLACK_HOLE_SECONDS
        return self.suspect and quick and self.failures >= BLACK_HOLE_SHARE * self.attempts
