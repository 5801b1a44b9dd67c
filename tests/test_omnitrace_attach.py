"""rocprof-sys-attach."""

import signal
import subprocess
import sys

import pytest
from harness import TIMEOUT_S, assert_refused

WAITS = (
    "import ctypes, sys; ctypes.CDLL(None).prctl(0x59616D61, ctypes.c_long(-1)); print(flush=True); sys.stdin.read()"
)
PIPES = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}


@pytest.fixture
def start():
    """Starts a process that any other may trace, and that ends with its input."""
    started = []

    def begin():
        started.append(subprocess.Popen([sys.executable, "-S", "-c", WAITS], **PIPES))
        started[-1].stdout.readline()
        return started[-1]

    yield begin
    for process in started:
        if process.returncode is None:
            assert (process.communicate(timeout=TIMEOUT_S), process.returncode) == (("", ""), 0)


def attach(successor, *flags):
    command = ["env", "rocprof-sys-attach", *map(str, flags)]
    return subprocess.Popen(command, cwd=successor.folder, env=successor.env, **PIPES)


def read_until(stream, text):
    assert any(text in line for line in stream)


def test_each_attach_has_a_folder_of_its_own(successor, start):
    pid = start().pid
    tool = attach(successor, "-p", pid)
    assert ("Detached from process" in tool.communicate("\n", timeout=TIMEOUT_S)[1], tool.returncode) == (True, 0)
    tool = attach(successor, "-p", pid, "-F", "perfetto,rocpd", "--detach-after", "0.1")
    assert tool.wait(TIMEOUT_S) == 0
    tool.communicate()
    folders = sorted((successor.folder / "rocprof-sys-output").iterdir())
    usual = {f"rocpd-{pid}.db", f"capture-{pid}.kymo", f"metadata-{pid}.json"}
    assert [{path.name for path in folder.iterdir()} for folder in folders] == [
        usual,
        usual | {f"perfetto-trace-{pid}.proto"},
    ]
    assert successor.column("select pid from processes", database=folders[0] / f"rocpd-{pid}.db") == [pid]


def test_sessions_end_one_by_one(successor, start):
    first, second, third = processes = [start() for _ in range(3)]
    tool = attach(successor, "-p", f"{first.pid},{second.pid}", "-p", third.pid, first.pid, "-o", "out")

    def written():
        return [bool(list(successor.out.glob(f"*/rocpd-{process.pid}.db"))) for process in processes]

    read_until(tool.stdout, f"[3] pid {third.pid}")
    print("\n9\n2", file=tool.stdin, flush=True)
    read_until(tool.stderr, "no active session '9'")
    read_until(tool.stderr, f"Detached from process {second.pid}")
    assert written() == [False, True, False]
    third.communicate()
    read_until(tool.stderr, f"Detached from process {third.pid}")
    assert written() == [False, True, True]
    tool.send_signal(signal.SIGINT)
    assert (tool.wait(TIMEOUT_S), written()) == (0, [True] * 3)
    tool.communicate()


def test_a_failure_spares_the_others(successor, start):
    pid, ended = start().pid, start()
    ended.stdin.close()
    # It stays a zombie until it is waited for, so nobody else can have its pid.
    read_end = ended.stdout.read()
    result = successor("attach", "-p", f"{ended.pid},{pid}", "-d", "0", status=1)
    assert (read_end, ended.wait(), str(ended.pid) in result.stderr) == ("", 0, True)
    assert (successor.out / f"rocpd-{pid}.db").exists()


@pytest.mark.parametrize(
    ("flags", "word"), [("", "-p PID"), ("-p abc", "abc"), ("-p {} -F csv", "perfetto"), ("-p {} -d soon", "soon")]
)
def test_wrong_flags(successor, start, flags, word):
    assert_refused(successor("attach", *flags.format(start().pid).split(), status=None), 2, word)
