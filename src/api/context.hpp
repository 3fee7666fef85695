// What the C ABI's opaque context holds.
#pragma once

#include <atomic>
#include <memory>

#include "core/backend.hpp"

// NOLINTNEXTLINE(readability-identifier-naming): the C ABI names it.
struct tilemul_context {
  explicit tilemul_context(std::unique_ptr<tilemul::core::Backend> device_backend);

  std::unique_ptr<tilemul::core::Backend> backend;
  int default_threads;
  std::atomic<int> threads;
};
