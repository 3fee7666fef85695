"""How a quantised weight is stored in a state dict, and so in a checkpoint.

A weight `name` is a header under `name` itself, and its format's arrays under `name_blocks` and the
like. Each weight describes itself, so no list of layers can fall out of step with the model. And
the header has no weight's shape, so a loader that does not know it fails, where with nothing under
`name` it would make up random weights. docs/checkpoints.md is the reference.
"""

import json

import torch
from torch import Tensor

from tilemul._compute import MODE_NAMES
from tilemul._formats import FORMATS, Form
from tilemul.torch._held import Storage

VERSION = 2
HEADER_BYTES = 256
HEADERLESS = Storage(Form("mxfp4"))  # all that version 1 and gpt-oss have


def header_for(storage: Storage, mode: int) -> Tensor:
    form = storage.form
    fields = {"tilemul": VERSION, "format": form.format, "quantize_a": MODE_NAMES[mode]}
    fields |= {
        name: getattr(form, name)
        for name, usual in Form._field_defaults.items()
        if getattr(form, name) != usual
    }
    if storage.is_reordered:
        fields["reordered"] = True
    text = json.dumps(fields).ljust(HEADER_BYTES)
    return torch.tensor(list(text.encode()), dtype=torch.uint8, device="cpu")


def is_header(tensor: object) -> bool:
    return isinstance(tensor, Tensor) and tensor.dtype == torch.uint8 and tensor.dim() == 1


def require_known(version: object, format: object, also: tuple[str, ...] = ()) -> None:
    if version != VERSION:
        raise ValueError(
            f"it was saved in version {version!r} of tilemul's checkpoints, but this tilemul reads"
            f" only up to {VERSION}: upgrade it"
        )
    if format not in (*FORMATS, *also):
        raise ValueError(f"its format is {format!r}, which this tilemul lacks: upgrade it")


def read_header(header: Tensor) -> tuple[Storage, int]:
    """Checks a header, and returns what it describes, with the code of its quantize_a."""
    try:
        fields = dict(json.loads(bytes(header.tolist())))
        version, format, mode = map(fields.pop, ("tilemul", "format", "quantize_a"))
    except (KeyError, TypeError, ValueError) as error:
        raise ValueError(f"its header is damaged: {error!r}") from error
    require_known(version, format)
    if mode not in MODE_NAMES:
        raise ValueError(f"its quantize_a is {mode!r}, which this tilemul lacks: upgrade it")
    is_reordered = bool(fields.pop("reordered", False))
    for name, value in fields.items():
        if name not in Form._field_defaults:
            raise ValueError(f"its header has {name!r}, which this tilemul lacks: upgrade it")
        if type(value) is not type(Form._field_defaults[name]):
            raise ValueError(f"its header is damaged: {name} is {value!r}")
    storage = Storage(Form(format, **fields), is_reordered)
    try:
        storage.array_names()
    except (ArithmeticError, LookupError, ValueError) as error:
        raise ValueError(f"its header is damaged: {fields} describes no {format}") from error
    return storage, MODE_NAMES.index(mode)
