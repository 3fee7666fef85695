"""A parameter whose values are held packed, or quantised."""

import warnings
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch
from torch import Tensor

from tilemul._compute import MODE_NAMES
from tilemul._formats import FORMATS
from tilemul._packed import Packed
from tilemul._torch.library import FLOATS
from tilemul._torch.shortcuts import is_plain_inference
from tilemul._torch.tokens import token_for, weights_for
from tilemul._torch.views import READ_ONLY, WeightView
from tilemul.torch import _held
from tilemul.torch._held import Held, Quantized
from tilemul.torch._lazy import ALIASES, Lazy
from tilemul.torch._options import GPU_FORMAT, mode_for
from tilemul.torch._rows import HasOperand, linear

DEVICE_TYPES = ("cpu", "cuda")
_GET_DATA = Tensor.data.__get__  # type: ignore[attr-defined]


class Weight(Lazy, HasOperand):
    """Looks like a float tensor, and expands only if its values are read.

    It is [..., N, K], or [..., K, N] if it is transposed. It is read-only, but its `data` may be
    replaced.
    """

    _parameter: "Weight | None" = None  # whose `data` this is

    @staticmethod
    def __new__(
        cls,
        held: Held | None,
        dtype: Any = None,
        transposed: bool = False,
        token: Tensor | None = None,
        format: str | None = None,
        **options: Any,
    ) -> "Weight":
        """The last two are for the compiler's fakes, and for aliases."""
        # To move a parameter, accelerate makes another of its class from plain values.
        if isinstance(held, Tensor) or options:
            raise TypeError(
                "tilemul's packed and quantised weights cannot be offloaded, or rebuilt from a"
                " tensor: convert the model with pack=False, and without `weights`"
            )
        if token is None:
            assert held is not None
            token = token_for(held, _held.shape_of(held))
            storage = _held.storage_of(held)
            format = storage.form.format if storage else None
        shape = (*token.shape[:-2], *token.shape[:-3:-1]) if transposed else token.shape
        weight = cls.blank(shape, dtype, token.device)
        weight.held, weight.token, weight.transposed = held, token, transposed
        weight.format = format
        weight.handle = held._handle if isinstance(held, Packed) and token.is_cpu else None
        weight.modes = tuple(mode_for(format, mode) for mode in range(len(MODE_NAMES)))
        return weight

    def __init__(self, *arguments: Any) -> None:
        pass

    @property
    def nbytes(self) -> int:  # type: ignore[override]
        """What it takes as it is held."""
        return self.numel() * self.itemsize if self.held is None else self.held.nbytes

    def materialize(self) -> Tensor:
        result: Tensor = torch.ops.tilemul.expand(self.token, self.dtype)
        return result.mT.contiguous() if self.transposed else result

    def take_values_of(self, other: "Weight") -> None:
        """For all that hold this parameter. The other has the same shape and format."""
        self.held, self.token, self.handle = other.held, other.token, other.handle

    # `weight.data += x` and `weight.data.copy_(x)`, by which adapters are merged, are both ways to
    # write `weight.data = ...`.
    def change(self, method: str, other: Any) -> Any:
        if not isinstance(self._parameter, Weight):
            raise TypeError(READ_ONLY)
        values = getattr(self.materialize(), method)(other).detach()
        self._parameter.become(values)
        return values

    def copy_(self, other: Tensor, non_blocking: bool = False) -> Any:
        return self.change("copy_", other)

    def become(self, values: Tensor) -> None:
        if isinstance(values, WeightView):
            values = values.plain()
        elif isinstance(values, Lazy) and not isinstance(values, Weight):
            values = values.materialize()
        format = self.format
        requires_grad = self.requires_grad
        try:
            # An old result may still hold the parameter, and the swap allows for that only so.
            self.requires_grad_(True)
            torch.utils.swap_tensors(self, torch.nn.Parameter(values, requires_grad))  # type: ignore[no-untyped-call]
        except RuntimeError as error:
            self.requires_grad_(requires_grad)
            raise TypeError(READ_ONLY) from error
        if not isinstance(values, Weight):
            can_make = format and FORMATS[format].can_quantize
            option = f", weights={format!r}, quantize_a=..." if can_make else ""
            warnings.warn(
                f"plain floats have replaced some of tilemul's {format or 'packed'} weights,"
                " as when an adapter is merged. To convert them again,"
                f" call tilemul.torch.convert(model{option})",
                stacklevel=4,
            )

    def __repr__(self) -> str:  # type: ignore[override]
        return f"Weight({self.held}, shape={tuple(self.shape)}, dtype={self.dtype})"

    def __reduce_ex__(self, protocol: Any) -> tuple[Any, ...]:
        return _unpickle, (self.operand(), self.dtype, self.requires_grad, self.transposed)

    def __deepcopy__(self, memo: dict[int, Any]) -> Tensor:
        return _unpickle(self.operand(), self.dtype, self.requires_grad, self.transposed)

    def _stable_hash_for_caching(self) -> str:
        # A graph takes the token as an input, so it serves any values.
        return f"{tuple(self.shape)} {self.dtype} {self.requires_grad} {self.__tensor_flatten__()}"

    def __tensor_flatten__(self) -> tuple[list[str], tuple[torch.dtype, bool, str | None]]:
        return ["token"], (self.dtype, self.transposed, self.format)

    @staticmethod
    def __tensor_unflatten__(
        inner: Mapping[str, Tensor],
        traits: tuple[torch.dtype, bool, str | None],
        size: Any,
        stride: Any,
    ) -> "Weight":
        dtype, transposed, format = traits
        return Weight(None, dtype, transposed, inner["token"], format)

    @classmethod
    def __torch_function__(
        cls,
        func: Callable[..., Any],
        types: Any,
        args: Sequence[Any] = (),
        kwargs: Mapping[str, Any] | None = None,
    ) -> Any:
        if func is torch.nn.functional.linear and len(args) > 1:
            with torch._C.DisableTorchFunctionSubclass():
                if isinstance(args[1], Weight) and args[1].dim() == 2:
                    bias = args[2] if len(args) > 2 else (kwargs or {}).get("bias")
                    return linear(args[0], args[1], bias, 0, False)
        if func is torch.nn.functional.embedding and is_plain_inference():
            with torch._C.DisableTorchFunctionSubclass():
                if _is_table(args[1]) and (kwargs or {}).get("max_norm") is None:
                    return _held.rows_of(args[1].operand(), args[0], args[1].dtype)
        result = super().__torch_function__(func, types, args, kwargs)
        if func == _GET_DATA and not torch.compiler.is_compiling():
            result._parameter = args[0]
        return result

    @classmethod
    def __torch_dispatch__(  # type: ignore[override]
        cls,
        func: Any,
        types: Any,
        args: Sequence[Any] = (),
        kwargs: Mapping[str, Any] | None = None,
    ) -> Any:
        kwargs = kwargs or {}
        if func is torch.ops.tilemul.rows.default and isinstance(args[1], Weight):
            return func(args[0], args[1].token, *args[2:], **kwargs)
        if func is torch.ops.aten.embedding.default and _is_table(args[0]):
            return torch.ops.tilemul.look_up(args[0].token, args[1], args[0].dtype)
        if func in ALIASES:
            return args[0]._alias(args[0].dtype)
        if func is torch.ops.aten._to_copy.default and args[0].held is not None:
            dtype = kwargs.get("dtype") or args[0].dtype
            device = kwargs.get("device") or args[0].device
            if dtype in FLOATS and device.type in DEVICE_TYPES:
                return args[0]._to(device, dtype)
        if func.is_view and args[0].held is None:  # the compiler's fakes take no subclass
            return func(args[0].materialize(), *args[1:], **kwargs)
        return super().__torch_dispatch__(func, types, args, kwargs)

    def _alias(self, dtype: torch.dtype) -> "Weight":
        return Weight(self.held, dtype, self.transposed, self.token, self.format)

    def _to(self, device: torch.device, dtype: torch.dtype) -> "Weight":
        if device == self.device and (dtype == self.dtype or self.format):
            return self._alias(dtype)
        held = self.operand()
        values: Any
        if not (storage := _held.storage_of(held)):
            values = _held.floats_of(held, self.dtype).to(device, dtype)
        elif device.type != "cpu" and self.format != GPU_FORMAT:
            raise TypeError(
                f"the weights are {self.format}, which only the CPU takes, so they cannot go to"
                f" {device}. GPUs take floats and {GPU_FORMAT}."
                " The model's cpu() brings back what has moved"
            )
        else:
            arrays = {name: x.to(device) for name, x in _held.arrays_of(held).items()}
            values = _held.from_arrays(storage, arrays)
        return Weight(_held.packed(values) if is_packed(self) else values, dtype, self.transposed)


