# Checkpoints are written and synced on the training thread, after every step.
# kind: slow_io
# names: save_checkpoint
# gain: yes
import os
import time

from planted import IS_FIXED, burn

weights = os.urandom(1 << 20) * 24


def train_step() -> None:
    for _ in burn(100):
        sum(range(5000))


def save_checkpoint() -> None:
    for shard in range(100):
        with open(f"shard{shard % 2}.bin", "wb") as file:
            file.write(weights)
            file.flush()
            os.fsync(file.fileno())
        if time.monotonic() > began + 0.15:
            break


for _ in range(8):
    train_step()
    began = time.monotonic()
    if not IS_FIXED:
        save_checkpoint()
