"""Finds the quantised weights in a checkpoint's files, and reads each as the model holds it.

transformers renames a checkpoint's tensors, stacks its experts, and fuses or splits its matrices.
Its rules know only floats. So they are given the numbers of the rows in place of the rows, and the
result says where each quantised row belongs, for any architecture.
"""

import copy
import functools
import re
from collections import defaultdict
from typing import Any, NamedTuple

import torch
from safetensors import SafetensorError
from torch import Tensor
from transformers.conversion_mapping import get_model_conversion_mapping
from transformers.core_model_loading import (
    WeightConverter,
    WeightRenaming,
    dot_natural_key,
    rename_source_key,
)
from transformers.modeling_utils import load_state_dict

from tilemul.torch import _format
from tilemul.torch._held import Quantized, from_arrays
from tilemul.torch._layer import owned
from tilemul.torch._memory import discard_pages
from tilemul.torch._published import UNUSED, Rows, read_rows
from tilemul.torch._schemes import Scheme

_HEADERLESS = tuple(f"_{name}" for name in _format.HEADERLESS.array_names())
_CODES = ("qweight", "weight_packed")  # in place of `weight`


class _Source(NamedTuple):
    """A matrix that another library has quantised."""

    key: str  # that it would have as floats
    pattern: str | None  # by which one of transformers' converters takes it
    keys: dict[str, str]  # of its tensors, by their names in a linear layer


