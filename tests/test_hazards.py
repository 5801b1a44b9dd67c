"""Programs that use the machine in unusual ways behave as they do alone."""

import struct
import subprocess
import sys

import pytest
from harness import MS, execute, lacking, need

LOADER = "/lib64/ld-linux-x86-64.so.2"
PT_LOAD, PF_X, PF_W, PF_R = 1, 1, 2, 4


@pytest.mark.parametrize("flags", [[], ["--instrument", "--overhead", "off"]], ids=["defaults", "traced"])
@pytest.mark.parametrize("kind", ["process", "thread", "files"])
def test_children_on_the_same_tls(kymo, build, kind, flags):
    run = kymo.record(build("shares_tls.c"), kind, flags=flags)
    assert run.result.stdout == "failed 0, blocked 0\n"
    files = run.view("files", "--all")
    assert files.named("/dev/null", "path")["writes"] == 200000
    assert "/dev/zero" not in files.names("path")
    assert "clone(CLONE_VM)" in run.health()["notes"]
    assert not flags or run.functions().calls()["write_much"] == 2


@pytest.mark.parametrize("flags", [[], ["--instrument", "-f", "5000"]], ids=["defaults", "traced"])
def test_handlers_run_on_the_stack_that_they_would_alone(kymo, build, flags):
    program = build("handler_stacks.c")
    alone = execute([program]).stdout
    assert "the alternate" in alone
    assert "another" not in alone
    run = kymo.record(program, flags=flags)
    assert run.result.stdout == alone
    assert any(path[-1] == "handle" and "take_signals" in path for path in run.paths())


@pytest.mark.parametrize("case", ["freed-stack", "jump-out", "raw-mask"])
def test_samples_leave_no_trace(kymo, build, case):
    run = kymo.record(build("signal_state.c", "-D_FORTIFY_SOURCE=2"), case)
    assert run.result.stdout == "undisturbed\n"
    assert run.functions().named("work")["samples"] >= 5


def with_writable_code_segment(program, copy):
    image = bytearray(program.read_bytes())
    first, count = struct.unpack_from("<Q", image, 32)[0], struct.unpack_from("<H", image, 56)[0]
    for place in range(first, first + 56 * count, 56):
        if struct.unpack_from("<II", image, place) == (PT_LOAD, PF_R | PF_X):
            image[place + 4] |= PF_W
    copy.write_bytes(image)
    copy.chmod(0o755)
    return copy


@pytest.mark.parametrize("way", ["mprotect", "raw", "segment"])
def test_writable_text_when_probes_are_taken_out(kymo, build, way):
    program = build("own_text.c")
    if way == "segment":
        program = with_writable_code_segment(program, kymo.folder / "own_text")
    run = kymo.record(program, way, flags=["--instrument"])
    assert run.result.stdout == "2\n3\n"
    assert run.functions().named("busy")["partial"]


def test_writable_text_when_attaching(kymo, build):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen([build("own_text.c"), "mprotect"], **pipes) as program:
        assert program.stdout.readline() == "2\n"
        for _ in range(2):
            result = kymo("attach", program.pid, "--instrument", "--duration", "0.05", "--export", "none")
            assert result.returncode == 0, result.stderr
        assert program.communicate("\n")[0] == "3\n"


@pytest.mark.parametrize(
    "command",
    ["ldd /bin/ls", "LD_TRACE_LOADED_OBJECTS=1 /bin/ls", f"{LOADER} --library-path /lib --list /bin/ls"],
)
def test_lists_of_libraries(kymo, command):
    command = ["sh", "-c", f"{command} | cut -d '(' -f 1"]
    run = kymo.record(*command)
    assert "libc.so" in run.result.stdout
    assert run.result.stdout == execute(command).stdout
    assert "metrics only" not in run.health()["notes"]


def test_loader_as_the_command(kymo):
    assert "kymo" not in kymo.record(LOADER, "--list", "/bin/ls").result.stdout


@pytest.mark.alone
def test_work_between_the_ticks_is_sampled(kymo, build):
    if kymo("run", "--sampling-trigger", "perf", "--export", "none", "--", "true").stderr.count("perf_event_open"):
        lacking("perf_event_open")
    assert kymo.record(build("between_ticks.c")).functions().named("burst")["cpu_ns"] >= 150 * MS


def test_peak_memory_is_not_inherited(kymo):
    script = "import subprocess; held = b'x' * (200 << 20); subprocess.run('true')"
    processes = kymo.record(sys.executable, "-c", script).view("processes")
    assert processes.named("true")["peak_bytes"] < 20 << 20 < 200 << 20 < max(row["peak_bytes"] for row in processes)


def test_small_program_at_an_unusual_address(kymo, build):
    need("ld.lld")
    run = kymo.record(build("signal_state.c", "-no-pie", "-fuse-ld=lld"), "freed-stack")
    assert run.functions().named("work")["samples"] >= 5
