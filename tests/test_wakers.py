"""Every wait has its kind, and names who ended it."""

import json

import pytest
from harness import need, wait_until
from timeline import MS, Timeline

WAITS = """select w.*, t.name as thread, k.name as ended_by from wait_events w
           join tracks t on t.id = track left join tracks k on k.id = waker order by start_ns"""

# The scenes of wakers.c, by the kind of their wait.
ENDED_BY_A_TRACK = {
    "mutex": ["mutex", "shared mutex"],
    "rwlock": ["rwlock"],
    "barrier": ["barrier"],
    "condition": ["condition", "timed", "shared cond"],
    "semaphore": ["semaphore", "shared sem", "named sem"],
    "futex": ["futex", "shared futex"],
    "pipe read": ["pipe", "stdio", "fifo", "close", "exit", "poll"],
    "pipe write": ["full pipe"],
    "socket read": ["pair", "tcp", "unix", "accept", "select"],
    "socket write": ["full pair"],
    "eventfd read": ["eventfd", "epoll"],
    "file lock": ["flock", "lockf"],
    "join": ["join"],
    "child": ["waitpid", "waitid", "killed", "sigsuspend", "pselect"],
}
ENDED_BY_TIME = {"sleep": "sleep", "timer": "sleep", "expired": "timeout", "poll expired": "timeout"}


def waits_of(run, *options):
    result = run.kymo("query", run.folder, WAITS, "--format", "json", *options)
    assert result.returncode == 0, result.stderr
    return json.loads(result.stdout)


def test_every_kind_and_its_waker(kymo, build):
    waits = waits_of(kymo.record(build("wakers.c"), "scenes"))
    assert {w["ended_by"] for w in waits if w["kind"] == "start" and w["thread"] == "mutex"} == {"wakers"}
    for kind, scenes in ENDED_BY_A_TRACK.items():
        for scene in scenes:
            # The waker lets it sleep for at least 4 ms.
            own = [w for w in waits if w["thread"] == scene and w["kind"] == kind and w["duration_ns"] >= 4 * MS]
            assert own, (scene, [w for w in waits if w["thread"] == scene])
            wait = own[-1]
            assert wait["start_ns"] + 4 * MS <= wait["waker_ns"] <= wait["start_ns"] + wait["duration_ns"], scene
            (start,) = [w for w in waits if w["kind"] == "start" and w["track"] == wait["waker"]]
            assert start["waker"] == wait["track"], scene
            # One that is killed does not report its name.
            assert wait["ended_by"] == f"{scene}!" or scene == "killed"
    for scene, kind in ENDED_BY_TIME.items():
        assert [w["waker"] for w in waits if w["thread"] == scene and w["kind"] == kind] == [None], scene
    assert [w["kind"] for w in waits if w["thread"] == "barrier!" and w["kind"] == "barrier"] == []


def test_spinning_is_a_wait_without_sleep(kymo, build):
    run = kymo.record(build("wakers.c"), "spin", flags=["--summary-only"])
    row = run.view("waits").named("spinlock", "kind")
    assert (row["blocked_ns"], row["waits"], row["caller"]) == (0, 1, "main")
    assert row["ended_by"].startswith("holder (") and row["wait_ns"] >= 10 * MS


def test_spawned_program_has_its_creator(kymo, build):
    waits = waits_of(kymo.record(build("wakers.c"), "spawn"))
    edges = {(w["thread"], w["kind"], w["ended_by"]) for w in waits if w["waker"]}
    assert edges == {("true", "start", "wakers"), ("wakers", "child", "true")}


def test_shell_pipeline(kymo):
    need("bash")
    waits = waits_of(kymo.record("bash", "-c", "sleep 0.5 | cat; echo done"))
    edges = {(w["thread"], w["kind"], w["ended_by"]) for w in waits}
    assert {("sleep", "start", "bash"), ("cat", "start", "bash"), ("sleep", "sleep", None)} <= edges
    assert {("bash", "child", "sleep"), ("bash", "child", "cat")} <= edges


