// What a context keeps between calls.
#include "cpu/scratch.hpp"

#include <gtest/gtest.h>

#include <vector>

namespace tilemul::test {
namespace {

constexpr std::int64_t kMegabyte = 1 << 20;

void call_at_once(cpu::ScratchShelf& shelf, int callers, std::int64_t bytes, int threads) {
  std::vector<cpu::ScratchShelf::Lease> leases(callers);
  for (auto& lease : leases) lease = shelf.take(bytes, threads);
}

TEST(ScratchShelf, EachCallerKeepsItsOwnShare) {
  cpu::ScratchShelf shelf;
  call_at_once(shelf, 8, 16 * kMegabyte, 1);
  EXPECT_EQ(shelf.bytes_held(), 8 * 16 * kMegabyte);
}

TEST(ScratchShelf, OneCallerKeepsThatOfAllItsThreadsAndNoMore) {
  cpu::ScratchShelf shelf;
  call_at_once(shelf, 1, 64 * kMegabyte, 4);
  EXPECT_EQ(shelf.bytes_held(), 64 * kMegabyte);
  call_at_once(shelf, 1, 65 * kMegabyte, 4);
  EXPECT_EQ(shelf.bytes_held(), 0);
}

TEST(ScratchShelf, CallersDoNotEachKeepThatOfThePool) {
  cpu::ScratchShelf shelf;
  call_at_once(shelf, 8, 64 * kMegabyte, 4);
  EXPECT_EQ(shelf.bytes_held(), 64 * kMegabyte);
}

}  // namespace
}  // namespace tilemul::test
