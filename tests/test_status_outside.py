"""`kymo status` of processes that do not run under kymo."""

import json
import subprocess
import sys
from pathlib import Path

import pytest
from harness import TIMEOUT_S, assert_refused, wait_until

PIPES = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
PROCESS_VM_READV = 310
SCRIPT = """
import sys, threading
def spin():
    print(flush=True)
    while not stops: pass
def await_line(): sys.stdin.read()
stops = False
threading.Thread(target=spin).start()
await_line()
stops = True
"""


def rows_of(kymo, pid):
    result = kymo("status", pid, "--format", "json")
    assert result.returncode == 0, result.stderr
    return json.loads(result.stdout)


def has_stacks(kymo, pid, *functions):
    stacks = [row["stack"] or "" for row in rows_of(kymo, pid)]
    return all(any(function in stack for stack in stacks) for function in functions)


def test_running_and_sleeping_threads_and_nothing_is_left(kymo, build):
    with subprocess.Popen([build("server.c")], **PIPES) as server:
        server.stdout.readline()
        for _ in range(3):
            wait_until(lambda: has_stacks(kymo, server.pid, "serve_request", "wait_for_events", "main"))
        assert "kymo" not in [
            Path(line).name[3:7] for line in Path(f"/proc/{server.pid}/maps").read_text().splitlines()
        ]
        assert server.communicate(timeout=TIMEOUT_S)[0] == "wrong 0, interrupted 0\n"
    assert not list(kymo.folder.iterdir())


def test_python_below_a_shell(kymo):
    with subprocess.Popen(["sh", "-c", '"$@"; exit', "-", sys.executable, "-c", SCRIPT], **PIPES) as shell:
        shell.stdout.readline()
        wait_until(lambda: has_stacks(kymo, shell.pid, "spin", "await_line"))
        assert len({row["pid"] for row in rows_of(kymo, shell.pid)}) == 2


@pytest.mark.parametrize("mpi", ["openmpi"], indirect=True)
def test_ranks_of_a_launcher_are_one_group(mpi):
    command = [*mpi.launcher(), mpi.build("endless_ranks.c", compiler="mpicc.openmpi"), "hang"]
    with subprocess.Popen([str(word) for word in command], **PIPES) as job:
        try:
            job.stdout.readline()
            wait_until(
                lambda: all(word in mpi.kymo("status", job.pid).stdout for word in ("ranks 0-1", "await_nothing"))
            )
        finally:
            job.terminate()


def test_where_reading_is_forbidden(kymo, build):
    with subprocess.Popen(["cat"], **PIPES) as cat:
        assert_refused(kymo("status", cat.pid, wrapper=[build("forbid.c"), PROCESS_VM_READV]), 1, "ptrace is denied")
