"""Under seccomp the program runs as it does alone, and a note says what could not be recorded."""

import re

import pytest
from harness import Run, execute, need

READ, WRITE, SIGPROCMASK, SIGRETURN, MADVISE, SOCKET, EXIT, GETRUSAGE = 0, 1, 14, 15, 28, 41, 60, 98
FUTEX, TIMER_CREATE, CLOCK_GETTIME, EXIT_GROUP, PERF_EVENT_OPEN, PROCESS_VM_READV = 202, 222, 228, 231, 298, 310
LEAST = [WRITE, EXIT, EXIT_GROUP]
TRACED = ["--instrument", "--heap", "--metrics", "cpu,io,network", "-f", "2000"]


@pytest.fixture
def sandboxed(build):
    def command(entry, kind, calls, work, action="kill"):
        return [build("sandboxed.c"), entry, action, kind, ",".join(map(str, calls)), work]

    return command


def record_as_alone(kymo, command, flags=()):
    alone = execute(command, cwd=kymo.folder)
    assert (alone.returncode, alone.stdout.endswith("done\n")) == (0, True)
    run = kymo.record(*command, flags=flags)
    assert run.result.stdout == alone.stdout
    assert run.health()["complete"]
    return run


def samples_under(run, function):
    return sum(row["samples"] or 0 for row in run.functions() if row["name"].startswith(function))


def writes(run):
    return run.view("files", "--all").named("/dev/null", "path")["writes"]


@pytest.mark.parametrize("entry", ["prctl", "raw-prctl", "seccomp", "all-threads"])
@pytest.mark.parametrize("action", ["kill", "trap", "errno"])
def test_least_calls(kymo, sandboxed, entry, action):
    run = record_as_alone(kymo, sandboxed(entry, "allow", LEAST, "plain", action))
    assert re.search("seccomp filter .* Missing inside that sandbox: samples;", run.health()["notes"])
    assert run.functions().calls(with_io=True)["write"] == 1001


def test_every_call_is_traced_without_system_calls(kymo, sandboxed):
    run = record_as_alone(kymo, sandboxed("prctl", "allow", LEAST, "plain"), ["--instrument", "--overhead", "off"])
    assert sum(calls for name, calls in run.functions().calls().items() if name.startswith("compute")) == 1001
    assert run.health()["lost_events"] == 0


@pytest.mark.parametrize("more", [[], [CLOCK_GETTIME, SIGPROCMASK]], ids=["no clock", "clock"])
def test_samples_go_on_where_a_handler_may_return(kymo, sandboxed, more):
    run = record_as_alone(kymo, sandboxed("prctl", "allow", [*LEAST, SIGRETURN, *more], "plain"))
    assert samples_under(run, "work_inside") >= 3
    assert "samples" not in run.health()["notes"]


@pytest.mark.parametrize("flags", [[], TRACED], ids=["defaults", "traced"])
def test_strict_mode(kymo, sandboxed, flags):
    run = record_as_alone(kymo, sandboxed("strict", "allow", LEAST, "plain"), flags)
    assert "strict mode" in run.health()["notes"]


@pytest.mark.parametrize("entry", ["strict", "prctl"])
def test_other_threads_are_still_recorded(kymo, sandboxed, entry):
    run = record_as_alone(kymo, sandboxed(entry, "allow", LEAST, "in-one-thread"))
    assert samples_under(run, "work_beside") >= 3


def test_filter_for_threads_that_are_busy_in_the_agent(kymo, sandboxed):
    for _ in range(3):
        record_as_alone(kymo, sandboxed("all-threads", "allow", LEAST, "beside-a-thread"), TRACED)


def test_program_that_catches_its_own_system_calls(kymo, sandboxed):
    record_as_alone(kymo, sandboxed("dispatch", "allow", LEAST, "plain"))


def test_rejected_filter_forbids_nothing(kymo, sandboxed):
    run = record_as_alone(kymo, sandboxed("refused", "allow", LEAST, "plain"))
    assert samples_under(run, "work_inside") >= 3


