"""A graph can pass only tensors, so a token stands for weights that are none.

It has their shape and their device, and one element. On the CPU that holds their key, which is
random, so that a token from another process finds none. On a GPU a read would have to wait, and
could not be captured, so there the key is the element's address.
"""

import secrets
import weakref

import torch

from tilemul._library import Weights
from tilemul._torch.library import TorchGpuLibrary
from tilemul._types import Shape

_by_key: weakref.WeakValueDictionary[int, Weights] = weakref.WeakValueDictionary()
# Keeps each address from being handed out again while it is a key.
_elements: weakref.WeakKeyDictionary[Weights, torch.Tensor] = weakref.WeakKeyDictionary()


def token_for(weights: Weights, shape: Shape) -> torch.Tensor:
    library = weights._library()
    with torch.inference_mode(False):
        if isinstance(library, TorchGpuLibrary):
            element = torch.empty((), dtype=torch.int64, device=library.device)
            element = _elements.setdefault(weights, element)
            key = element.data_ptr()
        else:
            key = secrets.randbits(63)
            element = torch.tensor(key, device="cpu")
        _by_key[key] = weights
        token = element.expand(shape)
    if token.is_cuda:
        # mark_static_address without its slow import: the compiler's CUDA graphs must not copy it.
        vars(token)["_dynamo_static_input_type"] = "unguarded"
    return token


def weights_for(token: torch.Tensor) -> Weights:
    element = token.as_strided((), ())
    weights = _by_key.get(element.data_ptr() if token.is_cuda else int(element.item()))
    if weights is None:
        copied = ", or has copied the tensor that stands for them" if token.is_cuda else ""
        raise ValueError(
            f"this graph uses packed weights that were freed, or are another process's{copied}"
        )
    return weights
