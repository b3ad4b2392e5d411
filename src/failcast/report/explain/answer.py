"""A few lines for a job's owner: what happened, the line that shows it, and what to change."""

import os
from collections.abc import Iterator, Sequence

from failcast import words
from failcast.analysis.history.output import JobOutput
from failcast.analysis.history.story import Attempt
from failcast.problems.job_answer import JobAnswer
from failcast.problems.job_verdict import is_unexplained
from failcast.report.advice import amount
from failcast.report.blocks import Block, Code, Text
from failcast.report.explain import phrases
from failcast.report.explain.evidence import peak_note, quote
from failcast.report.explain.history import bullets, details
from failcast.sources.inquiry import Inquiry
from failcast.sources.profile import profile_of
from failcast.trace.causes import NO_OUTPUT_FILE
from failcast.trace.trace import Trace

_VERBS = {
    "failed": "failed",
    "finished": "finished",
    "running": "is running",
    "pending": "is waiting",
    "killed": "was cancelled",
    "evicted": "was interrupted",
    "lost": "was lost",
}


def answer_blocks(trace: Trace, inquiry: Inquiry, answer: JobAnswer, advice: Sequence[str]) -> list[Block]:
    evidence = answer.evidence
    ends = [each for each in answer.outputs if each.last_lines and not evidence and is_unexplained(answer.told)][:1]
    quoted = [evidence.diagnosis.file] if evidence else [each.name for each in ends]
    facts = [
        *(_output(answer, output) for output in answer.outputs if output.name not in quoted),
        *_no_output(answer),
        *([] if evidence and evidence.bearing == "cause" else details(trace, answer.story)[:2]),
    ]
    about_use = not evidence or evidence.bearing != "cause" or evidence.diagnosis.kind == "out_of_memory"
    # Beside the limit that was hit, the request would only confuse.
    if about_use and not inquiry.limits:
        facts += [*_use(trace, answer.told), *peak_note(answer.told, inquiry.sampling_seconds)]
    return [
        Text(" ".join(_headline(trace, inquiry, answer))),
        *quote(evidence),
        *(Code(f"No known error is in {each.name}, which ends:", "\n".join(each.last_lines)) for each in ends),
        *bullets("What to do", advice),
        *bullets("Details", facts),
    ]


def _headline(trace: Trace, inquiry: Inquiry, answer: JobAnswer) -> Iterator[str]:
    story, latest, told = answer.story, answer.latest, answer.told
    named = story.name and story.name not in inquiry.title
    subject = inquiry.title + (f" ({words.brief(story.name)})" if story.name and named else "")
    if (tasks := sum(story.tasks.values())) > 1 and story.subject.task is None:
        part = "component" if latest.task.startswith("+") else "task"
        yield f"{subject} has {tasks:,} {part}s: {phrases.tally(story.tasks)}."
        subject = f"{part.capitalize()} {profile_of(trace.source).task_id(latest.job, latest.task)}"
    yield f"{subject} {_fate(trace, answer, latest)}."
    if told != latest:
        yield f"Its attempt {told.attempt:,} {_fate(trace, answer, told)}."
    elif latest.attempt > 1:
        yield f"That {'is' if latest.outcome == 'running' else 'was'} attempt {latest.attempt:,}."
    if story.subject.task is None and len(failed := story.failed_tasks) > 1 and story.tasks["failed"] < tasks:
        rest = story.tasks["failed"] - len(failed)
        yield f"Those that failed are {words.listed([*failed, *([f'{rest:,} more'] if rest else [])])}."


def _fate(trace: Trace, answer: JobAnswer, attempt: Attempt) -> str:
    text = _VERBS.get(str(attempt.outcome), "ended")
    if not attempt.ran and attempt.outcome != "pending":
        text += " before it started"
    elif attempt.ran and attempt.elapsed is not None:
        text += (", so far for " if attempt.outcome == "running" else " after ") + words.duration(attempt.elapsed)
    evidence = answer.evidence if attempt == answer.told else None
    why = phrases.diagnosed(trace, attempt, evidence)
    if evidence and evidence.bearing == "unnoticed" and not why:
        return f"{text}, but its output shows an error"
    return f"{text}: {why}" if why else text


def _output(answer: JobAnswer, output: JobOutput) -> str:
    if output.name == os.devnull:
        return f"It sent output to {os.devnull}, so that is gone."
    if answer.told.detail == NO_OUTPUT_FILE:
        return f"Its output was to go to {output.name}"
    if output.unread:
        guess = " The scheduler no longer knows the name, so this one is a guess." if output.guessed else ""
        return f"Cannot read {output.name}: {words.uncapital(output.unread)}.{guess}"
    if output.foreign:
        return f"Nothing is quoted from {output.name}: {output.foreign}."
    return f"Output: {output.name}" + ("" if output.last_lines else " (empty)")


def _no_output(answer: JobAnswer) -> Iterator[str]:
    if answer.told.ran and is_unexplained(answer.told) and not answer.outputs:
        yield "There is no output to read: it went to a terminal, or the scheduler no longer has it."


def _use(trace: Trace, attempt: Attempt) -> Iterator[str]:
    request = phrases.request(attempt, trace.units)
    if request:
        where = f", on {nodes}" if (nodes := phrases.nodes(attempt.nodes)) else ""
        yield f"It {'had' if attempt.ran else 'asked for'} {words.listed(list(request.values()))}{where}."
    used = []
    if attempt.peak_memory:
        used.append(f"a peak of {amount(attempt.peak_memory, trace.units.memory)}")
    if attempt.mean_cpus and attempt.cpus and attempt.outcome != "running" and (attempt.elapsed or 0) >= 60:
        used.append(f"{words.share(min(1, attempt.mean_cpus / attempt.cpus))} of its CPU time")
    if used:
        yield f"It used {words.listed(used)}."
