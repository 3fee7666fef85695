// What every C function does at the boundary: no exception leaves, and nothing from the caller is
// trusted.
#pragma once

#include <tilemul/tilemul.h>

#include <cstddef>

#include "api/context.hpp"
#include "core/failure.hpp"
#include "core/sized.hpp"

namespace tilemul::api {

// Turns the exception in flight into a status and this thread's last error.
tilemul_status record_failure(const char* function) noexcept;

template <class Body>
tilemul_status guarded(const char* function, Body body) noexcept {
  try {
    body();
    return TILEMUL_OK;
  } catch (...) {
    return record_failure(function);
  }
}

template <class T>
T& required(T* pointer, const char* name) {
  if (pointer == nullptr) core::refuse(name, " is NULL");
  return *pointer;
}

template <class Options>
Options read_options(const Options* given, const Options& defaults) {
  if (given == nullptr) return defaults;
  if (given->size == sizeof(Options)) return *given;
  Options options = defaults;
  core::read_sized(given, &options, sizeof(Options), "options");
  return options;
}

// How many threads a call may use on it. Refuses one that is malformed.
int threads_of(const tilemul_executor& executor);

inline core::Resources resources_of(const tilemul_context& context,
                                    const tilemul_executor* executor, void* stream) {
  return {.threads = executor != nullptr ? threads_of(*executor)
                                         : context.threads.load(std::memory_order_relaxed),
          .executor = executor,
          .stream = stream};
}

}  // namespace tilemul::api
