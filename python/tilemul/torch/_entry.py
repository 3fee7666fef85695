"""What a state dict holds for a Weight.

PyTorch's own entries share their parameter's memory, so a state dict costs nothing, and a write to
it changes the model. A Weight's memory is in no layout that a tensor can show. So its entries
unpack it when they are read, and pack it again when they are written.
"""

from collections.abc import Mapping, Sequence
from typing import Any

import torch
from torch import Tensor

from tilemul._torch.shortcuts import refuse_raw_access
from tilemul.torch import _held
from tilemul.torch._held import Held
from tilemul.torch._lazy import ALIASES, Lazy
from tilemul.torch._weight import Weight, is_packed


def entries_of(weight: Weight) -> dict[str, Tensor]:
    """One for each array of quantised weights, by its name. That of floats has an empty name."""
    source = _Source(weight)
    blanks = _held.blanks_of(weight.operand()) if weight.format else {"": weight}
    return {name: Entry(source, name, x.shape, x.dtype) for name, x in blanks.items()}


class _Source:
    """Follows a parameter until it is cast or moved, which parts PyTorch's own entries too."""

    def __init__(self, weight: Weight) -> None:
        self.device = weight.device
        self._weight: Tensor = weight
        self._dtype, self._transposed = weight.dtype, weight.transposed
        self._is_packed = is_packed(weight)
        self._form = self._form_of(weight)
        self._held = weight.operand()

    def __deepcopy__(self, memo: dict[int, Any]) -> "_Source":
        return self

    def held(self) -> Held:
        if (weight := self._followed()) is not None:
            self._held = weight.operand()
        return self._held

    def read(self, name: str) -> Tensor:
        """A copy that the caller may change."""
        if not name:
            floats = _held.floats_of(self.held(), self._dtype)
            return floats.mT.contiguous() if self._transposed else floats
        array = _held.arrays_of(self.held())[name]
        return array if self._is_packed and name != "order" else array.clone()

    def write(self, name: str, values: Tensor) -> None:
        held = self.held()
        new: Any = values.mT if self._transposed and not name else values
        if storage := _held.storage_of(held):
            new = _held.from_arrays(storage, _held.arrays_of(held) | {name: values})
        self._held = _held.packed(new) if self._is_packed else new
        if (weight := self._followed()) is not None:
            weight.take_values_of(Weight(self._held, weight.dtype, self._transposed))

    @staticmethod
    def _form_of(weight: Weight) -> tuple[object, ...]:
        storage = _held.storage_of(weight.operand())
        return storage or weight.dtype, weight.device, is_packed(weight)

    def _followed(self) -> Weight | None:
        weight = self._weight
        return (
            weight if isinstance(weight, Weight) and self._form_of(weight) == self._form else None
        )


class Entry(Lazy):
    """Its copies and its pickles are plain tensors."""

    _source: _Source
    _array: str
    _kept: tuple[Held, Tensor] | None

    @staticmethod
    def __new__(
        cls, source: _Source, array: str, shape: Sequence[int], dtype: torch.dtype
    ) -> "Entry":
        entry = cls.blank(shape, dtype, source.device)
        entry._source, entry._array, entry._kept = source, array, None
        refuse_raw_access(entry)
        return entry

    def __init__(self, *arguments: Any) -> None:
        pass

    def __setattr__(self, name: str, value: Any) -> None:
        # nn.Parameter marks a subclass so, as in `load_state_dict(assign=True)` on a stock model.
        # That one should get weights of its own, which it can cast and train.
        if name == "_is_param":
            parameter = torch.nn.Parameter(self.materialize(), self.requires_grad)
            torch.utils.swap_tensors(self, parameter)  # type: ignore[no-untyped-call]
        else:
            super().__setattr__(name, value)

    def materialize(self) -> Tensor:
        return self._source.read(self._array)

    def store(self, values: Tensor) -> None:
        if values.shape != self.shape:
            raise ValueError(f"a layer's weights of {list(self.shape)} cannot be resized")
        self._source.write(self._array, values)

    def data_ptr(self) -> int:
        """safetensors writes a file from this address, so the copy lasts as long as the entry."""
        held = self._source.held()
        if self._kept is None or self._kept[0] is not held:
            self._kept = held, self.materialize()
        return self._kept[1].data_ptr()

    def untyped_storage(self) -> Any:
        return _Storage(self)

    def storage(self) -> Any:
        return self.materialize().storage()  # type: ignore[no-untyped-call]

    def new_empty(self, *size: Any, **options: Any) -> Tensor:
        """To copy a tensor that has no memory, `async_save` takes this of its shape, and trusts the
        attributes to hold the values. An empty tensor may hold anything, so this one has them."""
        blank = super().new_empty(*size, **options)
        return blank.copy_(self) if blank.shape == self.shape else blank

    def __repr__(self) -> str:  # type: ignore[override]
        return repr(self.materialize())

    def __reduce_ex__(self, protocol: Any) -> Any:
        return self.materialize().__reduce_ex__(protocol)  # type: ignore[no-untyped-call]

    def __deepcopy__(self, memo: dict[int, Any]) -> Tensor:
        return self.materialize()

    @classmethod
    def __torch_dispatch__(  # type: ignore[override]
        cls,
        func: Any,
        types: Any,
        args: Sequence[Any] = (),
        kwargs: Mapping[str, Any] | None = None,
    ) -> Any:
        if func in ALIASES:
            return Entry(args[0]._source, args[0]._array, args[0].shape, args[0].dtype)
        return super().__torch_dispatch__(func, types, args, kwargs)


class _Storage:
    """Before they write anything, savers ask every tensor for the size and address of its storage,
    to cut shards and find ties. Unpacking for that would bring the whole model into memory."""

    def __init__(self, entry: Entry) -> None:
        self._entry = entry

    def nbytes(self) -> int:
        return self._entry.numel() * self._entry.itemsize

    size = nbytes

    def data_ptr(self) -> int:
        """Until the entry has a copy, this only tells it from others, and is no valid address."""
        if self._entry._kept is not None:
            return self._entry.data_ptr()
        return (1 << 62) + hash((id(self._entry._source), self._entry._array)) % (1 << 61)
