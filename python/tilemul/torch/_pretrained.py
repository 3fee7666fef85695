"""Loads any model through transformers, converted."""

import contextlib
import copy
import importlib
import os
import sys
import warnings
from collections.abc import Iterator
from typing import Any

import torch

from tilemul._compute import MODES, QuantizeA
from tilemul._torch.library import FLOATS
from tilemul._types import choose, float_code
from tilemul.torch._config import METHOD
from tilemul.torch._convert import convert_layers
from tilemul.torch._footprint import correct_footprint
from tilemul.torch._options import mode_for
from tilemul.torch._schemes import METHODS, method_of, scheme_of
from tilemul.torch._weight import format_of
from tilemul.torch._when_imported import when_imported

# Those that say where the files are, and so serve both the config and the weights.
_HUB_OPTIONS = (
    "cache_dir", "force_download", "local_files_only", "proxies", "revision", "subfolder", "token",
    "trust_remote_code",
)  # fmt: skip


def register_with_transformers() -> None:
    """Importing transformers takes seconds and reads its settings, so that is left to the user."""

    def register() -> None:
        correct_footprint(sys.modules["transformers.modeling_utils"].PreTrainedModel)
        # Another version of transformers must stay usable. from_pretrained reports the failure.
        with contextlib.suppress(ImportError):
            importlib.import_module("tilemul.torch._quantizer")

    when_imported("transformers.modeling_utils", register)


def from_pretrained(
    name_or_path: str | os.PathLike[str],
    *,
    dtype: torch.dtype | str | None = None,
    quantize_a: QuantizeA | None = None,
    pack: bool = True,
    progress: bool = True,
    **options: Any,
) -> Any:
    """Loads the model that the config names, converted. Quantised weights stay so.

    Those may be tilemul's own, gpt-oss's, or of compressed-tensors, AWQ, GPTQ, FP8 or ModelOpt.

    Args:
        name_or_path: A folder, or a model on the Hub.
        dtype: Of the activations and the float weights, if not the checkpoint's.
        quantize_a: For the layers that take it, if not their saved one. "auto" is for all.
        pack: As for `Linear`.
        progress: Show a progress bar.
        options: For transformers' `from_pretrained`, such as `revision` or `attn_implementation`.
    """
    try:
        import transformers

        importlib.import_module("tilemul.torch._quantizer")
    except ImportError as error:
        raise ImportError(
            "from_pretrained needs: pip install -U 'tilemul[transformers]'"
        ) from error
    mode = choose(MODES, quantize_a, "quantize_a")
    if dtype not in (None, "auto"):
        dtype = FLOATS[float_code(dtype, "dtype")]
    source = os.path.expanduser(name_or_path)
    if os.path.isabs(source) and not os.path.isdir(source):
        raise ValueError(f"{source} is not a folder")

    wants_report = options.pop("output_loading_info", False)
    config, options = _config_of(source, options)
    holder = (
        config if hasattr(config, "quantization_config") else config.get_text_config(decoder=True)
    )
    theirs = getattr(holder, "quantization_config", None)
    theirs = theirs.to_dict() if hasattr(theirs, "to_dict") else theirs  # type: ignore[union-attr]
    if options.keys().isdisjoint(("quantization_config", "gguf_file")):
        try:
            stated = _as_ours(config, theirs, transformers)
        except ValueError as error:
            raise ValueError(f"{source} is {method_of(theirs or {})}, and {error}") from None
        if stated is not None:
            vars(holder).pop("quantization_config", None)
            config.quantization_config = stated | {
                "quant_method": METHOD,
                "pack": pack,
                "forced_mode": None if quantize_a is None else mode,
                "is_announced": bool(theirs),
            }
    factory = _class_of(config, transformers, options.get("trust_remote_code"))
    # The model outlives the caller's default device and inference mode.
    with torch.inference_mode(False), torch.device("cpu"), _progress_bar(progress, transformers):
        model, report = factory.from_pretrained(
            source, config=config, dtype=dtype or "auto", output_loading_info=True, **options
        )
        left = convert_layers(model, None, mode_for(None, mode), pack)

    formats = {format_of(parameter) for parameter in model.parameters()}
    if any(formats):
        _require_whole(source, report)
    if mode and not any(mode_for(format, mode) for format in formats):
        found = " and ".join(sorted(format or "floats" for format in formats))
        raise ValueError(
            f"quantize_a is {quantize_a!r}, but none of the weights of {source} take that:"
            f" they are {found}"
        )
    if theirs and getattr(model.config, "quantization_config", None) == {"quant_method": "mxfp4"}:
        model.config.quantization_config = theirs
    if left:
        warnings.warn(left, stacklevel=2)
    return (model, report) if wants_report else model


