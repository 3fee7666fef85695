#include <gmock/gmock.h>

#include <map>
#include <random>

#include "bench/errors.hpp"
#include "bench/files/disk.hpp"
#include "bench/files/normalize.hpp"
#include "bench/workloads/workload.hpp"
#include "tests/bench/fuzz_readers.hpp"
#include "tests/bench/scratch_folder.hpp"

namespace tilemul::bench {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using Lines = std::vector<std::string>;

// "f16[3, 5]T/[8, 1]": as stored, with its flag and any strides.
std::string describe(const Input& input) {
  return name_of(input.type) + to_string(input.shape) + (input.trans ? "T" : "") +
         (input.strides.empty() ? "" : "/" + to_string(input.strides));
}

Lines problems_of(const std::string& text, const std::string& path = "f") {
  const Workload workload = parse_workload(path, text);
  Lines lines;
  for (const Case& one : workload.cases) {
    std::string line = one.alpha == 1 ? "" : fmt::format("{:g} ", one.alpha);
    line += fmt::format("{} {} {}", describe(one.a), describe(one.b), name_of(one.y.type));
    if (one.bias) line += fmt::format(" +{:g} {}", one.beta, describe(*one.bias));
    if (one.activation != Activation::none) line += fmt::format(" {}", name_of(one.activation));
    lines.push_back(line);
  }
  lines.insert(lines.end(), workload.skipped.size(), "skipped");
  return lines;
}

std::string refusal_of(const std::string& text, const std::string& path = "f") try {
  parse_workload(path, text);
  return "accepted";
} catch (const InputError& error) {
  return error.what();
}

std::string path_of(const std::string& sample) {
  return TILEMUL_SAMPLE_LISTS "/" + sample;
}

std::string repeated(const std::string& text, int count) {
  std::string result;
  while (count-- > 0) result += text;
  return result;
}

std::map<std::string, Lines> samples() {
  const Lines hipblaslt{"bf16[3, 5] bf16[2, 5]T/[8, 1] f32 +1 f32[2] gelu_tanh",
                        "0.5 f16[4, 13, 11]T/[200, 12, 1] f16[13, 7] f16 +2 f16[4, 11, 7]",
                        "skipped"};
  return {
      {"plain.csv", {"bf16[2, 5] bf16[3000, 5]T bf16", "f16[7, 13] f16[13, 11] f16", "skipped"}},
      {"aiter.csv",
       {"bf16[2, 5] bf16[3, 5]T f32 +1 f32[3]", "f16[7, 13] f16[11, 13]T f16", "skipped"}},
      {"blas.csv",
       {"bf16[3, 5] bf16[2, 5]T bf16", "0.5 f16[4, 13, 11]T f16[4, 13, 7] f32 +2 f32[4, 11, 7]"}},
      {"benchdnn.txt",
       {"bf16[2, 5] bf16[5, 3] f32", "bf16[2, 5] bf16[3, 5]T f32",
        "f32[4, 5, 2]T f32[1, 5, 3] f32 +0.5 f32[4, 2, 3] relu",
        "f32[7, 13] f32[13, 11] f32 +1 f16[1, 11] gelu", "skipped"}},
      {"hipblaslt.log", hipblaslt},
      {"verbose.log",
       {"f32[2, 5] f32[3, 5]T/[8, 1] f32", "f32[4, 13, 7]T f32[4, 13, 11] f32",
        "bf16[2, 5] bf16[5, 3] f32", "f32[1, 5] f32[3, 5]T f32",
        "f32[2, 5] f32[3, 5]T f32 +1 f32[1, 3] relu",
        "0.5 bf16[4, 7, 13]/[200, 16, 1] bf16[4, 11, 13]T bf16 +1 bf16[4, 7, 11]",
        "f32[7, 13] f32[13, 11] f32 +1 f32[7, 11]", "skipped", "skipped", "skipped"}},
      {"hipblaslt.yaml", hipblaslt},
      {"tunableop.csv",
       {"bf16[3, 5] bf16[2, 5]T/[8, 1] bf16 +1 bf16[2]", "f16[4, 13, 11]T f16[4, 13, 7] f16",
        "skipped"}},
      {"operator.json",
       {"f16[2, 5] f16[3, 5]T f16 +0.5 f32[2, 1] relu",
        "f32[7, 13] f32[13, 11] f32 +1 f32[11] gelu_tanh"}},
      {"dashboard.json", {"bf16[5, 2]T bf16[5, 3] bf16", "skipped"}}};
}

TEST(ShapeLists, GiveTheirProblemsHoweverTheyAreSaved) {
  for (const auto& [name, expected] : samples()) {
    const std::string clean = read_file(path_of(name));
    std::string wide = "\xFF\xFE";
    for (const char letter : clean) wide += {letter, '\0'};
    Lines texts{clean,
                wide,
                "\xEF\xBB\xBF" + clean,
                lower_case(clean),
                "\x1B[32m" + clean,
                joined(split(clean, '\n'), " \r\n\r\n"),
                "Shapes by M N K\nof my model\n" + clean,
                "# M, N, K\n" + clean,
                "From hipblaslt-bench --verify runs\n" + clean};
    if (name.ends_with(".csv")) {
      for (const char* separator : {";", "\t", " , "})
        texts.push_back(joined(split(clean, ','), separator));
      texts.push_back(joined(split(clean, '\n'), ",,\n"));
    }
    for (const std::string& text : texts)
      EXPECT_EQ(problems_of(text, path_of(name)), expected) << text;
  }
}

TEST(ShapeLists, CommandsAreFoundBehindAnyPrefix) {
  const std::string command = "hipblaslt-bench -m 2 -n 3 -k 5";
  EXPECT_EQ(parse_workload(
                "f", fmt::format("[rank#0] {0}\nsaid \"{0}\n\"{0}\"\n{0} && {0}\n# {0}\n", command))
                .cases.at(0)
                .calls,
            5);
}

TEST(ShapeLists, SayWhatTheyPassOver) {
  const Workload totals = parse_workload("f", "name,M,N,K\nup,1,2,3\nTotal,1,2,3\n");
  EXPECT_EQ(totals.cases.size(), 1);
  EXPECT_THAT(totals.notes, testing::Contains("line 3 is taken for a remark"));
  EXPECT_THAT(parse_workload("f", "2x5;5x3\n2x5:5x3").notes, ElementsAre(HasSubstr("line 1")));
  EXPECT_THAT(parse_workload("f", "apiVersion: v\nkind: BenchmarkProtocol\nspec: {}").notes,
              ElementsAre(HasSubstr("no shapes")));
}

TEST(ShapeLists, RefusalsGiveFileLineAndCause) {
  const std::vector<std::pair<std::string, std::string>> refusals{
      {"M,N,K\n1,2,3\n#REF!,2,3", "f: line 3: entry 2: M is \"#REF!\""},
      {"M,N,K\na,b,c", "f: line 2: entry 1: M is \"a\""},
      {"M,N,K\n1,2,3,4", "f: line 2: the row has 4 cells"},
      {"M,N,K,lda\n2,2,8,7", "f: line 2: entry 1: lda is \"7\""},
      {"M,N,K\n1,2,3\n\"4,5,6\n7,8,9", "f: line 3: a quote is never closed"},
      {"MKL_VERBOSE oneMKL 2026 for Intel(R) 64", "no call of MKL or oneDNN"},
      {"GemmTunableOp_Half_TN,tn_1_2", "f: line 1: \"tn_1_2\" is not of the form"},
      {"2x5:5x3\n2x5:6x3", "f: line 2: entry 2 (2x5:6x3)"},
      {"M,N,K\n1,2,3" + std::string(20000, ','), "more than 16384 columns"},
      {std::string(4'000'001, '\n'), "more than 4000000 lines"},
      {"M,N,K\n1,2,3\n" + repeated("-\n", 400'000), "more than 400000 rows"},
      {repeated("rocblas-bench -m 1\n", 100'001), "more than 100000 entries"},
      {"2x5:5x3 --dt=" + std::string(5000, 'f'), "more than 4096 bytes"}};
  for (const auto& [text, cause] : refusals) EXPECT_THAT(refusal_of(text), HasSubstr(cause));
}

TEST(ShapeLists, IncludesAreBounded) {
  const ScratchFolder folder;
  const std::string path = folder.path() + "/top";
  folder.write("loop", "--batch=loop");
  folder.write("empty", "");
  for (int depth = 0; depth < 17; ++depth)
    folder.write(std::to_string(depth), fmt::format("--batch={}", depth + 1));
  EXPECT_THAT(refusal_of("--batch=loop", path), HasSubstr("includes itself"));
  EXPECT_THAT(refusal_of("--batch=absent", path), HasSubstr("line 1: --batch: there is no file"));
  EXPECT_THAT(refusal_of("--batch=0", path), HasSubstr("deeper than 16"));
  EXPECT_THAT(refusal_of(repeated("--batch=empty\n", 10'001), path), HasSubstr("10000 includes"));
}

int fuzz(const std::string& text) {
  return LLVMFuzzerTestOneInput(reinterpret_cast<const std::uint8_t*>(text.data()), text.size());
}

TEST(ShapeLists, MutatedSamplesAreReadOrRefused) {
  const ScratchFolder folder;
  const std::filesystem::path home = std::filesystem::current_path();
  std::filesystem::current_path(folder.path());
  EXPECT_EQ(fuzz("--Ba\"t\"ch=./other"), -1);
  std::mt19937 random(1);
  const Lines pieces{"", "0", "-", "\"", ",", ":", "x", "\n", "{", "]", "#", "999999999"};
  for (const auto& sample : samples()) {
    const std::string clean = read_file(path_of(sample.first));
    for (int trial = 0; trial < 300; ++trial) {
      std::string text = clean;
      const std::size_t at = random() % text.size();
      text.replace(at, trial % 3, pieces[random() % pieces.size()]);
      EXPECT_NO_THROW(fuzz(text)) << text;
    }
  }
  std::filesystem::current_path(home);
}

}  // namespace
}  // namespace tilemul::bench
