"""Runs the linear layers and experts of PyTorch models on tilemul, for inference.

    tilemul.torch.convert(model)

Once this is imported, transformers' `from_pretrained` loads the models that were saved from here.
"""

from tilemul.torch._convert import convert
from tilemul.torch._layers import Experts, Linear
from tilemul.torch._pretrained import from_pretrained, register_with_transformers

__all__ = ["Experts", "Linear", "convert", "from_pretrained"]

register_with_transformers()
