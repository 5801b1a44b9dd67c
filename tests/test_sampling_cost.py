"""The cost that kymo reports is the cost that the program sees."""

import pytest
from harness import told


@pytest.mark.alone
def test_signal_delivery_is_counted(kymo, build):
    run = kymo.record(build("interrupted.c"), flags=["-f", 5000])
    health = run.health()
    if health["sampling_trigger"] != "perf":
        pytest.skip("perf_event_open is denied")
    assert 0.5 < health["sampling_ns"] / health["samples"] / told(run.result)["gap"] < 2
