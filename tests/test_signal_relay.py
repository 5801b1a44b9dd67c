"""A signal for kymo reaches the command, and one for both reaches it only once."""

import contextlib
import os
import pty
import re
import signal
import sys
from pathlib import Path

import pytest
from harness import wait_until


def status(pid, field):
    return re.search(rf"^{field}:\s+(\S+)", Path(f"/proc/{pid}/status").read_text(), re.MULTILINE)[1]


def children_of(pid):
    return [int(child) for child in Path(f"/proc/{pid}/task/{pid}/children").read_text().split()]


class Counter:
    """A command that acknowledges signals, under kymo in a process group of their own."""

    def __init__(self, kymo, *command):
        self.process = kymo.start("run", "-q", "--", *command, start_new_session=True)
        self.pid = self.process.pid
        assert self.process.stdout.readline() == "ready\n"
        self.await_relay()

    def children(self):
        """With their children, since the witness is one of those."""
        return [pid for child in children_of(self.pid) for pid in [child, *children_of(child)]]

    def witness(self):
        return next(pid for child in children_of(self.pid) if os.getsid(child) == child for pid in children_of(child))

    def acknowledged(self):
        return self.process.stdout.readline() == "got\n"

    def await_relay(self):
        """Returns once kymo and its witness are done with all earlier signals."""
        os.kill(self.pid, signal.SIGRTMIN)
        assert self.acknowledged()

    def output_until_the_end(self):
        os.kill(self.pid, signal.SIGRTMAX)
        rest = self.process.stdout.read()
        self.process.communicate()
        assert self.process.returncode == 0
        return rest


@pytest.fixture
def counter(request, kymo, build):
    started = Counter(kymo, *getattr(request, "param", ()), build("counts_signals.c"))
    yield started
    if started.process.poll() is None:
        for pid in [*started.children(), started.pid]:
            with contextlib.suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL)
        started.process.communicate()


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGRTMIN])
@pytest.mark.parametrize("send", [os.kill, os.killpg])
def test_a_signal_arrives_once(counter, send, number):
    for _ in range(50):
        send(counter.pid, number)
        assert counter.acknowledged()
    assert counter.output_until_the_end() == ""


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGRTMIN])
def test_signals_for_the_group_that_overtake_the_witness(counter, number):
    witness = counter.witness()
    # The guard goes first, or it would continue the witness.
    guard = int(status(witness, "PPid"))
    for pid in (guard, witness):
        os.kill(pid, signal.SIGSTOP)
        wait_until(lambda pid=pid: status(pid, "State") == "T")
    os.killpg(counter.pid, number)
    assert counter.acknowledged()
    wait_until(lambda: not int(status(counter.pid, "ShdPnd"), 16) & 1 << number - 1)
    os.killpg(counter.pid, number)
    assert counter.acknowledged()
    os.kill(witness, signal.SIGCONT)
    os.kill(guard, signal.SIGCONT)
    counter.await_relay()
    os.kill(counter.pid, number)
    assert counter.acknowledged()
    assert counter.output_until_the_end() == ""


@pytest.mark.parametrize("counter", [["setsid"]], indirect=True)
def test_a_command_that_left_the_group_still_gets_its_signals(counter):
    for _ in range(50):
        os.killpg(counter.pid, signal.SIGINT)
        assert counter.acknowledged()
    assert counter.output_until_the_end() == ""


@pytest.mark.parametrize("name_file", ["comm", "cmdline"])
def test_a_signal_for_every_process_named_kymo(counter, name_file):
    """As pkill sends it, without and with -f."""
    for pid in counter.children():
        if "kymo" in Path(Path(f"/proc/{pid}/{name_file}").read_text().split("\0")[0]).name:
            os.kill(pid, signal.SIGINT)
    os.kill(counter.pid, signal.SIGINT)
    assert counter.output_until_the_end() == "got\n"


def test_ctrl_c_on_a_terminal(kymo):
    pid, terminal = pty.fork()
    if not pid:
        os.chdir(kymo.folder)
        # Not a shell, which loses an interrupt that comes while it starts a command.
        script = "import os, signal; signal.signal(2, signal.SIG_DFL); os.isatty(0) and os.isatty(1) and print('ready')"
        os.execv(kymo.program, ["kymo", "run", "--", sys.executable, "-c", f"{script}; signal.pause()"])
    assert b"ready" in os.read(terminal, 100)
    os.write(terminal, b"\x03")
    shown = b""
    while b"wrote:" not in shown:
        shown += os.read(terminal, 4096)
    assert os.WTERMSIG(os.waitpid(pid, 0)[1]) == signal.SIGINT
    os.close(terminal)
