# Threads download while they hold the cache's lock.
# kind: contended_lock
# names: download|look_up
# gain: yes
import threading
import time

from planted import IS_FIXED

cache_lock = threading.Lock()


def download() -> None:
    time.sleep(0.01)


def look_up() -> None:
    for _ in range(40):
        if IS_FIXED:
            download()
        with cache_lock:
            if not IS_FIXED:
                download()
        time.sleep(0.002)


threads = [threading.Thread(target=look_up) for _ in range(4)]
for thread in threads:
    thread.start()
for thread in threads:
    thread.join()
