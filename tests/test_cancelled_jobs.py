"""The summary of a job that is cancelled, with kymo behind the launcher."""

import signal
import subprocess

import pytest
from harness import TIMEOUT_S, wait_until


def cancel(mpi, number, mode, *flags):
    run = mpi.kymo.next_run()
    program = mpi.build("endless_ranks.c", compiler=f"mpicc.{mpi.family}")
    command = [*mpi.launcher(), mpi.kymo.program, "run", "-o", run.folder, *flags, "--", program, mode]
    pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen([str(word) for word in command], text=True, cwd=mpi.kymo.folder, **pipes) as job:
        assert job.stdout.readline() == "ready\n"
        job.send_signal(number)
        errors = job.communicate(timeout=TIMEOUT_S)[1]
    return run, errors


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_the_summary_is_printed(mpi, number):
    run, errors = cancel(mpi, number, "hang")
    assert "MPI by rank" in errors
    assert f"more:  kymo report {run.folder}" in errors
    wait_until((run.folder / "trace.pftrace").exists)
    assert [row["rank"] for row in run.view("ranks")] == [0, 1]


@pytest.mark.parametrize("mpi", ["openmpi"], indirect=True)
def test_the_recorder_prints_it_for_ranks_that_have_to_be_killed(mpi):
    run, errors = cancel(mpi, signal.SIGTERM, "deaf")
    assert errors.count("MPI by rank") == 1
    assert run.health()["complete"]


@pytest.mark.parametrize("mpi", ["mpich"], indirect=True)
def test_quiet_stays_quiet(mpi):
    assert "MPI by rank" not in cancel(mpi, signal.SIGTERM, "hang", "-q")[1]
