#include "api/gpu_support.hpp"

#include <utility>

#include "api/boundary.hpp"
#include "api/webgpu_support.hpp"
#include "core/call.hpp"
#include "gpu/amd/driver.hpp"
#include "gpu/backend.hpp"
#include "gpu/fit.hpp"
#include "gpu/nvidia/driver.hpp"
#include "gpu/stopwatch.hpp"

namespace tilemul::support {
namespace {

gpu::Backend& gpu_backend(const Context& context) {
  auto* backend = dynamic_cast<gpu::Backend*>(context.handle()->backend.get());
  if (backend == nullptr) throw Error(TILEMUL_INVALID_ARGUMENT, "the context is not on a GPU");
  return *backend;
}

Context gpu_context(const std::shared_ptr<gpu::Driver>& driver, const gpu::Device& device,
                    const gpu::Forced& forced) {
  tilemul_context* context = nullptr;
  detail::check(api::guarded("support", [&] {
    context = new tilemul_context(std::make_unique<gpu::Backend>(driver, device, forced));
  }));
  return Context(context);
}

// As the backend would plan it.
core::Problem problem_of(const Product& product) {
  core::Problem problem;
  const tilemul_view y = product.y.c_view();
  detail::with_c_operands(
      product.a, product.b, product.options, [&](auto* a, auto* b, auto* options) {
        return api::guarded("support", [&] {
          problem = core::make_problem(y.device, a, b, &y, *options, core::Addresses::ignored);
        });
      });
  if (problem.quantize_a == core::QuantizeA::automatic) problem.quantize_a = core::QuantizeA::none;
  if (!problem.empty()) gpu::orient(problem);
  return problem;
}

GpuKernelInfo describe(const gpu::Kernel& kernel) {
  GpuKernelInfo info{kernel.name,  kernel.rows, kernel.columns,
                     kernel.depth, {},          {kernel.b_along_k}};
  if (kernel.takes_mxfp4()) {
    info.mxfp4_inputs = {{QuantizeA::mxfp4, DType::bf16},
                         {QuantizeA::mxfp4, DType::f32},
                         {QuantizeA::none, DType::bf16}};
    if (kernel.family == gpu::Family::mfma_fp4) info.mxfp4_inputs.pop_back();
    if (kernel.pieces > 1) {
      info.mxfp4_inputs = {{QuantizeA::int8, DType::bf16},
                           {QuantizeA::none, DType::f32},
                           {QuantizeA::none, DType::f16}};
    }
  } else if (kernel.is_gemv()) {
    info.types = {static_cast<DType>(kernel.weights)};
  } else if (kernel.uses_tensor_cores()) {
    info.types = {DType::f16, DType::bf16};
  } else {
    info.types = {DType::f32, DType::f16, DType::bf16};
  }
  if (kernel.uses_tensor_cores() || kernel.takes_any_floats()) info.trans_b = {false, true};
  return info;
}

}  // namespace

std::vector<std::string> gpu_backends() {
  std::vector<std::string> kinds;
  if (gpu::nvidia::is_built()) kinds.emplace_back("cuda");
  if (gpu::amd::is_built()) kinds.emplace_back("hip");
  return kinds;
}

std::vector<std::string> gpu_devices() {
  std::vector<std::string> names;
  for (const std::string& kind : gpu_backends()) {
    for (int index = 0;; ++index) {
      std::string name = kind + ":" + std::to_string(index);
      tilemul_context* context = nullptr;
      if (tilemul_context_create(name.c_str(), &context) != TILEMUL_OK) break;
      tilemul_context_destroy(context);
      names.push_back(std::move(name));
    }
  }
  return names;
}

GpuInfo gpu_info(const Context& context) {
  const gpu::Device& device = gpu_backend(context).driver()->device();
  GpuInfo info{device.name, device.sms, 1, {}, device.architecture, device.cache_bytes};
  for (int size = 2; size <= gpu::kLargestCluster; ++size) {
    if (device.clusters[size] > 0) info.largest_cluster = size;
  }
  for (const gpu::Kernel& kernel : gpu::product_kernels()) {
    if (kernel.runs_on(device)) info.kernels.push_back(describe(kernel));
  }
  return info;
}

Context context_with_gpu_kernel(const Context& context, const std::string& kernel, int cluster,
                                int parts) {
  const auto& driver = gpu_backend(context).driver();
  for (const gpu::Kernel& candidate : gpu::product_kernels()) {
    if (candidate.name == kernel) {
      return gpu_context(driver, driver->device(), {&candidate, cluster, parts});
    }
  }
  throw Error(TILEMUL_INVALID_ARGUMENT, "there is no kernel \"" + kernel + "\"");
}

Context baseline_gpu_context(const Context& context) {
  const auto& driver = gpu_backend(context).driver();
  return gpu_context(driver, driver->device().baseline(), {});
}

double time_laps(const Context& context, std::int64_t warmup, std::int64_t laps,
                 const std::function<void()>& before, const std::function<void()>& call) {
  try {
    return gpu::time_laps(*gpu_backend(context).driver(), warmup, laps, before, call);
  } catch (const core::Failure& failure) {
    throw Error(failure.status(), failure.what());
  }
}

PlanFigures time_gpu_plans(const Context& context, const Product& product,
                           const std::function<double(const Context&)>& time) {
  const auto& driver = gpu_backend(context).driver();
  const core::Problem problem = problem_of(product);
  if (problem.empty()) return {};
  PlanFigures figures = figures_of(driver->device());
  for (const gpu::Plan& plan : plans_worth_timing(problem, driver->device())) {
    figures[name_of(plan)] = 1e9 * time(gpu_context(driver, driver->device(), {.plan = plan}));
  }
  return figures;
}

std::string fit_gpu_costs(const std::vector<std::pair<Product, PlanFigures>>& products) {
  std::vector<gpu::Timings> timings;
  for (const auto& [product, figures] : products) {
    const core::Problem problem = problem_of(product);
    if (!problem.empty()) timings.push_back({problem, figures});
  }
  std::string report;
  detail::check(api::guarded("fit", [&] { report = gpu::fit_costs(timings); }));
  return report;
}

DeviceBuffer::DeviceBuffer(Context context, std::size_t size)
    : context_(std::move(context)), size_(size) {
  if (size == 0) return;
  core::Backend& backend = *context_.handle()->backend;
  detail::check(api::guarded("support", [&] { memory_ = backend.allocate(size_); }));
}

DeviceBuffer::DeviceBuffer(Context context, std::span<const std::byte> contents)
    : DeviceBuffer(std::move(context), contents.size()) {
  upload(contents.data());
}

void DeviceBuffer::upload(const std::byte* from) const {
  if (size_ == 0) return;
  if (is_on_webgpu(context_))
    return detail::check(tilemul_webgpu_write(context_.handle(), data(), from, size_));
  gpu::Driver& driver = *gpu_backend(context_).driver();
  detail::check(api::guarded("support", [&] { driver.upload(data(), from, size_); }));
}

void DeviceBuffer::download(std::byte* to) const {
  if (size_ == 0) return;
  if (is_on_webgpu(context_))
    return detail::check(tilemul_webgpu_read(context_.handle(), to, data(), size_));
  gpu::Driver& driver = *gpu_backend(context_).driver();
  detail::check(api::guarded("support", [&] { driver.download(to, data(), size_); }));
}

std::vector<std::byte> DeviceBuffer::fetch() const {
  std::vector<std::byte> bytes(size_);
  download(bytes.data());
  return bytes;
}

}  // namespace tilemul::support
