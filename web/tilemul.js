// @ts-self-types="./tilemul.d.ts"
// tilemul for browsers. The checks, the planner and the kernels are the library's own, as wasm. This
// file writes a call into the structs of tilemul.h, and replays the dispatches that come back.
/** @import { MatmulOptions, Mxfp4Tensor, Packed, PackOptions, Region, Tensor, Weights } from "./tilemul.d.ts" */

// By their numbers in tilemul.h.
const DTYPES = ["f32", "f16", "bf16", "mxfp4"];
const LAYOUTS = ["standard", undefined, "aiter", "gguf", "nvidia"];
const ACTIVATIONS = ["none", "relu", "gelu", "gelu_tanh", "silu", "sigmoid", "tanh"];
const E8M0 = 4;
const WEBGPU = 3;
const PACKED = 1;
const MAX_RANK = 64;

const TENSOR_KEYS = ["buffer", "offset", "shape", "strides", "dtype", "layout", "scales"];
const PACK_OPTIONS = ["transB", "transBatchB", "encoder"];
const MATMUL_OPTIONS = [
  ...PACK_OPTIONS,
  "alpha",
  "transA",
  "transBatchA",
  "bias",
  "beta",
  "activation",
];

// Room for six views of the highest rank.
const ARGUMENT_BYTES = 16384;
const PACKED_LAYOUT_BYTES = 64;
const ROLES = 5;
const MOST_PIPELINES = 256;
const MOST_UNIFORMS = 4096;

/** The rest of the view of packed weights. @type {WeakMap<object, {dtype: number, strides: number[], layout: Uint32Array}>} */
const packedViews = new WeakMap();

/** @param {string} name @param {string} value @param {(string | undefined)[]} choices */
function numberOf(name, value, choices) {
  if (value && choices.includes(value)) return choices.indexOf(value);
  throw new Error(`${name} is "${value}", which is none of ${choices.filter(Boolean).join(", ")}`);
}

/**
 * A misspelt key would silently give another product.
 * @param {string} name @param {object} given @param {string[]} known
 */
function checkKeys(name, given, known) {
  for (const key of Object.keys(given)) numberOf(`a key of ${name}`, key, known);
}

/** One instance of the wasm, and the arguments of the call in hand. */
class Planner {
  /** @type {GPUBuffer[]} */
  buffers = [];

  /** @param {WebAssembly.Module} module @param {GPUDevice} device */
  constructor(module, device) {
    const fail = (/** @type {number} */ message) => {
      throw new Error(this.text(message));
    };
    // The C library can reach for a system only to report that it is aborting.
    const absent = new Proxy({}, { get: () => () => 0 });
    const { exports } = new WebAssembly.Instance(module, {
      host: { fail },
      wasi_snapshot_preview1: absent,
    });
    this.memory = /** @type {WebAssembly.Memory} */ (exports.memory);
    this.wasm = /** @type {Record<string, (...values: number[]) => number>} */ (exports);
    this.wasm._initialize();
    const limits = device.limits;
    this.context = this.wasm.open(
      limits.maxStorageBufferBindingSize ?? 0,
      limits.minStorageBufferOffsetAlignment ?? 0,
      limits.maxComputeWorkgroupsPerDimension ?? 0,
      Math.min(limits.maxComputeInvocationsPerWorkgroup ?? 0, limits.maxComputeWorkgroupSizeX ?? 0),
      Number(["nvidia", "amd"].includes(device.adapterInfo?.vendor)),
    );
    this.next = this.first = this.wasm.malloc(ARGUMENT_BYTES);
  }

  begin() {
    this.next = this.first;
    this.buffers = [];
    this.wasm.begin();
  }

  /** @param {number} address */
  text(address) {
    const bytes = new Uint8Array(this.memory.buffer, address);
    return new TextDecoder().decode(bytes.subarray(0, bytes.indexOf(0)));
  }

