"""The calls of UCX, on the real library over shared memory."""

import subprocess

import pytest
from gpu import STAND_INS
from harness import TIMEOUT_S, execute, need, told, wait_until
from mpi import Mpi, by_call
from test_attach_jobs import PIPES, attached

slow = pytest.mark.slow
LARGE = 1_000_000
# Calls, and bytes sent and received.
OF_BOTH = {"init_version": (1, 0, 0), "worker_create": (1, 0, 0), "ep_create": (1, 0, 0), "mem_map": (1, 0, 0)}
OF_FIRST = {
    **OF_BOTH,
    "tag_send_nbx": (3, 100 + LARGE + 7, 0),
    "tag_send_nb": (1, 40, 0),
    "tag_send_sync_nbx": (1, 0, 0),
    "tag_recv_nbx": (1, 0, 11),
    "stream_send_nbx": (1, 30, 0),
    "am_send_nbx": (1, 26, 0),
    "put_nbx": (1, 16, 0),
    "ep_flush": (1, 0, 0),
    "atomic_op_nbx": (1, 8, 8),
    "get": (1, 0, 24),
}
OF_SECOND = {
    **OF_BOTH,
    "tag_recv_nbx": (5, 0, 100 + LARGE + 7),
    "tag_probe_nb": (1, 0, 0),
    "tag_msg_recv_nbx": (1, 0, 40),
    "tag_send_nbx": (1, 11, 0),
    "stream_recv_nbx": (1, 0, 30),
}


@pytest.fixture(autouse=True)
def shared_memory_only(monkeypatch):
    need("/usr/include/ucp/api/ucp.h")
    monkeypatch.setenv("UCX_TLS", "sysv,posix,self")


@pytest.fixture
def workers(build):
    return build("workers.c", "-lucp")


@pytest.fixture
def mpich(kymo, build):
    """Debian's runs over UCX."""
    return Mpi("mpich", kymo, build)


def check_calls(run):
    rows, figures = run.view("ucx", "--per", "process"), told(run.result)
    for side, expected in [("first", OF_FIRST), ("second", OF_SECOND)]:
        found = {
            row["name"].removeprefix("ucp_"): (row["calls"], row["sent_bytes"], row["received_bytes"])
            for row in rows
            if row["pid"] == figures[side]
        }
        assert found == {**expected, "worker_progress": (figures[f"polls_of_{side}"], 0, 0)}
    assert not any(row["unsized"] for row in rows)
    assert all(row["wait_ns"] <= row["total_ns"] for row in rows)


def check_peers(run, first, second):
    assert {(row["process"], row["peer"]): (row["sent_bytes"], row["received_bytes"]) for row in run.view("peers")} == {
        (first, second): (sum(sent for _, sent, _ in OF_FIRST.values()), 32),
        (second, first): (11, 30),
        (first, None): (0, 11),
        (second, None): (0, 147 + LARGE),
    }


def test_calls_bytes_and_peers(kymo, workers):
    run = kymo.record(workers)
    check_calls(run)
    figures = told(run.result)
    check_peers(run, f"workers {figures['first']}", f"workers {figures['second']}")
    assert "UCX calls" in run.result.stderr and "UCX peers" in run.result.stderr
    assert "ucp" not in run.health()["notes"]
    assert (
        run.functions().named("ucp_worker_progress")["calls"] == figures["polls_of_first"] + figures["polls_of_second"]
    )
    assert not kymo.record(workers, flags=["--ucx", "off"]).view("ucx")


@slow
def test_slices(kymo, workers):
    arguments = "extract_arg(arg_set_id, 'debug.tag'), extract_arg(arg_set_id, 'debug.bytes')"
    (rows,) = kymo.record(workers).sql(f"select {arguments} from traced where name = 'ucp_tag_send_nbx' order by 1")
    assert rows == [(1, 100), (2, LARGE), (4, 7), (5, 11)]


@slow
def test_totals_of_threads_are_exact_where_the_cap_leaves_out_slices(kymo, workers):
    run = kymo.record(workers, "threads")
    row = run.view("ucx").named("ucp_put_nbx")
    assert (row["calls"], row["sent_bytes"]) == (300_000, 2_400_000)
    assert run.functions().named("ucp_put_nbx")["calls"] == 300_000


def test_own_calls_beside_those_of_mpi(mpich):
    run = mpich.record(mpich.build("workers.c", "-DWITH_MPI", "-lucp", compiler=mpich.compiler))
    check_calls(run)
    check_peers(run, "rank 0", "rank 1")


def test_ucx_that_only_mpi_uses_is_left_alone(mpich, build):
    program = mpich.build("ucx_code.c", "-Wl,--no-as-needed", "-lucp", compiler=mpich.compiler)
    original = execute([*mpich.launcher(1), program]).stdout
    run = mpich.record(program, build("workers.c", "-shared", "-fPIC", "-lucp", name="late.so"), count=1)
    assert run.result.stdout == original != ""
    assert not run.view("ucx") and "late.so are missing" in run.health()["notes"]
    assert mpich.record(program, count=1, flags=["--ucx", "all"]).result.stdout != original


@slow
def test_calls_inside_mpi(mpich):
    run = mpich.record(mpich.ranks, "messages", flags=["--ucx", "all"], env={"MPIR_CVAR_NOLOCAL": "1"})
    sent = sum(row["sent_bytes"] for (rank, _), row in by_call(run).items() if rank == 0)
    (row,) = [row for row in run.view("peers") if (row["process"], row["peer"]) == ("rank 0", "rank 1")]
    assert row["sent_bytes"] >= sent > 0
    assert by_call(run)[1, "MPI_Recv"]["wait_ns"] is not None


def test_peers_at_sockets_failures_and_generic_datatypes(kymo, build):
    source = STAND_INS / "ucp.c"
    library = build(source, "-shared", "-fPIC", name="libucp.so.0")
    rows = kymo.record(build(source, "-DPROGRAM", library)).view("peers")
    assert {row["peer"]: (row["calls"], row["sent_bytes"], row["unsized"]) for row in rows} == {
        "127.0.0.1:13337": (3, 4, 1),
        "[0:0:0:0:0:0:0:1]:80": (3, 6, 1),
        "127.0.0.1": (3, 9, 1),
    }


@slow
def test_attach(kymo, workers):
    with subprocess.Popen([workers, "endless"], cwd=kymo.folder, **PIPES) as job:
        try:
            assert job.stdout.readline() == "ready\n"
            with attached(kymo, job.pid) as run:
                wait_until(lambda: {"ucp_put_nbx", "ucp_worker_progress"} <= run.view("ucx").names())
        finally:
            (kymo.folder / "stop").touch()
            job.communicate(timeout=TIMEOUT_S)
    assert job.returncode == 0
    row = run.view("ucx").named("ucp_put_nbx")
    assert row["sent_bytes"] == 8 * row["calls"] > 0


@slow
def test_under_rocprof_sys(successor, workers):
    successor("run", "--", workers, profile="on", use_ucx="on", env={"UCX_TLS": "sysv,posix,self"})
    assert successor.calls()["ucp_put_nbx"] == 1
    successor("run", "--", workers, profile="on", env={"UCX_TLS": "sysv,posix,self"})
    assert "ucp_put_nbx" not in successor.calls()
