"""Views of weights that are held packed. They are copies, so a write to one would be lost."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from tilemul import _core

READ_ONLY = (
    "tilemul's weights cannot be changed in place: assign a new parameter, or use load_state_dict"
)


def mapped(function: Callable[[Any], Any], x: Any) -> Any:
    """Applies a function to all that an operator's arguments or results hold."""
    if type(x) in (list, tuple):
        return type(x)(mapped(function, item) for item in x)
    if isinstance(x, dict):
        return {key: mapped(function, item) for key, item in x.items()}
    return function(x)


def leaves_of(x: Any) -> list[Any]:
    leaves: list[Any] = []
    mapped(leaves.append, x)
    return leaves


def storage_of(x: object) -> torch.UntypedStorage | None:
    """Of a plain tensor. Sparse ones have none, and nor do those inside torch.func."""
    try:
        return x.untyped_storage() if type(x) is Tensor else None
    except RuntimeError:
        return None


def export_copy(values: Tensor, options: dict[str, Any]) -> Any:
    """`__dlpack__` for weights of which `values` is a copy."""
    if options.get("copy") is False:
        raise BufferError(
            "tilemul holds these weights in a form of its own, so they must be copied"
        )
    capsule = values.__dlpack__(**options)
    if not options.get("copy"):
        _core.mark_as_read_only_copy(capsule)
    return capsule


_IN_PLACE_OPERATORS = {
    "add": "add", "sub": "sub", "mul": "mul", "truediv": "div", "floordiv": "floor_divide",
    "mod": "remainder", "pow": "pow", "and": "bitwise_and", "or": "bitwise_or",
    "xor": "bitwise_xor", "lshift": "bitwise_left_shift", "rshift": "bitwise_right_shift",
}  # fmt: skip


class Guarded(Tensor):
    """PyTorch's own `x += y` takes a TypeError to mean that it should try `x = x + y`. That would
    turn a refused write into a lost one, so here each such operator calls `change`."""

    def change(self, method: str, other: Any) -> Any:
        return getattr(self, method)(other)


for _operator, _method in _IN_PLACE_OPERATORS.items():
    setattr(Guarded, f"__i{_operator}__", lambda x, y, method=_method: x.change(f"{method}_", y))


class WeightView(Guarded):
    """Raises an error when it is written. So do its own views; other results are plain tensors."""

    def plain(self) -> Tensor:
        return self.as_subclass(Tensor)

    def __reduce_ex__(self, protocol: Any) -> Any:
        return self.plain().detach().__reduce_ex__(protocol)  # type: ignore[no-untyped-call]

    def __dlpack__(self, **options: Any) -> Any:
        return export_copy(self.plain(), options)

    def __deepcopy__(self, memo: dict[int, Any]) -> Tensor:
        return self.plain().detach().clone()

    @classmethod
    def __torch_function__(
        cls,
        func: Callable[..., Any],
        types: Any,
        args: Sequence[Any] = (),
        kwargs: Mapping[str, Any] | None = None,
    ) -> Any:
        with torch._C.DisableTorchFunctionSubclass():
            if torch.compiler.is_compiling():
                return func(*args, **(kwargs or {}))
            views = [x for x in leaves_of((args, kwargs)) if isinstance(x, WeightView)]
            # A write can be spelled in many ways, and each of them counts up the version.
            versions = _versions(views)
            result = func(*args, **(kwargs or {}))
            if _versions(views) != versions:
                raise TypeError(READ_ONLY)
            return mapped(lambda x: _guarded(x, views), result)


def _versions(views: list[WeightView]) -> list[int]:
    return [view._version for view in views if not view.is_inference()]


def _guarded(x: Any, views: list[WeightView]) -> Any:
    if isinstance(x, np.ndarray) and not x.flags.owndata:
        x.flags.writeable = False
    elif any(storage_of(x) is view.untyped_storage() for view in views):
        return x.as_subclass(WeightView)
    return x
