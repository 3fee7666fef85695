#include "bench/workloads/workload.hpp"

#include <algorithm>
#include <array>
#include <cerrno>
#include <charconv>
#include <cstdio>
#include <memory>
#include <system_error>

#include "bench/embedded.hpp"
#include "bench/errors.hpp"
#include "bench/workloads/normalize.hpp"
#include "bench/workloads/readers.hpp"

namespace tilemul::bench {
namespace {

constexpr std::size_t kMaxFileBytes = std::size_t{64} << 20;
constexpr std::size_t kMaxEntries = 100'000;
constexpr std::array kReaders{&kOperatorFile, &kDashboardList, &kKernelIndexRecord, &kLayerList,
                              &kAttentionList};

std::string read_file(const std::string& path) {
  const auto close = [](std::FILE* stream) { std::fclose(stream); };
  const std::unique_ptr<std::FILE, decltype(close)> file(std::fopen(path.c_str(), "rb"), close);
  if (!file && errno == ENOENT) {
    std::string suites;
    for (const std::string& suite : suite_names()) suites += (suites.empty() ? "" : ", ") + suite;
    fail("{}: no such file or suite (the suites are {})", path, suites);
  }
  std::string bytes;
  std::array<char, 65536> block{};
  while (file && std::feof(file.get()) == 0 && std::ferror(file.get()) == 0) {
    bytes.append(block.data(), std::fread(block.data(), 1, block.size(), file.get()));
    if (bytes.size() > kMaxFileBytes) fail("{}: larger than {} MiB", path, kMaxFileBytes >> 20);
  }
  if (!file || std::ferror(file.get()) != 0) {
    fail("{}: {}", path, std::generic_category().message(errno));
  }
  return bytes;
}

void read_entries(const Reader& reader, const std::vector<Json>& entries, const Json& document,
                  Workload& workload) {
  if (entries.size() > kMaxEntries) fail("it has more than {} entries", kMaxEntries);
  for (std::size_t index = 0; index < entries.size(); ++index) {
    const Json entry = entries[index].as_root();
    const std::string place = fmt::format("entry {}", index + 1);
    std::string name;
    try {
      name = trim(reader.name(entry));
      workload.cases.push_back(reader.read(entry, document));
      workload.cases.back().name = name.empty() ? place : name;
    } catch (const Unsupported& reason) {
      workload.skipped.push_back({name.empty() ? place : name, reason.what()});
    } catch (const InputError& error) {
      fail("{}{}: {}", place, name.empty() ? "" : " (" + name + ")", error.what());
    }
  }
}

void read_text(std::string_view text, Workload& workload) {
  if (trim(text).empty()) fail("the file is empty");
  if (const std::optional<std::string> json = extract_json(text)) {
    const Json document = Json::parse(*json);
    for (const Reader* reader : kReaders) {
      if (const std::optional<std::vector<Json>> entries = reader->entries(document)) {
        read_entries(*reader, *entries, document, workload);
        return;
      }
    }
  }
  fail(
      "not a format that tilemul reads: expected JSON with \"cases\" (an operator file), with "
      "\"problem\" entries (a dashboard list), with a BenchmarkRun (a KernelIndex record), with "
      "\"layers\" (a layer list) or with \"attention\" (an attention list)");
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

std::optional<std::vector<Json>> one_or_many(const Json& document, bool (*fits)(const Json&)) {
  std::vector<Json> entries = document.is_array() ? document.items() : std::vector{document};
  const auto recognised = [&](const Json& entry) { return entry.is_object() && fits(entry); };
  if (std::none_of(entries.begin(), entries.end(), recognised)) return std::nullopt;
  return entries;
}

std::vector<std::string> suite_names() {
  constexpr std::string_view kFolder = "suites/";
  std::vector<std::string> names;
  for (const EmbeddedFile& file : embedded_files()) {
    if (!file.path.starts_with(kFolder)) continue;
    names.emplace_back(file.path.substr(kFolder.size(), file.path.rfind('.') - kFolder.size()));
  }
  return names;
}

Workload load_workload(const std::string& source) {
  const std::string_view suite = embedded_text("suites/" + source + ".json");
  return suite.empty() ? parse_workload(source, read_file(source)) : parse_workload(source, suite);
}

Workload parse_workload(const std::string& name, std::string_view bytes) {
  Workload workload{name, {}, {}};
  try {
    read_text(normalize_text(bytes), workload);
  } catch (const InputError& error) {
    fail("{}: {}", name, error.what());
  }
  return workload;
}

Case shape_case(std::string_view shape, std::string_view dtype, bool trans_b) {
  try {
    if (names_mxfp4(dtype)) return mxfp4_case(fmt::format("mxfp4-{}", shape), parse_size(shape));
    const Type type = parse_type(dtype);
    const std::string name = fmt::format("{}-{}{}", name_of(type), shape, trans_b ? "-nt" : "");
    return gemm_case(name, type, parse_size(shape), false, trans_b);
  } catch (const Unsupported&) {
    fail("--dtype: \"{}\" is not f32, f16, bf16 or mxfp4", dtype);
  } catch (const InputError& error) {
    fail("--shape {}: {}", shape, error.what());
  }
}

}  // namespace tilemul::bench
