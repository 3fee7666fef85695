// Where MXFP4 keeps its bytes. For its operands, `strides` and `block_strides` are those of the
// digits in formats/mxfp4_strides.hpp.

const BLOCK = 32u;
const NAN_SCALE = 255u;
const IN_HALVES = 1u;  // byte j holds the codes j and j + 16, and not 2j and 2j + 1

fn block_offset(operand: Operand, at: vec3u) -> u32 {
  let n = at.y;
  let block = at.z / BLOCK;
  return dot(operand.batch, matrix) + dot(operand.strides, vec4u(n % 16, n / 16 % 2, n / 32 % 4, n / 128)) +
         dot(operand.block_strides.xyz, vec3u(block % 4, block / 4 % 2, block / 8));
}
