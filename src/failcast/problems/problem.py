"""One thing that is wrong, and what to do about it."""

import hashlib
from dataclasses import dataclass
from datetime import datetime
from typing import Literal

from failcast.analysis.job_errors import JobError
from failcast.analysis.nodes.verdicts import Node
from failcast.analysis.sizing import Advice
from failcast.policy.loops.crash_loops import CrashLoop

Kind = Literal["failed", "timeout", "evicted", "node", "site", "outage"]
"""A program's losses of one kind, a bad node, an error that suddenly struck many users, or an outage."""

SITE_KINDS = ("node", "site", "outage")
"""No owner can mend these."""

Step = Literal[
    "drain",
    "mend_node",
    "check_node",
    "check_nodes",
    "hold",
    "cap_retries",
    "ask_if_planned",
    "notify",
    "resize",
    "check_hang",
    "survive_eviction",
    "check_placement",
    "try_another_node",
    "compare_runs",
    "try_short_run",
    "read_output",
    "mend_output_path",
    "fix_error",
    "mend_site",
    "mend_outage",
    "review_outage",
    "see_outage",
    "see_node",
    "mend_held",
]


@dataclass(frozen=True)
class Failures:
    """The manner of a program's losses."""

    jobs: int
    with_cause: int
    """How many have the problem's cause, which is the commonest."""
    successes: int
    successes_since: int
    streak: int
    """How many have come since its last success."""
    typical_seconds: float | None
    exit_code: int | None
    """Given only if they all share it, as are `node` and `detail`."""
    node: str | None
    detail: str | None = None
    given_cpus: float | None = None
    """What they held on average, if that is far more than they asked for, as on a node that is not shared."""


@dataclass(frozen=True)
class Outage:
    programs: int
    jobs: int
    successes: int
    """The jobs that finished during it."""
    successes_since: int
    exit_code: int | None
    """Given only if all its failures share it."""


@dataclass(frozen=True)
class Problem:
    kind: Kind
    subject: str
    """The program, the node, the error's signature, or when the outage began."""
    owner: str | None
    """None where it is the site's, or the log names nobody."""
    cause: str
    attempts: int
    compute: float | None
    gpu_hours: float | None
    first: datetime | None
    last: datetime | None
    ongoing: bool
    next_step: Step
    latest_job: str | None
    money: float | None = None
    weight: float = 0
    """What it is ranked by: see `analysis.prices.Scale`."""
    hung: int = 0
    """How many of its timeouts recorded almost no CPU time."""
    failures: Failures | None = None
    loop: CrashLoop | None = None
    """The program's crash loop that matters most: one that is still going, or else the largest."""
    advice: Advice | None = None
    node: Node | None = None
    error: JobError | None = None
    """The commonest of those read from its attempts' output."""
    users: int = 1
    """How many a site's problem struck."""
    outage: Outage | None = None
    held: bool = False
    """Whether it has stopped only because its latest job is held."""

    @property
    def id(self) -> str:
        """The same in every report and period."""
        return hashlib.sha256(f"{self.kind}\n{self.subject}".encode(errors="replace")).hexdigest()[:12]
