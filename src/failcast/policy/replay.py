"""What a policy would have saved and harmed on a site's own history."""

from __future__ import annotations

import copy
import logging
from dataclasses import asdict, dataclass, field, replace
from datetime import datetime
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

import pyarrow as pa

from failcast import defaults, words
from failcast.analysis.cost import unit
from failcast.analysis.retries.tries import tries_of
from failcast.engine.base import Relation
from failcast.engine.sql import lit
from failcast.errors import FailcastError
from failcast.policy.account import IS_ORDER, Account, ProgramCap, Stopped, accounts, effects, program_caps, stopped
from failcast.policy.cloning.gains import Cloning, gains
from failcast.policy.decisions import decisions, grants, taken
from failcast.policy.interface import Policy
from failcast.policy.listing import Explain, Listing
from failcast.policy.loops.search import lacking
from failcast.policy.model import PolicyModel
from failcast.policy.policies import Cap, named
from failcast.trace.trace import Trace

if TYPE_CHECKING:
    from failcast.learn.model import Model

log = logging.getLogger(__name__)

CURVE = (0.01, 0.02, 0.05, 0.1, 0.2)
MOST_STOPPED = 100


@dataclass(frozen=True)
class Replay:
    ledger: Account
    unit: str | None
    """Of compute; None if the log has no run times."""
    start: datetime
    end: datetime
    actions: dict[str, int]
    """How many decisions there were of each kind."""
    retries: int
    """The attempts in the period that follow an earlier one. Without any, the log cannot show what a policy changes."""
    stopped: tuple[Stopped, ...]
    """The largest of the good tasks that were held. `decisions` marks them all."""
    cloning: Cloning | None
    """At the budget asked for; None if the policy offered no clone."""
    curve: tuple[Cloning, ...]
    program_cap: ProgramCap | None
    """For a cap, what it would do if it counted a program's resubmissions too."""
    hindsight: bool
    """Whether the model was trained on the period that was replayed."""
    listing: Listing = field(repr=False)

    @cached_property
    def decisions(self) -> pa.Table:
        return self.listing.table()

    @property
    def totals(self) -> pa.Table:
        """One row: `ledger`, its unit and, if there were clones, `cloning`."""
        account, cloning = asdict(self.ledger), asdict(self.cloning) if self.cloning else {}
        return pa.Table.from_pylist([account | {"unit": self.unit} | cloning | account])


def replay(
    trace: Trace,
    policy: Policy | str = defaults.POLICY,
    model: Model | str | Path | None = None,
    since: str | datetime | None = None,
    budget: float | str = defaults.CLONE_BUDGET,
    explain: Explain = str,
) -> Replay:
    """Runs `cap:N`, `backoff`, `loops`, `clone`, `auto` or a copy of your own policy, which acts from `since` on."""
    learned, share = PolicyModel.of(model, trace.units), words.parse_share(budget)
    policy = named(policy, learned) if isinstance(policy, str) else policy
    if not isinstance(policy, Policy):
        raise FailcastError("a policy is a name such as 'cap:3', or an instance of a subclass of Policy")
    if lack := lacking(trace):
        raise FailcastError(lack)
    assert trace.start
    assert trace.end
    first = _first(since, trace.start, trace.end)
    log.info("Replaying %s", policy.name)
    offers = decisions(trace, copy.deepcopy(policy), first)

    paid = None
    curve: tuple[Cloning, ...] = ()
    if trace.row(f"select count(*) as n from {offers} where action = 'clone'")["n"]:
        log.info("Spending the budget for clones")
        shares = tuple(sorted({*CURVE, share}))
        paid = grants(trace, offers, shares, first)
        curve = gains(trace, paid, shares, first)
    cloning = next((point for point in curve if point.budget == share), None)

    decided = trace.table(taken(offers, paid, share))
    trace.drop(*filter(None, (offers, paid)))
    acted = tries_of(trace, f"select distinct job, task from {decided} where {IS_ORDER}")
    changes = effects(trace, f"select *, {lit(policy.name)} as policy from {decided}", acted)
    trace.drop(acted)
    [account] = accounts(trace, changes, [policy.name])
    if cloning:
        waiting = account.waiting_saved + cloning.waiting_saved
        account = replace(account, compute_added=cloning.compute_added, waiting_saved=waiting)
    actions = trace.rows(f"select action, count(*) as n from {decided} group by action order by action")
    in_period = f"and started_at >= {lit(first)}" if first else ""
    return Replay(
        ledger=account,
        unit=unit(trace),
        start=first or trace.start,
        end=trace.end,
        actions={row["action"]: row["n"] for row in actions},
        retries=trace.row(f"select count(*) as n from {trace.attempts} where attempt > 1 and ran {in_period}")["n"],
        stopped=stopped(trace, changes, policy.name, MOST_STOPPED),
        cloning=cloning,
        curve=curve,
        program_cap=next(iter(program_caps(trace, [policy.limit], first)), None) if type(policy) is Cap else None,
        hindsight=learned.overlaps(first or trace.start, trace.end) and not isinstance(policy, Cap),
        listing=Listing(trace, _decision_rows(decided, changes), "reason", explain),
    )


def _first(since: str | datetime | None, start: datetime, end: datetime) -> datetime | None:
    first = words.parse_time(since, end) if since else None
    if first and first > end:
        raise FailcastError(f"the log ends at {words.stamp(end)}, which is before --since")
    return first if first and first > start else None


def _decision_rows(decided: Relation, changes: Relation) -> str:
    return f"""
        select job, task, attempt, make_timestamptz(started_us) as started_at,
               make_timestamptz(decided_us) as decided_at, action, reason, node as avoid_node,
               case when action = 'delay' then seconds end as delay_seconds,
               case when action = 'hold' then spoiled end as wrongly_stopped,
               case when action = 'hold' then fate end as fate, evidence as counts
        from {decided} left join {changes} using (job, task) order by decided_us, job, task, attempt, action"""
