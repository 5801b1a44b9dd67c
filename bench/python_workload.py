"""`deep` spins below 30 Python frames; `mixed` has four parts, in Python and in C."""

import sys
import time


def deep() -> None:
    """With the module, this function and the call, 27 different functions make 30."""
    source = "".join(f"def level_{n}(): level_{n + 1}()\n" for n in range(26))
    namespace: dict[str, object] = {}
    exec(source + "def level_26():\n    for _ in range(400_000_000): pass", namespace)
    exec("level_0()", namespace)


def interprets() -> None:
    total = 0
    for number in range(400_000):
        total += number % 7


def allocates() -> None:
    sorted((number % 97, str(number)) for number in range(20_000))


def parses() -> None:
    import json

    for number in range(2000):
        json.loads(json.dumps({"number": number, "list": [1.5, "text", None]}))


def compresses() -> None:
    import zlib

    zlib.compress(repr(list(range(20_000))).encode())


def mixed() -> None:
    """Prints the CPU time of each part."""
    used_ns = dict.fromkeys((interprets, allocates, parses, compresses), 0)
    for _ in range(100):
        for part in used_ns:
            start_ns = time.thread_time_ns()
            part()
            used_ns[part] += time.thread_time_ns() - start_ns
    for part, ns in used_ns.items():
        print("part", part.__name__, ns)


{"deep": deep, "mixed": mixed}[sys.argv[1]]()
