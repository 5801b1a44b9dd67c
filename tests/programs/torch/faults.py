"""Two faults of training runs, and with --fixed their healthy twins."""

import os
import sys
import time

import torch
import torch.distributed as dist
import torch.multiprocessing as mp
from torch import nn

IS_FIXED = "--fixed" in sys.argv


def decode(seconds):
    end = time.thread_time() + seconds
    while time.thread_time() < end:
        sum(range(2000))


def augment(seconds):
    end = time.thread_time() + seconds
    while time.thread_time() < end:
        sum(range(2000))


class Images(torch.utils.data.Dataset):
    def __len__(self):
        return 120

    def __getitem__(self, index):
        decode(0.0005 if IS_FIXED else 0.02)
        return torch.ones(8)


class Heavy(nn.Module):
    """Takes the same time with any BLAS."""

    def forward(self, x):
        end = time.thread_time() + 0.01
        while time.thread_time() < end:
            sum(range(2000))
        return x


def new_model():
    torch.set_num_threads(1)
    return nn.Sequential(nn.Linear(8, 8), Heavy())


def train(model, batches, before_step=None):
    optimizer = torch.optim.SGD(model.parameters(), lr=1e-6)
    for batch in batches:
        if before_step:
            before_step()
        optimizer.zero_grad()
        model(batch).sum().backward()
        optimizer.step()


def loader():
    train(new_model(), torch.utils.data.DataLoader(Images(), 2, num_workers=1, multiprocessing_context="fork"))


def rank_main(rank):
    dist.init_process_group("gloo", init_method=f"file://{os.getcwd()}/store-{IS_FIXED}", rank=rank, world_size=2)
    model = nn.parallel.DistributedDataParallel(new_model())
    train(model, [torch.ones(2, 8)] * 60, lambda: augment(0.03 if rank == 1 and not IS_FIXED else 0.001))


if sys.argv[1] == "loader":
    loader()
else:
    mp.start_processes(rank_main, nprocs=2, start_method="fork")
