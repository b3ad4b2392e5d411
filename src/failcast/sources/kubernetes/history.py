"""Turns sightings of pods and Jobs into attempts, each with a key that is the same in every sighting."""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from failcast.errors import InputError
from failcast.sources.kubernetes import counts
from failcast.sources.kubernetes.pods import Container, Pod, own_ending
from failcast.sources.kubernetes.specs import Object, controller, describe_job, describe_pod, is_job, moment, uid
from failcast.sources.kubernetes.stops import Run, deletion_by
from failcast.sources.kubernetes.tasks import Member, Tasks, has_several_tasks
from failcast.trace.schema import FROM_OWNER

Record = dict[str, Any]

MOST_COUNTED = 2_000_000
"""Attempts that one file may tell of by count alone."""

_MAIN = 1 << 40
"""Orders the main container's runs after those of the others."""
_STEPS_LEFT = {None: 4, "SchedulingGated": 3, "Unschedulable": 2, "ContainerCreating": 1, "PodInitializing": 1}
"""Orders the sightings of a waiting pod, which have no times, so that a store keeps the last reason."""


class History:
    """The first ending told of a run stands: later sightings know less, as Kubernetes forgets or deletes."""

    def __init__(self, endless: bool = False) -> None:
        """An `endless` watch gives a pod its task at once, and limits the counted attempts of each sighting."""
        self._endless = endless
        self.open: dict[str, Record] = {}
        """Attempts that have not ended, by key."""
        self._ended: dict[str, dict[str, int]] = {}
        """For each pod and container, the number of runs that have ended."""
        self._jobs: dict[str, Object] = {}
        self._members: dict[str, Member] = {}
        self.tasks = Tasks()
        self._counted = 0

    def see_job(self, job: Object, deleted: bool = False) -> list[Record]:
        """Its wait, if it is suspended."""
        with _understanding(job):
            deletion_by(job), has_several_tasks(job)  # A damaged Job is refused here, and not with its pods.
            self._jobs[describe_job(job)["instance"]] = job
            return list(counts.suspension(job, deleted))

    def see_pod(self, item: Object, deleted: bool = False) -> Iterator[Record]:
        """The attempts that are new or have changed."""
        with _understanding(item):
            shared = describe_pod(item)
            job = self._jobs.get(shared["instance"], {})
            pod = Pod(item, deleted, job)
            if self._endless:
                self._counted = 0
            if is_job(controller(item)):
                self._members[uid(item)] = member = _member(item, pod, shared)
                if self._endless and not member.index:
                    shared["task"] = self.tasks.place(member, job)
            node = pod.spec.get("nodeName")
            ended = self._ended.setdefault(uid(item), {})
            for container in (*pod.inits, *pod.helpers, pod.main):
                for number, run in self._runs(pod, container, ended.get(container.name, 0)):
                    key = f"{uid(item)}/{container.name}/{number}"
                    record: Record = (
                        shared | run | {"key": key, "seq": number + (_MAIN if container is pod.main else 0)}
                    )
                    if run["outcome"] == "pending" and not number:
                        record["seq"] -= _STEPS_LEFT.get(run.get("wait_reason"), 0)
                    record["nodes"] = [str(node)] if node and run["ran"] else None
                    before = self.open.pop(key, {})
                    if before and shared["instance"] == uid(item) and not self._endless:
                        # A pod that outlives its owner stays the owner's, as it does over several files.
                        record |= {name: before[name] for name in FROM_OWNER}
                    record["started_at"] = run.get("started_at") or before.get("started_at")
                    record["submitted_at"] = before.get("submitted_at") or _due_at(record, container, number)
                    if run["outcome"] in ("running", "pending"):
                        self.open[key] = record
                    else:
                        ended[container.name] = number + 1
                    if record != before:
                        yield record

    def forget(self, deleted: str) -> None:
        """Frees what is kept of a pod or Job, by its uid."""
        self._ended.pop(deleted, None)
        self._jobs.pop(deleted, None)
        self._members.pop(deleted, None)
        self.tasks.forget(deleted)

    def _runs(self, pod: Pod, container: Container, first: int) -> Iterator[tuple[int, Run]]:
        self._count(container.restarts - first)
        for number in range(first, container.restarts):
            run = pod.earlier_run(container, number)
            if container is pod.main or run["outcome"] == "failed":
                yield number, run
        if container.restarts < first:
            return
        if container is pod.main:
            yield container.restarts, pod.latest_run()
        elif container.ended and pod.awaits_restart(container):
            yield container.restarts, own_ending(container.name, container.ended)

    def placed(self) -> dict[str, str]:
        """The task of each pod of a Job without indexes, once a file has shown them all, in whatever order."""
        pods = [pod for pod in self._members.values() if not pod.index]
        pods.sort(key=lambda pod: (pod.created_at.timestamp() if pod.created_at else 0, pod.name))
        return {pod.uid: self.tasks.place(pod, self._jobs.get(pod.instance, {})) for pod in pods}

    def stand_ins(self) -> Iterator[Record]:
        """The attempts of the pods that Jobs have counted, and that are gone."""
        pods = defaultdict(list)
        for pod in self._members.values():
            pods[pod.instance].append(pod)
        for instance, job in self._jobs.items():
            with _understanding(job):
                yield from counts.deleted_pods(job, pods[instance], self._count)

    def _count(self, attempts: int) -> None:
        self._counted += max(0, attempts)
        if self._counted > MOST_COUNTED:
            raise InputError(f"over the limit of {MOST_COUNTED:,} restarts and deleted pods: export by namespace")


def _due_at(record: Record, container: Container, number: int) -> Any:
    """When the run began to wait: as the one before it ended or, where that is unknown, with its pod."""
    if number and number == container.restarts and container.previous:
        return moment(container.previous.get("finishedAt")) or record["ordered_at"]
    return None if number and record["started_at"] else record["ordered_at"]


def _member(item: Object, pod: Pod, shared: Record) -> Member:
    timed_out = pod.fate == "failed" and pod.latest_run().get("cause") == "timeout"
    name = str(item["metadata"]["name"])
    return Member(
        uid(item), name, shared["instance"], shared["task"], shared["ordered_at"], pod.fate, pod.left_at, timed_out
    )


def pod_of(key: str) -> str:
    """The uid in an attempt's key."""
    return key.rsplit("/", 2)[0]


@contextmanager
def _understanding(item: Object) -> Iterator[None]:
    try:
        yield
    except (AttributeError, KeyError, TypeError, ValueError, OverflowError) as error:
        name = item["metadata"].get("name") if isinstance(item.get("metadata"), dict) else None
        problem = f"{error} is missing" if isinstance(error, KeyError) else str(error)[:200]
        which = f"{item.get('kind', 'Pod')} {name or 'with no name'}"
        raise InputError(f"{which} is not as kubectl writes it ({problem}): export it again") from None
