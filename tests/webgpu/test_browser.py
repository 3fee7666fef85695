"""The ES module and its page, in headless Chromium on SwiftShader."""

import functools
import http.server
import json
import os
import re
import shutil
import threading
from pathlib import Path

import gguf
import numpy as np
import pytest

ROOT = Path(__file__).parents[2]
SITE = Path(os.environ.get("TILEMUL_SITE", ROOT / "build/web/site"))

# What each script below can use.
HELPERS = """
const { createTilemul } = await import("./tilemul.js");
const device = await (await navigator.gpu.requestAdapter()).requestDevice();
const tilemul = await createTilemul(device);
const usage = GPUBufferUsage.STORAGE | GPUBufferUsage.COPY_SRC | GPUBufferUsage.COPY_DST;
const upload = (values) => {
  const buffer = device.createBuffer({ size: values.byteLength, usage });
  device.queue.writeBuffer(buffer, 0, values);
  return buffer;
};
const floats = (shape, values = shape.reduce((x, y) => x * y, 1)) =>
  ({ dtype: "f32", shape, buffer: upload(new Float32Array(values)) });
const read = async ({ buffer }) => {
  const copy = device.createBuffer(
    { size: buffer.size, usage: GPUBufferUsage.MAP_READ | GPUBufferUsage.COPY_DST });
  const encoder = device.createCommandEncoder();
  encoder.copyBufferToBuffer(buffer, 0, copy, 0, buffer.size);
  device.queue.submit([encoder.finish()]);
  await copy.mapAsync(GPUMapMode.READ);
  return [...new Float32Array(copy.getMappedRange())];
};
"""


@pytest.fixture(scope="module")
def browse():
    chromium = shutil.which("chromium")
    if not chromium:
        pytest.skip("there is no chromium on the PATH")
    if not (SITE / "tilemul.wasm").exists():
        pytest.skip("the module has not been built")
    from playwright.sync_api import sync_playwright

    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=SITE)
    # With lavapipe's file named, Chromium does not find its own adapter.
    environment = {name: text for name, text in os.environ.items() if not name.startswith("VK_")}
    with (
        http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server,
        sync_playwright() as playwright,
    ):
        threading.Thread(target=server.serve_forever, daemon=True).start()
        browser = playwright.chromium.launch(
            executable_path=chromium, args=["--enable-unsafe-webgpu"], env=environment
        )
        yield functools.partial(browser.new_page, base_url=f"http://127.0.0.1:{server.server_port}")
        server.shutdown()


@pytest.fixture
def page(browse):
    page = browse()
    complaints = []
    # WebGPU's validation errors arrive there.
    for event in ("pageerror", "console"):
        page.on(event, lambda complaint: complaints.append(str(complaint)))
    yield page
    page.close()
    assert not complaints


def run(page, script, **given):
    page.goto("/")
    return page.evaluate(f"async ({{ {', '.join(given)} }}) => {{ {HELPERS} {script} }}", given)


def integers(seed, *shape):
    return np.random.default_rng(seed).integers(-4, 5, shape).astype(np.float32)


def test_the_page_runs_and_checks_every_case(page):
    names = [case["name"] for case in json.loads((SITE / "fused.json").read_text())["cases"]]
    page.goto("/")
    page.select_option("select", "reduced")
    page.click("button")
    status = page.locator("#status", has_text=re.compile("correct|Stopped"))
    assert status.text_content(timeout=1_000_000) == "37 of 37 cases are correct."
    assert page.locator("tbody td:first-child").all_text_contents() == names
    assert page.locator("svg circle title").all_text_contents() == names
    assert "say nothing of any GPU" in page.text_content("figcaption")
    page.screenshot(path=SITE.parent / "page.png", full_page=True)


def test_the_pages_check_finds_a_wrong_or_unwritten_element(page):
    script = """
    const { faultIn } = await import("./page/cases.js");
    const input = { dtype: "f32", shape: [2, 2] };
    const square = Float32Array.of(1, 2, 3, 4);
    return [10, 10.001, NaN].map((second) => faultIn(
      { inputs: { A: input, B: input } }, square, square,
      Float32Array.of(7, second, 15, 22), [2, 2]));
    """
    right, wrong, unwritten = run(page, script)
    assert right == ""
    assert re.fullmatch(r"element 1 is 10\.001\d*, and not 10", wrong)
    assert unwritten == "element 1 is NaN"


def test_the_page_says_when_there_is_no_webgpu(page):
    page.add_init_script("delete Navigator.prototype.gpu")
    page.goto("/")
    page.wait_for_selector("#status:has-text('no WebGPU')")
    assert page.is_disabled("button")


def test_the_manuals_example(page):
    (example,) = re.findall(r"```js\n(.*?)```", (ROOT / "docs/webgpu.md").read_text(), re.DOTALL)
    example = re.sub(r"(?m)^(import|const device|const tilemul).*\n", "", example)
    assert run(page, f"{{ {example} return await read(y); }}") == [0, 11]


