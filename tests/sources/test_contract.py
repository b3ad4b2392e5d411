"""What every reader promises, on a sample of each form."""

import gzip
import random
from contextlib import closing

import pytest

import failcast
from failcast.engine.duck import DuckEngine
from failcast.sources.formats import FORMATS, reader, reader_for
from failcast.sources.logfile import Hints, LogFile
from samples import JOBS, SAMPLES, check_attempts

TEXTS = [sample for sample in SAMPLES if "parquet" not in sample.name]


def on(samples):
    return pytest.mark.parametrize("sample", samples, ids=lambda sample: sample.name)


@pytest.fixture(scope="module")
def engine():
    with closing(DuckEngine()) as running:
        yield running


def test_every_reader_has_a_sample():
    assert {sample.format for sample in SAMPLES} == set(FORMATS)


@on(SAMPLES)
def test_the_history_comes_back_once_from_a_file_and_its_windows_copy(sample, tmp_path):
    content = sample.content()
    (tmp_path / "log").write_bytes(content)
    copy = gzip.compress(b"\xef\xbb\xbf" + content.replace(b"\n", b"\r\n")) if sample in TEXTS else content
    (tmp_path / "copy").write_bytes(copy)
    for name in ("log", "copy"):
        assert reader_for(LogFile(tmp_path / name, name), Hints()) is reader(sample.format)
    with failcast.load(tmp_path, threads=1) as trace:
        check_attempts(trace)
        assert trace.rows(f"select outcome, elapsed from {trace.attempts} order by started_at") == [
            {"outcome": job.outcome, "elapsed": job.seconds} for job in JOBS
        ]


@on([sample for sample in SAMPLES if sample.content().startswith(b"[")])
def test_a_json_list_that_was_appended_is_read_too(sample, tmp_path):
    (tmp_path / "log").write_bytes(b"\n".join([b"[\n]", sample.content(JOBS[:2]), b"[]", sample.content(JOBS[2:])]))
    with failcast.load(tmp_path / "log", threads=1) as trace:
        assert len(trace.rows(f"select job from {trace.attempts}")) == len(JOBS)


def accounted_for(content, engine):
    """How many rows the reader delivers or says that it left out. None if it refuses the file."""
    path = engine.scratch / engine.fresh_name()
    path.write_bytes(content)
    file = LogFile(path, "log")
    try:
        reading = reader_for(file, Hints()).read(file, Hints(), engine)
        rows = next(iter(reading.tables.values()))
        return len(engine.query(rows) if isinstance(rows, str) else rows) + sum(reading.left_out.values())
    except failcast.FailcastError:
        return None


def damages(content):
    """Each overwrites a few bytes: around the first and last line breaks, and anywhere in the second half."""
    breaks, chance = [place for place, byte in enumerate(content) if byte == ord("\n")], random.Random(0)
    for place in (*breaks[:2], *breaks[-2:-1]):
        yield from ((place - 3, b"#" * 8), (place + 1, b"#?"), (place - 3, b'"'), (place, b" "))
    for _ in range(3):
        yield chance.randrange(len(content) // 2, len(content) - 20), chance.randbytes(20)


@on(SAMPLES)
def test_a_damaged_file_is_refused_or_every_row_is_accounted_for(sample, engine):
    content, rows = sample.content(), len(JOBS) * sample.rows_a_job
    assert accounted_for(content, engine) == rows
    for place, junk in damages(content):
        damaged = content[:place] + junk + content[place + len(junk) :]
        found = accounted_for(damaged, engine)
        assert found is None or found >= rows, damaged[max(place - 80, 0) : place + 80]


@on(TEXTS)
def test_a_row_that_is_cut_short_is_refused_or_accounted_for(sample, engine):
    three, four = (len(sample.content(JOBS[:count])) for count in (3, 4))
    found = accounted_for(sample.content()[: three + (four - three) // sample.rows_a_job // 2], engine)
    assert found is None or found > 3 * sample.rows_a_job


@on([sample for sample in SAMPLES if "name last" not in sample.name])
def test_a_refusal_names_the_file_in_one_line(sample, tmp_path):
    content = sample.content()
    (tmp_path / "bad").write_bytes(content[: len(content) // 2] + b'\n}{"\n' * 10)
    with pytest.raises(failcast.FailcastError, match=r"\A[^\n]*bad: [^\n]*\Z"):
        failcast.load(tmp_path / "bad", threads=1)
