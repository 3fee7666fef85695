// Dashboard lists: the KernelConfig entries of nod-ai/kernel-benchmark.
#include "bench/errors.hpp"
#include "bench/files/normalize.hpp"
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

GemmSize size_in(const Json& problem) {
  return {problem.at("M").integer(), problem.at("N").integer(), problem.at("K").integer()};
}

// Older lists keep the type in other places.
std::string input_type(const Json& entry, const Json& problem) {
  std::optional<Json> dtype = problem.find("dtype");
  if (!dtype) dtype = problem.find("operand_element_type");
  if (!dtype) dtype = entry.find("dtype");
  return dtype ? dtype->text() : problem.at("dtype").text();
}

Case read_quantized(const Json& problem, const WeightFormat& format) {
  if (is_transposed(problem, "tA", 0) || !is_transposed(problem, "tB", 1)) {
    fail<Unsupported>("{} products must be NT", title_of(format));
  }
  const GemmSize size = size_in(problem);
  if (size.k % format.block != 0) {
    fail<Unsupported>("K is {}, no multiple of {}", size.k, format.block);
  }
  Case result = quantized_case("", format, size);
  // The dashboard's A is MXFP4 too. Ours arrives as bf16, and is quantised inside the call.
  if (is_mxfp4(&format)) result.quantize_a = Quantization::mxfp4;
  return result;
}

Case read_floats(const Json& problem, Type type) {
  const GemmSize size = size_in(problem);
  const bool trans_a = is_transposed(problem, "tA", 0);
  return gemm_case("", type, size, trans_a, is_transposed(problem, "tB", 1));
}

Case read_kernel(const Json& entry) {
  const std::string kind = entry.text_or("kernelType", "gemm");
  if (fold(kind) != "gemm") fail<Unsupported>("the kernel type \"{}\" is not gemm", kind);
  const Json problem = entry.at("problem");
  const std::string type = input_type(entry, problem);
  const WeightFormat* format = find_format(type);
  Case result =
      format != nullptr ? read_quantized(problem, *format) : read_floats(problem, parse_type(type));
  result.y.type = parse_type(problem.text_or("result_element_type", name_of(result.a.type)));
  result.tag = entry.text_or("tag", "");
  return result;
}

}  // namespace

bool read_dashboard_list(const Json& document, Listing& listing) {
  const std::vector<Json> entries = one_or_many(document, {"problem"});
  listing.add_named(entries, read_kernel);
  return !entries.empty();
}

}  // namespace tilemul::bench
