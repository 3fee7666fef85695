"""How a quantised weight is stored in a state dict, and so in a checkpoint.

A weight `name` is a header under `name` itself, and its format's arrays under `name_blocks` and the
like. Each weight describes itself, so no list of layers can fall out of step with the model. And
the header has no weight's shape, so a loader that does not know it fails, where with nothing under
`name` it would make up random weights. docs/checkpoints.md is the reference.
"""

import json
from collections.abc import Sequence

import torch
from torch import Tensor

from tilemul import mxfp4
from tilemul._compute import MODE_NAMES

VERSION = 2  # version 1 has no headers, and only MXFP4
HEADER_BYTES = 256
MXFP4_SUFFIXES = ("_blocks", "_scales")


def header_for(mode: int) -> Tensor:
    fields = {"tilemul": VERSION, "format": "mxfp4", "quantize_a": MODE_NAMES[mode]}
    text = json.dumps(fields).ljust(HEADER_BYTES)
    return torch.tensor(list(text.encode()), dtype=torch.uint8, device="cpu")


def is_header(tensor: object) -> bool:
    return isinstance(tensor, Tensor) and tensor.dtype == torch.uint8 and tensor.dim() == 1


def require_known(version: object, format: object) -> None:
    if version != VERSION:
        raise ValueError(
            f"it was saved in version {version!r} of tilemul's checkpoints, but this tilemul reads"
            f" only up to {VERSION}: upgrade it"
        )
    if format != "mxfp4":
        raise ValueError(f"its format is {format!r}, which this tilemul lacks: upgrade it")


def mode_in(header: Tensor) -> int:
    """Checks a header, and returns the code of its quantize_a."""
    try:
        fields = json.loads(bytes(header.tolist()))
        version, format, mode = fields["tilemul"], fields["format"], fields["quantize_a"]
    except (KeyError, TypeError, ValueError) as error:
        raise ValueError(f"its header is damaged: {error!r}") from error
    require_known(version, format)
    if mode not in MODE_NAMES:
        raise ValueError(f"its quantize_a is {mode!r}, which this tilemul lacks: upgrade it")
    return MODE_NAMES.index(mode)


def arrays_of(weights: mxfp4.Tensor) -> list[Tensor]:
    """In the order of the suffixes, and the shapes that gpt-oss gives them."""
    return [weights.data.view(*weights.scales.shape, 16), weights.scales]


def shapes_of_arrays(shape: Sequence[int]) -> list[tuple[int, ...]]:
    blocks = (*shape[:-1], shape[-1] // 32)
    return [(*blocks, 16), blocks]
