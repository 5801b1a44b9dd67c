# One second of a longer run is recorded; its callers were entered before.
# options: --delay 1 --duration 1
# kind: hot_function|hot_loop
# names: tokenize
from planted import IS_FIXED, burn


def tokenize() -> None:
    total = 0
    for i in range(300000):
        total += i


def train() -> None:
    for _ in burn(2500 if IS_FIXED else 12000):
        tokenize()


train()
