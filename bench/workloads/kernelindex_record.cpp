// KernelIndex records. They hold no shapes, but name the KernelBench problem that was run.
#include <algorithm>
#include <cstdlib>

#include "bench/errors.hpp"
#include "bench/workloads/normalize.hpp"
#include "bench/workloads/readers.hpp"

namespace tilemul::bench {
namespace {

struct KernelBenchProblem {
  long number;
  Shape a;
  Shape b;
  bool trans_a = false;
  bool trans_b = false;
};

// The dense products of level 1. All are f32, and uniform in [0, 1).
std::vector<KernelBenchProblem> level_one() {
  return {{1, {4096, 4096}, {4096, 4096}},
          {2, {2048, 8192}, {8192, 4096}},
          {3, {128, 512, 1024}, {128, 1024, 2048}},
          {4, {2048, 1048576}, {1048576, 1}},
          {6, {256, 524288}, {524288, 256}},
          {7, {32768, 64}, {64, 32768}},
          {8, {8205, 2949}, {2949, 5921}},
          {9, {32768, 32}, {32, 32768}},
          {10, {16, 1024, 2048}, {2048, 768}},
          {11, {8, 256, 512, 256}, {256, 768}},
          {16, {8192, 2048}, {8192, 4096}, true, false},
          {17, {2048, 8192}, {4096, 8192}, false, true},
          {18, {8192, 2048}, {4096, 8192}, true, true}};
}

// A record is a run's manifest, alone or beside those of its protocol and environment.
Json run_of(const Json& record) {
  return record.find("run").value_or(record);
}

// An id ends in "level1/4_Matrix_vector_multiplication_.py".
Case read(const Json& record, const Json& /*document*/) {
  const std::string id = run_of(record).at("spec").at("sourceNative").at("externalId").text();
  constexpr std::string_view kLevel = "level1/";
  const std::size_t level = id.find(kLevel);
  const long number =
      level == std::string::npos ? 0 : std::strtol(&id[level + kLevel.size()], nullptr, 10);
  for (const KernelBenchProblem& known : level_one()) {
    if (known.number != number) continue;
    Case problem;
    problem.a = {{Type::f32, known.a}, known.trans_a, false, Uniform{.seed = 1}};
    problem.b = {{Type::f32, known.b}, known.trans_b, false, Uniform{.seed = 2}};
    problem.y = {Type::f32, geometry_of(problem).y_shape};
    return problem;
  }
  fail<Unsupported>("\"{}\" is not one of KernelBench's dense products", id);
}

std::optional<std::vector<Json>> entries(const Json& document) {
  return one_or_many(document, [](const Json& record) {
    const Json run = run_of(record);
    return run.is_object() && fold(run.text_or("kind", "")) == "benchmarkrun";
  });
}

std::string name(const Json& record) {
  const std::optional<Json> metadata = run_of(record).find("metadata");
  return metadata ? metadata->text_or("name", "") : "";
}

}  // namespace

const Reader kKernelIndexRecord{entries, name, read};

}  // namespace tilemul::bench
