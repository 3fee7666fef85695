// Writes Y at any strides and alignment. Memory is stored only in words, and the rest of a word may
// belong to another thread or to the caller. So a part of one is cleared and set by atomics, which
// leave its other bits as they are.

fn store_bits(word: u32, bits: u32, mask: u32) {
  if (mask == 0xFFFFFFFF) {
    atomicStore(&y_memory[word], bits);
  } else if (mask != 0) {
    atomicAnd(&y_memory[word], ~mask);
    atomicOr(&y_memory[word], bits & mask);
  }
}

// The low `size` bytes of `bits`.
fn store_bytes(offset: u32, bits: u32, size: u32) {
  let mask = 0xFFFFFFFFu >> (32 - 8 * size);
  let shift = offset % 4 * 8;
  store_bits(offset / 4, bits << shift, mask << shift);
#if IS_MISALIGNED
  store_bits(offset / 4 + 1, (bits >> (31 - shift)) >> 1, (mask >> (31 - shift)) >> 1);
#end
}

fn y_put_bits(at: vec3u, quad: vec4u) {
  let count = dot(vec4u(inside(at, y_ALONG)), vec4u(1));
  let first = offset_of(p.y, at);
  let stride = p.y.strides[y_ALONG];
  var rest = quad;
  for (var i = 0u; i < count; i++) {
    let offset = first + i * stride;
    var bits = rest.x;
    var size = size_of(p.y.kind);
    // Two neighbours that fill a word need no atomics.
    if (size == 2 && stride == 2 && offset % 4 == 0 && i + 1 < count) {
      bits = (bits & 0xFFFF) | (rest.y << 16);
      size = 4;
      rest = rest.yzwx;
      i++;
    }
    store_bytes(offset, bits, size);
    rest = rest.yzwx;
  }
}

fn y_put(at: vec3u, values: vec4f) {
  y_put_bits(at, narrow(p.y.kind, bitcast<vec4u>(values)));
}
