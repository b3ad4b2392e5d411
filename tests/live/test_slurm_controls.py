"""Moments that are too brief to catch on a real cluster."""

from dataclasses import fields

import pytest

from failcast.errors import Refused
from failcast.live.decisions.log import Entry
from failcast.live.slurm import controls
from failcast.live.slurm.commands import Job


@pytest.mark.parametrize(
    ("refusal", "ending"), [("Job has already finished for job 7", None), ("Invalid user id", "it was released")]
)
def test_a_released_jobs_note_is_taken_away_later_if_the_job_is_being_requeued(refusal, ending, monkeypatch):
    known = {"id": "7", "state": "RUNNING", "priority": "1", "comment": "mine [failcast: held in a crash loop]"}
    job = Job(**{each.name: "" for each in fields(Job)} | known)
    hold = Entry(0, "hold", "7", "", "", change={"unit": "7"})
    commands = []

    def run(*command):
        commands.append(command)
        if len(commands) == 1:
            raise Refused(f"scontrol: {refusal}")

    monkeypatch.setattr(controls, "look_up", lambda _: {"7": job})
    monkeypatch.setattr(controls, "run", run)
    assert [controls.SlurmControls().endings([hold]) for _ in range(2)] == [[ending], ["it was released"]]
    assert commands[-1] == ("scontrol", "update", "JobId=7", "Comment=mine")
