"""The verbs of OpenMP, with the waits and totals that sources/openmp gives. Threads spin while they wait."""

from contextlib import contextmanager

from .catalog import Frame

RUNTIME = Frame("gomp_barrier_wait", "/usr/lib/libgomp.so.1")


class Team(list):
    """A primary thread and its workers. Between regions the workers wait for the primary.

    team = Team(process.main, 4)
    with team.parallel("smooth"):
        for thread in team:
            thread.work(5 * MS)
    """

    def __init__(self, primary, size):
        super().__init__([primary, *(primary.start_thread(f"worker {number}") for number in range(1, size))])
        self.region, self.waited = None, {}

    def spin(self, thread, kind, ns, by, on=None, latency=0):
        self.waited[thread] = self.waited.get(thread, 0) + ns
        thread.wait_as(kind, ns, RUNTIME, by=by, on=on or self.region, latency=latency, spins=True)

    def wait_for(self, thread, kind, other, on=None, latency=0):
        """Until the time that the other has reached, such as its release of a lock (omp_lock) or a task (omp_task)."""
        if other.now > thread.now:
            self.spin(thread, kind, other.now + latency - thread.now, other, on, latency)

    def barrier(self, latency=0):
        last = max(self, key=lambda thread: thread.now)
        for thread in self:
            self.wait_for(thread, "omp_barrier", last, latency=latency)

    @contextmanager
    def parallel(self, function, latency=0):
        """The body is a function that samples see. `latency` is that of each wake-up."""
        primary, start, self.region = self[0], self[0].now, function
        name = Frame(f"omp parallel in {function}", module="", kind="REGION", source="openmp")
        for worker in self[1:]:
            self.wait_for(worker, "omp_idle", primary, latency=latency)
        starts, self.waited = [thread.now for thread in self], {}
        for thread in self:
            thread.frames.append(Frame(function))
        yield
        self.barrier(latency)
        identity = {"function": primary.catalog.function(name)}
        for number, (thread, began) in enumerate(zip(self, starts)):
            thread.frames.pop()
            work_ns = thread.now - began - self.waited.get(thread, 0)
            primary.process.tally("REGION", {"REGION_WORK_TIME": work_ns}, number=number, **identity)
        ns = primary.now - start
        totals = {"REGION_CALLS": 1, "REGION_TIME": ns, "REGION_TEAM_TIME": ns * len(self)}
        primary.process.tally("REGION", totals, number=0, **identity)

    def finish(self):
        """The workers stay idle until the primary's present time, at which the process ends."""
        for worker in self[1:]:
            worker.wait_as("omp_idle", worker.until(max(self[0].now, worker.now)), RUNTIME, spins=True, unfinished=True)
