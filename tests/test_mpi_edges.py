import pytest
from mpi import by_call


# Open MPI itself crashes on MPI_PROC_NULL in a graph.
@pytest.mark.parametrize(
    ("mpi", "topology"), [("openmpi", "grid"), ("mpich", "grid"), ("mpich", "graph")], indirect=["mpi"]
)
def test_nothing_passes_to_or_from_proc_null(mpi, build, topology):
    rows = by_call(mpi.record(build("edges.c", compiler=mpi.compiler), topology))
    volumes = {key: (row["sent_bytes"], row["received_bytes"]) for key, row in rows.items()}
    both_ways = {
        "Neighbor_alltoall": 400,
        "Neighbor_allgather": 28,
        "Neighbor_allgatherv": 20,
        "Neighbor_alltoallv": 20,
        "Neighbor_alltoallw": 10,
        "Ineighbor_alltoall": 12,
        "Ineighbor_allgather": 0,
    }
    expected = {(rank, f"MPI_{name}"): (size, size) for name, size in both_ways.items() for rank in (0, 1)}
    expected |= {(0, "MPI_Sendrecv"): (8, 0), (1, "MPI_Sendrecv"): (0, 8)}
    if mpi.family == "mpich":
        expected |= {(0, "MPI_Isendrecv"): (36, 0), (1, "MPI_Isendrecv"): (0, 0)}
        expected |= {(0, "MPI_Waitall"): (0, 0), (1, "MPI_Waitall"): (0, 36)}
    assert {key: volumes[key] for key in expected} == expected
