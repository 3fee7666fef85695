"""A mixture of experts on `gather_matmul`."""

from typing import Any

import torch
from torch import Tensor

from tilemul._types import F32
from tilemul.torch._layer import Layer
from tilemul.torch._rows import HasOperand, multiply_rows


class Routed(Layer):
    """Runs any module that has the attributes of transformers' interface for experts.

    Earlier versions of that lack some flags, whose defaults are here.
    """

    has_gate = True
    has_post_expert_norm = False
    _is_expert_parallel = True  # an index beyond the experts names one in another process

    has_bias: bool
    is_transposed: bool
    act_fn: Any
    _apply_gate: Any
    _apply_post_expert_norm: Any

    @classmethod
    def weights_of(cls, module: Any) -> tuple[tuple[str, ...], bool]:
        first = "gate_up_proj" if getattr(module, "has_gate", True) else "up_proj"
        return (first, "down_proj"), module.is_transposed

    def forward(self, hidden_states: Tensor, top_k_index: Tensor, top_k_weights: Tensor) -> Tensor:
        """Takes [..., hidden size], and each token's experts and their weights, [tokens, k]."""
        tokens = hidden_states.reshape(-1, hidden_states.shape[-1])
        index = top_k_index
        if (
            index.dim() != 2
            or index.shape != top_k_weights.shape
            or index.shape[0] != tokens.shape[0]
        ):
            raise ValueError(
                f"the experts' indices are {list(index.shape)} and their weights are"
                f" {list(top_k_weights.shape)}, but both must be [{tokens.shape[0]}, k]"
            )
        down = self.down_proj
        assert isinstance(down, Tensor)
        is_absent = None
        if self._is_expert_parallel:
            is_absent = (index >= down.shape[0]).unsqueeze(-1)
            index = index.clamp(max=down.shape[0] - 1)

        if self.has_gate:
            inner = self._apply_gate(self._project("gate_up_proj", tokens, index))
        else:
            inner = self.act_fn(self._project("up_proj", tokens, index))
        # Instructions for 16-bit floats need both operands so. Quantised weights take float32.
        if not (isinstance(down, HasOperand) and down.format):
            inner = inner.to(tokens.dtype)
        flat = index.reshape(-1)
        outputs = self._project("down_proj", inner, flat)
        if self.has_post_expert_norm:
            outputs = self._apply_post_expert_norm(outputs.to(tokens.dtype), flat).float()

        weighted = outputs.view(*index.shape, outputs.shape[-1]) * top_k_weights.unsqueeze(-1)
        if is_absent is not None:
            weighted = weighted.masked_fill(is_absent, 0)
        total = torch.sum(weighted, dim=1).to(tokens.dtype)
        return total.view(*hidden_states.shape[:-1], total.shape[-1])

    def _project(self, name: str, x: Tensor, index: Tensor) -> Tensor:
        bias = getattr(self, f"{name}_bias") if self.has_bias else None
        weight = getattr(self, name)
        return multiply_rows(x, weight, bias, index, self._mode, F32, self.is_transposed)

    def extra_repr(self) -> str:
        return self._describe_weights()
