"""Reading a failure's cause from a job's output. Every sample is made up."""

import gzip
import io
import json
import os
import random

import pytest
from click.testing import CliRunner

import failcast
from failcast.analysis.diagnosis import reading
from failcast.analysis.diagnosis.diagnose import diagnose_file, diagnose_path, diagnose_text
from failcast.analysis.diagnosis.patterns import Pattern, load_patterns
from failcast.cli.app import app
from failcast.report.diagnosis import TITLES

MISSING = "ModuleNotFoundError: No module named 'torch'\n"
CANCELLED = "slurmstepd: error: *** JOB 7 ON n1 CANCELLED AT 2025-01-01T00:00:00{} ***\n"
SRUN = "srun: error: n1: task 0: Exited with exit code 1\n"
HANDLING = "\nDuring handling of the above exception, another exception occurred:\n\n"
WATCHDOG = "[rank1]:[E ProcessGroupNCCL.cpp:1] Watchdog caught collective operation timeout: WorkNCCL(SeqNum=4)\n"
LICENSE = "License checkout failed.\nLicense Manager Error -15\nLicense path: {}@{}:/home/ann/.matlab\n"


def traceback(error):
    return f'Traceback (most recent call last):\n  File "a.py", line 1, in f\n    go("Permission denied")\n{error}\n'


def steps(count):
    return "".join(f"step {n} loss 0.5\n" for n in range(count))


@pytest.mark.parametrize(
    ("text", "kind", "number"),
    [
        (traceback("KeyError: 'a'") + SRUN, "program_error", 4),
        (traceback("mylib.Oops: no good"), "program_error", 4),
        (traceback("KeyError: 1") + HANDLING + traceback("ValueError: bad"), "program_error", 11),
        (traceback("OSError: Disk quota exceeded") + HANDLING + traceback("RuntimeError: no"), "disk_full", 4),
        (traceback("ImportError: a") + HANDLING + traceback("FileNotFoundError: b"), "missing_file", 11),
        (
            WATCHDOG + "[rank0]: torch.OutOfMemoryError: CUDA out of memory.\nChildFailedError: \n",
            "gpu_out_of_memory",
            2,
        ),
        (WATCHDOG + "terminate called after throwing an instance of 'x'\n" + SRUN, "network", 1),
        ("RuntimeError: CUDA error: an illegal memory access was encountered\n", "gpu_error", 1),
        (traceback("KeyError: 1") + steps(300) + SRUN, "program_error", 4),
        (traceback("KeyError: 1") + CANCELLED.format(" DUE TO TIME LIMIT"), "timeout", 5),
        ("slurmstepd: error: Job 7 exceeded memory limit (9 > 8)\n" + CANCELLED.format(""), "out_of_memory", 1),
        (CANCELLED.format(" DUE TO NODE FAILURE, SEE SLURMCTLD LOG FOR DETAILS"), "node_failure", 1),
        (CANCELLED.format(" DUE TO PREEMPTION"), "preempted", 1),
        (CANCELLED.format(" DUE TO PREEMPTION") + steps(50) + MISSING, "missing_software", 52),
        (MISSING + SRUN + CANCELLED.format("").replace("JOB", "STEP"), "missing_software", 1),
        ("TERM_RUNLIMIT: job killed after reaching LSF run time limit.\n" + steps(6000), "timeout", 1),
        ("TERM_MEMLIMIT: job killed\nNormal termination of step 1\n", "out_of_memory", 1),
        ("TERM_MEMLIMIT: job killed\nSender: LSF System <a@b>\n" + MISSING, "missing_software", 3),
        ("=>> PBS: job killed: mem 9kb exceeded limit 8kb\n", "out_of_memory", 1),
        ("job.sh: line 3: conda: command not found\n" + traceback(MISSING), "missing_software", 1),
        ("Error in library(sf) : \n  there is no package called 'sf'\nExecution halted\n", "missing_software", 1),
        ("Error: cannot allocate vector of size 3.1 Gb\nExecution halted\n", "out_of_memory", 1),
        ("usage: a.py [-h]\na.py: error: unrecognized arguments: --x\n", "bad_arguments", 2),
        ("forrtl: severe (174): SIGSEGV, segmentation fault occurred\n" + SRUN, "crash", 1),
        (
            "At line 3 of file a.f90\nFortran runtime error: Cannot open file 'in'\nError termination.",
            "missing_file",
            2,
        ),
        ("terminate called after throwing\n  what():  std::bad_alloc\nAborted (core dumped)\n", "out_of_memory", 2),
        (
            'Exception in thread "main" a.B: c\n\tat a.B(B.java)\nCaused by: java.lang.OutOfMemoryError',
            "out_of_memory",
            3,
        ),
        ("job.sh: line 9: 4242 Killed                  python a.py\n", "out_of_memory", 1),
        ("job.sh: line 2: ./run: Permission denied\n", "permission", 1),
        (LICENSE.format(27000, "lic1"), "license", 1),
        ("ok\n" + " 5%|#\r" * 9000 + "\x1b[31m" + MISSING, "missing_software", 2),
        (CANCELLED.format("") + "main at /src/a.c:12\nclone at /lib/libc.so (unknown line)\n" * 200, "cancelled", 1),
        ("slurmstepd: error: get_exit_code task 0 died by signal\n", "out_of_memory", 1),
        ("Job ID: 7\nState: TIMEOUT (exit code 0)\nCores: 1\n", "timeout", 2),
        ("timeout: failed to run command 'sim': No such file or directory\n", "missing_software", 1),
        (traceback("OSError: data.txt not found."), "missing_file", 4),
        (traceback("mylib.Oops: no index, creating one failed"), "program_error", 4),
        ("Error: object 'x.y' not found\nExecution halted\n", "program_error", 1),
        ("In log(x) :\n  NaNs produced\nError in f() : bad\n", "program_error", 3),
        ("x" * 2_000_000 + CANCELLED.format(""), "cancelled", 1),
    ],
    ids=lambda value: str(value)[-24:],
)
def test_the_root_cause_is_chosen(text, kind, number):
    found = diagnose_text(text)
    assert (found.kind, found.line_number) == (kind, number)


