// Reads a quad of the operand $x with one load. Quads are contiguous and aligned.

// A load beyond the binding may end the thread, and a branch round it would keep the next load from
// starting. So a quad that is outside loads the first of the binding.
fn $x_raw(at: vec3u) -> $loaded {
  return $x_load(select(0, offset_of(p.$x, at), all(at < end)));
}

fn $x_widen(at: vec3u, words: $loaded) -> vec4f {
#if $x_IS_F32
  let quad = bitcast<vec4f>(words);
#else
  let quad = vec4f(widen_pair($x_KIND, words.x), widen_pair($x_KIND, words.y));
#end
#if $x_IS_RAGGED
  return select(vec4f(), quad, inside(at, $x_ALONG));
#else
  return select(vec4f(), quad, all(at < end));
#end
}
