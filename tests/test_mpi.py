import re
import shutil
from pathlib import Path

import pytest
from harness import MS, lacking, need, told
from mpi import arrows, by_call


def test_messages(mpi):
    run = mpi.record(mpi.ranks, "messages")
    rows = by_call(run)

    def figures(rank, name):
        return tuple(rows[rank, f"MPI_{name}"][column] for column in ("calls", "sent_bytes", "received_bytes"))

    assert figures(0, "Send") == (12, 10 * 400 + 52, 0)
    assert figures(1, "Send") == (1, 0, 0)
    assert figures(1, "Recv") == (10, 0, 4000)
    assert figures(1, "Mrecv") == (1, 0, 44)
    assert figures(1, "Test") == (told(run.result)["polls"], 0, 52)
    for rank in (0, 1):
        assert figures(rank, "Sendrecv") == (1, 28, 28)
        assert figures(rank, "Isend") == (4, 48, 0)
        assert figures(rank, "Startall") == (3, 60, 0)
        assert figures(rank, "Bsend") == (2, 0, 0)
        assert figures(rank, "Waitany")[2] + figures(rank, "Waitall")[2] == 48 + 60
        assert figures(rank, "Comm_rank")[0] == 1
    both = [7, 3, 3, 3, 3, 5, 5, 5, 2]
    one_way = [*both, *[100] * 10, 11, 13]
    between = [arrow for arrow in arrows(run) if arrow[0] != arrow[1]]  # a failed send points at the next try
    assert between == sorted([(0, 1, tag, tag) for tag in one_way] + [(1, 0, tag, tag) for tag in both])
    traffic = [(row["from"], row["to"], row["transfers"], row["bytes"]) for row in run.view("traffic")]
    assert traffic == [(0, 1, len(one_way), 4 * sum(one_way)), (1, 0, len(both), 4 * sum(both))]
    assert run.view("matrix")[1] == {"from": "1", "to_0": 4 * sum(both), "to_1": 0}
    health = run.health()
    assert (health["hooks_missed"], health["lost_events"], health["processes"]) == (0, 0, 2)
    assert run.sql("select count(*) < 1000 from slice where category = 'mpi'") == [[(1,)]]  # polls are folded


@pytest.mark.parametrize("flags", [(), ("--summary-only",)])
def test_collective_bytes(mpi, flags):
    rows = by_call(mpi.record(mpi.ranks, "collectives", count=3, flags=flags))
    ints = {  # sent by each rank, and received
        "Bcast": ([0, 10, 0], [10, 0, 10]),
        "Reduce": ([6, 6, 6], [6, 0, 0]),
        "Allreduce": ([7, 7, 7], [7, 7, 7]),
        "Gather": ([2, 2, 2], [6, 0, 0]),
        "Scatterv": ([6, 0, 0], [1, 2, 3]),
        "Allgatherv": ([1, 2, 3], [6, 6, 6]),
        "Alltoall": ([12, 12, 12], [12, 12, 12]),
        "Alltoallw": ([6, 6, 6], [3, 6, 9]),
        "Reduce_scatter": ([6, 6, 6], [1, 2, 3]),
        "Iallreduce": ([9, 9, 9], [9, 9, 9]),
        "Neighbor_alltoall": ([10, 10, 10], [10, 10, 10]),
    }
    for name, expected in ints.items():
        calls = [rows[rank, f"MPI_{name}"] for rank in range(3)]
        assert [row["calls"] for row in calls] == [1, 1, 1]
        found = tuple([row[column] / 4 for row in calls] for column in ("sent_bytes", "received_bytes"))
        assert found == expected, name


def test_windows_and_files(mpi):
    run = mpi.record(mpi.ranks, "windows")
    rows = by_call(run)
    assert (rows[0, "MPI_Put"]["sent_bytes"], rows[1, "MPI_Get"]["received_bytes"]) == (120, 80)
    assert [(row["from"], row["to"], row["bytes"]) for row in run.view("traffic")] == [(0, 1, 200)]
    for rank in (0, 1):
        assert rows[rank, "MPI_Win_fence"]["calls"] == 2
        assert rows[rank, "MPI_File_write_at_all"]["sent_bytes"] == 400
        assert rows[rank, "MPI_File_read_at"]["received_bytes"] == 200
        assert (rank, "MPI_Allreduce") not in rows  # MPI's own calls


