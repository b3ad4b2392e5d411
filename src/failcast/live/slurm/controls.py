"""Holds, moves and clones Slurm's jobs."""

import os
from collections.abc import Sequence

from failcast.analysis.diagnosis.as_owner import OwnedFile, read_as_owners
from failcast.analysis.diagnosis.recording import OutputReader
from failcast.live.decisions.log import Entry
from failcast.live.schedulers import LOG_TAIL_BYTES, AdviceOnly, Change, Fate, NotYet, Refused
from failcast.live.slurm import clones
from failcast.live.slurm.commands import Job, look_up
from failcast.live.slurm.nodes import SlurmNodes, is_usable
from failcast.live.slurm.requeues import Requeues
from failcast.report.live import hold_note
from failcast.sources.slurm.commands import run, slurm_id
from failcast.sources.tabular.hosts import hosts

_FATES: dict[str, Fate] = {"COMPLETED": "finished", "CANCELLED": "cancelled"}

_ONCE_IT_WAITS = "when this attempt ends, it is "
"""Slurm turns a running job's hold into an administrator's at the requeue, and the owner cannot release that. A note
that begins so marks a hold to be made again then."""


class SlurmControls:
    cluster = SlurmNodes()

    def __init__(self, requeues: Requeues | None = None) -> None:
        self._requeues = requeues or Requeues()

    def prepare(self, entry: Entry) -> Change:
        job = _alive(slurm_id(entry.job, entry.task))
        if entry.action == "clone":
            clones.check(job)
        elif entry.action == "move":
            _check_move(job, entry.nodes)
        elif job.is_held:
            raise NotYet("it is held already")
        elif doubt := self._requeues.doubt(job.id):
            raise AdviceOnly(f"it may be making progress: {doubt}")
        elif job.state != "PENDING" and 0 < os.geteuid() == int(job.uid):
            raise NotYet("it is held when it next waits, or only an administrator could release it")
        return {"unit": job.id, "excluded": _hosts(job.excluded)}

    def evidence(self, entry: Entry, reader: OutputReader) -> str:
        unit = slurm_id(entry.job, entry.task)
        shown = _or_why_not("scontrol", "show", "job", unit)
        attempts = "--format=JobID,State,ExitCode,Start,Elapsed,MaxRSS,NodeList"
        parts = [shown, _or_why_not("sacct", "--duplicates", "--parsable2", attempts, f"--jobs={unit}")]
        job = look_up([unit]).get(unit)
        paths = dict.fromkeys(clones.shown_field(shown, name) for name in ("StdOut", "StdErr"))
        files = [OwnedFile(path, int(job.uid), int(job.gid)) for path in paths] if job else []
        for file, output in read_as_owners(files, others=reader.others, tail_bytes=LOG_TAIL_BYTES).items():
            why = output.diagnosis.error
            parts.append(f"The end of {file.path}:\n{f'(not readable: {why})' if why else output.tail}")
        return "\n\n".join(parts)

    def apply(self, entry: Entry) -> Change:
        if entry.action == "clone":
            return clones.clone(_alive(entry.change["unit"]))
        job = _alive(entry.change["unit"])
        if entry.action == "hold":
            if not job.is_held:
                run("scontrol", "uhold", job.id)
            release = f"scontrol release {job.id}"
            # It may have started in the meantime.
            waits = _alive(job.id).state == "PENDING" == job.state
            _comment(job, _ONCE_IT_WAITS * (not waits) + hold_note(entry, release))
            return {"said": f"held; its owner can run `{release}`", "release": release, "by_output": True}
        if not set(entry.nodes) <= set(_hosts(job.excluded)):
            _exclude(job, [*_hosts(job.excluded), *entry.nodes])
        return {"said": f"its next attempts will avoid {','.join(entry.nodes)}"}

    def undo(self, entry: Entry) -> None:
        if entry.action == "clone":
            copy = entry.change.get("copy") or clones.copy_of(_alive(entry.change["unit"]))
            if copy and (found := look_up([copy]).get(copy)) and not found.is_over:
                run("scancel", copy)
            return
        job = _alive(entry.change["unit"])
        if entry.action == "move":
            added = set(entry.nodes) - set(entry.change["excluded"])
            _exclude(job, [node for node in _hosts(job.excluded) if node not in added])
        elif job.is_held and job.reason == "JobHeldAdmin" and not _is_provisional(job):
            raise Refused("an administrator has held it since: release it with scontrol")
        else:
            if job.is_held:
                run("scontrol", "release", job.id)
            _comment(job, None)

    def endings(self, entries: Sequence[Entry]) -> list[str | None]:
        jobs = look_up([entry.change["unit"] for entry in entries])
        return [self._ending(entry, jobs.get(entry.change["unit"])) for entry in entries]

    def _ending(self, entry: Entry, job: Job | None) -> str | None:
        if job is None or job.is_over:
            return "the job has finished" if job and job.state == "COMPLETED" else "the job has left the queue"
        if entry.action == "move" and job.reason == "BadConstraints":
            self.undo(entry)
            return "taken back, since no other node suits the job"
        if entry.action == "hold" and not job.is_held:
            return "it was released" if _comment(job, None) else None
        if entry.action == "hold" and _is_provisional(job):
            _settle_hold(job, hold_note(entry, f"scontrol release {job.id}"))
        return None

    def fates(self, clones: Sequence[Entry]) -> list[tuple[Fate, Fate]]:
        pairs = [(clone.change["unit"], clone.change["copy"]) for clone in clones]
        jobs = look_up([unit for pair in pairs for unit in pair])
        return [(_fate(original, jobs.get(original)), _fate(copy, jobs.get(copy))) for original, copy in pairs]

    def stop_original(self, clone: Entry) -> None:
        original = _alive(clone.change["unit"])
        clones.check_no_dependents(original)
        run("scancel", original.id)


