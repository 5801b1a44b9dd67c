import pytest
from harness import MS, told


def test_regions_with_arguments_counters_and_links(kymo, build):
    run = kymo.record(build("regions.c"))
    arguments = ", ".join(f"extract_arg(arg_set_id, 'debug.{name}')" for name in ("offset", "ratio", "file", "last"))
    naps, outer, steps, queue, flows, unfinished, memory = run.sql(
        "select s.dur, p.name from slice s join slice p on p.id = s.parent_id where s.name = 'nap' order by s.ts",
        f"select {arguments} from slice where name = 'outer'",
        "select count(*), count(distinct utid), count(distinct upid), min(process.name) from slice "
        "join thread_track on track_id = thread_track.id join thread using (utid) join process using (upid) "
        "where slice.name = 'step'",
        "select value from counter join counter_track t on track_id = t.id where t.name = 'queue' order by ts",
        "select count(*) from flow",
        "select count(*) from slice where dur < 0",
        "select count(*) > 0 from counter join process_counter_track t on track_id = t.id "
        "where t.name = 'process.resident_memory' and value > 0",
    )
    assert [parent for _, parent in naps] == ["outer"] * 3
    assert sum(duration for duration, _ in naps) == run.functions().named("nap")["total_ns"]
    assert outer == [(-3, 0.5, 'a "b"', 1)]
    assert steps == [(30, 3, 2, "regions")]
    assert queue == [(10,), (20,), (30,)]
    assert (flows, unfinished, memory) == ([(2,)], [(0,)], [(1,)])  # one arrow starts the thread


def test_samples_and_flame_chart(kymo, build):
    run = kymo.record(build("shares.c"))
    total, in_sixty, chart, blocked = run.sql(
        "select count(*) from perf_sample where callsite_id is not null",
        "select count(*) from perf_sample s join stack_profile_callsite c on c.id = s.callsite_id "
        "join stack_profile_frame f on f.id = c.frame_id where f.name = 'sixty'",
        "select sum(s.dur), min(p.name) from slice s join slice p on p.id = s.parent_id where s.name = 'sixty'",
        "select sum(dur) from slice where name = 'napper'",
    )
    assert total == [(run.health()["samples"],)]
    assert in_sixty == [(run.functions().named("sixty")["self_samples"],)]
    assert chart[0][0] >= 550 * MS
    assert chart[0][1] == "main"
    assert blocked[0][0] == pytest.approx(run.functions().named("napper")["blocked_ns"], rel=0.05)


def test_samples_inside_a_wait_do_not_hide_it(kymo, build):
    run = kymo.record(build("roused.c"), flags=["-f", "250"])
    [(blocked,)], [(handling,)] = run.sql(
        *(
            f"select sum(s.dur) from slice s, ancestor_slice(s.id) a where s.name = '{name}' and a.name = 'napper'"
            for name in ("[blocked]", "on_alarm")
        )
    )
    # A sample is drawn over the time before it, and a wait may bridge the handler's preemptions.
    times, margin = told(run.result), 12 * MS
    assert times["slept"] - margin <= blocked <= times["napper"] - 40 * MS + margin
    assert 40 * MS - margin <= handling <= times["napper"] - times["slept"] + margin


def test_automatic_export_keeps_to_its_budget_and_explicit_keeps_all(kymo, build):
    run = kymo.trace(build("calls.c"), 300_000, flags=["--export", "perfetto", "--export-budget", "100k"])
    automatic = run.folder / "trace.pftrace"
    assert automatic.stat().st_size <= 100_000
    assert "leaves out" in run.result.stderr
    assert "kymo export" in run.result.stderr
    counts = [f"select count(*) from slice where name = '{name}' and category is null" for name in ("tiny", "slow")]
    [(tiny,)], slow = run.sql(*counts, trace=automatic)
    assert tiny < 300_000
    assert slow == [(2,)]
    assert run.sql(*counts) == [[(300_000,)], [(2,)]]


def test_exec_and_several_runs_in_one_file(kymo, build):
    runs = [kymo.record("sh", "-c", f"exec {build('regions.c')}") for _ in range(2)]
    trace = kymo.folder / "both.pftrace"
    assert kymo("export", *(run.folder for run in runs), "--format", "perfetto", "-o", trace).returncode == 0
    assert runs[0].sql("select count(*) from traced where name = 'step'", trace=trace) == [[(60,)]]
