from contextlib import closing

import pytest

import failcast
from failcast.engine.duck import DuckEngine
from failcast.engine.sql import micros
from failcast.store import imports
from failcast.store import journal as journals
from failcast.store.journal import Journal
from support import SOURCE, at, outcomes


@pytest.fixture
def journal(tmp_path):
    with closing(Journal.create(tmp_path / "store", SOURCE)) as opened:
        yield opened


def tell(journal, job, *events):
    rows = [{"job": job, "task": "", "time": micros(at(n)), "seq": n, "event": event} for n, event in enumerate(events)]
    journal.append("events", rows)


def seen(folder):
    with failcast.load(folder) as trace:
        return outcomes(trace)


def test_readers_see_the_same_before_and_after_folding(journal):
    with pytest.raises(failcast.FailcastError, match="no jobs yet"):
        seen(journal.folder)
    tell(journal, "a", 1, 3, 1, 4)
    assert seen(journal.folder) == {"failed": 1, "finished": 1}
    with closing(DuckEngine()) as engine:
        journal.fold(engine)
    assert journal.backlog() == 0
    tell(journal, "b", 1)
    assert seen(journal.folder) == {"failed": 1, "finished": 1, "running": 1}


@pytest.mark.parametrize("reasons", [("Priority", "JobHeldUser"), ("Priority", "JobHeldUser", "Priority")])
def test_a_waiting_attempt_has_the_reason_of_the_last_poll(journal, reasons):
    waiting = {"key": "7|0", "job": "7", "task": "", "outcome": "pending", "submitted_at": micros(at(0))}
    for poll, reason in enumerate(reasons):
        journal.append("records", [waiting | {"seq": 9 - poll, "wait_reason": reason}])
    with failcast.load(journal.folder) as trace:
        assert trace.rows(f"select wait_reason from {trace.attempts}") == [{"wait_reason": reasons[-1]}]


def test_a_fold_that_was_cut_short_counts_nothing_twice(journal):
    tell(journal, "a", 1, 3)
    with closing(DuckEngine()) as engine:
        imports.add(engine, journal.folder, journal.tail())
        tell(journal, "b", 1, 3)
        assert seen(journal.folder) == {"failed": 2}
        journal.fold(engine)
    assert seen(journal.folder) == {"failed": 2}


def test_a_growing_journal_can_be_imported_again(journal, tmp_path):
    for job in "ab":
        tell(journal, job, 1, 3)
        failcast.import_logs(journal.folder, tmp_path / "copy")
    assert seen(tmp_path / "copy") == {"failed": 2}


def test_a_newer_or_damaged_journal_is_refused(journal):
    journal.run(f"pragma user_version = {journals.VERSION + 1}")
    with pytest.raises(failcast.FailcastError, match="newer failcast"):
        seen(journal.folder)
    (journal.folder / journals.JOURNAL).write_text("not a database" * 100)
    with pytest.raises(failcast.FailcastError, match="store repair"):
        seen(journal.folder)
