"""Gets stuck for ever on each kind of Python's locks, or with `gil` on the GIL."""

import ctypes
import os
import queue
import sys
import threading

cache_lock, left_lock, right_lock, own_lock = (threading.Lock() for _ in range(4))
state_lock = threading.RLock()
ready = threading.Semaphore(0)
both = threading.Barrier(2)
never, _ = os.pipe()


def start(target, *arguments, name=None):
    thread = threading.Thread(target=target, args=arguments, name=name or target.__name__)
    thread.start()
    ready.acquire()
    return thread


def rest():
    ready.release()
    os.read(never, 1)


def former():
    with cache_lock:
        pass
    rest()


def prefetch():
    for _ in range(1):
        with cache_lock:
            try:
                rest()
            finally:
                print("unreachable")


def load_shard():
    ready.release()
    with cache_lock:
        pass


def cross(first, second):
    first.acquire()
    ready.release()
    both.wait()
    second.acquire()


def relock():
    with own_lock:
        ready.release()
        with own_lock:
            pass


def keep_state():
    state_lock.acquire()


def keeper():
    keep_state()
    rest()


def patient():
    ready.release()
    state_lock.acquire(timeout=3600)


class Store:
    def __init__(self):
        self.lock = threading.Lock()

    def save(self):
        with self.lock:
            rest()

    def load(self):
        ready.release()
        with self.lock:
            pass


def consume():
    ready.release()
    queue.Queue().get()


def count():
    ready.release()
    while True:
        pass


if sys.argv[1:] == ["gil"]:
    start(count)
    ctypes.PyDLL(None).pause()  # which keeps the GIL
start(former)
start(prefetch)
loader = start(load_shard)
start(cross, left_lock, right_lock, name="left")
start(cross, right_lock, left_lock, name="right")
for function in (relock, keeper, patient, consume):
    start(function)
other, store = Store(), Store()
start(other.save, name="bystander")
start(store.save)
start(store.load)
loader.join()
