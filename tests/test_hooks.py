"""Hooks in several copies of one library, and what is said of those that cannot be placed."""

import re
import shutil
import subprocess
from pathlib import Path

import pytest
from harness import MS, conda_prefix, execute, lacking, line_of


def installed(name):
    path = Path(execute(["gcc", f"-print-file-name={name}"]).stdout.strip())
    if not path.is_absolute():
        lacking(name)
    return path.resolve()


def copies_of(kymo, library, stem, count=3):
    """Under the names that auditwheel gives them."""
    return [shutil.copy(library, kymo.folder / f"{stem}-a34b323{n}.so.1") for n in range(count)]


def notes(run):
    return [line for line in run.result.stderr.splitlines() if "note:" in line and "missing" in line]


@pytest.fixture
def user(build):
    return build("copies.c", "-D_GNU_SOURCE")


@pytest.fixture
def stand_in(build):
    return build("second_library.c", "-shared", "-fPIC", name="stand_in.so")


def test_copies_of_libgomp(kymo, user):
    run = kymo.record(user, "once", *copies_of(kymo, installed("libgomp.so.1"), "libgomp"))
    (region,) = run.view("openmp")
    assert (region["calls"], region["threads"]) == (1 + 2 + 3, 4)
    turns = 1 * 2 + 2 * 3 + 3 * 4
    assert region["work_ns"] >= turns * 20 * MS
    assert run.functions().calls()["omp barrier"] == turns
    # Each copy has an unnamed critical section of its own.
    assert len({row["lock"] for row in run.view("locks") if row["kind"] == "omp critical"}) == 3
    assert not notes(run)


def test_copies_of_llvms_runtime(kymo, user):
    copies = copies_of(kymo, installed("libomp.so.5"), "libomp", 2)
    run = kymo.record(user, "once", *copies, env={"KMP_DUPLICATE_LIB_OK": "true"})
    assert sum(row["calls"] for row in run.view("openmp")) == 1 + 2


@pytest.mark.parametrize(
    ("library", "call"),
    [("libnuma.so.1", "numa_alloc"), ("libaio.so.1", "io_submit"), ("liburing.so.2", "io_uring_submit_and_wait")],
)
def test_copies_that_are_closed_and_opened_again(kymo, user, library, call):
    command = [user, "reload", *copies_of(kymo, installed(library), library.split(".")[0])]
    if execute(command, cwd=kymo.folder).returncode == 77:
        pytest.skip("the system forbids io_uring")
    run = kymo.record(*command)
    calls = {row["module"]: row["calls"] for row in run.functions() if row["name"] == call}
    assert calls == {path.name: 2 * number for number, path in enumerate(command[2:], 1)}
    if "numa" not in library:
        (file,) = [row for row in run.view("files") if row["path"].endswith("/written")]
        assert file["written_bytes"] == 2 * 6 * 1000


def test_allocators_beside_that_of_libc(kymo, user, stand_in):
    run = kymo.record(user, "reload", *copies_of(kymo, stand_in, "libjemalloc"), flags=["--heap"])
    rows = [row for row in run.view("heap") if (row["site"] or "").startswith("use ")]
    assert (sum(row["allocations"] for row in rows), sum(row["allocated_bytes"] for row in rows)) == (12, 12 * 12345)
    assert sum(row["frees"] for row in rows) == 12


def test_more_copies_than_there_is_room_for(kymo, user):
    copies = [shutil.copy(installed("libgomp.so.1"), kymo.folder / f"libgomp-{n}.so") for n in range(60)]
    run = kymo.record("sh", "-c", f"LD_PRELOAD={':'.join(map(str, copies))} /bin/true")
    assert "too many copies" in run.health()["notes"]


def test_second_mpi_gets_a_note(kymo, user, stand_in):
    first, second = copies_of(kymo, stand_in, "libmpi", 2)
    assert not notes(kymo.record(user, "reload", first))
    said = kymo.record(user, "once", first, second).health()["notes"]
    assert f"calls to {second} are missing" in said
    assert str(first) not in said


def test_one_note_for_all_functions_and_processes(kymo, build):
    library = build("second_library.c", "-DUNHOOKABLE", "-shared", "-nostdlib", name="libnuma.so.1")
    run = kymo.record("sh", "-c", f"for n in 1 2 3; do LD_PRELOAD={library} /bin/true; done")
    (note,) = [line for line in run.health()["notes"].splitlines() if "hooked" in line]
    assert note.count("cannot be hooked") == 1
    # numa_alloc_local has no room either, but only jumps to a function that has.
    assert set(re.findall(r"numa_\w+", note)) == {"numa_alloc", "numa_free", "numa_realloc"}
    assert "times" not in note


def test_no_note_for_a_hook_that_others_stand_in_for(kymo, build):
    library = build("second_library.c", "-DUNHOOKABLE", "-shared", "-nostdlib", name="libamdhip64.so")
    assert kymo.record("sh", "-c", f"LD_PRELOAD={library} /bin/true").health()["hooks_missed"] == 0


@pytest.mark.parametrize("source", ["Debian", pytest.param("conda", marks=pytest.mark.slow)])
def test_llvms_runtime_under_the_name_of_gccs(kymo, build, source):
    runtime = installed("libomp.so.5") if source == "Debian" else conda_prefix("llvm-openmp") / "lib/libomp.so"
    (kymo.folder / "libgomp.so.1").symlink_to(runtime)
    run = kymo.record(build("teams.c", "-fopenmp", compiler="gcc"), env={"LD_LIBRARY_PATH": str(kymo.folder)})
    assert run.health()["hooks_missed"] == 0
    assert "hooked" not in run.result.stderr
    (skewed,) = [row for row in run.view("openmp") if row["name"].startswith("omp parallel in skewed")]
    assert (skewed["calls"], skewed["threads"], skewed["busiest_thread"]) == (2, 2, 1)
    (waiter,) = [row for row in run.view("locks") if row["lock"] == "guard" and row["waits"]]
    assert f"teams.c:{line_of('teams.c', '// holder')}" in waiter["holder"]


def test_attaching_to_that_runtime_after_it_has_started(kymo, build):
    """It is too late for OMPT, so the functions that it shares with GCC's are hooked."""
    (kymo.folder / "libgomp.so.1").symlink_to(installed("libomp.so.5"))
    command = [build("endless_regions.c", "-fopenmp", compiler="gcc")]
    with subprocess.Popen(command, env={"LD_LIBRARY_PATH": kymo.folder}, stdout=subprocess.PIPE) as process:
        try:
            process.stdout.readline()
            for _ in range(2):
                run = kymo.next_run()
                result = kymo("attach", process.pid, "-o", run.folder, "--duration", "0.3")
                assert result.returncode == 0, result.stderr
                (region,) = run.view("openmp")
                assert (region["calls"] > 0, region["threads"]) == (True, 2)
        finally:
            process.kill()


def test_singles_from_gcc_end_under_that_runtime(kymo, build):
    (kymo.folder / "libgomp.so.1").symlink_to(installed("libomp.so.5"))
    program = build("singles.c", "-fopenmp", compiler="gcc")
    run = kymo.record(program, flags=["--overhead", "off"], env={"LD_LIBRARY_PATH": str(kymo.folder)})
    (singles,) = run.sql("select depth, count(*) from traced where name = 'omp single' group by depth")
    assert singles == [(1, 200)]
