"""Waits for the GIL, the collector, an event loop or imports, as the first argument says."""

import asyncio
import contextvars
import ctypes
import gc
import os
import queue
import sys
import threading
import time
import traceback
from concurrent.futures import ThreadPoolExecutor


def in_thread(function, name):
    thread = threading.Thread(target=function, name=name)
    thread.start()
    return thread


def gil():
    """A C call keeps the GIL for 0.3 s, while the main thread wants it."""
    usleep = ctypes.PyDLL(None).usleep
    nap = ctypes.CDLL(None).usleep
    naps, done = [], []

    def keep():
        while not naps:
            time.sleep(0.01)
        usleep(400000)  # keeps it
        done.append(True)

    thread = in_thread(keep, "keeper of the GIL")
    while not done:
        naps.append(nap(1000))  # wants it
    thread.join()


def short_turns():
    def take_turns():
        for _ in range(20000):
            os.getcwd()

    for thread in [in_thread(take_turns, f"taker {number}") for number in range(2)]:
        thread.join()


def build(count):
    return [[] for _ in range(count)]  # sets off young collections


def collect():
    for _ in range(3):
        cycles = build(5)
        for cycle in cycles:
            cycle.append(cycle)
        del cycles, cycle
        gc.collect()  # collects all


def collector():
    gc.collect()
    before = gc.get_stats()
    kept = build(100000)
    collect()
    print(sum(new["collections"] - old["collections"] for old, new in zip(before, gc.get_stats())), flush=True)
    return kept


def look_up():
    time.sleep(0.06)  # blocks


async def handle():
    for _ in range(2):
        look_up()
        await asyncio.sleep(0)


async def polite():
    await asyncio.sleep(0.05)
    await asyncio.get_running_loop().run_in_executor(None, contextvars.copy_context().run, look_up)


async def serve():
    await asyncio.gather(*(asyncio.create_task(handle(), name=f"request {n}") for n in range(2)), polite())


def loop():
    asyncio.run(serve())


def uvloop():
    import uvloop

    uvloop.run(serve())


def names():
    def rename():
        threading.current_thread().name = "renamed"

    in_thread(time.time, "a name of more than 15 bytes: ü").join()
    in_thread(rename, "first name").join()
    with ThreadPoolExecutor(1, thread_name_prefix="pool") as pool:
        pool.submit(int)


def resting():
    woken = threading.Event()
    thread = in_thread(woken.wait, "here before the attach")
    print("ready", flush=True)
    sys.stdin.read()
    woken.set()
    thread.join()


def wakers():
    lock, items, event = threading.Lock(), queue.Queue(), threading.Event()
    simple, locked = queue.SimpleQueue(), threading.Event()
    steps = [lock.release, lambda: items.put(1), lambda: simple.put(1), event.set, int]

    def give():
        lock.acquire()
        locked.set()
        for step in steps:
            time.sleep(0.1)
            step()

    thread = in_thread(give, "giver")
    locked.wait()
    for wait in (lock.acquire, items.get, simple.get, event.wait, thread.join):
        wait()


def imports():
    import slow_outer  # noqa: F401


def surroundings():
    """Prints what a profiler could have changed."""

    def fail():
        raise KeyError

    def show():
        try:
            contextvars.copy_context().run(fail)
        except KeyError:
            print([frame.name for frame in traceback.extract_stack() + traceback.extract_tb(sys.exc_info()[2])])

    async def task():
        show()

    asyncio.run(task())
    in_thread(show, "shower").join()
    print(sorted(sys.modules), gc.callbacks, len(sys.meta_path), sys.getprofile(), sys.gettrace())


globals()[sys.argv[1]]()
