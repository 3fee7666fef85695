"""Tensors under autograd and the compiler."""

import pytest
import torch
from reference import integers, run_python
from torch.autograd import forward_ad
from torch.fx.experimental.proxy_tensor import make_fx

import tilemul.torch


def tensor(*shape, seed=0):
    return torch.from_numpy(integers(shape, seed=seed))


@pytest.fixture(autouse=True)
def fresh_compiler():
    torch.compiler.reset()


def test_views_of_every_kind():
    a, b = tensor(5, 12)[1:, ::3], tensor(1, 6).expand(4, 6)
    assert torch.equal(tilemul.matmul(a, b), a @ b)
    negated = torch.complex(a, a).conj().imag
    assert negated.is_neg()
    assert torch.equal(tilemul.matmul(negated, b), -a @ b)


def test_eager_calls_bypass_the_operator():
    with torch.profiler.profile() as profile:
        tilemul.matmul(tensor(2, 2), tensor(2, 2))
        tilemul.torch.Linear(2, 2)(tensor(2, 2))
    assert not [event.name for event in profile.events() if event.name.startswith("tilemul::")]


@pytest.mark.parametrize("compiled", [False, True])
@pytest.mark.parametrize("trained", ["a", "b", "bias"])
def test_backward_is_an_error_even_beside_another_path(trained, compiled):
    operands = {name: tensor(3, 3).requires_grad_(name == trained) for name in ("a", "b", "bias")}

    def residual(operands):
        return tilemul.matmul(**operands).relu_() + operands[trained]

    if compiled:
        residual = torch.compile(residual, fullgraph=True, backend="aot_eager")
    y = residual(operands)
    with pytest.raises(RuntimeError, match="tilemul is for inference"):
        torch.autograd.grad(y.sum(), operands[trained])


def test_out_under_autograd():
    x = tensor(2, 2).requires_grad_()
    saved = tensor(2, 2)
    with pytest.raises(ValueError, match="requires grad"):
        tilemul.matmul(x, x, out=saved)
    loss = (x * saved).sum()
    tilemul.matmul(tensor(2, 2), tensor(2, 2), out=saved)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        loss.backward()
    with torch.inference_mode():
        out = torch.empty(2, 2)
        assert torch.equal(tilemul.matmul(x, x, out=out), x @ x)


def test_gradients_are_not_dropped_by_other_arguments():
    x = tensor(2, 2).requires_grad_()
    with pytest.raises(ValueError, match="out cannot be used where a tensor requires grad"):
        tilemul.matmul(integers((2, 2)), x, out=torch.empty(2, 2))
    with pytest.raises(ValueError, match="alpha requires grad"):
        tilemul.matmul(x, x, alpha=x[0, 0])
    with torch.no_grad():
        assert torch.equal(tilemul.matmul(x, x, alpha=x[0, 0]), x[0, 0] * x @ x)


@pytest.fixture(params=["matmul", "layer"])
def product(request):
    """Multiplies by tensor(3, 3)."""
    b = tensor(3, 3)
    layer = tilemul.torch.Linear(3, 3, bias=False)
    layer.load_state_dict({"weight": b.T})
    return layer if request.param == "layer" else lambda x: tilemul.matmul(x, b)


def test_other_derivatives_are_errors(product):
    x = tensor(2, 3)
    with torch.no_grad(), forward_ad.dual_level():
        assert torch.equal(product(x), x @ tensor(3, 3))
        with pytest.raises(RuntimeError, match="no forward-mode derivative"):
            product(forward_ad.make_dual(x, x))
    with pytest.raises(RuntimeError, match="no forward-mode derivative"):
        torch.func.jvp(product, (x,), (x,))
    compiled = torch.compile(lambda x: torch.func.jvp(product, (x,), (x,)), backend="aot_eager")
    with pytest.raises(RuntimeError, match="no forward-mode derivative"):
        compiled(x)
    with pytest.raises(RuntimeError, match=r"tilemul is for inference|setup_context"):
        torch.func.grad(lambda x: product(x).sum())(x)


