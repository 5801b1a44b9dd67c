"""--progress finds a function by any name that a user would give it, or says at once that it cannot."""

import pytest
from harness import line_of

LINKED_WITH = "or the libraries that it is linked with"


@pytest.fixture(scope="module")
def library(build, shared_folder):
    versions = shared_folder / "exports.map"
    versions.write_text("V1 { global: _Z*; }; V2 { } V1;")

    def make(name, *flags):
        return build(
            "exports.cpp", "-DLIBRARY", "-shared", "-fPIC", "-s", f"-Wl,--version-script={versions}", *flags, name=name
        )

    return make


@pytest.fixture
def program(build, library):
    return build("exports.cpp", library("libsim.so"))


def progress(kymo, places, *command):
    run = kymo.next_run()
    flags = [word for place in places for word in ("--progress", place)]
    run.result = kymo("causal", "-o", run.folder, "--speedups", 50, "--experiment-length", 0.02, *flags, "--", *command)
    assert run.result.returncode == 0, run.result.stderr
    return run


def visits(run):
    """By point, in all experiments."""
    counts = {}
    for line in (run.folder / "profile.coz").read_text().splitlines():
        kind, *fields = line.split("\t")
        if kind == "throughput-point":
            name, delta = (field.partition("=")[2] for field in fields)
            counts[name] = counts.get(name, 0) + int(delta)
    return counts


def test_exported_functions_of_a_stripped_library(kymo, program):
    calls_per_round = {
        "sim::Solver::step(int, double) const": 1,
        "sim::Solver::step(int,double)": 1,
        "sim::Solver::step(char const *)": 2,
        "sim::Solver::step": 3,
        "_ZNK3sim6Solver4stepEid": 1,
        "_ZN3sim6SolverC1Ei": 1,
        "_ZN3sim6SolverC2Ei": 1,
        "sim::Solver::Solver": 1,
        "sim::Solver::label": 1,
        "sim::Solver::operator()": 1,
        "sim::relax": 1,
        "sim::relax<int>(int)": 1,
        "sim::advance": 1,
        "_ZN3sim7advanceEi@@V2": 1,
    }
    run = progress(kymo, calls_per_round, program)
    assert "--progress" not in run.result.stderr
    counts = visits(run)
    assert {place: round(count / counts["sim::relax"]) for place, count in counts.items()} == calls_per_round


def test_a_place_that_is_missing_is_named_before_the_run(kymo, program):
    blank = line_of("exports.cpp", "#else")
    advice = {
        "sim::Solver::lable": "did you mean 'sim::Solver::label[abi:cxx11]() const'",
        "relax": "did you mean 'sim::relax<int>(int)'",
        "sim::Solver::step(long)": "'sim::Solver::step(int, double) const'",
        f"exports.cpp:{blank}": f"did you mean 'exports.cpp:{blank + 2}'",
        "qqqqqqqq": "brings it\n",
    }
    run = progress(kymo, advice, program)
    lines = run.result.stderr.splitlines(keepends=True)
    assert lines.index("started\n") == len(advice)
    assert "was not found; did you mean 'sim::Solver::label" in run.health()["notes"]
    for (place, words), line in zip(advice.items(), lines):
        assert f"--progress {place} is not in exports {LINKED_WITH}" in line
        assert words in line


def test_a_place_may_come_by_dlopen(kymo, program, library):
    plugin = library("plugin.so", "-Dsim=plugin")
    run = progress(kymo, ["plugin::never", "sim::never"], program, plugin)
    assert run.result.stderr.count(LINKED_WITH) == 1
    assert "never reached --progress sim::never" in run.result.stderr
    assert visits(run).keys() == {"plugin::never"}


def test_nothing_is_known_of_a_script_before_it_runs(kymo, program):
    script = kymo.folder / "job.sh"
    script.write_text(f"#!/bin/sh\n{program}\n")
    script.chmod(0o755)
    run = progress(kymo, ["sim::relax"], script)
    assert "--progress" not in run.result.stderr
    assert visits(run).keys() == {"sim::relax"}


@pytest.mark.parametrize("mpi", ["mpich"], indirect=True)
def test_a_launcher_is_looked_behind_once(mpi):
    run = progress(mpi.kymo, ["MPI_Finalize", "MPI_Finalise"], *mpi.launcher(2), mpi.ranks)
    (line,) = [line for line in run.result.stderr.splitlines() if LINKED_WITH in line]
    assert "MPI_Finalise is not in ranks" in line
    assert "did you mean 'MPI_Finalize'" in line
