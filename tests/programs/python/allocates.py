"""Allocates known amounts of small objects. The argument says what else it does."""

import os
import sys
import tracemalloc

COUNT = 400_000
way = sys.argv[1]


def keep():
    kept = [None] * COUNT
    for i in range(COUNT):
        kept[i] = b"k" * (100 + i % 2)  # the leak
    return kept


def churn():
    for i in range(COUNT):
        b"c" * (200 + i % 2)


if way == "attached":
    print("ready", flush=True)
    input()
if way == "tracemalloc":
    tracemalloc.stop()
    tracemalloc.start()
    traced = bytearray(1_000_000)
    assert tracemalloc.get_traced_memory()[0] > len(traced)
if way in ("tracemalloc", "attached"):
    tracemalloc.stop()
blocks = sys.getallocatedblocks()
kept = keep()
churn()
print(sys.getsizeof(b"k" * 100) * COUNT, sys.getallocatedblocks() - blocks >= COUNT, flush=True)
# Without tidying up, so that what is kept stays unfreed.
os._exit(0)
