"""A parameter whose values are held packed, or as MXFP4."""

import warnings
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch
from torch import Tensor

from tilemul import mxfp4
from tilemul._packed import Packed, pack
from tilemul._torch.library import FLOATS
from tilemul._torch.tokens import token_for, weights_for
from tilemul._torch.views import READ_ONLY, WeightView
from tilemul._types import MXFP4
from tilemul.torch._lazy import ALIASES, Lazy
from tilemul.torch._rows import HasOperand, Held, autocast_code, multiply_rows

DEVICE_TYPES = ("cpu", "cuda")
_GET_DATA = Tensor.data.__get__  # type: ignore[attr-defined]


class Weight(Lazy, HasOperand):
    """Looks like a float tensor of [..., N, K], and expands only if its values are read.

    It is read-only, but its `data` may be replaced.
    """

    _parameter: "Weight | None" = None  # whose `data` this is

    @staticmethod
    def __new__(
        cls, held: Held | None, dtype: Any = None, token: Tensor | None = None, **options: Any
    ) -> "Weight":
        # To move a parameter, accelerate makes another of its class from plain values.
        if isinstance(held, Tensor) or options:
            raise TypeError(
                "tilemul's packed and MXFP4 weights cannot be offloaded, or rebuilt from a tensor:"
                " convert the model with pack=False, and without weights='mxfp4'"
            )
        if token is None:
            assert held is not None
            token = token_for(held, held._given_shape() if isinstance(held, Packed) else held.shape)
        weight = cls.blank(token.shape, dtype, token.device)
        weight.held = held
        weight.token = token
        return weight

    def __init__(self, held: Held | None, dtype: torch.dtype, token: Tensor | None = None) -> None:
        pass

    def materialize(self) -> Tensor:
        result: Tensor = torch.ops.tilemul.expand(self.token, self.dtype)
        return result

    def take_values_of(self, other: "Weight") -> None:
        """For all that hold this parameter."""
        self.held, self.token = other.held, other.token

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
        form = "MXFP4" if is_mxfp4(self) else "packed"
        requires_grad = self.requires_grad
        try:
            # An old result may still hold the parameter, and the swap allows for that only so.
            self.requires_grad_(True)
            torch.utils.swap_tensors(self, torch.nn.Parameter(values, requires_grad))  # type: ignore[no-untyped-call]
        except RuntimeError as error:
            self.requires_grad_(requires_grad)
            raise TypeError(READ_ONLY) from error
        if not isinstance(values, Weight):
            option = ", weights='mxfp4', quantize_a=..." if form == "MXFP4" else ""
            warnings.warn(
                f"plain floats have replaced some of tilemul's {form} weights, as when an adapter"
                f" is merged. To convert them again, call tilemul.torch.convert(model{option})",
                stacklevel=4,
            )

    def __repr__(self) -> str:  # type: ignore[override]
        return f"Weight({self.held}, shape={tuple(self.shape)}, dtype={self.dtype})"

    def __reduce_ex__(self, protocol: Any) -> tuple[Any, ...]:
        return _unpickle, (self.operand(), self.dtype, self.requires_grad)

    def __deepcopy__(self, memo: dict[int, Any]) -> Tensor:
        return _unpickle(self.operand(), self.dtype, self.requires_grad)

    def _stable_hash_for_caching(self) -> str:
        # A graph takes the token as an input, so it serves any values.
        return f"{tuple(self.shape)} {self.dtype} {self.requires_grad}"

    def __tensor_flatten__(self) -> tuple[list[str], torch.dtype]:
        return ["token"], self.dtype

    @staticmethod
    def __tensor_unflatten__(
        inner: Mapping[str, Tensor], dtype: torch.dtype, size: Any, stride: Any
    ) -> "Weight":
        return Weight(None, dtype, inner["token"])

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
                    return multiply_rows(args[0], args[1], bias, None, 0, autocast_code(args[0]))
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
        if func in ALIASES:
            return Weight(args[0].held, args[0].dtype, args[0].token)
        if func is torch.ops.aten._to_copy.default and args[0].held is not None:
            dtype = kwargs.get("dtype") or args[0].dtype
            device = kwargs.get("device") or args[0].device
            if dtype in FLOATS and device.type in DEVICE_TYPES:
                return args[0]._to(device, dtype)
        if func.is_view and args[0].held is None:  # the compiler's fakes take no subclass
            return func(args[0].materialize(), *args[1:], **kwargs)
        return super().__torch_dispatch__(func, types, args, kwargs)

    def _to(self, device: torch.device, dtype: torch.dtype) -> "Weight":
        if device == self.device and (dtype == self.dtype or is_mxfp4(self)):
            return Weight(self.held, dtype, self.token)
        if not is_mxfp4(self):
            return Weight(pack(self.materialize().to(device, dtype), trans_b=True), dtype)
        blocks = unpacked(self.operand()).to_layout("standard")
        moved = mxfp4.Tensor(blocks.data.to(device), blocks.scales.to(device))
        return Weight(pack(moved, trans_b=True) if is_packed(self) else moved, dtype)


def is_mxfp4(weight: object) -> bool:
    if not isinstance(weight, Weight):
        return False
    held = weight.operand()
    return isinstance(held, mxfp4.Tensor) or held._code == MXFP4


def is_packed(weight: object) -> bool:
    return isinstance(weight, Weight) and isinstance(weight.operand(), Packed)


def unpacked(held: object) -> Any:
    """A tensor, or an mxfp4.Tensor."""
    return held.unpack() if isinstance(held, Packed) else held


def as_parameter(
    values: Tensor | mxfp4.Tensor, dtype: torch.dtype, packed: bool, requires_grad: bool
) -> torch.nn.Parameter:
    """Holds [..., N, K] weights. Only floats that are not packed stay a plain tensor."""
    with torch.inference_mode(False):
        if packed:
            values = Weight(pack(values, trans_b=True), dtype)
        elif isinstance(values, mxfp4.Tensor):
            values = Weight(values, dtype)
        return torch.nn.Parameter(values, requires_grad)


# Pickles name this function.
def _unpickle(held: Held, dtype: torch.dtype, requires_grad: bool) -> Tensor:
    return torch.nn.Parameter(Weight(held, dtype), requires_grad)


@torch.library.custom_op("tilemul::expand", mutates_args=())
def _expand(token: Tensor, dtype: torch.dtype) -> Tensor:
    values = unpacked(weights_for(token))
    result = values.dequantize(dtype) if isinstance(values, mxfp4.Tensor) else values
    assert isinstance(result, Tensor)
    return result


@_expand.register_fake
def _expand_shape(token: Tensor, dtype: torch.dtype) -> Tensor:
    return token.new_empty(token.shape, dtype=dtype)
