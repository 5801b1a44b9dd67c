"""What another user of the machine, or the reader of a report, must not get."""

import os
import re
import struct
import sys
from pathlib import Path

import pytest
from harness import execute, wait_until

NOBODY = 65534
needs_root = pytest.mark.skipif(os.getuid() != 0, reason="only root can be another user")
# It sends each kind of handshake, with a made-up token, and counts the answers.
STRANGER = """
import socket, sys
answers = 0
for handshake in sys.argv[2:]:
    link = socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET)
    link.connect("\\0" + sys.argv[1])
    link.send(bytes.fromhex(handshake))
    answers += len(link.recv(9999)) > 0
print(answers)
"""


def as_nobody(*command):
    return execute(command, user=NOBODY, group=NOBODY, extra_groups=[], cwd="/")


def wire_constant(name):
    text = (Path(__file__).parents[1] / "src/wire/session.h").read_text()
    return int(re.search(rf"#define {name} (\d+)", text)[1])


@needs_root
def test_buffers_and_socket(kymo, build):
    run = kymo.next_run()
    process = kymo.start("run", "-o", run.folder, "--export", "none", "--", build("server.c"))
    try:
        pid = int(process.stdout.readline())
        shared = [line for line in Path(f"/proc/{pid}/maps").read_text().splitlines() if line.split()[1].endswith("s")]
        assert shared
        for line in shared:
            assert "/memfd:kymo" in line or "perf_event" in line
            assert "denied" in as_nobody("head", "-c1", f"/proc/{pid}/map_files/{line.split()[0]}").stderr
        # The endpoint is in no command line, and the environment is the owner's alone.
        token_bytes = wire_constant("SESSION_TOKEN_BYTES")
        endpoint = re.search(rb"KYMO_AGENT_\w+=([^\0]{30,})", Path(f"/proc/{pid}/environ").read_bytes())[1]
        name, token = (
            endpoint[: wire_constant("SESSION_NAME_BYTES")],
            endpoint[wire_constant("SESSION_NAME_BYTES") :][:token_bytes],
        )
        assert token.decode() not in as_nobody("ps", "axeww").stdout

        def answers(token, *kinds):
            handshakes = [
                struct.pack(f"<IIii{token_bytes}sI1024x", wire_constant("SESSION_VERSION"), kind, 1, 1, token, 0)
                for kind in kinds
            ]
            return as_nobody(
                "/usr/bin/python3", "-c", STRANGER, name.decode(), *(handshake.hex() for handshake in handshakes)
            ).stdout

        assert answers(b"0" * token_bytes, *range(7)) == "0\n"
        wait_until(lambda: len(run.view("processes")) == 1)
        assert answers(token, 0) == "1\n"
    finally:
        process.communicate()


@needs_root
@pytest.mark.parametrize(("owner", "mode"), [(NOBODY, 0o644), (0, 0o666), (0, 0o600)])
def test_planted_plans_are_not_believed(kymo, owner, mode):
    command = [sys.executable, "-c", "pass"]
    kymo.trace(*command, flags=["-R", "^Py_Main$|^Py_RunMain$", "-MI", "libpython"])
    (plan, *_) = (kymo.folder / "cache").iterdir()
    os.chown(plan, owner, -1)
    plan.chmod(mode)
    with open(plan) as planted:
        kymo.trace(*command, flags=["-R", "^Py_Main$|^Py_RunMain$", "-MI", "libpython"])
        was_believed = os.fstat(planted.fileno()).st_nlink == 1
    assert was_believed == ((owner, mode) == (0, 0o600))
