// The built command, run as a user runs it.
#include <fmt/core.h>
#include <gmock/gmock.h>
#include <sys/wait.h>

#include "api/support.hpp"
#include "bench/workloads/weight_formats.hpp"
#include "command_path.hpp"
#include "scratch_folder.hpp"

namespace tilemul::bench {
namespace {

using testing::AllOf;
using testing::ContainsRegex;
using testing::HasSubstr;
using testing::Not;

// Cases with the ranks, flags and types that a peer has to map onto its own calls.
std::string awkward_cases() {
  const std::vector<std::array<std::string, 3>> shapes{
      {"[5, 9]", "[9, 7]", R"("alpha": -0.5)"},
      {"[9, 5]", "[7, 9]", R"("transA": 1, "transB": 1, "alpha": 3)"},
      {"[9]", "[9, 70]", R"("alpha": 2)"},
      {"[3, 5, 9]", "[9]", ""},
      {"[9]", "[9]", R"("alpha": 2)"},
      {"[2, 3, 5, 9]", "[9, 7]", ""},
      {"[2, 3, 5, 9]", "[3, 7, 9]", R"("transB": 1)"},
      {"[5, 2, 3, 9]", "[9, 2, 3, 7]", R"("transBatchA": 1, "transBatchB": 1)"},
      {"[5, 0]", "[0, 7]", ""},
      {"[0, 9]", "[9, 7]", ""}};
  std::string cases;
  for (const char* type : {"f32", "f16", "bf16"}) {
    for (const auto& [a, b, attrs] : shapes) {
      cases += fmt::format(R"({{"attrs": {{{1}}}, "inputs": {{"A": {{"dtype": "{0}", "shape": {2}}},
                                "B": {{"dtype": "{0}", "shape": {3}}}}}}},)",
                           type, attrs, a, b);
    }
  }
  return "{\"cases\": [" + cases + "]}";
}

// The longest is long enough for the peers to try it in spans.
std::string strided_cases() {
  std::string cases;
  for (const char* product : {"scores", "values"}) {
    for (const char* order : {"heads_first", "positions_first"}) {
      for (const char* rest : {R"("dtype": "f16", "kv_heads": 3, "group": 2, "length": 9999,
                                  "capacity": 10007)",
                               R"("dtype": "bf16", "kv_heads": 2, "group": 1, "length": 1)",
                               R"("dtype": "f32", "kv_heads": 1, "group": 5, "length": 11)"}) {
        cases += fmt::format(R"({{"product": "{}", "order": "{}", {}}},)", product, order, rest);
      }
    }
  }
  return R"({"defaults": {"head_size": 9, "capacity": 11}, "attention": [)" + cases + "]}";
}

// Both leave padding among the shuffled scales.
constexpr const char* kMxfp4Shapes = "--dtype mxfp4 --shape 1x48x64 --shape 13x144x320 --rounds 1";

// A layer of each of these sizes in every format.
std::string layers_of_all_formats(std::initializer_list<const char*> sizes) {
  std::string text = "dtype,M,N,K\n";
  for (const WeightFormat& format : weight_formats()) {
    for (const char* size : sizes) text += fmt::format("{},{}\n", format.name, size);
  }
  return text;
}

class CommandLine : public testing::Test {
 protected:
  static int shell(const std::string& line) {
    const int status = std::system(line.c_str());
    return WIFEXITED(status) ? WEXITSTATUS(status) : -1;
  }

  // Returns the exit status.
  int tilemul(const std::string& arguments, const std::string& environment = "") {
    return shell(fmt::format("cd '{}' && {} '{}' {} >out 2>err", folder_.path(), environment,
                             command_path(), arguments));
  }
  std::string out() const { return folder_.read("out"); }
  std::string err() const { return folder_.read("err"); }

  ScratchFolder folder_;
};

