"""Where the critical path ends, when threads outlive the main thread."""

import pytest
from diagnoses import found
from test_path import figures, team
from timeline import MS, Timeline


@pytest.mark.parametrize("exit_ms", [5, 100])
def test_a_parked_thread_does_not_end_the_run(generate, exit_ms):
    timeline = Timeline()
    main, parked = team(timeline, 2)
    parked.work(50 * MS, "compress")
    main.work(500 * MS, "solve")
    parked.wait("condition", parked.until(main.now + exit_ms * MS), unfinished=True)
    run = generate(timeline)
    assert figures(run, "path", "gain") == {"solve": (500, 500), "(launch and exit)": (exit_ms, None)}
    assert found(run) == [("hot_function", "solve", 500)]


def test_a_busy_thread_is_cut_off_by_a_slow_exit(generate):
    timeline = Timeline()
    main, daemon = team(timeline, 2)
    main.work(500 * MS, "solve")
    daemon.work(505 * MS, "scan")
    assert figures(generate(timeline), "path") == {"solve": 500, "(launch and exit)": 5}


def test_a_main_thread_may_leave_the_others_to_finish(generate):
    timeline = Timeline()
    main, worker = team(timeline, 2)
    main.work(100 * MS, "set_up")
    worker.work(500 * MS, "solve")
    assert figures(generate(timeline), "path") == {"solve": 500}


def test_the_path_goes_on_before_a_thread_whose_creator_seemed_to_wait(generate):
    timeline = Timeline()
    main = timeline.process().main
    main.work(500 * MS, "set_up")
    helper = main.process.thread("helper", main.now + 15 * MS)
    helper.wait_event("start", 0, 0, main, latency_ns=0)
    helper.work(4 * MS, "load")
    main.join(helper)
    main.work(100 * MS, "solve")
    path = figures(generate(timeline), "path")
    assert (path["set_up"], path["load"], path["solve"]) == (500, 4, 100)
