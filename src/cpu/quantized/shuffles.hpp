// Byte shuffles for the frame. Every architecture's baseline has them as an instruction or two.
#pragma once

#include <cstddef>
#include <cstdint>
#include <cstring>

namespace tilemul::cpu::quantized {

using ByteVector = std::uint8_t __attribute__((vector_size(16)));

inline ByteVector load_bytes(const std::byte* from) {
  ByteVector bytes;
  std::memcpy(&bytes, from, sizeof bytes);
  return bytes;
}

inline ByteVector load_eight_bytes(const std::byte* from) {
  using Words = std::uint64_t __attribute__((vector_size(16)));
  std::uint64_t word = 0;
  std::memcpy(&word, from, sizeof word);
  return reinterpret_cast<ByteVector>(Words{word, 0});
}

inline ByteVector load_two_words(const std::byte* first, const std::byte* second) {
  using Words = std::uint32_t __attribute__((vector_size(16)));
  std::uint32_t low = 0;
  std::uint32_t high = 0;
  std::memcpy(&low, first, sizeof low);
  std::memcpy(&high, second, sizeof high);
  return reinterpret_cast<ByteVector>(Words{low, high, 0, 0});
}

inline void store_bytes(std::byte* to, ByteVector bytes) {
  std::memcpy(to, &bytes, sizeof bytes);
}

// Bytes of a, which are 0 to 15, and of b.
template <std::uint8_t... Indexes>
ByteVector pick(ByteVector a, ByteVector b) {
#ifdef __clang__
  return __builtin_shufflevector(a, b, Indexes...);
#else
  return __builtin_shuffle(a, b, ByteVector{Indexes...});
#endif
}

inline ByteVector zip_low(ByteVector a, ByteVector b) {
  return pick<0, 16, 1, 17, 2, 18, 3, 19, 4, 20, 5, 21, 6, 22, 7, 23>(a, b);
}

inline ByteVector zip_high(ByteVector a, ByteVector b) {
  return pick<8, 24, 9, 25, 10, 26, 11, 27, 12, 28, 13, 29, 14, 30, 15, 31>(a, b);
}

inline ByteVector even_bytes(ByteVector a, ByteVector b) {
  return pick<0, 2, 4, 6, 8, 10, 12, 14, 16, 18, 20, 22, 24, 26, 28, 30>(a, b);
}

inline ByteVector odd_bytes(ByteVector a, ByteVector b) {
  return pick<1, 3, 5, 7, 9, 11, 13, 15, 17, 19, 21, 23, 25, 27, 29, 31>(a, b);
}

}  // namespace tilemul::cpu::quantized
