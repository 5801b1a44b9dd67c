"""NCCL's kernels, with the arguments that sources/nccl/batches.c gives them."""

from .catalog import Frame, Word, repeating

KERNEL = "ncclDevKernel_Generic(ncclDevKernelArgsStorage<4096ul>)"
BUS_FACTORS = {"ncclAllReduce": lambda n: 2 * (n - 1) / n, "ncclAllGather": lambda n: (n - 1) / n}


class Gpu:
    """A thread's device, with a stream for computing and one for NCCL."""

    def __init__(self, host, device="GPU 0"):
        self.host = host
        self.stream, self.nccl_stream = (host.process.queue(f"stream {n}", device) for n in (7, 20))
        self.awaited = {}  # by stream: the time and the work of the event that its next kernel waits for

    def order(self, stream, after):
        """As cudaStreamWaitEvent does."""
        self.awaited[stream] = (after.now, after.last_work)

    def ready_ns(self, stream):
        return max(self.host.now, stream.now, self.awaited.get(stream, (0, 0))[0])

    def run(self, stream, name, end_ns, arguments=()):
        host, start = self.host, self.ready_ns(stream)
        _, awaited = self.awaited.pop(stream, (0, 0))
        work = host.timeline.identity("work", stream, len(stream.events))
        with host.slice(stream.api_call("cuLaunchKernel")) as closing:
            closing.append((stream.api, "SUBMITS", repeating(work)))
        stream.now, stream.last_work = end_ns, work
        host.timeline.moved[stream] = None
        fields = {"kind": Word("OPERATION_KERNEL"), "id": work, "duration_ns": end_ns - start}
        fields.update(delay_ns=start - host.now, launcher=host.id)
        stream.event(
            "OPERATION",
            end_ns,
            [*arguments, *([(stream.api, "AWAITS", repeating(awaited))] if awaited else [])],
            id=host.catalog.function(Frame(name, module="", kind="OPERATION", source="gpu")),
            **{f"operation.{field}": value for field, value in fields.items()},
        )

    def compute(self, name, ns):
        self.run(self.stream, name, self.ready_ns(self.stream) + ns)

    def await_nccl(self):
        self.order(self.stream, after=self.nccl_stream)

    def synchronize(self):
        self.host.synchronize(max(self.stream, self.nccl_stream, key=lambda stream: stream.now))


class Communicator:
    """Each call waits for what its device has been given to compute. `is_seen=False` gives only the kernels' names."""

    def __init__(self, gpus, name=77, is_seen=True):
        self.gpus, self.name, self.is_seen, self.number = gpus, name, is_seen, 0
        self.timeline = gpus[0].host.timeline

    def arrive(self, gpu):
        if gpu.stream.last_work:
            gpu.order(gpu.nccl_stream, after=gpu.stream)
        return gpu.ready_ns(gpu.nccl_stream)

    def run(self, gpu, call, end_ns, size, bus_size, more):
        arguments = [("call", "NAME", call), ("communicator", "UINT", self.name)]
        arguments += [("rank", "UINT", self.gpus.index(gpu)), ("members", "UINT", len(self.gpus))]
        arguments += [("bytes", "AMOUNT", size), ("bus_bytes", "UINT", bus_size), *more]
        gpu.run(gpu.nccl_stream, KERNEL, end_ns, arguments if self.is_seen else [])

    def collective(self, call, ns, size, root=None):
        """It takes `ns` from when the last member has come; with a root, from when that and the member itself have."""
        self.number += 1
        identity = repeating(self.timeline.identity(self, self.number))
        pattern = Word("COLLECTIVE_LOOSE" if root else "COLLECTIVE_OF_ALL")
        more = [("number", "UINT", self.number), ("pattern", "KEY", pattern), ("collective", "KEY", identity)]
        starts = {gpu: self.arrive(gpu) for gpu in self.gpus}
        bus_size = round(size * BUS_FACTORS.get(call, lambda _: 1)(len(self.gpus)))
        for gpu, start in starts.items():
            self.run(gpu, call, (max(start, starts[root]) if root else max(starts.values())) + ns, size, bus_size, more)

    def all_reduce(self, ns, size):
        self.collective("ncclAllReduce", ns, size)

    def transfer(self, sender, receiver, ns, size, is_buffered=False):
        identity = repeating(self.timeline.identity(self, sender, len(sender.nccl_stream.events)))
        sent, posted = self.arrive(sender), self.arrive(receiver)
        end = max(sent, posted) + ns
        self.run(sender, "ncclSend", sent + ns if is_buffered else end, size, size, [("sends", "KEY", identity)])
        self.run(receiver, "ncclRecv", end, size, size, [("receives", "KEY", identity)])
