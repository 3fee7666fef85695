#include "bench/race/roster.hpp"

#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>

#include "bench/embedded.hpp"
#include "bench/errors.hpp"
#include "bench/files/normalize.hpp"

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

constexpr std::size_t kLongestName = 60;

const std::vector<std::string> kTorchOnGpu{"protocol", "regroup", "torch_peer", "gpu",
                                           "torch_gpu_peer"};

Command with_threads(std::vector<std::string> arguments, int threads) {
  // These two would override OpenBLAS's own choice of kernels and block sizes.
  Command command{std::move(arguments), {"OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE"}};
  for (const char* library : {"OMP", "OPENBLAS", "MKL"}) {
    command.environment.push_back(fmt::format("{}_NUM_THREADS={}", library, threads));
  }
  return command;
}

bool is_built_in(const std::string& name) {
  return is_library(name) || name == "tilemul" || name == "tilemul-twin" || name == "tilemul-bf16";
}

// The last of the modules is the peer.
Command python_peer(const std::vector<std::string>& modules, int threads,
                    const std::string& argument = "") {
  const char* python = std::getenv("TILEMUL_PYTHON");  // NOLINT(concurrency-mt-unsafe): never set
  Command command = with_threads(
      {python != nullptr && *python != '\0' ? python : "python3", "-c", kLoader}, threads);
  for (const std::string& module : modules) {
    command.arguments.push_back(&module == &modules.back() ? "__main__" : module);
    command.arguments.emplace_back(embedded_text("peers/" + module + ".py"));
  }
  if (!argument.empty()) command.arguments.push_back(argument);
  return command;
}

std::string installation_of(std::string_view library, const Conditions& conditions) {
  if (library == "ggml")
    return "run `make race-ggml`, or `bench/peers/build_ggml.sh VENV` for your own Python";
  if (library == "numpy") return "run `pip install numpy ml_dtypes threadpoolctl`";
  if (library == "onnxruntime") {
    return fmt::format("run `pip install onnx onnxruntime{}`",
                       conditions.on_webgpu() ? " onnxruntime-ep-webgpu" : "");
  }
  return conditions.on_gpu() ? "install the build of PyTorch for this GPU"
                             : "run `pip install numpy torch`";
}

// JSON replaces the bytes that are not UTF-8.
std::string as_recorded(const std::string& name) {
  return Json::parse(json_quote(name)).text();
}

// PATH or NAME=PATH, of a Python script or a program.
PeerSpec own_peer(const std::string& option, int threads) {
  const std::size_t equals = option.find('=');
  const bool named = equals < option.find('/') && equals > 0;
  const std::string path = named ? option.substr(equals + 1) : option;
  const std::string file = path.substr(path.rfind('/') + 1);
  const bool is_script = file.ends_with(".py");
  if (struct stat status{}; stat(path.c_str(), &status) != 0 || !S_ISREG(status.st_mode)) {
    fail("--peers: there is no file {}", path);
  }
  if (!is_script && access(path.c_str(), X_OK) != 0) {
    fail("--peers: {} is neither a .py file nor executable", path);
  }
  const std::string name =
      as_recorded(named ? option.substr(0, equals) : file.substr(0, file.rfind(".py")));
  if (name.empty() || name.size() > kLongestName || is_built_in(name)) {
    fail("--peers: \"{}\" cannot be the name of {}; give another as NAME={}", name, path, path);
  }
  if (is_script) {
    return {name,
            python_peer({"protocol", "regroup", "torch_peer", "gpu", "tilemul_peer", "run_script"},
                        threads, path),
            path, "python"};
  }
  return {name, with_threads({path.starts_with('/') ? path : "./" + path}, threads), path,
          "native"};
}

}  // namespace

bool is_library(const std::string& name) {
  return name == "numpy" || name == "torch" || name == "torch-f32" || name == "torch-compile" ||
         name == "onnxruntime" || name == "onednn" || name == "ggml";
}

std::vector<PeerSpec> roster(const std::string& executable, const std::vector<std::string>& names,
                             const Conditions& conditions) {
  const int threads = conditions.threads;
  const bool on_gpu = conditions.on_gpu() && !conditions.on_webgpu();
  const Command self{{executable, "peer"}, {}};
  std::vector<PeerSpec> specs{{"tilemul", self, executable}};
  const auto add = [&](const PeerSpec& spec) {
    const auto same_name = [&](const PeerSpec& other) { return other.name == spec.name; };
    const auto found = std::find_if(specs.begin(), specs.end(), same_name);
    if (found == specs.end()) return specs.push_back(spec);
    if (found->source == spec.source) return;
    fail("--peers: {} and {} are both called {}; name one as NAME=PATH", found->source, spec.source,
         spec.name);
  };
  const auto add_library = [&](const char* name, const std::vector<std::string>& modules,
                               const char* option = "") {
    add({name, python_peer(modules, threads, option), "", "python",
         installation_of(name, conditions)});
  };
  for (const std::string& name : names) {
    const std::string word = fold(name);
    if (word == "numpy") {
      add_library("numpy", {"protocol", "regroup", "numpy_peer"});
    } else if (word == "torchcompile") {
      if (!on_gpu) fail("--peers: torch-compile races only on a GPU under cuda or hip");
      add_library("torch-compile", kTorchOnGpu, "--compile");
    } else if (word == "torch" && on_gpu) {
      add_library("torch", kTorchOnGpu);
    } else if (word == "torch") {
      add_library("torch", {"protocol", "regroup", "torch_peer"});
      add_library("torch-f32", {"protocol", "regroup", "torch_peer"}, "--by-way-of-f32");
    } else if (word == "onnxruntime" && conditions.on_webgpu()) {
      add_library("onnxruntime", {"protocol", "onnxruntime_peer", "onnxruntime_webgpu_peer"});
    } else if (word == "onnxruntime") {
      add_library("onnxruntime", {"protocol", "onnxruntime_peer"});
    } else if (word == "onednn") {
      add_library("onednn", {"protocol", "regroup", "torch_peer", "onednn_peer"});
    } else if (word == "ggml") {
      add_library("ggml", {"protocol", "libggml", "ggml_peer"});
    } else if (word == "tilemulbf16") {
      add({"tilemul-bf16", {{executable, "peer", "--dequantize"}, {}}, executable});
    } else if (word == "tilemul") {
      add({"tilemul-twin", self, executable});
    } else if (name.find_first_of("/=") != std::string::npos || name.ends_with(".py")) {
      add(own_peer(name, threads));
    } else {
      fail(
          "--peers: \"{}\" is not numpy, torch, torch-compile, onednn, onnxruntime, ggml, tilemul "
          "or "
          "tilemul-bf16, nor a path such as ./{}",
          name, name);
    }
  }
  return specs;
}

}  // namespace tilemul::bench