@pytest.mark.parametrize(
    "text",
    [
        "",
        "Error: 0.003\nRMS ERROR = 1e-5\n12 passed, 0 failed\n",
        "a.py:1: UserWarning: CUDA out of memory may occur\n",
        "Connection refused, retrying in 5 s\n",
        "Exception ignored in: <function f>\n" + traceback("KeyError: 1") + HANDLING + traceback("OSError: 2"),
        traceback("KeyError: 1") + steps(100),
        traceback("KeyError: 1") + steps(5) + "Training completed successfully\n",
        "ls: a: No such file or directory\n" + steps(40),
        CANCELLED.format(" DUE TO PREEMPTION") + steps(300),
        random.Random(0).randbytes(50_000),
        "ERROR: no cache\n" + "12:00 INFO step done\n" * 40,
        "Checkpoint file not found, starting from scratch\n",
        "No module named 'apex'. Proceeding without it.\n",
        "Error in energy : 1.2e-5\nCUDA error: no error\n==1== ERROR SUMMARY: 0 errors from 0 contexts\n",
        "rm: cannot remove '/scratch/7': Permission denied\ngzip: stdout: Broken pipe\n",
        "/home/ann/.bashrc: line 3: rbenv: command not found\n",
        "Warning message:\nIn file(a) :\n  cannot open file 'a.csv': No such file or directory\n",
        "Error processing line 1 of /lib/a.pth:\n" + traceback(MISSING) + "Remainder of file ignored\n",
    ],
    ids=lambda value: ascii(value[:24]),
)
def test_good_output_gets_silence(text):
    assert diagnose_text(text).kind == "none"


def test_an_error_on_which_the_job_hung_is_given_beside_the_verdict():
    assert diagnose_text(MISSING + CANCELLED.format(" DUE TO TIME LIMIT")).earlier_error == MISSING.strip()


def test_signatures_ignore_what_varies_between_jobs():
    rng = random.Random(1)

    def signature():
        n, user = rng.randrange(10**6), rng.choice(["ann", "bob"])
        message = (
            f"job {n} on gpu{n % 99}.example.org at 10:{n % 50 + 10}:00 gave {n / 7} in /home/{user}/{n}.h5 ({n:#x})"
        )
        return diagnose_text(f"[rank{n % 8}]: ValueError: {message}").signature

    [only] = {signature() for _ in range(30)}
    assert only.startswith("ValueError")


@pytest.mark.parametrize(
    ("template", "name"),
    [
        ("ModuleNotFoundError: No module named '{}'", "h5py"),
        ("/home/ann/a: error while loading shared libraries: {}: cannot open shared object file", "libmpi.so.40"),
        ('Lmod has detected the following error: The following module(s) are unknown:\n"{}"', "gcc/9.2"),
        (LICENSE.format(27000, "{}"), "lic1.example.org"),
    ],
)
def test_signatures_name_what_is_missing(template, name):
    assert diagnose_text(template.format(name)).signature.endswith(f": {name}")


