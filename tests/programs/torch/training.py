"""Trains with known sleeps in known layers, and prints what a profiler must not change."""

import sys
import time
import traceback

import torch
from torch import nn
from torch.profiler import profile, record_function
from torch.utils.checkpoint import checkpoint

STEPS = 3


class SleepsBackward(torch.autograd.Function):
    @staticmethod
    def forward(context, x, seconds):
        context.seconds = seconds
        return x.clone()

    @staticmethod
    def backward(context, gradient):
        if context.seconds is None:
            raise ValueError("in the backward pass")
        time.sleep(context.seconds)
        return gradient, None


class Sleep(nn.Module):
    def __init__(self, forward_s, backward_s):
        super().__init__()
        self.forward_s, self.backward_s = forward_s, backward_s

    def forward(self, x):
        time.sleep(self.forward_s)
        return SleepsBackward.apply(x, self.backward_s)


class Block(nn.Module):
    def __init__(self, forward_s, backward_s):
        super().__init__()
        self.attn, self.linear = Sleep(forward_s, backward_s), nn.Linear(8, 8)

    def forward(self, x):
        return self.linear(self.attn(x))


class Encoder(nn.Module):
    def __init__(self):
        super().__init__()
        self.layers = nn.ModuleList([Block(0.02, 0), Block(0, 0.03)])

    def forward(self, x):
        for layer in self.layers:
            x = layer(x)
        return x


class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.stem, self.encoder = nn.Linear(8, 8), Encoder()

    def forward(self, x):
        return self.encoder(self.stem(x))


class Task(nn.Module):
    """Its layers are called from another method than forward."""

    def __init__(self):
        super().__init__()
        self.first, self.saved = nn.Linear(8, 8), Block(0.02, 0)

    def training_step(self, x):
        return checkpoint(self.saved, self.first(x), use_reentrant=True).sum()


class Items(torch.utils.data.Dataset):
    def __len__(self):
        return STEPS

    def __getitem__(self, index):
        time.sleep(0.01)
        return torch.full((8,), float(index))


class Extended(torch.optim.SGD):
    def step(self):
        super().step()


def train():
    model = Net()
    torch.optim.SGD(model.parameters(), lr=0.1)  # so that its step opens a range too
    optimizer = Extended(model.parameters(), lr=0.1)
    for batch in torch.utils.data.DataLoader(Items()):
        with record_function("my step"):
            loss = model(batch).sum()
            loss.backward()
            optimizer.step()
        print(loss.item())


def fail():
    for model in (Block(-1, 0), Block(0, None)):
        try:
            model(torch.ones(8, requires_grad=True)).sum().backward()
        except ValueError as error:
            print([frame.name for frame in traceback.extract_tb(error.__traceback__)])
    after_failures()


def after_failures():
    time.sleep(0.02)


def convolve():
    model, images = nn.Conv2d(16, 32, 3), torch.ones(4, 16, 48, 48)
    matrix, start = torch.ones(600, 600), time.process_time()
    while time.process_time() - start < 0.7:
        model(images).sum().backward()
        for _ in range(10):
            matrix.cumsum_(0).sum(1)


def beside_profiler():
    with profile() as profiler, record_function("profiled"):
        Block(0, 0)(torch.ones(8)).sum().backward()
    print(sorted((event.key, event.count) for event in profiler.key_averages()))


torch.manual_seed(1)
torch.set_num_threads(1)
train()
Task().training_step(torch.ones(8)).backward()
fail()
if "--briefly" not in sys.argv:
    convolve()
beside_profiler()
