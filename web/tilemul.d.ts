/** Y = activation(alpha * op(A) @ op(B) + beta * bias), on your GPUDevice and GPUBuffers. */

export type FloatType = "f32" | "f16" | "bf16";
export type Activation = "none" | "relu" | "gelu" | "gelu_tanh" | "silu" | "sigmoid" | "tanh";

/** Where an array lies. Its buffer needs the STORAGE usage. */
export interface Region {
  buffer: GPUBuffer;
  /** In bytes, to element [0, 0, ...]. */
  offset?: number;
  shape: readonly number[];
  /** In elements, of any sign. Without them it is dense and row-major. */
  strides?: readonly number[];
}

export interface Tensor extends Region {
  dtype: FloatType;
}

/** Weights with the shape of their elements, [..., N, K], so they need `transB`. Strides count bytes. */
export interface Mxfp4Tensor extends Region {
  dtype: "mxfp4";
  /** standard by default. */
  layout?: "standard" | "gguf" | "aiter" | "nvidia";
  /** Of one byte each. The gguf layout has them among its codes. */
  scales?: Region;
}

/** Constant weights, laid out once in a buffer of their own. */
export interface Packed {
  readonly dtype: "packed";
  /** That of op(B): [..., K, N]. */
  readonly shape: readonly number[];
  /** Destroy it when the weights are no longer needed. */
  readonly buffer: GPUBuffer;
}

export type Weights = Tensor | Mxfp4Tensor | Packed;

export interface PackOptions {
  /** Swaps the last two axes. */
  transB?: boolean;
  /** First moves axis 0 to the last but one. */
  transBatchB?: boolean;
  /** Records the work there. Without one, it is submitted at once. */
  encoder?: GPUCommandEncoder;
}

export interface MatmulOptions extends PackOptions {
  alpha?: number;
  transA?: boolean;
  transBatchA?: boolean;
  /** It broadcasts to Y, or is Y itself. */
  bias?: Tensor;
  beta?: number;
  activation?: Activation;
}

/** No method waits for the GPU. Each throws an Error that names a bad argument, before any work. */
export interface Tilemul {
  matmul(a: Tensor, b: Weights, y: Tensor, options?: MatmulOptions): void;
  /** The shape that Y must have. */
  resultShape(a: Tensor, b: Weights, options?: MatmulOptions): number[];
  /** The plan, as text for people. Its first line names the kernel. */
  explain(a: Tensor, b: Weights, y: Tensor, options?: MatmulOptions): string;
  /** B's flags are given here, and then not to `matmul`. */
  pack(b: Tensor | Mxfp4Tensor, options?: PackOptions): Packed;
}

/** `wasm` is tilemul.wasm, if that does not lie beside the module. */
export function createTilemul(
  device: GPUDevice,
  wasm?: URL | string | BufferSource,
): Promise<Tilemul>;
