// Small files that were once misread or refused, with the row of `tilemul list --csv` that is
// right.
#include <gmock/gmock.h>

#include "bench/errors.hpp"
#include "bench/files/normalize.hpp"
#include "bench/output/results_table.hpp"
#include "bench/workloads/workload.hpp"

namespace tilemul::bench {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

const std::string kRocblas = "rocblas-bench -f gemm --transposeA N --transposeB N -m 6 -n 4 -k 5 ";
const std::string kMkl =
    "MKL_VERBOSE SGEMM(T,N,6,4,5,0x10,0x20,5,0x30,5,0x40,0x50,6) 1.50us CNR:OFF Dyn:1 FastMM:1 "
    "TID:0  NThr:2\n";
const std::string kOnednn =
    "onednn_verbose,v1,primitive,exec,cpu,matmul,brg_matmul:avx512_core,undef,src:bf16::blocked:ab:"
    ":f0 "
    "wei:bf16::blocked:ba::f0 dst:bf16::blocked:ab::f0,attr-scratchpad:user,,4x5:5x6,0.01\n";

// And then the name and the reason of each entry that is not run.
std::vector<std::string> rows_of(const std::string& text) {
  const Workload workload = parse_workload("file", text);
  std::vector<std::string> rows;
  for (const Case& problem : workload.cases) {
    rows.push_back(joined(outline_of(problem).cells(), ","));
    if (problem.calls != 1) rows.back() += fmt::format(" x{}", problem.calls);
  }
  for (const SkippedEntry& entry : workload.skipped)
    rows.push_back(entry.name + ": " + entry.reason);
  return rows;
}

TEST(ListedRows, RocblasHasTypesOfOneLetter) {
  EXPECT_THAT(rows_of(kRocblas + "-r s"), ElementsAre("f32,1,4,6,5,0,0"));
  EXPECT_THAT(rows_of(kRocblas + "-r h"), ElementsAre("f16,1,4,6,5,0,0"));
  EXPECT_THAT(rows_of(kRocblas + "-r z"),
              ElementsAre(HasSubstr("6x4x5 on line 1: the type \"z\"")));
}

TEST(ListedRows, ALeadingDimensionThatIsTooShortIsRaised) {
  EXPECT_THAT(rows_of(kRocblas + "-r f32_r --lda 5"), ElementsAre("f32,1,4,6,5,0,0"));
  const Case problem = parse_workload("file", kRocblas + "--lda 5 --ldb 1").cases.at(0);
  EXPECT_TRUE(problem.a.strides.empty() && problem.b.strides.empty());
}

TEST(ListedRows, BenchdnnJoinsAnIndentedLineAndAShellDoesNot) {
  EXPECT_THAT(rows_of("--dt=s8,\\\n     bf16\n4x5:5x6\n"),
              ElementsAre("bf16,1,4,6,5,0,0", HasSubstr("\"s8\"")));
  EXPECT_THAT(rows_of("--dt=f16, \\\n  bf16 \\\n  4x5:5x6\n"),
              ElementsAre("f16,1,4,6,5,0,0", "bf16,1,4,6,5,0,0"));
  EXPECT_THAT(rows_of("rocblas-bench -m\\\n  6 -n 4 -k 5"), ElementsAre("f32,1,4,6,5,0,0"));
}

TEST(ListedRows, AnEntryThatCannotRunCostsOnlyItself) {
  EXPECT_THAT(rows_of("--grouped=0:2:2+2 4x5:2x5x6\n--reset 4x5:5x6\n"),
              ElementsAre("f32,1,4,6,5,0,0", "4x5:2x5x6: it has --grouped"));
  EXPECT_THAT(rows_of("M,N,K,lda,grouped_gemm\n4,6,5,1,1\n4,6,5,5,0\n"),
              ElementsAre("f32,1,4,6,5,0,0", HasSubstr("grouped_gemm")));
}

TEST(ListedRows, OnednnsLog) {
  EXPECT_THAT(rows_of(kOnednn), ElementsAre("bf16,1,4,6,5,0,1"));
}

TEST(ListedRows, MklsLog) {
  EXPECT_THAT(rows_of(kMkl), ElementsAre("f32,1,4,6,5,0,1"));
}

TEST(ListedRows, RepeatedCallsAreOneCaseWithTheirCount) {
  std::string log = "{\"loss\": 1}\n" + kOnednn;
  for (int call = 0; call < 150'000; ++call) log += kMkl;
  EXPECT_THAT(rows_of(log + kOnednn),
              ElementsAre("bf16,1,4,6,5,0,1 x2", "f32,1,4,6,5,0,1 x150000"));
  EXPECT_THAT(rows_of(kRocblas + "\n" + kRocblas + "--lda 8\n" + kRocblas),
              ElementsAre("f32,1,4,6,5,0,0 x2", "f32,1,4,6,5,0,0"));
  EXPECT_THAT(rows_of("M,N,K,calls\n4,6,5,3\n4,6,5,4"), ElementsAre("f32,1,4,6,5,0,0 x7"));
}

TEST(ListedRows, DeepBenchsFlagsAreRead) {
  EXPECT_THAT(rows_of("m,n,k,a_t,b_t\n4,6,5,true,false\n4,6,5,0,1\n"),
              ElementsAre("f32,1,4,6,5,1,0", "f32,1,4,6,5,0,1"));
}

TEST(ListedRows, EachReasonHasOneLineWithItsCount) {
  std::string text = "M,N,K,dtype\n1,1,1,f64\n";
  for (int m = 1; m <= 2029; ++m) text += fmt::format("{},6,5,f8\n", m);
  EXPECT_EQ(skipped_lines(parse_workload("file", text)),
            "file: 2030 of its entries cannot be run:\n"
            "      1  the type \"f64\" is not f32, f16 or bf16: 1x1x1 on line 2\n"
            "   2029  the type \"f8\" is not f32, f16 or bf16: 1x6x5 on line 3, 2x6x5 on line 4, "
            "3x6x5 on line 5, ...\n");
}

TEST(ListedRows, AQuoteInsideACellSwallowsNoRow) {
  const Workload workload = parse_workload(
      "file", "name,M,N,K\n\"big\" one,1,2,3\n5\" wide,4,5,6\n\"a,\n\"\"b\",7,8,9\n");
  EXPECT_THAT(workload.cases, ElementsAre(testing::Field(&Case::name, "\"big\" one"),
                                          testing::Field(&Case::name, "5\" wide"),
                                          testing::Field(&Case::name, "a,\n\"b")));
}

TEST(ListedRows, TheTableShowsWhatANameDoesNot) {
  const Workload workload = parse_workload("file", "name,M,N,K\nup,4,6,5\nup,4,6,5\n");
  const ResultsTable table(workload, false);
  EXPECT_THAT(table.header(), HasSubstr("case  type and shape"));
  EXPECT_THAT(table.rows({workload.cases[0], {{"tilemul", Status::no_memory, "", "", 0, {}}}}),
              testing::StartsWith("up    f32-4x6x5, 2 calls  too big"));
}

}  // namespace
}  // namespace tilemul::bench
