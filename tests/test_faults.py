"""Whatever happens to kymo, the program goes on, and what was written opens."""

import os
import random
import re
import shutil
import signal
import struct
from pathlib import Path

import pytest
from harness import assert_refused, need, wait_until

UNDISTURBED = "wrong 0, interrupted 0\n"


def recorder_of(launcher):
    """Of the launcher's children, the one that leads a session and has the control page."""
    children = Path(f"/proc/{launcher.pid}/task/{launcher.pid}/children").read_text().split()
    leaders = [int(child) for child in children if os.getsid(int(child)) == int(child)]
    return next((pid for pid in leaders if "kymo-control" in Path(f"/proc/{pid}/maps").read_text()), None)


def user_ticks(pid):
    return int(Path(f"/proc/{pid}/stat").read_text().rsplit(")", 1)[1].split()[11])


def start_server(kymo, build, *flags):
    run = kymo.next_run()
    process = kymo.start("run", "-o", run.folder, "--export", "none", *flags, "--", build("server.c"))
    server_pid = int(process.stdout.readline())
    wait_until(lambda: run.capture.stat().st_size > 1000 and "serve_request" in run.functions().names())
    return run, process, server_pid


@pytest.mark.parametrize("number, note", [(signal.SIGKILL, "cut short"), (signal.SIGTERM, "told to terminate")])
def test_recorder_is_killed(kymo, build, number, note):
    run, process, _ = start_server(kymo, build, "--instrument", "--overhead", "off", "-R", "serve_request")
    os.kill(recorder_of(process), number)
    output, errors = process.communicate()
    assert (process.returncode, output) == (0, UNDISTURBED)
    assert note in errors
    assert run.functions().calls()["serve_request"] > 0


def test_stopped_recorder_costs_events_and_says_so(kymo, build):
    run, process, server_pid = start_server(kymo, build, "--instrument", "--overhead", "off", "--summary-only")
    recorder = recorder_of(process)
    os.kill(recorder, signal.SIGSTOP)
    # That is far more work than its buffers hold.
    enough = user_ticks(server_pid) + 30
    wait_until(lambda: user_ticks(server_pid) > enough)
    process.stdin.close()
    assert process.stdout.readline() == UNDISTURBED
    os.kill(recorder, signal.SIGCONT)
    assert "events were lost" in process.stderr.read()
    assert process.wait() == 0
    assert run.health()["lost_events"] > 0


def test_program_is_killed(kymo, build):
    run, process, server_pid = start_server(kymo, build)
    os.kill(server_pid, signal.SIGKILL)
    process.communicate()
    assert process.returncode == -signal.SIGKILL
    assert run.health()["complete"]


def test_no_room_for_the_capture(kymo, build):
    run = kymo.trace(build("calls.c"), 20_000_000, wrapper=["prlimit", "--fsize=3500000"])
    assert run.result.stdout == "610\n"
    assert "recording stopped early" in run.result.stderr
    assert 0 < run.functions().calls()["tiny"] < 20_000_000


@pytest.mark.parametrize("seed", range(6))
def test_program_scribbles_on_the_buffers(kymo, build, seed):
    run = kymo.next_run()
    result = kymo("run", "-o", run.folder, "--instrument", "--", build("scribbler.c"), seed)
    assert (result.returncode, result.stdout) == (0, "0 59400\n")
    assert run.health()["complete"]
    assert "the program wrote into kymo's buffers" in result.stderr
    assert all(row["other_calls"] <= 600 and not row["reads"] for row in run.view("files") if row["path"] == "/")


def test_earlier_run_is_kept(kymo):
    run = kymo.record("true")
    before = run.capture.read_bytes()
    assert_refused(kymo("run", "-o", run.folder, "--", "touch", "ran"), 2, "already holds a run")
    assert_refused(kymo("export", run.folder, "--format", "perfetto", "-o", run.capture), 2, "capture itself")
    assert run.capture.read_bytes() == before
    assert not (kymo.folder / "ran").exists()


def test_unwritable_places(kymo):
    assert_refused(kymo("run", "-o", "/proc/no/room", "--", "true"), 1, "/proc/no/room")
    assert_refused(kymo("export", kymo.record("true").folder, "--format", "perfetto", "-o", "/dev/full"), 1, "space")


