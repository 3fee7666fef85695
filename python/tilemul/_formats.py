"""The formats of quantised weights, as the library lists them."""

import enum
from typing import NamedTuple

from tilemul import _core
from tilemul._types import Shape


class Format(NamedTuple):
    name: str
    code: int  # its tilemul_dtype
    block: int  # weights in a block
    block_bytes: int
    can_quantize: bool
    has_side_arrays: bool


class Form(NamedTuple):
    """How quantised weights are stored, apart from their shape. The fields suit JSON.

    Formats with blocks need only the first. The rest is for those with arrays of scales.
    """

    format: str
    group: int = 0  # weights along K that share a scale, or 0 for all
    rows: int = 1  # rows that share it
    scales: str = ""  # the name of their type
    modifiers: str = ""  # that of the zero points or the tensor scale, if there are any


class Spec(NamedTuple):
    """One of the arrays that hold quantised weights."""

    shape: Shape
    code: int  # of its type


FORMATS = {fields[0]: Format(*fields) for fields in _core.formats()}


def format_named(given: str | enum.Enum) -> Format:
    """Takes a name in any case, or a member of the gguf package's GGMLQuantizationType."""
    # The gguf package's other enums use the same numbers for other formats, so go by the name.
    name = given.name if isinstance(given, enum.Enum) else given
    if not isinstance(name, str):
        raise TypeError(f"format is {given!r}, but must be a name or a gguf.GGMLQuantizationType")
    if name.lower() not in FORMATS:
        raise ValueError(
            f"format is {name!r}, but tilemul's quantised formats are {', '.join(FORMATS)}"
        )
    return FORMATS[name.lower()]
