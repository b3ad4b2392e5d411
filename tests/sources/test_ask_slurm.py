"""`slurm` as a source: an imitation for long histories and other versions, then the real thing."""

import os
import shlex
import shutil
import subprocess
import sys
import sysconfig
from datetime import UTC, datetime, timedelta
from functools import partial
from pathlib import Path

import pytest
from click.testing import CliRunner

import failcast as api
from failcast.cli.app import app
from failcast.errors import FailcastError, Refused
from failcast.live.slurm.watcher import SlurmWatcher
from failcast.problems.job_steps import Waiting
from failcast.sources import asking
from failcast.sources.slurm import EXPORT_COLUMNS, PROFILE, records, sacct
from failcast.sources.submission import read_submission
from services import started, until
from support import ROOT, failcast, sql

DAY = 86400
NOW = int(datetime.now(UTC).timestamp())


def job(number, submitted, ended, state="COMPLETED", **more):
    """Times are in days before now."""
    begun, end = NOW - int(submitted * DAY), "Unknown" if ended is None else NOW - int(ended * DAY)
    cells = {"JobID": str(number), "User": "ann", "State": state, "Submit": begun, "Start": begun, "End": end}
    return cells | {"AllocTRES": "cpu=1", "JobName": "a|b\nc"} | more


class Database:
    """Slurm 20.11, which has no SubmitLine, with a limit on periods that it does not tell."""

    def __init__(self):
        self.jobs, self.windows, self.limit = [], [], 2 * DAY

    def run(self, program, *words, **_):
        if program != "sacct":
            raise Refused("Access/permission denied")
        known = [name for name in EXPORT_COLUMNS.split(",") if name not in ("SubmitLine", "FailedNode")]
        if words == ("--helpformat",):
            return " ".join(known)
        options = dict(word[2:].partition("=")[::2] for word in words)
        columns = options["format"].split(",")
        assert set(columns) <= set(known)
        since, end = (
            datetime.fromisoformat(options.get(name, default) + "Z").timestamp()
            for name, default in (("starttime", "1970-01-01T00:00"), ("endtime", "2200-01-01T00:00"))
        )
        rows = [row for row in self.jobs if row["Submit"] < end and (row["End"] == "Unknown" or row["End"] >= since)]
        if "jobs" in options:
            rows = [row for row in rows if row["JobID"] in options["jobs"].split(",")]
        elif end - since > self.limit:
            raise Refused("sacct: error: slurmdbd: Too wide of a date range in query")
        else:
            self.windows.append((since, end))
            states = options.get("state")
            rows = [row for row in rows if (row["State"] in states if states else row["Start"] != "None")]
        return "".join("".join(f"{row.get(c, '')}{options['delimiter']}" for c in columns) + "\n" for row in rows)


@pytest.fixture
def database(monkeypatch, tmp_path):
    database = Database()
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sacct, "run", database.run)
    monkeypatch.setattr(sacct, "require", lambda *_: None)
    return database


def outcomes(source, **options):
    with api.load(source, **options) as trace:
        return {row["job"]: row["outcome"] for row in sql(trace, "select job, outcome from attempts")}


@pytest.mark.parametrize("limit", [2 * DAY, 5000])
def test_windows_fit_an_untold_limit_and_each_job_comes_once(database, tmp_path, monkeypatch, limit):
    monkeypatch.setattr(sacct, "IDS_AT_ONCE", 2)
    database.limit = limit
    database.jobs = [job(2, 400, 399), job(1, 50, 40), job(2, 35, 3), job(3, 9, 8, "CANCELLED", Start="None")]
    database.jobs.append(job(4, 1, None, "RUNNING"))
    question = asking.period(None, None)
    sacct.export(question, tmp_path / "log")
    assert [line.split("\x1f")[0] for line in (tmp_path / "log").read_text().splitlines()] == ["JobID", "2", "3", "4"]
    starts, ends = zip(*sorted(set(database.windows)), strict=True)
    assert (starts[0], starts[1:], ends[-1]) == (question.since.timestamp(), ends[:-1], question.until.timestamp())
    assert max(end - start for start, end in database.windows) <= min(limit, DAY)


