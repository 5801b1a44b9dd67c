"""Real jobs that get stuck: the verdict while they hang, and after they are cancelled."""

import json
import os
import signal
import socket
import subprocess
from contextlib import contextmanager

import pytest
from harness import PROGRAMS, TIMEOUT_S, execute, line_of, need, wait_until
from mpi import by_call

SOON = ("--hang-after", "1")


class Job:
    """On a loaded machine a healthy wait can outlast --hang-after, so tests wait for the verdict that they mean."""

    def __init__(self, run, process, log):
        self.run, self.process, self.log = run, process, log

    def verdicts(self, words):
        texts = [path.read_text() for path in self.run.folder.glob("verdict*.txt")]
        return [text for text in texts if words in text]

    def await_verdict(self, words):
        try:
            wait_until(lambda: words in self.log.read_text() or self.process.poll() is not None)
        finally:
            print(self.log.read_text())
        assert self.process.poll() is None
        (text,) = self.verdicts(words)
        assert text in self.log.read_text()
        return text

    def threads(self):
        result = self.run.kymo("status", self.run.folder, "--format", "json")
        return json.loads(result.stdout) if not result.returncode else []

    def cancel(self, number=signal.SIGTERM):
        """Gives the first finding."""
        self.process.send_signal(number)
        self.process.wait(TIMEOUT_S)
        wait_until(lambda: self.run.health()["complete"])
        return self.run.view("findings")[0]


@contextmanager
def started(kymo, *command, flags=SOON, launcher=(), env=None, quiet=True):
    run = kymo.next_run()
    log = run.folder.with_suffix(".log")
    words = [*launcher, kymo.program, "run", *["-q"] * quiet, "--export", "none", "-o", run.folder]
    words += [*flags, "--", *command]
    with open(log, "w") as errors:
        streams = {"stdin": subprocess.DEVNULL, "stdout": subprocess.DEVNULL, "stderr": errors}
        process = subprocess.Popen(map(str, words), cwd=kymo.folder, env={**os.environ, **(env or {})}, **streams)
    try:
        yield Job(run, process, log)
    finally:
        process.terminate()
        process.wait(TIMEOUT_S)


@pytest.fixture
def stuck_ranks(mpi):
    return mpi.build("stuck_ranks.c", "-pthread", compiler=f"mpicc.{mpi.family}")


@pytest.mark.parametrize("mpi", ["openmpi"], indirect=True)
def test_job_that_is_cancelled_long_before_the_limit(kymo, mpi, stuck_ranks):
    with started(kymo, *mpi.launcher(), stuck_ranks, "receive", flags=()) as job:

        def receives():
            return [row for row in job.threads() if "MPI_Recv" in (row["call"] or "")]

        wait_until(lambda: len(receives()) == 2 and "deadlock:" in kymo("status", job.run.folder).stdout)
        assert {row["rank"]: row["waits_for"] for row in receives()} == {0: "rank 1", 1: "rank 0"}
        first = job.cancel()
    assert (first["kind"], first["subject"], first["function"]) == ("deadlock", "ranks 0-1", "receive_first")
    assert first["line"] == line_of("stuck_ranks.c", "// receives") and not job.verdicts("")
    assert by_call(job.run)[0, "MPI_Recv"]["total_ns"] > 1e9
    assert any(row["kind"] == "mpi" for row in job.run.view("waits"))


@pytest.mark.slow
@pytest.mark.parametrize("mpi", ["mpich"], indirect=True)
def test_verdict_comes_ahead_of_a_cancelled_jobs_summary(kymo, mpi, stuck_ranks):
    with started(kymo, stuck_ranks, "receive", flags=(), launcher=mpi.launcher(), quiet=False) as job:
        wait_until(lambda: "deadlock:" in kymo("status", job.run.folder).stdout)
        job.cancel()
        wait_until(lambda: "Findings" in job.log.read_text())
    assert "kymo: deadlock: ranks 0-1" in job.log.read_text().split("Findings")[0]


