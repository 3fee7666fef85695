// The command line. This is the only file that includes the option parser.
#include <fmt/core.h>
#include <CLI/CLI.hpp>

#include <cstdio>
#include <exception>

#include "bench/commands/commands.hpp"
#include "bench/output/text.hpp"
#include "bench/race/tilemul_peer.hpp"

namespace tilemul::bench {
namespace {

CLI::App* add_bench(CLI::App& app, BenchOptions& options) {
  CLI::App* bench = app.add_subcommand("bench", "Check and time suites, files or shapes");
  bench
      ->add_option("source", options.sources,
                   "fused (the default), models, matvec, attention, mxfp4, decode, or a file")
      ->type_name("SUITE|FILE");
  CLI::Option* shape =
      bench->add_option("--shape", options.shapes, "Multiply [M, K] by [K, N]; may be repeated")
          ->type_name("MxNxK")
          ->allow_extra_args(false);
  bench->add_option("--dtype", options.dtype, "f32 (the default), f16, bf16 or mxfp4")
      ->type_name("T")
      ->needs(shape);
  bench->add_flag("--trans-b", options.trans_b, "Store B as [N, K], like a linear layer's weights")
      ->needs(shape);
  bench->add_option("--quantize-a", options.quantize_a, "With MXFP4 weights: none, int8 or mxfp4")
      ->type_name("MODE");
  bench->add_option("--layout", options.layout, "Of MXFP4 weights: standard, aiter, gguf or nvidia")
      ->type_name("NAME");
  bench->add_flag("--cold", options.cold, "Rotate B through copies, so that it comes from memory");
  bench->add_option("--device", options.device, "Where to run (default: cpu)")->type_name("D");
  bench
      ->add_option("--peers", options.peers,
                   "Race any of numpy, torch, onnxruntime, ggml, tilemul and tilemul-bf16")
      ->type_name("P,...")
      ->delimiter(',')
      ->allow_extra_args(false);
  bench->add_option("--filter", options.filter,
                    "Run only the cases with this in their name or tag");
  bench->add_flag("--packed", options.packed, "Let each contender prepare B once, untimed");
  bench->add_option("--threads", options.threads, "For every contender (default: as in `info`)")
      ->type_name("N")
      ->check(CLI::Range(1, 1024).description(""));
  bench->add_option("--rounds", options.rounds, "Timed turns for each case (default: 8 to 24)")
      ->type_name("N")
      ->check(CLI::Range(1, 10000).description(""));
  bench->footer("The other libraries run in $TILEMUL_PYTHON, or else in python3.");
  return bench;
}

CLI::App* add_sweep(CLI::App& app, SweepOptions& options) {
  CLI::App* sweep = app.add_subcommand("sweep", "Find products that take longer than larger ones");
  const auto add_list = [&](const char* name, std::vector<std::string>& list, const char* help) {
    sweep->add_option(name, list, help)->type_name("NAME,...")->delimiter(',');
  };
  add_list("--dtype", options.filter.types, "Any of f32, f16 and bf16 (default: all)");
  add_list("--layout", options.filter.arrangements,
           "Any of kn, nk, packed and trans-a (default: all)");
  add_list("--axis", options.filter.axes, "Any of M, N and K (default: all)");
  sweep->add_option("--threads", options.threads, "The thread count (default: as in `info`)")
      ->type_name("N")
      ->check(CLI::Range(1, 1024).description(""));
  sweep->add_option("--plot", options.plot, "Write an SVG plot")->type_name("FILE");
  return sweep;
}

int run(int argc, char** argv) {
  CLI::App app("Checks and times tilemul's matrix multiplication, and races it.", "tilemul");
  app.set_version_flag("--version", "tilemul " + version());
  app.require_subcommand(0, 1);

  BenchOptions options;
  const CLI::App* bench = add_bench(app, options);

  SweepOptions sweep_options;
  const CLI::App* sweep = add_sweep(app, sweep_options);

  std::string source;
  bool csv = false;
  CLI::App* list = app.add_subcommand("list", "Show the entries of a suite or file as understood");
  list->add_option("source", source, "A built-in suite or a file")
      ->type_name("SUITE|FILE")
      ->required();
  list->add_flag("--csv", csv, "Print CSV");

  const CLI::App* info = app.add_subcommand("info", "Show this machine as tilemul sees it");

  std::string device = "cpu";
  CLI::App* selftest = app.add_subcommand("selftest", "Check every kernel that can run here");
  selftest->add_option("--device", device, "What to test (default: cpu)")->type_name("D");

  // Hidden: `bench` starts it, to speak the peer protocol.
  CLI::App* peer = app.add_subcommand("peer")->group("");
  bool dequantize = false;
  peer->add_flag("--dequantize", dequantize);

  try {
    app.parse(argc, argv);
  } catch (const CLI::ParseError& error) {
    return app.exit(error) == 0 ? 0 : kExitBadInput;
  }
  if (bench->parsed()) return run_bench(options);
  if (sweep->parsed()) return run_sweep(sweep_options);
  if (list->parsed()) return run_list(source, csv);
  if (info->parsed()) return run_info();
  if (selftest->parsed()) return run_selftest(device);
  if (peer->parsed()) {
    TilemulPeer contender(dequantize ? Weights::dequantized : Weights::as_given);
    serve([&](const std::string& request) { return contender.answer(request); });
    return 0;
  }
  fmt::print(stderr, "{}", app.help());
  return kExitBadInput;
}

}  // namespace
}  // namespace tilemul::bench

int main(int argc, char** argv) {
  namespace bench = tilemul::bench;
  try {
    const int status = bench::run(argc, argv);
    if (std::fflush(stdout) == 0 && std::ferror(stdout) == 0) return status;
    std::fputs("tilemul: cannot write the output\n", stderr);
    return bench::kExitFailed;
  } catch (const std::exception& error) {
    std::fprintf(stderr, "tilemul: %s\n", bench::printable(error.what()).c_str());
    return bench::kExitBadInput;
  }
}
