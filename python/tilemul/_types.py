"""Element types and named choices, as the C ABI numbers them."""

from collections.abc import Mapping
from typing import Any, TypeVar

import numpy as np

Shape = tuple[int, ...]

F32, F16, BF16, MXFP4, BYTES, I32, I64 = range(7)
NAMES = ("float32", "float16", "bfloat16", "mxfp4", "uint8", "int32", "int64")

_FLOATS = {"float32": F32, "float16": F16, "bfloat16": BF16, "f32": F32, "f16": F16, "bf16": BF16}
_BY_NAME = {**_FLOATS, "uint8": BYTES, "float8_e8m0fnu": BYTES, "int32": I32, "int64": I64}
KNOWN_DTYPES: dict[np.dtype[Any], int] = {}

Key = TypeVar("Key")


def choose(choices: Mapping[Key, int], given: Key, argument: str) -> int:
    try:
        return choices[given]
    except (KeyError, TypeError):
        names = ", ".join(map(repr, choices))
        raise ValueError(f"{argument} is {given!r}, but must be one of {names}") from None


def code_of_dtype(dtype: np.dtype[Any], argument: str) -> int:
    code = KNOWN_DTYPES.get(dtype)
    if code is None:
        if not dtype.isnative or dtype.name not in _BY_NAME:
            name = dtype.name if dtype.isnative else f"byte-swapped {dtype.name} ({dtype.str})"
            raise TypeError(
                f"{argument} is {name}, which tilemul does not take, and never converts"
            )
        code = KNOWN_DTYPES[dtype] = _BY_NAME[dtype.name]
    return code


def float_code(dtype: Any, argument: str) -> int:
    """Takes a name, a PyTorch type, or anything that NumPy takes for a type."""
    name = dtype if isinstance(dtype, str) else str(dtype)
    if name.startswith("torch."):
        name = name.removeprefix("torch.")
    elif name not in _FLOATS:
        try:
            name = NAMES[code_of_dtype(np.dtype(dtype), argument)]
        except (TypeError, ValueError):
            name = getattr(dtype, "__name__", name)
    if name not in _FLOATS:
        raise TypeError(f"{argument} is {name}, but must be float32, float16 or bfloat16")
    return _FLOATS[name]


def numpy_bfloat16() -> np.dtype[Any]:
    try:
        import ml_dtypes
    except ImportError:
        raise TypeError("NumPy has no bfloat16 of its own: pip install 'tilemul[bf16]'") from None
    dtype: np.dtype[Any] = np.dtype(ml_dtypes.bfloat16)
    return dtype
