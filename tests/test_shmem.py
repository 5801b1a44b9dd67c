"""OpenSHMEM: Open MPI's real library for calls and bytes, and generated runs for who waited for whom."""

import subprocess

import pytest
from harness import MS, TIMEOUT_S, line_of, need, wait_until
from mpi import OPTIONS, by_call
from test_attach_jobs import PIPES, attached
from test_hangs import started
from timeline import Timeline
from timeline.catalog import Frame

slow = pytest.mark.slow


@pytest.fixture
def pes(build, monkeypatch):
    """Gives the command of a job."""
    need("oshcc", "oshrun")
    monkeypatch.setenv("UCX_TLS", "sysv,posix,self")
    monkeypatch.setenv("OMPI_MCA_btl", "vader,self")
    # Open MPI 4.1 crashes at exit with this component, also without kymo.
    monkeypatch.setenv("OMPI_MCA_memory", "^patcher")

    def command(count, mode, *flags):
        return ["oshrun", *OPTIONS["openmpi"], "-n", str(count), build("pes.c", *flags, compiler="oshcc"), mode]

    return command


def figures(rows, rank):
    return {
        name.removeprefix("shmem_"): (row["calls"], row["sent_bytes"], row["received_bytes"])
        for (owner, name), row in rows.items()
        if owner == rank
    }


def traffic(run):
    return {(row["from"], row["to"]): (row["transfers"], row["bytes"]) for row in run.view("traffic")}


def test_calls_bytes_and_peers(kymo, pes):
    run = kymo.record(*pes(3, "transfers"))
    rows = by_call(run)
    common = {"init": (1, 0, 0), "calloc": (1, 0, 0), "barrier_all": (5, 0, 0), "finalize": (1, 0, 0)}
    common |= {"fcollect32": (1, 8, 24), "alltoall64": (1, 72, 72)}
    assert figures(rows, 1) == {**common, "broadcast64": (1, 40, 0)}
    common |= {"broadcast64": (1, 0, 40), "long_sum_to_all": (1, 48, 48)}
    assert figures(rows, 2) == common
    puts = {"putmem_nbi": 7, "iput32": 20, "ctx_short_put": 6, "double_p": 8, "ctx_float_p": 4, "longdouble_p": 16}
    puts |= {"long_atomic_add": 8, "ctx_create": 0, "ctx_quiet": 0, "ctx_destroy": 0}
    gets = {"get128": 64, "double_g": 8, "longdouble_g": 16}
    assert figures(rows, 0) == {
        **common,
        **{name: (1, size, 0) for name, size in puts.items()},
        **{name: (1, 0, size) for name, size in gets.items()},
        "long_put": (10, 4000, 0),
        "long_atomic_compare_swap": (1, 8, 8),
    }
    assert traffic(run) == {(0, 1): (17, 4069), (2, 0): (4, 96), (0, 2): (1, 8)}
    assert all(row["wait_ns"] is not None for row in rows.values())
    site = run.view("mpi", "--per", "site").named("shmem_long_put")["site"]
    assert site == f"transfer (pes.c:{line_of('pes.c', 'shmem_long_put(heap, local, 50, 1);')})"
    assert "OpenSHMEM by rank" in run.result.stderr and "SHMEM" not in run.health()["notes"]


def test_waits_for_a_flag_and_a_lock(kymo, pes):
    rows = by_call(kymo.record(*pes(3, "waits"), flags=["--overhead", "off"]))
    waiters = {(0, "long_wait_until"): 1, (2, "long_test"): 1, (1, "set_lock"): 0}
    for (rank, name), late in waiters.items():
        row = rows[rank, f"shmem_{name}"]
        # On a loaded machine, the awaited write may come before the wait begins.
        assert (row["late_rank"], row["wait_ns"] > 0) in [(late, True), (None, False)], name
    assert any(rows[rank, f"shmem_{name}"]["wait_ns"] for rank, name in waiters)


