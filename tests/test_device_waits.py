"""Which work of a device ends which wait, on a generated run."""

import pytest
from gpu import MODES, links
from timeline import MS, Timeline


@pytest.mark.parametrize("mode", MODES)
def test_each_wait_is_linked_to_the_work_that_ends_it(generate, mode):
    """Two threads wait for `first`, nobody for `unawaited`, and one thread for `last`."""
    timeline = Timeline()
    process = timeline.process()
    main, helper, queue = process.main, process.thread("helper"), process.queue()
    main.launch(queue, "first", 10 * MS, delay=1 * MS)
    for thread, ms in (main, 2), (helper, 3):
        thread.work(ms * MS, "prepare")
        thread.synchronize(queue)
    main.work(1 * MS, "prepare")
    main.launch(queue, "unawaited", 5 * MS, delay=1 * MS)
    main.work(1 * MS, "prepare")
    main.launch(queue, "last", 5 * MS, delay=1 * MS)
    main.work(1 * MS, "prepare")
    main.synchronize(queue)
    work, launches, waits, dependencies = links(generate(timeline), mode)
    assert work == {"first": 1, "unawaited": 1, "last": 1}
    assert launches == {("cuLaunchKernel", name): 1 for name in work}
    assert waits == {("first", "cuStreamSynchronize"): 2, ("last", "cuStreamSynchronize"): 1}
    assert not dependencies


@pytest.fixture
def branching_graph(generate):
    """The long branch is on the first queue, and the short one is reported last."""
    timeline = Timeline()
    process = timeline.process()
    main, long, short = process.main, process.queue("stream 1"), process.queue("stream 2")
    main.work(1 * MS, "prepare")
    main.launch_graph(
        (short, "root", 1 * MS, 20 * MS), (long, "long", 21 * MS, 70 * MS), (short, "short", 21 * MS, 5 * MS)
    )
    main.synchronize(short)
    main.work(1 * MS, "finish")
    return generate(timeline)


def test_the_path_follows_the_longest_branch_of_a_graph(branching_graph):
    on_path = {row["name"]: row["path_ns"] for row in branching_graph.view("path") if row["path_ns"]}
    assert (on_path["root"], on_path["long"], "short" in on_path) == (20 * MS, 70 * MS, False)


def test_each_node_of_a_graph_is_correlated_with_its_launch(branching_graph):
    work, launches, waits, _ = links(branching_graph, "correlation")
    assert work == {"root": 1, "long": 1, "short": 1}
    assert launches == {("cuGraphLaunch", name): 1 for name in work}
    assert waits == {(name, "cuStreamSynchronize"): 1 for name in work}