  /** Returns where it put them. @param {ArrayLike<number>} words */
  put(words) {
    const address = this.next;
    new Uint32Array(this.memory.buffer, address).set(words);
    this.next += Math.ceil(words.length / 2) * 8;
    return address;
  }

  /** @param {number} address @param {number} count */
  words(address, count) {
    return new Uint32Array(this.memory.buffer, address, count).slice();
  }

  /** @param {string} name @param {readonly number[]} values */
  putIntegers(name, values) {
    if (!Array.isArray(values) || values.length > MAX_RANK || !values.every(Number.isSafeInteger)) {
      throw new Error(
        `${name} is ${JSON.stringify(values)}, but must be an array of up to ${MAX_RANK} integers`,
      );
    }
    return this.put(new Uint32Array(BigInt64Array.from(values, BigInt).buffer));
  }

  /** @param {number} address @param {number} count */
  integers(address, count) {
    return Array.from(new BigInt64Array(this.memory.buffer, address, count), Number);
  }

  /** @param {string} name @param {GPUBuffer} buffer @param {number} offset */
  addressOf(name, buffer, offset = 0) {
    if (!(buffer?.usage & GPUBufferUsage.STORAGE)) {
      throw new Error(`${name}.buffer must be a GPUBuffer with the STORAGE usage`);
    }
    if (!Number.isInteger(offset) || offset < 0 || offset > buffer.size) {
      throw new Error(`${name}.offset is ${offset}, but its buffer has ${buffer.size} bytes`);
    }
    if (!this.buffers.includes(buffer)) this.buffers.push(buffer);
    return (this.wasm.addressOf(this.buffers.indexOf(buffer) + 1, buffer.size) >>> 0) + offset;
  }

  /** A tilemul_view. @param {string} name @param {Region} region @param {number} dtype */
  putRegion(name, region, dtype, layout = 0, layoutData = 0) {
    checkKeys(name, region, TENSOR_KEYS);
    const { buffer, offset, shape, strides } = region;
    const extents = this.putIntegers(`${name}.shape`, shape);
    if (strides && strides.length !== shape.length) {
      throw new Error(`${name} has ${shape.length} axes, but ${strides.length} strides`);
    }
    const steps = strides ? this.putIntegers(`${name}.strides`, strides) : 0;
    const data = this.addressOf(name, buffer, offset);
    return this.put([data, dtype, WEBGPU, 0, shape.length, extents, steps, 0, layout, layoutData]);
  }

  /** @param {string} name @param {Weights} tensor */
  putView(name, tensor) {
    if (!tensor) throw new Error(`${name} is ${tensor}`);
    const packed = packedViews.get(tensor);
    if (packed) {
      return this.putRegion(
        name,
        { ...tensor, strides: packed.strides },
        packed.dtype,
        PACKED,
        this.put(packed.layout),
      );
    }
    const { dtype, layout = "standard", scales } = /** @type {Mxfp4Tensor} */ (tensor);
    return this.putRegion(
      name,
      tensor,
      numberOf(`${name}.dtype`, dtype, DTYPES),
      numberOf(`${name}.layout`, layout, LAYOUTS),
      scales ? this.putRegion(`${name}.scales`, scales, E8M0) : 0,
    );
  }

  /** The start of a tilemul_matmul_options. @param {MatmulOptions} options */
  putOptions(options) {
    checkKeys("options", options, MATMUL_OPTIONS);
    const {
      alpha = 1,
      beta = 1,
      transA,
      transB,
      transBatchA,
      transBatchB,
      bias,
      activation = "none",
    } = options;
    const fields = [
      ...new Uint32Array(Float32Array.of(alpha, beta).buffer),
      ...[transA, transB, transBatchA, transBatchB].map((flag) => flag ? 1 : 0),
      bias ? this.putView("bias", bias) : 0,
      numberOf("activation", activation, ACTIVATIONS),
    ];
    return this.put([4 + 4 * fields.length, ...fields]);
  }
}

