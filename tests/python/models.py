"""Small models, and the ways to convert them."""

import pytest
import torch
import transformers
from torch import nn

FORMS = {
    "packed": {},
    "plain": {"pack": False},
    "mxfp4": {"weights": "mxfp4", "quantize_a": "int8"},
    "mxfp4-in-place": {"weights": "mxfp4", "pack": False},
    "q8_0": {"weights": "q8_0", "quantize_a": "auto"},
}
every_form = pytest.mark.parametrize("options", FORMS.values(), ids=FORMS)


def mlp(seed=0):
    torch.manual_seed(seed)
    return nn.Sequential(nn.Linear(32, 64), nn.ReLU(inplace=True), nn.Linear(64, 5, bias=False))


def llama(**options):
    torch.manual_seed(0)
    sizes = {"hidden_size": 64, "intermediate_size": 96, "num_attention_heads": 4}
    config = transformers.LlamaConfig(vocab_size=99, num_hidden_layers=2, **sizes, **options)
    return transformers.LlamaForCausalLM(config).eval()


X = torch.randn(2, 3, 32, generator=torch.Generator().manual_seed(1))
IDS = torch.arange(12).view(2, 6)


def twin_of(model, stock):
    """`stock`, with the values that the converted model's weights stand for."""
    with torch.no_grad():
        for (name, plain), (own, weight) in zip(
            stock.named_parameters(), model.named_parameters(), strict=True
        ):
            assert name == own
            plain.copy_(weight)
    return stock
