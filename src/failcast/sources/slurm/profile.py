"""How things are said to Slurm."""

import math
import shlex
from collections.abc import Sequence

from failcast.sources.profile import Profile, RetryCap
from failcast.sources.slurm.script import DIRECTIVE, read_script


def _memory(gib: float) -> str:
    return f"--mem={gib:.0f}G" if gib % 1 == 0 else f"--mem={math.ceil(gib * 1024)}M"


def _time(seconds: float) -> str:
    days, minutes = divmod(round(seconds / 60), 24 * 60)
    return f"--time={f'{days}-' if days else ''}{minutes // 60:02}:{minutes % 60:02}:00"


def _retry_cap(retries: int, hopeless: Sequence[int]) -> str:
    lines = [
        "#SBATCH --requeue",
        "#SBATCH --open-mode=append",
        "# Slurm has no general retry cap, so it goes in the batch script that requeues itself.",
        "# The #SBATCH lines must come before the script's first command.",
        "# SLURM_RESTART_COUNT also counts requeues after preemption and node failure.",
        "srun ./program && exit 0",
        "code=$?",
        f'if [ "${{SLURM_RESTART_COUNT:-0}}" -lt {retries} ]; then scontrol requeue "$SLURM_JOB_ID"; fi',
        'exit "$code"',
    ]
    if hopeless:
        codes = ",".join(map(str, hopeless))
        lines += [
            "",
            f"# No retry has succeeded here after exit code {codes}. If slurm.conf lists any such code under",
            "# RequeueExit, take it out, or move it here to keep the job held for its owner:",
            f"# RequeueExitHold={codes}",
        ]
    return "\n".join(lines)


PROFILE = Profile(
    inputs={
        "outcomes": "State",
        "ids": "JobID",
        "users": "User",
        "names": "JobName",
        "submissions": "Submit",
        "starts": "Start",
        "run_times": "Elapsed",
        "allocations": "AllocTRES",
        "requests": "ReqTRES",
        "nodes": "NodeList",
        "priority": "Priority,QOS,Partition",
    },
    add="add {} to sacct's --format",
    separator=",",
    otherwise={
        "steps": "leave out sacct's -X",
        "usage": "export steps too (no -X), with MaxRSS and TotalCPU",
        "retries": "sacct shows requeues only with --duplicates",
        "constraints": "no job asks for a node's feature, or an export left out Constraints",
        "dependencies": "no job's command line has --dependency, or an export left out SubmitLine and Reason",
    },
    requests={"memory": _memory, "time": _time},
    drain=lambda node: f"scontrol update NodeName={shlex.quote(node)} State=DRAIN Reason=failcast",
    drain_step="Drain the node",
    avoid=lambda node: f"sbatch --exclude={shlex.quote(node)}",
    holds=("JobHeldUser", "JobHeldAdmin", "JobHoldMaxRequeue"),
    retry_cap=RetryCap("Slurm", _retry_cap),
    watch="slurm",
    submission=read_script,
    directive=DIRECTIVE,
    task_separator="_",
    # Before 25.11, sacct takes 128 off a code that is as large.
    exit_codes=lambda code: (code, code + 128) if 0 < code < 128 else (code,),
)
