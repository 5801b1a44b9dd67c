"""Threads that all meet new functions at once, while others are freed and the process forks."""

import gc
import os
import sys
import threading

import kymo

THREADS, ROUNDS = 4, 1500


def shared(number):
    return abs(number)


def work(barrier):
    barrier.wait()
    for number in range(ROUNDS):
        names = {"__name__": "made", "shared": shared}
        exec(compile("def fresh(n): return shared(n)", "made.py", "exec"), names)
        names["fresh"](number)
        if number % 500 == 0:
            with kymo.region("tidy", number=number):
                gc.collect()


barrier = threading.Barrier(THREADS)
threads = [threading.Thread(target=work, args=(barrier,)) for _ in range(THREADS)]
for thread in threads:
    thread.start()
for _ in range(3):
    if not (child := os.fork()):
        (lambda: os._exit(0))()
    assert os.waitpid(child, 0)[1] == 0
for thread in threads:
    thread.join()
print(getattr(sys, "_is_gil_enabled", lambda: True)())
