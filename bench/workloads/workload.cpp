#include "bench/workloads/workload.hpp"

#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <charconv>

#include "bench/embedded.hpp"
#include "bench/errors.hpp"
#include "bench/files/disk.hpp"
#include "bench/files/gguf.hpp"
#include "bench/files/normalize.hpp"
#include "bench/files/yaml.hpp"
#include "bench/workloads/readers.hpp"

namespace tilemul::bench {
namespace {

constexpr std::array kDocumentReaders{
    read_operator_file, read_dashboard_list, read_kernelindex,  read_kernelbench_times,
    read_layer_list,    read_attention_list, read_shape_objects};
constexpr std::array kTextReaders{read_verbose_log, read_blas_log, read_tunableop, read_shape_table,
                                  read_benchdnn};

template <class Readers, class Content>
bool read_with_any(const Readers& readers, const Content& content, Listing& listing) {
  return std::any_of(readers.begin(), readers.end(),
                     [&](const auto reader) { return reader(content, listing); });
}

// A log may have a line that starts like JSON, and a title one that starts like YAML. So a fault of
// syntax counts only if no other format fits.
void read_text(std::string_view text, Listing& listing) {
  if (trim(text).empty()) fail("the file is empty");
  if (text.find("\uFFFD") != std::string_view::npos) {
    listing.note(
        "some of its letters are not UTF-8, and are shown as \uFFFD; save it as UTF-8 to keep "
        "them");
  }
  std::optional<InputError> first_fault;
  const auto read_document = [&](const auto& parse) {
    std::optional<Json> document;
    try {
      document = parse();
    } catch (const InputError& fault) {
      if (!first_fault) first_fault = fault;
    }
    return document && read_with_any(kDocumentReaders, *document, listing);
  };
  const std::optional<std::string> json = extract_json(text);
  if (json && read_document([&] { return Json::parse(*json); })) return;
  if (read_with_any(kTextReaders, text, listing)) return;
  if (read_document([&] { return parse_yaml(text); })) return;
  if (read_doubtful_shape_table(text, listing)) return;
  if (first_fault) throw InputError(*first_fault);
  fail(
      "not a format that tilemul reads: expected CSV with a header that names M, N and K, an "
      "operator file, a dashboard list, a layer or attention list, a KernelIndex record, a "
      "benchdnn file, a log of MKL_VERBOSE, ONEDNN_VERBOSE or hipblaslt-bench, TunableOp results "
      "or a GGUF model");
}

GemmSize parse_size(std::string_view shape) {
  GemmSize size;
  const char* next = shape.begin();
  for (std::int64_t* extent : {&size.m, &size.n, &size.k}) {
    const auto [end, error] = std::from_chars(next, shape.end(), *extent);
    if (error == std::errc::result_out_of_range) fail("a size overflows");
    const bool last = extent == &size.k;
    const bool separated = end != shape.end() && (*end == 'x' || *end == 'X');
    if (error != std::errc{} || (last ? end != shape.end() : !separated)) {
      fail("expected MxNxK, such as 16x4096x4096");
    }
    next = last ? end : end + 1;
  }
  return size;
}

}  // namespace

std::vector<std::string> suite_names() {
  constexpr std::string_view kFolder = "suites/";
  std::vector<std::string> names;
  for (const EmbeddedFile& file : embedded_files()) {
    if (!file.path.starts_with(kFolder)) continue;
    names.emplace_back(file.path.substr(kFolder.size(), file.path.rfind('.') - kFolder.size()));
  }
  return names;
}

Workload load_workload(const std::string& source, const ListDefaults& defaults) {
  const std::string_view suite = embedded_text("suites/" + source + ".json");
  if (!suite.empty()) return parse_workload(source, suite, defaults);
  if (access(source.c_str(), F_OK) != 0 && errno == ENOENT) {
    fail("{}: no such file or suite (the suites are {})", source, joined(suite_names(), ", "));
  }
  const MappedFile file(source);
  if (is_gguf(file.bytes())) return parse_workload(source, file.bytes(), defaults);
  if (!file.bytes().empty() && lower_case(source).ends_with(".gguf")) {
    fail("{}: not a GGUF file, which starts with \"GGUF\" and its version", source);
  }
  return parse_workload(source, read_file(source), defaults);
}

Workload parse_workload(const std::string& name, std::string_view bytes,
                        const ListDefaults& defaults) {
  Listing listing(name, defaults);
  try {
    if (is_gguf(bytes)) {
      read_gguf_model(bytes, listing);
    } else {
      read_text(normalize_text(bytes), listing);
    }
  } catch (const InputError& error) {
    throw error.in_file(name);
  }
  return listing.finish();
}

void check_dtype_option(std::string_view dtype) {
  try {
    if (find_format(dtype) == nullptr) parse_type(dtype);
  } catch (const Unsupported&) {
    fail("--dtype: \"{}\" is not one of {}", dtype, joined(type_names(), ", "));
  }
}

Case shape_case(std::string_view shape, std::string_view dtype, bool trans_b) {
  check_dtype_option(dtype);
  try {
    if (const WeightFormat* format = find_format(dtype)) {
      return quantized_case(fmt::format("{}-{}", format->name, shape), *format, parse_size(shape));
    }
    const Type type = parse_type(dtype);
    const std::string name = fmt::format("{}-{}{}", name_of(type), shape, trans_b ? "-nt" : "");
    return gemm_case(name, type, parse_size(shape), false, trans_b);
  } catch (const InputError& error) {
    fail("--shape {}: {}", shape, error.what());
  }
}

}  // namespace tilemul::bench
