// Dashboard lists: the KernelConfig entries of nod-ai/kernel-benchmark.
#include "bench/errors.hpp"
#include "bench/workloads/normalize.hpp"
#include "bench/workloads/readers.hpp"

namespace tilemul::bench {
namespace {

// Given as tA and tB, or as the two letters of `transpose`.
bool is_transposed(const Json& problem, std::string_view key, std::size_t position) {
  const std::optional<Json> pair = problem.find("transpose");
  if (pair && !problem.find(key)) {
    const std::string letters = fold(pair->text());
    if (letters.size() != 2 || letters.find_first_not_of("nt") != std::string::npos) {
      pair->reject("NN, NT, TN or TT");
    }
    return letters[position] == 't';
  }
  const Json value = problem.at(key);
  const std::string letter = fold(value.text());
  if (letter != "n" && letter != "t") value.reject("N or T");
  return letter == "t";
}

// Older lists keep the type in other places.
Type input_type(const Json& entry, const Json& problem) {
  std::optional<Json> dtype = problem.find("dtype");
  if (!dtype) dtype = problem.find("operand_element_type");
  if (!dtype) dtype = entry.find("dtype");
  return parse_type(dtype ? dtype->text() : problem.at("dtype").text());
}

Case read(const Json& entry, const Json& /*document*/) {
  const std::string kind = entry.text_or("kernelType", "gemm");
  if (fold(kind) != "gemm") fail<Unsupported>("the kernel type \"{}\" is not gemm", kind);
  const Json problem = entry.at("problem");
  const Type type = input_type(entry, problem);
  const GemmSize size{problem.at("M").integer(), problem.at("N").integer(),
                      problem.at("K").integer()};
  const bool trans_a = is_transposed(problem, "tA", 0);
  Case result = gemm_case("", type, size, trans_a, is_transposed(problem, "tB", 1));
  result.y.type = parse_type(problem.text_or("result_element_type", name_of(type)));
  result.tag = entry.text_or("tag", "");
  return result;
}

std::optional<std::vector<Json>> entries(const Json& document) {
  return one_or_many(document, [](const Json& entry) { return entry.find("problem").has_value(); });
}

std::string name(const Json& entry) {
  return entry.text_or("name", "");
}

}  // namespace

const Reader kDashboardList{entries, name, read};

}  // namespace tilemul::bench
