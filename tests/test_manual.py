"""The manual's commands work, its output is what they print, and its links lead somewhere."""

import re
import shlex

import pytest
from harness import ROOT, need
from transcripts import PAGES, Shell, commands

MANUAL = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").glob("*.md"))]
FINDING = re.compile(r"(?m)^ 1\. ([a-z ]+): .*?(?:\(([\w.]+):\d+\))?$")


@pytest.fixture
def shell(kymo):
    need("make", "mpicc", "mpirun")
    return Shell(kymo.program, kymo.folder)


def names(output):
    """What no load can change: the exit statuses that are echoed, and counts from SQL."""
    return re.findall(r"(?m)^(?:status )?\d+$", output)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_the_transcripts_run(shell, page):
    assert commands(page)
    for command, shown in commands(page):
        output = shell(command)
        assert names(output) == names(shown), f"{command}\n{output}"


@pytest.mark.slow
@pytest.mark.alone
@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_the_transcripts_give_the_findings_that_they_show(shell, page):
    assert FINDING.search(page.read_text())
    for command, shown in commands(page):
        output = shell(command)
        assert FINDING.findall(output) == FINDING.findall(shown), f"{command}\n{output}"
        assert ("kymo: deadlock" in output) == ("kymo: deadlock" in shown)


def indented_commands(page):
    return re.findall(r"(?m)^    ((?:mpirun .*|srun )?kymo [a-z]+\b.*?)(?: +#.*)?$", page.read_text())


def test_the_list_in_the_readme_runs(shell):
    shell("cp heat app")
    # A server runs until it is stopped, and capitals stand for the reader's own names.
    runnable = [line for line in indented_commands(ROOT / "README.md") if not re.search(r"kymo view|[A-Z]{3}", line)]
    assert len(runnable) >= 5
    for line in runnable:
        assert shell(line), line


def test_the_slurm_script(shell, kymo):
    script = (ROOT / "examples/job.sbatch").read_text()
    assert script in (ROOT / "docs/guide.md").read_text()
    srun = kymo.folder / "bin/srun"
    srun.parent.mkdir()
    srun.write_text('#!/bin/sh\nexec mpirun -n 2 "$@"\n')
    srun.chmod(0o755)
    assert "2 processes" in shell("SLURM_JOB_ID=4711 bash job.sbatch")
    lines = indented_commands(ROOT / "docs/guide.md")
    assert len(lines) == 3
    for line in lines:
        assert "gravity" in shell(line), line


def test_every_option_in_the_manual_exists(kymo):
    lines = [line for page in MANUAL for line in indented_commands(page) if not re.search(r"[][|:]|\.\.\.", line)]
    assert len(lines) > 30
    for line in lines:
        words = shlex.split(line[line.index("kymo ") :])
        result = kymo(words[1], "--help", *words[2:])
        assert result.returncode == 0, f"{line}\n{result.stderr}"


def test_links():
    def anchors(page):
        titles = re.findall(r"(?m)^#+ (.*)", page.read_text())
        return {re.sub(r"[^\w\- ]", "", title).lower().replace(" ", "-") for title in titles}

    linked = set()
    for page in MANUAL:
        for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
            target = (page.parent / path).resolve() if path else page
            assert target.exists(), f"{page.name}: {path}"
            assert not anchor or anchor in anchors(target), f"{page.name}: {path}#{anchor}"
            linked |= {target} if page.name == "README.md" else set()
    assert set(MANUAL[1:]) - linked == set()
