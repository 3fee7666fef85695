// The batch files of oneDNN's benchdnn: options that last until --reset, problems, and includes.
#include <sys/stat.h>

#include <algorithm>
#include <map>

#include "bench/files/disk.hpp"
#include "bench/files/normalize.hpp"
#include "bench/files/table.hpp"
#include "bench/files/words.hpp"
#include "bench/workloads/benchdnn_problem.hpp"
#include "bench/workloads/readers.hpp"

namespace tilemul::bench {
namespace {

constexpr std::size_t kMaxIncludeDepth = 16;
constexpr std::size_t kMaxIncludes = 10'000;
constexpr std::size_t kMaxOptionBytes = 4096;

// These say how to run a problem, and leave it as it is.
constexpr std::string_view kRunningOptions =
    " allowenumtagsonly attraccmode attrdeterministic attrfpmath attrscratchpad coldcache ctxexe "
    "ctxinit engine fastref fixtimesperprb globalimpl globalskipimpl impl maxmsperprb memcheck "
    "mode modemodifier perftemplate runtimedimsmasks skipimpl verbose ";
constexpr std::string_view kDrivers =
    " binary bnorm brgemm concat conv deconv eltwise gnorm graph ip lnorm lrn matmul pool prelu "
    "reduction reorder resampling rnn sdpa shuffle softmax sum ";

bool is_listed(std::string_view list, const std::string& name) {
  return list.find(" " + name + " ") != std::string_view::npos;
}

bool is_evidence(const Word& word) {
  return BenchdnnDescriptor::parse(word.text) || lower_case(word.text).starts_with("--batch=");
}

WordLines benchdnn_lines(std::string_view text) {
  return WordLines(text, 1, WordLines::Indent::is_dropped);
}

bool looks_like_benchdnn(std::string_view text) {
  for (WordLines lines = benchdnn_lines(text);
       const std::optional<std::vector<Word>> words = lines.next();) {
    if (std::any_of(words->begin(), words->end(), is_evidence)) return true;
  }
  return false;
}

class BatchReader {
 public:
  explicit BatchReader(Listing& listing) : listing_(listing) { reset(); }

  void read(std::string_view text, const std::string& path) {
    bool in_title = true;
    for (WordLines lines = benchdnn_lines(text);
         const std::optional<std::vector<Word>> words = lines.next();) {
      // A title may mention an option too, but does not start with one.
      const std::string& start = words->front().text;
      const bool is_command =
          (start.starts_with("--") && !fold(start).empty()) || start.ends_with("benchdnn");
      in_title = in_title && !is_command && std::none_of(words->begin(), words->end(), is_evidence);
      if (in_title) {
        // It may be a problem that was mistyped.
        if (const Word& first = words->front(); first.text.find_first_of("0123456789") == 0) {
          listing_.note(fmt::format("line {} of {} is taken for a title", first.line, path));
        }
        continue;
      }
      for (const Word& word : *words) read_word(word, path);
    }
  }

 private:
  void reset() {
    options_.clear();
    const ListDefaults& defaults = listing_.defaults();
    if (!defaults.dtype.empty()) options_["dt"] = {defaults.dtype};
  }

  void read_word(const Word& word, const std::string& path) {
    const std::optional<BenchdnnDescriptor> descriptor = BenchdnnDescriptor::parse(word.text);
    if (word.text.starts_with('-')) {
      read_option(word, path);
    } else if (word.text.ends_with("benchdnn")) {  // the file holds whole command lines
      driver_ = "matmul";
      reset();
    } else if (driver_ != "matmul") {
      listing_.add(Json::of_fields({}, word.line), word.text, [&](const Json& /*entry*/) -> Case {
        fail<Unsupported>("it is for benchdnn's {} driver", driver_);
      });
    } else if (descriptor) {
      add_combinations(*descriptor, word.line);
    } else {
      fail_at(word.line, "\"{}\" is neither an option nor a problem such as 16x64:64x32",
              shorten(word.text, 60));
    }
  }

  void read_option(const Word& word, const std::string& path) {
    const std::size_t equals = std::min(word.text.find('='), word.text.size());
    const std::string name = fold(word.text.substr(0, equals));
    const std::string value = word.text.substr(std::min(equals + 1, word.text.size()));
    if (value.size() > kMaxOptionBytes)
      fail_at(word.line, "an option has more than {} bytes", kMaxOptionBytes);
    if (name == "batch") {
      include(value, word.line, path);
    } else if (name == "reset") {
      reset();
    } else if (is_listed(kDrivers, name)) {
      driver_ = name;
    } else if (shapes_benchdnn_problem(name)) {
      if (equals == word.text.size()) fail_at(word.line, "{} lacks =VALUE", word.text);
      options_[name] = split(value, ',');
    } else if (!is_listed(kRunningOptions, name) && driver_ == "matmul") {
      listing_.note(
          fmt::format("the option {} is not used", shorten(word.text.substr(0, equals), 60)));
    }
  }

  // An included file shares the options, in both directions.
  void include(const std::string& name, std::size_t line, const std::string& from) {
    const std::string path =
        name.starts_with('/') ? name : from.substr(0, from.rfind('/') + 1) + name;
    struct stat status {};
    if (stat(path.c_str(), &status) != 0 || !S_ISREG(status.st_mode)) {
      fail_at(line, "--batch: there is no file {}", path);
    }
    const std::pair identity{status.st_dev, status.st_ino};
    if (std::find(open_.begin(), open_.end(), identity) != open_.end()) {
      fail_at(line, "--batch: {} includes itself", path);
    }
    if (open_.size() == kMaxIncludeDepth)
      fail_at(line, "includes nest deeper than {}", kMaxIncludeDepth);
    if (++includes_ > kMaxIncludes) fail_at(line, "there are more than {} includes", kMaxIncludes);
    const std::string bytes = read_file(path);
    included_bytes_ += bytes.size();
    if (included_bytes_ > kMaxFileBytes) {
      fail_at(line, "the includes add up to more than {} MiB", kMaxFileBytes >> 20);
    }
    open_.push_back(identity);
    try {
      read(normalize_text(bytes), path);
    } catch (const InputError& error) {
      throw InputError(error.in_file(path).what(), line);
    }
    open_.pop_back();
  }

  // The listing's limit on entries also ends a product of lists that is too large.
  void add_combinations(const BenchdnnDescriptor& descriptor, std::size_t line) {
    for (std::size_t combination = 0;; ++combination) {
      Json::Fields chosen;
      std::string suffix;
      std::size_t rest = combination;
      for (auto option = options_.rbegin(); option != options_.rend(); ++option) {
        const auto& [name, values] = *option;
        chosen.emplace_back(name, values[rest % values.size()]);
        if (values.size() > 1) suffix.insert(0, " " + name + "=" + chosen.back().second);
        rest /= values.size();
      }
      if (rest > 0) return;
      listing_.add(
          Json::of_fields(chosen, line), descriptor.name + suffix,
          [&](const Json& options) { return benchdnn_case(descriptor, options, listing_); });
    }
  }

  Listing& listing_;
  std::string driver_ = "matmul";
  std::map<std::string, std::vector<std::string>> options_;
  std::vector<std::pair<dev_t, ino_t>> open_;  // the files being included
  std::size_t includes_ = 0;
  std::size_t included_bytes_ = 0;
};

}  // namespace

bool read_benchdnn(std::string_view text, Listing& listing) {
  if (!looks_like_benchdnn(text.substr(0, kMaxTitleBytes))) return false;
  BatchReader(listing).read(text, listing.path());
  return true;
}

}  // namespace tilemul::bench
