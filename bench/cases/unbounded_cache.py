# A cache of byte strings is never trimmed, while other objects come and go.
# options: --heap
# kind: growing_memory
# names: remember
import time

from planted import IS_FIXED

cache: "dict[object, bytes]" = {}


def tokenize(step: int) -> "list[str]":
    return [str(step + i) for i in range(3000)]


def remember(step: int) -> None:
    for i in range(1000):
        cache[i if IS_FIXED else (step, i)] = bytes(300)


for step in range(400):
    tokenize(step)
    remember(step)
    time.sleep(0.003)
