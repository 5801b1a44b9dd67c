import csv
import io

import pytest
from harness import MS, assert_refused

LEAST_COLUMNS = {
    "functions": "name module calls total_ns self_ns mean_ns min_ns max_ns stddev_ns samples self_samples blocked_ns "
    "partial",
    "counters": "name unit min mean max",
    "health": "name value",
}


@pytest.fixture
def regions(kymo, build):
    return kymo.record(build("regions.c"))


def test_formats_agree(kymo, regions):
    for view in ("functions", "tree", "lines", "waits", "threads", "processes", "counters", "health"):
        rows = regions.view(view)
        as_csv = list(
            csv.DictReader(io.StringIO(kymo("report", regions.folder, "--view", view, "--format=csv").stdout))
        )
        assert rows
        assert [list(row) for row in as_csv] == [list(row) for row in rows]
        assert set(LEAST_COLUMNS.get(view, "").split()) <= set(rows[0])
        assert len(kymo("report", regions.folder, "--view", view, "--all").stdout.splitlines()) == len(rows) + 1


def test_per_process_and_thread(regions):
    assert sorted(row["calls"] for row in regions.functions("--per", "process", "--name", "^step$")) == [10, 20]
    by_thread = regions.functions("--per", "thread", "--name", "^step$")
    assert [row["calls"] for row in by_thread] == [10, 10, 10]
    for row in by_thread:
        assert regions.functions("--thread", row["tid"]).calls()["step"] == 10
    assert sum(regions.functions("--process", pid).calls()["step"] for pid in by_thread.names("pid")) == 30
    assert regions.functions("--process", "^regions$").calls()["step"] == 30


@pytest.mark.alone
def test_time_range(kymo, build):
    run = kymo.record(build("shares.c"))
    end_s = run.view("threads")[0]["total_ns"] / 1e9
    late, early = run.functions("--from", end_s - 0.3), run.functions("--to", 0.3)
    assert "sixty" not in late.names()
    assert late.named("napper")["blocked_ns"] == pytest.approx(300 * MS, rel=0.5)
    assert "sixty" in early.names()
    assert not {"thirty", "napper"} & early.names()


def test_tree_both_ways(kymo, build):
    run = kymo.trace(build("calls.c"))
    down, up = run.paths(), run.paths("--bottom-up")
    assert down[("_start", "main", "many_tiny", "tiny")]["calls"] == 1000
    assert up[("tiny", "many_tiny", "main")]["calls"] == 1000
    assert up[("slow", "jumps_to_slow")]["total_ns"] + up[("slow", "jumps_by_pointer")]["total_ns"] >= 60 * MS
    assert ("_start", "main", "many_tiny", "tiny") in run.paths("--name", "^tiny$")
    assert ("_start", "main", "fibonacci") not in run.paths("--name", "^tiny$")


def test_sort_and_top(regions):
    assert [row["name"] for row in regions.functions("--sort", "calls", "--top", "1")] == ["step"]


def test_latest_run_is_the_default(kymo, build):
    for command in (["true"], [build("regions.c")]):
        assert kymo("run", "-q", "--", *command).returncode == 0
    assert len(list((kymo.folder / "kymo-output").glob("*/trace.pftrace"))) == 2
    assert "outer" in kymo("report").stdout


def test_summary_only_keeps_totals_and_stays_small(kymo, build):
    runs = [kymo.trace(build("calls.c"), calls, flags=["--summary-only"]) for calls in (100_000, 5_000_000)]
    assert [run.functions().calls()["tiny"] for run in runs] == [100_000, 5_000_000]
    # It grows by some hundred bytes a second, not with the calls: those would take 10 MB.
    assert runs[1].capture.stat().st_size < runs[0].capture.stat().st_size + 100_000
    assert runs[1].functions().named("slow")["blocked_ns"] >= 55 * MS


def test_metrics(kymo):
    script = "import time; block = bytearray(200_000_000); open('/dev/null', 'wb').write(block); time.sleep(0.5)"
    counters = kymo.record("/usr/bin/python3", "-c", script).view("counters")
    for name in ("resident_memory", "virtual_memory", "peak_memory", "written_bytes"):
        assert counters.named(f"process.{name}")["max"] >= 200_000_000
    for name in ("process.page_faults", "process.context_switches", "thread.cpu_time", "process.cpu_utilization"):
        assert counters.named(name)["max"] > 0
    assert {"process.user_time", "process.kernel_time", "network.lo.sent_packets", "cpu0.frequency"} <= counters.names()


def test_folded_stacks(kymo, build):
    lines = kymo("export", kymo.record(build("shares.c")).folder, "--format", "folded", "-o", "-").stdout.splitlines()
    assert sum(int(line.split()[-1]) for line in lines if ";main;sixty" in line) == pytest.approx(600_000, rel=0.1)


@pytest.mark.parametrize(
    "flags, words",
    [
        (["--view", "fuctions"], "functions"),
        (["--format", "xml"], "xml"),
        (["--sort", "cals"], "calls"),
        (["--thread", "1"], "no thread"),
        (["--name", "("], "("),
        (["--from", "2", "--to", "1"], "--to"),
    ],
)
def test_bad_requests(kymo, flags, words):
    assert_refused(kymo("report", kymo.record("true").folder, *flags), 2, words)
