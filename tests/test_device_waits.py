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
