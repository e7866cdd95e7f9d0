"""A model with the shapes of a transformer's layers, and what its loads are measured by."""

import json
import os
import time
from concurrent.futures import ThreadPoolExecutor

import safetensors.torch
import torch


def model(width, layers, world=1, **options):
    """Each layer has 8 * width**2 weights, and some biases. A rank has its rows of each."""
    sizes = layers * [(width, 3 * width), (width, width), (width, 2 * width), (2 * width, width)]
    made = torch.nn.Sequential(*(torch.nn.Linear(ins, outs // world, device="meta") for ins, outs in sizes))
    if options.get("device") != "meta":
        for parameter in made.to(**options).to_empty(device="cpu").parameters():
            parameter.detach().zero_()
    return made


def with_memory(model):
    return model.to_empty(device="cpu") if model[0].weight.is_meta else model


def saved(path, width, layers):
    state = model(width, layers).state_dict()
    values = torch.randn(3 * width * width)
    for number, tensor in enumerate(state.values()):
        torch.add(values[: tensor.numel()], number, out=tensor.view(-1))
    safetensors.torch.save_file(state, path)
    return state


def plain_reads(model, path):
    """Copy each byte once, with nothing checked."""
    with open(path, "rb") as file, ThreadPoolExecutor(4) as pool:
        length = int.from_bytes(file.read(8), "little")
        header, start = json.loads(file.read(length)), 8 + length
        for name, tensor in model.state_dict().items():
            pool.submit(os.preadv, file.fileno(), [tensor.numpy()], start + header[name]["data_offsets"][0])


def rest():
    """torch's threads spin for up to 200 ms after their last work, and would slow whoever comes next."""
    time.sleep(0.25)


def check(model, whole, rank=0, world=1):
    for name, tensor in model.state_dict().items():
        assert tensor.equal(whole[name].chunk(world)[rank].to(tensor.dtype)), name


def size(model):
    return sum(parameter.nbytes for parameter in model.parameters())


def _status(field):
    with open("/proc/self/status") as file:
        return next(int(line.split()[1]) << 10 for line in file if line.startswith(field))


def reset_peak(model):
    """Return what is resident, apart from the model."""
    with open("/proc/self/clear_refs", "w") as file:
        file.write("5")
    return _status("VmRSS") - (0 if model[0].weight.is_meta else size(model))


def peak_beyond(model, before):
    return _status("VmHWM") - before - size(model)
