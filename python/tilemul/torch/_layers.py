"""The public modules."""

import warnings
from typing import Any

import torch
from torch import Tensor, nn

from tilemul import mxfp4
from tilemul._compute import QuantizeA
from tilemul._formats import FORMATS
from tilemul._torch.library import FLOATS
from tilemul.torch._layer import Layer, prepared
from tilemul.torch._options import WeightFormat, format_that_fits, mode_for, mode_of
from tilemul.torch._routed import Routed
from tilemul.torch._rows import linear
from tilemul.torch._weight import as_parameter, format_of

BLOCK = FORMATS["mxfp4"].block


class Linear(Layer, nn.Linear):
    """An `nn.Linear` for inference. `convert` makes them from a model's own.

    Args:
        weights: A format to round the weights to: "q8_0", "q4_k", "q4_0" or "mxfp4". If its block
            does not divide `in_features`, the layer takes a larger format that fits, and warns.
        quantize_a: As for `matmul`: "auto" with any weights, "int8" with quantised ones, or
            "mxfp4" with MXFP4 ones.
        pack: Lay the weights out for the kernels. `weight` is then read-only.
    """

    def __init__(
        self,
        in_features: int,
        out_features: int,
        bias: bool = True,
        device: Any = None,
        dtype: torch.dtype | None = None,
        *,
        weights: WeightFormat | None = None,
        quantize_a: QuantizeA | None = None,
        pack: bool = True,
    ) -> None:
        mode = mode_of(weights, quantize_a)
        super().__init__(in_features, out_features, bias, device, dtype)
        if self.weight.dtype not in FLOATS:
            raise TypeError(
                f"dtype is {self.weight.dtype}, but must be torch.float32, float16 or bfloat16"
            )
        format = weights and format_that_fits(weights, in_features)
        if weights and format != weights:
            misfit = (
                f"in_features is {in_features}, but {weights} needs a multiple of"
                f" {FORMATS[weights].block}"
            )
            if not format:
                raise ValueError(misfit)
            warnings.warn(f"{misfit}, so the layer takes {format}", stacklevel=2)
        if self.weight.is_meta:
            self._awaited = {"weight": (format, pack)}
        else:
            self.weight = prepared(self.weight, format, pack)
        self._mode = mode

    def forward(self, input: Tensor) -> Tensor:
        # Looking parameters up as attributes would take a tenth of a small call.
        parameters = self._parameters
        weight: Tensor | None
        if "weight" in parameters and "bias" in parameters:
            weight, bias = parameters["weight"], parameters["bias"]
        else:  # pruning moves them
            weight, bias = self.weight, self.bias
        assert weight is not None
        return linear(input, weight, bias, self._mode, False)

    def __setattr__(self, name: str, value: Any) -> None:
        if name == "weight":
            self._mode = mode_for(format_of(value), self._mode)
        super().__setattr__(name, value)

    def extra_repr(self) -> str:
        return f"{super().extra_repr()}, {self._describe_weights()}"


class Experts(Routed):
    """gpt-oss's mixture of experts, on MXFP4 weights. They are zero until a state dict is loaded.

    The state has gpt-oss's names: `gate_up_proj` and `down_proj`, each with `_blocks`, `_scales`
    and `_bias`. The even rows of the first are the gate, and the odd ones the linear part.
    On a GPU it runs one product for each chosen expert, and waits to learn which those are.

    Args:
        alpha, limit: Of the activation, `gate * sigmoid(alpha * gate) * (linear + 1)`, whose
            inputs are first clamped to `limit`.
        quantize_a, pack: As for `Linear`.
    """

    has_bias = True
    is_transposed = False
    _is_expert_parallel = False

    def __init__(
        self,
        num_experts: int,
        hidden_size: int,
        intermediate_size: int,
        *,
        alpha: float = 1.702,
        limit: float = 7.0,
        dtype: torch.dtype | None = None,
        quantize_a: QuantizeA | None = None,
        pack: bool = True,
    ) -> None:
        super().__init__()
        if hidden_size % BLOCK or intermediate_size % BLOCK:
            raise ValueError(
                f"hidden_size is {hidden_size} and intermediate_size is {intermediate_size},"
                f" but MXFP4 needs multiples of {BLOCK}"
            )
        self.num_experts = num_experts
        self.hidden_size = hidden_size
        self.intermediate_size = intermediate_size
        self.alpha = alpha
        self.limit = limit
        self._mode = mode_of("mxfp4", quantize_a)
        dtype = dtype or torch.get_default_dtype()
        self.gate_up_proj_bias = nn.Parameter(
            torch.zeros(num_experts, 2 * intermediate_size, dtype=dtype)
        )
        self.down_proj_bias = nn.Parameter(torch.zeros(num_experts, hidden_size, dtype=dtype))
        on_meta = self.down_proj_bias.is_meta
        if on_meta:
            self._awaited = dict.fromkeys(("gate_up_proj", "down_proj"), ("mxfp4", pack))

        def zeros(rows: int, depth: int) -> nn.Parameter:
            if on_meta:
                return nn.Parameter(torch.empty(num_experts, rows, depth, dtype=dtype))
            data = torch.zeros(num_experts, rows, depth // 2, dtype=torch.uint8)
            scales = torch.zeros(num_experts, rows, depth // BLOCK, dtype=torch.uint8)
            return as_parameter(mxfp4.Tensor(data, scales), dtype, pack, True)

        self.gate_up_proj = zeros(2 * intermediate_size, hidden_size)
        self.down_proj = zeros(hidden_size, intermediate_size)

    def writes_headers(self) -> bool:
        # With nothing to add, the state is gpt-oss's own, which other libraries read too.
        return super().writes_headers() and (self._mode, self.formats()) != (0, ["mxfp4"] * 2)

    def forward(
        self, hidden_states: Tensor, router_indices: Tensor, routing_weights: Tensor
    ) -> Tensor:
        """Takes [..., hidden_size], and each token's experts and their weights, [tokens, k]."""
        return super().forward(hidden_states, router_indices, routing_weights)

    def _apply_gate(self, both: Tensor) -> Tensor:
        gate = both[:, ::2].clamp(max=self.limit)
        up = both[:, 1::2].clamp(-self.limit, self.limit)
        return gate * torch.sigmoid(self.alpha * gate) * (up + 1)

    def extra_repr(self) -> str:
        return (
            f"num_experts={self.num_experts}, hidden_size={self.hidden_size},"
            f" intermediate_size={self.intermediate_size}, {self._describe_weights()}"
        )
