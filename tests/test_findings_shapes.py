"""Shapes that real programs have, on generated runs: servers, unused pools, pipelines and stripped code."""

import pytest
from diagnoses import alarms, first, meet
from test_findings_threads import start
from timeline import MS, Frame, Timeline


@pytest.mark.parametrize("late_ms", [0, 20])
def test_an_unused_pool_is_no_part_of_the_team(generate, late_ms):
    timeline, main = start()
    unused = [main.start_thread("pool") for _ in range(2)]
    unused[0].work(1 * MS, "set_up_device")
    meet([main, *unused])
    team = [main, main.start_thread("worker")]
    for _ in range(20):
        team[0].work(20 * MS, "forces")
        team[1].work((20 + late_ms) * MS, "forces")
        meet(team)
    for thread in unused:
        thread.wait("condition", thread.until(main.now), unfinished=True)
    assert alarms(generate(timeline)) == ([("thread_imbalance", "forces", 200)] if late_ms else [])


@pytest.mark.parametrize(("kind", "is_alarm"), [("outside", False), ("storage", True)])
def test_a_server_with_few_requests_is_not_imbalanced(generate, kind, is_alarm):
    timeline, main = start()
    for _ in range(20):
        with main.inside("take_request"):
            main.wait(kind, 20 * MS)
        handlers = [main.start_thread("handler") for _ in range(2)]
        for handler, ms in zip(handlers, (4, 16)):
            handler.work(ms * MS, "respond")
        for handler in handlers:
            main.join(handler)
    kinds = {row[0] for row in alarms(generate(timeline))}
    assert bool(kinds & {"thread_imbalance", "serial_section"}) == is_alarm


def test_a_stripped_stage_is_named_by_its_command(generate):
    timeline = Timeline()
    shell = timeline.process("sh").main
    gzip = shell.fork("gzip")
    gzip.process.fields["command"] = "gzip -9"
    gzip.work(400 * MS, Frame("gzip+0x4290", "/usr/bin/gzip"))
    shell.join(gzip.process)
    finding = first(generate(timeline))
    assert finding["message"].endswith("It is part of `gzip -9`, which has 400 ms of that path.")
    assert "--debuginfod" in finding["advice"]


def test_turns_at_different_work_are_no_chain(generate):
    timeline = Timeline()
    ranks = timeline.ranks(2)
    for step in range(20):
        for rank in ranks:
            rank.work(30 * MS, "multiply")
        busy, idle = ranks[step % 2], ranks[1 - step % 2]
        for _ in range(3):
            busy.send(idle, 0)
            idle.recv(busy, 0)
            idle.work(4 * MS, "multiply")
            busy, idle = idle, busy
            busy.work(3 * MS, "check")
        busy.send(idle, 0)
        idle.recv(busy, 0)
    assert alarms(generate(timeline)) == [("rank_imbalance", "multiply", 210)]


@pytest.mark.parametrize(("ready_ms", "kinds"), [(1, ["rank_imbalance"]), (4, [])])
def test_ranks_that_seldom_have_a_core_are_late_by_chance(generate, ready_ms, kinds):
    timeline = Timeline()
    ranks = timeline.ranks(2)
    for step in range(20):
        late, early = ranks[step % 2], ranks[1 - step % 2]
        for rank, work_ms in (late, 20), (early, 12):
            for _ in range(work_ms):
                rank.skip(ready_ms * MS)
                rank.work(1 * MS, "forces")
        late.send(early, 0)
        early.recv(late, 0)
    assert [row[0] for row in alarms(generate(timeline))] == kinds
