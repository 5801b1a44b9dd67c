"""Rounds in which `longer` and `shorter` take 10 and 6 ms side by side. Both sleep, so their times are fixed."""

import sys
import threading
import time

import kymo

barrier = threading.Barrier(2)


def longer():
    time.sleep(0.010)  # longer


def shorter():
    time.sleep(0.006)  # shorter


def helper():
    while True:
        shorter()
        barrier.wait()


threading.Thread(target=helper, daemon=True).start()
end = time.monotonic() + float(sys.argv[1])
while time.monotonic() < end:
    longer()
    barrier.wait()
    kymo.progress("round")
