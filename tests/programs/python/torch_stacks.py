import threading

import torch
from torch.profiler import profile

model = torch.nn.Linear(4, 4)


def step():
    return model(torch.ones(4, 4)).sum()


def main():
    done = threading.Event()
    sleeper = threading.Thread(target=done.wait, daemon=True)
    sleeper.start()
    with profile(with_stack=True) as session:
        step()
    done.set()
    sleeper.join()
    print(sorted(event.name for event in session.events() if event.name.startswith("aten::")))
    step()


main()