def one_sided(rank, name, ns, opening=(), closing=()):
    frame = Frame(name, "/usr/lib/liboshmem.so", source="shmem")
    with rank.slice(frame, opening) as arguments:
        rank.work(ns, frame)
        arguments += closing


@pytest.mark.parametrize("shuffle", [None, 1])
def test_a_wait_is_for_the_last_write_before_its_end(generate, shuffle):
    timeline = Timeline()
    waiter, early, late, other = timeline.ranks(4)
    for rank, ns, flag in [(early, 10 * MS, 1), (late, 30 * MS, 1), (other, 31 * MS, 2), (early, 40 * MS, 1)]:
        rank.work(ns, "solve")
        one_sided(rank, "shmem_long_p", 1 * MS, opening=[("writes", "KEY", flag)])
    one_sided(waiter, "shmem_long_wait_until", 32 * MS, closing=[("watches", "KEY", 1)])
    one_sided(waiter, "shmem_int_wait_until", 5 * MS, closing=[("watches", "KEY", 2)])
    rows = by_call(generate(timeline, shuffle=shuffle))
    found = [(rows[0, name]["wait_ns"], rows[0, name]["late_rank"]) for name in sorted(n for r, n in rows if not r)]
    assert found == [(0, None), (30 * MS, 2)]


@slow
def test_totals_are_exact_where_the_cap_leaves_out_slices(kymo, pes):
    run = kymo.record(*pes(3, "many"))
    rows = by_call(run)
    for rank in range(3):
        assert figures(rows, rank)["long_p"] == (300_000, 2_400_000, 0)
        assert figures(rows, rank)["sync_all"] == (300, 0, 0)
    assert traffic(run) == {(start, end): (100_000, 800_000) for start in range(3) for end in range(3)}


@slow
def test_beside_mpi_and_switched_off(kymo, pes):
    command = pes(3, "transfers", "-DWITH_MPI")
    run = kymo.record(*command)
    row = by_call(run)[1, "MPI_Allreduce"]
    assert row["sent_bytes"] == 32 and row["wait_ns"] is not None
    assert "MPI and OpenSHMEM by rank" in run.result.stderr
    assert {name for name in run.view("mpi").names() if name.startswith("MPI_")} == {"MPI_Allreduce"}
    names = kymo.record(*command, flags=["--shmem=false"]).view("mpi").names()
    assert "MPI_Allreduce" in names and all(name.startswith("MPI_") for name in names)


@slow
def test_verdict(kymo, pes):
    with started(kymo, *pes(2, "stuck")) as job:
        text = job.await_verdict("shmem_long_wait_until")
    assert "deadlock" in text and "shmem_barrier_all no. 2" in text


@slow
def test_attach(kymo, pes):
    def has_puts():
        return all(by_call(run).get((rank, "shmem_long_put"), {"calls": 0})["calls"] > 10 for rank in (0, 1))

    with subprocess.Popen(pes(2, "endless"), cwd=kymo.folder, **PIPES) as job:
        try:
            assert job.stdout.readline() == "ready\n"
            with attached(kymo, job.pid) as run:
                wait_until(has_puts)
        finally:
            (kymo.folder / "stop").touch()
            job.communicate(timeout=TIMEOUT_S)
    assert job.returncode == 0
    row = by_call(run)[0, "shmem_long_put"]
    assert 0 <= 32 * row["calls"] - row["sent_bytes"] <= 32  # the last may have been open
    assert traffic(run).keys() == {(0, 1), (1, 0)}


@slow
def test_under_rocprof_sys(successor, pes):
    *launcher, program, mode = pes(3, "transfers")
    successor.run(*launcher, "rocprof-sys-run", "--", program, mode, profile="on", use_shmem="on", use_pid="on")
    assert ("shmem_long_put", 10, 1) in successor.rows(file="wall_clock-0.json")
