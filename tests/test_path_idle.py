"""Time that a thread has to spare is not on the critical path: launchers, helpers, monitors and servers."""

import pytest
from test_path import figures, team
from timeline import MS, US, Timeline, libc


@pytest.mark.parametrize("kind", ["sleep", "timeout", "unknown"])
def test_a_launcher_that_polls_leads_to_its_children(generate, kind):
    timeline = Timeline()
    script = timeline.process("script").main
    for name in ("compile", "link"):
        child = script.fork(name)
        child.work(95 * MS, name)
        with script.inside("poll_child"):
            for _ in range(10):
                script.wait(kind, 10 * MS)
    assert figures(generate(timeline), "path", "gain") == {
        "compile": (95, 95),
        "link": (95, 95),
        "poll_child": (10, 10),
    }


@pytest.mark.parametrize("helper", ["follows logs", "serves a store"])
def test_a_launchers_helper_does_not_lead_the_path_away_from_its_children(generate, helper):
    timeline = Timeline()
    launcher = timeline.process("launcher").main
    thread, child = launcher.start_thread("helper"), launcher.fork("train")
    child.work(100 * MS, "load")
    if helper == "serves a store":
        thread.block(100 * MS, libc("epoll_wait"))
        for _ in range(10):
            thread.block(100 * US, libc("epoll_wait"))
            child.wait("socket_read", until=thread)
    child.work(895 * MS - child.now, "train")
    while thread.now < 900 * MS:
        thread.sleep(10 * MS)
    thread.sleep(5 * MS)
    for _ in range(90):
        launcher.sleep(10 * MS)
    launcher.wait("semaphore", until=thread)
    thread.sleep(1 * MS)
    launcher.join(thread)
    path = figures(generate(timeline), "path")
    assert path["load"] == 100 and path["train"] >= 794


def test_a_launcher_of_ranks_may_poll_seldom(generate):
    timeline = Timeline()
    launcher = timeline.process("launcher").main
    launcher.work(200 * MS, "start_up")
    rank = launcher.fork("train")
    rank.process.fields.update(rank=0, ranks=1)
    rank.work(450 * MS, "train")
    with launcher.inside("monitor"):
        launcher.sleep(500 * MS)
    assert figures(generate(timeline), "path") == {"start_up": 200, "train": 450, "monitor": 50}


def test_a_capture_without_wakers_says_what_is_unexplained(generate):
    timeline = Timeline()
    process = timeline.process()
    main, worker = process.main, process.thread("worker", start=10 * MS)
    main.work(10 * MS, "set_up")
    worker.work(30 * MS, "solve")
    with worker.inside("exchange"):
        worker.block(20 * MS, libc("pthread_cond_wait"))
    worker.work(30 * MS, "solve")
    main.block(80 * MS, libc("pthread_join"))
    main.work(10 * MS, "tear_down")
    assert figures(generate(timeline), "path", "unexplained") == {
        "solve": (60, 0),
        "exchange": (20, 20),
        "set_up": (10, 0),
        "tear_down": (10, 0),
    }


def test_a_main_thread_that_only_sleeps_explains_nothing(generate):
    timeline = Timeline()
    main, busy, light = team(timeline, 3)
    busy.work(200 * MS, "simulate")
    light.work(20 * MS, "log")
    with main.inside("main"):
        main.sleep(200 * MS)
    assert figures(generate(timeline), "path") == {"simulate": 200}


def test_a_sleep_that_others_wait_for_is_work(generate):
    timeline = Timeline()
    main, fetcher = team(timeline, 2)
    with fetcher.inside("fetch"):
        fetcher.sleep(100 * MS)
    main.work(95 * MS, "prepare")
    main.wait("condition", until=fetcher)
    main.work(10 * MS, "finish")
    assert figures(generate(timeline), "path", "gain") == {"fetch": (100, 5), "finish": (10, 10)}