@pytest.mark.filterwarnings("ignore:There is a performance drop")
def test_tracers_and_transforms_see_the_product(product):
    x = tensor(2, 3, seed=1)
    traced = make_fx(product)(tensor(2, 3, seed=2))
    for function in (traced, torch.vmap(product), torch.func.functionalize(product)):
        assert torch.equal(function(x), x @ tensor(3, 3))


def test_layers_trace_symbolically_and_export():
    model = torch.nn.Sequential(tilemul.torch.Linear(3, 3)).requires_grad_(False)
    exported = torch.export.export(model, (tensor(2, 3),)).run_decompositions().module()
    x = tensor(2, 3, seed=1)
    for graph in (torch.fx.symbolic_trace(model), exported):
        assert torch.equal(graph(x), model(x))


def test_compiling_as_the_first_use():
    code = """
        import tilemul, torch
        square = torch.compile(lambda x: tilemul.matmul(x, x), fullgraph=True, backend="aot_eager")
        print(square(torch.ones(3, 3)).sum().item())
    """
    assert run_python(code) == "27.0"


def operator_samples():
    plain = (1.0, 1.0, False, False, False, False, 0, 0, torch.float32)
    transposed = (0.5, 2.0, False, True, False, False, 4, 0, torch.bfloat16)
    blocks = tilemul.mxfp4.quantize(tensor(3, 5, 32))
    yield tensor(2, 4, 3), tensor(3, 5), None, "strided", tensor(5), None, *plain
    yield tensor(3), tensor(3), None, "strided", None, None, *plain
    yield tensor(3), tensor(2, 3, 4), None, "strided", None, None, *plain
    yield (tensor(4, 2, 3), tensor(5, 2, 4), None, "strided", None, None,
           1.0, 1.0, True, True, True, True, 0, 0, torch.float16)  # fmt: skip
    yield tensor(2, 32), blocks.data, blocks.scales, "standard", None, None, *transposed
    yield (
        tensor(2, 32),
        blocks.data,
        blocks.scales,
        "standard",
        None,
        torch.tensor([2, 0]),
        *transposed,
    )


@pytest.mark.parametrize("arguments", list(operator_samples()))
def test_opcheck(arguments):
    torch.library.opcheck(torch.ops.tilemul.matmul, arguments)


def test_opcheck_of_the_layers_operators():
    layer = tilemul.torch.Linear(32, 5, weights="mxfp4")
    for weight in (tensor(5, 32), layer.weight.token):
        torch.library.opcheck(
            torch.ops.tilemul.rows, (tensor(2, 3, 32), weight, None, None, 0, torch.float32)
        )
    torch.library.opcheck(torch.ops.tilemul.expand, (layer.weight.token, torch.float32))


@pytest.mark.parametrize("backend", ["aot_eager", "inductor"])
def test_compiled_calls_give_the_same_bits(backend):
    b = tensor(3, 32, 32, seed=1)
    packed, blocks = tilemul.pack(b[0]), tilemul.mxfp4.quantize(b)

    def chain(x, index):
        x = tilemul.matmul(x + 1, b[1], alpha=0.25, bias=b[2, 0], activation="relu")
        x = tilemul.matmul(x, packed, bias=1.0, out_dtype=torch.bfloat16)
        x = tilemul.gather_matmul(x, blocks, index, trans_b=True, quantize_a="int8")
        x = tilemul.gather_matmul(x, b, index, a_rows=index // 2)
        return tilemul.matmul(x, b[0], out=torch.empty(x.shape))

    compiled = torch.compile(chain, fullgraph=True, backend=backend)
    for rows in (2, 5, 7):
        x, index = tensor(rows, 32), torch.arange(rows) % 3
        assert torch.equal(compiled(x, index), chain(x, index))
