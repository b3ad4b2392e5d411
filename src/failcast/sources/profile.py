"""All that is particular to a scheduler, beyond reading its log."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from importlib import import_module
from typing import Literal

from failcast.sources.script import Directive
from failcast.sources.submission import ReadSubmission
from failcast.trace.causes import Resource
from failcast.trace.reading import Need, Source

_USUAL: dict[Need, str] = {
    "outcomes": "a column of states",
    "ids": "a column of job ids",
    "users": "a column of users",
    "names": "a column of job names",
    "submissions": "times of submission",
    "starts": "start times",
    "run_times": "start and end times",
    "requests": "columns of cores and memory",
    "allocations": "a column of cores",
    "nodes": "a column of node names",
    "usage": "peak memory and CPU time",
    "dependencies": "a column named dependencies",
    "priority": "priorities or queues",
}
_UNUSUAL: dict[Need, str] = {"retries": "retries under new job ids do not count"}


@dataclass(frozen=True)
class RetryCap:
    title: str
    setting: Callable[[int, Sequence[int]], str]
    """From the retries to allow, and the exit codes that are not worth one."""


@dataclass(frozen=True)
class Profile:
    """Whatever a scheduler has no way to say is None. Names from a log are quoted for the shell by these functions."""

    inputs: Mapping[Need, str] = field(default_factory=lambda: _USUAL)
    """What to add to an export, for each thing that an analysis may need."""
    add: str = "add {}"
    separator: str = " and "
    otherwise: Mapping[Need, str] = field(default_factory=lambda: _UNUSUAL)
    """What to say where adding is not the way."""
    requests: Mapping[Resource, Callable[[float], str]] = field(default_factory=dict)
    """The option that asks for an amount, in GiB or in seconds."""
    memory_per: Literal["node", "core", "process", "job"] = "node"
    """What its option's amount of memory is for."""
    drain: Callable[[str], str] | None = None
    drain_step: str = "Take the node out of service"
    avoid: Callable[[str], str] | None = None
    """The option that keeps a job off a node."""
    holds: tuple[str, ...] = ()
    """The reasons for waiting that last until someone releases the job."""
    retry_cap: RetryCap | None = None
    watch: str | None = None
    """Its name in `failcast watch`."""
    submission: ReadSubmission | None = None
    directive: Directive | None = None
    """What marks a script as written for it."""
    resubmitted: str = "resubmitted"
    """How a program comes to have one job after another."""
    keeps_other_files: bool = False
    """Its logs lie among files that are no logs, such as its settings or its jobs' output."""
    task_separator: str = "/"
    task_end: str = ""
    exit_codes: Callable[[int], tuple[int, ...]] = lambda code: (code,)
    """All the exit codes that its log may print as this one."""
    services: bool | None = False
    """Whether it runs work that is never meant to end, so that "will it fail?" needs a "within how long?".

    None where only the log can show.
    """

    def remedy(self, *needs: Need) -> str:
        """How to get what a log lacks."""
        added = self.separator.join(dict.fromkeys(self.inputs[need] for need in needs if need in self.inputs))
        others = [self.otherwise.get(need, "this format has none") for need in needs if need not in self.inputs]
        return "; ".join(dict.fromkeys([*([self.add.format(added)] if added else []), *others]))

    def task_id(self, job: str, task: str | None) -> str:
        """A task as the scheduler spells it. A heterogeneous component brings its own `+`."""
        if not task or task.startswith("+"):
            return job + (task or "")
        return job + self.task_separator + task + self.task_end


def profile_of(source: Source) -> Profile:
    """A reader has a profile if it names one `PROFILE`, and may name others for its `DIALECTS`."""
    from failcast.sources.formats import FORMATS

    reader = import_module(f"failcast.sources.{FORMATS[source.name]}") if source.name in FORMATS else None
    # Nothing is known of a source with no reader, such as pushed events, not even that its work ends.
    usual: Profile = getattr(reader, "PROFILE", Profile(services=None if reader else True))
    return getattr(reader, "DIALECTS", {}).get(source.dialect) or usual


def profiles() -> dict[str, Profile]:
    from failcast.sources.formats import FORMATS

    return {name: profile_of(Source(name, name)) for name in FORMATS}


def retry_caps(source: Source) -> list[RetryCap]:
    """That of the log's own scheduler or, if it has none, of those that we can follow live."""
    own = profile_of(source).retry_cap
    return [own] if own else [each.retry_cap for each in profiles().values() if each.retry_cap and each.watch]
