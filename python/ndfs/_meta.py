"""Gives memory to a model that was built on the meta device."""

import contextlib
from collections.abc import Iterator
from typing import Any

import torch

from ._shards import is_dtensor


def twins_of(tied: list[Any]) -> dict[int, Any]:
    """Return a twin of each meta tensor, by its id. The twins share one piece of uninitialized memory.

    It is on the device of their mesh, or else on the default device.
    """
    device = torch.device(tied[0].device_mesh.device_type) if is_dtensor(tied[0]) else torch.empty(0).device
    first, device = tied[0].detach(), torch.device("cpu") if device.type == "meta" else device
    if is_dtensor(first) or not first.is_contiguous():
        memory = torch.empty_like(first, device=device)
    else:  # the same, without the imports of over a second that empty_like makes for a meta tensor
        memory = torch.empty(first.shape, dtype=first.dtype, device=device)
    return {id(tensor): _twin(tensor, memory.detach()) for tensor in tied}


def _twin(tensor: Any, memory: Any) -> Any:
    if not is_dtensor(tensor):
        twin = torch.Tensor._make_subclass(type(tensor), memory, tensor.requires_grad)
    elif isinstance(tensor, torch.nn.Parameter):
        twin = torch.nn.Parameter(memory, tensor.requires_grad)
    else:
        twin = memory
    # Libraries mark tensors with attributes, such as whether weight decay applies.
    vars(twin).update(vars(tensor) | vars(twin))
    return twin


def replace(model: torch.nn.Module, twins: dict[int, Any]) -> None:
    """Put each twin wherever the model has the tensor with that id, so that ties stay."""
    for module in model.modules():
        for name, tensor in [*module._parameters.items(), *module._buffers.items()]:
            if id(tensor) in twins:
                setattr(module, name, twins[id(tensor)])  # an RNN keeps a list of its weights in this way


def unsaved_buffers(model: torch.nn.Module) -> Iterator[tuple[str, Any]]:
    """Yield the buffers that a state dict leaves out, with their names."""
    for path, module in model.named_modules(remove_duplicate=False):
        for name, buffer in module._buffers.items():
            if buffer is not None and name in module._non_persistent_buffers_set:
                yield f"{path}.{name}".removeprefix("."), buffer


def initial_values(model: torch.nn.Module, names: list[str]) -> dict[str, torch.Tensor]:
    """Return the values of those buffers that the model's own code can compute.

    The code runs twice, on buffers of zeros and of ones. Where the results differ, it has left
    some elements as they were, or has drawn them at random.
    """
    if not names:
        return {}
    first, second = (_initialized(model, names, fill) for fill in (0, 1))
    return {
        name: first[name]
        for name in names
        if name in first and name in second and first[name].equal(second[name])
    }


def _initialized(model: torch.nn.Module, names: list[str], fill: int) -> dict[str, torch.Tensor]:
    stand_in, shapes = _stand_in(model), {name: model.get_buffer(name).shape for name in names}
    paths = dict.fromkeys(name.rpartition(".")[0] for name in names)
    with torch.device("cpu"), torch.no_grad():
        for name in names:
            path, _, attribute = name.rpartition(".")
            buffers = stand_in.get_submodule(path)._buffers
            buffers[attribute] = torch.full(shapes[name], fill, dtype=model.get_buffer(name).dtype)
        for path in paths:
            # It is the model's code, which may not expect meta tensors. Its buffers then count as missing.
            with contextlib.suppress(Exception):
                _initialize(stand_in, path)
    values = {name: stand_in.get_buffer(name) for name in names}
    return {name: value for name, value in values.items() if value.is_cpu and value.shape == shapes[name]}


def _initialize(model: Any, path: str) -> None:
    """Follow torch's convention, or else that of transformers, where the nearest model knows how."""
    owner = module = model.get_submodule(path)
    if hasattr(module, "reset_parameters"):
        module.reset_parameters()
        return
    while not hasattr(owner, "_init_weights") and path:
        path = path.rpartition(".")[0]
        owner = model.get_submodule(path)
    if hasattr(owner, "_init_weights"):
        owner._init_weights(module)


def _stand_in(module: Any) -> Any:
    """Return a copy of a module that has only meta tensors, so that initializing it changes nothing."""

    def hollow(tensors: dict[str, Any]) -> dict[str, Any]:
        return {
            name: tensor if tensor is None else torch.empty(tensor.shape, dtype=tensor.dtype, device="meta")
            for name, tensor in tensors.items()
        }

    copy = object.__new__(type(module))
    vars(copy).update(
        vars(module),
        _parameters=hollow(module._parameters),
        _buffers=hollow(module._buffers),
        _non_persistent_buffers_set=set(module._non_persistent_buffers_set),
        _modules={
            name: child if child is None else _stand_in(child) for name, child in module._modules.items()
        },
    )
    return copy
