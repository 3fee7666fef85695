// The ggml of the running program: its functions, and the layout of its structures.
#pragma once

#include <vector>

#include "abi.hpp"

namespace tilemul::ggml {

// Throws if the library that holds `address`, and those that it needs, lack the symbol.
void* symbol_near(const void* address, const char* name);

class Host {
 public:
  // From the CPU backend's entry. Throws unless that ggml is one whose structures we know.
  explicit Host(Registration& cpu);

 private:
  // Converts to the type of the function that it is stored in.
  struct Symbol {
    template <class Function>
    operator Function*() const {
      return reinterpret_cast<Function*>(address);
    }
    void* address;
  };

  Symbol find(const char* name) const { return {symbol_near(&cpu_, name)}; }
  int number_of_op(const char* name) const;
  Layout measure_layout() const;

  Registration& cpu_;

 public:
  std::vector<BufferType*>& (*extra_buffer_types)() =
      find("_Z39ggml_backend_cpu_get_extra_buffer_typesv");
  void (*barrier)(void* threadpool) = find("ggml_barrier");
  Buffer* (*buffer_from_ptr)(void*, std::size_t) = find("ggml_backend_cpu_buffer_from_ptr");
  BufferType* (*type_of)(Buffer*) = find("ggml_backend_buffer_get_type");
  std::size_t (*size_of)(Buffer*) = find("ggml_backend_buffer_get_size");
  int (*usage_of)(Buffer*) = find("ggml_backend_buffer_get_usage");
  bool (*is_host)(Buffer*) = find("ggml_backend_buffer_is_host");
  Device* (*device_of)(BufferType*) = find("ggml_backend_buft_get_device");
  std::size_t (*nbytes)(const Tensor*) = find("ggml_nbytes");
  bool (*is_contiguous)(const Tensor*) = find("ggml_is_contiguous");
  void (*widen_f16)(const void*, float*, std::int64_t) = find("ggml_fp16_to_fp32_row");
  void (*widen_bf16)(const void*, float*, std::int64_t) = find("ggml_bf16_to_fp32_row");

  Layout layout = measure_layout();
  Device* device = cpu_.get_device(&cpu_, 0);
  bool has_reference_mode = cpu_.get_proc_address(&cpu_, "ggml_backend_cpu_set_use_ref") != nullptr;

  // The numbers of operations change between releases.
  int mul_mat = number_of_op("MUL_MAT");
  int mul_mat_id = number_of_op("MUL_MAT_ID");
  int get_rows = number_of_op("GET_ROWS");
};

}  // namespace tilemul::ggml
