# A list of small objects grows with every step.
# options: --heap
# kind: growing_memory
# names: log_metrics
import time

from planted import IS_FIXED

history: "list[object]" = []


def log_metrics(step: int) -> None:
    if IS_FIXED:
        history.clear()
    history.append([{"step": step, "value": i * 1.5} for i in range(1500)])


for step in range(400):
    log_metrics(step)
    time.sleep(0.004)
