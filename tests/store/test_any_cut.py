"""A store's contents do not depend on how the history was cut into files."""

import json
import random
import shutil

import pytest

import failcast
import support
from failcast import FailcastError, import_logs
from failcast.report.assembly import build_report
from nights import ALL, export, history
from support import leaves


def without(*names):
    return [name for name in ALL if name not in names]


MESSY = [
    {"columns": without("Submit")},
    {"columns": without("Cluster")},
    {"columns": without("User", "JobName", "AllocCPUS", "MaxRSS")},
    {"columns": without("Start", "End", "Cluster")},
    {"columns": ["JobID", "State", "ExitCode"]},
    {"zone": "Europe/Oslo"},
    {"zone": "Asia/Kolkata", "columns": without("Submit", "Cluster")},
    {"form": "table"},
    {"form": "table", "zone": "America/Denver"},
    {"form": "fixed"},
]


def rows(source, sql="select * from attempts order by job, task, attempt"):
    with failcast.load(source) as trace:
        return support.sql(trace, sql)


class Nightly:
    def __init__(self, folder):
        self.folder, self.store, self._count = folder, folder / "store", 0

    def file(self, text):
        self._count += 1
        path = self.folder / f"night-{self._count}.txt"
        path.write_text(text)
        return path

    def add(self, text, **options):
        return import_logs(self.file(text), self.store, **options)


@pytest.fixture
def nightly(tmp_path):
    return Nightly(tmp_path)


def messy_nights(runs, nights, draw):
    """Each covers four days. Every third has all the columns, and the others are in any form."""
    return [
        (export(runs, night - 4, night), "UTC" if night == 3 else None)
        if night % 3 == 0
        else (export(runs, night - 4, night, **draw.choice(MESSY)), None)
        for night in range(1, nights + 1)
    ]


@pytest.mark.parametrize("seed", range(3))
def test_any_order_overlap_columns_zones_and_formats_give_the_clean_exports_attempts(nightly, seed):
    draw, runs = random.Random(seed), history(seed, days=10)
    nights = messy_nights(runs, 12, draw)
    draw.shuffle(nights)
    plain = [nightly.file(text) for text, zone in nights if not zone]
    steps = [(plain[:4], None), (plain[4:], None), *(([nightly.file(text)], zone) for text, zone in nights if zone)]
    for files, zone in draw.sample(steps, len(steps)):
        import_logs(files, nightly.store, timezone=zone)
    assert rows(nightly.store) == rows(nightly.file(export(runs, 0, 12)))


def test_thirty_messy_nights_give_the_report_of_one_clean_export(nightly):
    runs = history(30, days=28)
    for text, _ in [(export(runs, 0, 1), None), *messy_nights(runs, 30, random.Random(30))[1:]]:
        nightly.add(text)

    def report(source, out):
        with failcast.load(source) as trace:
            failcast.write_report(build_report(trace, studies=()), out)
        data = json.loads((out / "report.json").read_text().replace(str(source), "LOG"))
        # Only the account of the files and their rows differs.
        return leaves(data | {"input": None, "sections": data["sections"] | {"input": None}})

    clean = nightly.file(export(runs, 0, 30))
    # The studies read nothing else.
    for sql in ("select * from attempts order by job, task, attempt", "select * from jobs order by job"):
        assert rows(nightly.store, sql) == rows(clean, sql)
    assert report(nightly.store, nightly.folder / "a") == pytest.approx(report(clean, nightly.folder / "b"))


@pytest.fixture(scope="module")
def clean(tmp_path_factory):
    """A store of one full export, and its attempts."""
    nightly = Nightly(tmp_path_factory.mktemp("clean"))
    nightly.add(export(history(1, days=3), 0, 3), timezone="UTC")
    return nightly.store, rows(nightly.folder / "night-1.txt")


@pytest.mark.parametrize("form", MESSY, ids=str)
@pytest.mark.parametrize("clean_first", [True, False])
def test_a_poorer_export_neither_doubles_nor_blanks(nightly, clean, form, clean_first):
    runs, (store, attempts) = history(1, days=3), clean
    if clean_first:
        shutil.copytree(store, nightly.store)
    nightly.add(export(runs, 0, 3, **form))
    if not clean_first:
        nightly.add(export(runs, 0, 3), timezone="UTC")
    assert rows(nightly.store) == attempts


def test_with_no_zone_known_the_first_log_sets_the_clock(nightly):
    runs = history(2, days=4)
    nightly.add(export(runs, 0, 2))
    notes = nightly.add(export(runs, 1, 6, zone="Europe/Oslo")).notes
    assert rows(nightly.store) == rows(nightly.file(export(runs, 0, 6)))
    assert any("1 h ahead" in note for note in notes)


def test_a_file_imported_again_with_its_zone_replaces_itself(nightly):
    runs = history(3, days=12)
    local = nightly.file(export(runs, 0, 14, zone="Europe/Oslo"))
    import_logs(local, nightly.store)
    assert import_logs(local, nightly.store, timezone="Europe/Oslo").replaced == 1
    assert import_logs(local, nightly.store).new_files == 0
    assert len(failcast.store_info(nightly.store).imports) == 1
    assert rows(nightly.store) == rows(nightly.file(export(runs, 0, 14)))


HEAD = "job_id,user,status,submit_time,start_time,end_time\n"


