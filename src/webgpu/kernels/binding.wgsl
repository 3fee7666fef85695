// How the operand $x is reached. Operands that overlap share the binding of the first, $owner.

#if $x_OWNS_BINDING
@group(0) @binding($binding) var<storage, $access> $x_memory: array<$stored>;
#end

fn $x_load(offset: u32) -> $loaded {
#if $x_IS_ATOMIC
  return atomicLoad(&$owner_memory[offset / 4]);
#else
  return $owner_memory[offset / $x_UNIT];
#end
}

#if $x_IS_READ
// A reader has two steps, so that a kernel can put work between a load and the first use of its words.
fn $x_quad(at: vec3u) -> vec4f {
  return $x_widen(at, $x_raw(at));
}
#end