def test_durations_count_back_from_now(database):
    database.jobs = [job(1, 20, 19), job(2, 12, 9), job(3, 8, 4), job(4, 4, 3)]
    assert outcomes("slurm", since="10d", until="5d") == {"2": "finished", "3": "running"}


@pytest.mark.parametrize(
    ("source", "since", "found"), [("slurm", "10d", "2 3"), ("jobs.txt", "10d", "1 2 3"), ("jobs.txt", "2d", "3")]
)
def test_a_command_counts_back_from_now_or_from_the_logs_end(database, tmp_path, source, since, found):
    database.jobs = [job(1, 14, 13), job(2, 12, 9), job(3, 8, 4)]
    sacct.export(asking.period(None, None), tmp_path / "jobs.txt")
    query = ["query", source, "--since", since, "--sql", "select job from attempts order by job", "-o", "found.csv"]
    CliRunner().invoke(app, query, catch_exceptions=False)
    assert (tmp_path / "found.csv").read_text().replace('"', "").split()[1:] == found.split()


def test_a_file_of_that_name_comes_first(database, tmp_path):
    (tmp_path / "slurm").write_text("JobID|State\n9|FAILED\n")
    assert outcomes("slurm") == {"9": "failed"}


def test_an_import_goes_on_from_the_last_and_settles_what_was_unfinished(database):
    database.jobs = [job(1, 9, None, "RUNNING"), job(2, 7, 0.1), job(3, 4, 3)]
    assert api.import_logs("slurm", "store", until="5d").attempts == 2
    # Its end reached the database late, and lies before all that is asked for now.
    database.jobs[0], database.windows = job(1, 9, 8, "FAILED"), []
    assert api.import_logs("slurm", "store").asked == ("slurm",)
    assert outcomes("store") == {"1": "failed", "2": "finished", "3": "finished"}
    assert NOW - 6 * DAY < database.windows[0][0] < NOW - 5 * DAY + 3600
    database.jobs = []
    assert api.import_logs("slurm", "store").new_files == 0


def test_no_jobs_or_a_backward_period_is_an_error(database):
    with pytest.raises(asking.NothingFound):
        api.load("slurm", since="1h")
    with pytest.raises(FailcastError, match="earlier"):
        api.load("slurm", since="1d", until="2d")