@pytest.mark.slow
@pytest.mark.parametrize("mpi", ["openmpi"], indirect=True)
def test_job_whose_launcher_has_gone_was_cancelled(kymo, mpi, stuck_ranks):
    with started(kymo, stuck_ranks, "receive", flags=(), launcher=mpi.launcher(), quiet=False) as job:
        wait_until(lambda: "deadlock:" in kymo("status", job.run.folder).stdout)
        assert job.cancel(signal.SIGKILL)["kind"] == "deadlock"
        wait_until(lambda: "1. deadlock" in job.log.read_text())


CASES = {
    "skip": (2, "Rank 1 never entered MPI_Allreduce no. 3, and went on to MPI_Finalize"),
    "mismatch": (2, "called MPI_Bcast with the root 1"),
    "halo": (3, "for a message from rank 2 with tag 5. Rank 2 is in await_file"),
    "poll": (2, "waiting in MPI_Iprobe for a message from any rank"),
    "ibarrier": (2, "Rank 1 never entered MPI_Ibarrier no. 1, where rank 0 waits"),
    "finalized": (2, "waiting in MPI_Finalize, which rank 0 never entered"),
    "heartbeat": (2, "Ranks 0-1 wait for each other"),
}


@pytest.mark.parametrize(
    "case", [name if name == "halo" else pytest.param(name, marks=pytest.mark.slow) for name in CASES]
)
def test_verdict_while_ranks_spin(kymo, mpi, stuck_ranks, case):
    count, words = CASES[case]
    with started(kymo, stuck_ranks, case, launcher=mpi.launcher(count)) as job:
        job.await_verdict(words)


@pytest.mark.parametrize("mpi", ["mpich"], indirect=True)
def test_one_verdict_for_two_nodes_and_a_stall_once_it_goes_on(kymo, mpi, stuck_ranks):
    need("unshare")
    apart = ["unshare", *["--map-root-user"] * bool(os.geteuid()), "--uts", "--net", "--time", "--fork"]
    if execute([*apart, "true"]).returncode:
        pytest.skip("this user may not make namespaces")
    script = 'echo node$PMI_RANK > /proc/sys/kernel/hostname 2>/dev/null || hostname node$PMI_RANK; exec "$@"'
    wrapper = ["sh", "-c", f"exec {' '.join(apart)} --monotonic $((PMI_RANK * 5000)) sh -c '{script}' - \"$@\"", "-"]
    launcher, gate = [*mpi.launcher(), "env", "UCX_TLS=sysv,self", *wrapper], kymo.folder / "gate"
    with started(kymo, stuck_ranks, "lock", gate, launcher=launcher) as job:
        text = job.await_verdict("cache_lock")
        assert "Rank 1 never entered MPI_Allreduce no. 4, where rank 0 waits. It is in load_shard" in text
        assert "which its thread 'prefetch' holds" in text and "on node1." in text
        # Each look takes both recorders through another round.
        for _ in range(3):
            assert {row["host"] for row in job.threads()} == {"node0", "node1"}
        gate.touch()
        assert job.process.wait(TIMEOUT_S) == 0
    assert len(job.verdicts("cache_lock")) == job.log.read_text().count("cache_lock") == 1
    found = [row for row in job.run.view("findings") if "'prefetch' holds" in row["message"]]
    assert [row["kind"] for row in found] == ["stall"]
    assert not list(job.run.folder.glob(".*"))


@pytest.mark.slow
def test_torchrun_with_gloo(kymo):
    need("/usr/lib/python3/dist-packages/torch")
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    torchrun = ["/usr/bin/python3", "-m", "torch.distributed.run", "--nproc_per_node=2", "--master_addr=127.0.0.1"]
    command = [*torchrun, f"--master_port={port}", "--redirects=1", "--tee=1", PROGRAMS / "torch/stuck.py"]
    with started(kymo, *command, env={"GLOO_SOCKET_IFNAME": "lo"}) as job:
        text = job.await_verdict("cache_lock")
        assert "Rank 1 never entered torch.distributed.all_reduce no." in text
        assert "waiting for cache_lock, which its thread 'prefetch' holds in read()" in text
        assert job.cancel()["kind"] == "hang"


def test_shell_around_idle_programs_gets_no_verdict(kymo):
    run = kymo.record("sh", "-c", "sleep 2 | cat | cat; true", flags=["--hang-after", "0.5"])
    assert not list(run.folder.glob("verdict*")) and "left running" not in run.result.stderr