class Checkpoint:
    """Make it while the model has all its parameters."""

    def __init__(self, model: Any, files: list[str], scheme: Scheme | None) -> None:
        """`scheme` is None unless the config is another library's."""
        self._model, self._scheme = model, scheme or Scheme()
        self._is_published = scheme is not None
        conversions = get_model_conversion_mapping(model)
        self._renamings = [x for x in conversions if isinstance(x, WeightRenaming)]
        self._converters = [x for x in conversions if isinstance(x, WeightConverter)]
        self._parameters = dict(model.named_parameters(remove_duplicate=False))
        self._names = dict.fromkeys([*self._parameters, *model.state_dict()], True)
        self._names |= {name + end: True for name in self._parameters for end in _HEADERLESS}
        self._open = functools.cache(_opened)
        self._files: dict[str, str] = {}
        self._blanks: dict[str, Tensor] = {}
        for file in files:
            # transformers' own way to the meta device refuses some types of scales.
            blanks = {key: x.to("meta") for key, x in _opened(file).items()}
            self._blanks |= blanks
            self._files |= dict.fromkeys(blanks, file)
        self._read_keys: list[str] = []

        self.claimed: set[str] = set()  # the keys that are not for transformers
        self._ours: dict[str, str] = {}  # each weight's key, by its name
        self._theirs: dict[str, list[_Source]] = {}
        self._present: set[str] = set()
        self._find_weights()

    def names(self) -> list[str]:
        """Of the model's parameters that are stored quantised."""
        return [*self._ours, *self._theirs]

    def has(self, name: str) -> bool:
        """Whether a parameter is stored at all."""
        return name in self._present or name in self._ours or name in self._theirs

    def is_like_gpt_oss(self, name: str) -> bool:
        key = self._ours.get(name)
        return key is not None and all(key + end in self._files for end in _HEADERLESS)

    def read(self, name: str, transposed: bool, pack: bool) -> tuple[Quantized, int]:
        """Returns [..., N, K] weights and their mode. If they are to be packed, they may lie in
        the file's mapping until `release`."""
        if name in self._theirs:
            rows = self._read_theirs(name, transposed)
            return rows._replace(arrays=owned(rows.arrays, pack)).as_weights(), 0
        key = self._ours[name]
        storage, mode = _format.HEADERLESS, 0
        if key in self._files:
            storage, mode = _format.read_header(self._tensor(key))
        for array in storage.array_names():
            if f"{key}_{array}" not in self._files:
                raise ValueError(f"it has no _{array}")
        arrays = {array: self._tensor(f"{key}_{array}") for array in storage.array_names()}
        return from_arrays(storage, owned(arrays, pack)), mode

    def release(self) -> None:
        """Gives back the memory of all that has been read."""
        while self._read_keys:
            key = self._read_keys.pop()
            if self._files[key].endswith(".safetensors"):  # in a pickle, tensors may share bytes
                discard_pages(self._open(self._files[key])[key])

    def pattern_of_claimed(self) -> str:
        """Matches the claimed keys as transformers reports them. It must stay short, so only a
        key's first number counts, which is its block's."""
        patterns = set()
        for key in self.claimed:
            name, pattern = rename_source_key(key, self._renamings, self._converters)
            for each in self._targets(name, pattern):
                parts = [re.escape(part) for part in re.split(r"(\d+)", each)]
                parts[3::2] = [r"\d+"] * len(parts[3::2])
                patterns.add("".join(parts))
        return (
            rf"^(?:{re.escape(self._model.base_model_prefix)}\.)?(?:{'|'.join(sorted(patterns))})$"
        )

    def _tensor(self, key: str) -> Tensor:
        self._read_keys.append(key)
        return self._open(self._files[key])[key]

    def _rename(self, key: str) -> tuple[str, str | None]:
        prefix, names = self._model.base_model_prefix, self._names
        name, pattern = rename_source_key(key, self._renamings, self._converters, prefix, names)
        if name not in names:  # it may have been saved with the model's own names
            plain = rename_source_key(key, [], [], prefix, names)[0]
            return (plain, None) if plain in names else (name, pattern)
        return name, pattern

    def _converter(self, pattern: str) -> Any:
        return next(x for x in self._converters if pattern in x.source_patterns)

    def _targets(self, name: str, pattern: str | None) -> list[str]:
        """A converter that splits a matrix names only the first part."""
        ends = self._converter(pattern).target_patterns if pattern else [name]
        return [name.replace(ends[0], end) for end in ends]

    def _find_weights(self) -> None:
        modules: dict[str, dict[str, str]] = defaultdict(dict)
        for key in self._blanks:
            path, _, leaf = key.rpartition(".")
            modules[path][leaf] = key
        for key in sorted(self._blanks, key=dot_natural_key):
            path, _, leaf = key.rpartition(".")
            blank, beside = self._blanks[key], modules[path]
            name, pattern = self._rename(f"{path}.weight" if leaf in _CODES else key)
            self._present.add(name)
            parameter = self._parameters.get(name)
            if parameter is None:
                end = next((end for end in _HEADERLESS if name.endswith(end)), "")
                if end and name.removesuffix(end) in self._parameters:
                    self._add_ours(name.removesuffix(end), key.removesuffix(end), beside)
                elif leaf in UNUSED and name not in self._names:
                    self.claimed.add(key)
            elif not parameter.is_floating_point() or parameter.dim() < 2:
                continue
            elif _format.is_header(blank):
                self._add_ours(name, key, beside)
            else:
                is_coded = blank.itemsize == 1 or not blank.is_floating_point()
                scales = [x for own, x in beside.items() if own.startswith(f"{leaf}_scale")]
                has_scales = any(map(self._is_stray, scales))
                if leaf in _CODES or (is_coded and (has_scales or self._is_published)):
                    source = self._source(path, leaf, pattern, beside)
                    for target in self._targets(name, pattern):
                        self._theirs.setdefault(target, []).append(source)
                elif has_scales and self._is_published:
                    raise ValueError(
                        f"{key} has scales, but is {blank.dtype}, and so not compressed"
                    )

    def _is_stray(self, key: str) -> bool:
        return self._rename(key)[0] not in self._names

    def _add_ours(self, name: str, key: str, beside: dict[str, str]) -> None:
        self._ours[name] = key
        for each in beside.values():
            if each == key or (each.startswith(f"{key}_") and each != f"{key}_bias"):
                self.claimed.add(each)

    def _source(self, path: str, leaf: str, pattern: str | None, beside: dict[str, str]) -> _Source:
        if leaf in ("weight", *_CODES):
            key, keys = f"{path}.weight", dict(beside)
        else:  # experts that are stacked already, such as `down_proj` and `down_proj_scale_inv`
            key = f"{path}.{leaf}"
            keys = {
                "weight" + own.removeprefix(leaf).removeprefix("_weight"): each
                for own, each in beside.items()
                if own.startswith(leaf) and not own.endswith(("_bias", *UNUSED))
            }
            self.claimed.update(x for own, x in beside.items() if own.endswith(UNUSED))
        bias = keys.pop("bias", None)
        # AutoGPTQ gives every layer a bias, of zeros if it had none.
        if bias and self._is_stray(bias):
            if self._tensor(bias).any():
                raise ValueError(f"{bias} has no place in config.json's model, and is not zero")
            self.claimed.add(bias)
        self.claimed.update(keys.values())
        return _Source(key, pattern, keys)

    def _read_theirs(self, name: str, transposed: bool) -> Rows:
        sources, shape = self._theirs[name], list(self._model.get_parameter(name).shape)
        if transposed:
            shape[-2:] = shape[-1], shape[-2]
        parts = [self._rows_of(source, shape[-1]) for source in sources]
        kinds = {(x.format, x.group, *((n, a.dtype) for n, a in x.arrays.items())) for x in parts}
        if len(kinds) > 1:
            found = " and ".join(sorted({f"{x.format} in groups of {x.group}" for x in parts}))
            raise ValueError(
                f"its parts are one tensor in the model, but their schemes differ: {found}"
            )
        places = self._places(name, sources, parts, transposed)
        if list(places.shape) != shape[:-1]:
            raise ValueError(
                f"size mismatch: its quantised rows are {list(places.shape)}, but the model has"
                f" {shape[:-1]}"
            )
        in_order = torch.equal(places.flatten(), torch.arange(places.numel()))

        def gathered(array: str) -> Tensor:
            pieces = [part.arrays[array].flatten(0, -2) for part in parts]
            whole = pieces[0] if len(pieces) == 1 else torch.cat(pieces)
            whole = whole[: places.numel()] if in_order else whole.index_select(0, places.flatten())
            return whole.reshape(*places.shape, -1)

        arrays = {array: gathered(array) for array in parts[0].arrays}
        return parts[0]._replace(arrays=arrays, order=_order_of(parts, places, shape[-1]))

    def _rows_of(self, source: _Source, depth: int) -> Rows:
        tensors = {leaf: self._tensor(key) for leaf, key in source.keys.items()}
        try:
            return read_rows(tensors, depth, self._scheme)
        except ValueError as error:
            raise ValueError(f"in {source.key.removesuffix('.weight')}, {error}") from None

    def _places(
        self, name: str, sources: list[_Source], parts: list[Rows], transposed: bool
    ) -> Tensor:
        """For each row of the model's weight, its number among the rows of all the parts."""
        # Row r stands in as [2r, 2r + 1], so that a rule that touches columns is noticed.
        probes, first = [], 0
        for part in parts:
            rows = part.arrays["codes"].shape[:-1]
            probes.append(torch.arange(first, first + 2 * rows.numel()).view(*rows, 2))
            first += 2 * rows.numel()
        result = probes[0]
        if sources[0].pattern:
            converter = copy.deepcopy(self._converter(sources[0].pattern))
            first_name = self._rename(sources[0].key)[0]
            for source, probe in zip(sources, probes, strict=True):
                converter.add_tensor(first_name, source.key, source.pattern, probe)
            try:
                made = converter.convert(first_name, model=self._model, config=self._model.config)
                result = (made[0] if isinstance(made, tuple) else made)[name]
            except (KeyError, RuntimeError, ValueError) as error:
                raise ValueError(
                    f"transformers cannot make it from its {len(parts)} quantised parts, as when"
                    f" others are floats or missing: {error}"
                ) from error
            result = result[0] if isinstance(result, list) else result
            result = result.mT if transposed else result
        elif transposed and self._scheme.packing == "rows":
            result = result.mT
        if result.shape[-1] != 2 or not torch.equal(result[..., 0] | 1, result[..., 1]):
            raise ValueError("it is stored transposed, so its groups do not run along K")
        return result[..., 0] // 2


def _order_of(parts: list[Rows], places: Tensor, depth: int) -> Tensor | None:
    """One for each matrix of the model's weight, since all its rows meet the same input."""
    if all(part.order is None for part in parts):
        return None
    usual = torch.arange(depth, dtype=torch.int32)
    orders = torch.stack([usual if part.order is None else part.order for part in parts])
    orders, kinds = torch.unique(orders, dim=0, return_inverse=True)
    counts = torch.tensor([part.arrays["codes"].shape[:-1].numel() for part in parts])
    kinds = kinds.repeat_interleave(counts)[places]
    if not bool((kinds == kinds[..., :1]).all()):
        raise ValueError("its parts are one matrix in the model, but their g_idx differ")
    order: Tensor = orders[kinds[..., 0]].clone()
    return order


def _opened(file: str) -> dict[str, Tensor]:
    """The tensors lie in a mapping of the file."""
    try:
        tensors: dict[str, Tensor] = load_state_dict(file)
    except (OSError, SafetensorError) as error:
        raise ValueError(f"{file} cannot be read: {error}") from error
    return tensors
