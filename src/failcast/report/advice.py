"""Advice on a request, in words and as the scheduler's own option."""

from failcast import words
from failcast.analysis.sizing import Advice, Resource
from failcast.sources.profile import profile_of
from failcast.trace.reading import Units
from failcast.trace.trace import Trace

NOUNS: dict[Resource, str] = {"memory": "memory", "cpus": "CPU", "time": "time"}


def advice_text(trace: Trace, advice: Advice) -> str:
    """What to ask for and why, in sentences that follow the name of a program or a job."""
    resource, noun = advice.resource, NOUNS[advice.resource]
    if advice.basis == "hung":
        return "Look for a hang, such as a deadlock: it recorded almost no CPU use, so more time would not help."
    if advice.amount is None:
        return f"Ask for more {noun}: the log does not show the limit that it ran out of."
    request = spelled(trace.units, advice, advice.amount)
    if option := option_for(trace, advice):
        request += f" ({option})"
    most = spelled(trace.units, advice, advice.most_used or 0)
    evidence = f"{words.count(advice.runs, 'run')} that finished used up to {most}"
    if advice.direction == "less":
        return f"Ask for less {noun}, {request}: {evidence}."
    if advice.basis == "use":
        return f"Ask for {request}: {evidence}."
    if advice.basis == "request":
        return f"Ask for {request}, with which it has finished."
    rounded = "over " if advice.amount > 2.05 * (advice.asked or 0) else ""
    twice = f"{rounded}twice the {spelled(trace.units, advice, advice.asked or 0)} that it ran out of"
    if advice.basis == "outlier":
        fault = "leak" if resource == "memory" else "hang"
        return f"Look for a {fault} or a larger input: {evidence}. Failing that, try {request}, {twice}."
    return f"Try {request}, {twice}: {'too few finished runs show' if advice.runs else 'no run shows'} what it needs."


def option_for(trace: Trace, advice: Advice) -> str | None:
    profile = profile_of(trace.source)
    if advice.resource == "cpus" or advice.resource not in profile.requests or not advice.amount:
        return None
    per = profile.memory_per if advice.resource == "memory" else None
    # Advice is by the node, and knows neither how many there are nor whether one process holds most of the memory.
    if (per == "job" and advice.multi_node) or (per == "process" and advice.direction == "less"):
        return None
    shares = advice.node_cpus if per in ("core", "process") else None
    return profile.requests[advice.resource](advice.amount / (shares or 1))


def spelled(units: Units, advice: Advice, value: float) -> str:
    """An amount of the resource that the advice is about."""
    if advice.resource == "time":
        return words.duration(value)
    by_node = " a node" if advice.resource == "memory" and advice.multi_node else ""
    return amount(value, getattr(units, advice.resource)) + by_node


def amount(value: float, unit: str) -> str:
    if unit == "GiB" and value < 1:
        value, unit = value * 1024, "MiB"
    return "1 core" if (value, unit) == (1, "cores") else f"{words.number(value)} {unit}"
