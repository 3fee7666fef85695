#include "tests/bench/fuzz_readers.hpp"

#include "bench/errors.hpp"
#include "bench/files/normalize.hpp"
#include "bench/files/words.hpp"
#include "bench/records/workload_manifest.hpp"
#include "bench/workloads/workload.hpp"

namespace tilemul::bench {
namespace {

// By the reader's own words, since encodings, quotes and joined lines can hide an option.
bool may_leave_folder(std::string_view bytes) {
  const std::string text = normalize_text(bytes);
  for (WordLines lines(text, 1, WordLines::Indent::is_dropped);
       const std::optional<std::vector<Word>> words = lines.next();) {
    for (const Word& word : *words) {
      const bool includes = fold(word.text.substr(0, word.text.find('='))) == "batch";
      if (includes && word.text.find('/') != std::string::npos) return true;
    }
  }
  return false;
}

int read_and_use(std::string_view bytes) {
  Workload workload;
  try {
    if (may_leave_folder(bytes)) return -1;
    workload = parse_workload("input", bytes);
  } catch (const InputError&) {
    return 0;
  }
  for (const Case& problem : workload.cases) {
    geometry_of(problem);
    outline_of(problem);
    operand_bytes(problem);
    workload_digest(problem);
  }
  return 0;
}

}  // namespace
}  // namespace tilemul::bench

// NOLINTNEXTLINE(readability-identifier-naming): libFuzzer's name
extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  return tilemul::bench::read_and_use({reinterpret_cast<const char*>(data), size});
}
