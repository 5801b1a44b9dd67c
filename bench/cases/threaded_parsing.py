# Two threads parse in pure Python, so they only take turns.
# kind: gil_contention
# names: parse_records
# gain: yes
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor

from planted import IS_FIXED, burn


def parse_records(ms: int) -> None:
    for _ in burn(ms):
        sum(len(word) for word in ("a,b,c" * 200).split(","))


if __name__ == "__main__":
    with (ProcessPoolExecutor if IS_FIXED else ThreadPoolExecutor)(2) as pool:
        list(pool.map(parse_records, [200] * 10))
