"""Tensors that have no memory, and make their values each time that those are read."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, TypeVar

import torch
from torch import Tensor

from tilemul._torch.views import (
    READ_ONLY,
    Guarded,
    WeightView,
    export_copy,
    leaves_of,
    mapped,
    storage_of,
)

Self = TypeVar("Self", bound="Lazy")

# What `detach`, `data` and nn.Parameter come to. They must give another tensor of the same class.
ALIASES = (torch.ops.aten.detach.default, torch.ops.aten.alias.default)
_MARK = "is_a_copy_of_tilemul_weights"
_SET_DATA = Tensor.data.__set__  # type: ignore[attr-defined]


class Lazy(Guarded):
    """A write to the whole tensor goes to `store`. Its views are copies, and refuse writes."""

    stores = 0  # how often it has been written

    @classmethod
    def blank(cls: type[Self], shape: Sequence[int], dtype: torch.dtype, device: Any) -> Self:
        with torch.inference_mode(False):  # where `detach` would fail, and views have no base
            return Tensor._make_wrapper_subclass(cls, shape, dtype=dtype, device=device)

    def materialize(self) -> Tensor:
        raise NotImplementedError

    def store(self, values: Tensor) -> None:
        raise TypeError(READ_ONLY)

    def become(self, values: Tensor) -> None:
        """`self.data = values`, which PyTorch would carry out on the wrapper alone."""
        raise TypeError(READ_ONLY)

    def tolist(self) -> Any:
        return self.materialize().tolist()

    def numpy(self, *, force: bool = False) -> Any:
        array = self.materialize().numpy(force=force)
        array.flags.writeable = False
        return array

    def __dlpack__(self, **options: Any) -> Any:
        return export_copy(self.materialize(), options)

    def share_memory_(self: Self) -> Self:
        # There is no storage to move, and no write for another process to see.
        return self

    # Having this method also keeps PyTorch's fused transformer layers, which would expand the
    # weights at each call, from taking over.
    @classmethod
    def __torch_function__(
        cls,
        func: Callable[..., Any],
        types: Any,
        args: Sequence[Any] = (),
        kwargs: Mapping[str, Any] | None = None,
    ) -> Any:
        if func == _SET_DATA:
            if isinstance(args[0], Lazy):
                return args[0].become(args[1])
            args = (args[0], args[1].materialize())
        with torch._C.DisableTorchFunctionSubclass():
            if func is Tensor.__setitem__ and isinstance(args[0], Lazy):  # it would write to a view
                values = args[0].materialize()
                values[args[1]] = args[2]
                return args[0].store(values)
            if kwargs and isinstance(out := kwargs.get("out"), Lazy):  # so might this
                values = out.materialize()
                func(*args, **{**kwargs, "out": values})
                out.store(values)
                return out
            if torch.compiler.is_compiling() or getattr(func, "__name__", "") == "__get__":
                return mapped(_guarded, func(*args, **(kwargs or {})))
            # Some functions take a view and write to it themselves, where no subclass sees it.
            operands = [x for x in leaves_of((args, kwargs)) if isinstance(x, Lazy)]
            before = [(x._version, x.stores) for x in operands]
            result = func(*args, **(kwargs or {}))
            for x, (version, stores) in zip(operands, before, strict=True):
                if isinstance(x, Lazy) and x._version != version and x.stores == stores:
                    raise TypeError(READ_ONLY)
            return mapped(_guarded, result)

    @classmethod
    def __torch_dispatch__(  # type: ignore[override]
        cls,
        func: Any,
        types: Any,
        args: Sequence[Any] = (),
        kwargs: Mapping[str, Any] | None = None,
    ) -> Any:
        kwargs = kwargs or {}
        if func.overloadpacket is torch.ops.aten.to:  # it arrives whole in inference mode
            return func.decompose(*args, **kwargs)
        if func.is_view and isinstance(args[0], Lazy):
            with torch.inference_mode(False):  # where writes to the view would go uncounted
                views = func(_copy_to_read(args[0]), *args[1:], **kwargs)
                return mapped(lambda view: view.detach().as_subclass(WeightView), views)
        copies = {id(x): (x, x.materialize()) for x in _written(func, args, kwargs)}

        def plain(x: Any) -> Any:
            if not isinstance(x, Lazy):
                return x
            return copies[id(x)][1] if id(x) in copies else _copy_to_read(x)

        result = func(*mapped(plain, tuple(args)), **mapped(plain, dict(kwargs)))
        for target, values in copies.values():
            target.store(values)
            target.stores += 1
        targets = {id(values): target for target, values in copies.values()}
        return mapped(lambda x: targets.get(id(x), x), result)


def _refuse_if_lazy(x: Any) -> None:
    if isinstance(x, Lazy):
        raise TypeError(READ_ONLY)


def _written(func: Any, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Iterator[Lazy]:
    # Collectives write to their first argument later, and their schemas do not say so.
    if func.namespace == "c10d" and func.overloadpacket.__name__.endswith("_"):
        mapped(_refuse_if_lazy, args[0])
    for position, argument in enumerate(func._schema.arguments):
        if argument.alias_info is not None and argument.alias_info.is_write:
            given = args[position] if position < len(args) else kwargs.get(argument.name)
            parts = given if isinstance(given, (list, tuple)) else [given]
            yield from (part for part in parts if isinstance(part, Lazy))


def _copy_to_read(x: Lazy) -> Tensor:
    """Its storage is marked, so that whatever comes to share it can be told."""
    with torch.inference_mode(False):
        values = x.materialize()
    if (storage := storage_of(values)) is not None:
        setattr(storage, _MARK, True)
    return values


def _guarded(result: Any) -> Any:
    """Some views lose the subclass, such as `weight[0, :8]` and those of another type."""
    storage = None if torch.compiler.is_compiling() else storage_of(result)
    return result.as_subclass(WeightView) if hasattr(storage, _MARK) else result
