"""Rank 1 waits for a lock that its thread 'prefetch' holds, and the other waits for rank 1."""

import os
import socket
import threading

import torch
import torch.distributed as dist

cache_lock, holds = threading.Lock(), threading.Event()


def prefetch():
    never, _ = socket.socketpair()
    with cache_lock:
        holds.set()
        os.read(never.fileno(), 1)


def load_shard():
    with cache_lock:
        pass


dist.init_process_group("gloo")
for step in range(1, 5):
    if step == 3 and dist.get_rank() == 1:
        threading.Thread(target=prefetch, name="prefetch", daemon=True).start()
        holds.wait()
        load_shard()
    dist.all_reduce(torch.ones(4))
