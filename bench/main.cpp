// The command line. This is the only file that includes the option parser.
#include <fmt/core.h>
#include <CLI/CLI.hpp>

#include <cstdio>
#include <exception>

#include "bench/commands/commands.hpp"
#include "bench/files/normalize.hpp"
#include "bench/output/text.hpp"
#include "bench/race/tilemul_peer.hpp"

namespace tilemul::bench {
namespace {

// An unset variable in a script would otherwise mean that nothing is saved.
std::string refuse_empty(const std::string& path) {
  return path.empty() ? "the path is empty" : "";
}

void add_defaults(CLI::App& command, ListDefaults& defaults) {
  command
      .add_option("--dtype", defaults.dtype,
                  "For shapes without a type: " + joined(type_names(), ", ") + " (default: f32)")
      ->type_name("T");
  command.add_flag("--trans-b", defaults.trans_b,
                   "For shapes without a layout: B is [N, K], like a linear layer's weights");
}

CLI::App* add_bench(CLI::App& app, BenchOptions& options) {
  CLI::App* bench = app.add_subcommand("bench", "Check and time suites, files or shapes");
  bench
      ->add_option("source", options.sources,
                   "fused (the default), models, matvec, attention, mxfp4, decode, gguf, or a file")
      ->type_name("SUITE|FILE");
  bench->add_option("--shape", options.shapes, "Multiply [M, K] by [K, N]; may be repeated")
      ->type_name("MxNxK")
      ->allow_extra_args(false);
  add_defaults(*bench, options.defaults);
  bench
      ->add_option("--quantize-a", options.quantize_a,
                   "With quantised weights: none, int8, mxfp4 or auto, which bf16 takes too")
      ->type_name("MODE");
  bench->add_option("--layout", options.layout, "Of MXFP4 weights: standard, aiter, gguf or nvidia")
      ->type_name("NAME");
  bench->add_flag("--cold", options.cold, "Make B come from memory, and on a GPU every operand");
  bench->add_option("--device", options.device, "cpu (the default), cuda:N, hip:N or webgpu")
      ->type_name("D");
  bench
      ->add_option("--peers", options.peers,
                   "Race any of numpy, torch, torch-compile, onednn, onnxruntime, ggml, "
                   "tilemul and tilemul-bf16, or your own kernel as [NAME=]PATH")
      ->type_name("P,...")
      ->delimiter(',')
      ->allow_extra_args(false);
  bench->add_option("--filter", options.filter,
                    "Run only the cases with this in their name or tag");
  CLI::Option* packed =
      bench->add_flag("--packed", options.packed, "Let each contender prepare B once, untimed");
  bench->add_option("--threads", options.threads, "For every contender (default: as in `info`)")
      ->type_name("N")
      ->check(CLI::Range(1, 1024).description(""));
  bench->add_option("--rounds", options.rounds, "Timed turns for each case (default: 8 to 24)")
      ->type_name("N")
      ->check(CLI::Range(1, 10000).description(""));
  bench
      ->add_option("--patience", options.patience,
                   "What a peer's call may take beyond 10 times the fastest (default: 0.1)")
      ->type_name("SECONDS")
      ->check(CLI::Range(0.0, 1e6).description(""));
  CLI::Option* out =
      bench->add_option("--out", options.out, "Save each case as KernelIndex records, and a CSV")
          ->type_name("DIR")
          ->check(refuse_empty);
  CLI::Option* resume =
      bench->add_flag("--resume", options.resume, "Keep the cases that DIR has, and run the others")
          ->needs(out);
  bench->add_flag("--overwrite", options.overwrite, "Replace the results that DIR has")
      ->needs(out)
      ->excludes(resume);
  bench
      ->add_flag("--plans", options.plans,
                 "On a GPU, also time other kernels and splits, for `fit`")
      ->needs(out)
      ->excludes(packed);
  bench->footer("The other libraries run in $TILEMUL_PYTHON, or else in python3.");
  return bench;
}

CLI::App* add_sweep(CLI::App& app, SweepOptions& options) {
  CLI::App* sweep =
      app.add_subcommand("sweep", "Find products that take longer than larger or unpacked ones");
  const auto add_list = [&](const char* name, std::vector<std::string>& list, const char* help) {
    sweep->add_option(name, list, help)->type_name("NAME,...")->delimiter(',');
  };
  add_list("--dtype", options.filter.types,
           "Any of f32, f16, bf16 and, for packing, the quantised formats (default: all)");
  add_list("--layout", options.filter.arrangements,
           "Any of kn, nk, packed and trans-a (default: all)");
  add_list("--axis", options.filter.axes, "Any of M, N, K and packing (default: all)");
  sweep->add_option("--threads", options.threads, "The thread count (default: as in `info`)")
      ->type_name("N")
      ->check(CLI::Range(1, 1024).description(""));
  sweep->add_option("--plot", options.plot, "Write an SVG plot")->type_name("FILE");
  return sweep;
}

CLI::App* add_compare(CLI::App& app, CompareOptions& options) {
  CLI::App* compare = app.add_subcommand("compare", "Flag the changes between two sets of records");
  compare
      ->add_option("OLD", options.before, "A folder of `bench --out`, or any KernelIndex records")
      ->type_name("PATH")
      ->required();
  compare->add_option("NEW", options.after, "The same, to be held against OLD")
      ->type_name("PATH")
      ->required();
  compare
      ->add_option("--threshold", options.threshold, "The least change that counts (default: 10)")
      ->type_name("PERCENT")
      ->check(CLI::Range(0.0, 1000.0).description(""));
  compare->add_flag("--all", options.all, "Also list the cases that have not changed");
  compare->footer("The exit status is 1 if anything regressed.");
  return compare;
}

CLI::App* add_report(CLI::App& app, ReportOptions& options) {
  CLI::App* report = app.add_subcommand("report", "Write one HTML page of the results in a folder");
  report->add_option("DIR", options.folder, "A folder of `bench --out`")
      ->type_name("PATH")
      ->required();
  report->add_option("--out", options.page, "The page (default: DIR/report.html)")
      ->type_name("FILE");
  report->add_option("--chart", options.chart, "Also write its first chart, as SVG")
      ->type_name("FILE");
  return report;
}

int run(int argc, char** argv) {
  CLI::App app("Checks and times tilemul's matrix multiplication, and races it.", "tilemul");
  app.set_version_flag("--version", "tilemul " + version());
  app.require_subcommand(0, 1);

  BenchOptions options;
  const CLI::App* bench = add_bench(app, options);

  SweepOptions sweep_options;
  const CLI::App* sweep = add_sweep(app, sweep_options);

  CompareOptions compare_options;
  const CLI::App* compare = add_compare(app, compare_options);

  ReportOptions report_options;
  const CLI::App* report = add_report(app, report_options);

  std::string source;
  ListDefaults defaults;
  bool csv = false;
  CLI::App* list = app.add_subcommand("list", "Show the entries of a suite or file as understood");
  list->add_option("source", source, "A built-in suite or a file")
      ->type_name("SUITE|FILE")
      ->required();
  list->add_flag("--csv", csv, "Print CSV");
  add_defaults(*list, defaults);

  CLI::App* fit = app.add_subcommand("fit", "Fit the costs of the GPU's planner to measured times");
  fit->add_option("DIR", source, "A folder of `bench --plans`")->type_name("PATH")->required();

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
  if (compare->parsed()) return run_compare(compare_options);
  if (report->parsed()) return run_report(report_options);
  if (list->parsed()) return run_list(source, defaults, csv);
  if (fit->parsed()) return run_fit(source);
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
