"""The command cannot tell that kymo runs it."""

import os
import signal

import pytest
from harness import MS, assert_refused, execute, need, wait_until


def test_input_output_and_status(kymo):
    run = kymo.record("sh", "-c", "cat; echo said >&2; exit 7", flags=["-q"], input="typed", status=7)
    assert (run.result.stdout, run.result.stderr) == ("typed", "said\n")


def test_death_by_signal(kymo):
    assert kymo.record("sh", "-c", "kill -SEGV $$", status=-signal.SIGSEGV).health()["complete"]


@pytest.mark.parametrize("env", [{}, {"LD_PRELOAD": "libm.so.6"}])
def test_environment_descriptors_and_signals_are_unchanged(kymo, env):
    script = "env; sh -c env; ls /proc/self/fd; grep -E 'SigBlk|SigIgn' /proc/self/status"
    assert (
        kymo.record("sh", "-c", script, env=env).result.stdout
        == execute(["sh", "-c", script], env=env, cwd=kymo.folder).stdout
    )


def test_closed_standard_descriptors_stay_closed(kymo):
    run = kymo.record("sh", "-c", "test ! -e /proc/$$/fd/2", wrapper=["sh", "-c", 'exec "$@" 2>&- <&-', "sh"])
    assert run.health()["complete"]


def test_descendants_are_recorded_after_the_command_returns(kymo, build):
    os.mkfifo(kymo.folder / "gate")
    regions = build("regions.c")
    script = f"({regions}; cat gate; {regions}) >/dev/null 2>&1 &"
    run = kymo.record("sh", "-c", script, flags=["--export", "perfetto"])
    assert "still being recorded" in run.result.stderr
    with open(kymo.folder / "gate", "w"):
        assert run.functions().calls()["step"] == 30
        first_export = (run.folder / "trace.pftrace").stat().st_ino
    wait_until(lambda: run.health()["complete"])
    assert run.functions().calls()["step"] == 60
    wait_until(lambda: (run.folder / "trace.pftrace").stat().st_ino != first_export)


def test_children_can_be_left_out(kymo, build):
    run = kymo.record("sh", "-c", f"{build('regions.c')}; true", flags=["--no-children"])
    assert run.result.stdout == "0\n"
    assert run.health()["processes"] == 1


def test_script_without_an_interpreter_line(kymo, build):
    script = kymo.folder / "script"
    script.write_text(f"{build('regions.c')}\n")
    script.chmod(0o755)
    assert kymo.record(script).functions().calls()["step"] == 30


@pytest.mark.parametrize("as_child", [False, True])
@pytest.mark.parametrize("compiler, flags, reason", [("gcc", ("-static",), "statically"), ("musl-gcc", (), "musl")])
def test_programs_that_cannot_load_the_agent(kymo, build, compiler, flags, reason, as_child):
    need(compiler)
    program = build("stacks.c", *flags, compiler=compiler)
    run = kymo.record(*(["sh", "-c", f"{program} vdso; true"] if as_child else [program, "vdso"]))
    assert reason in run.result.stderr
    assert run.view("processes").named("stacks")["cpu_ns"] >= 100 * MS


def test_sanitized_program(kymo, build):
    assert kymo.trace(build("calls.c", "-fsanitize=address")).functions().calls()["tiny"] == 1000


def test_bare_preload_starts_its_own_recorder(kymo, build, build_folder):
    run = kymo.next_run()
    env = {"LD_PRELOAD": str(build_folder / "lib/kymo/libkymo.so"), "KYMO_OUTPUT": str(run.folder)}
    result = execute([build("regions.c")], env=env)
    assert "outer" in result.stderr
    assert (run.folder / "trace.pftrace").exists()
    assert run.functions().calls()["step"] == 30


def test_commands_that_cannot_run(kymo, build):
    assert_refused(kymo("run", "--", "no-such-command"), 127, "no-such-command", "not found")
    assert_refused(kymo("run", "--", "./absent"), 127, "./absent")
    assert_refused(kymo("run", "--", kymo.folder), 126, "folder")
    assert_refused(kymo("run"), 2, "command")
    program = kymo.folder / "program"
    program.write_bytes(build("calls.c").read_bytes()[:3000])
    assert_refused(kymo("run", "--", program), 126, "not executable")
    program.chmod(0o755)
    assert_refused(kymo("run", "--", program), 126, "cut short")
    program.write_text("#!/no/such/shell\n")
    assert_refused(kymo("run", "--", program), 127, "interpreter")
    assert not (kymo.folder / "kymo-output").exists()
