"""What a thread can do. Each verb begins at the thread's `now`, and moves it on by the time that it is given."""

from contextlib import contextmanager

from .catalog import Frame, Track, Word, as_frame, double, libc, repeating

US, MS, S = 10**3, 10**6, 10**9
STACK_TOP, STACK_BYTES, FRAME_BYTES = 0x7FFC00000000, 8 << 20, 64
LOCK_CALLS = {
    "mutex": "pthread_mutex_lock",
    "condition": "pthread_cond_wait",
    "barrier": "pthread_barrier_wait",
    "semaphore": "sem_wait",
}
# Where a wait of bare/waits.h sleeps, unless the test gives frames.
WAIT_CALLS = {
    **LOCK_CALLS,
    "sleep": "clock_nanosleep",
    "timeout": "pthread_cond_timedwait",
    "rwlock": "pthread_rwlock_wrlock",
    "spinlock": "pthread_spin_lock",
    "gil": "pthread_cond_timedwait",
    "join": "pthread_join",
    "child": "waitpid",
    "file_lock": "flock",
    **dict.fromkeys(["storage", "outside", "pipe_read", "socket_read", "eventfd_read"], "read"),
    **dict.fromkeys(["pipe_write", "socket_write", "eventfd_write"], "write"),
}
SPINS, UNFINISHED, SUM = 1, 2, 16
OPERATION_FLAGS = {"pageable": 1, "pinned": 2, "blocks": 4, "graph": 8}


def typed(name, value):
    if isinstance(value, float):
        return name, "DOUBLE", double(value)
    return name, {bool: "BOOL", str: "NAME"}.get(type(value), "INT"), value


