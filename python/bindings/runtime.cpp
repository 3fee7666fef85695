#include "runtime.hpp"

#include <algorithm>
#include <bit>
#include <cstdlib>
#include <map>
#include <utility>

#include "float_mode.hpp"
#include "operand.hpp"

namespace tilemul::python {
namespace {

// From PyTorch's stable C interface. Both return 0 on success.
using RangeTask = void (*)(std::int64_t begin, std::int64_t end, void* argument);
using ParallelFor = std::int32_t (*)(std::int64_t begin, std::int64_t end, std::int64_t grain,
                                     RangeTask task, void* argument);
using GetNumThreads = std::int32_t (*)(std::uint32_t* count);

ParallelFor torch_parallel_for = nullptr;
GetNumThreads torch_get_num_threads = nullptr;

// Whether the CPU's count of threads is the user's own, and not what the library found.
bool count_is_in_environment = false;
bool count_is_set = false;

// A call has no count of its own, so calls on tensors that cannot borrow PyTorch's threads get a
// context whose count follows PyTorch's.
tilemul_context* context_with(std::int32_t threads) {
  constexpr std::int32_t kMostThreads = 1024;
  static tilemul_context* context = nullptr;
  if (context == nullptr) check(tilemul_context_create("cpu", &context));
  check(tilemul_set_num_threads(context, std::min(threads, kMostThreads)));
  return context;
}

void run_on_torch(void* self, std::int64_t count, void (*task)(void*, std::int64_t),
                  void* argument) {
  struct Job {
    void (*task)(void*, std::int64_t);
    void* argument;
  } job{task, argument};
  const RangeTask run_range = [](std::int64_t begin, std::int64_t end, void* untyped) {
    const Job& shared = *static_cast<const Job*>(untyped);
    for (std::int64_t i = begin; i < end; ++i) shared.task(shared.argument, i);
  };
  // It reports only what a task throws, and these throw nothing.
  reinterpret_cast<ParallelFor>(self)(0, count, 1, run_range, &job);
}

PyObject* exception_for(tilemul_status status) {
  switch (status) {
    case TILEMUL_UNSUPPORTED_TYPE: return PyExc_TypeError;
    case TILEMUL_OUT_OF_MEMORY: return PyExc_MemoryError;
    case TILEMUL_INTERNAL_ERROR: return PyExc_RuntimeError;
    default: return PyExc_ValueError;
  }
}

}  // namespace

void check(tilemul_status status) {
  if (status == TILEMUL_OK) return;
  // Unlike PyErr_SetString, this survives a message that quotes bytes which are not UTF-8.
  PyErr_Format(exception_for(status), "%s", tilemul_last_error());
  throw nb::python_error();
}

std::string name_of(tilemul_device device) {
  if (device.type == TILEMUL_DEVICE_CPU) return "cpu";
  return (device.type == TILEMUL_DEVICE_CUDA ? "cuda:" : "hip:") + std::to_string(device.index);
}

// None is ever destroyed, since a daemon thread may be inside a call when the process ends.
tilemul_context* context_of(tilemul_device device) {
  static tilemul_context* cpu = nullptr;
  static auto& gpus = *new std::map<std::pair<int, int>, tilemul_context*>;
  tilemul_context*& context =
      device.type == TILEMUL_DEVICE_CPU ? cpu : gpus[{device.type, device.index}];
  if (context != nullptr) return context;
  check(tilemul_context_create(name_of(device).c_str(), &context));
  if (context == cpu) {
    const char* count = std::getenv("TILEMUL_NUM_THREADS");
    count_is_in_environment = count != nullptr && *count != '\0';
  }
  return context;
}

void set_num_threads(std::int32_t count) {
  check(tilemul_set_num_threads(context_of(), count));
  count_is_set = count != 0;
}

void borrow_torch_threads(std::uintptr_t parallel_for, std::uintptr_t get_num_threads) {
  // NOLINTBEGIN(performance-no-int-to-ptr)
  torch_parallel_for = reinterpret_cast<ParallelFor>(parallel_for);
  torch_get_num_threads = reinterpret_cast<GetNumThreads>(get_num_threads);
  // NOLINTEND(performance-no-int-to-ptr)
}

nb::tuple allocate(nb::handle library, const nb::tuple& shape, tilemul_dtype dtype) {
  static const nb::handle name = PyUnicode_InternFromString("allocate");
  return nb::cast<nb::tuple>(call_method(library, name, shape, nb::int_(dtype)));
}

Memory::Memory(nb::handle library, std::size_t bytes)
    : owner(allocate(library, nb::make_tuple(bytes), TILEMUL_E8M0)),
      data(Operand(owner[1], "memory", Operand::Holds::bytes).view()->data),
      size(bytes) {}

Site::Site(tilemul_device device, nb::handle library)
    : library_(library), is_gpu_(device.type != TILEMUL_DEVICE_CPU), context_(context_of(device)) {
  static const nb::handle stream = PyUnicode_InternFromString("stream");
  static const nb::handle is_torch = PyUnicode_InternFromString("is_torch");
  if (is_gpu_) {
    stream_ = std::bit_cast<void*>(nb::cast<std::uintptr_t>(call_method(library, stream)));
  } else if (nb::cast<bool>(library.attr(is_torch))) {
    follow_torch();
  }
}

void Site::follow_torch() {
  flushes_subnormals_ = thread_flushes_subnormals();
  std::uint32_t count = 0;
  if (torch_get_num_threads == nullptr || torch_get_num_threads(&count) != 0) return;
  auto threads = static_cast<std::int32_t>(count);
  if (count_is_set || count_is_in_environment) {
    threads = std::min(threads, tilemul_get_num_threads(context_));
  }
  if (torch_parallel_for != nullptr) {
    lent_ = {threads, run_on_torch, reinterpret_cast<void*>(torch_parallel_for)};
  } else {
    context_ = context_with(threads);
  }
}

void Site::keep_borrowed_arrays() const {
  static const nb::handle name = PyUnicode_InternFromString("keep_borrowed_arrays");
  call_method(library_, name);
}

}  // namespace tilemul::python
