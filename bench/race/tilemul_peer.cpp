#include "bench/race/tilemul_peer.hpp"

#include <sys/prctl.h>

#include <iostream>

#include "bench/errors.hpp"

namespace tilemul::bench {

std::string TilemulPeer::answer(const std::string& line) {
  try {
    const Json request = Json::parse(line);
    const std::string op = request.at("op").text();
    if (op == "hello") return hello(request);
    if (op == "prepare") return prepare(request);
    if (op == "run") return run(request);
    if (op == "plans") return plans();
    if (op != "release") request.at("op").reject("hello, prepare, run, plans or release");
    product_.reset();
    return "{}";
  } catch (const Error& error) {
    // A GPU has fewer formats than the CPU, and the command does not know how much memory.
    const bool is_declined =
        error.status() == TILEMUL_UNSUPPORTED_TYPE || error.status() == TILEMUL_OUT_OF_MEMORY;
    const bool on_gpu = platform_ && platform_->conditions().on_gpu();
    return fmt::format(R"({{"{}": {}}})", is_declined && on_gpu ? "unsupported" : "error",
                       json_quote(error.what()));
  } catch (const std::exception& error) {
    return fmt::format(R"({{"error": {}}})", json_quote(error.what()));
  }
}

std::string TilemulPeer::hello(const Json& request) {
  if (request.at("protocol").integer() != kProtocolVersion) {
    request.at("protocol").reject(std::to_string(kProtocolVersion));
  }
  Context context(request.at("device").text());
  context.set_num_threads(static_cast<int>(request.at("threads").integer()));
  product_.reset();
  platform_ = platform_of(context);
  return fmt::format(R"json({{"version": "{} ({})"}})json", version(), platform_->conditions().isa);
}

std::string TilemulPeer::prepare(const Json& request) {
  if (!platform_) fail("prepare came before hello");
  Task task = parse_task(request);
  const char* inputs = "f32";
  if (weights_ == Weights::dequantized) {
    const WeightFormat* format = task.problem.b.format;
    if (format == nullptr)
      return R"({"unsupported": "the same as tilemul, as B is not quantised"})";
    task.problem.quantize_a = Quantization::none;
    if (!format->is_exact_in_bf16) inputs = "bf16";
  }
  product_ = std::make_unique<TilemulProduct>(*platform_, task, weights_);
  const Case& problem = task.problem;
  const Conditions conditions = platform_->conditions();
  const bool matrix_cores = conditions.on_gpu() && !conditions.on_webgpu() &&
                            (problem.b.is_quantized() || problem.b.type != Type::f32);
  return fmt::format(R"({{"kernel": {}, "blocked": true, "inputs": "{}", "quantize_a": "{}", )"
                     R"("matrix_cores": {}}})",
                     json_quote(product_->kernel()), inputs, name_of(problem.quantize_a),
                     matrix_cores);
}

TilemulProduct& TilemulPeer::product() const {
  if (!product_) fail("no case has been prepared");
  return *product_;
}

std::string TilemulPeer::run(const Json& request) {
  const Turn turn{request.at("warmup").integer(), request.at("calls").integer(),
                  request.flag_or("checked", false)};
  return fmt::format(R"({{"seconds": {}}})", product().time(turn));
}

std::string TilemulPeer::plans() {
  std::string members;
  for (const auto& [name, figure] : product().time_plans()) {
    members += fmt::format("{}{}: {}", members.empty() ? "" : ", ", json_quote(name), figure);
  }
  return "{" + members + "}";
}

void serve(const std::function<std::string(const std::string&)>& answer) {
  prctl(PR_SET_NAME, "tilemul-peer");  // else `top` shows "exe", after the path it was started by
  for (std::string line; std::getline(std::cin, line);) {
    std::cout << answer(line) << '\n' << std::flush;
  }
}

}  // namespace tilemul::bench