def _config_of(source: str, options: dict[str, Any]) -> tuple[Any, dict[str, Any]]:
    """Returns it with the options that are not for it alone."""
    from transformers import AutoConfig

    config = options.pop("config", source)
    if not isinstance(config, (str, os.PathLike)):
        return copy.deepcopy(config), options
    config, rest = AutoConfig.from_pretrained(config, return_unused_kwargs=True, **options)
    return config, {
        name: value
        for name, value in options.items()
        if name in rest or name in (*_HUB_OPTIONS, "code_revision", "gguf_file")
    }


def _as_ours(
    config: Any, stated: dict[str, Any] | None, transformers: Any
) -> dict[str, Any] | None:
    """The config for our quantiser, or None for a method that is left to transformers."""
    if not stated:  # as in our version 1, and in ModelOpt's older checkpoints
        return {}
    method = method_of(stated)
    if method == METHOD or (method, config.model_type) == ("mxfp4", "gpt_oss"):
        return stated
    if method in METHODS:
        scheme_of(stated)  # a refusal should come before the download
        return {"published": stated}
    # transformers would pass over a method that it lacks, and make up the weights.
    is_known = method in transformers.quantizers.auto.AUTO_QUANTIZER_MAPPING
    if not is_known and "quant_method" in stated:
        raise ValueError(f"transformers lacks that method. tilemul reads {', '.join(METHODS)}")
    return None


def _class_of(config: Any, transformers: Any, trusts_remote_code: bool | None) -> Any:
    name = (config.architectures or [""])[0]
    built_in = getattr(transformers, name, None)
    if not isinstance(config, getattr(built_in, "config_class", None) or ()):
        built_in = None
    if trusts_remote_code or built_in is None:
        # Only an Auto class runs a repository's own code.
        own = {
            auto: str(path).rpartition(".")[2]
            for auto, path in getattr(config, "auto_map", {}).items()
            if auto.startswith("AutoModel")
        }
        for auto in sorted(own, key=lambda auto: own[auto] != name):
            if own[auto] == name or built_in is None:
                return getattr(transformers, auto)
    if built_in is not None:
        return built_in
    # Encoders have causal variants too, whose heads their checkpoints lack.
    kind = type(config)
    is_decoder = (
        kind in transformers.MODEL_FOR_CAUSAL_LM_MAPPING
        and kind not in transformers.MODEL_FOR_MASKED_LM_MAPPING
        and not config.is_encoder_decoder
    )
    return transformers.AutoModelForCausalLM if is_decoder else transformers.AutoModel


@contextlib.contextmanager
def _progress_bar(is_wanted: bool, transformers: Any) -> Iterator[None]:
    hides = not is_wanted and transformers.logging.is_progress_bar_enabled()
    if hides:
        transformers.logging.disable_progress_bar()
    try:
        yield
    finally:
        if hides:
            transformers.logging.enable_progress_bar()


def _require_whole(source: str, report: dict[str, Any]) -> None:
    """transformers makes up what is missing, for training, and a quantised model is not trained."""
    if missing := sorted(report["missing_keys"]):
        raise ValueError(f"{source} lacks {len(missing)} of the model's tensors: {missing[0]}")
    if unused := sorted(report["unexpected_keys"]):
        warnings.warn(
            f"{source} has {len(unused)} tensors with no place in config.json's model,"
            f" such as {unused[0]}",
            stacklevel=3,
        )