def _alive(unit: str) -> Job:
    job = look_up([unit]).get(unit)
    if job is None or job.is_over:
        raise Refused("it has left the queue")
    return job


def _is_provisional(job: Job) -> bool:
    return f"[failcast: {_ONCE_IT_WAITS}" in job.comment


def _settle_hold(job: Job, note: str) -> None:
    """Gives the hold back to the owner, unless an administrator made their own while the job ran."""
    if job.state == "PENDING":
        run("scontrol", "uhold", job.id)
    if job.state == "PENDING" or (job.state, job.reason) == ("RUNNING", "JobHeldAdmin"):
        _comment(job, note)


def _comment(job: Job, note: str | None) -> bool:
    """Puts a note after the owner's comment, or takes it away. A hold stands even if Slurm has no room for it.

    False if it is worth another try: Slurm takes no change between an attempt's end and its requeue.
    """
    comment = " ".join(filter(None, (job.own_comment, note and f"[failcast: {note}]")))
    if comment != job.comment:
        try:
            run("scontrol", "update", f"JobId={job.id}", f"Comment={comment}")
        except Refused as error:
            return "already finished" not in str(error)
    return True


def _fate(unit: str, job: Job | None) -> Fate:
    if job:
        return _FATES.get(job.state, "failed") if job.is_over else "alive"
    # The controller soon forgets a job that has ended.
    states = run("sacct", "--allocations", "--noheader", "--parsable2", "--format=State", f"--jobs={unit}").split()
    return _FATES.get(states[0], "failed") if states else "failed"


def _hosts(text: str) -> list[str]:
    return hosts(text) if text else []


def _check_move(job: Job, nodes: Sequence[str]) -> None:
    if set(nodes) & set(_hosts(job.required)):
        raise Refused("its owner asked for that node")
    listed = run("sinfo", "--noheader", "--Node", f"--partition={job.partition}", "--format=%N %T").splitlines()
    usable = {name for name, state in map(str.split, listed) if is_usable(state)}
    if len(usable - {*nodes, *_hosts(job.excluded)}) < int(job.node_count.partition("-")[0]):
        raise Refused("its partition has too few other nodes")
    _check_waiting(job)


def _check_waiting(job: Job) -> None:
    if job.state != "PENDING":
        raise NotYet("Slurm changes a job's nodes only while it waits")


def _exclude(job: Job, nodes: Sequence[str]) -> None:
    _check_waiting(job)
    run("scontrol", "update", f"JobId={job.id}", f"ExcNodeList={','.join(dict.fromkeys(nodes))}")


def _or_why_not(*command: str) -> str:
    try:
        # With times as the operator usually sees them.
        return run(*command, env=None)
    except Refused as error:
        return f"({error})"
