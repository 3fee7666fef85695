// A peer that is tilemul but for one fault:  tilemul_mock_peer FAULT [OP [NTH]]
// The fault strikes at the NTH request (the first by default) whose op is OP ("run" by default).
#include <unistd.h>

#include <csignal>
#include <cstdio>
#include <string>

#include "bench/race/tilemul_peer.hpp"

namespace tilemul::bench {
namespace {

class MockPeer {
 public:
  MockPeer(std::string fault, std::string op, int nth)
      : fault_(std::move(fault)), op_(std::move(op)), countdown_(nth) {}

  std::string answer(const std::string& line) {
    const Json request = Json::parse(line);
    const std::string op = request.at("op").text();
    if (op == "prepare") task_ = parse_task(request);
    if (op == op_) --countdown_;
    return op == op_ && countdown_ <= 0 ? misbehave(line) : honest_.answer(line);
  }

 private:
  std::string misbehave(const std::string& line) {
    if (fault_ == "crash") {
      std::fputs("an earlier line\nlast words\n", stderr);
      std::raise(SIGKILL);
    }
    if (fault_ == "exit") _exit(3);
    while (fault_ == "hang") pause();
    if (fault_ == "babble") return "Loading library...";
    if (fault_ == "raise") return R"({"error": "out of luck"})";
    if (fault_ == "decline") return R"({"unsupported": "not today"})";
    if (fault_ == "lack") return R"({"missing": "no such library"})";
    if (fault_ == "idle") return R"({"seconds": 0.001})";
    if (fault_ == "instant") return R"({"seconds": 0})";

    // It leaves A unquantised, and either says so or claims to have done as asked.
    if (fault_ == "spare" || fault_ == "cheat") {
      const std::string mode = R"("quantize_a": "int8")";
      const std::string truth = honest_.answer(
          std::string(line).replace(line.find(mode), mode.size(), R"("quantize_a": "none")"));
      return fault_ == "spare" ? truth : "{" + mode + "}";
    }

    std::string reply = honest_.answer(line);
    if (fault_ == "slow") return R"({"seconds": 1e6})";
    if (fault_ == "miscount") {
      const Tensor& y = task_.problem.y;
      const SharedBuffer memory(task_.y_path, y.bytes(), true);
      std::byte* last = &memory.bytes().back() + 1 - size_of(y.type);
      formats::store(y.type, last, formats::load(y.type, last) + 1);
    }
    return reply;
  }

  std::string fault_;
  std::string op_;
  int countdown_;
  TilemulPeer honest_;
  Task task_;
};

}  // namespace
}  // namespace tilemul::bench

int main(int argc, char** argv) {
  tilemul::bench::MockPeer peer(argc > 1 ? argv[1] : "none", argc > 2 ? argv[2] : "run",
                                argc > 3 ? std::stoi(argv[3]) : 1);
  tilemul::bench::serve([&](const std::string& line) { return peer.answer(line); });
}
