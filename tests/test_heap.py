"""--heap samples allocations without bias, says so, and sees Python's small objects."""

import subprocess
import sys

import pytest
from harness import PROGRAMS, conda_prefix, execute, line_of

SCRIPT = PROGRAMS / "python" / "allocates.py"
COLUMNS = ("allocations", "allocated_bytes", "frees", "unfreed_bytes")
OTHER_PYTHONS = [f"python=3.{minor}" for minor in range(8, 15)] + [f"python-freethreading=3.{n}" for n in (13, 14)]
# Allows thousands of samples however fast the machine is, so that these tests' margins are over six deviations.
MANY_SAMPLES = ("--heap", "--overhead", "90")


def figures(rows, function):
    found = [row for row in rows if row["site"].split()[0].split(".")[0] == function]
    return {column: sum(row[column] for row in found) for column in COLUMNS}


@pytest.fixture(params=["own", *(pytest.param(name, marks=pytest.mark.slow) for name in OTHER_PYTHONS)])
def python(request):
    return sys.executable if request.param == "own" else conda_prefix(request.param) / "bin" / "python"


def test_many_allocations_are_estimated(kymo, build):
    run = kymo.record(build("allocations.c"), flags=MANY_SAMPLES)
    rows = run.view("heap")
    assert all(row["estimated"] for row in rows)
    assert "Heap, estimated from samples" in run.result.stderr
    assert figures(rows, "huge") == dict(zip(COLUMNS, (100, 100 << 21, 100, 0)))
    kept, resized, tiny = (figures(rows, function) for function in ("kept", "resized", "tiny"))
    assert kept["unfreed_bytes"] == kept["allocated_bytes"] == pytest.approx(100e6, rel=0.4)
    assert kept["allocations"] == pytest.approx(100_000, rel=0.4)
    assert resized["allocated_bytes"] == pytest.approx(310e6, rel=0.25)
    assert tiny["allocations"] == tiny["frees"] == pytest.approx(2e6, rel=0.6)
    assert resized["unfreed_bytes"] == tiny["unfreed_bytes"] == kept["frees"] == 0


@pytest.mark.slow
def test_without_the_cap_all_are_counted(kymo, build):
    rows = kymo.record(build("allocations.c"), flags=["--heap", "--overhead", "off"]).view("heap")
    assert not any(row["estimated"] for row in rows)
    assert figures(rows, "tiny") == dict(zip(COLUMNS, (2_000_000, 48_000_000, 2_000_000, 0)))
    assert figures(rows, "kept") == dict(zip(COLUMNS, (100_000, 100_000_000, 0, 100_000_000)))


def assert_sees_objects(run, printed):
    kept_bytes, has_blocks = printed.split()
    rows = run.view("heap")
    whole = rows.named("(all)", "site")
    assert whole["unfreed_bytes"] == pytest.approx(int(kept_bytes), rel=0.35)
    assert whole["allocated_bytes"] > 2 * int(kept_bytes)
    leak = f"keep (allocates.py:{line_of('python/allocates.py', '# the leak')})"
    leaked = sum(row["unfreed_bytes"] for row in rows if row["site"] == leak)
    assert leaked == pytest.approx(int(kept_bytes), rel=0.35)
    assert figures(rows, "churn")["unfreed_bytes"] < leaked / 20
    return has_blocks


@pytest.mark.parametrize(
    "way, options",
    [
        ("plain", ()),
        ("tracemalloc", ("-X", "tracemalloc")),
        pytest.param("tracemalloc", (), marks=pytest.mark.slow),
        pytest.param("plain", ("-X", "dev"), marks=pytest.mark.slow),
    ],
)
def test_small_objects_of_python(kymo, python, way, options):
    command = [python, *options, SCRIPT, way]
    run = kymo.record(*command, flags=MANY_SAMPLES)
    assert assert_sees_objects(run, run.result.stdout) == execute(command).stdout.split()[1]


def test_objects_that_come_from_malloc_count_once(kymo):
    run = kymo.record(sys.executable, SCRIPT, "plain", flags=MANY_SAMPLES, env={"PYTHONMALLOC": "malloc"})
    assert_sees_objects(run, run.result.stdout)


@pytest.mark.parametrize("options", [(), pytest.param(("-X", "tracemalloc"), marks=pytest.mark.slow)])
def test_attaching_to_python(kymo, python, options):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    run = kymo.next_run()
    with subprocess.Popen([python, *options, SCRIPT, "attached"], **pipes) as process:
        assert process.stdout.readline() == "ready\n"
        with kymo.start("attach", process.pid, "-o", run.folder, "--export", "none", *MANY_SAMPLES) as attach:
            assert "attached" in attach.stderr.readline()
            printed = process.communicate("\n")[0]
            attach.communicate()
    assert_sees_objects(run, printed)
