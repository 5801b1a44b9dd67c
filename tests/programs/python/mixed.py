"""Works and sleeps at lines that are known by their comments. Each argument names a case."""

import asyncio
import ctypes
import functools
import multiprocessing
import os
import sys
import threading
import time
import zlib

libc = ctypes.CDLL(None)
NOISE = os.urandom(1 << 18)


def burn(seconds=0.05):
    end = time.thread_time() + seconds
    while time.thread_time() < end:
        sum(i for i in range(500))  # burning


def decorated(function):
    @functools.wraps(function)
    def wrapper(*arguments):
        return function(*arguments)

    return wrapper


class Model:
    """
def not_a_function():
    """  # fmt: skip

    class Layer:
        @staticmethod
        @decorated
        def forward():
            burn()  # in a method

    def fit(self):
        def step():
            self.Layer.forward()  # in a closure

        step()


def größe():
    burn()


def names():
    Model().fit()
    (lambda: größe())()


def sleeps():
    time.sleep(0.01)  # short sleep
    time.sleep(0.2)  # long sleep


def compresses():
    end = time.thread_time() + 0.05
    while time.thread_time() < end:
        zlib.compress(NOISE)  # in a library


def compare(left, right):
    burn(0.03)
    time.sleep(0.1)
    return 0


def calls_back():
    callback = ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_void_p, ctypes.c_void_p)(compare)
    key = ctypes.c_int()
    libc.bsearch(ctypes.byref(key), ctypes.byref(key), ctypes.c_size_t(1), ctypes.c_size_t(4), callback)


def produce():
    burn()
    yield


def relay():
    yield from produce()


async def serve():
    await asyncio.sleep(0)
    burn()


def generates():
    list(relay())
    asyncio.run(serve())


def never_wakes():
    threading.Event().wait()  # for ever


def threads():
    threading.Thread(target=never_wakes, daemon=True).start()
    worker = threading.Thread(target=burn)
    worker.start()
    worker.join()
    time.sleep(0.5)


def in_child():
    burn()


def children():
    for method in ("fork", "spawn"):
        child = multiprocessing.get_context(method).Process(target=in_child)
        child.start()
        child.join()


def save(path):
    with open(path, "wb") as file:
        file.write(NOISE)  # writing


def saves_first():
    save("first.bin")


def saves_second():
    save("second.bin")


def writes():
    saves_first()
    saves_second()


def main():
    for case in sys.argv[1:]:
        globals()[case]()


if __name__ == "__main__":
    main()
