#include "cpu/affinity.hpp"

#ifdef __linux__
#include <dlfcn.h>
#include <link.h>
#include <pthread.h>
#include <sched.h>
#include <unistd.h>

#include <string>
#include <vector>

namespace tilemul::cpu {
namespace {

// Both are arrays of longs, with CPU 0 in the lowest bit.
static_assert(sizeof(CpuSet) * 8 == CpuSet().size());

CpuSet cpus_of(pid_t thread) {
  CpuSet cpus;
  sched_getaffinity(thread, sizeof cpus, reinterpret_cast<cpu_set_t*>(&cpus));
  return cpus;
}

// Wheels bring their own copies of a runtime, under names such as libgomp-a34b3233.so.1, and load
// them privately. The program itself has an empty name, and may have one linked in.
std::vector<std::string> possible_openmp_runtimes() {
  std::vector<std::string> paths;
  const auto note = [](dl_phdr_info* object, std::size_t /*size*/, void* list) {
    const std::string_view path = object->dlpi_name;
    if (path.empty() || path.substr(path.rfind('/') + 1).find("omp") != std::string_view::npos) {
      static_cast<std::vector<std::string>*>(list)->emplace_back(path);
    }
    return 0;
  };
  dl_iterate_phdr(note, &paths);
  return paths;
}

// All of a runtime's places, if it binds threads and `pinned` is one of them.
CpuSet places_beside(const CpuSet& pinned, void* runtime) {
  const auto binds = reinterpret_cast<int (*)()>(dlsym(runtime, "omp_get_proc_bind"));
  const auto count = reinterpret_cast<int (*)()>(dlsym(runtime, "omp_get_num_places"));
  const auto size = reinterpret_cast<int (*)(int)>(dlsym(runtime, "omp_get_place_num_procs"));
  const auto list = reinterpret_cast<void (*)(int, int*)>(dlsym(runtime, "omp_get_place_proc_ids"));
  if (binds == nullptr || count == nullptr || size == nullptr || list == nullptr || binds() == 0) {
    return {};
  }
  CpuSet all;
  bool did_the_pinning = false;
  for (int index = 0; index < count(); ++index) {
    std::vector<int> ids(size(index));
    list(index, ids.data());
    CpuSet place;
    for (const int id : ids) place.set(id);
    did_the_pinning |= place == pinned;
    all |= place;
  }
  return did_the_pinning ? all : CpuSet();
}

}  // namespace

CpuSet cpus_of_main_thread() {
  return cpus_of(getpid());
}

CpuSet cpus_of_process() {
  const CpuSet of_main = cpus_of_main_thread();
  CpuSet cpus = of_main | cpus_of(0);
  if (static_cast<long>(cpus.count()) >= sysconf(_SC_NPROCESSORS_ONLN)) return cpus;
  for (const std::string& path : possible_openmp_runtimes()) {
    void* runtime = dlopen(path.empty() ? nullptr : path.c_str(), RTLD_LAZY | RTLD_NOLOAD);
    if (runtime == nullptr) continue;
    cpus |= places_beside(of_main, runtime);
    dlclose(runtime);
  }
  return cpus;
}

void confine(std::thread& thread, const CpuSet& cpus) {
  pthread_setaffinity_np(thread.native_handle(), sizeof cpus,
                         reinterpret_cast<const cpu_set_t*>(&cpus));
}

}  // namespace tilemul::cpu
#else
namespace tilemul::cpu {

CpuSet cpus_of_main_thread() {
  return {};
}

CpuSet cpus_of_process() {
  return {};
}

void confine(std::thread& /*thread*/, const CpuSet& /*cpus*/) {}

}  // namespace tilemul::cpu
#endif
