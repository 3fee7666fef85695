// A case of the suite: its sizes, its operands, and the check of its result.

/**
 * @typedef {{dtype: "f32" | "f16", shape: number[]}} Input
 * @typedef {{alpha?: number, transB?: number, transBatchA?: number, transBatchB?: number}} Attributes
 * @typedef {{name: string, attrs?: Attributes, inputs: {A: Input, B: Input}}} Case
 * @typedef {Float32Array<ArrayBuffer> | Float16Array<ArrayBuffer>} Values
 */

export const ARRAYS = { f32: Float32Array, f16: Float16Array };
const SAMPLES = 1000;

/** @param {readonly number[]} shape */
export const countOf = (shape) => shape.reduce((product, extent) => product * extent, 1);

/** A small case with the same ragged edges. Batch axes are all that are under 16, so they stay. @param {Case} full */
export function reduced(full) {
  const shrink = (/** @type {Input} */ { dtype, shape }) => ({
    dtype,
    shape: shape.map((extent) => extent <= 129 ? extent : (extent > 2000 ? 512 : 64) + extent % 64),
  });
  return { ...full, inputs: { A: shrink(full.inputs.A), B: shrink(full.inputs.B) } };
}

/** Numbers in [0, 1). @param {number} state */
function generator(state) {
  return () => (state = (Math.imul(state, 1664525) + 1013904223) >>> 0) / 2 ** 32;
}

/** @param {Input} input @param {number} seed */
export function randomValues({ dtype, shape }, seed) {
  const next = generator(seed);
  const values = new ARRAYS[dtype](countOf(shape));
  for (let i = 0; i < values.length; i++) values[i] = next() - 0.5;
  return values;
}

/** The strides of op(X), with 0 where it broadcasts. @param {number[]} shape @param {number} rank */
function stridesOf(shape, rank, trans = 0, transBatch = 0) {
  const strides = shape.map((extent, axis) => extent === 1 ? 0 : countOf(shape.slice(axis + 1)));
  if (transBatch) strides.splice(-1, 0, strides[0]), strides.shift();
  if (trans) strides.push(...strides.splice(-2, 1));
  return [...Array(rank - shape.length).fill(0), ...strides];
}

/** @param {Case} problem */
export function depthOf({ inputs }) {
  return inputs.A.shape[inputs.A.shape.length - 1];
}

/**
 * What is wrong with Y, which started as NaN, or nothing.
 * @param {Case} problem @param {Values} a @param {Values} b @param {Values} y @param {number[]} shape
 */
export function faultIn(problem, a, b, y, shape) {
  const unwritten = y.findIndex(Number.isNaN);
  if (unwritten >= 0) return `element ${unwritten} is NaN`;
  const { attrs = {}, inputs: { A, B } } = problem;
  const rank = shape.length;
  const aStrides = stridesOf(A.shape, rank, 0, attrs.transBatchA);
  const bStrides = stridesOf(B.shape, rank, attrs.transB, attrs.transBatchB);
  const [aStep] = aStrides.splice(rank - 1, 1, 0);
  const [bStep] = bStrides.splice(rank - 2, 1, 0);
  const next = generator(3);
  const corners = [0, shape[rank - 1] - 1, y.length - shape[rank - 1], y.length - 1];
  for (
    const index of [
      ...corners,
      ...Array.from({ length: SAMPLES }, () => Math.floor(next() * y.length)),
    ]
  ) {
    let [i, j] = [0, 0];
    for (let axis = rank - 1, rest = index; axis >= 0; rest = Math.floor(rest / shape[axis--])) {
      i += rest % shape[axis] * aStrides[axis];
      j += rest % shape[axis] * bStrides[axis];
    }
    let [sum, size] = [0, 0];
    for (let k = depthOf(problem); k > 0; k--, i += aStep, j += bStep) {
      sum += a[i] * b[j];
      size += Math.abs(a[i] * b[j]);
    }
    const expected = sum * (attrs.alpha ?? 1);
    // The error of sums in f32, and then of one rounding.
    const rounding = A.dtype === "f16" ? 2 ** -11 * Math.abs(expected) + 2 ** -25 : 0;
    if (
      !(Math.abs(y[index] - expected) <= 2 ** -20 * size * Math.abs(attrs.alpha ?? 1) + rounding)
    ) {
      return `element ${index} is ${y[index]}, and not ${expected}`;
    }
  }
  return "";
}
