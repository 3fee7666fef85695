"""Makes a module one of our layers, by giving it another class.

The module stays the same object, so its hooks and all references to it stay too. One of
transformers' gets a subclass of its own class, so it keeps its methods, and its config, which other
models may share, is left alone.
"""

import functools
import sys
from typing import Any

import torch
from torch import Tensor, nn

from tilemul.torch._layer import Layer
from tilemul.torch._layers import Linear
from tilemul.torch._routed import Routed
from tilemul.torch._rows import linear


class Transposed(Layer):
    """transformers' Conv1D: a linear layer whose weight is [K, N]."""

    weight: Tensor
    bias: Tensor | None

    @classmethod
    def weights_of(cls, module: Any) -> tuple[tuple[str, ...], bool]:
        return ("weight",), True

    def forward(self, x: Tensor) -> Tensor:
        return linear(x, self.weight, self.bias, self._mode, True)

    def __repr__(self) -> str:
        return f"Conv1D(nf={self.nf}, nx={self.nx}, {self._describe_weights()})"


class Table(Layer):
    """An `nn.Embedding` with quantised weights, which are not packed, so that rows can be read."""

    def extra_repr(self) -> str:
        return f"{super().extra_repr()}, {self._describe_weights()}"


def can_be_table(module: nn.Module, name: str) -> bool:
    """`max_norm` writes to the weights."""
    return isinstance(module, nn.Embedding) and name == "weight" and module.max_norm is None


def kind_of(module: nn.Module) -> type[Layer] | None:
    """The layer that computes what a module of this family does. See `obstacle_to` as well."""
    if isinstance(module, nn.Linear):
        return Linear
    utilities = sys.modules.get("transformers.pytorch_utils")
    if utilities and isinstance(module, utilities.Conv1D):
        return Transposed
    if isinstance(module, Routed) or any(map(_dispatches_experts, type(module).__mro__)):
        return Routed
    return None


def weights_of(module: nn.Module) -> tuple[tuple[str, ...], bool]:
    """As `Layer.weights_of`. A module that is no layer has none."""
    kind = kind_of(module)
    return kind.weights_of(module) if kind else ((), False)


def obstacle_to(module: nn.Module) -> str | None:
    """Why modules like this one might compute something other than their family does."""
    own = type(module)
    if own is nn.modules.linear.NonDynamicallyQuantizableLinear:
        return "nn.MultiheadAttention reads their weights and never calls them"
    if kind_of(module) is Routed:
        definer = next(base for base in own.__mro__ if "forward" in vars(base))
        is_known = isinstance(module, Routed) or _dispatches_experts(definer)
    else:
        is_known = own in (nn.Linear, Linear) or own.__module__ in (
            "transformers.pytorch_utils",
            __name__,
        )
    if not is_known:
        return f"they are of the subclass {own.__name__}"
    return "their forward has been replaced" if "forward" in vars(module) else None


def adopt(module: nn.Module) -> Layer:
    kind: Any = kind_of(module) or Table
    stock: Any = type(module)
    if not isinstance(module, Layer):
        module.__class__ = Linear if kind is Linear else _subclass(kind, stock)
    assert isinstance(module, Layer)
    return module


def as_linear(module: nn.Module) -> nn.Linear:
    """The module, or a linear layer that stands for its first matrix, and views it if it can."""
    if isinstance(module, nn.Linear):
        return module
    (name, *_), transposed = weights_of(module)
    weight = getattr(module, name)
    if type(weight) is not nn.Parameter:
        weight = torch.empty(weight.shape, dtype=weight.dtype, device="meta")
    matrix = weight.detach()[(0,) * (weight.dim() - 2)]
    matrix = matrix.mT if transposed else matrix
    layer = nn.Linear(matrix.shape[1], matrix.shape[0], bias=False, device="meta")
    layer.weight = nn.Parameter(matrix, requires_grad=False)
    layer.bias = module._parameters.get("bias")  # type: ignore[assignment]
    return layer


def _dispatches_experts(kind: type) -> bool:
    """Whether `use_experts_implementation` has decorated this very class."""
    scope = getattr(vars(kind).get("forward"), "__globals__", {})
    return bool(scope.get("__name__") == "transformers.integrations.moe")


@functools.cache
def _subclass(kind: type[Layer], stock: type) -> Any:
    # No module holds the class, so a pickle says how to make it.
    def reduce(self: Any, protocol: int) -> tuple[Any, ...]:
        return _blank, (kind, stock), self.__getstate__()

    # transformers finds some modules by the name of their class.
    own = {"__reduce_ex__": reduce, "__module__": __name__, "_takes_floats": True}
    return type(stock.__name__, (kind, stock), own)


# Pickles name this function, and the kinds.
def _blank(kind: Any, stock: Any) -> Any:
    return object.__new__(_subclass(kind, stock))
