"""CUDA tensors without data or a GPU. Operations on them raise for a tensor left on the CPU, and for a host read."""

from contextlib import contextmanager

import torch
from torch._subclasses import FakeTensor, FakeTensorMode

CUDA = torch.device("cuda", 0)


@contextmanager
def use_fake_cuda(module):
    """Move `module` to the fake GPU in place, and yield a function that does the same for a tensor."""
    mode = FakeTensorMode(allow_non_fake_inputs=True)

    def move_tensor(tensor):
        with torch._subclasses.fake_tensor.unset_fake_temporarily():
            meta_tensor = tensor.detach().to("meta")
        return FakeTensor(mode, meta_tensor, CUDA)

    for submodule in module.modules():
        for name, parameter in list(submodule.named_parameters(recurse=False)):
            setattr(submodule, name, torch.nn.Parameter(move_tensor(parameter), parameter.requires_grad))
        for name, buffer in list(submodule.named_buffers(recurse=False)):
            setattr(submodule, name, move_tensor(buffer))
    with mode, torch.autograd.set_multithreading_enabled(False):
        yield move_tensor
