// A GGUF model as a shape list: each kind of matrix that it multiplies, for one token and for a
// prompt.
#include <algorithm>
#include <array>
#include <map>
#include <tuple>

#include "bench/files/gguf.hpp"
#include "bench/files/normalize.hpp"
#include "bench/workloads/readers.hpp"

namespace tilemul::bench {
namespace {

// Decoding, and the batches that llama.cpp cuts a prompt into.
constexpr std::array<std::int64_t, 2> kRows{1, 512};
constexpr std::size_t kMostRolesInAName = 3;

// A file does not say what is multiplied, so its names must. These are looked up or applied element
// by element.
constexpr std::array kOtherWords{"embd", "embed", "token_types", "norm",
                                 "conv", "rel_b", "lerp",        "time_mix_first"};
constexpr std::array kOtherEndings{"bias", ".scale", "ssm_a", "ssm_d"};

// GGUF's types that are no format of the library's.
const std::map<std::uint32_t, const char*> kOtherTypes{
    {0, "f32"},      {1, "f16"},    {9, "q8_1"},   {15, "q8_k"},  {16, "iq2_xxs"}, {17, "iq2_xs"},
    {18, "iq3_xxs"}, {19, "iq1_s"}, {21, "iq3_s"}, {22, "iq2_s"}, {24, "i8"},      {25, "i16"},
    {26, "i32"},     {27, "i64"},   {28, "f64"},   {29, "iq1_m"}, {30, "bf16"},    {34, "tq1_0"},
    {35, "tq2_0"},   {40, "nvfp4"}, {41, "q1_0"}};

std::string type_name(std::uint32_t type) {
  for (const WeightFormat& format : weight_formats()) {
    if (static_cast<std::uint32_t>(format.gguf_type) == type) return format.name;
  }
  const auto found = kOtherTypes.find(type);
  return found != kOtherTypes.end() ? found->second : fmt::format("type{}", type);
}

// "blk.7.attn_q.weight" is "attn_q".
std::string role_of(std::string_view name) {
  std::vector<std::string> parts = split(shorten(name, 100), '.');
  std::erase_if(parts, [](const std::string& part) {
    return part == "blk" || part == "weight" ||
           part.find_first_not_of("0123456789") == std::string::npos;
  });
  return joined(parts, ".");
}

void add_once(std::vector<std::string>& list, const std::string& item) {
  constexpr std::size_t kLongestList = 100;
  if (list.size() < kLongestList && std::ranges::count(list, item) == 0) list.push_back(item);
}

bool is_matrix(const GgufTensor& tensor) {
  const Shape& extents = tensor.extents;
  return extents.size() >= 2 && extents[0] > 1 && extents[1] > 1;
}

bool is_multiplied(const GgufTensor& tensor) {
  const std::string_view name = tensor.name;
  const auto has = [&](const char* word) { return name.find(word) != std::string_view::npos; };
  const auto ends_in = [&](const char* ending) { return name.ends_with(ending); };
  const bool is_convolution = tensor.extents.size() == 4 && tensor.extents[3] > 1;
  return !is_convolution && std::ranges::none_of(kOtherWords, has) &&
         std::ranges::none_of(kOtherEndings, ends_in);
}

bool is_split(const GgufHeader& header) {
  const auto parts = header.integers.find("split.count");
  return parts != header.integers.end() && parts->second > 1;
}

// A decoder without an output matrix multiplies by its embeddings. An encoder has no output, and
// that of a split model may be in another file.
bool ties_output(const GgufHeader& header) {
  const auto marks_encoder = [](const auto& setting) {
    const auto& [key, value] = setting;
    return key.ends_with(".attention.causal") ? value == 0
                                              : key.ends_with(".pooling_type") && value != 0;
  };
  return std::ranges::count(header.tensors, "output.weight", &GgufTensor::name) == 0 &&
         std::ranges::none_of(header.integers, marks_encoder) && !is_split(header);
}

// All the matrices of one type and shape.
struct Kind {
  std::string type;
  std::int64_t n;
  std::int64_t k;
  std::vector<std::string> roles = {};

  std::string name() const {
    std::vector<std::string> shown = roles;
    shown.resize(std::min(shown.size(), kMostRolesInAName));
    return joined(shown, "+") + "-" + type;
  }
};

// In the order of the file.
std::vector<Kind> kinds_in(const GgufHeader& header, Listing& listing) {
  const bool is_tied = ties_output(header);
  std::vector<Kind> kinds;
  std::map<std::tuple<std::uint32_t, std::int64_t, std::int64_t>, std::size_t> places;
  std::vector<std::string> others;
  for (const GgufTensor& tensor : header.tensors) {
    if (!is_matrix(tensor)) continue;
    const bool is_output = is_tied && tensor.name == "token_embd.weight";
    if (!is_output && !is_multiplied(tensor)) {
      add_once(others, role_of(tensor.name));
      continue;
    }
    if (is_output) listing.note("there is no output matrix, so token_embd stands for it");
    if (tensor.extents.size() > 2 && tensor.extents[2] > 1) {
      listing.note("a stack of matrices, such as experts, runs as one of them");
    }
    const std::int64_t k = tensor.extents[0];
    const std::int64_t n = tensor.extents[1];
    const auto [place, is_new] = places.try_emplace({tensor.type, n, k}, kinds.size());
    if (is_new) kinds.push_back({type_name(tensor.type), n, k});
    add_once(kinds[place->second].roles, is_output ? "output" : role_of(tensor.name));
  }
  if (!others.empty()) {
    listing.note("these are not multiplied: " + shorten(joined(others, ", "), 300));
  }
  return kinds;
}

// As llama.cpp runs it.
Case case_of(const Kind& kind, std::int64_t rows) {
  Case problem = layer_case(fmt::format("{}-{}x{}x{}", kind.name(), rows, kind.n, kind.k),
                            kind.type, {rows, kind.n, kind.k});
  problem.tag = shorten(joined(kind.roles, " "), 200);
  if (problem.b.is_quantized()) {
    problem.a.type = problem.y.type = Type::f32;
    set_layout(problem, Layout::gguf);
    set_mode(problem, Quantization::int8);
  }
  if (problem.b.bytes() >= kSmallestColdB) make_cold(problem);
  return problem;
}

}  // namespace

void read_gguf_model(std::string_view bytes, Listing& listing) {
  const GgufHeader header = parse_gguf(bytes);
  const std::vector<Kind> kinds = kinds_in(header, listing);
  if (kinds.empty()) {
    fail("none of the GGUF file's {} tensors is a matrix that is multiplied",
         header.tensors.size());
  }
  for (const Kind& kind : kinds) {
    const std::string name = fmt::format("{}-{}x{}", kind.name(), kind.n, kind.k);
    try {
      for (const std::int64_t rows : kRows) listing.add(case_of(kind, rows));
    } catch (const Unsupported&) {
      listing.skip({name, fmt::format("tilemul has no {} weights", kind.type)});
    } catch (const InputError& error) {
      fail("the GGUF file is corrupt: {}: {}", name, error.what());
    }
  }
  if (is_split(header))
    listing.note("it is one part of a model, and only its own tensors are read");
  const auto is_absent = [&](const GgufTensor& tensor) {
    return tensor.offset >= bytes.size() - header.bytes;
  };
  if (std::ranges::any_of(header.tensors, is_absent)) {
    listing.note("the file is cut short after its header, which is all that is read");
  }
}

}  // namespace tilemul::bench
