"""Tables fold at their bounds: sums stay exact, and what is heavy gets its row however late it comes."""

import pytest
from harness import MS, told, wait_until

PATHS, NAMES, LATE_WRITES = 100_000, 80_000, 2000
WAYS = ("north", "south", "east", "west")
RARE = "(rare paths)"


@pytest.fixture(scope="module")
def growing(build):
    return build("growing.c")


def total(rows, column):
    return sum(row[column] or 0 for row in rows)


@pytest.mark.parametrize("flags", [(), ("--summary-only",)])
def test_paths_fold_into_their_folders(kymo, growing, flags):
    run = kymo.record(growing, "stats", PATHS, flags=flags)
    folders = [row for row in run.view("folders", "--top", "100") if row["path"].startswith("/missing/")]
    assert [(row["other_calls"], row["errors"], row["files"]) for row in folders] == [(PATHS // 10,) * 2 + (None,)] * 10
    files = run.view("files", "--name", "other files|late.dat")
    assert files.names("path") >= {f"/missing/set/class{number:02}/(other files)" for number in range(10)}
    late = files.named(str(kymo.folder / "late.dat"), "path")
    assert (late["opens"], late["writes"], late["written_bytes"]) == (1, LATE_WRITES, 4096 * LATE_WRITES)
    assert total(files, "writes") == LATE_WRITES
    health = run.health()
    assert "(other files)" in health["notes"]
    assert health["lost_events"] == 0


def test_folders_fold_into_those_above(kymo, growing):
    run = kymo.record(growing, "folders", PATHS)
    assert run.view("files", "--name", r"^/missing/set/\(other")[0]["other_calls"] > PATHS // 10
    mounts = run.view("mounts", "--all")
    assert total(mounts, "errors") == PATHS


def test_a_long_region_that_comes_late_has_its_row(kymo, growing):
    run = kymo.record(growing, "regions", NAMES)
    rows = [row for row in run.functions("--all") if row["name"].startswith(("request ", "(other regions)", "late "))]
    calls = {row["name"]: row["calls"] for row in rows}
    assert calls.pop("late region") == 1
    assert sum(calls.values()) == NAMES
    assert calls["(other regions)"] > 1000
    assert max(row["total_ns"] for row in rows if row["name"] == "late region") >= 300 * MS
    assert "(other regions)" in run.health()["notes"]


def test_instants_fold_by_name(kymo, growing):
    calls = kymo.record(growing, "marks", NAMES // 2).functions("--all").calls()
    assert sum(count for name, count in calls.items() if "mark" in name or name == "(other names)") == (
        NAMES // 2 + LATE_WRITES
    )
    assert calls["late mark"] > LATE_WRITES * 0.99
    assert calls["(other names)"] > 1000


def test_locks_fold_by_their_site(kymo, growing):
    run = kymo.record(growing, "semaphores", NAMES)
    locks = run.view("locks", "--all")
    assert total(locks, "waits") == NAMES
    assert all(row["site"].startswith("semaphores") for row in locks if row["lock"] == "(other locks)")
    assert "(other locks)" in locks.names("lock")
    assert "(other locks)" in run.health()["notes"]


def test_folded_call_paths_leave_each_function_whole(kymo, growing):
    rounds = 5000
    run = kymo.trace(growing, "call_paths", rounds, flags=("-f", "0", "--function-include", "."))
    functions, printed = run.functions("--all"), told(run.result)
    assert {way: functions.named(way)["calls"] for way in WAYS} == {way: printed[way] for way in WAYS}
    assert functions.named("gate")["calls"] == functions.named("nothing")["calls"] == rounds
    assert functions.named(RARE)["total_ns"] > 0
    # No call of it is inside another, so the sum of their lengths is its total time.
    gate = functions.named("gate")
    assert gate["mean_ns"] == pytest.approx(gate["total_ns"] / rounds, rel=0.01, abs=1)
    recursion = [functions.named(name) for name in (*WAYS, "gate", "nothing")]
    outermost, paths = functions.named("recurse"), run.paths()
    # It also prints its counts.
    printing = total(
        [row for path, row in paths.items() if path[-2:-1] == ("recurse",) and path[-1] in ("fstat", "write")],
        "total_ns",
    )
    assert total([outermost, *recursion], "self_ns") + printing == outermost["total_ns"]
    assert all(row["self_ns"] <= row["total_ns"] <= functions.named("recurse")["total_ns"] for row in recursion)
    late = [row for path, row in paths.items() if path[-3:] == ("call_paths", "late_phase", "late_leaf")]
    assert [row["calls"] for row in late] == [1]
    assert RARE in run.health()["notes"]


def test_folded_stacks_leave_each_function_whole(kymo, growing):
    run = kymo.record(growing, "deep_stacks", 100, flags=("--stack-depth", "5000"))
    functions = run.functions("--all")
    recurse, gate, burn = (functions.named(name) for name in ("recurse", "gate", "burn"))
    assert functions.named(RARE)["samples"] > 0
    assert recurse["samples"] >= gate["samples"] >= burn["samples"] > 0
    assert recurse["cpu_ns"] >= gate["cpu_ns"] >= burn["cpu_ns"]
    assert all(burn["samples"] <= functions.named(way)["samples"] <= recurse["samples"] for way in WAYS)
    assert functions.named("late_phase")["blocked_ns"] == functions.named("late_leaf")["blocked_ns"] > 0
    assert total(functions, "self_samples") == run.health()["samples"]
    assert RARE in run.health()["notes"]


def test_sleeping_processes_keep_their_time_and_are_seen_to_wake(kymo, growing):
    count, run = 40, kymo.next_run()
    with kymo.start("run", "-o", run.folder, "--export", "none", "--", growing, "sleepers", count) as process:
        assert process.stdout.readline() == "asleep\n"

        def have_slept():
            rows = run.functions("--per", "process", "--name", "^sleepers$")
            return sum(row["blocked_ns"] > 600 * MS for row in rows) == count + 1

        wait_until(have_slept)
        process.communicate()
    assert run.functions().named("job")["calls"] == count
    rows = run.functions("--per", "process", "--name", "^sleepers$")
    assert sum(row["blocked_ns"] > 600 * MS for row in rows) == count + 1
