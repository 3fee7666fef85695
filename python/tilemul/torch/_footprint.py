"""Makes transformers' `get_memory_footprint` count quantised weights at the size that they have."""

import functools
from typing import Any

from tilemul.torch._weight import Weight


def correct_footprint(model_class: Any) -> None:
    """It multiplies elements by their size, and a Weight must keep those of its floats. The class
    is changed, since a model does not know when one of its layers is converted."""
    as_floats = model_class.get_memory_footprint

    @functools.wraps(as_floats)
    def get_memory_footprint(model: Any, *arguments: Any, **options: Any) -> int:
        weights = [x for x in model.parameters() if isinstance(x, Weight)]
        saved = sum(x.numel() * x.itemsize - x.nbytes for x in weights)
        return int(as_floats(model, *arguments, **options) - saved)

    model_class.get_memory_footprint = get_memory_footprint
