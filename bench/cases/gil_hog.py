# Each time that the server wakes, it waits for the GIL.
# kind: gil_contention
# names: fold_metrics
# gain: yes
import threading
import time

from planted import IS_FIXED

stop = threading.Event()


def fold_metrics() -> None:
    while not stop.wait(0.1 if IS_FIXED else 0):
        for _ in range(100000):
            pass


def serve() -> None:
    for _ in range(300):
        time.sleep(0.002)


threading.Thread(target=fold_metrics).start()
serve()
stop.set()