@pytest.mark.parametrize("habit", ["spins", "sleeps", "times out"])
def test_a_thread_that_runs_until_it_is_told_to_stop_is_not_waited_for(generate, habit):
    timeline = Timeline()
    main, monitor = team(timeline, 2)
    main.work(495 * MS, "solve")
    with monitor.inside("watch"):
        for turn in range(10):
            if habit == "spins":
                monitor.work(50 * MS)
            elif habit == "sleeps":
                monitor.sleep(52 * MS)
            else:
                monitor.work(20 * MS)
                monitor.wait("timeout", 30 * MS) if turn < 9 else monitor.wait("condition", until=main, latency=1 * MS)
    main.join(monitor)
    found = figures(generate(timeline), "path", "gain")
    assert found["solve"] == (495, 495) and "watch" not in found


def test_workers_that_finish_together_all_count(generate):
    timeline = Timeline()
    main, *workers = team(timeline, 3)
    for worker, ms in zip(workers, (200, 201)):
        worker.work(ms * MS, "solve")
        main.join(worker)
    assert figures(generate(timeline), "path") == {"solve": 201}


def test_a_thread_that_the_exit_cuts_off_limits_no_gain(generate):
    timeline = Timeline()
    main, daemon = team(timeline, 2)
    main.work(100 * MS, "solve")
    daemon.work(100 * MS, "spin")
    assert figures(generate(timeline), "path", "gain") == {"solve": (100, 100)}


def test_a_helper_that_answers_at_the_end_is_not_followed(generate):
    timeline = Timeline()
    main, helper = team(timeline, 2)
    main.work(100 * MS, "solve")
    with helper.inside("progress_engine"):
        helper.wait("outside", 101 * MS)
    main.wait("condition", until=helper)
    main.work(2 * MS, "tear_down")
    assert figures(generate(timeline), "path", "gain")["solve"] == (100, 100)


def test_timeouts_in_a_loop_are_one_wait(generate):
    timeline = Timeline()
    main, loader = team(timeline, 2)
    for _ in range(3):
        loader.work(35 * MS, "load")
        with main.inside("next_batch"):
            while main.now + 10 * MS < loader.now:
                main.wait("timeout", 10 * MS, libc("sem_clockwait"))
            main.wait("semaphore", None, libc("sem_clockwait"), until=loader)
        main.work(5 * MS, "train")
    assert figures(generate(timeline), "path", "gain", "caused_wait") == {"load": (105, 95, 95), "train": (5, 5, 0)}


def test_in_a_server_the_path_follows_the_requests(generate):
    timeline = Timeline()
    main = timeline.process().main
    with main.inside("listen"):
        for _ in range(10):
            main.wait("outside", 20 * MS)
            main.start_thread("handler").work(15 * MS, "handle")
            main.work(100 * US)
        main.wait("outside", 20 * MS, unfinished=True)
    found = figures(generate(timeline), "path")
    assert found["handle"] == 150 and sum(found.values()) == 221


def test_a_window_ends_on_the_thread_that_works(generate):
    timeline = Timeline()
    main, worker = team(timeline, 2)
    worker.work(300 * MS, "solve")
    with main.inside("main"):
        main.wait("condition", 300 * MS, unfinished=True)
    assert figures(generate(timeline), "path", "gain", options=["--from", "0.1", "--to", "0.2"]) == {
        "solve": (100, 100)
    }


def test_nobody_is_blamed_for_the_waits_of_a_parked_thread(generate):
    timeline = Timeline()
    main, parked = team(timeline, 2)
    main.work(100 * MS, "solve")
    parked.wait("condition", until=main)
    assert figures(generate(timeline), "path", "caused_wait") == {"solve": (100, 0)}


def test_a_background_thread_counts_while_it_holds_a_lock(generate):
    timeline = Timeline()
    main, daemon = team(timeline, 2)
    for _ in range(10):
        main.work(20 * MS, "serve")
        daemon.work(20 * MS, "scan")
        daemon.work(5 * MS, "flush")
        main.wait_for("log", 5 * MS, by=daemon)
    assert figures(generate(timeline), "path") == {"serve": 200, "flush": 50}
