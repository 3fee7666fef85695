// What every kernel starts with. shader.hpp says what the lines with # and the names with $ mean.
//
// A place in any operand is `at`: (m, n, k), with 0 for an axis that the operand lacks. Operands move
// in quads, which are four neighbours along the axis $x_ALONG. Offsets count bytes from the start of
// a binding and wrap round, so a negative stride is just a large one.

const M = 0u;
const N = 1u;
const K = 2u;

const F32 = 0u;
const F16 = 1u;

const IOTA = vec4u(0, 1, 2, 3);

// These two are in dispatch.hpp too.
struct Operand {
  strides: vec4u,        // of m, n, k and a part of K
  block_strides: vec4u,  // for MXFP4 alone
  batch: vec4u,          // the strides of three axes, and the offset of (0, 0, 0)
  kind: u32,             // the type of floats, or the order of codes
}

struct Parameters {
  begin: vec3u,
  part_depth: u32,
  end: vec3u,
  parts: u32,
  batch: vec3u,
  activation: u32,
  alpha: f32,
  beta: f32,
  rule: u32,
  filler: u32,
  a: Operand,
  b: Operand,
  scales: Operand,
  bias: Operand,
  y: Operand,
}

@group(0) @binding(0) var<uniform> p: Parameters;

var<private> matrix: vec4u;
var<private> part: u32;
var<private> end: vec3u;

// Points the readers and writers at one part of K in one matrix, and returns that part's range.
fn enter(index: u32, part_of_dispatch: u32) -> vec2u {
  let first = p.begin.z + part_of_dispatch * p.part_depth;
  let last = min(first + p.part_depth, p.end.z);
  matrix = vec4u(index % p.batch.x, index / p.batch.x % p.batch.y, index / p.batch.x / p.batch.y, 1);
  part = first / p.part_depth;
  end = vec3u(p.end.xy, last);
  return vec2u(first, last);
}

// For kernels that give each thread one cell, `width` wide along `axis`, whatever the sizes are.
struct Cell {
  at: vec3u,
  depths: vec2u,
  exists: bool,
}

fn enter_cell(group: vec3u, thread: u32, axis: u32, width: u32) -> Cell {
  let index = group.x * THREADS + thread;
  let extents = p.end - p.begin;
  let cells = (extents[axis] + width - 1) / width;
  let lines = extents[axis - 1];
  let of_batch = index / cells / lines;
  let steps = vec2u(index / cells % lines, index % cells * width);
  let at = select(vec3u(0, p.begin.yz + steps), vec3u(p.begin.xy + steps, 0), axis == N);
  return Cell(at, enter(of_batch, group.z), of_batch < p.batch.x * p.batch.y * p.batch.z);
}

fn offset_of(operand: Operand, at: vec3u) -> u32 {
  return dot(operand.batch, matrix) + dot(operand.strides, vec4u(at, part));
}

fn inside(at: vec3u, along: u32) -> vec4<bool> {
  return (at[along] + IOTA < vec4u(end[along])) & vec4(all(at < end));
}

// sums + row @ block, where the block's columns are those of B at four depths. The terms are added
// in order, where WGSL's own product of matrices would start a new sum.
fn add_row(sums: vec4f, row: vec4f, block: mat4x4f) -> vec4f {
  var total = sums;
#each k 0 1 2 3
  total = fma(vec4f(row[$k]), block[$k], total);
#end
  return total;
}
