"""One epoch of a DataLoader with two workers. An argument says who is killed on the way."""

import os
import signal
import sys

import torch

ITEMS = 64


class Items(torch.utils.data.Dataset):
    def __len__(self):
        return ITEMS

    def __getitem__(self, index):
        if index == 40 and "worker" in sys.argv:
            os.kill(os.getpid(), signal.SIGKILL)
        with open(f"item-{index}", "rb") as item:
            return torch.tensor(list(item.read()), dtype=torch.float32)


def step(number, batch):
    if number == 5 and "parent" in sys.argv:
        os.kill(os.getpid(), signal.SIGKILL)
    return float(batch.sum())


batches = torch.utils.data.DataLoader(Items(), batch_size=4, num_workers=2)
print(sum(step(number, batch) for number, batch in enumerate(batches)))
