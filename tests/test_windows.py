"""Each figure is of the report's window or is marked, and what was not measured is not zero."""

import json
import os
import re
import subprocess
import sys

import pytest
from browser import drive
from harness import Run
from timeline import MS, US, S, Timeline, clock, libc, mpi_function

WINDOW = ("--from", "1", "--to", "2")


def one_thread(is_sampled=True):
    timeline = Timeline(sampling_period=4 * MS if is_sampled else None)
    return timeline, timeline.process().main


def count_up(track, name, per_second, start=100 * MS):
    track.counter(name, {ns: ns * per_second // S for ns in range(start, 4 * S + 1, 100 * MS)}, holds=True)


def work_unseen(thread, until):
    """CPU time that only the kernel's totals have."""
    thread.fields["user_ns"] += thread.until(until)
    thread.skip_to(until)


def query(run, sql, *options):
    return json.loads(run.kymo("query", run.folder, sql, "--format", "json", *options).stdout)


def summary(run, *options):
    return run.kymo("report", run.folder, *options).stdout


def test_a_time_range(generate):
    timeline, main = one_thread()
    main.work(4 * S, "work")
    count_up(main.process, "process.page_faults", 1000)
    run = generate(timeline)
    window = ("--from", "1.05", "--to", "2.05")
    (thread,), (process,) = run.view("threads", *window), run.view("processes", *window)
    assert thread["total_ns"] == process["total_ns"] == S
    assert thread["cpu_ns"] == process["cpu_ns"] == pytest.approx(S, abs=4 * MS)
    assert (process["page_faults"], process["peak_bytes"], thread["page_faults"]) == (1000, None, None)
    assert run.view("counters", *window).named("process.page_faults")["max"] == 1000
    assert run.view("counters").named("process.page_faults")["max"] == 4000
    assert summary(run, *WINDOW).splitlines()[1].startswith("1.00 s wall, 1.00 s CPU")


def test_cpu_time_without_samples(generate):
    timeline, main = one_thread(is_sampled=False)
    main.work(4 * S)
    count_up(main, "thread.cpu_time", S // 2)
    run = generate(timeline)
    (thread,) = run.view("threads", *WINDOW)
    assert (thread["cpu_ns"], thread["samples"], thread["blocked_ns"]) == (S // 2, None, None)


@pytest.mark.parametrize("summary_only", [False, True])
@pytest.mark.parametrize("stopped", ["node", "process"], ids=["by the recorder", "by the program"])
def test_pauses(kymo, generate, stopped, summary_only):
    timeline, main = one_thread()
    for second in range(4):
        getattr(main, stopped).switch(second * S, on=second % 2)
    work_unseen(main, until=1 * S)
    main.work(1 * US, "work")
    with main.region("outer"):
        main.work(main.until(2 * S), "work")
        work_unseen(main, until=3 * S)
        main.work(main.until(4 * S - 1 * US), "work")
    main.work(1 * US, "work")
    count_up(main, "thread.page_faults", 1000, start=4 * S)
    run = generate(timeline, summary_only=summary_only)
    assert kymo("merge", run.folder, "-o", "merged.kymo").returncode == 0
    for each in (run, Run(kymo, kymo.folder / "merged.kymo")):
        (thread,) = each.view("threads")
        assert (thread["total_ns"], thread["cpu_ns"], thread["page_faults"]) == (2 * S, 2 * S, 2000)
        assert each.functions().named("outer")["total_ns"] == 2 * S - 2000
        assert summary(each).splitlines()[1].startswith("2.00 s wall, 2.00 s CPU")


def test_more_pauses_than_are_kept(generate):
    timeline, main = one_thread()
    with timeline.repeat(100_000, every=40 * US):
        main.switch(0, on=False)
        main.switch(30 * US, on=True)
    work_unseen(main, until=4 * S)
    assert generate(timeline).view("threads")[0]["total_ns"] == S


def test_a_flight_recorder(generate):
    timeline, main = one_thread()
    main.node.settings["keep-last"] = 1
    main.node.facts["kept_from_ns"] = clock(3 * S)
    work_unseen(main, until=3 * S)
    main.work(996 * MS, "work")
    with main.io_slice("write", "/data/log"):
        main.work(4 * MS, "work")
    count_up(main.process, "process.page_faults", 1000, start=3 * S)
    main.process.unsliced(libc("write", source="io"), 999, 6 * MS)
    main.process.file_totals("write", "/data/log", 10 * MS, 4_096_000, (0, 4 * S), ["work"], calls=1000)
    run = generate(timeline)
    (process,) = run.view("processes")
    assert (process["cpu_ns"], process["page_faults"]) == (S, 1000)
    assert (run.functions().named("write")["calls"], run.functions().named("write")["partial"]) == (1, True)
    assert run.view("files")[0]["whole_run"]
    assert run.health()["filter"] == "recorded with --keep-last 1"


def test_a_chosen_thread(generate):
    timeline, main = one_thread()
    work_unseen(main, until=4 * S)
    main.process.thread("helper").work(1 * S, "work")
    lines = summary(generate(timeline), "--thread", "helper").splitlines()
    assert lines[1].startswith("1.00 s wall, 1.00 s CPU, 1 process, 1 thread")
    assert lines[2] == "filter: --thread helper"


@pytest.fixture
def tiny_writes(generate):
    """In the last second."""
    timeline, main = one_thread()
    main.work(3 * S, "work")
    main.work(1 * S, "dump")
    main.process.file_totals("write", "/data/log", 1 * S, 8_000_000, (3 * S, 4 * S), ["dump"], calls=500_000)
    return generate(timeline)


def test_totals_that_cannot_be_narrowed_are_marked(tiny_writes):
    run = tiny_writes
    assert "whole_run" not in run.view("files")[0]
    for view in ("files", "folders", "mounts"):
        assert run.view(view, *WINDOW)[0]["whole_run"] is True
    assert query(run, "select whole_run from files", *WINDOW) == [{"whole_run": 1}]
    assert query(run, "select count(whole_run) as n from locks", *WINDOW) == [{"n": 0}]
    assert summary(run, "--view", "files", "--format", "csv", *WINDOW).splitlines()[0].endswith(",whole_run")
    assert summary(run, "--view", "files", *WINDOW).startswith("filter: --from 1 --to 2\n")
    assert "I/O by file, of the whole run" in summary(run, *WINDOW)
    findings = [(row["kind"], row["wall_pct"], row["whole_run"]) for row in run.view("findings", *WINDOW)]
    assert findings == [("hot_function", 100, False), ("tiny_writes", 25, True)]
    health = run.view("health", *WINDOW)
    assert (health.named("samples")["whole_run"], health.named("events")["whole_run"]) == (False, True)


def test_events_in_sql_are_cut_to_the_range(generate):
    timeline, main = one_thread()
    for path, start, ns in (("/early", 0, 10 * US), ("/both", S // 2, 1 * S)):
        main.skip_to(start)
        with main.io_slice("write", path):
            main.skip(ns)
    main.block(main.until(3 * S), "rest")
    run = generate(timeline)
    assert query(run, "select start_ns, duration_ns from slices", *WINDOW) == [{"start_ns": S, "duration_ns": S // 2}]
    assert query(run, "select value from arguments", *WINDOW) == [{"value": "/both"}]
    assert query(run, "select blocked_ns from samples", *WINDOW) == [{"blocked_ns": S // 2}]


def test_sources_that_were_off(kymo, generate):
    timeline, main = one_thread(is_sampled=False)
    main.node.settings["io"] = "false"
    with main.call("work"):
        main.work(100 * US)
    run = generate(timeline)
    for view in ("functions", "tree"):
        row = run.view(view).named("work")
        assert [row[name] for name in ("total_ns", "samples", "cpu_ns", "blocked_ns")] == [100_000, None, None, None]
    assert run.health()["unseen_read_bytes"] is None
    assert "--io=false" in kymo("report", run.folder, "--view", "files").stderr


@pytest.mark.parametrize(
    "ranks, facts, summary_only, share",
    [(1, {}, False, 0), (1, {}, True, None), (1, {"attached": 1}, False, None), (2, {}, False, None)],
    ids=["known", "summary only", "attached", "a rank is missing"],
)
def test_waits_that_are_not_known(generate, ranks, facts, summary_only, share):
    timeline = Timeline()
    (rank,) = timeline.ranks(1)
    rank.node.facts.update(facts)
    rank.process.fields["ranks"] = ranks
    rank.process.unsliced(mpi_function("MPI_Barrier"), 10, 3 * S)
    rank.skip(4 * S)
    (row,) = generate(timeline, summary_only=summary_only).view("ranks")
    assert (row["total_ns"], row["wait_share_pct"], row["wait_ns"]) == (3 * S, share, share)


@pytest.fixture
def many_rows(generate):
    timeline = Timeline(sampling_period=4 * MS)
    (rank,) = timeline.ranks(1)
    for i in range(50):
        rank.work(4 * MS, f"function_{i}")
    for i in range(1500):
        rank.process.file_totals("write", f"/data/{i}", 100 * US, 4096, (0, 100 * US), ["function_0"])
    rank.skip_to(4 * S)
    return generate(timeline)


def test_cut_tables_give_their_size(many_rows):
    assert "(15 of 50 rows)" in summary(many_rows)
    assert summary(many_rows, "--view", "files", "--top", "3").endswith("(3 of 1500 rows)\n")
    assert "10 minor rows of 50" in summary(many_rows, "--view", "functions")
    assert "read_bytes" in summary(many_rows, "--view", "files")


def test_the_web_report(kymo, many_rows):
    assert kymo("export", many_rows.folder, "--format", "html", "--to", "2", "-o", "page.html").returncode == 0
    text = drive("look", kymo.folder / "page.html")["text"]
    for part in ("Filter: --to 2", "2.00 s wall", "of 1500 rows", "whole run", "pidrank"):
        assert part in text


def test_charts_end_with_the_range(kymo, generate):
    timeline, main = one_thread()
    main.work(4 * S, "work")
    count_up(main.process, "process.page_faults", 1000)
    run = generate(timeline)
    page = kymo("export", run.folder, "--format", "html", *WINDOW, "-o", "-").stdout
    # Each reading holds until the next, and the one before the range says where the chart begins.
    readings = json.loads(re.search(r'"readings":(\[\[.*?]])', page)[1])
    assert readings == [[tenths * 100 * MS, tenths * 100] for tenths in range(9, 20)]


@pytest.mark.parametrize("rate", ["250", "0"])
def test_a_recorded_window(kymo, rate):
    flags = ("--delay", "0.5", "--duration", "0.3", "-f", rate)
    run = kymo.record("bash", "-c", "while ((SECONDS < 2)); do :; done", flags=flags, env={"SECONDS": "0"})
    (process,) = run.view("processes")
    assert 0 < process["total_ns"] < 500 * MS
    # The kernel counts in ticks.
    assert process["cpu_ns"] <= process["total_ns"] + 3 * S / os.sysconf("SC_CLK_TCK")
    assert run.health()["filter"] == "recorded with --delay 0.5 --duration 0.3"


def test_counters_start_at_the_attach(kymo):
    script = "import sys; open('/dev/null', 'wb').write(bytes(50_000_000)); print(flush=True); sys.stdin.read()"
    with subprocess.Popen([sys.executable, "-c", script], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as target:
        target.stdout.readline()
        run = kymo.next_run()
        result = kymo("attach", target.pid, "--duration", "0.3", "-o", run.folder, "--export", "none")
    assert result.returncode == 0, result.stderr
    assert run.view("counters").named("process.written_bytes")["max"] < 1_000_000
    assert run.view("counters").named("process.peak_memory")["whole_run"]
