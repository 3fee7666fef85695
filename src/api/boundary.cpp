#include "api/boundary.hpp"

#include <algorithm>
#include <array>
#include <cstdio>
#include <cstring>
#include <new>

#include "cpu/thread_count.hpp"

namespace tilemul::api {
namespace {

// A fixed buffer, so that running out of memory can be reported too.
thread_local std::array<char, 2048> last_error;

tilemul_status record(tilemul_status status, const char* function, const char* cause) {
  std::snprintf(last_error.data(), last_error.size(), "%s: %s", function, cause);
  return status;
}

}  // namespace

tilemul_status record_failure(const char* function) noexcept {
  try {
    throw;
  } catch (const core::Failure& failure) {
    return record(failure.status(), function, failure.what());
  } catch (const std::bad_alloc&) {
    return record(TILEMUL_OUT_OF_MEMORY, function, "out of memory");
  } catch (const std::exception& exception) {
    return record(TILEMUL_INTERNAL_ERROR, function, exception.what());
  } catch (...) {
    return record(TILEMUL_INTERNAL_ERROR, function, "unknown exception");
  }
}

int threads_of(const tilemul_executor& executor) {
  if (executor.parallel_for == nullptr) core::refuse("executor.parallel_for is NULL");
  if (executor.num_threads < 1) {
    core::refuse("executor.num_threads is ", executor.num_threads, ", but must be at least 1");
  }
  return std::min(executor.num_threads, cpu::kMaxThreads);
}

}  // namespace tilemul::api

const char* tilemul_last_error() {
  return tilemul::api::last_error.data();
}

const char* tilemul_version() {
  return TILEMUL_VERSION;
}
