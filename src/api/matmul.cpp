// The C ABI for the operation.
#include <string>

#include "api/boundary.hpp"
#include "core/call.hpp"

namespace tilemul::api {
namespace {

tilemul_matmul_options read_matmul_options(const tilemul_matmul_options* given) {
  return read_options<tilemul_matmul_options>(given, TILEMUL_MATMUL_OPTIONS_INIT);
}

// A checked call, ready for its backend.
struct Call {
  Call(tilemul_context* context, const tilemul_view* a, const tilemul_view* b,
       const tilemul_view* y, const tilemul_matmul_options& options, core::Addresses addresses)
      : backend(*required(context, "context").backend),
        resources(resources_of(*context, options.executor, options.stream)),
        problem(core::make_problem(backend.device(), a, b, y, options, addresses)) {
    resources.workspace = options.workspace;
    resources.workspace_size = options.workspace_size;
  }

  core::Backend& backend;
  core::Resources resources;
  core::Problem problem;
};

}  // namespace
}  // namespace tilemul::api

using tilemul::api::Call;
using tilemul::api::guarded;
using tilemul::api::read_matmul_options;
using tilemul::api::required;
using tilemul::core::Addresses;

tilemul_status tilemul_matmul(tilemul_context* context, const tilemul_view* a,
                              const tilemul_view* b, const tilemul_view* y,
                              const tilemul_matmul_options* options) {
  return guarded("matmul", [&] {
    Call call(context, a, b, y, read_matmul_options(options), Addresses::checked);
    if (!call.problem.empty()) call.backend.matmul(call.problem, call.resources);
  });
}

tilemul_status tilemul_result_shape(const tilemul_view* a, const tilemul_view* b,
                                    const tilemul_matmul_options* options, int32_t* rank,
                                    int64_t* shape) {
  return guarded("result_shape", [&] {
    int32_t& result = required(rank, "rank");
    result =
        tilemul::core::result_shape(a, b, read_matmul_options(options), &required(shape, "shape"));
  });
}

tilemul_status tilemul_workspace_size(tilemul_context* context, const tilemul_view* a,
                                      const tilemul_view* b, const tilemul_view* y,
                                      const tilemul_matmul_options* options, size_t* bytes) {
  return guarded("workspace_size", [&] {
    Call call(context, a, b, y, read_matmul_options(options), Addresses::ignored);
    required(bytes, "bytes") =
        call.problem.empty()
            ? 0
            : static_cast<size_t>(call.backend.workspace_size(call.problem, call.resources));
  });
}

tilemul_status tilemul_explain(tilemul_context* context, const tilemul_view* a,
                               const tilemul_view* b, const tilemul_view* y,
                               const tilemul_matmul_options* options, const char** text) {
  return guarded("explain", [&] {
    thread_local std::string latest;
    Call call(context, a, b, y, read_matmul_options(options), Addresses::ignored);
    latest = call.problem.empty() ? "none\nY is empty, so nothing runs.\n"
                                  : call.backend.explain(call.problem, call.resources);
    required(text, "text") = latest.c_str();
  });
}
