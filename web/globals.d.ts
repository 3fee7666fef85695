// TypeScript's library has WebGPU's interfaces, but not its flags.
declare const GPUBufferUsage: Record<
  "COPY_DST" | "COPY_SRC" | "MAP_READ" | "STORAGE" | "UNIFORM",
  number
>;
declare const GPUMapMode: Record<"READ", number>;
