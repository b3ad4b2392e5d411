"""What the scheduling study's figures call for. A log that shows no problem gets no advice."""

from collections.abc import Iterator

from failcast import words
from failcast.analysis.cost import unit
from failcast.analysis.scheduling.pace import Pace
from failcast.analysis.scheduling.rescheduling import Ladder, Rescheduling
from failcast.analysis.scheduling.study import SchedulingStudy
from failcast.analysis.sizing import Shortage, Surplus
from failcast.report import effects
from failcast.report.advice import NOUNS, advice_text, spelled
from failcast.report.problems import who
from failcast.trace.trace import Trace


def recommendations(trace: Trace, study: SchedulingStudy) -> list[str]:
    return [
        *_evictions(trace, study.rescheduling),
        *(_shortage(trace, shortage) for shortage in study.shortages),
        *(_surplus(trace, surplus) for surplus in study.surpluses),
        *_placement(study.pace),
        *_constraints(study.rescheduling.constraints),
    ]


def _evictions(trace: Trace, study: Rescheduling) -> Iterator[str]:
    if not study.most_evicted:
        return
    kind, group = study.most_evicted
    cost = f", at a cost of {words.hours(group.evicted_compute, unit(trace))}" if group.evicted_compute else ""
    advice = "Have that work checkpoint, or raise the priority of what must finish."
    if group.seconds_to_eviction:
        advice = (
            f"Such a run typically lasts {words.duration(group.seconds_to_eviction)}: have that work checkpoint more "
            "often than that, or guarantee it a longer run before it can be preempted."
        )
    yield (
        f"Work in {kind} {words.brief(group.name)} is evicted over and over: {group.evictions:,} times, "
        f"{words.share(group.evicted or 0)} of its runs{cost}. {advice}"
    )


def _shortage(trace: Trace, shortage: Shortage) -> str:
    advice = shortage.advice
    highest = f" (up to {spelled(trace.units, advice, advice.asked)})" if advice.asked else ""
    return (
        f"{who(shortage.program, shortage.user)} hit their {advice.resource} limit{highest} {shortage.hits:,} times. "
        f"{advice_text(trace, advice)}"
    )


def _surplus(trace: Trace, surplus: Surplus) -> str:
    advice = surplus.advice
    return (
        f"{who(surplus.program, surplus.user)} ask for {spelled(trace.units, advice, advice.asked or 0)}. The surplus "
        f"is {words.share(surplus.share)} of the {NOUNS[advice.resource]} that finished work reserved. "
        f"{advice_text(trace, advice)}"
    )


def _placement(pace: Pace) -> Iterator[str]:
    if place := pace.fastest:
        where = {"shape": "on machines of", "family": "on nodes", "queue": "in queue"}[place.by]
        yield (
            f"Work {where} {words.brief(place.name)} takes {effects.times(place.alike)} the time that it takes "
            "elsewhere: of the work that can run there, send what is urgent."
        )


def _constraints(ladder: Ladder | None) -> Iterator[str]:
    costs = []
    if ladder and ladder.added_reschedulings:
        costs.append(f"adds {words.number(ladder.added_reschedulings)} reschedulings to a task")
    if ladder and ladder.added_wait:
        costs.append(f"makes it wait {effects.factor(ladder.added_wait)}× as long")
    if costs:
        yield f"Ask owners to drop the constraints that a task can do without: each one {' and '.join(costs)}."
