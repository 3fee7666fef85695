// Any strides, with one thread for four columns of one row. It shares nothing between threads, so a
// batch of tiny matrices fills a workgroup, where each would leave most of a tile idle.

@compute @workgroup_size(THREADS)
fn main(@builtin(workgroup_id) group: vec3u, @builtin(local_invocation_index) thread: u32) {
  let cell = enter_cell(group, thread, N, 4);
  if (!cell.exists) {
    return;
  }
  var sums = vec4f();
  for (var k = cell.depths.x; k < cell.depths.y; k += 4) {
#each i 0 1 2 3
    let weights$i = b_quad(vec3u(0, cell.at.y, k + $i));
#end
    sums = add_row(sums, a_quad(vec3u(cell.at.x, 0, k)), mat4x4f(weights0, weights1, weights2, weights3));
  }
  finish(cell.at, sums);
}
