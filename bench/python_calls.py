"""Prints the nanoseconds that a call of an empty function takes."""

import time

CALLS = 3_000_000


def empty() -> None:
    pass


def main() -> None:
    start_ns = time.perf_counter_ns()
    for _ in range(CALLS):
        empty()
    print((time.perf_counter_ns() - start_ns) / CALLS)


main()
