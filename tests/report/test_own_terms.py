"""Every scheduler's site is spoken to in its own terms, and never in Slurm's."""

import re
from contextlib import closing
from email import message_from_bytes, policy
from typing import get_args

import pytest
from click.testing import CliRunner

from failcast.cli.app import app
from failcast.engine.duck import DuckEngine
from failcast.sources.profile import profiles
from failcast.store import imports
from failcast.trace.reading import Input, Need, Reading, Source
from support import arrow, record

HOUR = 3600
SLURMS = (
    r"slurm|sacct|sbatch|scontrol|squeue|srun|scancel|partition|\bqos\b|requeu|--mem|--time=|(?:req|alloc)tres|maxrss"
)
OWN = {
    "pbs": ("-l walltime=02:00:00", "-l mem=8gb"),
    "nextflow": ("time = 2.h", "memory = 8.GB", "kept being run on new inputs"),
}
"""The other schedulers' wording differs from these only by their profiles."""


def history():
    def runs(name, outcome, seconds, **columns):
        asked = {"name": name, "cpus": 8.0, "memory": 4.0, "time_limit": float(HOUR), "queue": "work"}
        for n in range(12):
            start = 2 * n * HOUR
            yield record(f"{name}{n}", outcome, start, start + seconds, nodes=[f"n{n % 3}"], **asked, **columns)

    yield from runs("slow", "failed", HOUR, cause="timeout")
    yield from runs("large", "failed", 600, cause="out_of_memory")
    yield from runs("broken", "failed", 60, cause="error", exit_code=1)
    yield from runs("unlucky", "evicted", 900, cause="node_failure")
    yield from runs("sound", "finished", 900)
    yield record("waiting", "pending", 20 * HOUR, started_at=None)


def shown(store, folder):
    def said(*arguments):
        done = CliRunner().invoke(app, [*map(str, arguments), "--threads", "1"])
        assert done.exit_code == 0, done.output
        return done.output

    yield said("report", store, "-o", folder)
    yield re.sub(r"(?s)<(script|style).*?</\1>|<[^>]*>", " ", (folder / "report.html").read_text())
    yield said("digest", store, "-o", folder / "mails")
    for mail in (folder / "mails").rglob("*.eml"):
        yield message_from_bytes(mail.read_bytes(), policy=policy.default).get_body("plain").get_content()
    for job in ("slow11", "large11", "unlucky11", "waiting"):
        yield said("explain", store, "--job", job)


@pytest.mark.parametrize("scheduler", OWN)
def test_the_terminal_the_page_and_the_mail(scheduler, tmp_path):
    rows = arrow([{"key": str(n), "seq": n, **row} for n, row in enumerate(history())])
    reading = Reading(Source(scheduler, "Test log"), {"records": rows})
    with closing(DuckEngine()) as engine:
        imports.add(engine, tmp_path / "store", [Input("log", "0", lambda _: reading)])
    text = " ".join(" ".join(shown(tmp_path / "store", tmp_path)).replace(str(tmp_path), "").split())
    foreign = SLURMS + "|resubmi" * (scheduler == "nextflow")
    assert not re.findall(f".{{0,60}}(?:{foreign}).{{0,60}}", text, re.IGNORECASE)
    assert [phrase for phrase in OWN[scheduler] if phrase not in text] == []
    assert list((tmp_path / "mails").rglob("*.eml"))


@pytest.mark.parametrize("scheduler", [name for name in profiles() if name != "slurm"])
def test_the_profile(scheduler):
    profile = profiles()[scheduler]
    said = [profile.drain_step, *map(profile.remedy, get_args(Need))]
    said += [option(120) for option in profile.requests.values()]
    said += [command("n1") for command in (profile.drain, profile.avoid) if command]
    said += [profile.retry_cap.setting(2, [1])] if profile.retry_cap else []
    # LSF requeues too.
    assert set(re.findall(SLURMS, " ".join(said).lower())) <= ({"requeu"} if scheduler == "lsf" else set())
