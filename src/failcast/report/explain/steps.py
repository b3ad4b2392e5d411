"""What to try next, in words."""

from typing import assert_never

from failcast import words
from failcast.problems.job_steps import (
    AvoidNode,
    Blocked,
    ChangeRequest,
    Compare,
    EitherCode,
    Fix,
    Hint,
    Signalled,
    Step,
    StopLoop,
    Waiting,
)
from failcast.report.advice import advice_text
from failcast.report.explain import phrases
from failcast.report.explain.waits import wait_advice
from failcast.sources.profile import profile_of
from failcast.trace.trace import Trace

_SIGNALS = {
    4: "The program was built for another kind of processor: rebuild it, or ask for nodes that suit it.",
    6: "The program aborted itself: its error output should name the check that failed.",
    7: "A bus error often means that a mapped file changed, or that shared memory ran out.",
    8: "The program made an arithmetic error, such as a division by zero.",
    9: "Something killed it outright, which is most often a memory limit: check its memory use first.",
    11: "The program crashed on a bad memory access: rerun it with core dumps on, or under a debugger.",
    15: "Something outside the program told it to stop.",
}
_HINTS: dict[Hint, str] = {
    "not_executable": "A command could not be run: check its permissions and its first line.",
    "not_found": "A command or a library was not found: check its path, and the modules or image that it loads.",
    "memory_full": "It used all of its memory or nearly: look in its output for an allocation that failed.",
    "fails_at_start": "It fails as it starts: look for a missing file, module or argument at the top of its output.",
    "read_output": "The log does not hold the error itself: run `failcast diagnose` on the job's output.",
    "gave_up": "The program gave up, as ssh and mpirun do when a connection fails: read the end of its output.",
    "no_output_file": "It never ran, and left no output: check that the output file's folder exists, that its owner "
    "can write there, and that the quota is not full.",
    "over_storage": "It was killed for filling its local disk, not for memory: write large files to a volume, or raise "
    "its `ephemeral-storage` limit or the `sizeLimit` of its `emptyDir`.",
    "failed_step": "It counts as finished only because it went on after a part had failed: check its results. "
    "In a script, `set -e` makes the job fail with that part.",
    "node_failure": "A node failed under it, which is not the job's fault: run it again as it is.",
    "turned_away": "It was turned away before it started, so no work was lost. If that recurs, let the scheduler "
    "choose its node, and tell the operator.",
    "evicted": "Evictions are not the job's fault. Checkpoints, or a higher priority, make them cost less.",
}


def step_text(trace: Trace, step: Step) -> str:
    match step:
        case AvoidNode(there):
            avoid = profile_of(trace.source).avoid
            return (
                f"It failed on {there.node}, which `failcast nodes` suspects: "
                f"try it on another node{f' ({avoid(there.node)})' if avoid else ''}."
            )
        case StopLoop(failures):
            return f"It is still in a crash loop after {failures:,} failures: stop it until the fault is mended."
        case ChangeRequest(advice, checkpointed, place):
            text = advice_text(trace, advice) + (f" Set it under {place}." if place else "")
            unless = "If it saves its work and the next run goes on from there, nothing is wrong. If not, "
            return unless + words.uncapital(text) if checkpointed else text
        case Fix(text):
            return text
        case Signalled(signal):
            return _SIGNALS[signal]
        case Compare(success):
            job = profile_of(trace.source).task_id(success.job, success.task)
            return f"Compare it with job {job}, the nearest run that finished{_changes(trace, step)}."
        case Blocked(job):
            culprit = f"job {job}" if job else "the job that it depended on"
            return f"It was cancelled through no fault of its own: find out what stopped {culprit}."
        case Waiting(reason):
            return wait_advice(reason) or f"Look up “{reason}” in the scheduler's manual, or ask an administrator."
        case EitherCode(printed, if_printed, other, if_other):
            readings = (
                f"If it was {code}: {step_text(trace, meaning)}"
                for code, meaning in ((other, if_other), (printed, if_printed))
                if meaning
            )
            return " ".join((f"The log prints exit code {other} as {printed}, so it may be either.", *readings))
        case str():
            return _HINTS[step]
        case _:
            assert_never(step)


def _changes(trace: Trace, runs: Compare) -> str:
    if not runs.failure:
        return ""
    theirs, ours = phrases.request(runs.success, trace.units), phrases.request(runs.failure, trace.units)
    if changed := [f"{theirs[part]} (not {ours[part]})" for part in ours if theirs.get(part, ours[part]) != ours[part]]:
        return f": it had {words.listed(changed)}"
    return ": it asked for the same resources" if ours and ours == theirs else ""
