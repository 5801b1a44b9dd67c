"""What kymo causal can select in Python, and what it tries first."""

import re
import shutil
import sys

import pytest
from harness import PROGRAMS, Run, assert_refused, line_of
from test_causal import LONGER_GAIN, NO_GAIN, experiment, gains
from timeline import MS, Timeline

ROUNDS = PROGRAMS / "python/rounds.py"
# A whole run is one experiment, so with these the second run tries the first choice.
ONE_CHOICE = ("--end-to-end", "--runs", "2")


@pytest.fixture(autouse=True)
def package(kymo, build_folder, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(build_folder / "lib/kymo/python"))
    monkeypatch.setenv("PYTHONDONTWRITEBYTECODE", "1")


def tried(run):
    return {row["location"].rpartition("/")[2] for row in run.view("causal") if not row["same_as"]}


@pytest.mark.alone
@pytest.mark.slow
@pytest.mark.parametrize("mode", ["function", "line"])
def test_gains_in_python(kymo, mode):
    found = gains(experiment(kymo, sys.executable, ROUNDS, 6, flags=["-m", mode, "-R", "^(longer|shorter)$"]))
    names = ["longer", "shorter"]
    if mode == "line":
        names = [f"rounds.py:{line_of('python/rounds.py', f'# {name}')}" for name in names]
    assert [found[name] for name in names] == [LONGER_GAIN, NO_GAIN]


@pytest.mark.parametrize("first", ["shorter", f"rounds.py:{line_of('python/rounds.py', '# shorter')}"])
def test_the_named_place_is_tried_first(kymo, first):
    mode = "line" if ":" in first else "function"
    run = experiment(kymo, sys.executable, ROUNDS, 0.3, flags=[*ONE_CHOICE, "-m", mode, "--try-first", first])
    assert tried(run) == {first}
    assert re.search(r"selected-samples=[1-9]", (run.folder / "profile.coz").read_text())


def test_the_critical_path_is_tried_first(kymo, generate):
    timeline = Timeline()
    main = timeline.process().main
    helper = main.start_thread("helper")
    helper.work(900 * MS, "shorter")
    main.work(500 * MS, "longer")
    main.join(helper)
    flags = [*ONE_CHOICE, "--path-from", generate(timeline).folder]
    assert tried(experiment(kymo, sys.executable, ROUNDS, 0.3, flags=flags)) == {"shorter"}


def test_the_path_is_that_of_the_commands_latest_run(kymo):
    command = [sys.executable, ROUNDS, 0.5]
    assert kymo("run", "-q", "--export", "none", "--", *command).returncode == 0
    (ordinary,) = (kymo.folder / "kymo-output").glob("python*")
    assert kymo("run", "-q", "--export", "none", "--", "true").returncode == 0
    run = experiment(kymo, *command)
    assert re.search(f"trying the critical path of .*{ordinary.name} first", run.result.stderr)
    assert "critical path" not in experiment(kymo, sys.executable, ROUNDS, 0.1).result.stderr
    assert_refused(kymo("causal", "--path-from", run.folder, "--", "true"), 2, "kymo run")
    assert_refused(kymo("causal", "--path-from", "absent", "--", "true"), 1, "absent")


def test_runs_from_before_an_edit_are_left_out(kymo):
    script, run = shutil.copy(ROUNDS, kymo.folder), Run(kymo, kymo.folder / "run")
    experiment(kymo, sys.executable, script, 0.1, flags=ONE_CHOICE, run=run)
    assert tried(run)
    with open(script, "a") as source:
        source.write("pass\n")
    experiment(kymo, sys.executable, script, 0.1, flags=["--end-to-end"], run=run)
    assert not tried(run)
    assert "rounds.py" in run.result.stderr