def test_wait_that_never_ends(kymo, build):
    run = kymo.next_run()
    with kymo.start("run", "-o", run.folder, "--export", "none", "--", build("wakers.c"), "unfinished") as process:
        try:
            wait_until(lambda: "sem_wait" in kymo("report", run.folder, "--view", "waits").stdout)
        finally:
            (kymo.folder / "stop").touch()
        process.communicate()
    (wait,) = [w for w in waits_of(run) if w["kind"] == "semaphore"]
    assert (wait["unfinished"], wait["waker"]) == (1, None)
    row = run.view("waits").named("sem_wait", "call")
    assert row["kind"] == "semaphore"
    assert row["unfinished_ns"] == wait["duration_ns"] >= row["blocked_ns"] > 0


def test_short_waits_are_summed_within_the_cap(kymo, build):
    # So low a cap leaves only the burst for single waits.
    run = kymo.record(build("wakers.c"), "rally", 50_000, flags=["--overhead", "0.01"])
    waits = [w for w in waits_of(run) if w["kind"] == "semaphore"]
    tracks = {w["track"] for w in waits}
    assert len(tracks) == 2
    for track in tracks:
        own = [w for w in waits if w["track"] == track]
        assert sum(w["waits"] for w in own) <= 50_000
        assert {w["waker"] for w in own} - {None} == tracks - {track}
        assert all(w["wait_ns"] <= w["duration_ns"] for w in own)
    assert run.view("waits").named("sem_wait", "call")["waits"] == sum(w["waits"] for w in waits)


def pipeline():
    timeline = Timeline()
    main = timeline.node().process().main
    stage = main.start_thread("stage")
    stage.work(30 * MS, "produce")
    with main.inside("consume"):
        main.wait("condition", until=stage, on="queue", latency=1 * MS)
        stage.work(11 * MS, "produce")
        main.short_waits("condition", 10 * MS, count=400, waited=6 * MS, by=stage, work="digest")
        main.wait("timeout", 2 * MS)
    with main.inside("update"):
        main.wait("spinlock", 3 * MS, by=stage, spins=True)
    with stage.inside("drain"):
        stage.wait("pipe_read", 9 * MS, unfinished=True)
    return timeline


@pytest.mark.parametrize("options", [{}, {"shuffle": 1}, {"summary_only": True}])
def test_view_of_a_generated_run(generate, options):
    columns = "kind", "blocked_ns", "waits", "wait_ns", "unfinished_ns", "ended_by", "ended_share_pct"
    rows = generate(pipeline(), **options).view("waits")
    assert {row["call"]: tuple(row[column] for column in columns) for row in rows} == {
        "pthread_cond_wait": ("condition", 37 * MS, 401, 37 * MS, 0, "stage (101)", 100),
        "pthread_cond_timedwait": ("timeout", 2 * MS, None, None, 0, None, None),
        "pthread_spin_lock": ("spinlock", 0, 1, 3 * MS, 0, "stage (101)", 100),
        "read": ("pipe read", 9 * MS, 1, 9 * MS, 9 * MS, None, None),
    }


def test_time_range_cuts_waits(generate):
    waits = waits_of(generate(pipeline()), "--from", "0.020", "--to", "0.036")
    assert [(w["start_ns"], w["duration_ns"], w["wait_ns"], w["waker_ns"]) for w in waits] == [
        (20 * MS, 11 * MS, 11 * MS, 30 * MS),
        (31 * MS, 5 * MS, 3 * MS, 41 * MS),
    ]


def test_wakers_without_room_for_the_shared_tables(kymo, build):
    run = kymo.record(build("wakers.c"), "spin", wrapper=["bash", "-c", 'ulimit -f 350; exec "$@"', "-"])
    assert run.view("waits").named("spinlock", "kind")["ended_by"].startswith("holder (")
