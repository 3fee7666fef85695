#include "bench/race/roster.hpp"

#include <algorithm>
#include <cstdlib>

#include "bench/embedded.hpp"
#include "bench/errors.hpp"
#include "bench/workloads/normalize.hpp"

namespace tilemul::bench {
namespace {

// Runs argv[2] with argv[1] as the module `protocol`. The working folder is taken off the import
// path, where a folder called torch or numpy would hide the library.
constexpr const char* kLoader = R"(import sys, types
sys.path = [folder for folder in sys.path if folder]
sys.modules["protocol"] = types.ModuleType("protocol")
exec(sys.argv.pop(1), sys.modules["protocol"].__dict__)
exec(sys.argv.pop(1))
)";

Command python_peer(const std::string& script, int threads, const char* option = nullptr) {
  const char* python = std::getenv("TILEMUL_PYTHON");  // NOLINT(concurrency-mt-unsafe): never set
  Command command;
  command.arguments = {python != nullptr && *python != '\0' ? python : "python3", "-c", kLoader,
                       std::string(embedded_text("peers/protocol.py")),
                       std::string(embedded_text("peers/" + script))};
  if (option != nullptr) command.arguments.emplace_back(option);
  // These two would override OpenBLAS's own choice of kernels and block sizes.
  command.environment = {"OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE"};
  for (const char* library : {"OMP", "OPENBLAS", "MKL"}) {
    command.environment.push_back(fmt::format("{}_NUM_THREADS={}", library, threads));
  }
  return command;
}

}  // namespace

std::vector<PeerSpec> roster(const std::string& executable, const std::vector<std::string>& names,
                             int threads) {
  const Command self{{executable, "peer"}, {}};
  std::vector<PeerSpec> specs{{"tilemul", self}};
  const auto add = [&](const std::string& name, const Command& command) {
    const auto same = [&](const PeerSpec& spec) { return spec.name == name; };
    if (std::none_of(specs.begin(), specs.end(), same)) specs.push_back({name, command});
  };
  for (const std::string& name : names) {
    const std::string word = fold(name);
    if (word == "numpy") {
      add("numpy", python_peer("numpy_peer.py", threads));
    } else if (word == "torch") {
      add("torch", python_peer("torch_peer.py", threads));
      add("torch-f32", python_peer("torch_peer.py", threads, "--by-way-of-f32"));
    } else if (word == "onnxruntime") {
      add("onnxruntime", python_peer("onnxruntime_peer.py", threads));
    } else if (word == "tilemul") {
      add("tilemul-twin", self);
    } else {
      fail("--peers: \"{}\" is not numpy, torch, onnxruntime or tilemul", name);
    }
  }
  return specs;
}

}  // namespace tilemul::bench