@pytest.mark.parametrize(
    "template",
    [
        "https://ann:{}@example.org/a",
        "DB_PASSWORD={}",
        "{{'api_key': '{}'}}",
        "run --token {}",
        "['run', '--password', '{}']",
        "Authorization: Bearer {}",
        "hf_{}",
        "https://example.org/a?sig={}",
        "token=" + "a" * 990 + "{}",
        "failed:\npassword: {}",
    ],
    ids=range(10),
)
def test_secrets_are_masked_everywhere(template):
    secret = "QwErTyUiOpAsDfGhJkLzXc"
    found = diagnose_text("RuntimeError: " + template.format(secret))
    assert found.kind == "program_error"
    assert secret[-8:] not in repr(found)


@pytest.mark.parametrize(
    "line",
    [
        "sh: 4: /etc/passwd: Permission denied",
        "cat: .token: No such file or directory",
        "a.sh: line 3: HF_TOKEN: unbound variable",
    ],
)
def test_an_error_about_a_secret_is_not_taken_for_the_secret(line):
    assert diagnose_text(line).line == line


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
def test_lines_count_from_the_start_of_a_long_file(pack):
    found = diagnose_file(io.BytesIO(pack((steps(100_000) + MISSING + SRUN).encode())))
    assert (found.line_number, found.lines_from_end, found.complete) == (100_001, 2, True)


def test_a_file_too_large_to_count_is_placed_from_its_end(tmp_path):
    with (tmp_path / "huge").open("wb") as file:
        file.seek(reading.COUNTED_BYTES)
        file.write(f"\n{MISSING}{SRUN}".encode())
    found = diagnose_path(tmp_path / "huge")
    assert (found.kind, found.line_number, found.lines_from_end) == ("missing_software", None, 2)


def test_streams_that_never_end_give_what_they_had(tmp_path):
    os.mkfifo(fifo := tmp_path / "fifo")
    assert not diagnose_path(fifo, seconds=0.05).complete
    with fifo.open("r+b", buffering=0) as writer:
        writer.write(MISSING.encode())
        found = diagnose_path(fifo, seconds=0.5)
    assert (found.kind, found.complete) == ("missing_software", False)


def test_a_cut_gzip_file_gives_what_it_holds():
    found = diagnose_text(gzip.compress(MISSING.encode())[:-8])
    assert (found.kind, found.complete) == ("missing_software", False)


def test_bad_files_do_not_lose_the_others(tmp_path):
    (tmp_path / "a").write_text(MISSING)
    names = [str(tmp_path / name) for name in ("absent", "", "a")]
    result = CliRunner().invoke(app, ["diagnose", *names, "-o", str(tmp_path / "out.json")])
    rows = json.loads((tmp_path / "out.json").read_text())
    assert result.exit_code == 1
    assert [(row["kind"], bool(row["error"])) for row in rows] == [(None, True)] * 2 + [("missing_software", False)]


def with_site_pattern(folder, entry, text):
    (folder / "site.toml").write_text(f'[[pattern]]\nname = "vault"\n{entry}')
    (folder / "out").write_text(text)
    return failcast.diagnose(folder / "out", patterns=folder / "site.toml")[0]


def test_a_sites_patterns_come_first(tmp_path):
    entry = "match = 'tape (?P<subject>\\w+) is offline'\nkind = 'missing_file'\nfix = 'Recall it.'"
    found = with_site_pattern(tmp_path, entry, "OSError: tape T7 is offline")
    assert (found.kind, found.signature, found.fix) == ("missing_file", "vault: T7", "Recall it.")


def test_a_slow_pattern_is_left_out_and_named_once(tmp_path, caplog):
    found = with_site_pattern(tmp_path, "match = '(a|aa)+$'", ("a" * 900 + "!\n") * 50 + MISSING)
    assert found.kind == "missing_software"
    assert ["“vault” is too slow" in message for message in caplog.messages] == [True]


@pytest.mark.parametrize("entry", ["", "=", "match = '('", "match = 'a*'", "match = [1]", "match = 'a'\nkind = 'b'"])
def test_bad_patterns_are_refused(tmp_path, entry):
    with pytest.raises(failcast.FailcastError, match=r"site\.toml"):
        with_site_pattern(tmp_path, entry, "a" * 900 + "!")


@pytest.mark.parametrize(
    ("match", "literal"),
    [(r"Bus errors?", "bus error"), (r"(long|longer) ab\dc", " ab"), ("ab|cd", ""), ("[abcd]x{0,2}yz", "yz")],
)
def test_the_text_looked_for_first_is_in_every_match(match, literal):
    assert Pattern("", "", match, "", "", "").literal == literal


def test_every_shipped_pattern_compiles_and_has_a_title():
    assert not any(pattern.search("") for pattern in load_patterns())
    assert {pattern.kind for pattern in load_patterns()} == set(TITLES) - {"none"}
