"""`gather_matmul` for GPUs, where the library has none."""

from collections import Counter
from typing import Any

import torch
from torch import Tensor

from tilemul import mxfp4
from tilemul._compute import Settings, compute
from tilemul._packed import Packed
from tilemul._torch.library import DTYPES


def multiply_by_expert(
    rows: Tensor,
    experts: Any,
    bias: Tensor | None,
    index: Tensor,
    copies: int,
    settings: Settings,
    code: int,
) -> Tensor:
    """One product for each expert that is chosen. It waits for the GPU, to learn which those are.

    `experts` is packed, or else [E, N, K]. `bias` is [E, N]. Each row serves `copies` indices.
    """
    if index.device != rows.device:
        raise ValueError(f"index is on {index.device}, but the input is on {rows.device}")
    if index.dtype not in (torch.int32, torch.int64):
        raise TypeError(f"index is {index.dtype}, but must be int32 or int64")
    count, columns = experts.shape[0], experts.shape[-1 if isinstance(experts, Packed) else -2]
    chosen, order = index.sort(stable=True)
    groups = Counter(chosen.tolist()).items()
    for expert, _ in groups:
        if not 0 <= expert < count:
            raise ValueError(f"index holds {expert}, but there are {count} experts")
    inputs = rows.index_select(0, order if copies == 1 else order // copies)
    outputs = rows.new_empty((len(order), columns), dtype=rows.dtype if code < 0 else DTYPES[code])
    start = 0
    for expert, size in groups:
        part = slice(start, start + size)
        addend = None if bias is None else bias[expert]
        weights = _one_of(experts, expert)
        compute(inputs[part], weights, addend, None, settings, outputs[part], -1)
        start += size
    return torch.empty_like(outputs).index_copy_(0, order, outputs)


def _one_of(experts: Any, expert: int) -> Any:
    if not isinstance(experts, mxfp4.Tensor):
        return experts[expert]
    scales = None if experts.scales is None else experts.scales[expert]
    return mxfp4._view(experts.data[expert], scales, experts.layout)
