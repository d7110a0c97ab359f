"""Matches the tensors of a set with those of a PyTorch module."""

from collections import defaultdict
from collections.abc import Mapping
from typing import Any

from peercopy import _native
from peercopy.errors import InvalidArgumentError


def tensors_of(source: Any) -> dict[str, Any]:
    """Unlike state_dict(), has the buffers that are not persistent too."""
    if isinstance(source, Mapping):
        return dict(source)
    return {
        **dict(source.named_parameters(remove_duplicate=False)),
        **dict(source.named_buffers(remove_duplicate=False)),
    }


def as_tensors(attached: _native.Attachment) -> dict[str, Any]:
    import torch

    return {name: torch.from_dlpack(mapping) for name, mapping in attached.tensors.items()}


def _refuse(problem: str, names: list[str]) -> None:
    if names:
        more = f" and {len(names) - 5} more" if len(names) > 5 else ""
        error = InvalidArgumentError(f"{problem}: {', '.join(names[:5])}{more}")
        error.reason = "INVALID_REQUEST"
        raise error


def _match(target: Any, given: Mapping[str, Any]) -> dict[str, Any]:
    """Finds a tensor for each of the target's names that needs one.

    A checkpoint has one name of each tied weight, and no buffer that the model computes itself.
    """
    own = tensors_of(target)
    saved = own if isinstance(target, Mapping) else target.state_dict()
    ties = defaultdict(list)
    for name, tensor in own.items():
        if name in given:
            ties[id(tensor)].append(given[name])
    found = {
        name: given.get(name, ties[id(tensor)][0])
        for name, tensor in own.items()
        if ties[id(tensor)]
    }
    _refuse(
        "the set lacks",
        [name for name in own if name not in found and (name in saved or own[name].is_meta)],
    )
    _refuse("the set has tensors that have no place", [name for name in given if name not in own])
    _refuse(
        "the shapes differ",
        [
            f"{name} is {list(tensor.shape)} in the set and {list(own[name].shape)} here"
            for name, tensor in found.items()
            if tensor.shape != own[name].shape
        ],
    )
    return found


def _same(first: Any, second: Any) -> bool:
    places = [(tensor.data_ptr(), tensor.stride()) for tensor in (first, second)]
    return bool(first.dtype == second.dtype and (places[0] == places[1] or first.equal(second)))


def install(module: Any, given: Mapping[str, Any], *, writable: bool) -> None:
    import torch

    found = _match(module, given)
    device = next((tensor.device for tensor in found.values()), None)
    parameters: dict[tuple[Any, ...], Any] = {}
    firsts: dict[int, Any] = {}
    for name, old in tensors_of(module).items():
        tensor = found[name] if name in found else old.to(device)
        # A file has a copy for each name of a tied weight.
        first = firsts.setdefault(id(old), tensor)
        if first is not tensor and _same(first, tensor):
            tensor = first
        if isinstance(old, torch.nn.Parameter):
            # Names with the same memory get the same parameter, and so are tied.
            trains = (
                writable
                and old.requires_grad
                and (tensor.is_floating_point() or tensor.is_complex())
            )
            key = tensor.data_ptr(), tensor.dtype, tensor.shape, tensor.stride()
            tensor = parameters.setdefault(key, torch.nn.Parameter(tensor, trains))
        path, _, attribute = name.rpartition(".")
        setattr(module.get_submodule(path), attribute, tensor)


def overwrite(target: Any, given: Mapping[str, Any]) -> None:
    import torch

    own, found = tensors_of(target), _match(target, given)
    _refuse(
        "the types differ",
        [
            f"{name} is {tensor.dtype} in the set and {own[name].dtype} here"
            for name, tensor in found.items()
            if tensor.dtype != own[name].dtype
        ],
    )
    _refuse("these have no memory", [name for name in found if own[name].is_meta])
    firsts = {id(own[name]): tensor for name, tensor in found.items()}
    _refuse(
        "these are tied here and differ in the set",
        [name for name, tensor in found.items() if not _same(firsts[id(own[name])], tensor)],
    )
    with torch.no_grad():
        for name, tensor in found.items():
            own[name].copy_(tensor)
