// Adds up the parts of a split K, in order, and finishes Y. They are the operand `a`, and k counts
// them. Where K is 0 there are none.

// So that the error stays small however many parts there are.
const RUN = 64u;

@compute @workgroup_size(THREADS)
fn main(@builtin(workgroup_id) group: vec3u, @builtin(local_invocation_index) thread: u32) {
  let cell = enter_cell(group, thread, N, 4);
  if (!cell.exists) {
    return;
  }
  var total = vec4f();
#if HAS_a
  for (var first = 0u; first < cell.depths.y; first += RUN) {
    var sums = vec4f();
    for (var k = first; k < min(first + RUN, cell.depths.y); k++) {
      sums += a_quad(vec3u(cell.at.xy, k));
    }
    total += sums;
  }
#end
  finish(cell.at, total);
}
