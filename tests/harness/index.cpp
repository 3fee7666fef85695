#include "harness/index.hpp"

#include <utility>

namespace tilemul::test {
namespace {

ByteOperand place(const Target& target, const Index& index) {
  const std::int64_t size = index.type == DType::i32 ? 4 : 8;
  std::vector<std::uint8_t> bytes;
  for (const std::int64_t expert : index.entries) {
    for (int i = 0; i < size; ++i) bytes.push_back(static_cast<std::uint8_t>(expert >> (8 * i)));
  }
  const Layout layout{{index.stride * size, 1}, index.shift, index.guard};
  return {target, {std::ssize(index.entries), size}, bytes, layout, Access::read};
}

}  // namespace

Index shuffled_groups(Random& random, const std::vector<std::int64_t>& sizes) {
  std::vector<std::int64_t> experts;
  for (std::int64_t expert = 0; expert < std::ssize(sizes); ++expert) {
    experts.insert(experts.end(), sizes[expert], expert);
  }
  for (std::int64_t i = 1; i < std::ssize(experts); ++i) {
    std::swap(experts[i], experts[random.between(0, i)]);
  }
  return {experts};
}

IndexOperand::IndexOperand(const Target& target, const Index& index)
    : bytes_(place(target, index)),
      view_(bytes_.data(), index.type, {std::ssize(index.entries)}, {index.stride},
            target.context.device()) {}

}  // namespace tilemul::test