def test_tries_of_one_job_in_two_tables_are_two_attempts(nightly):
    nightly.add(HEAD + "7,ada,COMPLETED,2026-03-01 10:00,2026-03-01 12:00,2026-03-01 12:30\n")
    nightly.add(HEAD + "7,ada,FAILED,2026-03-01 10:00,2026-03-01 11:00,2026-03-01 11:30\n")
    assert rows(nightly.store, "select attempt, outcome from attempts order by 1") == [
        {"attempt": 1, "outcome": "failed"},
        {"attempt": 2, "outcome": "finished"},
    ]


SACCT = "JobID|State|Submit|Start|End|Elapsed\n"


def night(day, own):
    others = (
        f"{day}0{n}|COMPLETED|2026-03-0{day}T10:0{n}:07|2026-03-0{day}T10:0{n}:09|Unknown|1:00\n" for n in range(8)
    )
    return SACCT + "".join(others) + own.replace("@", "2026-03-0") + "\n"


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ("7|FAILED|@1T09:00:05|@1T21:00:00|@1T21:00:05|0:05", "7|FAILED|@1T21:00:05|@2T09:00:00|@2T09:00:05|0:05"),
        ("7|FAILED|@1T20:00:00|@1T20:00:00|@1T20:30:00|30:00", "7|FAILED|@2T02:00:00|@2T02:00:00|@2T02:30:00|30:00"),
        ("7|PENDING|@1T23:00:00|Unknown|Unknown|0:00", "7|COMPLETED|@2T01:00:00|@2T01:10:00|@2T01:20:00|10:00"),
    ],
)
def test_one_job_that_runs_again_on_the_hour_proves_no_zone(nightly, first, second):
    nightly.add(night(1, first))
    assert nightly.add(night(2, second)).attempts == 18
    assert rows(nightly.store, "select hour(submitted_at) as h from attempts where job = '200'") == [{"h": 10}]


def test_a_run_that_sacct_truncated_at_midnight_keeps_its_whole_time(nightly):
    nightly.add(night(1, "7|RUNNING|@1T09:00:00|@1T09:00:07|@2T00:00:00|14:59:53"))
    nightly.add(night(2, "7|FAILED|@1T09:00:00|@2T00:00:00|@2T05:00:09|05:00:09"))
    assert rows(nightly.store, "select elapsed from attempts where job = '7'") == [{"elapsed": 72002}]


def test_a_corrected_row_replaces_the_earlier_one(nightly):
    nightly.add(HEAD + "7,ada,FAILED,2026-03-01 10:00,2026-03-01 11:00,2026-03-01 11:30\n")
    nightly.add(HEAD + "7,ada,COMPLETED,2026-03-01 10:00,2026-03-01 11:00,2026-03-01 11:20\n")
    assert rows(nightly.store, "select outcome, elapsed from attempts") == [{"outcome": "finished", "elapsed": 1200}]


def test_a_second_cluster_leaves_rows_with_no_cluster_alone(nightly):
    ours, theirs = history(4, days=3), history(5, days=3)
    nightly.add(export(ours, 0, 5, without("Cluster")))
    nightly.add(export(theirs, 0, 5, cluster="saga"))
    by_cluster = "select cluster, count(*) as n from attempts group by 1 order by 1"
    assert rows(nightly.store, by_cluster) == [{"cluster": "saga", "n": len(theirs)}, {"cluster": None, "n": len(ours)}]
    nightly.add(export(ours, 2, 5))
    assert rows(nightly.store, by_cluster) == [
        {"cluster": "fram", "n": len(ours)},
        {"cluster": "saga", "n": len(theirs)},
    ]


def test_an_id_that_returns_with_no_times_under_another_name_is_another_attempt(nightly):
    nightly.add("JobID|JobName|State|Submit\n7|fit|FAILED|2026-03-01T10:00:00\n")
    nightly.add("JobID|JobName|State\n7|plot|FAILED\n")
    assert len(rows(nightly.store)) == 2


_RUNS = history(6, days=3)


@pytest.mark.parametrize(
    ("earlier", "later", "zone", "cause"),
    [
        (export(_RUNS, 0, 5), export(_RUNS, 0, 5, zone="Europe/Oslo"), "Asia/Tokyo", "both have a time zone"),
        (export(_RUNS, 0, 5), export(_RUNS, 0, 5, without("JobID", "MaxRSS")), None, "no job ids"),
        (
            export(_RUNS, 0, 5) + export(history(6, days=3), 0, 5, cluster="saga").partition("\n")[2],
            export(_RUNS, 0, 5, form="fixed"),
            None,
            "names no cluster",
        ),
        (
            HEAD + "7,ada,FAILED,2026-03-01 10:00,2026-03-01 10:00,2026-03-01 10:30\n",
            HEAD + "7,ada,FAILED,2026-03-01 11:00,2026-03-01 11:00,2026-03-01 11:30\n",
            None,
            "retries or another time zone",
        ),
    ],
    ids=["zones", "ids", "clusters", "retries"],
)
def test_what_cannot_be_told_is_refused_and_changes_nothing(nightly, earlier, later, zone, cause):
    nightly.add(earlier, timezone="UTC")
    before = {path: path.read_bytes() for path in nightly.store.rglob("*") if path.is_file()}
    with pytest.raises(FailcastError, match=cause):
        nightly.add(later, timezone=zone)
    assert {path: path.read_bytes() for path in nightly.store.rglob("*") if path.is_file()} == before


def test_overlapping_nights_take_little_more_disk_than_one_import(nightly):
    runs = history(7, days=15, jobs_a_day=300)
    for night in range(5, 16):
        nightly.add(export(runs, night - 10, night))
    import_logs(nightly.file(export(runs, -5, 15)), nightly.folder / "once")
    assert failcast.store_info(nightly.store).bytes < 1.3 * failcast.store_info(nightly.folder / "once").bytes
