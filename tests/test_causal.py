"""Gains of programs whose work takes a fixed wall time. bench/ measures how exact they are for real work."""

import shutil
import statistics
import sys

import pytest
from harness import PROGRAMS, assert_refused, execute, line_of, need, wait_until

QUICK = ("--speedups", "75", "--experiment-length", "0.06")
SECONDS = 4
# `longer` has 10 units of work and `shorter` 6, side by side. So at 75% they gain 40 and 0 points, where their shares
# of the time would give 47 and 28, or of a round 75 and 45.
LONGER_GAIN = pytest.approx(40, abs=15)
# `inside` has 9 units under a lock and `outside` 3: a round of 9 becomes (2.25 + 3) / 2. Shares would give 56 and 19.
INSIDE_GAIN = pytest.approx(71, abs=15)
# From -25 to 11. On a busy machine each pause ends in a wait for a processor, which can only lower a gain.
NO_GAIN = pytest.approx(-7, abs=18)


def experiment(kymo, *command, flags=(), run=None, status=0):
    run = run or kymo.next_run()
    run.result = kymo("causal", "-o", run.folder, *QUICK, *flags, "--", *command)
    assert run.result.returncode == status, run.result.stderr
    return run


def gains(run, point=None):
    rows = [row for row in run.view("causal") if point in (None, row["progress_point"])]
    assert all(row["low_pct"] <= row["predicted_pct"] <= row["high_pct"] for row in rows)
    return {row["location"].rpartition("/")[2]: row["predicted_pct"] for row in rows}


def assert_gains(found, first, second):
    """Only `first` is on the critical path."""
    assert (found[first], found[second]) == (INSIDE_GAIN if first == "inside" else LONGER_GAIN, NO_GAIN), found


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
def test_gains(kymo, build, shape, first, second, trigger):
    flags = ["-R", f"^({first}|{second})$", "--sampling-trigger", trigger]
    run = experiment(kymo, build("bottlenecks.c"), shape, SECONDS, flags=flags)
    assert_gains(gains(run, "round"), first, second)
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
    assert_gains(gains(run, point), first, second)


@pytest.mark.alone
def test_stripped_program_with_a_function_as_progress(kymo, build):
    program = build("bottlenecks.c", "-DUNMARKED")
    symbols = [line.split() for line in execute(["nm", "--defined-only", program]).stdout.splitlines()]
    names = {name: f"bare+{int(address, 16):#x}" for address, _, name in symbols}
    assert execute(["strip", "-o", kymo.folder / "bare", program]).returncode == 0
    found = gains(experiment(kymo, "./bare", "barrier", SECONDS + 2, flags=["--progress", names["end_round"]]))
    assert_gains(found, names["longer"], names["shorter"])
    assert not {names["main"], names["_start"]} & found.keys()


@pytest.mark.alone
def test_static_functions_of_one_name(kymo, build):
    program = build("bottlenecks.c", "-DWITH_NAMESAKE", PROGRAMS / "namesake.c")
    found = gains(experiment(kymo, program, "barrier", SECONDS, flags=["-R", "^longer$"]))
    names = [f"longer ({file}:{line_of(file, 'static void longer(void)')})" for file in ("bottlenecks.c", "namesake.c")]
    assert_gains(found, *names)


@pytest.mark.alone
def test_coz_in_and_out(kymo, build):
    need("/usr/include/coz.h")
    run = experiment(kymo, build("bottlenecks.c", "-DWITH_COZ"), "barrier", SECONDS, flags=["-R", "^(longer|shorter)"])
    assert_gains(gains(run, "round"), "longer", "shorter")
    lines = [line.split("\t") for line in (run.folder / "profile.coz").read_text().splitlines()]
    assert {line[0] for line in lines} == {"startup", "experiment", "throughput-point", "runtime", "samples"}
    periods = {"speedup=0.00": [], "speedup=0.75": []}
    for line, following in zip(lines, lines[1:]):
        if line[:2] == ["experiment", "selected=longer"]:
            assert following[1] == "name=round"
            periods[line[2]].append(int(line[3].split("=")[1]) / int(following[2].split("=")[1]))
    ratio = statistics.median(periods["speedup=0.75"]) / statistics.median(periods["speedup=0.00"])
    assert 100 * (1 - ratio) == LONGER_GAIN


