"""The formats of quantised weights, as the library lists them."""

import enum
from typing import NamedTuple

from tilemul import _core


class Format(NamedTuple):
    name: str
    code: int  # its tilemul_dtype
    block: int  # weights in a block
    block_bytes: int
    can_quantize: bool


FORMATS = {fields[0]: Format(*fields) for fields in _core.formats()}
FORMAT_OF_CODE = {format.code: format for format in FORMATS.values()}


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
