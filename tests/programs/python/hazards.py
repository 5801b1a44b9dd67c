"""Does what leaves an interpreter's frames half built or freed, for some CPU time each. Arguments name the cases."""

import gc
import sys
import threading
import time

SECONDS = 0.25


def repeat(action):
    end, count = time.process_time() + SECONDS, 0
    while time.process_time() < end:
        action(count)
        count += 1


def descend(depth):
    return descend(depth - 1) if depth else 0


def chunks():
    """Each descent maps parts of the data stack, and each return unmaps them."""
    repeat(lambda _: descend(900))


def nested(depth):
    yield from nested(depth - 1) if depth else range(50)


def generators():
    repeat(lambda _: sum(map(lambda number: number, nested(5))))


class Finalized:
    def __del__(self):
        descend(3)


def drop(depth):
    _local = Finalized()
    if depth:
        drop(depth - 1)


def finalizers():
    repeat(lambda _: drop(200))


def start_and_join(_):
    workers = [threading.Thread(target=descend, args=(300,)) for _ in range(4)]
    for worker in workers:
        worker.start()
    for worker in workers:
        worker.join()


def dying_threads():
    repeat(start_and_join)


def run_new(kind, number):
    """All of these have one size, so each takes the memory of the one before."""
    namespace = {"__name__": "made"}
    source = f"def {kind}_{number % 100:02}():\n    for _ in range(3000): pass"
    exec(compile(source, f"{kind}.py", "exec"), namespace)
    namespace.pop(f"{kind}_{number % 100:02}")()
    gc.collect(0)


def run_left(number):
    run_new("left", number)


def run_rite(number):
    run_new("rite", number)


def freed_code():
    repeat(lambda number: (run_left(number), run_rite(number)))


def endless_code():
    """Each function has a new name, and allocates enough for --heap to take its stack."""
    for number in range(17_000):
        exec(f"def made_{number}(): bytes(1 << 22)\nmade_{number}()", {})
    drop_large()


def drop_large():
    bytes(1 << 24)


def greenlets():
    from greenlet import getcurrent, greenlet

    def green(depth):
        return green(depth - 1) if depth else getcurrent().parent.switch()

    def switch(_):
        started = [greenlet(green) for _ in range(8)]
        for one in started:
            one.switch(20)
        for one in started[::2]:
            one.switch()

    repeat(switch)


def hash_forever():
    import hashlib

    data = bytes(1 << 26)
    while True:
        hashlib.sha256(data)


def dive(depth):
    dive(depth - 1) if depth else hash_forever()


def daemons():
    """They run without the GIL while the interpreter is finalized, and frees their frames."""
    for _ in range(3):
        threading.Thread(target=dive, args=(600,), daemon=True).start()
    repeat(lambda _: time.sleep(0.01))


for case in sys.argv[1:]:
    globals()[case]()
print("survived")
