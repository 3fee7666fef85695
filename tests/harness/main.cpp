#include <gmock/gmock.h>
#ifdef __GLIBC__
#include <malloc.h>
#endif

#include <cstdio>

#include "harness/thinning.hpp"

int main(int count, char** arguments) {
#ifdef __GLIBC__
  // Operands come and go by the megabyte, and a fifth of the time would go into mapping them anew.
  mallopt(M_MMAP_THRESHOLD, 32 << 20);
  mallopt(M_TRIM_THRESHOLD, 512 << 20);
#endif
  ::testing::InitGoogleMock(&count, arguments);
  const int status = RUN_ALL_TESTS();
  if (status != 0) {
    std::printf("Thinned tests repeat their cases with TILEMUL_TEST_SEED=%s\n",
                tilemul::test::thinning_seed().c_str());
  }
  return status;
}