def test_files_that_are_no_captures(kymo):
    assert_refused(kymo("report"), 1, "no run")
    assert_refused(kymo("report", "absent"), 1, "absent")
    assert_refused(kymo("report", kymo.program), 1, "not a kymo capture")
    capture = kymo.record("true").capture
    content = capture.read_bytes()
    capture.write_bytes(content[:8] + struct.pack("<I", 999) + content[12:])
    assert_refused(kymo("report", capture), 1, "newer version")


def test_cut_and_damaged_captures_open_and_say_so(kymo, build):
    run = kymo.trace(build("calls.c"), 400_000)
    content, chance = run.capture.read_bytes(), random.Random(1)
    for _ in range(15):
        place = chance.randrange(76, len(content))  # behind the root, which a reader can do without
        for changed in (content[:place], content[:place] + bytes([content[place] ^ 0x10]) + content[place + 1 :]):
            run.capture.write_bytes(changed)
            notes = run.health()["notes"]
            assert "damaged" in notes or "cut short" in notes


def test_capture_opens_without_the_binaries(kymo, build):
    copy = kymo.folder / "copy"
    copy.write_bytes(build("stacks.c").read_bytes())
    copy.chmod(0o755)
    run = kymo.record("sh", "-c", "./copy signal; rm copy")
    assert "stacks.c" in run.functions().named("in_handler")["file"]


def test_everything_is_killed(kymo, build):
    run, process, server_pid = start_server(kymo, build)
    samples, size = run.health()["samples"], run.capture.stat().st_size
    # Unasked, the recorder writes twice a second.
    wait_until(lambda: run.capture.stat().st_size > size + 2000)
    for pid in (recorder_of(process), process.pid, server_pid):
        os.kill(pid, signal.SIGKILL)
    process.communicate()
    health = run.health()
    assert "cut short" in health["notes"]
    assert health["samples"] > samples


def with_small_disk(place, size, filled=False):
    need("unshare")
    fill = f"cat /dev/zero > {place}/filling 2> /dev/null; " if filled else ""
    script = f'mount -t tmpfs -o size={size} none {place} || exit 99; {fill}"$@"'
    return ["unshare", "--mount", *(["--map-root-user"] if os.getuid() else []), "sh", "-c", script, "-"]


def trace_on_small_disk(kymo, build, *flags):
    (kymo.folder / "disk").mkdir()
    flags = ["-o", "disk/run", "--instrument", "--overhead", "off", *flags]
    result = kymo("run", *flags, "--", build("calls.c"), 10_000_000, wrapper=with_small_disk("disk", "300k"))
    assert (result.returncode, result.stdout) == (0, "610\n")
    return result.stderr


def test_full_disk(kymo, build):
    messages = trace_on_small_disk(kymo, build, "--detail-budget", "off")
    assert re.search("recording stopped early.*No space", messages)
    assert "cut short" in messages


def test_the_detail_budget_spares_a_small_disk(kymo, build):
    messages = trace_on_small_disk(kymo, build, "--export", "none")
    assert "stopped early" not in messages
    assert "10,000,000" in messages


def test_full_shared_memory_folder(kymo, build):
    run = kymo.trace(build("calls.c"), wrapper=with_small_disk("/dev/shm", "4k", filled=True))
    assert (run.result.stdout, run.functions().calls()["tiny"]) == ("610\n", 1000)


def test_output_folder_is_removed(kymo, build):
    run, process, _ = start_server(kymo, build)
    shutil.rmtree(run.folder)
    output, errors = process.communicate()
    assert (process.returncode, output) == (0, UNDISTURBED)
    assert "was removed during the run, and has been written again" in errors
    assert "serve_request" in run.functions().names()


@pytest.mark.parametrize("change", ["rm copy", "cp /bin/true new && mv new copy"])
def test_binary_changes_while_it_runs(kymo, build, change):
    shutil.copy(build("shares.c"), kymo.folder / "copy")
    script = f"./copy & until [ /proc/$!/exe -ef copy ]; do :; done; {change}; wait $! && ./copy"
    run = kymo.trace("sh", "-c", script, status=None)
    assert run.result.returncode == (127 if change == "rm copy" else 0)
    assert run.functions().calls()["sixty"] == 1
    assert run.functions().named("ten")["samples"]
