import pytest
from harness import MS, execute


@pytest.mark.parametrize("flags", [(), ("-Wl,--gc-sections", "-flto"), ("-no-pie", "-s")])
def test_regions_counters_and_instants(kymo, build, flags):
    run = kymo.record(build("regions.c", *flags))
    assert run.result.stdout == "1\n"
    rows = run.functions()
    expected = {"outer": 1, "nap": 3, "item": 3, "halfway": 1, "first": 1, "second \ufffd,\n": 1, "step": 30}
    assert rows.calls() == {**expected, "pthread_create": 1, "pthread_join": 1}
    nap, outer = rows.named("nap"), rows.named("outer")
    assert nap["min_ns"] >= 20 * MS
    assert nap["max_ns"] >= 60 * MS
    assert nap["mean_ns"] == nap["total_ns"] // 3
    middle = nap["total_ns"] - nap["min_ns"] - nap["max_ns"]
    variance = sum((ns - nap["mean_ns"]) ** 2 for ns in (nap["min_ns"], middle, nap["max_ns"])) / 3
    assert nap["stddev_ns"] == pytest.approx(variance**0.5, rel=1e-4)
    assert outer["self_ns"] == outer["total_ns"] - nap["total_ns"]
    queue = run.view("counters").named("queue")
    assert (queue["min"], queue["mean"], queue["max"]) == (10, 20, 30)


@pytest.mark.parametrize("flags", [(), ("-DKYMO_DISABLE",), ("-static",)])
def test_runs_alone_with_no_library(build, flags):
    program = build("regions.c", *flags)
    assert execute([program]).stdout == "0\n"
    assert "kymo" not in execute(["readelf", "-d", program]).stdout


@pytest.mark.alone
def test_stop_and_start(kymo, build):
    run = kymo.record(build("regions.c"), "switches", flags=["--start-stopped"])
    rows = run.functions()
    assert rows.named("recorded")["total_ns"] == pytest.approx(200 * MS, rel=0.2)
    assert not {"hidden", "hidden instant"} & rows.names()


def test_stop_and_start_with_probes(kymo, build):
    calls = kymo.trace(build("regions.c"), "switches", flags=["--start-stopped"]).functions().calls()
    assert calls == {"recorded": 2}


def test_scope_guard_ends_with_an_exception(kymo, build):
    guarded = kymo.record(build("shapes.cpp")).paths()
    assert guarded[("guarded",)]["calls"] == 10
    assert ("guarded", "guarded") not in guarded
    assert guarded[("guarded",)]["blocked_ns"] < 20 * MS


def test_the_cap_never_drops_regions(kymo, build):
    run = kymo.record(build("regions.c"), flags=["--instrument", "--overhead", "0.001"])
    assert run.functions().calls()["step"] == 30


def test_names_that_change_at_one_address(kymo, build):
    one, two = (build("reloaded.c", "-shared", "-fPIC", f'-DNAME="{name}"') for name in ("one", "two"))
    calls = kymo.record(build("reloaded.c"), one, two, one).functions().calls()
    assert calls == {"one": 200, "one 0": 100, "one 1": 100, "two": 100, "two 0": 50, "two 1": 50}
