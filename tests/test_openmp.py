import os

import pytest
from harness import MS, execute, line_of, told


@pytest.fixture(params=["gcc", "clang"])
def teams(request, build):
    return build("teams.c", "-fopenmp", compiler=request.param)


def region(rows, mark):
    (row,) = [row for row in rows if f"teams.c:{line_of('teams.c', f'// {mark}')}" in row["name"]]
    return row


@pytest.mark.alone
def test_regions_and_imbalance(kymo, teams):
    run = kymo.record(teams)
    measured, skewed = told(run.result), region(run.view("openmp"), "skewed")
    assert skewed["name"].startswith("omp parallel in skewed (")
    assert (skewed["calls"], skewed["threads"], skewed["busiest_thread"]) == (2, 2, 1)
    assert skewed["wait_ns"] == pytest.approx(measured["wait"], rel=0.15)
    assert skewed["imbalance_ns"] == pytest.approx(measured["imbalance"], rel=0.15)
    assert skewed["name"] in run.result.stderr
    assert run.health()["hooks_missed"] == 0


@pytest.mark.parametrize("compiler", ["gcc", "clang"])
def test_lock_handed_over_on_one_core(kymo, build, compiler):
    """The woken thread runs before the one that woke it has returned from the release."""
    program = build("handover.c", "-O0", "-fopenmp", compiler=compiler)
    run = kymo.record("env", "KMP_LOCK_KIND=futex", "taskset", "-c", min(os.sched_getaffinity(0)), program)
    rows = [row for row in run.view("locks") if row["lock"] == "baton"]
    (first,) = [row for row in rows if f"handover.c:{line_of('handover.c', '// first')}" in row["site"]]
    assert sum(row["waits"] for row in rows) == 9
    assert sum(row["holds"] for row in rows) == 10
    assert min(first["caused_wait_ns"], first["hold_ns"]) >= 50 * MS


@pytest.mark.alone
def test_constructs(kymo, teams):
    run = kymo.record(teams)
    rows = run.functions()
    calls = rows.calls()
    assert (calls["omp for"], calls["omp sections"], calls["omp single"]) == (2, 2, 1)
    assert calls["omp barrier"] == 6
    assert region(rows, "constructs")["calls"] == 2
    assert region(rows, "task")["calls"] == 20
    assert region(rows, "task")["min_ns"] >= 5 * MS
    # Tasks that run in the final barrier are work.
    assert region(run.view("openmp"), "constructs")["work_ns"] >= 250 * MS
    (waiter,) = [row for row in run.view("locks") if row["lock"] == "guard" and row["waits"]]
    assert waiter["wait_ns"] == pytest.approx(told(run.result)["guard"], rel=0.15)
    assert f"teams.c:{line_of('teams.c', '// holder')}" in waiter["holder"]
    (threads,) = run.sql("select count(distinct track_id) from slice where category = 'openmp'")
    assert threads == [(2,)]


def test_nesting_tasks_and_the_cap(kymo, teams):
    run = kymo.record(teams, "many")
    assert run.result.stdout == execute([teams, "many"]).stdout
    regions, rows = run.view("openmp"), run.functions()
    assert region(regions, "many")["calls"] == region(rows, "many")["calls"] == 100_000
    assert (region(regions, "nested")["calls"], region(regions, "nested")["threads"]) == (2, 2)
    assert sum(row["calls"] for row in rows if row["name"].startswith("omp task ")) >= 2 * 232 + 4 + 10
    run.sql("select 1")


def test_the_users_own_tool_comes_first(kymo, build):
    tool = build("other_tool.c", "-shared", "-fPIC", name="tool.so")
    run = kymo.record(build("teams.c", "-fopenmp", compiler="clang"), env={"OMP_TOOL_LIBRARIES": str(tool)})
    assert "tool asked 1" in run.result.stdout
    assert "OMPT tool of its own" in run.health()["notes"]


def test_off(kymo, teams):
    assert kymo.record(teams, flags=["--openmp=false"]).view("openmp") == []


@pytest.mark.alone
@pytest.mark.parametrize("compiler", ["gcc", "clang"])
@pytest.mark.parametrize("kind", ["critical", "named", "ordered", "lock", "tested", "nested"])
def test_saturated_lock(kymo, build, compiler, kind):
    """It looks free to the thread that has just released it, though it is a waiter's already."""
    run = kymo.record(build("saturated.c", "-fopenmp", compiler=compiler), kind, "60", "2000")
    # LLVM's runtime has mutexes and conditions of its own, on which its idle threads sleep.
    rows, measured = [row for row in run.view("locks") if row["kind"].startswith("omp ")], told(run.result)
    assert sum(row["wait_ns"] for row in rows) == pytest.approx(measured["waited"], rel=0.15)
    assert sum(row["hold_ns"] for row in rows) == pytest.approx(measured["held"], rel=0.25)
    # Holds count from when a second thread has come.
    assert 50 <= sum(row["holds"] for row in rows) <= 60
    assert sum(row["wait_ns"] for row in run.view("openmp")) >= 0.85 * measured["waited"]


@pytest.mark.parametrize("compiler", ["gcc", "clang"])
def test_no_thread_waits_for_its_own_nested_lock(kymo, build, compiler):
    run = kymo.record(build("saturated.c", "-fopenmp", compiler=compiler), "nested", "1", "0")
    assert run.view("locks") == []
