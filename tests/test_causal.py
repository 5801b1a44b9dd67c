"""Rankings, with margins that noise does not reach. bench/ measures how exact the figures are."""

import statistics
import sys

import pytest
from harness import assert_refused, execute, line_of, need

QUICK = ("--speedups", "50", "--experiment-length", "0.06")
SECONDS = 4


def experiment(kymo, *command, flags=(), run=None, status=0):
    run = run or kymo.next_run()
    run.result = kymo("causal", "-o", run.folder, *QUICK, *flags, "--", *command)
    assert run.result.returncode == status, run.result.stderr
    return run


def gains(run, point=None):
    rows = [row for row in run.view("causal") if point in (None, row["progress_point"])]
    assert all(row["low_pct"] <= row["predicted_pct"] <= row["high_pct"] for row in rows)
    return {row["location"].rpartition("/")[2]: row["predicted_pct"] for row in rows}


def assert_ranked(found, first, second, lead=8):
    assert found[first] > max(12, found[second] + lead), found


@pytest.mark.alone
@pytest.mark.parametrize(
    ("shape", "first", "second", "trigger"),
    [
        ("barrier", "longer", "shorter", "auto"),
        ("barrier", "longer", "shorter", "timer"),
        ("queue", "longer", "shorter", "auto"),
        ("lock", "inside", "outside", "auto"),
        ("sleep", "nap", "shorter", "auto"),
        ("pipe", "longer", "shorter", "auto"),
    ],
)
def test_ranking(kymo, build, shape, first, second, trigger):
    flags = ["-R", f"^({first}|{second})$", "--sampling-trigger", trigger]
    run = experiment(kymo, build("bottlenecks.c"), shape, SECONDS, flags=flags)
    # Between longer and shorter the true lead is 50 points; their shares of the time would suggest 21.
    # Timers are too coarse on a shared processor to be held to that.
    assert_ranked(gains(run, "round"), first, second, lead=8 if shape == "lock" or trigger == "timer" else 23)
    assert run.view("causal")[0]["location"] == first
    assert "experiments: " in run.result.stderr
    assert run.health()["hooks_missed"] == 0


@pytest.mark.alone
@pytest.mark.parametrize("dwarf", ["-gdwarf-4", "-gdwarf-5"])
def test_lines_with_a_line_as_progress(kymo, build, dwarf):
    first, second, point = (
        f"bottlenecks.c:{line_of('bottlenecks.c', mark)}" for mark in ("// longer", "// shorter", "// a round is done")
    )
    flags = ["--causal-mode", "line", "-R", "longer|shorter", "--progress", point]
    run = experiment(kymo, build("bottlenecks.c", dwarf, "-DUNMARKED"), "barrier", SECONDS, flags=flags)
    assert_ranked(gains(run, point), first, second)


@pytest.mark.alone
def test_stripped_program_with_a_function_as_progress(kymo, build):
    program = build("bottlenecks.c", "-DUNMARKED")
    symbols = [line.split() for line in execute(["nm", "--defined-only", program]).stdout.splitlines()]
    names = {name: f"bare+{int(address, 16):#x}" for address, _, name in symbols}
    assert execute(["strip", "-o", kymo.folder / "bare", program]).returncode == 0
    found = gains(experiment(kymo, "./bare", "barrier", SECONDS + 2, flags=["--progress", names["end_round"]]))
    assert_ranked(found, names["longer"], names["shorter"])
    assert not {names["main"], names["_start"]} & found.keys()


@pytest.mark.alone
def test_coz_in_and_out(kymo, build):
    need("/usr/include/coz.h")
    run = experiment(kymo, build("bottlenecks.c", "-DWITH_COZ"), "barrier", SECONDS, flags=["-R", "^(longer|shorter)"])
    assert_ranked(gains(run, "round"), "longer", "shorter")
    lines = [line.split("\t") for line in (run.folder / "profile.coz").read_text().splitlines()]
    assert {line[0] for line in lines} == {"startup", "experiment", "throughput-point", "runtime", "samples"}
    periods = {"speedup=0.00": [], "speedup=0.50": []}
    for line, following in zip(lines, lines[1:]):
        if line[:2] == ["experiment", "selected=longer"]:
            assert following[1] == "name=round"
            periods[line[2]].append(int(line[3].split("=")[1]) / int(following[2].split("=")[1]))
    assert statistics.median(periods["speedup=0.50"]) < 0.9 * statistics.median(periods["speedup=0.00"])


