"""Tells the user which weights `convert` has left, and how much of the model they are."""

import re
from collections import defaultdict

from torch import Tensor, nn

from tilemul.torch._adopted import weights_of
from tilemul.torch._layer import Layer

_NAMES_SHOWN = 6
_LARGE = 0.01  # of the model's bytes, for one weight and its twins in the other blocks


class Leftovers:
    """Make it before converting, since shares are of the model as it was."""

    def __init__(self, model: nn.Module) -> None:
        self._model = model
        # By name, with tied tensors under each of theirs.
        self._tensors = {
            name: (id(x), x.numel() * x.itemsize, x.dim())
            for name, x in model.state_dict(keep_vars=True).items()
            if isinstance(x, Tensor) and not nn.parameter.is_lazy(x)
        }
        self._total = self._bytes_of(list(self._tensors))
        self._notes: dict[str, list[tuple[str, str]]] = defaultdict(list)

    def add(self, layer: str, weight: str, what: str) -> None:
        path = f"{layer}.{weight}".lstrip(".")
        self._notes[what].append(((layer or "the model") if weight == "weight" else path, path))

    def text(self) -> str | None:
        notes = dict(self._notes)
        embeddings = {}
        for kind, names in self._large_weights().items():
            pairs = [(name, name) for name in names]
            if issubclass(kind, (nn.Embedding, nn.EmbeddingBag)):
                embeddings[f"left as they are, since {kind.__name__} only looks rows up"] = pairs
            else:
                notes[f"left as they are, since tilemul has no layer for {kind.__name__}"] = pairs
        # Nearly every model has embeddings, and they cost no time, so alone they are no news.
        if not notes:
            return None
        lines = (self._line(what, pairs) for what, pairs in (notes | embeddings).items())
        return "tilemul did not fully convert some layers:" + "".join(lines)

    def _large_weights(self) -> dict[type, list[str]]:
        """By their modules' classes. Layers are converted, noted, or left on request."""
        modules = dict(self._model.named_modules(remove_duplicate=False))
        twins: dict[tuple[type, str], list[str]] = defaultdict(list)
        for name, (_, _, rank) in self._tensors.items():
            owner = modules.get(name.rpartition(".")[0], self._model)
            if rank > 1 and not (isinstance(owner, Layer) or weights_of(owner)[0]):
                twins[type(owner), re.sub(r"\d+", "", name)].append(name)
        large: dict[type, list[str]] = defaultdict(list)
        for (kind, _), names in twins.items():
            if self._bytes_of(names) > _LARGE * self._total:
                large[kind] += names
        return large

    def _bytes_of(self, names: list[str]) -> int:
        return sum(
            dict(self._tensors[name][:2] for name in names if name in self._tensors).values()
        )

    def _line(self, what: str, pairs: list[tuple[str, str]]) -> str:
        share = self._bytes_of([weight for _, weight in pairs]) / max(self._total, 1)
        more = len(pairs) - _NAMES_SHOWN
        shown = ", ".join(label for label, _ in pairs[:_NAMES_SHOWN])
        return f"\n  {share:.1%} of the bytes, {what}: {shown}" + f" and {more} more" * (more > 0)
