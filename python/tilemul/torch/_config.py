"""What a transformers model must say of itself, so that what it saves loads again."""

import sys
from typing import Any

from torch import nn

from tilemul._compute import MODE_NAMES
from tilemul.torch import _format
from tilemul.torch._layer import Layer
from tilemul.torch._layers import Experts

METHOD = "tilemul"
MIXED = "mixed"  # in place of a format or a mode, if the layers differ


def record_format(model: nn.Module) -> None:
    """For the model and each transformers model inside it, as in a sentence encoder."""
    modeling = sys.modules.get("transformers.modeling_utils")
    if modeling is None:
        return
    part: Any
    # A model may share its config with one inside it, so the outer one has the last word.
    for part in reversed(list(model.modules())):
        if not isinstance(part, modeling.PreTrainedModel):
            continue
        layers = [layer for layer in part.modules() if isinstance(layer, Layer)]
        if modes := {MODE_NAMES[layer._mode] for layer in layers if layer.writes_headers()}:
            formats = {format for layer in layers for format in layer.formats() if format}
            part.config.quantization_config = {
                "quant_method": METHOD,
                "version": _format.VERSION,
                "format": formats.pop() if len(formats) == 1 else MIXED,
                "quantize_a": modes.pop() if len(modes) == 1 else MIXED,
            }
            # By default, saving fuses and permutes some weights back into the form that the model
            # was published in. That makes no sense of blocks and headers.
            part._weight_conversions = []
        elif any(isinstance(layer, Experts) for layer in layers):
            part.config.quantization_config = {"quant_method": "mxfp4"}
