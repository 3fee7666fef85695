// One tensor in the plug-in's buffer. It is either packed or plain, and never holds both copies.
//
// ggml asks once, at loading, who takes a weight, but a model may later view it, write to it or
// give it to any operation. So the tensor's own address is kept free and untouched while it is
// packed. The first such use unpacks it there for good, and products then read it in place.
#pragma once

#include <tilemul/tilemul.hpp>

#include <memory>
#include <mutex>

#include "abi.hpp"
#include "pages.hpp"

namespace tilemul::ggml {

// The bytes that the tensor takes when packed, or 0 if it cannot be.
std::size_t packed_bytes(const Tensor& tensor);

class Weight {
 public:
  Weight(Tensor& tensor, Bytes room_to_pack);

  // Of a tensor in the plug-in's buffer, or of the one that it views.
  static Weight& of(const Tensor& tensor) { return *static_cast<Weight*>(tensor.root().extra); }

  // Two ways to set all of the tensor. Each returns false, and does nothing, if it cannot.
  bool pack(const std::byte* source);
  bool refer_to_file(const std::byte* mapped_source);

  Bytes room_to_pack() const { return room_to_pack_; }

  // [matrices, K, N], or null if the tensor is plain. It stays valid if that changes meanwhile.
  std::shared_ptr<const Packed> packed() const;

  // Copies some of ggml's bytes out, on this thread alone. A packed tensor stays packed.
  void read(std::size_t offset, Bytes to) const;

  // From now on the tensor's address holds ggml's own bytes.
  void make_plain();
  // The same, and they may be written.
  void make_writable();

 private:
  Tensor& tensor_;
  Bytes own_bytes_;
  Bytes room_to_pack_;
  Mapping file_;
  mutable std::mutex mutex_;
  std::shared_ptr<const Packed> packed_;
  bool stays_plain_ = false;
};

}  // namespace tilemul::ggml
