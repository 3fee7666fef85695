// Packs or unpacks floats. Their bits never become a float, so every NaN and subnormal survives.

@compute @workgroup_size(THREADS)
fn main(@builtin(workgroup_id) group: vec3u, @builtin(local_invocation_index) thread: u32) {
  let cell = enter_cell(group, thread, K, 4);
  if (cell.exists) {
    y_put_bits(cell.at, a_bits(cell.at, a_raw(cell.at)));
  }
}