def _is_table(weight: object) -> bool:
    return isinstance(weight, Weight) and bool(weight.format) and not weight.transposed


def format_of(weight: object) -> str | None:
    """None for floats."""
    return weight.format if isinstance(weight, Weight) else None


def is_packed(weight: object) -> bool:
    return isinstance(weight, Weight) and isinstance(_held.inner_of(weight.operand()), Packed)


def have_same_values(first: Tensor, second: Tensor) -> bool:
    """Whether both are quantised, in the same arrays. It expands neither."""
    if not (isinstance(first, Weight) and isinstance(second, Weight) and first.format):
        return False
    if _held.storage_of(first.operand()) != _held.storage_of(second.operand()):
        return False
    arrays = (_held.arrays_of(x.operand()).values() for x in (first, second))
    return all(map(torch.equal, *arrays))


def as_parameter(
    values: Tensor | Quantized,
    dtype: torch.dtype,
    packed: bool,
    requires_grad: bool,
    transposed: bool = False,
) -> torch.nn.Parameter:
    """Holds [..., N, K] weights. Only floats that are not packed stay a plain tensor."""
    with torch.inference_mode(False):
        if isinstance(values, Tensor) and not packed:
            return torch.nn.Parameter(values.mT if transposed else values, requires_grad)
        held: Any = _held.packed(values) if packed else values
        return torch.nn.Parameter(Weight(held, dtype, transposed), requires_grad)


# Pickles name this function.
def _unpickle(
    held: Held, dtype: torch.dtype, requires_grad: bool, transposed: bool = False
) -> Tensor:
    return torch.nn.Parameter(Weight(held, dtype, transposed), requires_grad)


@torch.library.custom_op("tilemul::expand", mutates_args=())
def _expand(token: Tensor, dtype: torch.dtype) -> Tensor:
    held = weights_for(token)
    assert isinstance(held, Held)
    return _held.floats_of(held, dtype)


@_expand.register_fake
def _expand_shape(token: Tensor, dtype: torch.dtype) -> Tensor:
    return token.new_empty(token.shape, dtype=dtype)


@torch.library.custom_op("tilemul::look_up", mutates_args=())
def _look_up(token: Tensor, index: Tensor, dtype: torch.dtype) -> Tensor:
    """Expands only the rows that an embedding asks for."""
    held: Any = weights_for(token)
    return _held.rows_of(held, index, dtype)


@_look_up.register_fake
def _look_up_shape(token: Tensor, index: Tensor, dtype: torch.dtype) -> Tensor:
    return token.new_empty([*index.shape, token.shape[-1]], dtype=dtype)
