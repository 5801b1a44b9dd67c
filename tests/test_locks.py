import os

import pytest
from harness import MS, line_of, told

KINDS = {"ledger": "mutex", "table": "rwlock", "spin": "spinlock"}
OTHERS = {"ready": "condition", "gate": "barrier", "tokens": "semaphore"}


@pytest.mark.alone
@pytest.mark.parametrize("flags", [(), ("--summary-only",), ("--locks", "all"), ("-MI", "libc", "--instrument")])
def test_waits_holds_and_holders(kymo, build, flags):
    run = kymo.record(build("locks.c"), flags=flags)
    rows, measured = run.view("locks"), told(run.result)
    for lock, kind in {**KINDS, **OTHERS}.items():
        (waiter,) = [row for row in rows if row["lock"] == lock and row["stack"].endswith("worker;victim")]
        assert (waiter["kind"], waiter["waits"]) == (kind, 1)
        assert waiter["wait_ns"] == pytest.approx(measured[lock], rel=0.15)
        assert (waiter["holder"] or "").startswith("hog (locks.c:") == (lock in KINDS)
    holder, waiter = sorted((row for row in rows if row["lock"] == "ledger"), key=lambda row: row["waits"])
    assert waiter["holder"] == holder["site"] == f"hog (locks.c:{line_of('locks.c', 'pthread_mutex_lock(&ledger);')})"
    assert holder["caused_wait_ns"] == waiter["wait_ns"]
    assert holder["hold_ns"] > 100 * MS
    assert waiter["hold_ns"] >= 50 * MS
    assert "Contended locks" in run.result.stderr


def test_timeline_has_waits_and_thread_starts(kymo, build):
    run = kymo.record(build("locks.c"))
    waits, arrows = run.sql(
        "select name from slice where category = 'pthread' and dur > 1e8",
        "select a.name, b.name from flow join slice a on a.id = slice_out join slice b on b.id = slice_in",
    )
    assert {name for (name,) in waits} >= {f"{kind} wait" for kind in {**KINDS, **OTHERS}.values()}
    assert arrows == [("pthread_create", "thread start")]
    assert run.functions().calls() == {"pthread_create": 1, "pthread_join": 1}


def test_free_locks_leave_nothing(kymo, build):
    run = kymo.record(build("locks.c"), "calls")
    assert run.view("locks") == []
    assert run.functions().calls() == {}


@pytest.mark.parametrize("flags", [(), ("--overhead", "off", "-MR", "libc")])
def test_every_call_counts_once(kymo, build, flags):
    calls = kymo.record(build("locks.c"), "calls", flags=["--locks", "all", *flags]).functions().calls()
    for name in ("rwlock_rdlock", "rwlock_unlock", "spin_lock"):
        assert calls[f"pthread_{name}"] == 1000
    assert (calls["sem_post"], calls["sem_wait"], calls["pthread_mutex_trylock"]) == (1000, 1000, 1)


def test_totals_are_exact_under_the_cap_and_across_fork(kymo, build):
    run = kymo.record(build("locks.c"), "fight", flags=["--locks", "all"])
    rows = run.functions("--per", "process", "--name", "^pthread_mutex_unlock$")
    assert [800_000 <= row["calls"] < 800_100 for row in rows] == [True, True]
    assert run.health()["calls_without_slices"] > 0
    assert run.health()["lost_events"] == 0


def test_off(kymo, build):
    run = kymo.record(build("locks.c"), flags=["--locks", "off"])
    assert run.view("locks") == []
    assert run.functions().named("pthread_cond_wait")["blocked_ns"] > 100 * MS


def test_numa_calls(kymo, build):
    run = kymo.record(build("placed.c", "-lnuma"))
    assert run.functions().calls() == {"numa_alloc": 3, "numa_free": 3, "numa_move_pages": 1}
    assert run.view("metrics").named("numa_alloc")["total"] == 3 * 8192
    assert run.health()["hooks_missed"] == 0


@pytest.mark.alone
@pytest.mark.parametrize("kind", ["mutex", "rwlock"])
def test_locks_and_waits_agree(kymo, build, kind):
    # Holds of 5 ms, since shorter waits are only sampled.
    run = kymo.record(build("saturated.c", "-fopenmp", compiler="gcc"), kind, "60", "5000")
    waited_ns = sum(row["wait_ns"] for row in run.view("locks") if row["kind"] == kind)
    blocked_ns = sum(row["blocked_ns"] for row in run.view("waits") if row["call"].startswith(f"pthread_{kind}"))
    # The program's clock also runs while a thread has no core just before or after its wait.
    told_ns, ready_ns = told(run.result)["waited"], sum(row["ready_ns"] or 0 for row in run.view("threads"))
    assert 0.9 * told_ns - ready_ns <= waited_ns <= 1.1 * told_ns
    assert blocked_ns == pytest.approx(waited_ns, rel=0.1)


@pytest.mark.slow
@pytest.mark.alone
@pytest.mark.skipif(len(os.sched_getaffinity(0)) < 2, reason="on one core, the lock costs nothing")
def test_lock_is_found_though_its_threads_wait_for_a_core_instead(kymo, build):
    finding = kymo.record(build("convoy.c", "-D_GNU_SOURCE")).view("findings").named("contended_lock", "kind")
    assert (finding["subject"], finding["function"]) == ("table_lock", "update_table")
