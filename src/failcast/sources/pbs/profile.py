"""How things are said to PBS and Torque."""

import math
import shlex
from collections.abc import Callable, Sequence
from dataclasses import replace

from failcast.sources.pbs.script import DIRECTIVE, read_submission
from failcast.sources.profile import Profile, RetryCap
from failcast.trace.causes import Resource


def _requests(option: str) -> dict[Resource, Callable[[float], str]]:
    def memory(gib: float) -> str:
        return f"{option}={gib:.0f}gb" if gib % 1 == 0 else f"{option}={math.ceil(gib * 1024)}mb"

    return {"memory": memory, "time": _time}


def _time(seconds: float) -> str:
    hours, minutes = divmod(round(seconds / 60), 60)
    return f"-l walltime={hours:02}:{minutes:02}:00"


def _retry_cap(retries: int, hopeless: Sequence[int]) -> str:
    codes = "|".join(map(str, hopeless))
    return "\n".join(
        [
            "# PBS reruns no job for its exit code, so the cap goes in the script that submits itself again.",
            "# To forbid reruns after a node fails as well, add: #PBS -r n",
            'cd "$PBS_O_WORKDIR"',
            "./program && exit 0",
            "code=$?",
            *([f'case $code in {codes}) exit "$code";; esac  # no retry has succeeded here after these'] * bool(codes)),
            f'if [ "${{RETRY:-0}}" -lt {retries} ]; then qsub -v "RETRY=$((${{RETRY:-0}} + 1))" job.pbs; fi',
            'exit "$code"',
        ]
    )


PROFILE = Profile(
    inputs={},
    otherwise={
        "usage": "no job has resources_used",
        "requests": "no job asks for mem or pmem",
        "nodes": "no job has an exec_host",
        "retries": "jobs that are submitted again do not count, and `qstat -f` shows only a job's last run",
        "dependencies": "`qstat -f` shows them, and the accounting logs do not",
        "constraints": "no job asks for a node's property",
    },
    requests=_requests("-l mem"),
    memory_per="job",
    drain=lambda node: f"pbsnodes -o {shlex.quote(node)}",
    drain_step="Take the node offline",
    retry_cap=RetryCap("PBS", _retry_cap),
    submission=read_submission,
    directive=DIRECTIVE,
    keeps_other_files=True,
    task_separator="[",
    task_end="]",
)
DIALECTS = {
    # qsub refuses `-l mem` beside `select`.
    "select": replace(PROFILE, requests=_requests("-l select=…:mem"), memory_per="node"),
    "pmem": replace(PROFILE, requests=_requests("-l pmem"), memory_per="process"),
}
