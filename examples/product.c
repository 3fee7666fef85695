/* Y = A @ B through the C ABI.
 *
 *     cc product.c $(pkg-config --cflags --libs tilemul) */
#include <tilemul/tilemul.h>

#include <stdio.h>

int main(void) {
  float a[2][3] = {{1, 2, 3}, {4, 5, 6}};
  float b[3][2] = {{1, 2}, {3, 4}, {5, 6}};
  float y[2][2];

  /* Fields left zero mean f32, on the CPU, dense and row-major. */
  const tilemul_view a_view = {.data = a, .rank = 2, .shape = (int64_t[]){2, 3}};
  const tilemul_view b_view = {.data = b, .rank = 2, .shape = (int64_t[]){3, 2}};
  const tilemul_view y_view = {.data = y, .rank = 2, .shape = (int64_t[]){2, 2}};
  const tilemul_matmul_options options = TILEMUL_MATMUL_OPTIONS_INIT;

  tilemul_context* cpu = NULL;
  tilemul_status status = tilemul_context_create("cpu", &cpu);
  if (status == TILEMUL_OK) status = tilemul_matmul(cpu, &a_view, &b_view, &y_view, &options);
  tilemul_context_destroy(cpu);
  if (status != TILEMUL_OK) {
    fprintf(stderr, "%s\n", tilemul_last_error());
    return 1;
  }

  printf("%g %g\n%g %g\n", y[0][0], y[0][1], y[1][0], y[1][1]);
  return 0;
}
