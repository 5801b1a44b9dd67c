# One task is most of the work, so more workers would not help.
# kind: thread_imbalance|serial_section
# names: featurize
import multiprocessing

from planted import IS_FIXED, burn


def featurize(ms: int) -> None:
    for _ in burn(ms):
        sum(range(5000))


if __name__ == "__main__":
    with multiprocessing.Pool(2) as pool:
        pool.map(featurize, [100] * 20 if IS_FIXED else [1810] + [10] * 19, 1)
