"""The manual's examples do what it says, and its links lead somewhere."""

import doctest
import json
import re
import shlex
from itertools import pairwise
from pathlib import Path

import pyarrow.csv
import pyarrow.parquet
import pytest
from click.testing import CliRunner

import failcast
from failcast import api
from failcast.cli.app import app
from failcast.simulator.demo import simulated_sacct
from failcast.sources.slurm import EXPORT_COLUMNS
from support import ROOT

PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").rglob("*.md"))]


def name_of(page):
    return page.relative_to(ROOT).as_posix()


def examples(page):
    return re.findall(r"^```(console|python)\n(.*?)^```", page.read_text(), re.M | re.S)


@pytest.fixture(scope="module")
def log():
    return simulated_sacct()


@pytest.fixture
def in_folder_with_log(log, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "jobs.txt").write_text(log)


def check_written(path):
    """It opens as what its name says, and holds something."""
    if path.suffix == ".csv":
        assert len(pyarrow.csv.read_csv(path)), path
    elif path.suffix == ".parquet":
        assert len(pyarrow.parquet.read_table(path)), path
    elif path.suffix == ".json":
        assert json.loads(path.read_text()), path
    else:
        assert any(path.iterdir()) if path.is_dir() else path.stat().st_size, path


def check_command(command, shown):
    """Lines that the page shows under a command must be printed, in that order. `…` stands for any text."""
    arguments = shlex.split(command, comments=True)
    result = CliRunner().invoke(app, arguments, catch_exceptions=False)
    assert result.exit_code == 0, f"{command}\n{result.output}"
    written = [Path(name) for option, name in pairwise(arguments) if option in ("-o", "--into", "--decisions")]
    for path in written:
        check_written(path)
    assert written or result.stdout.strip(), command
    rest = " ".join(result.output.split())
    for piece in filter(None, (" ".join(piece.split()) for piece in re.split(r"[\n…]", shown))):
        assert piece in rest, f"{command}\n{result.output}"
        rest = rest.partition(piece)[2]


@pytest.mark.usefixtures("in_folder_with_log")
@pytest.mark.parametrize("page", [page for page in PAGES if examples(page)], ids=name_of)
def test_examples_do_what_the_page_says(page, capsys):
    names = {"__name__": "__main__"}
    for language, text in examples(page):
        if language == "python":
            exec(compile(text, page.name, "exec"), names)
            assert bool(capsys.readouterr().out.strip()) == ("print(" in text), text
            continue
        for command, shown in re.findall(r"^\$ failcast (.*)\n((?:(?!\$ ).*\n)*)", text.replace("\\\n", " "), re.M):
            check_command(command, shown)


@pytest.mark.usefixtures("in_folder_with_log")
@pytest.mark.parametrize(
    "docstring", [each for each in doctest.DocTestFinder().find(api) if each.examples], ids=lambda each: each.name
)
def test_examples_in_docstrings(docstring):
    docstring.globs["failcast"] = failcast
    runner = doctest.DocTestRunner(optionflags=doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE)
    assert runner.run(docstring).failed == 0


@pytest.mark.parametrize("page", PAGES, ids=name_of)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]


@pytest.mark.parametrize(("index", "pages"), [(ROOT, "docs/*.md"), (ROOT / "docs" / "research", "[a-z]*.md")])
def test_a_readme_lists_every_page(index, pages):
    readme = (index / "README.md").read_text()
    assert [page.name for page in index.glob(pages) if f"]({page.relative_to(index)}" not in readme] == []


def test_the_manual_exports_the_columns_that_we_read():
    assert EXPORT_COLUMNS in (ROOT / "docs" / "inputs.md").read_text()