@pytest.mark.alone
def test_latencies_and_openmp_regions(kymo, build):
    program, flags = build("steps.c", "-fopenmp"), ["-R", "^(longer|shorter)$"]
    run = experiment(kymo, program, "timed", flags=flags)
    assert {(row["progress_point"], row["measure"]) for row in run.view("causal")} >= {("timed", "latency")}
    for point in ("timed", "request"):
        assert_ranked(gains(run, point), "longer", "shorter")
    run = experiment(kymo, program, flags=flags)
    assert_ranked(gains(run), "longer", "shorter")
    assert "throughput of omp parallel in main (steps.c:" in run.result.stderr


@pytest.mark.alone
def test_ranks(mpi):
    program = mpi.build("steps.c", "-DWITH_MPI", compiler=f"mpicc.{mpi.family}")
    run = experiment(mpi.kymo, *mpi.launcher(2), program, flags=["-R", "^(longer|shorter)$"])
    assert_ranked(gains(run, "step"), "longer", "shorter")


@pytest.mark.alone
def test_end_to_end_runs_accumulate(kymo, build):
    command, flags = [build("bottlenecks.c", "-DUNMARKED"), "barrier", -25], ["-R", "^(longer|shorter)$"]
    run = experiment(kymo, *command, flags=[*flags, "-q"])
    assert "fell back to end-to-end" in run.result.stderr
    assert "--runs 20" in run.result.stderr
    experiment(kymo, *command, flags=[*flags, "--runs", 11], run=run)
    assert (len(run.result.stdout.split()), run.result.stderr.count("12 experiments")) == (11, 1)
    assert_ranked(gains(run, "bottlenecks"), "longer", "shorter")


@pytest.mark.alone
def test_wrappers_share_the_experiments_of_their_callee(kymo, build):
    rows = experiment(kymo, build("bottlenecks.c"), "queue", 2, flags=["-R", "^(second|shorter)$"]).view("causal")
    assert [(row["location"], row["same_as"]) for row in rows] == [("shorter", None), ("second", "shorter")]
    assert rows[0]["predicted_pct"] == rows[1]["predicted_pct"]


@pytest.mark.alone
def test_points_from_python(kymo):
    script = "import kymo, time\nend = time.time() + 2\nwhile time.time() < end: sum(range(9999)); kymo.progress('sum')"
    run = experiment(kymo, sys.executable, "-c", script, flags=["--python"])
    assert run.view("causal").names("progress_point") == {"sum"}


@pytest.mark.parametrize(
    ("built", "length", "flags", "advice"),
    [
        ((), 0.5, ("-R", "absent"), "no time was spent in the scope; widen"),
        (("-g0",), 0.5, ("--causal-mode", "line"), "build it with -g"),
        ((), -3, (), "too short for an experiment"),
        (("-DUNMARKED",), 0.3, ("--progress", "absent"), "--progress absent was not found"),
    ],
)
def test_an_empty_profile_is_explained(kymo, build, built, length, flags, advice):
    run = experiment(kymo, build("bottlenecks.c", *built), "barrier", length, flags=flags)
    assert run.view("causal") == []
    assert advice in run.result.stderr


def test_bad_input(kymo):
    assert_refused(kymo("causal"), 2, "name the command")
    assert_refused(kymo("causal", "--speedups", "20,fast", "true"), 2, "20,fast")
    assert_refused(kymo("causal", "--instrument", "true"), 2, "--instrument")
    assert_refused(kymo("export", kymo.record("true").folder, "--format", "coz", "-o", "-"), 2, "kymo causal")
    failed = experiment(kymo, "sh", "-c", "echo once; exit 3", flags=["--runs", 5], status=3)
    assert (failed.result.stdout, "not run again" in failed.result.stderr) == ("once\n", True)
