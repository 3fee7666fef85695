#include "bench/race/tilemul_peer.hpp"

#include <sys/prctl.h>

#include <chrono>
#include <iostream>

#include "api/support.hpp"
#include "bench/errors.hpp"

namespace tilemul::bench {
namespace {

View view_of(const Tensor& tensor, const SharedBuffer& buffer) {
  return {buffer.bytes().data(), static_cast<DType>(tensor.type), tensor.shape};
}

}  // namespace

// One case, ready to be called through the public interface.
class TilemulPeer::Product {
 public:
  Product(const Context& context, const Task& task)
      : context_(context),
        a_memory_(task.a_path, task.problem.a.bytes(), false),
        b_memory_(task.b_path, task.problem.b.bytes(), false),
        y_memory_(task.y_path, task.problem.y.bytes(), true),
        a_(view_of(task.problem.a, a_memory_)),
        b_(view_of(task.problem.b, b_memory_)),
        y_(view_of(task.problem.y, y_memory_)),
        options_{.alpha = task.problem.alpha,
                 .trans_a = task.problem.a.trans,
                 .trans_b = task.problem.b.trans,
                 .trans_batch_a = task.problem.a.trans_batch,
                 .trans_batch_b = task.problem.b.trans_batch} {
    if (!task.packed) return;
    packed_ =
        pack(context, b_, {.trans_b = options_.trans_b, .trans_batch_b = options_.trans_batch_b});
    b_ = *packed_;
    options_.trans_b = options_.trans_batch_b = false;
  }

  void call(std::int64_t times) const {
    for (std::int64_t i = 0; i < times; ++i) matmul(context_, a_, b_, y_, options_);
  }

  std::string kernel() const {
    const std::string text = explain(context_, a_, b_, y_, options_);
    return text.substr(0, text.find('\n'));
  }

 private:
  Context context_;
  SharedBuffer a_memory_;
  SharedBuffer b_memory_;
  SharedBuffer y_memory_;
  std::optional<Packed> packed_;
  View a_;
  View b_;
  View y_;
  MatmulOptions options_;
};

TilemulPeer::TilemulPeer() = default;
TilemulPeer::~TilemulPeer() = default;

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
  product_ = std::make_unique<Product>(*context_, parse_task(request));
  return fmt::format(R"({{"kernel": {}, "inputs": "f32", "sums": "f32", "blocked": true}})",
                     json_quote(product_->kernel()));
}

std::string TilemulPeer::run(const Json& request) const {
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