@pytest.fixture(scope="module")
def slurm():
    """Requeueing is off by default, as at many sites. Job 1 fails, and strands 2 and 3. Job 4 uses our retry cap."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("SLURM_EXTRA_CONF", "JobRequeue=0")
        with started("slurm-up.sh", "slurmctld", "slurmdbd", "munged", "mariadbd") as cluster:
            patch.setenv("PATH", cluster.env["PATH"])
            (cluster.work / "program").write_text("#!/bin/sh\necho try\nexit 3\n")
            (cluster.work / "program").chmod(0o755)
            (cluster.work / "retry.sh").write_text(f"#!/bin/bash\n{PROFILE.retry_cap.setting(2, [7])}\n")
            cluster.run("sbatch", "--job-name=a|b\nc", "--wrap=srun true; sleep 4; exit 1")
            cluster.run("sbatch", "--dependency=afterok:1", "--kill-on-invalid-dep=yes", "--wrap=true")
            cluster.run("sbatch", "--dependency=afterok:1", "--wrap=true")
            cluster.run("sbatch", "retry.sh")
            until(lambda: cluster.run("sacct", "-XnP", "--format=State", "--jobs=4") == "FAILED")
            yield cluster


def test_the_retry_cap_retries_so_often_and_keeps_each_output(slurm):
    assert (slurm.work / "slurm-4.out").read_text().splitlines().count("try") == 3


def test_the_real_database_is_asked_whatever_the_users_habits(slurm, tmp_path):
    habits = {"TZ": "Asia/Tokyo", "SLURM_TIME_FORMAT": "relative", "SACCT_FORMAT": "JobID", "SQUEUE_USERS": "nobody"}
    failcast("import", "slurm", "--into", tmp_path / "store", env=slurm.env | habits)
    with api.load(tmp_path / "store") as trace:
        assert timedelta(0) < datetime.now(UTC) - trace.start < timedelta(hours=1)
        rows = sql(trace, "select job, outcome, cause from attempts order by job, attempt")
    assert [tuple(row.values()) for row in rows[:3]] == [
        ("1", "failed", "error"),
        ("2", "killed", "dependency"),
        ("3", "pending", None),
    ]
    assert [row["job"] for row in rows[3:]] == ["4"] * 3


def test_a_job_comes_with_all_its_steps_and_its_reason_to_wait(slurm, tmp_path):
    ended = datetime.fromisoformat(slurm.run("env", "TZ=UTC", "sacct", "-XnP", "--format=End", "--jobs=1") + "Z")
    sacct.export(asking.period(ended - timedelta(seconds=1), None), tmp_path / "log")
    rows = {line.split("\x1f")[0]: line.split("\x1f") for line in (tmp_path / "log").read_text().splitlines()}
    assert "1.0" in rows
    assert rows["3"][rows["JobID"].index("Reason")] == "DependencyNeverSatisfied"


def test_the_manuals_export_and_the_service_keep_a_dependencys_casualty(slurm):
    manual = (ROOT / "docs" / "inputs.md").read_text()
    command = manual[manual.index("SLURM_TIME_FORMAT=%s sacct") : manual.index("> jobs.txt")]
    for column in set(EXPORT_COLUMNS.split(",")) - set(sacct.Sacct().columns):
        command = command.replace(f",{column}", "")
    assert "2" in records(slurm.run("sh", "-c", command))["job"].to_pylist()
    assert {record["job"] for record in SlurmWatcher(True, 3600, False).poll().records} == {"1", "2", "3", "4"}


def test_an_ordinary_user_fits_the_limit_and_is_told_whose_jobs_they_see(slurm, tmp_path, monkeypatch, caplog):
    with (slurm.home / "slurmdbd.conf").open("a") as settings:
        settings.write("PrivateData=jobs\nMaxQueryTimeRange=06:00:00\n")
    slurm.run("sacctmgr", "--immediate", "add", "user", "nobody", "account=root")
    slurm.do("database-kill")
    slurm.do("database-start")
    as_nobody = f"{slurm.inside[0]} setpriv --reuid=65534 --regid=65534 --clear-groups"
    for program in ("sacct", "sacctmgr", "squeue", "scontrol"):
        (tmp_path / program).write_text(f'#!/bin/sh\nexec {as_nobody} {shutil.which(program, path=os.defpath)} "$@"\n')
        (tmp_path / program).chmod(0o755)
    own = slurm.run(*as_nobody.split(), shutil.which("sbatch", path=os.defpath), "--parsable", "--wrap=true")
    until(lambda: "COMPLETED" in slurm.run("sh", "-c", f"sacct -Xn --jobs={own} || true"))
    monkeypatch.setenv("PATH", f"{tmp_path}:{os.environ['PATH']}")
    monkeypatch.setattr(os, "geteuid", lambda: 65534)

    assert sacct.Sacct().widest == 6 * 3600
    untold = sacct.Sacct()
    untold.widest = DAY
    assert until(lambda: [row[0] for row in untold.listed(NOW - DAY, NOW + 3600)]) == [own]
    with api.load("slurm", since="2d") as trace:
        assert sql(trace, "select job from attempts") == [{"job": own}]
        assert sacct.PRIVATE in trace.accounting.notes
    assert [record["job"] for record in SlurmWatcher(True, 3600, False).poll().records] == [own]
    assert sacct.PRIVATE in caplog.messages

    slurm.run("sacctmgr", "--immediate", "modify", "user", "nobody", "set", "AdminLevel=Operator")
    assert sacct.Sacct().privacy() is None


@pytest.fixture(scope="module")
def owner(slurm):
    """Runs commands as `nobody`, who can find only Slurm's, and gives what they print."""
    folder = slurm.work / "bin"
    folder.mkdir()
    for program in ("sacct", "sacctmgr", "squeue", "scontrol", "sbatch", "cat"):
        (folder / program).symlink_to(shutil.which(program, path=os.defpath))
    # Python and the checkout may lie in a closed home folder, so each is also mounted where anyone can reach it.
    places = {"python": sys.base_prefix, "src": ROOT / "src", "packages": sysconfig.get_path("purelib")}
    for name in places:
        (folder / f"{name}.d").mkdir()
    mounts = [shlex.join(["mount", "--bind", str(real), f"{folder}/{name}.d"]) for name, real in places.items()]
    (folder / "python").symlink_to(folder / "python.d" / Path(sys.executable).resolve().relative_to(sys.base_prefix))
    return partial(
        slurm.run,
        *(*slurm.inside, "unshare", "--mount", "sh", "-c", " && ".join([*mounts, 'exec "$@"']), "-"),
        *("setpriv", "--reuid=65534", "--regid=65534", "--clear-groups", "env", f"HOME={slurm.work}", f"PATH={folder}"),
        *(f"PYTHONPATH={folder}/src.d:{folder}/packages.d", f"LD_LIBRARY_PATH={folder}/python.d/lib"),
    )


