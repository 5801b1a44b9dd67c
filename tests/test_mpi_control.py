"""MPI_Pcontrol starts and stops recording, but only with --profiler-api."""

import pytest
from mpi import by_call


def barriers(mpi, program, *flags):
    rows = by_call(mpi.record(program, flags=flags))
    return [rows[rank, "MPI_Barrier"]["calls"] for rank in (0, 1)]


def test_levels(mpi):
    assert barriers(mpi, mpi.build("control.c", compiler=mpi.compiler), "--profiler-api") == [5, 5]


@pytest.mark.slow
@pytest.mark.parametrize(("source", "compiler"), [("control.c", "mpicc"), ("control.f90", "mpif90")])
def test_options(mpi, source, compiler):
    program = mpi.build(source, compiler=f"{compiler}.{mpi.family}")
    assert barriers(mpi, program) == [15, 15]
    assert barriers(mpi, program, "--profiler-api") == [5, 5]
    assert barriers(mpi, program, "--profiler-api", "--start-stopped") == [4, 4]
