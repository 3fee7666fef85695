#include "bench/race/roster.hpp"

#include <algorithm>
#include <cstdlib>

#include "bench/embedded.hpp"
#include "bench/errors.hpp"
#include "bench/workloads/normalize.hpp"

namespace tilemul::bench {
namespace {

// Takes pairs of a name and a source from argv, and loads each as a module, up to `__main__`. The
// working folder is taken off the import path, where a folder called torch would hide the library.
constexpr const char* kLoader = R"(import sys, types
sys.path = [folder for folder in sys.path if folder]
while (name := sys.argv.pop(1)) != "__main__":
    sys.modules[name] = types.ModuleType(name)
    exec(sys.argv.pop(1), sys.modules[name].__dict__)
exec(sys.argv.pop(1))
)";

// The last of the modules is the peer.
Command python_peer(const std::vector<std::string>& modules, int threads,
                    const char* option = nullptr) {
  const char* python = std::getenv("TILEMUL_PYTHON");  // NOLINT(concurrency-mt-unsafe): never set
  Command command;
  command.arguments = {python != nullptr && *python != '\0' ? python : "python3", "-c", kLoader};
  for (const std::string& module : modules) {
    command.arguments.push_back(&module == &modules.back() ? "__main__" : module);
    command.arguments.emplace_back(embedded_text("peers/" + module + ".py"));
  }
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
      add("numpy", python_peer({"protocol", "regroup", "numpy_peer"}, threads));
    } else if (word == "torch") {
      add("torch", python_peer({"protocol", "regroup", "torch_peer"}, threads));
      add("torch-f32",
          python_peer({"protocol", "regroup", "torch_peer"}, threads, "--by-way-of-f32"));
    } else if (word == "onnxruntime") {
      add("onnxruntime", python_peer({"protocol", "onnxruntime_peer"}, threads));
    } else if (word == "ggml") {
      add("ggml", python_peer({"protocol", "libggml", "ggml_peer"}, threads));
    } else if (word == "tilemulbf16") {
      add("tilemul-bf16", {{executable, "peer", "--dequantize"}, {}});
    } else if (word == "tilemul") {
      add("tilemul-twin", self);
    } else {
      fail("--peers: \"{}\" is not numpy, torch, onnxruntime, ggml, tilemul or tilemul-bf16", name);
    }
  }
  return specs;
}

}  // namespace tilemul::bench
