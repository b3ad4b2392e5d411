"""Arrow's short cut through CSV gives what Python's reader gives, errors included."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import failcast
from failcast.errors import InputError
from failcast.sources.logfile import LogFile
from failcast.sources.tabular import delimited, strict
from support import saved_log

HEADER = delimited.Header(("Job ID", "State", "Name"), ",", 1)
CELLS = ["7", "x y", "", '"a,b"', '"say ""hi"""', '""', "é", "NA"]
ODD_CELLS = [" 7", ' "a,b"', '"two\nlines"', '"open', 'a"b', '"a"b', "\ufeff7", "\xa0", "1,2"]
ROWS = st.lists(st.sampled_from(CELLS * 6 + ODD_CELLS), min_size=3, max_size=3).map(",".join)
ODD_LINES = st.sampled_from(["", ",,", "7", "job id,STATE,Name", '"Job ID","State","Name"', "7,a,b,"])


def read(file):
    try:
        return [
            row
            for block in delimited.csv_blocks(file, HEADER, ["Name", "Job ID"])
            for row in zip(*(column.to_pylist() for column in (block.lines, *block.columns.values())), strict=True)
        ]
    except InputError as error:
        return str(error)


def written(path, lines, end="\n"):
    path.write_text("\n".join([",".join(HEADER.names), *lines]) + end, encoding="utf-8")
    return LogFile(path, "log")


def test_both_readers_agree(tmp_path, monkeypatch):
    monkeypatch.setattr(strict, "BLOCK_ROWS", 2)

    @settings(max_examples=300, derandomize=True, deadline=None)
    @given(st.lists(ROWS | ROWS | ROWS | ODD_LINES, max_size=7), st.sampled_from(["", "\n"]))
    def check(lines, end):
        file = written(tmp_path / "log.csv", lines, end)
        quickly = read(file)
        with monkeypatch.context() as patch:
            patch.setattr(strict, "leading_blocks", lambda *_: ())
            assert quickly == read(file)

    check()


def test_arrow_reads_a_file_with_quoted_cells(tmp_path):
    file = written(tmp_path / "log.csv", ['1,FAILED,"a, b"', "2,,"])
    [block] = strict.leading_blocks(file, HEADER, {"Name": 2})
    assert (block.lines.to_pylist(), block.columns["Name"].to_pylist()) == ([2, 3], ["a, b", ""])


def test_long_lines_come_in_smaller_blocks(tmp_path, monkeypatch):
    monkeypatch.setattr(strict, "BLOCK_CHARACTERS", 150)
    file = written(tmp_path / "log.csv", [f"{job},FAILED,{'x' * 90}" for job in range(5)])
    blocks = strict.leading_blocks(file, HEADER, {"Job ID": 0})
    assert [block.columns["Job ID"].to_pylist() for block in blocks] == [["0", "1"], ["2", "3"], ["4"]]


def test_a_separator_of_several_characters_is_named(tmp_path):
    log = saved_log(tmp_path, "time::type::collection_id::priority\n600000000::0::5::100\n")
    with pytest.raises(failcast.FailcastError, match="line 1: columns are separated by '::'"):
        failcast.load(log)
