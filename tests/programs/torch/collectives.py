"""Three ranks make calls of known sizes, with a known late rank. It starts them itself, unless torchrun has."""

import os
import sys
import time
from pathlib import Path

import torch
import torch.distributed as dist
import torch.multiprocessing as mp

RANKS, LATE_S = 3, 0.2


def floats(count):
    return torch.ones(count)


def collectives(rank):
    dist.all_reduce(floats(1000))
    dist.all_reduce(torch.ones(10, dtype=torch.int64), async_op=True).wait()
    dist.broadcast(floats(100), src=1)
    dist.all_gather([floats(10) for _ in range(RANKS)], floats(10))
    dist.gather(floats(5), [floats(5) for _ in range(RANKS)] if rank == 0 else None, dst=0)
    dist.scatter(floats(7), [floats(7) for _ in range(RANKS)] if rank == 2 else None, src=2)
    dist.reduce(floats(3), dst=0)
    dist.all_to_all_single(floats(6), floats(6))


def messages(rank):
    pair = dist.new_group([1, 2])
    if rank == 1:
        dist.send(floats(50), dst=2, group=pair)
        dist.isend(floats(20), dst=0, tag=3).wait()
    elif rank == 2:
        dist.recv(floats(50), src=1, group=pair)
    else:
        assert dist.recv(floats(20), tag=3) == 1
    if rank:
        dist.barrier(pair)


def refused():
    """The back end itself refuses this, by an exception."""
    try:
        dist.all_gather([floats(1)], floats(1))
    except (RuntimeError, ValueError):
        return
    sys.exit("it was not refused")


def come_last(rank, step, loss):
    """Rank 2 begins its backward pass after the others have launched their buckets."""
    marks = [Path(f"launched-{step}-{other}") for other in (0, 1)]
    if rank < 2:
        loss.register_hook(lambda _: torch.autograd.Variable._execution_engine.queue_callback(marks[rank].touch))
        return
    while not all(mark.exists() for mark in marks):
        time.sleep(0.01)
    time.sleep(LATE_S)


def train(rank):
    model = torch.nn.parallel.DistributedDataParallel(torch.nn.Sequential(torch.nn.Linear(8, 8)))
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
    batches = torch.utils.data.DataLoader(torch.ones(3, 8), num_workers=1, multiprocessing_context="fork")
    for step, batch in enumerate(batches):
        loss = model(batch).sum()
        come_last(rank, step, loss)
        loss.backward()
        optimizer.step()


def main(rank, method):
    dist.init_process_group("gloo", init_method=method, rank=rank, world_size=RANKS)
    if rank == 1:
        refused()
    collectives(rank)
    messages(rank)
    train(rank)
    dist.barrier()
    dist.destroy_process_group()


if __name__ == "__main__":
    torch.set_num_threads(1)
    if "RANK" in os.environ:
        main(int(os.environ["RANK"]), "env://")
    else:
        mp.start_processes(main, (f"file://{os.getcwd()}/store",), RANKS, start_method=sys.argv[1])