@pytest.mark.alone
def test_latencies_and_openmp_regions(kymo, build):
    program, flags = build("steps.c", "-fopenmp"), ["-R", "^(longer|shorter)$"]
    run = experiment(kymo, program, "timed", flags=flags)
    assert {(row["progress_point"], row["measure"]) for row in run.view("causal")} >= {("timed", "latency")}
    for point in ("timed", "request"):
        assert_gains(gains(run, point), "longer", "shorter")
    run = experiment(kymo, program, flags=flags)
    assert_gains(gains(run), "longer", "shorter")
    assert "throughput of omp parallel in main (steps.c:" in run.result.stderr


@pytest.mark.alone
def test_ranks(mpi):
    program = mpi.build("steps.c", "-DWITH_MPI", compiler=f"mpicc.{mpi.family}")
    run = experiment(mpi.kymo, *mpi.launcher(2), program, flags=["-R", "^(longer|shorter)$"])
    assert_gains(gains(run, "step"), "longer", "shorter")


@pytest.mark.alone
def test_end_to_end_runs_accumulate(kymo, build):
    command, flags = [build("bottlenecks.c", "-DUNMARKED"), "barrier", -10], ["-R", "^(longer|shorter)$"]
    run = experiment(kymo, *command, flags=[*flags, "-q"])
    assert "fell back to end-to-end" in run.result.stderr
    assert "--runs 20" in run.result.stderr
    experiment(kymo, *command, flags=[*flags, "--runs", 11], run=run)
    assert (len(run.result.stdout.split()), run.result.stderr.count("12 experiments")) == (11, 1)
    assert_gains(gains(run, "bottlenecks"), "longer", "shorter")


@pytest.mark.alone
@pytest.mark.parametrize("shape", ["fork", "orphan", "turns"])
def test_a_function_that_nobody_waits_for_gains_nothing(kymo, build, shape):
    """Counting delays that were never served gives it over 20 points."""
    run, is_whole = kymo.next_run(), shape != "turns"
    flags = ["-R", "^bystander$", "--speedups", 50, *["--end-to-end"] * is_whole]
    for _ in range(4 if is_whole else 1):
        experiment(kymo, build("bystander.c"), shape, flags=flags, run=run)
        # An orphan keeps its run's capture open.
        wait_until(lambda: run.health()["complete"])
    assert gains(run) == {"bystander": NO_GAIN}


@pytest.mark.alone
def test_a_cold_first_run_is_no_baseline(kymo, build):
    script = f"test -e warm || sleep 0.3; : > warm; exec {build('bystander.c')}"
    flags = ["-R", "^bystander$", "--speedups", 50, "--end-to-end", "--runs", 4]
    assert gains(experiment(kymo, "sh", "-c", script, flags=flags)) == {"bystander": NO_GAIN}


def test_runs_of_an_earlier_build_are_left_out(kymo, build):
    run, flags = kymo.next_run(), ["-R", "^longer$", "--end-to-end", "--runs", 2]
    for variant in ("-O1", "-O2"):
        shutil.copy(build("bottlenecks.c", "-DUNMARKED", variant), kymo.folder)
        experiment(kymo, "./bottlenecks", "barrier", -2, flags=flags, run=run)
    assert [row["experiments"] for row in run.view("causal")] == [1]
    assert "bottlenecks was built anew, so the predictions leave out 2 earlier runs" in run.health()["notes"]
    assert (run.folder / "profile.coz").read_text().count("startup") == 2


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
