# One prefetching thread cannot keep a bounded queue full.
# kind: starved_consumer
# names: decode_image
# gain: yes
import queue
import threading
import time

from planted import IS_FIXED, burn

batches: "queue.Queue[int]" = queue.Queue(4)


def decode_image() -> None:
    time.sleep(0.004 if IS_FIXED else 0.025)


def prefetch() -> None:
    for item in range(70):
        decode_image()
        batches.put(item)


def fit() -> None:
    for _ in range(70):
        batches.get()
        for _ in burn(8):
            time.sleep(0)
            sum(range(5000))


threading.Thread(target=prefetch).start()
fit()
