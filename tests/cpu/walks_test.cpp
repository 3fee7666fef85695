// A wrong walk changes no result, and only costs speed. So the addresses are checked here.
#include "cpu/walks.hpp"

#include <gtest/gtest.h>

#include <set>
#include <vector>

namespace tilemul::test {
namespace {

// The lines that an outer kernel would ask for, in order, counted from `origin`.
std::vector<std::int64_t> lines_of(cpu::Prefetcher walk, std::int64_t requests_per_step,
                                   const std::byte* origin) {
  std::vector<std::int64_t> lines;
  while (walk.step != 0) {
    std::uintptr_t ahead = walk.next;
    for (std::int64_t i = 0; i < walk.stretch * requests_per_step; ++i, ahead += walk.step) {
      lines.push_back(static_cast<std::int64_t>(ahead - reinterpret_cast<std::uintptr_t>(origin)) /
                      64);
    }
    walk.end_stretch(ahead);
  }
  return lines;
}

TEST(Walks, StreamsTakeTurnsAndCoverTheirRunsJustInTime) {
  constexpr std::int64_t kSteps = 256;
  constexpr std::int64_t kLines = 256;
  constexpr std::int64_t kPitch = 1000;
  const std::vector<std::byte> memory(4 * kPitch * 64);
  const cpu::Runs runs{memory.data(), 4, kLines * 64, kPitch * 64};
  std::set<std::int64_t> wanted;
  for (std::int64_t i = 0; i < 4 * kLines; ++i) wanted.insert(i / kLines * kPitch + i % kLines);

  for (const auto& [requests, tiles] : {std::pair{1, 4}, {2, 2}, {1, 8}}) {
    cpu::Kernel kernel{};
    kernel.prefetches_per_step = requests;
    const cpu::Prefetcher walk = cpu::walk_in_streams(runs, kernel, tiles, kSteps);
    const std::vector<std::int64_t> lines = lines_of(walk, requests, memory.data());
    EXPECT_EQ(std::set(lines.begin(), lines.end()), wanted);
    EXPECT_EQ(std::ssize(lines), kSteps * tiles * requests);
    for (std::int64_t turn = 0; turn < 8; ++turn) {
      EXPECT_EQ(lines[turn * walk.stretch * requests] / kPitch, turn % 4);
    }
  }
}

}  // namespace
}  // namespace tilemul::test
