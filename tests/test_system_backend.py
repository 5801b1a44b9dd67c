"""Feeds a Perfetto daemon that the test starts for itself."""

import os
import re
import signal
import subprocess

import pytest
from debian import unpacked
from harness import wait_until

COMMAND = ["--sample", "--trace", "--perfetto-backend=system", "--"]


def test_without_a_daemon(omni, build):
    errors = omni("run", *COMMAND, build("regions.c")).stderr
    assert f"no traced daemon answers at {omni.folder}/producer" in errors
    assert omni.sql("select count(*) from slice where name = 'step'") == [[(30,)]]


@pytest.fixture(scope="session")
def perfetto():
    """Debian sid's, with its own loader and libraries."""
    root = unpacked("sid", "amd64", "perfetto")
    libraries = root / "usr/lib/x86_64-linux-gnu"

    def command(name):
        (program,) = root.glob(f"usr/*bin/{name}")
        return [libraries / "ld-linux-x86-64.so.2", "--library-path", f"{libraries}:{root}/usr/lib/perfetto", program]

    return command


@pytest.mark.slow
def test_real_daemon(omni, build, perfetto):
    env = {**os.environ, **omni.env, "PERFETTO_CONSUMER_SOCK_NAME": str(omni.folder / "consumer")}
    daemon = subprocess.Popen(perfetto("traced"), env=env, stderr=subprocess.DEVNULL)
    try:
        wait_until(lambda: (omni.folder / "producer").exists() and (omni.folder / "consumer").exists())
        assert "has no session" in omni("run", *COMMAND, "true").stderr
        (omni.out / "perfetto-trace.proto").unlink()
        config = f"{omni.env['OMNITRACE_ROOT']}/share/perfetto.cfg"
        session = [*perfetto("perfetto"), "--txt", "-c", config, "-o", omni.folder / "session.proto"]
        with subprocess.Popen(session, env=env, stderr=subprocess.PIPE, text=True) as consumer:
            try:
                assert "Connected" in consumer.stderr.readline()
                omni("instrument", "-R", "^tiny$", "-o", "calls.inst", "--", build("calls.c"))
                many_threads = "import threading\nfor _ in range(1200): threading.Thread().start()"
                for command in ([build("regions.c")], ["./calls.inst", 100_000], ["python3", "-c", many_threads]):
                    assert re.search("went to the session", omni("run", *COMMAND, *command).stderr)
            finally:
                consumer.send_signal(signal.SIGINT)
                consumer.communicate()
    finally:
        daemon.terminate()
        daemon.wait()
    assert not (omni.out / "perfetto-trace.proto").exists()
    query = """select name, count(*) from slice
               where name in ('step', 'tiny', 'start_thread') and category != 'timer_sampling' group by 1"""
    assert omni.sql(query, trace="../session.proto") == [[("start_thread", 1201), ("step", 30), ("tiny", 100_000)]]
