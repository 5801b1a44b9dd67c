"""The cost that kymo reports is the cost that the program sees."""

import os

import pytest
from harness import told
from timeline import S, Timeline


@pytest.mark.alone
def test_signal_delivery_is_counted(kymo, build):
    run = kymo.record(build("interrupted.c"), flags=["-f", 5000])
    health = run.health()
    if health["sampling_trigger"] != "perf":
        pytest.skip("perf_event_open is denied")
    assert 0.5 < health["sampling_ns"] / health["samples"] / told(run.result)["gap"] < 2


def test_the_results_count_with_their_measured_time(kymo, generate):
    attribute, timeline = "user.kymo.results_ns", Timeline()
    main = timeline.process().main
    main.work(10 * S, "solve")
    main.node.facts["results_ns"] = S // 10
    run = generate(timeline)
    estimated = run.health()["overhead_pct"]
    try:
        os.setxattr(run.capture, attribute, (S // 2).to_bytes(8, "little"))
    except OSError:
        pytest.skip("this file system has no extended attributes")
    assert run.health()["overhead_pct"] - estimated == pytest.approx(4)
    assert int.from_bytes(os.getxattr(kymo.record("true").capture, attribute), "little") > 0