class Tilemul {
  #device;
  #module;
  #planner;
  /** @type {GPUBuffer | undefined} */
  #scratch;
  /** @type {Map<string, {pipeline: GPUComputePipeline, layout: GPUBindGroupLayout}>} */
  #pipelines = new Map();
  /** @type {Map<string, GPUBuffer>} */
  #uniforms = new Map();

  /** @param {GPUDevice} device @param {WebAssembly.Module} module */
  constructor(device, module) {
    this.#device = device;
    this.#module = module;
    this.#planner = new Planner(module, device);
  }

  /** @param {Tensor} a @param {Weights} b @param {Tensor} y @param {MatmulOptions} options */
  matmul(a, b, y, options = {}) {
    this.#call("matmul", (p) => {
      p.wasm.tilemul_matmul(
        p.context,
        p.putView("a", a),
        p.putView("b", b),
        p.putView("y", y),
        p.putOptions(options),
      );
      this.#replay(options.encoder);
    });
  }

  /** @param {Tensor} a @param {Weights} b @param {MatmulOptions} options */
  resultShape(a, b, options = {}) {
    return this.#call("resultShape", (p) => {
      const [rank, shape] = [p.put([0]), p.put(new Uint32Array(2 * MAX_RANK))];
      p.wasm.tilemul_result_shape(
        p.putView("a", a),
        p.putView("b", b),
        p.putOptions(options),
        rank,
        shape,
      );
      return p.integers(shape, p.words(rank, 1)[0]);
    });
  }

  /** @param {Tensor} a @param {Weights} b @param {Tensor} y @param {MatmulOptions} options */
  explain(a, b, y, options = {}) {
    return this.#call("explain", (p) => {
      const text = p.put([0]);
      p.wasm.tilemul_explain(
        p.context,
        p.putView("a", a),
        p.putView("b", b),
        p.putView("y", y),
        p.putOptions(options),
        text,
      );
      return p.text(p.words(text, 1)[0]);
    });
  }

  /** @param {Tensor | Mxfp4Tensor} b @param {PackOptions} options @returns {Packed} */
  pack(b, options = {}) {
    return this.#call("pack", (p) => {
      checkKeys("options", options, PACK_OPTIONS);
      const given = [
        p.context,
        p.putView("b", b),
        p.put([12, options.transB ? 1 : 0, options.transBatchB ? 1 : 0]),
      ];
      const result = p.put([0]);
      p.wasm.tilemul_packed_size(...given, result);
      const size = Math.ceil(p.words(result, 1)[0] / 4) * 4;
      const largest = this.#device.limits.maxBufferSize ?? 0;
      if (size > largest) {
        throw new Error(`b needs ${size} bytes, but this device allows buffers of ${largest}`);
      }
      const buffer = this.#device.createBuffer({ size, usage: GPUBufferUsage.STORAGE });
      p.wasm.tilemul_pack_into(...given, p.addressOf("packed", buffer), size, result);
      const [handle] = p.words(result, 1);
      const [, dtype, , , rank, shape, strides, , , layout] = p.words(
        p.wasm.tilemul_packed_view(handle),
        10,
      );
      const packed = Object.freeze({
        dtype: /** @type {const} */ ("packed"),
        buffer,
        shape: Object.freeze(p.integers(shape, rank)),
      });
      packedViews.set(packed, {
        dtype,
        strides: p.integers(strides, rank),
        layout: p.words(layout, PACKED_LAYOUT_BYTES / 4),
      });
      p.wasm.tilemul_packed_destroy(handle);
      this.#replay(options.encoder);
      return packed;
    });
  }

  /** @template T @param {string} name @param {(planner: Planner) => T} body */
  #call(name, body) {
    try {
      this.#planner.begin();
      return body(this.#planner);
    } catch (cause) {
      // The wasm was left in the middle of a call.
      this.#planner = new Planner(this.#module, this.#device);
      throw new Error(`${name}: ${/** @type {Error} */ (cause).message}`, { cause });
    }
  }

  /** The numbers are those of web_dispatches() in bridge.cpp. @param {GPUCommandEncoder} [given] */
  #replay(given) {
    const [device, planner] = [this.#device, this.#planner];
    const encoder = given ?? device.createCommandEncoder();
    const pass = encoder.beginComputePass({ label: "tilemul" });
    const count = 7 + 3 * ROLES;
    for (let at = planner.wasm.dispatches();; at += 8 * count) {
      if (new Float64Array(planner.memory.buffer, at, 1)[0] === 0) break;
      const [shader, shaderBytes, uniforms, uniformBytes, x, y, z, ...bindings] = new Float64Array(
        planner.memory.buffer,
        at,
        count,
      );
      const { pipeline, layout } = this.#pipelineFor(shader, shaderBytes);
      /** @type {GPUBindGroupEntry[]} */
      const entries = [{
        binding: 0,
        resource: { buffer: this.#uniformsFor(planner.words(uniforms, uniformBytes / 4)) },
      }];
      for (let role = 0; role < ROLES; role++) {
        const [number, offset, size] = bindings.slice(3 * role);
        if (size === 0) continue;
        const buffer = planner.buffers[number - 1] ??
          (this.#scratch ??= device.createBuffer({
            size: planner.wasm.scratchBytes(),
            usage: GPUBufferUsage.STORAGE,
          }));
        entries.push({ binding: role + 1, resource: { buffer, offset, size } });
      }
      pass.setPipeline(pipeline);
      pass.setBindGroup(0, device.createBindGroup({ layout, entries }));
      pass.dispatchWorkgroups(x, y, z);
    }
    pass.end();
    if (!given) device.queue.submit([encoder.finish()]);
  }

  /** @param {number} shader @param {number} bytes */
  #pipelineFor(shader, bytes) {
    const planner = this.#planner;
    const key = new Uint8Array(planner.memory.buffer, shader, bytes).join();
    let found = this.#pipelines.get(key);
    if (!found) {
      if (this.#pipelines.size >= MOST_PIPELINES) this.#pipelines.clear();
      const module = this.#device.createShaderModule({
        code: planner.text(planner.wasm.sourceOf(shader)),
      });
      const pipeline = this.#device.createComputePipeline({ layout: "auto", compute: { module } });
      this.#pipelines.set(key, found = { pipeline, layout: pipeline.getBindGroupLayout(0) });
    }
    return found;
  }

  /**
   * A dispatch may wait in the caller's encoder for any time, so its uniforms are never rewritten.
   * @param {Uint32Array<ArrayBuffer>} words
   */
  #uniformsFor(words) {
    const key = words.join();
    let buffer = this.#uniforms.get(key);
    if (!buffer) {
      if (this.#uniforms.size >= MOST_UNIFORMS) this.#uniforms.clear();
      buffer = this.#device.createBuffer({
        size: words.byteLength,
        usage: GPUBufferUsage.UNIFORM | GPUBufferUsage.COPY_DST,
      });
      this.#device.queue.writeBuffer(buffer, 0, words);
      this.#uniforms.set(key, buffer);
    }
    return buffer;
  }
}

/** @param {GPUDevice} device @param {URL | string | BufferSource} wasm */
export async function createTilemul(device, wasm = new URL("tilemul.wasm", import.meta.url)) {
  if (!device?.limits) throw new Error("createTilemul: device must be a GPUDevice");
  if (typeof wasm === "string" || wasm instanceof URL) {
    const response = await fetch(wasm);
    if (!response.ok) {
      throw new Error(`createTilemul: ${wasm} could not be fetched (${response.status})`);
    }
    wasm = await response.arrayBuffer();
  }
  return new Tilemul(device, await WebAssembly.compile(wasm));
}