@pytest.mark.alone
def test_planted_waits(mpi):
    run = mpi.record(mpi.ranks, "waits")
    rows, arrivals = by_call(run), told(run.result)
    planted = {"Recv": (1, "sender"), "Send": (0, "receiver"), "Probe": (0, "sender")}
    planted.update(Barrier=(0, "member"), Bcast=(1, "member"), Wait=(0, "member"))
    for name, (rank, role) in planted.items():
        row = rows[rank, f"MPI_{name}"]
        assert row["wait_ns"] == pytest.approx(arrivals[f"MPI_{name}.late"] - arrivals[f"MPI_{name}.early"], rel=0.15)
        assert (row["late_rank"], row[f"late_{role}_ns"]) == (1 - rank, row["wait_ns"])
    assert rows[1, "MPI_Barrier"]["wait_ns"] == rows[0, "MPI_Bcast"]["wait_ns"] == 0
    first, second = run.view("ranks")
    assert first["wait_ns"] == second["caused_wait_ns"] > 600 * MS
    assert re.search(r"waiting for each other, \d+% of that for rank 1", run.result.stderr)
    spread = run.view("imbalance").named("MPI_Barrier")
    times = [rows[rank, "MPI_Barrier"]["total_ns"] for rank in (1, 0)]
    assert [spread["min_ns"], spread["max_ns"], spread["mean_ns"]] == [*times, sum(times) // 2]
    assert spread["max_rank"] == 0
    assert not any(path[0].startswith("MPI_") for path in run.paths())


def test_threads(mpi):
    run = mpi.record(mpi.ranks, "threads")
    assert by_call(run)[0, "MPI_Sendrecv_replace"]["sent_bytes"] == 50 * 12
    assert arrows(run) == sorted([(rank, 1 - rank, tag, tag) for rank in (0, 1) for tag in (1, 2)] * 50)


def test_hooked_and_probed_counts_once(mpi):
    run = mpi.record(mpi.ranks, "messages", flags=["-MR", "libmpi", "-R", "^MPI_", "--overhead", "off"])
    assert run.functions().named("MPI_Recv")["calls"] == 10
    assert by_call(run)[1, "MPI_Test"]["calls"] == told(run.result)["polls"]


@pytest.mark.parametrize("interface", ["77", "90", "8"])
def test_fortran(mpi, interface):
    flags = (f"-DINTERFACE={interface}", "-fallow-argument-mismatch")
    rows = by_call(mpi.record(mpi.build("ranks.F90", *flags, compiler=f"mpif90.{mpi.family}")))
    assert (rows[0, "MPI_Send"]["calls"], rows[0, "MPI_Send"]["sent_bytes"]) == (3, 240)
    assert (rows[1, "MPI_Wait"]["calls"], rows[1, "MPI_Wait"]["received_bytes"]) == (3, 240)
    assert rows[1, "MPI_Allreduce"]["sent_bytes"] == 32


@pytest.mark.parametrize("mpi", ["openmpi"], indirect=True)
def test_mpi4py(mpi):
    need("/usr/lib/python3/dist-packages/mpi4py")
    script = """from mpi4py import MPI
world = MPI.COMM_WORLD
world.Recv(bytearray(64), 0, 5) if world.rank else world.Send(bytearray(64), 1, 5)
world.recv(source=0, tag=6) if world.rank else world.send("pickled", 1, 6)"""
    run = mpi.record("/usr/bin/python3", "-c", script)
    assert by_call(run)[1, "MPI_Recv"]["received_bytes"] == 64
    assert arrows(run) == [(0, 1, 5, 5), (0, 1, 6, 6)]


@pytest.mark.slow
@pytest.mark.alone
@pytest.mark.parametrize("mpi", ["openmpi"], indirect=True)
def test_lammps_wait_agrees_with_its_own_timer(mpi):
    need("lmp")
    melt = Path("/usr/share/lammps/examples/melt/in.melt")
    if not melt.exists():
        lacking(melt)
    text = re.sub(r"(?m)^run.*", "balance 1.0 x 0.75\nrun 3000", melt.read_text())
    (mpi.kymo.folder / "in.melt").write_text("processors 2 1 1\n" + text)
    run = mpi.record(shutil.which("lmp"), "-in", "in.melt", "-log", "none")
    most_comm_s = float(re.search(r"(?m)^Comm +\|.*?\|.*?\| *([\d.]+)", run.result.stdout)[1])
    heavy, light = run.view("ranks")
    assert light["wait_ns"] == pytest.approx(most_comm_s * 1e9, rel=0.15)
    assert light["late_rank"] == 0
    assert heavy["wait_ns"] < light["wait_ns"] / 4