TEST_F(CommandLine, ListPrintsTheDocumentedColumnsAndNamesWhatItSkips) {
  folder_.write("list.txt", R"([
    {"name": "=a,b", "problem": {"M": 2, "N": 3, "K": 5, "transpose": "NT", "dtype": "half"}},
    {"name": "blur", "kernelType": "conv", "problem": {}}])");
  EXPECT_EQ(tilemul("list list.txt --csv"), 0);
  EXPECT_EQ(out(), "name,dtype,batch,m,n,k,trans_a,trans_b\n\"'=a,b\",f16,1,2,3,5,0,1\n");
  EXPECT_THAT(err(), AllOf(HasSubstr("1 of its entries"), HasSubstr("is not gemm: blur")));

  EXPECT_EQ(tilemul("list fused"), 0);
  EXPECT_THAT(out(), ContainsRegex("f16-scores-2x8x512x512x64 +f16 +16 +512 +512 +64 +0 +1\n"));
  EXPECT_EQ(tilemul("list mxfp4 --csv"), 0);
  EXPECT_THAT(out(), HasSubstr("benchmark-4x2880x512,mxfp4,1,4,2880,512,0,1\n"));
}

TEST_F(CommandLine, BenchRunsAwkwardCasesPackedOrNot) {
  folder_.write("cases.txt", awkward_cases());
  for (const std::string option : {"", " --packed"}) {
    EXPECT_EQ(tilemul("bench cases.txt --rounds 1" + option), 0) << out() << err();
    EXPECT_THAT(out(), AllOf(HasSubstr("30 of 30 cases correct"), Not(HasSubstr("nan"))));
    EXPECT_THAT(err(), HasSubstr("[30/30] entry 30"));
  }
}

TEST_F(CommandLine, BenchRunsStridedCachesPackedOrNot) {
  folder_.write("cases.txt", strided_cases());
  for (const std::string option : {"", " --packed"}) {
    EXPECT_EQ(tilemul("bench cases.txt --rounds 1" + option), 0) << out() << err();
    EXPECT_THAT(out(), HasSubstr("12 of 12 cases correct"));
  }
}

TEST_F(CommandLine, BenchRunsMxfp4InEveryModeAndLayout) {
  for (const char* mode : {"none", "int8", "mxfp4"}) {
    for (const char* layout : {"standard", "aiter", "gguf", "nvidia"}) {
      for (const char* packed : {"", "--packed"}) {
        EXPECT_EQ(
            tilemul(fmt::format("bench {} --quantize-a {} --layout {} {} --peers tilemul-bf16",
                                kMxfp4Shapes, mode, layout, packed)),
            0)
            << out() << err();
        EXPECT_THAT(out(),
                    AllOf(HasSubstr(fmt::format("{} layout, with quantize_a = {}", layout, mode)),
                          ContainsRegex("against tilemul-bf16: faster in . of 2 cases\n")));
      }
    }
  }
}

TEST_F(CommandLine, BenchRunsEveryFormatInEveryMode) {
  folder_.write("layers.csv", layers_of_all_formats({"37,35,512"}));
  const std::size_t count = weight_formats().size();
  for (const char* options : {"none --peers tilemul-bf16", "int8", "auto --packed"}) {
    EXPECT_EQ(tilemul(fmt::format("bench layers.csv --rounds 1 --quantize-a {}", options)), 0);
    EXPECT_THAT(out(), AllOf(HasSubstr(fmt::format("{0} of {0} cases correct", count)),
                             Not(HasSubstr("WRONG")), Not(HasSubstr("failed"))));
  }
}

TEST_F(CommandLine, BenchLetsAutoRoundAForBf16Weights) {
  folder_.write("layers.csv", "a_type,b_type,tB,M,N,K\nf32,bf16,T,70,64,300\nf32,f16,T,3,5,7\n");
  EXPECT_EQ(tilemul("bench layers.csv --rounds 1 --packed --quantize-a auto"), 0) << out() << err();
  EXPECT_THAT(out(), AllOf(HasSubstr("bf16 weights, with quantize_a = auto"),
                           HasSubstr("2 of 2 cases correct")));
}

