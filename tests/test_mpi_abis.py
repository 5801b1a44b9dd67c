"""MPI libraries that are newer than Debian's: the standard ABI of MPI 5, and the layout of Open MPI 6."""

import re
from pathlib import Path

import pytest
import test_mpi
import test_mpi_edges
import test_mpi_waits
from harness import conda_prefix, execute
from mpi import Mpi, by_call

slow = pytest.mark.slow


class Mpich5(Mpi):
    def __init__(self, kymo, build, library="mpi_abi"):
        self.family, self.kymo, self.compiler = "mpich", kymo, "gcc"
        self.prefix = prefix = conda_prefix("mpich=5")
        flags = [f"-I{prefix}/include", f"-L{prefix}/lib", f"-Wl,-rpath,{prefix}/lib", f"-l{library}"]
        if library == "mpi_abi":
            flags.append("-DMPI_ABI")
        self.build = lambda source, *more, **options: build(source, *more, *flags, **options)

    def launcher(self, count=2):
        return [self.prefix / "bin/mpiexec", "-n", count]


@pytest.fixture
def standard(kymo, build, monkeypatch):
    monkeypatch.setenv("UCX_TLS", "sysv,self")
    return Mpich5(kymo, build)


def test_messages_by_the_standard_abi(standard):
    assert "libmpi_abi.so" in execute(["readelf", "--dynamic", standard.ranks]).stdout
    test_mpi.test_messages(standard)


@slow
@pytest.mark.parametrize(
    ("test", "arguments"),
    [
        (test_mpi.test_collective_bytes, [()]),
        (test_mpi.test_windows_and_files, []),
        (test_mpi.test_planted_waits, []),
        (test_mpi.test_threads, []),
        (test_mpi_waits.test_sites_and_spinning, []),
    ],
)
def test_more_by_the_standard_abi(standard, test, arguments):
    test(standard, *arguments)


@slow
@pytest.mark.parametrize("topology", ["grid", "graph"])
def test_neighbors_by_the_standard_abi(standard, topology):
    test_mpi_edges.test_nothing_passes_to_or_from_proc_null(standard, standard.build, topology)


@slow
@pytest.mark.parametrize("library", ["mpi_abi", "mpi"])
def test_large_counts_and_wildcards(standard, build, library):
    mpi = Mpich5(standard.kymo, build, library)
    run = mpi.record(mpi.build("large_counts.c"))
    rows = by_call(run)
    large = 2**32 + 8
    assert rows[0, "MPI_Send_c"]["sent_bytes"] == rows[1, "MPI_Recv_c"]["received_bytes"] == large
    assert [rows[rank, "MPI_Alltoallv_c"]["sent_bytes"] for rank in (0, 1)] == [12, 12]
    assert [rows[rank, "MPI_Alltoallv_c"]["received_bytes"] for rank in (0, 1)] == [8, 16]
    assert [rows[rank, "MPI_Bcast_c"]["sent_bytes"] for rank in (0, 1)] == [28, 0]  # between two groups
    assert rows[1, "MPI_Waitall"]["received_bytes"] == 20  # one of two was cancelled
    tags = "select extract_arg(arg_set_id, 'debug.tag') from traced where name = 'MPI_Irecv_c' order by ts"
    assert run.sql(tags) == [[(9,), (-1,)]]


def test_open_mpi_6(kymo, build, install):
    mpi = Mpi("openmpi", kymo, build)
    real = Path(execute([mpi.compiler, "-showme:libdirs"]).stdout.split()[0]) / "libmpi.so"
    names = re.findall(r" T PMPI_(?!Wti)(\w+)", execute(["nm", "--dynamic", real]).stdout)
    bindings = " ".join(f"BINDING({name})" for name in names)
    outer = install("open_mpi_6.c", "libmpi.so.0", flags=["-O0", f"-DBINDINGS={bindings}"])
    inner = install("open_mpi_6.c", "libopen_mpi.so.0")
    program = build("ranks.c", "-Wl,--no-as-needed", outer, inner, compiler=mpi.compiler)
    inner.unlink()
    inner.symlink_to(real)
    run = mpi.record(program, "messages")
    rows = by_call(run)
    assert (rows[0, "MPI_Send"]["sent_bytes"], rows[1, "MPI_Recv"]["received_bytes"]) == (4052, 4000)
    assert rows[1, "MPI_Recv"]["wait_ns"] is not None
    # A sample may find the inner library's function of that name.
    assert [row["module"] for row in run.functions() if row["name"] == "MPI_Send" and row["calls"]] == ["libmpi.so.0"]
    assert "MPI" not in run.health()["notes"]