class Thread(Track):
    def __init__(self, process, name, start):
        pid = process.fields["pid"]
        self.process, self.now, self.frames = process, start, []
        self.stack_top = STACK_TOP - len(process.threads) * STACK_BYTES
        ids = {"pid": pid, "tid": process.node.new_pid() if process.threads else pid}
        bounds = {"stack_low": self.stack_top - STACK_BYTES + 1, "stack_high": self.stack_top}
        super().__init__(process.node, process, "THREAD", name, start, user_ns=0, **ids, **bounds)
        process.threads.append(self)

    def last_ns(self):
        return max(self.now, super().last_ns())

    def until(self, ns):
        """The time from now to then, for any verb: main.work(main.until(50 * MS))."""
        self.check(ns >= self.now, f"it is already at {self.now} ns, which is past {ns} ns")
        return ns - self.now

    def skip(self, ns):
        """Lets time pass of which nothing is recorded."""
        self.check(isinstance(ns, int) and ns >= 0, f"{ns!r} is no duration in whole nanoseconds")
        self.timeline.moved.setdefault(self, self.now)
        self.now += ns

    def stack(self, *inner):
        return self.catalog.stack([*self.frames, *map(as_frame, inner)])

    def skip_to(self, ns):
        self.skip(self.until(ns))

    # Scopes

    @contextmanager
    def inside(self, *frames):
        """Functions that only samples see."""
        depth = len(self.frames)
        self.frames += map(as_frame, frames)
        yield
        del self.frames[depth:]

    @contextmanager
    def call(self, frame):
        """A traced function, which samples see too."""
        with self.inside(frame):
            probe = {
                "id": self.catalog.function(self.frames[-1]),
                "sp": self.stack_top - FRAME_BYTES * len(self.frames),
            }
            self.event("ENTER", self.now, **probe)
            yield
            self.event("EXIT", self.now, **probe)

    @contextmanager
    def slice(self, frame, arguments=()):
        """Gives a list, for the arguments of its end."""
        function, closing = self.catalog.function(frame), []
        self.event("BEGIN", self.now, arguments, id=function)
        yield closing
        self.event("END", self.now, closing, id=function)

    def region(self, name, **arguments):
        return self.slice(Frame(name, module="", kind="REGION"), [typed(*pair) for pair in arguments.items()])

    def python(self, name, file="/home/user/script.py", line=1):
        """A traced call of a Python function."""
        return self.slice(Frame(name, "script", file, line, kind="PYTHON", source="python"))

    def instant(self, name, kind="INSTANT"):
        self.event("INSTANT", self.now, id=self.catalog.function(Frame(name, module="", kind=kind)))

    def progress(self, name):
        self.instant(name, kind="PROGRESS")

    # Running and sleeping. `frames` go below those of the open scopes.

    def work(self, ns, *frames):
        """It is sampled in the middle of each period and of the rest, so the samples add up exactly."""
        start, period_ns = self.now, self.timeline.sampling_period_ns
        self.skip(ns)
        self.fields["user_ns"] += ns * self.timeline.repetition.count
        if period_ns:
            self.check(frames or self.frames, "work needs a function: name one, or open one with call() or inside()")
            for done_ns in range(0, ns, period_ns):
                sample_ns = min(period_ns, ns - done_ns)
                self.event("SAMPLE", start + done_ns + (sample_ns + 1) // 2, id=self.stack(*frames), value=sample_ns)

    def block(self, ns, *frames):
        self.skip(ns)
        if ns and self.timeline.sampling_period_ns:
            self.event("BLOCKED", self.now, id=self.stack(*frames), value=ns)

    def sleep(self, ns):
        self.wait_as("sleep", ns)

    # Waits, in the form of capture/wait.h. A kind is one of bare/waits.h, such as "mutex" or "pipe_read".

    def wait_event(self, kind, stack, slept, by, on=None, **fields):
        self.check(not by or by.node is self.node, f"{by} is on another node, so no wait can name it")
        if self.timeline.sampling_period_ns:
            fields.update(is_given=1, kind=Word(f"WAIT_{kind.upper()}"), waker=by.id if by else 0)
            fields.update(object=self.timeline.identity("lock", on) if on else 0)
            self.event("BLOCKED", self.now, id=stack, value=slept, **{f"wait.{name}": fields[name] for name in fields})

    def wait_as(self, kind, ns=None, *frames, until=None, by=None, on=None, latency=0, spins=False, unfinished=False):
        """Waits for `ns`, or else `until` the time that another thread has reached, which then is the one that it is
        ended `by`. That comes `latency` ns before the end. `on` names the object."""
        if until:
            by, ns = until, until.now + latency - self.now if until.now > self.now else 0
        if not ns:
            return
        frames = frames or [libc(WAIT_CALLS.get(kind, "syscall"))]
        if spins:
            self.work(ns, *frames)
        else:
            self.skip(ns)
        fields = {"flags": SPINS * spins | UNFINISHED * unfinished, "length_ns": ns, "latency_ns": latency}
        self.wait_event(kind, self.stack(*frames), 0 if spins else ns, by, on, **fields)

    wait = wait_as  # A rank has MPI_Wait under this name.

    def short_waits(self, kind, ns, *, count, waited, work, by=None, on=None):
        """Within `ns`, `count` waits of `waited` ns in all, as a sum. The rest of the time goes to `work`."""
        self.work(ns - waited, work)
        self.skip(waited)
        stack = self.stack(libc(WAIT_CALLS.get(kind, "syscall")))
        self.wait_event(kind, stack, waited, by, on, flags=SUM, length_ns=ns, count=count, waited_ns=waited)

    def start_thread(self, name, latency=0):
        thread = self.process.thread(name, self.now + latency)
        thread.wait_event("start", 0, 0, self, latency_ns=latency)
        return thread

    def fork(self, name, latency=0):
        """Gives the new process's main thread."""
        thread = self.node.process(name, self.now + latency).main
        thread.wait_event("start", 0, 0, self, latency_ns=latency)
        return thread

    def join(self, other):
        """Waits for a thread or a process, all of which must have been told."""
        is_thread = isinstance(other, Thread)
        last = other if is_thread else max(other.threads, key=Thread.last_ns)
        by = last if last.node is self.node else None
        self.wait_as("join" if is_thread else "child", max(other.last_ns() - self.now, 0), by=by)

    # Locks

    def lock_tally(self, lock, kind, values):
        identity = {"name": kind, "subject": lock, "number": self.timeline.identity("lock", lock)}
        self.process.tally("LOCK", values, stack=self.stack(), **identity)

    def wait_for(self, lock, ns, kind="mutex", by=None):
        self.check(kind in LOCK_CALLS, f"a lock is one of {', '.join(LOCK_CALLS)}, not {kind!r}")
        address = ("lock", "POINTER", self.timeline.identity("lock", lock))
        with self.slice(Frame(f"{kind} wait", module="", kind="WAIT", source="pthread"), [address]):
            self.wait_as(kind, ns, by=by, on=lock)
        self.lock_tally(lock, kind, {"LOCK_WAITS": 1, "LOCK_WAIT_TIME": ns})

    @contextmanager
    def holding(self, lock, caused_wait=0):
        """Holds a mutex, for which others wait `caused_wait` ns in all."""
        start = self.now
        yield
        self.lock_tally(
            lock, "mutex", {"LOCK_HOLDS": 1, "LOCK_HOLD_TIME": self.now - start, "LOCK_CAUSED_TIME": caused_wait}
        )

    # I/O

    def io_slice(self, call, path):
        """A call that adds to no total."""
        return self.slice(libc(call, source="io"), [("path", "NAME", path)])

    def file_call(self, call, path, ns, size=0):
        start = self.now
        with self.io_slice(call, path):
            self.wait_as("storage", ns, libc(call))
        self.process.file_totals(call, path, ns, size, during=(start, self.now), frames=self.frames)

    def open(self, path, ns):
        self.file_call("open", path, ns)

    def read(self, path, ns, size):
        """Each read goes on where the one before ended."""
        self.file_call("read", path, ns, size)

    def write(self, path, ns, size):
        self.file_call("write", path, ns, size)

    # Devices

    def launch(self, queue, name, ns, delay=0, size=None, flags=()):
        """Takes no time. The kernel, or with a `size` the copy, starts after the delay, once the queue is free.
        `flags` are of OPERATION_FLAGS. With "blocks", the call does last until its end."""
        work = self.timeline.identity("work", queue, len(queue.events))
        start, kind = max(self.now + delay, queue.now), "KERNEL" if size is None else "COPY"
        call = queue.api_call("cuLaunchKernel" if size is None else "cuMemcpyAsync")
        with self.slice(call) as closing:
            closing.append((queue.api, "SUBMITS", repeating(work)))
            keys = [("site", "KEY", self.stack(call))] if self.frames else []
            keys += [("flags", "KEY", sum(OPERATION_FLAGS[flag] for flag in flags))] if flags else []
            delay_ns = start - self.now
            if "blocks" in flags:
                self.block(start + ns - self.now, call)
                closing.append((queue.api, "AWAITS", repeating(work)))
        fields = {"kind": Word(f"OPERATION_{kind}"), "id": work, "duration_ns": ns, "delay_ns": delay_ns}
        queue.now, queue.last_work = start + ns, work
        self.timeline.moved[queue] = None
        queue.event(
            "OPERATION",
            queue.now,
            keys if size is None else [*keys, ("bytes", "AMOUNT", size)],
            id=self.catalog.function(Frame(name, module="", kind="OPERATION", source="gpu")),
            **{f"operation.{field}": value for field, value in {**fields, "launcher": self.id}.items()},
        )

    def launch_graph(self, *nodes):
        """Each node is a queue, a kernel's name, its delay from now and its time. The first queue is the launch's."""
        own = nodes[0][0]
        work = own.last_work = self.timeline.identity("work", own, len(own.events))
        with self.slice(own.api_call("cuGraphLaunch")) as closing:
            closing.append((own.api, "SUBMITS", work))
        for queue, name, delay, ns in nodes:
            fields = {"kind": Word("OPERATION_KERNEL"), "id": work, "duration_ns": ns, "delay_ns": delay}
            queue.now = self.now + delay + ns
            queue.event(
                "OPERATION",
                queue.now,
                id=self.catalog.function(Frame(name, module="", kind="OPERATION", source="gpu")),
                **{f"operation.{field}": value for field, value in {**fields, "launcher": self.id}.items()},
            )
        own.now = max(queue.now for queue, *_ in nodes)

    def synchronize(self, queue):
        self.check(queue.last_work, f"nothing has been launched on {queue}")
        call = queue.api_call("cuStreamSynchronize")
        with self.slice(call, [("site", "KEY", self.stack(call))] if self.frames else []) as closing:
            self.block(max(queue.now - self.now, 0), call)
            closing.append((queue.api, "AWAITS", repeating(queue.last_work)))