TEST_F(CommandLine, BenchRunsTheMxfp4Suites) {
  EXPECT_EQ(tilemul("bench mxfp4 --filter 4x2880x512 --rounds 1"), 0) << out() << err();
  EXPECT_THAT(out(), HasSubstr("aiter layout, with quantize_a = mxfp4"));
  EXPECT_EQ(tilemul("bench decode --filter mxfp4-1x2880x2880 --rounds 1"), 0) << out() << err();
  EXPECT_THAT(out(),
              AllOf(HasSubstr("comes from memory"), HasSubstr("share of the read bandwidth")));
}

TEST_F(CommandLine, BenchRacesItself) {
  EXPECT_EQ(tilemul("bench --peers tilemul fused --filter 8x4x512x64 --threads 1 --rounds 6"), 0);
  EXPECT_THAT(out(), AllOf(HasSubstr(", 1 thread,"), HasSubstr("fused: 1 of 1 case correct"),
                           ContainsRegex("[0-9.]+ .[0-9.]+, [0-9.]+. +against tilemul-twin")));
}

TEST_F(CommandLine, BenchGoesOnPastACaseThatIsTooBigAndAPeerThatIsMissing) {
  EXPECT_EQ(tilemul("bench --shape 9000000x9000000x1 --shape 3x4x5 --peers numpy --rounds 1",
                    "TILEMUL_PYTHON=/no/such/python"),
            0);
  EXPECT_THAT(out(), AllOf(HasSubstr("numpy missing: cannot run /no/such/python"),
                           HasSubstr("To supply it, run `pip install numpy"),
                           HasSubstr("too big: needs 324000 GB"),
                           HasSubstr("1 of 2 cases correct, 1 too big")));
  EXPECT_EQ(tilemul("bench --shape 9000000x9000000x1"), 1);
}

TEST_F(CommandLine, MistakesAreNamedBeforeAnythingRuns) {
  for (const auto& [arguments, cause] : std::vector<std::pair<std::string, std::string>>{
           {"bench fused fuzed", "fuzed: no such file or suite (the suites are fused,"},
           {"bench .", ".: Is a directory"},
           {"bench --shape 2x3", "expected MxNxK"},
           {"bench --shape 2x3x4 --dtype f8", "\"f8\" is not one of f32, f16, bf16, mxfp4, q8_0"},
           {"bench --shape 2x3x64 --dtype Q4_K", "Q4_K needs K to be a multiple of 256"},
           {"bench gguf --quantize-a mxfp4", "needs MXFP4 weights, but they are Q8_0"},
           {"bench gguf --layout aiter", "--layout: no case has MXFP4 weights"},
           {"bench --shape 2x3x4 --quantize-a auto", "no case has quantised or bf16 weights"},
           {"bench --shape 2x3x48 --dtype mxfp4", "a multiple of 32, but it is 48"},
           {"bench --shape 2x3x64 --dtype mxfp4 --layout aiter", "they are 3 and 64"},
           {"bench mxfp4 --layout ggml", "\"ggml\" is not standard, aiter, gguf or nvidia"},
           {"bench mxfp4 --quantize-a q8_0", "\"q8_0\" is not none, int8, mxfp4 or auto"},
           {"bench fused --quantize-a int8", "--quantize-a: no case has quantised weights"},
           {"bench --shape 2x3x4 --cold", "B needs 256 KiB"},
           {"bench --dtype f16", "--shape"},
           {"bench --filter nothing", "no case has \"nothing\""},
           {"bench --peers numpy,jax", "\"jax\" is not numpy"},
           {"bench --threads 0", "--threads"},
           {"bench --device abacus", "abacus"},
           {"sweep --dtype f32,f8", "--dtype: \"f8\" is not one of f32, f16, bf16"},
           {"sweep --layout nt", "\"nt\" is not one of kn, nk, packed, trans-a"},
           {"sweep --axis batch", "\"batch\" is not one of M, N, K"},
           {"sweep --dtype mxfp4 --axis M", "leave nothing to time"},
           {"sweep --axis packing --plot a.svg", "--plot: the axis packing has no plot"},
           {"sweep --plot absent/plot.svg", "--plot: absent/plot.svg: No such file"},
           {"selftest --device abacus", "abacus"},
           {"list", "source"},
           {"", "Usage"}}) {
    EXPECT_EQ(tilemul(arguments), 2) << arguments;
    EXPECT_THAT(err(), HasSubstr(cause));
    EXPECT_EQ(out(), "");
  }
}

