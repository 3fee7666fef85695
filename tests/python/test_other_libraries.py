"""What PEFT, accelerate and the ONNX exporter make of a converted model."""

import accelerate
import peft
import pytest
import torch
from models import X, mlp

from tilemul.torch import convert

HELD = pytest.mark.parametrize("options", [{}, {"weights": "mxfp4"}], ids=["packed", "mxfp4"])


@HELD
@pytest.mark.parametrize("safe_merge", [False, True])
def test_merging_an_adapter_keeps_the_outputs_and_says_how_to_convert_again(options, safe_merge):
    base = convert(mlp(), **options)
    description, unadapted = repr(base), base(X)
    adapted = peft.get_peft_model(
        base, peft.LoraConfig(target_modules=["0", "2"], init_lora_weights=False)
    )
    expected = adapted(X)
    assert not torch.allclose(expected, unadapted, atol=0.01)
    advice = "weights='mxfp4'" if options else r"convert\(model\)"
    with pytest.warns(UserWarning, match=advice):
        merged = adapted.merge_and_unload(safe_merge=safe_merge)
    torch.testing.assert_close(merged(X), expected)
    assert repr(convert(merged, **options)) == description


@HELD
def test_offloading_says_what_to_do_and_loses_nothing(tmp_path, options):
    model = convert(mlp(), **options)
    expected = model(X)
    with pytest.raises(TypeError, match="pack=False"):
        accelerate.disk_offload(model, tmp_path)
    assert torch.equal(model(X), expected)


def test_offloading_works_without_packing(tmp_path):
    model = convert(mlp(), pack=False)
    expected = model(X)
    assert torch.equal(accelerate.disk_offload(model, tmp_path)(X), expected)


@pytest.mark.parametrize("options", [{}, {"weights": "mxfp4"}, {"pack": False}])
@pytest.mark.parametrize("dynamo", [True, False])
@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_exporting_to_onnx_says_what_to_do(tmp_path, options, dynamo):
    model = convert(mlp(), **options).eval()
    with pytest.raises(RuntimeError, match="export the model before converting it"):
        torch.onnx.export(model, (X,), tmp_path / "model.onnx", dynamo=dynamo)
