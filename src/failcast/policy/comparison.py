"""Every fixed cap beside the recogniser, and which of them suits a site."""

from dataclasses import dataclass

from failcast.analysis.retries.retries import hopeless_exit_codes
from failcast.analysis.retries.study import killer_study
from failcast.analysis.retries.tries import tries
from failcast.engine.base import Relation
from failcast.policy.account import Account, ProgramCap, Stopped, accounts, effects, program_caps, stopped
from failcast.policy.constants import CAUTIOUS_CAP, FEW_TASKS, FEWEST_JOBS, NEARLY, TOLERATED_HARM, WORTH_IT
from failcast.policy.policies import BACKOFF_FAILURES, CAPS, backoff_seconds, cap_holds
from failcast.trace.trace import Trace

MOST_STOPPED = 20


@dataclass(frozen=True)
class Comparison:
    failures: int
    failed_compute: float
    """Timeouts and interactive work aside."""
    retried: bool
    """Whether any failed task ran again under its own id."""
    notices: int
    """The runs of resubmissions that the recogniser told owners of."""
    accounts: tuple[Account, ...]
    """The recogniser's, the caps' from the lowest, and that of Kubernetes' backoff."""
    best: Account | None
    best_cap: int | None
    stopped: tuple[Stopped, ...]
    """By the best policy or, if there is none, by the recogniser."""
    hopeless_exit_codes: tuple[int, ...]
    program_caps: tuple[ProgramCap, ...]

    @property
    def loops(self) -> Account:
        return self.accounts[0]

    @property
    def caps(self) -> dict[int, Account]:
        return dict(zip(CAPS, self.accounts[1:-1], strict=True))

    @property
    def recommended(self) -> str | None:
        return self.best.policy if self.best else "notify" if self.notices else None


def compare(trace: Trace, alarms: Relation) -> Comparison:
    """`alarms` is a table of the recogniser's decisions."""
    changes = effects(trace, _decisions(alarms, tries(trace)), tries(trace))
    loops, *capped, backoff = accounts(trace, changes, ["loops", *(f"cap:{cap}" for cap in CAPS), "backoff"])
    caps = dict(zip(CAPS, capped, strict=True))
    whole = trace.row(
        f"select count(*) as failures, coalesce(sum(compute), 0) as failed_compute from {tries(trace)} where counts"
    )
    fit = [cap for cap, own in caps.items() if _is_fit(own, **whole) and (cap >= CAUTIOUS_CAP or own.held >= FEW_TASKS)]
    # Of caps that save the same, the highest is the safest.
    best_cap = max(fit, key=lambda cap: (_saved(caps[cap]), caps[cap].reschedulings_avoided, cap), default=None)
    best = caps[best_cap] if best_cap else None
    if _is_fit(loops, **whole) and not (best and _saved(best) >= NEARLY * _saved(loops)):
        best = loops
    comparison = Comparison(
        **whole,
        retried=bool(killer_study(trace).retries),
        notices=trace.row(f"select count(*) as n from {alarms} where shape = 'resubmitted'")["n"],
        accounts=(loops, *capped, backoff),
        best=best,
        best_cap=best_cap,
        stopped=stopped(trace, changes, (best or loops).policy, MOST_STOPPED),
        hopeless_exit_codes=hopeless_exit_codes(trace, FEWEST_JOBS),
        program_caps=program_caps(trace, CAPS),
    )
    trace.drop(changes)
    return comparison


def _decisions(alarms: Relation, failing: Relation) -> str:
    """SQL for what every policy decides. Those of the caps and of the backoff need no replay."""
    waits = " ".join(f"when {n} then {backoff_seconds(n)}" for n in range(1, BACKOFF_FAILURES))
    no_node = "cast(null as varchar)"
    return f"""
        select 'loops' as policy, job, task, attempt, decided_us, node, action, seconds from {alarms}
        union all
        select 'cap:' || cast(cap as varchar), job, task, attempt, held_us, {no_node}, 'hold', 0
        from ({cap_holds(failing)}) h
        union all
        select 'backoff', job, task, attempt, over_us, {no_node},
               case when failures = {BACKOFF_FAILURES} then 'hold' else 'delay' end, case failures {waits} end
        from {failing} where failed and failures <= {BACKOFF_FAILURES}"""


def _saved(account: Account) -> float:
    # Rounding hides the last digits, in which the engines' sums differ.
    return round(account.compute_saved, 6)


def _is_fit(account: Account, failures: int, failed_compute: float) -> bool:
    harmless = account.good_stopped <= TOLERATED_HARM * account.held and account.good_compute <= account.compute_saved
    pays = account.compute_saved > WORTH_IT * failed_compute or account.reschedulings_avoided > WORTH_IT * failures
    return harmless and pays
