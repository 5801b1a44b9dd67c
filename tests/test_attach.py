import os
import signal
import subprocess

import pytest
from harness import MS, assert_refused, wait_until

PTRACE = 101


@pytest.fixture
def server(kymo, build):
    process = subprocess.Popen([build("server.c")], stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)
    process.stdout.readline()
    yield process
    assert process.communicate(timeout=60)[0] == "wrong 0, interrupted 0\n"


def attach(kymo, pid, *flags):
    run = kymo.next_run()
    run.result = kymo("attach", pid, "-o", run.folder, "--export", "none", *flags)
    assert run.result.returncode == 0, run.result.stderr
    return run


def test_samples_all_threads(kymo, server):
    run = attach(kymo, server.pid, "--duration", "1")
    rows, health = run.functions(), run.health()
    assert health["threads"] == 4
    assert rows.named("serve_request")["samples"] > 0.9 * health["samples"] > 0
    assert rows.named("main")["blocked_ns"] >= 500 * MS
    assert rows.named("wait_for_events")["blocked_ns"] >= 500 * MS


def test_again_and_again_with_other_probes(kymo, server):
    for flags, traced in [
        (["--instrument", "--overhead", "off"], {"serve_request", "term"}),
        ([], set()),
        (["-R", "^serve_request$", "--loops"], {"serve_request"}),
        (["--coverage", "block"], set()),
        (["--instrument"], {"serve_request", "term"}),
    ] * 3:
        run = attach(kymo, server.pid, "--duration", "0.15", *flags)
        assert {name for name in run.functions().calls() if not name.startswith("loop")} == traced
        assert run.health()["lost_events"] == 0


def test_duration_counts_from_the_end_of_attaching(kymo, build):
    with subprocess.Popen([build("slow_to_attach.c")], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        process.stdout.readline()
        run = attach(kymo, process.pid, "--duration", "1", "-R", "^step$")
    assert run.functions().calls()["step"] > 0


@pytest.mark.parametrize("exits_meanwhile", [False, True])
def test_totals_leave_out_what_came_before(kymo, build, exits_meanwhile):
    with subprocess.Popen([build("worked_before.c")], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as worker:
        worker.stdout.readline()
        run = kymo.next_run()
        process = kymo.start("attach", worker.pid, "-o", run.folder, "--export", "none")
        assert "attached" in process.stderr.readline()
        os.write(worker.stdin.fileno(), b"\n")
        worker.stdout.readline()
        if exits_meanwhile:
            worker.stdin.close()
        else:
            process.send_signal(signal.SIGINT)
        process.communicate()
    for view in ("processes", "threads"):
        (row,) = run.view(view)
        assert row["cpu_ns"] == pytest.approx(300 * MS, rel=0.3)
        assert row["page_faults"] < 2000
        assert row["context_switches"] < 2000


def test_ctrl_c_detaches(kymo, server):
    run = kymo.next_run()
    process = kymo.start("attach", server.pid, "-o", run.folder)
    assert "attached" in process.stderr.readline()
    wait_until(lambda: run.capture.stat().st_size > 100 and run.health()["samples"])
    assert_refused(kymo("attach", server.pid, "-o", "second"), 1, "already recording")
    process.send_signal(signal.SIGINT)
    assert "On the CPU" in process.communicate()[1]
    assert process.returncode == 0
    assert (run.folder / "trace.pftrace").exists()
    assert not (kymo.folder / "second").exists()


def test_ends_with_the_process(kymo, build):
    sleeper = subprocess.Popen([build("server.c")], stdin=subprocess.PIPE, stdout=subprocess.PIPE)
    sleeper.stdout.readline()
    process = kymo.start("attach", sleeper.pid)
    assert "attached" in process.stderr.readline()
    sleeper.communicate()
    process.communicate()
    assert (process.returncode, sleeper.returncode) == (0, 0)


def test_refusals_say_what_to_change(kymo, build, server, monkeypatch):
    monkeypatch.setenv("ASAN_OPTIONS", "detect_leaks=0")  # that check needs ptrace itself
    assert_refused(
        kymo("attach", server.pid, wrapper=[build("forbid.c"), PTRACE]), 1, "ptrace is denied", "ptrace_scope"
    )
    assert_refused(kymo("attach", "2147483647"), 1, "no process")
    assert_refused(kymo("attach", "me"), 2, "not a process id")
    assert not (kymo.folder / "kymo-output").exists()
