"""Reports from epochs: ranges, runs without detail, captures that are cut short, and the work shared among ranks."""

import json
import os
import resource
import struct

import pytest
from harness import MS, Run, execute
from timeline import S, Timeline, libc
from timeline.solver import solver

MB = 1 << 20
HOUR_S, WEEK_S = 3600, 7 * 24 * 3600
CHUNK_EVENTS = 2


def solved(run, *options):
    row = run.functions(*options).named("solve")
    return row["calls"], row["total_ns"]


def chunks(content):
    """Each one's kind, and where its content begins and ends."""
    at = 12
    while at < len(content):
        kind, packed_bytes = struct.unpack_from("<I20xI", content, at)
        yield kind, at + 40, at + 40 + packed_bytes
        at += 40 + packed_bytes


def test_a_range_is_exact_and_reads_only_the_events_at_its_ends(kymo, generate):
    run = generate(solver(1, 2, 600, 500))
    window = ("--from", "100.1", "--to", "499.6")
    # The calls at the ends are cut to 150 and 100 ms.
    expected = (2 * 800, 2 * (798 * 250 + 150 + 100) * MS)
    assert solved(run, *window) == expected
    content = bytearray(run.capture.read_bytes())
    events = [start for kind, start, _ in chunks(content) if kind == CHUNK_EVENTS]
    for start in events[len(events) // 4 : len(events) * 3 // 4]:
        content[start] ^= 0xFF
    run.capture.write_bytes(content)
    assert solved(run, *window) == expected
    assert solved(run) == (2400, 600 * S)
    assert kymo("report", run.folder, "--view", "functions").stderr == ""
    assert run.health()["damaged_chunks"] == len(events) * 3 // 4 - len(events) // 4


def test_the_steps_of_a_range_are_read_near_it(kymo, generate):
    timeline = Timeline()
    main = timeline.process().main
    for step in range(200):
        with main.region("batch"):
            main.work(500 * MS, "descend")
            if step == 105:
                main.work(2 * S, "evaluate")
    run = generate(timeline)
    content = bytearray(run.capture.read_bytes())
    events = [start for kind, start, _ in chunks(content) if kind == CHUNK_EVENTS]
    for start in events[: len(events) // 4] + events[len(events) * 3 // 4 :]:
        content[start] ^= 0xFF
    run.capture.write_bytes(content)
    window = ("--from", "49.9", "--to", "57.1")
    steps = [(row["duration_ns"] / MS, row["cause"]) for row in run.view("steps", *window)]
    assert steps == [(500, None)] * 5 + [(2500, "evaluate")] + [(500, None)] * 4


def test_a_range_says_that_calls_without_slices_are_estimated(kymo, generate):
    timeline = Timeline()
    main = timeline.process().main
    main.process.unsliced(libc("write", source="io"), 1000, 6 * MS)
    main.work(20 * S, "work")
    run = generate(timeline)
    assert "their totals are exact" in kymo("report", run.folder).stdout
    assert "in this time range is estimated" in kymo("report", run.folder, "--from", "0.5").stdout


def test_a_range_without_detail_says_what_it_covers(kymo, generate):
    run = generate(solver(1, 2, 600, 500), summary_only=True)
    window = ("--from", "301", "--to", "401")
    assert solved(run, *window) == (448, 112 * S)
    said = kymo("report", run.folder, "--view", "functions", *window).stdout
    assert "--from 301 --to 401, widened to --from 296 --to 408 for lack of detail" in said


def test_damaged_totals_are_made_again_from_the_events(generate):
    run = generate(solver(1, 2, 5, 500))
    content = bytearray(run.capture.read_bytes())
    content[next(start for kind, start, _ in chunks(content) if kind == 5)] ^= 0xFF
    run.capture.write_bytes(content)
    assert solved(run) == (20, 5 * S)
    assert "damaged" in run.health()["notes"]


@pytest.mark.parametrize("summary_only", [False, True])
def test_a_capture_that_is_cut_short_has_all_before_the_cut(generate, summary_only):
    run = generate(solver(1, 2, 600, 500), summary_only=summary_only)
    content = run.capture.read_bytes()
    run.capture.write_bytes(content[: len(content) * 9 // 10])
    assert "cut short" in run.health()["notes"]
    assert solved(run, "--from", "64", "--to", "191.9") == (512, 128 * S)
    assert 1200 < solved(run)[0] < 2400


def test_a_range_narrows_totals_that_have_no_events(generate):
    timeline = Timeline()
    main = timeline.process().main
    with timeline.repeat(100, every=1 * S):
        main.write("/data/out", 100 * MS, size=MB)
        main.work(900 * MS, "solve")
    run = generate(timeline)
    (row,) = run.view("files", "--from", "20", "--to", "45")
    assert (row["writes"], row["written_bytes"], "whole_run" in row) == (25, 25 * MB, False)
    assert run.view("files", "--from", "20", "--to", "45", "--thread", "app")[0]["whole_run"]


def on_ranks(kymo, count, *arguments, only=None):
    """A stand-in for srun."""
    step = {"SLURM_JOB_ID": "71", "SLURM_STEP_ID": "2", "SLURM_STEP_NUM_TASKS": str(count)}
    return [
        kymo.start(*arguments, env={**os.environ, **step, "SLURM_PROCID": str(rank)}) for rank in only or range(count)
    ]


def outputs(tasks):
    return [(*task.communicate(), task.returncode) for task in tasks]


def test_ranks_merge_as_a_tree(kymo, generate):
    run = generate(solver(25, 1, 2, 100))
    assert kymo("merge", run.folder, "-o", "alone.kymo").returncode == 0
    assert [status for *_, status in outputs(on_ranks(kymo, 18, "merge", run.folder, "-o", "shared.kymo"))] == [0] * 18
    assert (kymo.folder / "shared.kymo").read_bytes() == (kymo.folder / "alone.kymo").read_bytes()
    assert solved(Run(kymo, kymo.folder / "shared.kymo"), "--from", "1") == (250, 12500 * MS)
    sorted(run.folder.iterdir())[-1].write_text("no capture")
    first, *_ = outputs(on_ranks(kymo, 18, "merge", run.folder, "-o", "failed.kymo"))
    assert first[2] == 1 and "node00024.kymo is not a kymo capture" in first[1]
    assert sorted(path.name for path in kymo.folder.glob("*.kymo*")) == ["alone.kymo", "shared.kymo"]


@pytest.mark.parametrize("options", [[], ["--view", "tree", "--per", "process", "--from", "0.73", "--to", "2.2"]])
def test_ranks_share_a_report(kymo, generate, options):
    run = generate(solver(5, 2, 3, 100))
    first, *others = outputs(on_ranks(kymo, 3, "report", run.folder, *options))
    assert "solve" in first[0]
    assert first[0] == kymo("report", run.folder, *options).stdout
    assert [(printed, status) for printed, _, status in others] == [("", 0)] * 2
    assert len(list(run.folder.iterdir())) == 5


def test_a_report_under_mpirun(mpi, generate):
    run, kymo = generate(solver(4, 2, 3, 100)), mpi.kymo
    command = ("report", run.folder, "--view", "mpi", "--format", "json", "--from", "1.5")
    assert json.loads(kymo(*command, wrapper=mpi.launcher(2)).stdout) == json.loads(kymo(*command).stdout) != []


def test_only_the_first_rank_tells_of_a_mistake(kymo, generate):
    first, second = outputs(on_ranks(kymo, 2, "report", generate(solver(2, 1, 1, 100)).folder, "--rank", "x"))
    assert ("is not a list of ranks" in first[1], first[2], second) == (True, 2, ("", "", 0))


@pytest.mark.slow
def test_a_rank_that_reports_alone_does_all_the_work(kymo, generate):
    run = generate(solver(4, 1, 3, 100))
    tasks = [
        *on_ranks(kymo, 2, "report", run.folder, only=[0]),
        *on_ranks(kymo, 2, "report", f"{run.folder}/", only=[1]),
    ]
    assert [printed for printed, *_ in outputs(tasks)] == [kymo("report", run.folder).stdout] * 2


@pytest.mark.slow
def test_long_work_says_so_in_a_log(kymo, generate):
    command = ("merge", generate(solver(2, 1, 1, 100)).folder, "-o", "all.kymo")
    (first,) = on_ranks(kymo, 2, *command, only=[0])
    assert first.stderr.readline().startswith("kymo: waiting for the other ranks, 0% (")
    assert [status for *_, status in outputs([*on_ranks(kymo, 2, *command, only=[1]), first])] == [0, 0]


def limit_memory():
    resource.setrlimit(resource.RLIMIT_DATA, (300 * MB, 300 * MB))


@pytest.mark.slow
@pytest.mark.parametrize("seconds", [WEEK_S // 10, WEEK_S])
def test_a_week_on_a_fast_clock(kymo, build_folder, seconds):
    job, run = solver(1, 4, seconds, 2000), kymo.next_run()
    job.nodes[0].detail_budget = 20 * MB
    run.folder.mkdir()
    generator = [build_folder / "unit" / "generate-run", run.folder]
    assert execute(generator, input=job.text(), preexec_fn=limit_memory, timeout=600).returncode == 0
    assert run.capture.stat().st_size < 22 * MB
    assert solved(run) == (2 * seconds, 2 * seconds * S)
    summary = kymo("report", run.folder, "--from", seconds // 2, "--to", seconds // 2 + HOUR_S, preexec_fn=limit_memory)
    assert "Rank 1 is late" in summary.stdout
