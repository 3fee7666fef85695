// The built command, run as a user runs it.
#include <fmt/core.h>
#include <gmock/gmock.h>
#include <sys/wait.h>

#include "api/support.hpp"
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

class CommandLine : public testing::Test {
 protected:
  static int shell(const std::string& line) {
    const int status = std::system(line.c_str());
    return WIFEXITED(status) ? WEXITSTATUS(status) : -1;
  }

  // Returns the exit status.
  int tilemul(const std::string& arguments, const std::string& environment = "") {
    return shell(fmt::format("cd '{}' && {} '{}' {} >out 2>err", folder_.path(), environment,
                             TILEMUL_COMMAND, arguments));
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
  EXPECT_THAT(err(), AllOf(HasSubstr("1 of its entries"), HasSubstr("blur: the kernel type")));

  EXPECT_EQ(tilemul("list fused"), 0);
  EXPECT_THAT(out(), ContainsRegex("f16-scores-2x8x512x512x64 +f16 +16 +512 +512 +64 +0 +1\n"));
}

TEST_F(CommandLine, BenchRunsAwkwardCasesPackedOrNot) {
  folder_.write("cases.txt", awkward_cases());
  for (const std::string option : {"", " --packed"}) {
    EXPECT_EQ(tilemul("bench cases.txt --rounds 1" + option), 0) << out() << err();
    EXPECT_THAT(out(), AllOf(HasSubstr("30 of 30 cases correct"), Not(HasSubstr("nan"))));
    EXPECT_THAT(err(), HasSubstr("[30/30] entry 30"));
  }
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
                           HasSubstr("too big: needs 324000 GB"),
                           HasSubstr("1 of 2 cases correct, 1 too big")));
  EXPECT_EQ(tilemul("bench --shape 9000000x9000000x1"), 1);
}

TEST_F(CommandLine, MistakesAreNamedBeforeAnythingRuns) {
  for (const auto& [arguments, cause] : std::vector<std::pair<std::string, std::string>>{
           {"bench fused fuzed", "fuzed: no such file or suite (the suites are fused,"},
           {"bench .", ".: Is a directory"},
           {"bench --shape 2x3", "expected MxNxK"},
           {"bench --shape 2x3x4 --dtype f8", "\"f8\" is not f32, f16 or bf16"},
           {"bench --dtype f16", "--shape"},
           {"bench --filter nothing", "no case has \"nothing\""},
           {"bench --peers numpy,jax", "\"jax\" is not numpy"},
           {"bench --threads 0", "--threads"},
           {"bench --device abacus", "abacus"},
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
    if (shell(
            R"("${TILEMUL_PYTHON:-python3}" -c 'import ml_dtypes, onnx, onnxruntime, threadpoolctl, torch' 2>/dev/null)") !=
        0) {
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

}  // namespace
}  // namespace tilemul::bench
