# The workers that feed the loop are themselves waiting for storage.
# kind: starved_consumer
# names: fetch_remote
# gain: yes
import multiprocessing
import time

from planted import IS_FIXED, burn


def fetch_remote() -> None:
    time.sleep(0.002 if IS_FIXED else 0.05)


def worker(queue: "multiprocessing.Queue[int]") -> None:
    for item in range(50):
        fetch_remote()
        queue.put(item)


def train(queue: "multiprocessing.Queue[int]") -> None:
    for _ in range(100):
        queue.get()
        for _ in burn(6):
            sum(range(5000))


if __name__ == "__main__":
    batches: "multiprocessing.Queue[int]" = multiprocessing.Queue()
    for _ in range(2):
        multiprocessing.Process(target=worker, args=(batches,)).start()
    train(batches)