TEST_F(CommandLine, SelftestPassesEveryKernel) {
  EXPECT_EQ(tilemul("selftest"), 0) << out();
  for (const support::KernelInfo& kernel : support::kernels()) {
    EXPECT_THAT(out(), HasSubstr(kernel.name + ": ok\n"));
  }
}

TEST_F(CommandLine, InfoFollowsTheEnvironment) {
  EXPECT_EQ(tilemul("info", "TILEMUL_ISA=portable TILEMUL_NUM_THREADS=3"), 0);
  EXPECT_THAT(out(), AllOf(ContainsRegex("instruction set +portable"),
                           ContainsRegex("threads +3\n"), HasSubstr(support::cpu_info().model)));
}

class PythonPeers : public CommandLine {
 protected:
  void SetUp() override {
    // Importing them would take seconds.
    if (shell(R"("${TILEMUL_PYTHON:-python3}" -c 'import importlib.util, sys; )"
              R"(sys.exit(not all(map(importlib.util.find_spec, sys.argv[1:])))' )"
              "ml_dtypes onnx onnxruntime threadpoolctl torch 2>/dev/null") != 0) {
      GTEST_SKIP() << "set TILEMUL_PYTHON to a Python with bench/peers/requirements.txt";
    }
  }
};

TEST_F(PythonPeers, ComputeAwkwardCasesPackedOrNot) {
  folder_.write("cases.txt", awkward_cases());
  folder_.write("torch/__init__.py", "raise SystemExit('the working folder was imported')");
  for (const std::string option : {"", " --packed"}) {
    EXPECT_EQ(tilemul("bench cases.txt --rounds 1 --peers numpy,torch,onnxruntime" + option), 0);
    EXPECT_THAT(out(), AllOf(ContainsRegex("against numpy: faster in [0-9]+ of 30 cases\n"),
                             ContainsRegex("against torch: faster in [0-9]+ of 30 cases\n"),
                             ContainsRegex("against torch-f32: .* of 20 cases, 10 not run\n"),
                             ContainsRegex("against onnxruntime: faster in [0-9]+ of 30 cases\n")));
  }
}

TEST_F(PythonPeers, OnednnComputesPackedLinearLayersAndDeclinesTheRest) {
  folder_.write("cases.txt", awkward_cases());
  EXPECT_EQ(tilemul("bench cases.txt --rounds 1 --packed --peers onednn"), 0);
  EXPECT_THAT(out(), AllOf(HasSubstr("it takes only linear layers"), Not(HasSubstr("WRONG")),
                           Not(HasSubstr("failed")), Not(HasSubstr("crashed"))));
  const std::string layer = "bench --shape 3x250x300 --dtype f32 --rounds 2 --peers onednn";
  EXPECT_EQ(tilemul(layer + " --packed --cold"), 0);
  EXPECT_THAT(out(), ContainsRegex("against onednn: faster in . of 1 case"));
  EXPECT_EQ(tilemul(layer), 0);
  EXPECT_THAT(out(), HasSubstr("only with --packed"));
}

