// Conversions of MXFP4, with one thread for a block. It comes from floats (a), from MXFP4 (b), or
// from neither if it is padding, and Y is floats, codes or scales. A device may flush subnormals, so
// all of it is done with integers. formats/mxfp4.hpp has the definitions.

struct Block {
  codes: array<u32, 4>,  // the first is in the lowest bits
  scale: u32,
}

#if HAS_a
// By the rule: what carries a mantissa over into the next scale.
const CARRIES = vec4u(0x200000, 0, 0x7FFFFF, 0x3FFFFF);
const RCEIL = 3u;

fn scale_for(largest: u32) -> u32 {
  if (largest >= INFINITY) {
    return NAN_SCALE;
  }
  // That rule divides by 6 in f32. Here the quotient is subnormal, and rounds down to the lowest scale.
  if (p.rule == RCEIL && largest == 0x1400001) {
    return 0;
  }
  return max((largest + CARRIES[p.rule]) >> 23, 2) - 2;
}

fn codes_for(bits: vec4u, scale: u32) -> u32 {
  let size = bits & vec4u(~SIGN);
  let is_subnormal = size < vec4u(0x800000);
  let normal = select(size, bitcast<vec4u>(vec4f(size)), is_subnormal);
  let lowered = scale + select(vec4u(), vec4u(149), is_subnormal);
  let exponent = max((normal >> vec4u(23)) + 127, lowered) - lowered;
  let scaled = (exponent << vec4u(23)) | (normal & vec4u(0x7FFFFF));
  var codes = (bits >> vec4u(31)) * 8;
  // A tie goes to the even code.
#each t 0.25 1.25 2.5 5.0
  codes += vec4u(scaled > vec4u(bitcast<u32>(f32($t))));
#end
#each t 0.75 1.75 3.5
  codes += vec4u(scaled >= vec4u(bitcast<u32>(f32($t))));
#end
  return dot(codes, vec4u(1, 0x10, 0x100, 0x1000));
}
#end

fn block_at(at: vec3u) -> Block {
  var block: Block;
  block.scale = p.filler;
#if HAS_a
  var largest = vec4u();
  for (var k = 0u; k < BLOCK; k += 4) {
    largest = max(largest, bitcast<vec4u>(a_quad(at + vec3u(0, 0, k))) & vec4u(~SIGN));
  }
  block.scale = scale_for(max(max(largest.x, largest.y), max(largest.z, largest.w)));
  for (var k = 0u; k < BLOCK && block.scale != NAN_SCALE; k += 4) {
    block.codes[k / 8] |= codes_for(bitcast<vec4u>(a_quad(at + vec3u(0, 0, k))), block.scale) << (k % 8 * 4);
  }
#end
#if HAS_b
  block.scale = b_scale(at, b_raw(at));
  for (var k = 0u; k < BLOCK; k += 8) {
    block.codes[k / 8] = b_codes(at + vec3u(0, 0, k));
  }
#end
  return block;
}

// The four codes from k on.
fn quad_of(block: ptr<function, Block>, k: u32) -> vec4u {
  return (vec4u((*block).codes[k / 8]) >> (k % 8 * 4 + IOTA * 4)) & vec4u(15);
}

fn f32_bits(codes: vec4u, scale: u32) -> vec4u {
  let size = codes & vec4u(7);
  // One more than the exponent field, so that it is never negative.
  let raised = size / 2 + scale;
  let mantissa = select(vec4u(), (size & vec4u(1)) << vec4u(22), size > vec4u(1));
  let subnormal = (mantissa | vec4u(0x800000)) >> (2 - min(raised, vec4u(2)));
  var bits = select(((raised - 1) << vec4u(23)) | mantissa, subnormal, raised < vec4u(2));
  bits = select(select(bits, vec4u(INFINITY), raised > vec4u(255)), vec4u(), size == vec4u());
  return select(bits | (codes / 8 * SIGN), vec4u(0x7FC00000), scale == NAN_SCALE);
}

@compute @workgroup_size(THREADS)
fn main(@builtin(workgroup_id) group: vec3u, @builtin(local_invocation_index) thread: u32) {
  let cell = enter_cell(group, thread, K, BLOCK);
  if (!cell.exists) {
    return;
  }
  var block = block_at(cell.at);
#if y_IS_SCALES
  store_bytes(block_offset(p.y, cell.at), block.scale, 1);
#end
#if y_IS_CODES
  for (var i = 0u; i < 4; i++) {
    var word = block.codes[i];
    if (p.y.kind == IN_HALVES) {
      word = dot(quad_of(&block, 4 * i) + 16 * quad_of(&block, 4 * i + 16), vec4u(1) << (IOTA * 8));
    }
    store_bytes(block_offset(p.y, cell.at) + 4 * i, word, 4);
  }
#end
#if y_IS_FLOATS
  for (var k = 0u; k < BLOCK; k += 4) {
    y_put_bits(cell.at + vec3u(0, 0, k), narrow(p.y.kind, f32_bits(quad_of(&block, k), block.scale)));
  }
#end
}
