// What MKL_VERBOSE=1 and ONEDNN_VERBOSE=1 print, among a program's other output. A line of MKL's
// becomes the fields of a BLAS call, and one of oneDNN's a problem of benchdnn.
#include <map>
#include <regex>

#include "bench/files/normalize.hpp"
#include "bench/workloads/benchdnn_problem.hpp"
#include "bench/workloads/gemm_fields.hpp"
#include "bench/workloads/readers.hpp"

namespace tilemul::bench {
namespace {

using Words = std::vector<std::string>;
constexpr std::size_t kLongestLine = 4096;

// A line, without the addresses and times that differ between its repeats. Its first word is "mkl"
// or "onednn", and its second the routine.
using Call = Words;

// MKL_VERBOSE SGEMM(T,N,6,4,5,0x10,0x20,5,0x30,5,0x40,0x50,6) 1.50us CNR:OFF
Call mkl_call(std::string_view text) {
  const std::size_t open = text.find('(');
  const std::string name(trim(text.substr(0, open)));
  if (open == kNone || name.find(' ') != kNone) return {};  // its banner
  Call call{"mkl", name};
  const std::size_t close = text.find(')', open);
  if (close == kNone) return call;
  for (const std::string& argument : split(text.substr(open + 1, close - open - 1), ',')) {
    call.emplace_back(argument.starts_with("0x") ? "" : trim(argument));
  }
  return call;
}

// onednn_verbose,v1,primitive,exec,cpu,matmul,brg:avx2,undef,src:... wei:...
// dst:...,attr-...,,4x5:5x6,0.01 Versions differ in what comes before "exec", and in whether there
// is a field after the attributes.
Call onednn_call(std::string_view text) {
  Words fields = split(text, ',');
  for (std::string& field : fields) field = std::string(trim(field));
  const auto exec = std::ranges::find(fields, "exec");
  if (fields.end() - exec < 3) return {};
  if (std::find(fields.begin(), exec, "graph") != exec) return {};  // its primitives have lines too
  if (fields.end() - exec < 9 || fields.back().find_first_not_of("0123456789.e+-") != kNone)
    return {"onednn", exec[2]};
  return {"onednn", exec[2], exec[4], exec[5], exec[6], fields.end()[-2]};
}

Call call_in(std::string_view line) {
  const std::string lower = lower_case(line.substr(0, kLongestLine));
  if (const std::size_t at = lower.find("mkl_verbose "); at != kNone)
    return mkl_call(lower.substr(lower.find(' ', at)));
  const std::size_t at = std::min(lower.find("onednn_verbose,"), lower.find("dnnl_verbose,"));
  return at == kNone ? Call() : onednn_call(lower.substr(at));
}

[[noreturn]] void refuse_line() {
  fail<Unsupported>("the line is cut short, or mixed with other output");
}

Json::Fields mkl_fields(const Call& call) {
  // The arguments after the types, in which the sizes are in BLAS's order. "-" is of no account.
  static const std::map<std::string, std::string> arguments_of{
      {"gemm", "trans_a trans_b m n k - - lda - ldb - - ldd"},
      {"gemm_batch", "trans_a trans_b m n k - - lda - ldb - - ldd groups batch"},
      {"gemm_batch_strided",
       "trans_a trans_b m n k - - lda stride_a - ldb stride_b - - ldd - batch"},
      {"gemv", "trans_a m k - - lda - - - - -"}};
  static const std::regex routine(
      "([shdcz]?)(gem[mv])(_(b?f16|[su]8)(?:b?f16|[su]8)([fs]32))?(.*)");
  std::smatch name;
  if (!std::regex_match(call[1], name, routine)) fail<Unsupported>("it is no GEMM or GEMV");
  const auto known = arguments_of.find(name.str(2) + name.str(6));
  if (known == arguments_of.end()) fail<Unsupported>("{} is not read", call[1]);
  const Words keys = split(known->second, ' ');
  const std::string type = name[4].matched ? name[4] : name[1];
  parse_type(type);
  if (call.size() != keys.size() + 2) refuse_line();

  std::map<std::string, std::string> fields{{"dtype", type}, {"outdtype", name[5]}};
  for (std::size_t i = 0; i < keys.size(); ++i) fields[keys[i]] = call[i + 2];
  if (fields.contains("groups") && fields["groups"] != "1")
    fail<Unsupported>("it has several groups");
  if (name[2] == "gemv") {
    // Its sizes are those of the matrix as it is stored.
    if (fields["trans_a"] != "n") std::swap(fields["m"], fields["k"]);
    fields["n"] = "1";
  }
  return {fields.begin(), fields.end()};
}

// One of src:bf16:a:blocked:ab:8x1:f0_mask2, which older versions start with src_bf16.
struct Memory {
  std::string type = "undef";
  std::string tag = "any";
  std::string strides;
  std::string mask = "2";
};

Memory memory_of(const std::string& descriptors, const std::string& name) {
  Memory memory;
  for (const std::string& text : split(descriptors, ' ')) {
    if (!text.starts_with(name + ":") && !text.starts_with(name + "_")) continue;
    const Words parts = split(text.substr(name.size() + 1), ':');
    if (parts.size() < 5) refuse_line();
    memory.type = parts[0];
    memory.tag = parts[3];
    if (parts[4].find('x') != kNone && !parts[4].starts_with('f')) memory.strides = parts[4];
    if (const std::size_t at = text.find("_mask"); at != kNone)
      memory.mask = std::to_string(std::strtol(&text[at + 5], nullptr, 10));
  }
  return memory;
}

Case onednn_case(const Call& call, Listing& listing) {
  const bool is_layer = call[1] == "inner_product";
  if (!is_layer && call[1] != "matmul" && call[1] != "gemm_api")
    fail<Unsupported>("it is no matrix product");
  if (call.size() != 6) refuse_line();
  if (call[2].starts_with("backward")) fail<Unsupported>("it is a backward pass");
  const auto [source, bias] = std::pair{memory_of(call[3], "src"), memory_of(call[3], "bia")};
  Memory weights = memory_of(call[3], "wei");
  const Memory result = memory_of(call[3], "dst");
  if (weights.tag.find_first_of("0123456789") != kNone) {
    listing.note("oneDNN had packed some weights beforehand; --packed lets tilemul do the same");
    weights.tag = is_layer ? "ab" : "any";
  }
  std::string shapes = call[5];
  if (is_layer) {
    static const std::regex sizes(R"(mb(\d+)ic(\d+)oc(\d+))");
    if (!std::regex_match(shapes, sizes)) fail<Unsupported>("its input has more than two axes");
    shapes = std::regex_replace(shapes, sizes, "$1x$2:$2x$3");
    // A layer's weights are [N, K].
    std::ranges::reverse(weights.tag);
    weights.strides.clear();
  }
  Json::Fields options{{"dt", source.type + ":" + weights.type + ":" + result.type},
                       {"stag", source.tag},
                       {"wtag", weights.tag},
                       {"dtag", result.tag},
                       {"strides", source.strides + ":" + weights.strides + ":"},
                       {"bia_dt", bias.type},
                       {"bia_mask", bias.mask}};
  for (const std::string& attribute : split(call[4], ' ')) {
    const std::size_t colon = attribute.find(':');
    if (colon != kNone)
      options.emplace_back(attribute.substr(0, colon), attribute.substr(colon + 1));
  }
  const std::optional<BenchdnnDescriptor> descriptor = BenchdnnDescriptor::parse(shapes);
  if (!descriptor) refuse_line();
  Case problem = benchdnn_case(*descriptor, Json::of_fields(options, 0), listing);
  problem.name = name_by_shape(problem);
  return problem;
}

Case logged_case(const Call& call, Listing& listing) try {
  if (call[0] == "onednn") return onednn_case(call, listing);
  const Json fields = Json::of_fields(mkl_fields(call), 0);
  listing.note("MKL prints neither alpha nor beta, so they are taken as 1 and 0");
  return read_gemm(fields, blas_convention(""), listing);
} catch (const InputError& error) {
  // No one has typed this file, so one line that threads have garbled should not cost the rest.
  fail<Unsupported>("the line makes no sense: {}", error.what());
}

}  // namespace

bool read_verbose_log(std::string_view text, Listing& listing) {
  // Most lines are repeats, so they are counted before they are read.
  struct Seen {
    std::size_t line;
    std::int64_t count;
  };
  std::map<Call, Seen> seen;
  std::vector<decltype(seen)::const_iterator> in_order;
  bool has_marker = false;
  for (std::size_t line = 1; !text.empty(); ++line) {
    const std::string_view first = text.substr(0, text.find('\n'));
    text.remove_prefix(std::min(first.size() + 1, text.size()));
    has_marker = has_marker || first.starts_with("MKL_VERBOSE oneMKL") ||
                 first.starts_with("onednn_verbose,");
    Call call = call_in(first);
    if (call.empty() || first.starts_with('#')) continue;
    const auto [entry, is_new] = seen.try_emplace(std::move(call), Seen{line, 0});
    ++entry->second.count;
    if (is_new) in_order.emplace_back(entry);
  }
  if (in_order.empty() && has_marker)
    fail("the log has no call of MKL or oneDNN, only their banners");
  for (const auto& entry : in_order) {
    const Call& call = entry->first;
    const std::string place = fmt::format("{} on line {}", call[1], entry->second.line);
    listing.add(
        Json::of_fields({}, entry->second.line), "",
        [&](const Json& /*entry*/) {
          Case problem = logged_case(call, listing);
          problem.calls = entry->second.count;
          return problem;
        },
        place);
  }
  return !in_order.empty();
}

}  // namespace tilemul::bench