def submitted(slurm, owner, *options):
    number = owner("sbatch", "--parsable", *options)
    until(lambda: not slurm.run("squeue", "--noheader", f"--jobs={number}"))
    until(lambda: set(slurm.run("sacct", "-nP", "-oState", f"-j{number}").split()) in ({"FAILED"}, {"COMPLETED"}))
    until(lambda: "allocation" not in slurm.run("sacct", "-nP", "-oJobName", f"-j{number}"))
    return number


def test_an_owner_gets_the_line_from_their_own_file_and_root_only_if_allowed(slurm, owner):
    (slurm.work / "there").mkdir()
    (slurm.work / "there").chmod(0o777)
    (slurm.work / "fit.sh").write_text("#!/bin/sh\n#SBATCH -J fit -o %x.out%a -e %x-%A_%a.err\necho hi\ncat absent\n")
    number = submitted(slurm, owner, "--chdir=there", "--array=3", "fit.sh")
    path, line = f"{slurm.work}/there/fit-{number}_3.err", "cat: absent: No such file or directory"
    printed = owner("python", "-m", "failcast", "explain", number)
    assert f"{path}, line 1" in printed
    assert line in printed
    kept = api.explain(number)
    assert (kept.error, kept.outputs[0].name, kept.outputs[0].diagnosis) == (None, path, None)
    assert api.explain(f"{number}_3", read_output=True).error.line == line


def test_a_later_jobs_output_is_not_quoted_for_an_earlier_one(slurm, owner):
    first, second = (submitted(slurm, owner, "--output=same.log", f"--wrap=cat {name}") for name in "ab")
    earlier = api.explain(first, read_output=True)
    assert earlier.error is None
    assert second in earlier.outputs[0].foreign


def test_a_waiting_job_gets_its_reason_and_a_wrong_id_an_error(slurm):
    assert api.explain(3).steps == (Waiting("DependencyNeverSatisfied"),)
    for wrong in ("987654", "12x"):
        with pytest.raises(FailcastError, match=wrong):
            api.explain(wrong)


