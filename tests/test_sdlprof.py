import json
import re
import socket
import time

import pytest
from harness import execute

CALLS = ["open", "open", "read", "write", "read", "write", "read", "close", "close", "mmap", "munmap"]


@pytest.fixture
def preloaded(kymo, build, build_folder):
    (kymo.folder / "input").write_bytes(bytes(269))

    def run(way="copies", **variables):
        variables["LD_PRELOAD"] = str(build_folder / "lib" / "libprofiler.so")
        result = execute([build("files.c", "-D_FILE_OFFSET_BITS=64"), way], cwd=kymo.folder, env=variables)
        assert (result.returncode, result.stdout, result.stderr) == (0, "", "")

    return run


def lines_of(path):
    return [json.loads(line) for line in path.read_text().splitlines()]


def test_log_has_the_same_name_keys_and_order(kymo, preloaded):
    preloaded()
    (log,) = kymo.folder.glob("log_*")
    lines = lines_of(log)
    assert [line["sys_call_name"] for line in lines] == CALLS
    date = r"\w{3}_\w{3}_[_\d]\d_\d\d:\d\d:\d\d_\d{4}"
    assert re.fullmatch(rf"log_{re.escape(socket.gethostname())}_{date}_{lines[0]['pid']}\.json", log.name)
    assert abs(lines[0]["timestamp"] / 1e6 - time.time()) < 600
    assert all([*line][:2] == ["sys_call_name", "timestamp"] and [*line][-1] == "pid" for line in lines)
    own = [list(line.items())[2:-1] for line in lines]
    assert own[0] == [("path", "input"), ("result", 3)]
    assert own[1][0][1].startswith('a "b\\\n')
    assert own[4] == [("fd", 3), ("counter", 256), ("result", 13)]
    assert own[9] == [("addr", "0"), ("length", 20), ("prot", 3), ("flags", 34), ("fd", 0), ("offset", 0)]
    assert not (kymo.folder / "kymo-output").exists()


def test_options_are_settings(kymo, preloaded):
    (kymo.folder / "logs").mkdir()
    preloaded(KYMO_SDLPROF_LOG_TYPE="pretty_print", KYMO_SDLPROF_DIR="logs/", KYMO_SDLPROF_HOSTNAME="node7")
    (log,) = (kymo.folder / "logs").glob("log_node7_*.txt")
    assert re.match(r"\[\d+\] open\(input\) = 3\. PID= \d+\n", log.read_text(errors="replace"))
    for _ in range(2):
        preloaded(KYMO_SDLPROF_LOG_FILE_NAME="both.json", KYMO_SDLPROF_RESET_PID_PER_OP="false")
    assert [line["sys_call_name"] for line in lines_of(kymo.folder / "both.json")] == 2 * CALLS


def test_export_gives_children_their_own_pid(kymo, build):
    run = kymo.record(build("files.c"), "descriptors", input="12345")
    assert kymo("export", run.folder, "--format", "sdlprof", "-o", "log").returncode == 0
    pids = {line["counter"]: line["pid"] for line in lines_of(kymo.folder / "log") if line["sys_call_name"] == "write"}
    assert pids[20] == pids[2000] != pids[200]
