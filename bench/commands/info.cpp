#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <cstring>

#include "api/gpu_support.hpp"
#include "api/support.hpp"
#include "api/webgpu_support.hpp"
#include "bench/commands/commands.hpp"
#include "bench/files/normalize.hpp"
#include "bench/output/text.hpp"
#include "bench/system/memory.hpp"

namespace tilemul::bench {
namespace {

void print_field(std::string_view name, const std::string& value) {
  fmt::print("{:<18}{}\n", name, value);
}

void print_ceilings(const Context& context, std::int64_t cache_bytes) {
  constexpr int kProbes = 5;
  constexpr double kProbeSeconds = 0.02;
  // Far larger than the caches, if memory allows.
  const std::int64_t bytes =
      std::min(std::max(8 * cache_bytes, std::int64_t{256} << 20), free_memory() / 4);
  const std::vector<std::byte> memory(static_cast<std::size_t>(bytes), std::byte{1});
  const std::array<std::span<const std::byte>, 1> buffers{memory};
  double flops = 0;
  double integer_ops = 0;
  double bandwidth = 0;
  for (int probe = 0; probe < kProbes; ++probe) {
    flops = std::max(flops, support::measure_flops(context, kProbeSeconds));
    integer_ops = std::max(integer_ops, support::measure_integer_ops(context, kProbeSeconds));
    bandwidth =
        std::max(bandwidth, support::measure_read_bandwidth(context, buffers, kProbeSeconds));
  }
  print_field("f32 FMA ceiling", format_rate(flops, "FLOP"));
  print_field("integer ceiling", format_rate(integer_ops, "OP"));
  print_field("read bandwidth", format_rate(bandwidth, "B") + " over " + format_bytes(bytes));
}

void print_webgpu() {
  try {
    const Context context("webgpu");
    const webgpu::Adapter& adapter = support::webgpu_adapter(context);
    print_field("webgpu",
                fmt::format("{}, {}through {}, bindings of {}, {} kernels", adapter.name,
                            adapter.is_software ? "a software adapter, " : "", adapter.interface,
                            format_bytes(support::webgpu_limits(context).binding_bytes),
                            webgpu::kKernels.size()));
    print_field("",
                "run only on software adapters, so run `tilemul selftest --device webgpu` first");
  } catch (const Error& error) {
    const std::string message = error.what();
    print_field("webgpu", message.substr(message.find(", but ") + std::strlen(", but ")));
  }
}

void print_gpus() {
  const std::vector<std::string> devices = support::gpu_devices();
  if (devices.empty()) print_field("cuda and hip", "no GPU that this build can open");
  for (const std::string& device : devices) {
    const support::GpuInfo gpu = support::gpu_info(Context(device));
    print_field(device, fmt::format("{}, {} {}, {} kernels", gpu.model, gpu.sms,
                                    device.starts_with("hip") ? "compute units" : "SMs",
                                    gpu.kernels.size()));
  }
  for (const std::string& backend : support::gpu_backends()) {
    print_field(backend + " backend",
                backend == "hip" ? "simulated, and never run on an AMD GPU"
                                 : "simulated; only its float kernels have run, on an H100");
    print_field("", fmt::format("run `tilemul selftest --device {}:0` first", backend));
  }
}

}  // namespace

int run_info() {
  const Context context;
  const support::CpuInfo cpu = support::cpu_info();
  print_field("tilemul", version());
  print_field("CPU", cpu.model);
  print_field("caches", fmt::format("L1 {} KiB, L2 {} KiB, L3 {} KiB", cpu.l1_bytes / 1024,
                                    cpu.l2_bytes / 1024, cpu.l3_bytes / 1024));
  print_field("instruction set",
              fmt::format("{} (this CPU runs {})", support::isa(context), joined(cpu.isas, ", ")));
  print_field("kernels", std::to_string(support::kernels().size()));
  print_field("threads", std::to_string(context.num_threads()));
  print_field("free memory", format_bytes(free_memory()));
  print_ceilings(context, cpu.l3_bytes);
  print_gpus();
  print_webgpu();
  print_field("suites", joined(suite_names(), ", "));
  return 0;
}

}  // namespace tilemul::bench
