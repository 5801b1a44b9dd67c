"""Feeds a Perfetto daemon that the test starts for itself."""

import os
import re
import signal
import subprocess

import pytest
from harness import execute, lacking, need, tool_cache, wait_until

COMMAND = ["--sample", "--trace", "--perfetto-backend=system", "--"]


def test_without_a_daemon(omni, build):
    errors = omni("run", *COMMAND, build("regions.c")).stderr
    assert f"no traced daemon answers at {omni.folder}/producer" in errors
    assert omni.sql("select count(*) from slice where name = 'step'") == [[(30,)]]


@pytest.fixture(scope="session")
def perfetto():
    """Debian sid's, unpacked with its libraries. Nothing is installed."""
    need("apt-get", "dpkg")
    top = tool_cache() / "perfetto-sid"
    if not (top / "unpacked").exists():
        mirrors = execute(["apt-get", "indextargets", "--format", "$(REPO_URI)"]).stdout.split()
        mirror = next((uri for uri in mirrors if uri.endswith("/debian/")), None) or lacking("a Debian mirror")
        for folder in ("lists/partial", "cache/archives/partial"):
            (top / folder).mkdir(parents=True, exist_ok=True)
        (top / "status").touch()
        (top / "sources").write_text(
            f"deb [signed-by=/usr/share/keyrings/debian-archive-keyring.gpg] {mirror} sid main\n"
        )
        places = {"Etc::sourcelist": "sources", "Etc::sourceparts": "none", "State::lists": "lists"}
        places.update({"State::status": "status", "Cache": "cache"})
        apt = ["apt-get", "-qy", *(f"-oDir::{name}={top / place}" for name, place in places.items())]
        for step in (["update"], ["install", "--download-only", "--no-install-recommends", "perfetto"]):
            result = execute([*apt, *step], timeout=900)
            if result.returncode:
                lacking(f"Debian sid's perfetto ({result.stderr[-200:]})")
        for package in top.glob("cache/archives/*.deb"):
            assert execute(["dpkg", "-x", package, top / "root"]).returncode == 0
        (top / "unpacked").touch()
    libraries = top / "root/usr/lib/x86_64-linux-gnu"

    def command(name):
        (program,) = top.glob(f"root/usr/*bin/{name}")
        return [libraries / "ld-linux-x86-64.so.2", "--library-path", f"{libraries}:{top}/root/usr/lib", program]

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
    query = "select name, count(*) from slice where name in ('step', 'tiny', 'start_thread') and category != 'timer_sampling' group by 1"
    assert omni.sql(query, trace="../session.proto") == [[("start_thread", 1201), ("step", 30), ("tiny", 100_000)]]
