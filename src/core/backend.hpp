// What src/api needs from a device. Arguments have been checked, and are not empty.
#pragma once

#include <tilemul/tilemul.h>

#include <cstdint>
#include <memory>
#include <string>

#include "core/conversion.hpp"
#include "core/gather.hpp"
#include "core/packed.hpp"
#include "core/problem.hpp"

namespace tilemul::core {

// What the caller lends for one call. Each may be null.
struct Resources {
  int threads = 1;  // the most that the call may use
  const tilemul_executor* executor = nullptr;
  void* stream = nullptr;
  void* workspace = nullptr;
  std::size_t workspace_size = 0;
};

// Refuses a workspace that is smaller than `needed`.
inline void require_workspace(const Resources& resources, std::int64_t needed) {
  if (resources.workspace_size < static_cast<std::size_t>(needed)) {
    refuse("workspace has ", static_cast<std::int64_t>(resources.workspace_size),
           " bytes, but this call needs ", needed);
  }
}

class Backend {
 public:
  virtual ~Backend() = default;

  virtual tilemul_device device() const = 0;

  // These three may transpose the problem.
  virtual void matmul(Problem& problem, const Resources& resources) = 0;
  virtual std::int64_t workspace_size(Problem& problem, const Resources& resources) const = 0;
  virtual std::string explain(Problem& problem, const Resources& resources) const = 0;

  virtual PackedLayout packed_layout(tilemul_dtype weights, std::int64_t depth,
                                     std::int64_t columns) const = 0;
  // Memory on the device that starts on a cache line. It may outlive the backend.
  virtual std::shared_ptr<void> allocate(std::int64_t bytes) = 0;
  virtual void convert(const Conversion& job, const Resources& resources) = 0;

  // Not every device has these.
  virtual void gather_matmul(const Gather& /*gather*/, const Resources& /*resources*/) {
    refuse_gather();
  }
  virtual std::int64_t gather_workspace_size(const Gather& /*gather*/,
                                             const Resources& /*resources*/) const {
    refuse_gather();
  }

 protected:
  // What every GPU takes. `format` is null for floats.
  void require_floats_or_mxfp4(const formats::Descriptor* format) const {
    if (format == nullptr || format->dtype == TILEMUL_MXFP4) return;
    fail(TILEMUL_UNSUPPORTED_TYPE, "the weights are ", format->name,
         ", which only the CPU takes, but the context is on ", name_of(device()));
  }

 private:
  [[noreturn]] void refuse_gather() const {
    fail(TILEMUL_DEVICE_ERROR, "the context is on ", name_of(device()),
         ", but only the CPU has gather_matmul");
  }
};

}  // namespace tilemul::core