TEST_F(PythonPeers, ComputeOrDeclineStridedCaches) {
  folder_.write("cases.txt", strided_cases());
  for (const std::string option : {"", " --packed"}) {
    EXPECT_EQ(tilemul("bench cases.txt --rounds 1 --peers numpy,torch,onnxruntime" + option), 0);
    EXPECT_THAT(out(), AllOf(ContainsRegex("against numpy: faster in [0-9]+ of 12 cases\n"),
                             ContainsRegex("against torch: .* of 4 cases, 8 not run\n"),
                             ContainsRegex("against torch-f32: .* of 8 cases, 4 not run\n"),
                             HasSubstr("onnxruntime finished no case, 12 not run\n")));
  }
}

TEST_F(PythonPeers, RotateColdWeightsAndDeclineMxfp4) {
  for (const std::string option : {"", " --packed"}) {
    EXPECT_EQ(
        tilemul("bench decode --filter 1x4096x4096 --rounds 1 --peers numpy,torch,onnxruntime" +
                option),
        0);
    EXPECT_THAT(out(), AllOf(HasSubstr("not run: it has no MXFP4"), Not(HasSubstr("WRONG")),
                             Not(HasSubstr("failed")), Not(HasSubstr("crashed"))));
  }
}

class GgmlPeer : public CommandLine {
 protected:
  void SetUp() override {
    ASSERT_EQ(tilemul("bench --shape 1x1x1 --rounds 1 --peers ggml"), 0);
    if (out().find("ggml missing: ") != std::string::npos) {
      GTEST_SKIP() << "set TILEMUL_PYTHON to a Python that bench/peers/build_ggml.sh has served";
    }
  }
};

TEST_F(GgmlPeer, RepacksEveryLayout) {
  for (const char* layout : {"standard", "aiter", "gguf", "nvidia"}) {
    EXPECT_EQ(tilemul(fmt::format("bench {} --layout {} --peers ggml", kMxfp4Shapes, layout)), 0);
    EXPECT_THAT(out(), AllOf(HasSubstr("mul_mat, CPU_REPACK"),
                             ContainsRegex("against ggml: faster in . of 2 cases\n")));
  }
}

TEST_F(GgmlPeer, KeepsWhatItCannotRepackInThePlainBuffer) {
  EXPECT_EQ(tilemul("bench --shape 1x7x32 --dtype mxfp4 --rounds 1 --peers ggml"), 0);
  EXPECT_THAT(out(), AllOf(HasSubstr("mul_mat, CPU\n"), HasSubstr("against ggml")));
}

// It has other kernels for one row, and other ways to round A.
TEST_F(GgmlPeer, PassesTheCheckInEveryFormat) {
  folder_.write("layers.csv", layers_of_all_formats({"1,64,512", "37,64,1024"}));
  EXPECT_EQ(tilemul("bench layers.csv --quantize-a int8 --rounds 1 --patience 60 --peers ggml"), 0);
  EXPECT_THAT(out(), ContainsRegex(fmt::format("against ggml: faster in [0-9]+ of {} cases\n",
                                               2 * weight_formats().size())));
  EXPECT_THAT(out(), ContainsRegex("\n  q4_k +[0-9.]+ +over ggml in 2 cases\n"));
}

TEST_F(GgmlPeer, RunsColdWeightsOfBothTypesAndDeclinesOtherProducts) {
  folder_.write("cases.txt", awkward_cases());
  for (const std::string option : {"", " --packed"}) {
    EXPECT_EQ(tilemul("bench decode --rounds 1 --peers ggml --filter 2x2880x2880" + option), 0);
    EXPECT_THAT(out(), ContainsRegex("against ggml: faster in . of 2 cases\n"));
    EXPECT_EQ(tilemul("bench cases.txt --rounds 1 --peers ggml" + option), 0);
    EXPECT_THAT(out(), HasSubstr("ggml finished no case, 30 not run\n"));
  }
}

}  // namespace
}  // namespace tilemul::bench
