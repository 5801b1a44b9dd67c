"""Calls of every shape, in known numbers."""

import asyncio
import os
import sys
import threading
import time


class Tree:
    def fib(self, n):
        return n if n < 2 else self.fib(n - 1) + self.fib(n - 2)

    @staticmethod
    def outer():
        def inner():
            return 1

        return inner() + inner()


def numbers():
    yield from range(5)


def fails(depth):
    if not depth:
        raise ValueError
    fails(depth - 1)


async def nap():
    for _ in range(3):
        await asyncio.sleep(0)


async def naps():
    await asyncio.gather(nap(), nap())


def in_thread():
    Tree.outer()


def load():
    with open(__file__, "rb") as source:
        return source.read()


def spin():
    end = time.thread_time() + 0.15
    # Like BURN_MS in work.h, and for its reason, it seldom reads its CPU time.
    while time.thread_time() < end:
        until = time.monotonic() + end - time.thread_time()
        while time.monotonic() < until:
            sum(range(100_000))


def main():
    Tree().fib(10)
    sum(numbers())
    try:
        fails(3)
    except ValueError:
        load()
    asyncio.run(naps())
    spin()
    time.sleep(0.05)
    if "threads" in sys.argv:
        threads = [threading.Thread(target=in_thread) for _ in range(3)]
        for thread in threads:
            thread.start()
        for thread in threads:
            thread.join()
    print(sys.argv[1:], sys.path[1:], sorted(os.environ))


if __name__ == "__main__":
    main()
