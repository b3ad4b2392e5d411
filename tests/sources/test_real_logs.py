"""The readers on a real file of each form."""

import gzip
from dataclasses import dataclass, field

import pytest

import failcast
from samples import check_attempts
from support import outcomes, real

pytestmark = pytest.mark.real_logs

SONAR = (
    "JobID,JobIDRaw,User,Account,State,Start,End,AveCPU,AveDiskRead,AveDiskWrite,AveRSS,AveVMSize,ElapsedRaw,ExitCode,"
    "Layout,MaxRSS,MaxVMSize,MinCPU,ReqCPUS,ReqMem,ReqNodes,Reservation,Submit,Suspended,SystemCPU,TimelimitRaw,"
    "UserCPU,NodeList,Partition,AllocTRES,Priority,JobName"
)
ONE_HISTORY = {"failed": 16, "finished": 6, "evicted": 5, "killed": 3, "pending": 1}


@dataclass(frozen=True)
class Log:
    name: str
    counts: dict
    hints: dict = field(default_factory=dict)

    def load(self, *paths):
        return failcast.load(list(paths) or real(self.name), threads=1, **self.hints)

    def content(self):
        data = real(self.name).read_bytes()
        return gzip.decompress(data) if data.startswith(b"\x1f\x8b") else data


LOGS = [
    Log("slurm/test-cluster/sacct-duplicates-P.txt", ONE_HISTORY),
    Log("slurm/test-cluster/sacct-duplicates-fixed.txt", ONE_HISTORY),
    Log("slurm/test-cluster/sacct-duplicates.json", ONE_HISTORY),
    Log("slurm/sites/xdmod-phillips.log", {"failed": 1718, "finished": 2324, "killed": 243}),
    Log("slurm/sites/kabre.csv", {"failed": 19028, "finished": 9237, "killed": 2111}),
    Log("slurm/sites/fixed-width.txt", {"failed": 232, "finished": 400, "killed": 403, "running": 204}),
    Log("slurm/sites/sonar.txt", {"failed": 6, "finished": 20, "killed": 3}, {"columns": SONAR.split(",")}),
    Log(
        "pbs/nebraska-firefly/20110908.gz",
        {"failed": 1806, "finished": 3408, "evicted": 2282, "killed": 310, "pending": 961, "running": 1375},
    ),
    Log("lsf/lsf6-gratia.lsb.acct.gz", {"failed": 4, "finished": 1090, "killed": 56}),
    Log("lsf/lsf10-stjude.lsb.acct.gz", {"failed": 9, "finished": 991}),
    Log("gridengine/wynton-accounting", {"failed": 53, "finished": 809, "evicted": 1, "killed": 137}),
    Log("htcondor/test-pool/history", {"failed": 10, "finished": 8, "evicted": 1, "killed": 4}),
    Log("nextflow/trace_methylseq.csv.gz", {"failed": 72, "finished": 1011}),
    Log("tables/nrel-eagle.csv", {"failed": 15, "finished": 985}),
    Log("tables/alcf-theta.csv", {"failed": 1184, "finished": 8932, "killed": 4258}),
    Log("tables/alibaba-gpu-2023.csv", {"failed": 1870, "finished": 192, "pending": 897, "running": 5193}),
    Log("swf/LLNL-Atlas-2006-2.1-cln.swf.gz", {"failed": 10431, "finished": 21915, "killed": 11432}),
    Log("kubernetes/test-cluster/pods-jobs.json", {"failed": 14, "finished": 1}),
    Log("kubernetes/pods/job-indexed-partial-failure.yaml", {"failed": 6, "finished": 3}),
    Log("google-2019/query-csv/collection-sample.csv", {"failed": 4, "killed": 51, "pending": 688}),
    Log("google-2019/kaggle/first-99-rows.csv", {"failed": 15, "finished": 11}),
]


@pytest.fixture(scope="module", params=LOGS, ids=lambda log: log.name)
def log(request):
    return request.param


@pytest.fixture(scope="module")
def trace(log):
    with log.load() as opened:
        yield opened


def endings(trace):
    return failcast.query(trace, "select outcome, cause, started_at, ended_at, cpus, name from attempts order by all")


def test_the_counts_are_right(log, trace):
    assert outcomes(trace) == log.counts


def test_attempts_are_well_formed(trace):
    check_attempts(trace)


def test_gzip_and_windows_change_nothing(log, trace, tmp_path):
    windows = b"\xef\xbb\xbf" + log.content().replace(b"\r\n", b"\n").replace(b"\n", b"\r\n")
    (tmp_path / "copy").write_bytes(gzip.compress(windows, 1))
    with log.load(tmp_path / "copy") as copy:
        assert endings(copy) == endings(trace)


@pytest.mark.parametrize("log", [LOGS[0], LOGS[-2]], ids=["records", "events"])
def test_reading_twice_adds_nothing(log):
    """The second is known by its digest, whatever its format."""
    with log.load(real(log.name), real(log.name)) as twice:
        assert outcomes(twice) == log.counts


@pytest.mark.parametrize(
    ("folder", "counts"),
    [
        ("pbs/kuleuven-torque", {"failed": 2073, "finished": 6450, "evicted": 794, "killed": 1841}),
        # These files hold only each day's beginning, so some jobs never end.
        ("pbs/ncar-casper", {"failed": 81, "finished": 507, "killed": 153, "lost": 22}),
        ("htcondor/event-logs", {"failed": 28, "finished": 31, "evicted": 4}),
    ],
)
def test_the_endings_in_a_folder(folder, counts):
    with failcast.load(real(folder), threads=1) as trace:
        check_attempts(trace)
        assert {name: n for name, n in outcomes(trace).items() if name not in ("pending", "running")} == counts


def test_memory_failures_that_show_on_a_step_only():
    with failcast.load(real("slurm/sites/sonar.txt"), columns=SONAR.split(",")) as trace:
        assert len(trace.rows(f"select 1 from {trace.attempts} where cause = 'out_of_memory'")) == 2


def test_the_kaggle_sample_comes_with_its_warning_and_a_rounded_copy_is_refused():
    with failcast.load(real("google-2019/kaggle/first-99-rows.csv")) as trace:
        assert "`failed` columns are wrong" in " ".join(trace.accounting.notes)
    with pytest.raises(failcast.FailcastError, match="rounded by a spreadsheet"):
        failcast.load(real("google-2019/kaggle/saved-by-a-spreadsheet.csv"))


def test_real_machine_events_agree_in_both_encodings():
    def machines(encoding):
        with failcast.load(real(f"google-2019/cell-a/machine_events-000000000000.{encoding}.gz")) as trace:
            return failcast.query(trace, "select * from machines order by all")

    assert machines("json") == machines("parquet")
    assert len(machines("json")) == 46_219
