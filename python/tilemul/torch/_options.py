"""What `weights` and `quantize_a` may be, and what they come to for one layer."""

from typing import Literal

from tilemul._compute import MODE_NAMES, MODES
from tilemul._formats import FORMATS, Format
from tilemul._types import choose

WeightFormat = Literal["q8_0", "q4_0", "q4_k", "mxfp4"]

AUTO = MODES["auto"]  # the one rounding mode that all weights take
GPU_FORMAT = "mxfp4"  # the only one that they have
# For an embedding that is also the output layer. Those lose the most in 4 bits.
TIED_FORMAT = "q8_0"

_MAKEABLE = {name: format for name, format in FORMATS.items() if format.can_quantize}


def mode_of(weights: str | None, quantize_a: str | None) -> int:
    """Checks the options that layers and `convert` share, and returns quantize_a's code."""
    choose(dict.fromkeys([None, *_MAKEABLE], 0), weights, "weights")
    mode = choose(MODES, quantize_a, "quantize_a")
    if mode != mode_for(weights, mode):
        names = " or ".join(repr(name) for name in _MAKEABLE if mode_for(name, mode))
        raise ValueError(f"quantize_a is {quantize_a!r}, which needs weights={names}")
    return mode


def mode_for(format: str | None, mode: int) -> int:
    """The mode if weights of this format take it, and otherwise none. Floats have no format."""
    takes = {"int8": format not in (None, "fp8"), "mxfp4": format == "mxfp4"}
    return mode if takes.get(MODE_NAMES[mode], True) else 0


def format_that_fits(wanted: str, depth: int) -> str | None:
    """The smallest format for this K that is no less accurate. None means floats."""
    # Formats of the same size differ in accuracy, so only a larger one is sure to lose nothing.
    least = _MAKEABLE[wanted]
    fitting = [
        format
        for format in _MAKEABLE.values()
        if depth % format.block == 0 and (format is least or _size(format) > _size(least))
    ]
    return min(fitting, key=_size).name if fitting else None


def _size(format: Format) -> float:
    return format.block_bytes / format.block
