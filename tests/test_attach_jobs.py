"""Attaching to whole jobs: descendants, a launcher's ranks, several nodes, and jobs that hang."""

import os
import shutil
import signal
import subprocess
import uuid
from contextlib import contextmanager

import pytest
from harness import TIMEOUT_S, assert_refused, execute, need, wait_until
from mpi import by_call

PIPES = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}


@contextmanager
def attached(kymo, *operands, wrapper=(), messages=1, number=signal.SIGINT):
    run = kymo.next_run()
    command = [*wrapper, kymo.program, "attach", *operands, "-o", run.folder, "--export", "none"]
    with subprocess.Popen([str(word) for word in command], stderr=subprocess.PIPE, cwd=kymo.folder, **PIPES) as process:
        try:
            run.messages = [process.stderr.readline() for _ in range(messages)]
            assert all("attached to" in line for line in run.messages), run.messages
            yield run
        finally:
            process.send_signal(number)
            run.errors = process.communicate(timeout=TIMEOUT_S)[1]


@contextmanager
def running_job(mpi, *arguments, wrapper=()):
    """Its program has a name that nothing else on the machine has."""
    program = mpi.kymo.folder / f"r{uuid.uuid4().hex[:12]}"
    shutil.copy(mpi.build("endless_ranks.c", compiler=f"mpicc.{mpi.family}"), program)
    command = [str(word) for word in [*mpi.launcher(), *wrapper, program, *arguments]]
    with subprocess.Popen(command, cwd=mpi.kymo.folder, **PIPES) as job:
        job.name = program.name
        try:
            assert job.stdout.readline() == "ready\n"
            yield job
        finally:
            (mpi.kymo.folder / "stop").touch()
            if arguments:
                job.terminate()
            job.communicate(timeout=TIMEOUT_S)
    assert arguments or job.returncode == 0


def has_steps(run, count=20):
    rows = by_call(run)
    return all((rank, "MPI_Allreduce") in rows and rows[rank, "MPI_Allreduce"]["calls"] > count for rank in (0, 1))


def late_ranks(run):
    rows = by_call(run)
    return [rows[0, name]["late_rank"] for name in ("MPI_Recv", "MPI_Allreduce")]


def test_descendants_that_exist_and_that_start_later(kymo):
    script = (
        "mkfifo pipe; sort pipe & sh -c 'echo ready; read line; tac </dev/null; echo done; read line'; : >pipe; wait"
    )
    with subprocess.Popen(["sh", "-c", script], cwd=kymo.folder, **PIPES) as shell:
        shell.stdout.readline()
        wait_until(lambda: execute(["pgrep", "-xP", shell.pid, "sort"]).stdout)
        with attached(kymo, shell.pid) as run:
            print(file=shell.stdin, flush=True)
            assert shell.stdout.readline() == "done\n"
    assert "attached to 3 processes" in run.messages[0]
    assert sorted(row["name"] for row in run.view("processes")) == ["sh", "sh", "sort", "tac"]


def test_ranks_of_a_launcher_are_matched(mpi):
    with running_job(mpi, wrapper=["sh", "-c", '"$@"; exit', "-"]) as job, attached(mpi.kymo, job.pid) as run:
        wait_until(lambda: has_steps(run) and late_ranks(run) == [1, 1])
    ranks = {row["rank"]: row["name"] for row in run.view("processes") if row["rank"] is not None}
    assert ranks == {0: job.name, 1: job.name}
    assert run.view("processes").names() == {"sh", job.name}


@pytest.mark.parametrize("mpi", ["openmpi"], indirect=True)
def test_ranks_that_hang_are_known(mpi):
    with running_job(mpi, "hang") as job, attached(mpi.kymo, job.name) as run:
        pass
    assert sorted(row["rank"] for row in run.view("processes")) == [0, 1]


@pytest.mark.slow
def test_verdict_on_calls_that_were_open_at_the_attach(mpi):
    def receives():
        return mpi.kymo("status", job.pid).stdout.count("ranks 0-1: spinning in MPI_Recv")

    with running_job(mpi, "hang") as job:
        wait_until(receives)
        with attached(mpi.kymo, job.pid, "--hang-after", "1") as run:
            wait_until((run.folder / "verdict.txt").exists)
    first = run.view("findings")[0]
    assert (first["kind"], first["function"]) == ("hang", "await_nothing")
    assert "Every rank waits." in first["message"] and "in MPI_Recv since before kymo attached" in first["message"]


@pytest.mark.parametrize("mpi", ["mpich"], indirect=True)
def test_libc_that_ucx_has_patched(mpi):
    with running_job(mpi) as job, attached(mpi.kymo, job.pid) as run:
        wait_until(lambda: has_steps(run))
    notes = run.health()["notes"]
    assert "calls to mmap are not seen" in notes and "neither hooked" not in notes
    assert any(row["path"].endswith("/stop") for row in run.view("files"))


@pytest.mark.parametrize("mpi", ["mpich"], indirect=True)
def test_one_kymo_on_each_node_under_a_launcher(mpi):
    """Each of two nodes has one rank and two kymos. A third has only a kymo, which is the first."""
    need("unshare", "pgrep")
    if execute(["unshare", "--uts", "true"]).returncode:
        pytest.skip("this user may not make namespaces")
    with running_job(mpi) as job:
        pids = execute(["pgrep", "-x", job.name]).stdout.split()
        script = (
            "node=$(((PMI_RANK + 1) / 2)); hostname node$node; kymo=$1; shift 2; "
            f'exec "$kymo" attach $(echo absent{os.getpid()} {" ".join(pids)} | cut -d" " -f$((node + 1))) "$@"'
        )
        wrapper = [*mpi.launcher(5), "unshare", "--uts", "sh", "-c", script, "-"]
        with attached(mpi.kymo, wrapper=wrapper, messages=0) as run:
            wait_until(lambda: len(list(run.folder.glob("*.kymo"))) == 2 and mpi.kymo("report", run.folder).stdout)
            wait_until(lambda: has_steps(run))
    assert run.errors.count("attached to") == 2
    assert "node0: no process of the job runs here" in run.errors
    assert run.errors.count("MPI by rank") == 1
    assert sorted(path.name.split(".")[0] for path in run.folder.iterdir()) == ["node1", "node2"]
    assert sorted(row["rank"] for row in run.view("ranks")) == [0, 1]


@pytest.mark.parametrize(("mode", "cause"), [("malloc", "lock"), ("loader", "lock"), ("kernel", "stuck in the kernel")])
def test_a_process_that_cannot_load_the_agent_is_left_as_it_was(kymo, build, mode, cause):
    with subprocess.Popen([build("stuck_locks.c"), mode], **PIPES) as process:
        process.stdout.readline()
        result = kymo("attach", process.pid, "--duration", "0.1", "-q", "--export", "none")
        assert process.communicate(timeout=TIMEOUT_S)[0] == "done\n"
    assert process.returncode == 0
    assert f"cannot attach to {process.pid}" in result.stderr
    assert cause in result.stderr


def test_what_is_not_there(kymo, monkeypatch):
    monkeypatch.delenv("SLURM_JOB_ID", raising=False)
    assert_refused(kymo("attach"), 2, "name a process")
    assert_refused(kymo("attach", env={"SLURM_JOB_ID": f"none{os.getpid()}"}), 1, "no ranks on this node")