def test_packed_weights_an_epilogue_and_the_callers_encoder(page):
    a, b, bias = integers(1, 3, 601), integers(2, 37, 601), integers(3, 37)
    script = """
    const [x, y, z] = [floats([3, 601], a), floats([3, 37]), floats([3, 37])];
    const encoder = device.createCommandEncoder();
    const packed = tilemul.pack(floats([37, 601], b), { transB: true, encoder });
    const options = { bias: floats([37], bias), beta: 2, activation: "relu", encoder };
    tilemul.matmul(x, packed, y, { ...options, alpha: 0.5 });
    tilemul.matmul(x, packed, z, { ...options, alpha: -1 });
    const before = await read(y);
    device.queue.submit([encoder.finish()]);
    return [before, await read(y), await read(z), packed.shape, tilemul.resultShape(x, packed)];
    """
    before, y, z, *shapes = run(
        page, script, a=a.ravel().tolist(), b=b.ravel().tolist(), bias=bias.tolist()
    )
    assert not any(before)
    assert shapes == [[601, 37], [3, 37]]
    for result, alpha in ((y, 0.5), (z, -1)):
        np.testing.assert_array_equal(result, np.maximum(alpha * a @ b.T + 2 * bias, 0).ravel())


def test_mxfp4_in_place_and_packed(page):
    a, kind = integers(1, 2, 128), gguf.GGMLQuantizationType.MXFP4
    blocks = gguf.quantize(integers(2, 19, 128), kind)
    script = """
    const buffer = upload(Uint8Array.from(blocks));
    const b = { dtype: "mxfp4", layout: "gguf", shape: [19, 128], buffer };
    const [y, z] = [floats([2, 19]), floats([2, 19])];
    tilemul.matmul(floats([2, 128], a), b, y, { transB: true });
    tilemul.matmul(floats([2, 128], a), tilemul.pack(b, { transB: true }), z);
    return [await read(y), await read(z)];
    """
    for result in run(page, script, a=a.ravel().tolist(), blocks=blocks.ravel().tolist()):
        np.testing.assert_array_equal(result, (a @ gguf.dequantize(blocks, kind).T).ravel())


def test_operands_at_offsets_and_strides_in_one_buffer(page):
    memory = integers(1, 400)
    script = """
    const { buffer } = floats([400], memory);
    const at = (first, strides) =>
      ({ dtype: "f32", buffer, offset: 4 * first, shape: [3, 3], strides });
    tilemul.matmul(at(8, [-3, -1]), at(300), at(9), { bias: at(9) });
    return await read({ buffer });
    """
    result = run(page, script, memory=memory.tolist())
    memory[9:18] += (memory[8::-1].reshape(3, 3) @ memory[300:309].reshape(3, 3)).ravel()
    np.testing.assert_array_equal(result, memory)


def test_activations_stay_right_where_the_builtins_do_not(page):
    script = """
    const results = {};
    for (const activation of ["tanh", "sigmoid", "relu"]) {
      const y = floats([1, 5]);
      const x = floats([1, 5], [-100, 0.5, 100, Infinity, NaN]);
      tilemul.matmul(floats([1, 1], [1]), x, y, { activation });
      results[activation] = await read(y);
    }
    return results;
    """
    x = np.array([-100, 0.5, 100, np.inf, np.nan])
    expected = {"tanh": np.tanh(x), "sigmoid": 1 / (1 + np.exp(-x)), "relu": np.maximum(x, 0)}
    for name, result in run(page, script).items():
        np.testing.assert_allclose(result, expected[name], rtol=1e-6, atol=1e-37)


def test_mistakes_are_named_and_leave_it_working(page):
    mistakes = {
        "a, floats([2, 3]), y": "so the inner sizes are 3 and 2. Did you mean trans_b?",
        "a, { ...b, offset: 4 }, y": "b reaches byte 27 of its buffer, which has 24",
        "a, { ...b, offset: -4 }, y": "b.offset is -4",
        "a, { ...b, byteOffset: 4 }, y": 'a key of b is "byteOffset"',
        "a, { ...b, dtype: 'float16' }, y": 'b.dtype is "float16", which is none of f32,',
        "a, { ...b, shape: [3, 2.5] }, y": "b.shape is [3,2.5]",
        "a, { ...b, strides: [1] }, y": "b has 2 axes, but 1 strides",
        "a, { ...b, buffer: new Float32Array(6) }, y": "b.buffer must be a GPUBuffer",
        "a, { ...tilemul.pack(b) }, y": 'b.dtype is "packed"',
        "a, b, { ...y, buffer: a.buffer }": "overlap",
        "a, b": "y is undefined",
        "a, b, y, { trans_b: true }": 'a key of options is "trans_b"',
        "a, b, y, { activation: 'swish' }": 'activation is "swish"',
    }
    calls = ", ".join(f"() => tilemul.matmul({arguments})" for arguments in mistakes)
    script = f"""
    const values = [1, 2, 3, 4, 5, 6];
    const [a, b, y] = [floats([2, 3], values), floats([3, 2], values), floats([2, 2])];
    const messages = [{calls}].map((call) => {{
      try {{ call(); }} catch (e) {{ return e.message; }}
    }});
    const before = await read(y);
    tilemul.matmul(a, b, y);
    return [messages, before, await read(y)];
    """
    messages, before, after = run(page, script)
    for message, phrase in zip(messages, mistakes.values(), strict=True):
        assert message.startswith("matmul: ")
        assert phrase in message
    assert (before, after) == ([0, 0, 0, 0], [22, 28, 49, 64])