@pytest.mark.parametrize(("scheduler", "program"), [("slurm", "sacct"), ("kubernetes", "kubectl")])
def test_a_missing_command_is_named(tmp_path, monkeypatch, scheduler, program):
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.chdir(tmp_path)
    with pytest.raises(FailcastError, match=f"^{program} is not on"):
        api.import_logs(scheduler, tmp_path / "store")
    assert not (tmp_path / "store").exists()


def test_sbatch_shows_a_warning_and_submits_the_job_whatever_check_does(slurm, tmp_path):
    def sbatch(*options, path=Path(sys.executable).parent, **more):
        env = slurm.env | {"PATH": f"{path}:{slurm.env['PATH']}"} | more
        command = ["sbatch", "--parsable", "--hold", *options]
        done = subprocess.run(command, env=env, cwd=slurm.work, capture_output=True, text=True, check=True)
        return done.stdout.strip(), done.stderr

    def imitation(script):
        (tmp_path / "failcast").write_text(f"#!/bin/sh\n{script}\n")
        (tmp_path / "failcast").chmod(0o755)
        return tmp_path

    name = "it's,$(touch${IFS}owned)`touch owned`%s.sh"
    script = slurm.work / name
    script.write_text("#!/bin/sh\n#SBATCH -t 1:30 -c2 --mem-per-cpu 100\nexit 7\n#SBATCH -t 50\n")
    failed = slurm.run("sbatch", "--parsable", "--array=1-3", script)
    until(lambda: slurm.run("sacct", "-XnP", "--format=State", f"--jobs={failed}").split() == ["FAILED"] * 3)
    result = api.check(script)
    assert (result.found.streak.runs, result.found.streak.error.exit_code) == (3, 7)

    (stray := slurm.work / "stray.sh").write_text("#!/bin/sh\n#SBATCH --mem=4 G\ntrue\n")
    assert "will refuse" in api.check(stray).warnings[0].text
    assert subprocess.run(["sbatch", "--hold", stray], env=slurm.env, capture_output=True, check=False).returncode

    settings = slurm.home / "slurm.conf"
    before = settings.read_text()
    lua = (ROOT / "deploy" / "cli_filter.lua").read_text()
    # A busy machine must not make the first part fail, nor the last part slow.
    (slurm.home / "cli_filter.lua").write_text(lua.replace("PATIENCE_SECONDS = 3", "PATIENCE_SECONDS = 60"))
    settings.write_text(f"{before}CliFilterPlugins=lua\n")
    try:
        job, said = sbatch(script)
        assert said == f"failcast: {result.warnings[-1].text}\n"
        asked = slurm.run("squeue", "--noheader", "--format=%j|%l|%C|%m", f"--jobs={job}")
        assert asked == f"{name}|2:00|2|100M"
        assert (result.found.job.time_limit, result.found.job.cpus, result.found.job.memory) == (120, 2, 200 / 1024)
        assert not (slurm.work / "owned").exists()
        assert sbatch("--job-name=sound", script)[1] == sbatch(script, FAILCAST_CHECK="off")[1] == ""

        for options in (["-N2", "--mem=0", "-t0"], ["-n3", "-a1-4", "-pmain"], ["-N2", "--ntasks-per-node=2", "-Jx y"]):
            passed = sbatch(*options, "--wrap=true", path=imitation('shift 3; printf "%s\\n" "$@"'))[1]
            passed = [line.removeprefix("failcast: ") for line in passed.splitlines()]
            assert read_submission(passed) == read_submission([*options, "--wrap=true"])
        (slurm.home / "cli_filter.lua").write_text(lua.replace("PATIENCE_SECONDS = 3", "PATIENCE_SECONDS = 0.2"))
        for fault in ("sleep 600; echo late", "echo Traceback >&2; exit 1"):
            job, said = sbatch(script, path=imitation(fault))
            assert (job.isdigit(), said) == (True, "")
    finally:
        settings.write_text(before)
        slurm.run("scancel", "--state=PENDING", "--user=root")
