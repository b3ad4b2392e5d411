"""Logs as administrators keep them: compressed, in folders and in archives."""

import bz2
import gzip
import io
import lzma
import tarfile

import pyarrow as pa
import pytest

import failcast
from failcast.sources import archives, logfile
from samples import JOBS, SAMPLES, check_attempts

PACKERS = {
    "gzip": gzip.compress,
    "bzip2": bz2.compress,
    "xz": lzma.compress,
    "zstd": lambda content: pa.compress(content, "zstd", asbytes=True),
}
ONE_OF_EACH = list({sample.format: sample for sample in SAMPLES}.values())
HEADER = b"JobID|User|State|Start|End|AllocCPUS\n"


def day(number):
    return HEADER + b"%d|ada|FAILED|2026-01-%02dT00:00:00|2026-01-%02dT02:00:00|4\n" % ((number,) * 3)


def tar(files, links=()):
    content = io.BytesIO()
    with tarfile.open(fileobj=content, mode="w") as archive:
        for name, target in links:
            link = tarfile.TarInfo(name)
            link.type, link.linkname = tarfile.SYMTYPE, str(target)
            archive.addfile(link)
        for name, data in files.items():
            member = tarfile.TarInfo(name)
            member.size = len(data)
            archive.addfile(member, io.BytesIO(data))
    return content.getvalue()


@pytest.fixture
def jobs_in(tmp_path):
    def load(content):
        (tmp_path / "log").write_bytes(content)
        with failcast.load(tmp_path / "log", threads=1) as trace:
            return [row["job"] for row in trace.rows(f"select job from {trace.attempts} order by job")]

    return load


@pytest.mark.parametrize("sample", ONE_OF_EACH, ids=lambda sample: sample.name)
def test_every_source_is_read_once_however_its_copies_are_packed(sample, tmp_path):
    for name, pack in PACKERS.items():
        (tmp_path / name).write_bytes(pack(sample.content()))
    (tmp_path / "all.tar.xz").write_bytes(lzma.compress(tar({"logs/one.gz": gzip.compress(sample.content())})))
    with failcast.load(tmp_path, threads=1) as trace:
        check_attempts(trace)
        assert trace.rows(f"select count(*) as n from {trace.attempts}") == [{"n": len(JOBS)}]


@pytest.mark.parametrize("pack", [bytes, *PACKERS.values()], ids=["plain", *PACKERS])
def test_an_archive_of_daily_files_gives_them_all(pack, jobs_in):
    files = {
        "./accounting/1": day(1),
        "accounting/2.bz2": bz2.compress(day(2)),
        "accounting/quiet": b"",
        "accounting/quiet.gz": gzip.compress(b"\n"),
        "accounting/._1": b"\0\5\26\7",
        "README": b"Ask before you share these.",
        "older.tgz": gzip.compress(tar({"3": day(3)})),
    }
    assert jobs_in(pack(tar(files))) == ["1", "2", "3"]


@pytest.mark.parametrize("pack", [bytes, *PACKERS.values()], ids=["plain", *PACKERS])
def test_colour_codes_are_left_out(pack, jobs_in):
    coloured = day(7).replace(b"FAILED", b"\x1b[01;31m\x1b[KFAILED\x1b[m\x1b[K").replace(b"\n7", b"\n\x1b[1m7\x1b[0m")
    assert jobs_in(pack(coloured)) == ["7"]


def test_colour_codes_may_come_late(jobs_in):
    late = day(2).removeprefix(HEADER).replace(b"FAILED", b"\x1b[31mFAILED\x1b[m")
    assert jobs_in(day(1) + b"\n" * logfile.HEAD_CHARACTERS + late) == ["1", "2"]


@pytest.mark.parametrize("pack", PACKERS.values(), ids=PACKERS)
def test_a_file_that_was_appended_to_is_read_to_its_end(pack, jobs_in):
    assert jobs_in(pack(day(1)) + pack(day(2).removeprefix(HEADER))) == ["1", "2"]


def test_an_archive_neither_writes_nor_reads_outside_its_place(jobs_in, tmp_path):
    outside = tmp_path / "outside"
    outside.mkdir()
    (outside / "private").write_bytes(day(9))
    files = {f"{outside}/1": day(1), f"{'../' * 20}{outside}/2": day(2), "way/3": day(3), "a/" * 3000 + "4\n": day(4)}
    assert jobs_in(tar(files, [("way", outside), ("9", outside / "private")])) == ["1", "2", "3", "4"]
    assert [path.name for path in outside.iterdir()] == ["private"]


@pytest.mark.parametrize("pack", PACKERS.values(), ids=PACKERS)
def test_what_unpacks_past_the_limit_is_refused(pack, jobs_in, monkeypatch):
    monkeypatch.setattr(logfile, "ALWAYS_ALLOWED", 2**20)
    monkeypatch.setattr(logfile, "GROWTH", 1)
    half = pack(day(1) + b"\n" * 600_000)
    assert jobs_in(tar({"1": half})) == ["1"]
    for content in (tar({"1": half, "2": half}), pack(tar({"1": b"\n" * 2**21})), pack(day(1) + b"\n" * 2**21)):
        with pytest.raises(failcast.FailcastError, match="log: unpacks to more than its limit"):
            jobs_in(content)


def test_deep_nesting_and_too_many_files_are_refused(jobs_in, monkeypatch):
    with pytest.raises(failcast.FailcastError, match="log: has archives nested"):
        jobs_in(tar({"a": tar({"b": tar({"c": day(1)})})}))
    monkeypatch.setattr(archives, "MEMBERS", 2)
    with pytest.raises(failcast.FailcastError, match="log: holds more than the limit of 2 files"):
        jobs_in(tar({str(n): day(n) for n in (1, 2, 3)}))


def test_damage_is_never_taken_for_the_end(jobs_in):
    whole = tar({"1": day(1), "2": day(2)})
    cut = [whole[:length] for length in (600, 1024, 1100, 1600)]
    cut += [pack(content)[:-9] for pack in PACKERS.values() for content in (whole, day(1))]
    for content in (*cut, whole[:1024] + b"#" * 200 + whole[1224:]):
        with pytest.raises(failcast.FailcastError, match=r"log: .* cut short or corrupt"):
            jobs_in(content)


def test_a_fault_names_the_file_inside_the_archive(jobs_in):
    with pytest.raises(failcast.FailcastError, match="log/days/notes: line 1: not a log"):
        jobs_in(tar({"days/1": day(1), "days/notes": b"Restarted at noon."}))
