"""Launches an OpenCL kernel from inside two of PyTorch's operators, as a back end for GPUs does."""

import ctypes
import sys

import torch
from torch.utils._python_dispatch import TorchDispatchMode

launch = ctypes.CDLL(sys.argv[1]).launch_tiny


class BackEnd(TorchDispatchMode):
    def __torch_dispatch__(self, function, types, arguments=(), options=None):
        if function in (torch.ops.aten.addmm.default, torch.ops.aten.relu.default):
            launch()
        return function(*arguments, **(options or {}))


model = torch.nn.Sequential(torch.nn.Linear(4, 4), torch.nn.ReLU())
with BackEnd():
    for _ in range(3):
        model(torch.ones(2, 4))
