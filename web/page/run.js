// Checks and times one case.
import { ARRAYS, countOf, depthOf, faultIn, randomValues } from "./cases.js";
/** @import { Case, Values } from "./cases.js" */
/** @import { Tilemul } from "../tilemul.d.ts" */

const BATCHES = 5;
// Browsers blur their clocks by up to a millisecond.
const BATCH_SECONDS = 0.025;
// On Metal, Firefox loses the device at about 1,300.
const CALLS_IN_AN_ENCODER = 256;

/** @param {GPUDevice} device @param {Values} values */
function upload(device, values) {
  const usage = GPUBufferUsage.STORAGE | GPUBufferUsage.COPY_SRC;
  const buffer = device.createBuffer({
    size: Math.ceil(values.byteLength / 4) * 4,
    usage,
    mappedAtCreation: true,
  });
  new Uint8Array(buffer.getMappedRange()).set(new Uint8Array(values.buffer));
  buffer.unmap();
  return buffer;
}

/** @param {GPUDevice} device @param {GPUBuffer} buffer @param {Values} values */
async function download(device, buffer, values) {
  const staging = device.createBuffer({
    size: buffer.size,
    usage: GPUBufferUsage.MAP_READ | GPUBufferUsage.COPY_DST,
  });
  const encoder = device.createCommandEncoder();
  encoder.copyBufferToBuffer(buffer, 0, staging, 0, buffer.size);
  device.queue.submit([encoder.finish()]);
  await staging.mapAsync(GPUMapMode.READ);
  new Uint8Array(values.buffer).set(new Uint8Array(staging.getMappedRange(), 0, values.byteLength));
  staging.destroy();
}

/** The median seconds of a call. @param {GPUDevice} device @param {(encoder: GPUCommandEncoder) => void} call */
async function time(device, call) {
  const batch = async (/** @type {number} */ calls) => {
    const start = performance.now();
    for (let left = calls; left > 0; left -= CALLS_IN_AN_ENCODER) {
      const encoder = device.createCommandEncoder();
      for (let i = Math.min(left, CALLS_IN_AN_ENCODER); i > 0; i--) call(encoder);
      device.queue.submit([encoder.finish()]);
    }
    await device.queue.onSubmittedWorkDone();
    return (performance.now() - start) / 1000;
  };
  // Firefox looks only every 100 ms whether the GPU is done.
  const least = Math.max(BATCH_SECONDS, 10 * Math.min(await batch(0), await batch(0)));
  let calls = 1;
  while (await batch(calls) < least) calls *= 2;
  const times = [];
  for (let i = 0; i < BATCHES; i++) times.push(await batch(calls) / calls);
  return times.sort((x, y) => x - y)[(BATCHES - 1) / 2];
}

/** @param {GPUDevice} device @param {Tilemul} tilemul @param {Case} problem */
export async function run(device, tilemul, problem) {
  const { attrs = {}, inputs: { A, B } } = problem;
  const options = {
    alpha: attrs.alpha,
    transB: !!attrs.transB,
    transBatchA: !!attrs.transBatchA,
    transBatchB: !!attrs.transBatchB,
  };
  const [aValues, bValues] = [randomValues(A, 1), randomValues(B, 2)];
  const a = { ...A, buffer: upload(device, aValues) };
  const b = { ...B, buffer: upload(device, bValues) };
  const shape = tilemul.resultShape(a, b, options);
  const yValues = new ARRAYS[A.dtype](countOf(shape)).fill(NaN);
  const y = { dtype: A.dtype, shape, buffer: upload(device, yValues) };
  try {
    tilemul.matmul(a, b, y, options);
    await download(device, y.buffer, yValues);
    const fault = faultIn(problem, aValues, bValues, yValues, shape);
    return {
      name: problem.name,
      dtype: A.dtype,
      sizes: [countOf(shape.slice(0, -2)), ...shape.slice(-2), depthOf(problem)],
      kernel: tilemul.explain(a, b, y, options).split("\n")[0],
      fault,
      flops: 2 * yValues.length * depthOf(problem),
      bytes: aValues.byteLength + bValues.byteLength + yValues.byteLength,
      seconds: fault
        ? NaN
        : await time(device, (encoder) => tilemul.matmul(a, b, y, { ...options, encoder })),
    };
  } finally {
    for (const { buffer } of [a, b, y]) buffer.destroy();
  }
}

/** @typedef {Awaited<ReturnType<typeof run>>} Result */
