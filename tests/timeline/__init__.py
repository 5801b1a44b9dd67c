"""Generated runs: a test says what happened when, and gets captures on which every analysis has an exact answer.

    timeline = Timeline()
    first, second = timeline.ranks(2)
    with first.call("solve"):
        first.work(30 * MS)
        first.send(second, 1 * MS, size=800)
    second.recv(first, 2 * MS)  # waits from 0 to 30 ms, and returns at 32
    run = generate(timeline)  # a fixture

Times are whole nanoseconds from the run's start. Each thread has its own present, `now`, which its verbs move on; so
threads are told one after the other. threads.py has the verbs, ranks.py those of MPI, and runs.py nodes, processes,
devices, repetition and the cutting of chunks.
"""

from .catalog import Frame, TimelineError, clock, libc, line
from .ranks import mpi_function
from .runs import Timeline
from .threads import MS, US, S

__all__ = ["MS", "US", "Frame", "S", "Timeline", "TimelineError", "clock", "libc", "line", "mpi_function"]
