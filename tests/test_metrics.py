import json

import pytest
from harness import MS, assert_refused, lacking

FAULTS = 100_000


@pytest.fixture
def consumers(build):
    return build("consumers.c")


@pytest.fixture
def counters(kymo):
    names = {row["counter"] for row in json.loads(kymo("avail", "--list-counters", "--format", "json").stdout)}
    if "page-faults" not in names:
        lacking("perf_event_open")
    return names


def metrics(run):
    return {(row["name"], row["metric"]): row for row in run.view("metrics") if not row["module"]}


@pytest.mark.parametrize("flags", [(), ("--summary-only",)])
def test_metrics_by_region(kymo, consumers, flags):
    rows = metrics(kymo.record(consumers, flags=["--metrics", "all", *flags]))
    assert rows["touch", "minor_faults"]["total"] == pytest.approx(FAULTS, rel=0.01)
    assert rows["touch", "peak_memory_bytes"]["total"] == pytest.approx(5000 * 4096, rel=0.15)
    assert rows["spin", "cpu_ns"]["total"] == pytest.approx(200 * MS, rel=0.1)
    assert rows["nap", "cpu_utilization_pct"]["total"] < 20
    assert rows["nap", "voluntary_switches"]["total"] >= 10
    assert (rows["io", "read_bytes"]["total"], rows["io", "written_bytes"]["total"]) == (30000, 20000)
    assert rows["network", "network_sent_bytes"]["total"] >= 40000
    assert rows["all", "minor_faults"]["total"] > FAULTS
    assert rows["all", "minor_faults"]["self"] < 100


@pytest.mark.usefixtures("counters")
@pytest.mark.parametrize(("flags", "by"), [((), "samples"), (("-R", "^touch"), "readings")])
def test_counters_by_function(kymo, consumers, flags, by):
    run = kymo.record(consumers, flags=["--counters", "page-faults,perf::PERF_COUNT_SW_TASK_CLOCK", *flags])
    rows = metrics(run)
    assert rows["touch", "page-faults"]["total"] == pytest.approx(FAULTS, rel=0.01)
    assert rows["spin", "perf::PERF_COUNT_SW_TASK_CLOCK"]["total"] >= 180 * MS
    (function,) = [row for row in run.view("metrics", "--name", "^touch") if row["module"] and "-f" in row["metric"]]
    assert function["by"] == by
    assert function["total"] == pytest.approx(FAULTS, rel=0.3 if by == "samples" else 0.01)
    assert run.view("counters").named("page-faults")["max"] >= FAULTS


@pytest.mark.usefixtures("counters")
def test_a_counter_triggers_samples(kymo, consumers):
    run = kymo.record(consumers, flags=["--sampling-event", "page-faults", "--sampling-period", "1000"])
    assert run.health()["sampling_trigger"] == "page-faults"
    assert sum(row["self_samples"] for row in run.functions("--name", "^touch")) == pytest.approx(100, abs=2)
    assert run.health()["samples"] <= 102


@pytest.mark.usefixtures("counters")
def test_a_program_that_closes_the_counters(kymo, consumers):
    run = kymo.record(consumers, "close", flags=["--counters", "page-faults"])
    assert "the program closed them" in run.health()["notes"]


def test_counters_that_cannot_be_had(kymo, counters):
    assert_refused(kymo("run", "--counters", "page-fault", "--", "true"), 2, "did you mean page-faults")
    assert_refused(kymo("run", "--metrics", "cpu,disk", "--", "true"), 2, "disk")
    result = kymo("run", "-q", "--counters", "PAPI_TOT_CYC", "--", "true")
    if "cycles" in counters:
        assert result.returncode == 0
    else:
        assert_refused(result, 2, "PAPI_TOT_CYC is not available")
        assert not (kymo.folder / "kymo-output").exists()


def test_heap_by_stack(kymo, consumers):
    rows = kymo.record(consumers, "heap", flags=["--heap"]).view("heap")

    def figures(function):
        columns = ("allocations", "allocated_bytes", "frees", "unfreed_bytes", "peak_bytes")
        found = [row for row in rows if row["stack"].split(";")[-1].split(".")[0] == function]
        return [sum(row[column] for row in found) for column in columns]

    assert figures("churn") == [1000, 500_000, 1000, 0, 500]
    assert figures("hoard") == [100, 1_000_000, 60, 400_000, 1_000_000]
    assert figures("grow") == [2, 7100, 2, 0, 7100]
    assert 1_000_000 <= rows.named("(all)", "site")["peak_bytes"] < 1_100_000
