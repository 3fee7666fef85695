#include "bench/race/tilemul_peer.hpp"

#include <sys/prctl.h>

#include <chrono>
#include <iostream>

#include "api/support.hpp"
#include "bench/errors.hpp"

namespace tilemul::bench {

std::string TilemulPeer::answer(const std::string& line) {
  try {
    const Json request = Json::parse(line);
    const std::string op = request.at("op").text();
    if (op == "hello") return hello(request);
    if (op == "prepare") return prepare(request);
    if (op == "run") return run(request);
    if (op != "release") request.at("op").reject("hello, prepare, run or release");
    product_.reset();
    return "{}";
  } catch (const std::exception& error) {
    return fmt::format(R"({{"error": {}}})", json_quote(error.what()));
  }
}

std::string TilemulPeer::hello(const Json& request) {
  if (request.at("protocol").integer() != kProtocolVersion) {
    request.at("protocol").reject(std::to_string(kProtocolVersion));
  }
  context_.emplace(request.at("device").text());
  context_->set_num_threads(static_cast<int>(request.at("threads").integer()));
  return fmt::format(R"json({{"version": "{} ({})"}})json", version(), support::isa(*context_));
}

std::string TilemulPeer::prepare(const Json& request) {
  if (!context_) fail("prepare came before hello");
  Task task = parse_task(request);
  const char* inputs = "f32";
  if (weights_ == Weights::dequantized) {
    const WeightFormat* format = task.problem.b.format;
    if (format == nullptr)
      return R"({"unsupported": "the same as tilemul, as B is not quantised"})";
    task.problem.quantize_a = Quantization::none;
    if (!format->is_exact_in_bf16) inputs = "bf16";
  }
  product_ = std::make_unique<TilemulProduct>(*context_, task, weights_);
  return fmt::format(R"({{"kernel": {}, "blocked": true, "inputs": "{}", "quantize_a": "{}"}})",
                     json_quote(product_->kernel()), inputs, name_of(task.problem.quantize_a));
}

std::string TilemulPeer::run(const Json& request) {
  if (!product_) fail("run came before prepare");
  const std::int64_t calls = request.at("calls").integer();
  product_->call(request.at("warmup").integer());
  const auto start = std::chrono::steady_clock::now();
  product_->call(calls);
  const std::chrono::duration<double> elapsed = std::chrono::steady_clock::now() - start;
  return fmt::format(R"({{"seconds": {}}})", elapsed.count());
}

void serve(const std::function<std::string(const std::string&)>& answer) {
  prctl(PR_SET_NAME, "tilemul-peer");  // else `top` shows "exe", after the path it was started by
  for (std::string line; std::getline(std::cin, line);) {
    std::cout << answer(line) << '\n' << std::flush;
  }
}

}  // namespace tilemul::bench