@pytest.mark.parametrize("flags", [[], TRACED], ids=["defaults", "traced"])
def test_exactly_the_calls_that_it_makes_alone(kymo, sandboxed, flags):
    need("strace")
    traced = execute(["strace", "-fn", *sandboxed("none", "allow", LEAST, "everything")], cwd=kymo.folder)
    calls = {FUTEX, *map(int, re.findall(r"\[ *(\d+)\] \w+\(", traced.stderr))}
    notes = record_as_alone(kymo, sandboxed("seccomp", "allow", calls, "everything"), flags).health()["notes"]
    assert "children" in notes
    assert "/bin/echo ran with process metrics only: its seccomp filter" in notes or "could not reach" in notes


def test_filter_that_forbids_nothing_of_kymo(kymo, sandboxed):
    reboot = 169
    run = record_as_alone(kymo, sandboxed("seccomp", "deny", [reboot], "everything"))
    assert "seccomp" not in run.health()["notes"]
    assert writes(run) == 3000


@pytest.mark.parametrize("call", [TIMER_CREATE, PERF_EVENT_OPEN, PROCESS_VM_READV, GETRUSAGE])
@pytest.mark.parametrize("place", ["around kymo", "inside kymo"])
def test_filter_from_before_the_program(kymo, sandboxed, call, place):
    wrapper, program = sandboxed("prctl", "deny", [call], "command"), sandboxed("none", "deny", [0], "everything")
    outside, inside = (wrapper, []) if place == "around kymo" else ([], wrapper)
    run = kymo.record(*inside, *program, wrapper=outside, flags=["-f", "2000" if call == PERF_EVENT_OPEN else "200"])
    assert run.result.stdout == execute(program, cwd=kymo.folder).stdout
    assert writes(run) == 3000
    assert bool(samples_under(run, "work_inside")) == (call != TIMER_CREATE)
    assert ("samples of new threads" in run.health()["notes"]) == (call == TIMER_CREATE)


@pytest.mark.parametrize("call", [SOCKET, MADVISE])
def test_program_that_the_agent_cannot_start_in(kymo, sandboxed, call):
    run = kymo.record(*sandboxed("prctl", "deny", [call], "command"), "echo", "ran")
    assert run.result.stdout == "ran\n"
    assert "ran with process metrics only: its seccomp filter forbids" in run.health()["notes"]


@pytest.mark.parametrize("action", ["kill", "errno"])
def test_sandbox_that_kymo_cannot_work_in(kymo, sandboxed, action):
    wrapper = sandboxed("prctl", "deny", [SOCKET], "command", action)
    result = kymo("run", "--", "sh", "-c", "echo ran; exit 7", wrapper=wrapper)
    assert (result.returncode, result.stdout) == (7, "ran\n")
    assert "not recorded: a seccomp filter" in result.stderr


SPARED_CALLS = {"prctl": 157, "setpgid": 109, "signalfd4": 289}
NEEDED_CALLS = {"socketpair": 53, "setsid": 112, "kill": 62, "ppoll": 271, "eventfd2": 290, "futex": 202}


@pytest.mark.parametrize("name", [*SPARED_CALLS, *NEEDED_CALLS])
def test_filter_that_would_kill_kymos_own_processes(kymo, sandboxed, name):
    wrapper = sandboxed("prctl", "deny", [{**SPARED_CALLS, **NEEDED_CALLS}[name]], "command")
    result = kymo("run", "-o", "run", "--", "sh", "-c", "echo ran; exit 7", wrapper=wrapper)
    assert (result.returncode, result.stdout) == (7, "ran\n")
    if name in NEEDED_CALLS:
        assert f"not recorded: a seccomp filter forbids {name}\n" in result.stderr
    else:
        assert "wrote:" in result.stderr
        assert Run(kymo, kymo.folder / "run").health()["complete"]


def test_rewritten_program_in_a_sandbox(kymo, sandboxed):
    program, *arguments = sandboxed("none", "deny", [0], "plain")
    wrapper = sandboxed("prctl", "deny", [TIMER_CREATE, PROCESS_VM_READV], "command")
    result = execute([*wrapper, kymo.rewrite(program), *arguments], cwd=kymo.folder)
    assert (result.returncode, result.stdout) == (0, "done\n")
    assert "work_inside" in result.stderr
