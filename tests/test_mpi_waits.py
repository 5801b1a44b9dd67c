"""MPI's call sites, and the waits that no blocking call shows."""

import pytest
from harness import PROGRAMS
from mpi import by_call
from timeline import MS, US, Timeline, line

MIB = 1 << 20


def lines_with(program, text):
    return [number for number, code in enumerate((PROGRAMS / program).read_text().splitlines(), 1) if text in code]


@pytest.mark.alone
def test_sites_and_spinning(mpi):
    run = mpi.record(mpi.build("rank_waits.c", compiler=mpi.compiler))
    rows = run.view("mpi", "--per", "site")
    (place,) = lines_with("rank_waits.c", "MPI_Allreduce(")
    reductions = [row for row in rows if row["name"] == "MPI_Allreduce"]
    assert {(row["function"], row["line"], row["ranks"]) for row in reductions} == {("sum", place, 2)}
    assert {row["caller"].split()[0]: row["calls"] for row in reductions} == {"residual": 40, "energy": 20}
    for column in ("calls", "total_ns", "wait_ns", "sent_bytes", "received_bytes"):
        assert sum(row[column] for row in rows) == pytest.approx(sum(row[column] for row in run.view("mpi")), rel=1e-4)

    site = {(row["function"], row["name"]): row for row in rows}
    for row in site["spin", "MPI_Test"], site["probe", "MPI_Iprobe"]:
        assert (row["rank"], row["late_rank"]) == (1, 0)
        assert row["total_ns"] >= row["late_sender_ns"] > row["total_ns"] / 4
    assert site["overlap", "MPI_Test"]["wait_ns"] <= site["overlap", "MPI_Test"]["total_ns"]
    assert site["neglect", "MPI_Recv"]["no_progress_ns"] == site["neglect", "MPI_Recv"]["late_sender_ns"] > 0


@pytest.mark.parametrize("mpi", ["mpich"], indirect=True)
def test_sites_behind_fortran_bindings(mpi):
    run = mpi.record(mpi.build("ranks.F90", "-DINTERFACE=8", compiler="mpif90.mpich"))
    sends = [row for row in run.view("mpi", "--per", "site") if row["name"] == "MPI_Send"]
    assert [(row["line"], row["calls"]) for row in sends] == [(*lines_with("ranks.F90", "MPI_Send("), 3)]


def test_exact_sites(generate):
    timeline = Timeline()
    ranks = timeline.ranks(2)
    for number, late_ns in (10, 3 * MS), (20, 7 * MS), (10, 3 * MS):
        ranks[1].work(late_ns, "solve")
        with ranks[0].inside(line("main", "a.c", number)), ranks[1].inside(line("main", "a.c", number)):
            ranks.collective("MPI_Allreduce", 1 * MS, size=8)
    run = generate(timeline)

    def figures(*options):
        columns = ("site", "calls", "total_ns", "wait_ns", "late_rank", "sent_bytes")
        return [tuple(row[column] for column in columns) for row in run.view("mpi", "--per", "site", *options)]

    assert figures() == [("main (a.c:10)", 4, 10 * MS, 6 * MS, 1, 32), ("main (a.c:20)", 2, 9 * MS, 7 * MS, 1, 16)]
    assert figures("--from", "0.006", "--to", "0.010") == [("main (a.c:20)", 1, 4 * MS, 4 * MS, 1, 0)]


def test_a_run_of_failed_polls_is_a_wait(generate):
    timeline = Timeline()
    first, second = timeline.ranks(2)
    first.work(30 * MS, "mesh")
    first.send(second, 1 * US)
    request = second.irecv(first)
    second.work(10 * MS, "solve")
    second.poll(request, 2 * US, polls=500)
    row = by_call(generate(timeline))[1, "MPI_Test"]
    assert (row["calls"], row["total_ns"], row["wait_ns"], row["late_rank"]) == (501, 20 * MS + 2 * US, 20 * MS, 0)


@pytest.mark.parametrize(
    ("size", "absent_ns", "wait_ns"), [(MIB, 40 * MS, 40 * MS), (8, 40 * MS, 0), (64 * MIB, 40 * MS, 0)]
)
def test_a_sender_that_makes_no_progress(generate, size, absent_ns, wait_ns):
    """A small message needs none, and one that is large enough may really have taken that long."""
    timeline = Timeline()
    first, second = timeline.ranks(2)
    request = first.isend(second, size=size)
    first.work(absent_ns, "solve")
    first.wait(request, 1 * MS)
    second.recv(first, absent_ns + 1 * MS)
    row = by_call(generate(timeline))[1, "MPI_Recv"]
    assert (row["late_sender_ns"], row["no_progress_ns"]) == (wait_ns, wait_ns)


def test_a_receiver_that_makes_no_progress(generate):
    timeline = Timeline()
    first, second = timeline.ranks(2)
    request = second.irecv(first)
    first.work(5 * MS, "pack")
    first.send(second, 36 * MS, size=MIB)
    second.work(40 * MS, "solve")
    second.wait(request, 1 * MS)
    row = by_call(generate(timeline))[0, "MPI_Send"]
    assert (row["late_receiver_ns"], row["no_progress_ns"], row["late_rank"]) == (35 * MS, 35 * MS, 1)


def test_in_a_reduction_only_the_root_waits_once_a_member_has_left(generate):
    timeline = Timeline()
    ranks = timeline.ranks(4)
    ranks[2].work(20 * MS, "solve")
    ranks[3].work(21 * MS, "solve")
    ranks.collective("MPI_Reduce", 4 * MS, root=ranks[0])
    assert [row["wait_ns"] for row in generate(timeline).view("ranks")] == [21 * MS, 0, 0, 0]


def test_waits_in_init_and_finalize_are_told_apart(generate):
    timeline = Timeline()
    ranks = timeline.ranks(2)
    ranks[1].work(50 * MS, "load")
    ranks.init(10 * MS)
    ranks[0].work(20 * MS, "write_results")
    ranks.finalize(1 * MS)
    columns = ("wait_ns", "init_wait_ns", "finalize_wait_ns", "caused_wait_ns")
    found = [tuple(row[column] for column in columns) for row in generate(timeline).view("ranks")]
    assert found == [(0, 50 * MS, 0, 20 * MS), (20 * MS, 0, 20 * MS, 0)]
