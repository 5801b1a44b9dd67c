"""`kymo top`: a plain frame of generated runs, and the screen through tmux."""

import os
import shlex
import signal
import subprocess

import pytest
from harness import TIMEOUT_S, assert_refused, execute, need, wait_until
from timeline import MS, S, Timeline

EVIL = "evil\x1b]0;title\x07\x1b[2Jname"


@pytest.fixture
def run(generate):
    timeline = Timeline()
    main = timeline.process().main
    main.work(20 * S, "main", "long_ago")
    main.work(3 * S, "main", "solve", "zebra")
    main.work(1500 * MS, "main", "alpha")
    main.work(500 * MS, "main", EVIL)
    return generate(timeline)


class Screen:
    """A shell in a terminal of its own."""

    def __init__(self, folder):
        self.command = ["tmux", "-f", "/dev/null", "-S", folder / "tmux"]
        self.tmux("new-session", "-d", "-x", "100", "-y", "30", "-c", folder, "sh")

    def tmux(self, *words):
        result = execute([*self.command, *words], env={"TERM": "xterm", "LC_ALL": "C.UTF-8"})
        assert result.returncode == 0, result.stderr
        return result.stdout

    def start(self, *command):
        line = f"stty -g >before; sh -c 'echo $$ >pid; exec \"$@\"' - {shlex.join(map(str, command))}"
        self.keys(f"{line}; echo status=$?; stty -g | cmp - before && echo re''stored", "Enter")

    def keys(self, *keys):
        self.tmux("send-keys", *keys)

    def shows(self, *texts):
        wait_until(lambda: all(text in self.tmux("capture-pane", "-p") for text in texts))
        return self.tmux("capture-pane", "-p")


@pytest.fixture
def screen(kymo):
    need("tmux")
    screen = Screen(kymo.folder)
    yield screen
    screen.tmux("kill-server")


def test_one_plain_frame_of_the_last_seconds(kymo, run):
    result = kymo("top", run.folder)
    assert result.returncode == 0, result.stderr
    assert "the job has ended, after 25.0 s" in result.stdout
    rows = [line.split() for line in result.stdout.split("Functions\n")[1].split("\n\n")[0].splitlines()[1:]]
    shares = [(row[-1], row[0]) for row in rows[:3]]
    assert shares == [("zebra", "60.0%"), ("alpha", "30.0%"), ("evil?]0;title??[2Jname", "10.0%")]
    assert "long_ago" not in result.stdout
    assert "\x1b" not in result.stdout


def test_keys_and_resizing(kymo, run, screen):
    screen.start(kymo.program, "top", run.folder)
    text = screen.shows("the job has ended", "zebra", "evil?]0;title??[2Jname", "q quit")
    assert text.index("zebra") < text.index("alpha")
    assert screen.tmux("display", "-p", "#{pane_title}").strip() != "title"
    screen.keys("Enter")
    assert screen.shows("innermost first", "Esc back").split("innermost first:")[1].split()[:3] == [
        "zebra",
        "solve",
        "main",
    ]
    screen.keys("Left", "S")
    text = screen.shows("Functions by name", "q quit  Tab")
    assert text.index("alpha") < text.index("zebra")
    screen.keys("+")
    screen.shows("long_ago")
    screen.tmux("resize-window", "-x", "60", "-y", "12")
    wait_until(lambda: screen.tmux("capture-pane", "-p").splitlines()[1].endswith("[1] Functions by name"))
    screen.keys("q")
    screen.shows("status=0", "restored")


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGHUP])
def test_a_signal_restores_the_terminal(kymo, run, screen, number):
    screen.start(kymo.program, "top", run.folder)
    screen.shows("zebra")
    os.kill(int((kymo.folder / "pid").read_text()), number)
    screen.shows(f"status={128 + number}", "restored")
    assert screen.tmux("display", "-p", "#{alternate_on}#{cursor_flag}").strip() == "01"


@pytest.mark.parametrize("has_kymo", [True, False])
def test_follows_a_process_to_its_end(kymo, build, screen, has_kymo):
    (kymo.folder / "tmp").mkdir()
    command = [*[kymo.program, "run", "-q", "--export", "none", "--"] * has_kymo, build("server.c")]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True, cwd=kymo.folder) as server:
        server.stdout.readline()
        screen.start("env", f"TMPDIR={kymo.folder}/tmp", kymo.program, "top", server.pid)
        screen.shows("recorded for", "serve_request", "Threads")
        assert server.communicate(timeout=TIMEOUT_S)[0] == "wrong 0, interrupted 0\n"
    screen.shows("the job has ended")
    screen.keys("q")
    screen.shows("status=0", "restored")
    assert not list((kymo.folder / "tmp").iterdir())


def test_bad_operands(kymo):
    assert_refused(kymo("top"), 1, "no run")
    assert_refused(kymo("top", "2147483647"), 1, "no process")
    assert_refused(kymo("top", "a", "b"), 2, "one run or pid")
