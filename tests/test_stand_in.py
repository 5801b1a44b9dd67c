"""Whoever started kymo deals with it as with the command: signals, stops, descriptors and the exit status."""

import contextlib
import ctypes
import fcntl
import os
import pty
import re
import select
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from harness import TIMEOUT_S, Run, execute, need, wait_until

QUIET = ["-q", "--export", "none", "-o", "run"]


def state(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rsplit(")", 1)[1].split()[0]
    except OSError:
        return "Z"


def children(pid):
    return [int(child) for child in Path(f"/proc/{pid}/task/{pid}/children").read_text().split()]


def witness_of(pid):
    guard = next(child for child in children(pid) if children(child) and os.getsid(child) == child)
    return children(guard)[0]


def ends(fd):
    return select.select([fd], [], [], TIMEOUT_S)[0] and os.read(fd, 1) == b""


@pytest.fixture
def start(kymo):
    """Starts a process group. Gives it, and the pid that the command prints first."""
    started = []

    def begin(*command, prefix=None, **options):
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        words = [*(prefix or [kymo.program, "run", *QUIET]), "--", *command]
        process = subprocess.Popen(words, cwd=kymo.folder, text=True, process_group=0, **pipes, **options)
        started.append(process)
        return process, int(process.stdout.readline())

    yield begin
    for process in started:
        if process.poll() is None:
            os.killpg(process.pid, signal.SIGKILL)
            process.wait()


def test_every_signal_is_passed_on(start, build):
    process, _ = start(build("reports_signals.c"))
    # The program's raw mask would take the sampler's signal from it.
    for number in set(range(1, 65)) - {signal.SIGKILL, signal.SIGSTOP, signal.SIGURG}:
        os.kill(process.pid, number)
        while (got := int(process.stdout.readline().split()[0])) == signal.SIGURG:
            pass
        assert got == number
    process.communicate("\n")
    assert process.returncode == 0


def test_queued_signals_keep_their_values_order_and_sender(kymo, start, build):
    process, _ = start(build("reports_signals.c"), prefix=[kymo.program, "run", *QUIET, "-f", "0"])
    for value in range(600):
        assert ctypes.CDLL(None).sigqueue(process.pid, signal.SIGRTMIN + 1, ctypes.c_void_p(value)) == 0
    for value in range(600):
        assert process.stdout.readline() == f"{signal.SIGRTMIN + 1} {os.getpid()} {value}\n"
    assert process.communicate("\n")[0] == ""


def test_a_signal_for_kymos_children_does_not_swallow_a_later_one(kymo, start, build):
    process, _ = start(build("reports_signals.c"), prefix=[kymo.program, "run", *QUIET, "-f", "0"])
    execute(["sh", "-c", 'kill -PWR "$@"', "sh", *children(process.pid)])
    assert int(process.stdout.readline().split()[0]) == signal.SIGPWR
    os.kill(process.pid, signal.SIGPWR)
    assert int(process.stdout.readline().split()[0]) == signal.SIGPWR
    assert process.communicate("\n") == ("", "")
    assert Run(kymo, kymo.folder / "run").health()["complete"]


@pytest.mark.parametrize(
    "sender", ["kill -USR1 $PPID;", "env kill -USR1 $PPID;", "(kill -USR1 $PPID);", "(kill -USR1 $PPID; sleep .3) &"]
)
def test_a_signal_for_the_parent_goes_to_kymos(kymo, sender):
    # The command waits for the parent to remove the file.
    command = f"touch waiting; {sender} while [ -e waiting ]; do sleep .02; done"
    script = 'trap "rm waiting" USR1; "$@" & wait $!; wait $!'
    assert kymo("run", *QUIET, "--", "sh", "-c", command, wrapper=["bash", "-c", script, "-"]).returncode == 0


@pytest.mark.parametrize("is_descendant", [False, True])
def test_a_sender_that_has_ended_is_still_known(kymo, start, is_descendant):
    script = 'trap "echo command; exit" USR1; echo $PPID; read line; $line; echo sent; while :; do sleep .02; done'
    parent = ["bash", "-c", 'trap "echo parent; exit" USR1; "$@" <&0 & wait', "-", kymo.program, "run", *QUIET]
    process, kymo_pid = start("sh", "-c", script, prefix=parent)
    # kymo looks at the signal only after its sender is gone.
    os.kill(kymo_pid, signal.SIGSTOP)
    wait_until(lambda: state(kymo_pid) == "T")
    send = f"env kill -USR1 {kymo_pid}"
    print(send if is_descendant else "", file=process.stdin, flush=True)
    assert process.stdout.readline() == "sent\n"
    if not is_descendant:
        execute(send.split())
    os.kill(kymo_pid, signal.SIGCONT)
    assert process.stdout.readline() == ("parent\n" if is_descendant else "command\n")
    if is_descendant:
        os.kill(kymo_pid, signal.SIGTERM)


def test_the_last_signal_for_the_parent_is_not_lost(kymo):
    program = "kill USR1 => getppid; select undef, undef, undef, 0.004; kill USR2 => getppid"
    script = 'trap "echo one" USR1; trap "echo two" USR2; "$@"; true'
    result = kymo("run", *QUIET, "--", "perl", "-e", program, wrapper=["bash", "-c", script, "-"])
    assert sorted(result.stdout.split()) == ["one", "two"]


def test_a_signal_that_is_pending_at_the_start_stays_so(kymo):
    before = "sigprocmask SIG_BLOCK, POSIX::SigSet->new(SIGUSR1); kill USR1 => $$; exec @ARGV"
    result = kymo("run", *QUIET, "--", "grep", "ShdPnd", "/proc/self/status", wrapper=["perl", "-MPOSIX", "-e", before])
    assert int(result.stdout.split()[1], 16) == 1 << signal.SIGUSR1 - 1


def test_systemds_variables_name_the_command(kymo):
    wrapper = ["sh", "-c", 'LISTEN_PID=$$ WATCHDOG_PID=1 exec "$@"', "-"]
    result = kymo("run", *QUIET, "--", "sh", "-c", "echo $((LISTEN_PID - $$)) $WATCHDOG_PID", wrapper=wrapper)
    assert result.stdout == "0 1\n"


@pytest.mark.parametrize("wrapper", [[], ["setpriv", "--pdeathsig", "clear"]])
def test_killing_kymo_kills_the_command(kymo, start, wrapper):
    process, pid = start(*wrapper, "sh", "-c", "echo $$; exec sleep 1000")
    process.kill()
    wait_until(lambda: state(pid) == "Z")
    run = Run(kymo, kymo.folder / "run")
    wait_until(lambda: run.health()["complete"])
    assert run.health()["processes"] == 1


@pytest.mark.parametrize("name", ["STOP", "TSTP", "TTIN"])
@pytest.mark.parametrize("continued", ["kymo", "group", "command"])
def test_kymo_stops_and_continues_with_the_command(start, name, continued):
    process, pid = start("sh", "-c", f"echo $$; kill -{name} $$; echo on; read line; exit 5")
    assert os.WSTOPSIG(os.waitpid(process.pid, os.WUNTRACED)[1]) == signal.Signals[f"SIG{name}"]
    os.kill({"kymo": process.pid, "group": -process.pid, "command": pid}[continued], signal.SIGCONT)
    assert process.stdout.readline() == "on\n"
    process.communicate("\n")
    assert process.returncode == 5


OWN_GROUP = ["timeout", "1000"]


@pytest.mark.parametrize("continued", ["kymo", "command"])
def test_a_stopped_group_is_continued_through_one_process(start, continued):
    process, pid = start("sh", "-c", "echo $$; read line; exit 5")
    everyone = [process.pid, pid, witness_of(process.pid)]
    os.killpg(process.pid, signal.SIGSTOP)
    wait_until(lambda: {state(one) for one in everyone} == {"T"})
    os.kill(process.pid if continued == "kymo" else pid, signal.SIGCONT)
    process.communicate("\n", timeout=TIMEOUT_S)
    assert process.returncode == 5


def test_a_group_that_the_command_makes_is_stopped_and_killed_with_the_job(start):
    process, pid = start(*OWN_GROUP, "sh", "-c", "echo $$; exec sleep 1000")
    for number, expected in [(signal.SIGSTOP, "T"), (signal.SIGCONT, "S"), (signal.SIGKILL, "Z")]:
        os.killpg(process.pid, number)
        wait_until(lambda expected=expected: state(pid) == state(process.pid) == expected)


def test_killing_kymo_alone_spares_the_commands_group(start):
    process, pid = start(*OWN_GROUP, "sh", "-c", "echo $$; read line; echo alive")
    others = children(process.pid)
    guard = next(child for child in others if witness_of(process.pid) in children(child))
    process.kill()
    wait_until(lambda: state(guard) == "Z")
    assert state(pid) != "Z"
    assert process.communicate("\n")[0] == "alive\n"


@pytest.mark.parametrize("receivers", ["group", "each process"])
def test_a_command_in_its_own_group_gets_a_signal_once(kymo, start, build, receivers):
    own = ["perl", "-e", "setpgrp; exec @ARGV", build("reports_signals.c")]
    process, _ = start(*own, prefix=[kymo.program, "run", *QUIET, "-f", "0"])
    everyone = [witness_of(process.pid), *children(process.pid), process.pid]
    for pid in [-process.pid] if receivers == "group" else everyone:
        os.kill(pid, signal.SIGRTMIN + 1)
    os.kill(process.pid, signal.SIGRTMIN + 2)
    assert [int(process.stdout.readline().split()[0]) - signal.SIGRTMIN for _ in range(2)] == [1, 2]


def test_a_stopped_command_is_killed(start):
    process, pid = start("sh", "-c", "echo $$; kill -STOP $$")
    wait_until(lambda: state(process.pid) == "T")
    os.kill(pid, signal.SIGKILL)
    assert process.wait(TIMEOUT_S) == -signal.SIGKILL


class Terminal:
    """An interactive shell on a pseudo-terminal."""

    def __init__(self, folder):
        self.pid, self.fd = pty.fork()
        if not self.pid:
            os.chdir(folder)
            env = {**os.environ, "PS1": "ready: ", "TERM": "xterm", "HISTFILE": "", "NODE_REPL_HISTORY": ""}
            os.execvpe("bash", ["bash", "--norc", "-i"], env)
        self.shown = b""

    def type(self, keys, awaited):
        os.write(self.fd, keys.encode())
        while not (found := re.search(awaited.encode(), self.shown, re.DOTALL)):
            assert select.select([self.fd], [], [], TIMEOUT_S)[0], self.shown
            self.shown += os.read(self.fd, 4096)
        self.shown = self.shown[found.end() :]


@pytest.fixture
def terminal(kymo):
    opened = Terminal(kymo.folder)
    opened.type("", "ready: ")
    yield opened
    os.close(opened.fd)
    os.waitpid(opened.pid, 0)


def test_ctrl_z_in_a_program_that_reads_keys_itself(kymo, terminal):
    need("node")
    terminal.type(f"{kymo.program} run -q -- node\n", "Welcome.*> ")
    terminal.type("\x1a", "Stopped.*ready: ")
    terminal.type("fg\n", "node.*> ")
    terminal.type("process.exit(6 * 7)\r", "ready: ")
    terminal.type("echo status $?\n", "status 42")


def test_a_command_that_makes_its_own_group_keeps_the_terminal(kymo, terminal):
    (kymo.folder / "own.py").write_text(
        "import os, signal\nsignal.signal(2, signal.SIG_DFL)\nos.setpgid(0, 0)\n"
        "print('first', flush=True)\nif len(os.sys.argv) > 1: print(input().upper(), flush=True)\nsignal.pause()\n"
    )
    command = f"{kymo.program} run -q -- {sys.executable} own.py"
    terminal.type(f"{command}\n", "first")
    terminal.type("\x03", "ready: ")
    terminal.type(f"{command} read\n", "first")
    terminal.type("typed\n", "TYPED")
    terminal.type("\x03", "ready: ")
    terminal.type("echo status $?\n", "status 130")


@pytest.mark.parametrize(
    "command",
    [
        "timeout 100 sed 's/t/T/; q'",
        "timeout 100 sed 's/t/T/; q' | cat",
        "perl -e 'setpgrp; $SIG{TTIN} = q(IGNORE); print ucfirst <STDIN>'",
        "timeout 100 sh -c 'sleep .3; echo' | (read line; sed 's/t/T/; q' /dev/tty)",
    ],
)
def test_the_terminal_is_read_from_a_new_group(kymo, terminal, command):
    terminal.type(f"{kymo.program} run -q -- {command}\n", "\n")
    terminal.type("typed\n", "Typed.*ready: ")


def test_a_pipeline_shares_the_terminal_and_stops_as_one(kymo, terminal):
    first = "timeout 100 sh -c 'read line; echo $line; read line; echo $line; exec sleep 100'"
    second = "(read a; echo ${a^}; read b; read c </dev/tty; echo ${b^} ${c^}; cat)"
    terminal.type(f"{kymo.program} run -q -- {first} | {second}\n", "\n")
    terminal.type("one\n", "One")
    terminal.type("\x1a", "Stopped.*ready: ")
    terminal.type("fg\n", "timeout.*\n")
    terminal.type("two\nthree\n", "Two Three")
    terminal.type("\x03", "ready: ")


def test_a_shell_is_suspended_and_goes_on(kymo, terminal):
    terminal.type(f"PS1='inner''> ' {kymo.program} run -q -- bash --norc\n", "inner> ")
    terminal.type("suspend\n", "Stopped.*ready: ")
    terminal.type("fg\n", "inner> ")
    terminal.type("exit 42\n", "ready: ")
    terminal.type("echo status $?\n", "status 42")


def test_a_running_job_is_brought_to_the_foreground(kymo, terminal):
    program = "$| = 1; print qq(on\\n); select undef, undef, undef, .02 until -e q(go); print ucfirst <STDIN>"
    terminal.type(f"{kymo.program} run -q -- perl -e '{program}'\n", "on\r")
    terminal.type("\x1a", "Stopped.*ready: ")
    terminal.type("bg\n", "ready: ")
    terminal.type("fg\n", "perl.*\n")
    (kymo.folder / "go").touch()
    terminal.type("typed\n", "Typed.*ready: ")


@pytest.mark.parametrize("form", ["run", "rank", "causal", "omnitrace-run"])
def test_closed_descriptors_are_closed_for_their_peers(kymo, start, form):
    prefix = {
        "run": None,
        "rank": [kymo.program, "run", *QUIET, "--job", "one"],
        "causal": [kymo.program, "causal", *QUIET],
        "omnitrace-run": [kymo.program.parents[1] / "libexec/kymo/omnitrace/omnitrace-run"],
    }[form]
    ours, theirs = os.pipe()
    script = f"echo $$; exec <&- >&- {theirs}>&-; exec sleep 1000"
    process, _ = start("bash", "-c", script, prefix=prefix, pass_fds=[theirs])
    os.close(theirs)
    assert ends(ours)
    assert ends(process.stdout.fileno())
    watch = select.poll()
    watch.register(process.stdin, select.POLLERR)
    assert watch.poll(TIMEOUT_S * 1000)
    assert process.poll() is None
    os.close(ours)


def test_repeated_runs_all_get_the_descriptors(kymo):
    assert kymo("causal", *QUIET, "--runs", "3", "--", "echo", "ran").stdout == "ran\n" * 3


def test_omnitrace_keeps_standard_output_where_it_needs_it(omni, build):
    assert omni("causal", "-n", "2", "-F", "a", "b", "--", "echo", "ran").stdout == "ran\n" * 4
    env = {"OMNITRACE_COUT_OUTPUT": "on"}
    assert "outer" in omni("run", "-P", "--", build("regions.c"), env=env).stdout


def test_a_lock_from_before_the_exec_is_kept(kymo, start):
    script = (
        "import fcntl, os, sys; fd = os.open('lock', os.O_RDWR | os.O_CREAT); os.set_inheritable(fd, True); "
        "fcntl.lockf(fd, fcntl.LOCK_EX); os.execv(sys.argv[1], sys.argv[1:])"
    )
    prefix = [sys.executable, "-c", script, kymo.program, "run", *QUIET]
    process, _ = start("sh", "-c", "echo $$; exec sleep 1000 >&-", prefix=prefix)
    assert ends(process.stdout.fileno())
    with open(kymo.folder / "lock", "w") as lock, pytest.raises(BlockingIOError):
        fcntl.lockf(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)


@pytest.fixture
def held_report(kymo, start):
    """Gives kymo and its reporting process, which waits to open a named pipe."""
    (kymo.folder / "run").mkdir()
    pipe = kymo.folder / "run" / "trace.pftrace"
    os.mkfifo(pipe)
    process, _ = start("sh", "-c", "echo $$; read line; exit 5", prefix=[kymo.program, "run", "-o", "run"])
    wait_until(lambda: len(children(process.pid)) == 3)
    before = set(children(process.pid))
    process.stdin.close()
    wait_until(lambda: set(children(process.pid)) - before)
    yield process, (set(children(process.pid)) - before).pop()
    # The recorder takes over the exports, and would wait at the pipe for ever.
    both_ends = os.open(pipe, os.O_RDWR)
    pipe.unlink()
    os.close(both_ends)


def test_a_report_that_is_killed_keeps_the_status(kymo, held_report):
    process, reporter = held_report
    os.kill(reporter, signal.SIGKILL)
    assert "the summary and exports failed (Killed); the capture is kept" in process.stderr.read()
    assert process.wait() == 5
    wait_until(lambda: Run(kymo, kymo.folder / "run").health()["complete"])


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_an_interrupted_report_keeps_the_status(held_report, number):
    process, _ = held_report
    os.killpg(process.pid, signal.SIGUSR1)
    os.killpg(process.pid, number)
    assert process.wait(TIMEOUT_S) == 5


@pytest.mark.parametrize("trouble", ["2>/dev/full", "2>&-", "2>big", "ulimit -f 0", "ulimit -f 40", "ulimit -d 12000"])
def test_limits_keep_the_status(kymo, trouble):
    if trouble.startswith("ulimit -d") and b"__asan_init" in kymo.program.read_bytes():
        pytest.skip("a sanitized kymo cannot start in so little memory")
    script = {"2>big": 'ulimit -f 0; exec "$@" 2>big'}.get(trouble) or (
        f'exec "$@" {trouble}' if trouble.startswith("2>") else f'{trouble}; exec "$@"'
    )
    result = kymo("run", "--", "sh", "-c", "exit 5", wrapper=["bash", "-c", script, "-"], env={"KYMO_NO_SUCH": "1"})
    assert result.returncode == 5, result.stderr


@pytest.mark.parametrize("is_read", [False, True])
def test_a_pipe_for_messages_that_is_broken_or_full_keeps_the_status(kymo, is_read):
    ours, theirs = os.pipe()
    os.set_blocking(theirs, False)
    with contextlib.suppress(BlockingIOError):
        while os.write(theirs, bytes(4096)):
            pass
    os.set_blocking(theirs, True)
    if not is_read:
        os.close(ours)
    env = {**os.environ, **({} if is_read else {"KYMO_NO_SUCH": "1"})}
    command = [kymo.program, "run", "--", "sh", "-c", "exit 5"]
    assert subprocess.run(command, stderr=theirs, cwd=kymo.folder, env=env, timeout=TIMEOUT_S).returncode == 5
    os.close(theirs)
    if is_read:
        with open(ours, "rb") as pipe:
            assert b"wrote:" in pipe.read()


def test_a_folder_that_cannot_be_written_moves_the_run(kymo):
    def run_in_proc(temporary):
        command = [kymo.program, "run", "-q", "--", "sh", "-c", "echo ran; exit 3"]
        result = execute(command, cwd="/proc", env={"TMPDIR": str(temporary)})
        assert (result.returncode, result.stdout) == (3, "ran\n")
        return result.stderr

    said = run_in_proc(kymo.folder)
    (folder,) = kymo.folder.glob("kymo-*")
    assert f"this run goes to {folder}\n" in said
    assert Run(kymo, folder).health()["complete"]
    assert "the command runs, but is not recorded: cannot create kymo-output" in run_in_proc("/proc")


@pytest.mark.parametrize("flags", [[], ["--summary-only"]])
def test_an_empty_folder_stays_empty_for_the_command(kymo, flags):
    need("git")
    execute(["git", "init", "-q", kymo.folder / "origin"])
    clone = kymo.folder / "clone"
    clone.mkdir()
    result = execute([kymo.program, "run", *flags, "--", "git", "clone", "../origin", "."], cwd=clone)
    assert result.returncode == 0, result.stderr
    (folder,) = clone.glob("kymo-output/git-*")
    health = Run(kymo, folder).health()
    assert health["complete"] and "removed" not in (health["notes"] or "")
    assert execute(["git", "status", "--short"], cwd=clone).stdout == ""


def test_the_folder_is_made_once_the_command_has_begun_to_write(kymo, start):
    start("sh", "-c", "touch first; echo $$; read line", prefix=[kymo.program, "run", "-q"])
    wait_until(lambda: list(kymo.folder.glob("kymo-output/*/*.kymo")))


def test_a_capture_without_a_folder_outlasts_the_recorder(kymo, start):
    process, pid = start("sh", "-c", "echo $$; read line", prefix=[kymo.program, "run", "-q"])
    (recorder,) = [child for child in children(process.pid) if child != pid and not children(child)]
    os.kill(recorder, signal.SIGKILL)
    assert "the recorder died" in process.communicate("\n")[1]
    assert [path.stat().st_size > 0 for path in kymo.folder.glob("kymo-output/*/*.kymo")] == [True]
