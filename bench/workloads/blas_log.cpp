// Logs with hipblaslt-bench or rocblas-bench command lines among any other output.
#include <algorithm>
#include <cctype>
#include <map>

#include "bench/files/normalize.hpp"
#include "bench/files/words.hpp"
#include "bench/workloads/gemm_fields.hpp"
#include "bench/workloads/readers.hpp"

namespace tilemul::bench {
namespace {

using Options = std::map<std::string, std::string>;

// These pick or time a kernel, and leave the product as it is.
constexpr std::string_view kTuningOptions =
    " algo algomethod alphai apimethod batchmode betai colditers computeinputtypea "
    "computeinputtypeb computetype device f flags flush function i initialization iters j "
    "printkernelinfo requestedsolution rotating scaletype skipslowsolutionratio solutionindex "
    "splitk stridec strided usegputimer v verify wgm workspace ";

// A negative number is a value.
bool is_option(const std::string& word) {
  const std::size_t letter = word.find_first_not_of('-');
  return letter > 0 && letter < word.size() &&
         std::isalpha(static_cast<unsigned char>(word[letter])) != 0;
}

Options options_of(std::vector<Word>::const_iterator word, std::vector<Word>::const_iterator end) {
  Options options;
  for (; word != end && word->text.find_first_of("|>&") != 0 && word->text != "2>&1"; ++word) {
    if (!is_option(word->text))
      fail_at(word->line, "\"{}\" belongs to no option", shorten(word->text, 60));
    const std::size_t equals = word->text.find('=');
    std::string name = fold(word->text.substr(0, equals));
    if (name == "r") name = "precision";
    if (name == "sizem" || name == "sizen" || name == "sizek") name = name.back();
    const bool takes_value = name.size() == 1 && name != "v";
    std::string value = "true";
    if (equals != std::string::npos) {
      value = word->text.substr(equals + 1);
    } else if (word + 1 != end && !is_option(word[1].text) &&
               word[1].text.find_first_of("|>&") != 0) {
      value = (++word)->text;
    } else if (takes_value) {
      fail_at(word->line, "{} has no value", word->text);
    }
    // A group repeats the options for each of its products.
    if (!options.emplace(name, value).second && options[name] != value)
      options["groupedgemm"] = "1";
  }
  return options;
}

void add_command(Options options, bool rocblas, std::size_t line, Listing& listing) {
  const std::string function = options.contains("f") ? options["f"] : options["function"];
  const bool is_product =
      function.empty() || fold(function) == "matmul" || fold(function).starts_with("gemm");
  if (!is_product || options.contains("yaml")) {
    return listing.add(
        Json::of_fields({}, line), "",
        [&](const Json& /*entry*/) -> Case {
          fail<Unsupported>("it runs {}", is_product ? "a YAML file" : function);
        },
        fmt::format("line {}", line));
  }
  for (const char* size : {"m", "n", "k"}) {
    if (options.emplace(size, "128").second) listing.note("a size that is not given is 128");
  }
  // --precision is the default of each type. Spelling them out keeps --d_type apart from "dtype".
  const std::string precision =
      options.emplace("precision", rocblas ? "f32_r" : "f16_r").first->second;
  for (const char* type : {"atype", "btype", "dtype"}) options.emplace(type, precision);
  for (const auto& [name, value] : options) {
    if (is_gemm_field(name) || kTuningOptions.find(" " + name + " ") != std::string::npos) continue;
    listing.note(fmt::format("the option \"{}\" is not used", shorten(name, 60)));
  }
  add_gemm(Json::of_fields({options.begin(), options.end()}, line), blas_convention(""), listing);
}

struct BenchCommand {
  std::size_t start = 0;  // of the program's name
  std::size_t options = 0;
  std::size_t line = 0;
  bool commented = false;
};

// By plain search: a log's prefixes have quotes and # signs that mean nothing to a shell.
std::vector<BenchCommand> find_commands(std::string_view lower) {
  constexpr std::string_view kSuffix = "-bench";
  std::vector<BenchCommand> commands;
  std::size_t line = 1;
  std::size_t counted = 0;
  std::size_t line_start = 0;
  for (std::size_t at = 0; (at = lower.find(kSuffix, at + 1)) != std::string_view::npos;) {
    const std::string_view before = lower.substr(0, at);
    if (!before.ends_with("hipblaslt") && !before.ends_with("rocblas")) continue;
    const std::size_t next = lower.find_first_not_of(" \t\"", at + kSuffix.size());
    if (next == at + kSuffix.size() || next == std::string_view::npos) continue;
    if (lower[next] != '-' && lower[next] != '\\') continue;
    for (; counted < at; ++counted) {
      if (lower[counted] != '\n') continue;
      ++line;
      line_start = counted + 1;
    }
    if (commands.size() == kMaxEntries)
      fail_at(line, "there are more than {} entries", kMaxEntries);
    commands.push_back({before.find_last_of(" \t\n") + 1, next, line, lower[line_start] == '#'});
  }
  return commands;
}

bool gives_shape(const Word& word) {
  const std::string name = fold(word.text.substr(0, word.text.find('=')));
  const auto names = {"m", "n", "k", "sizem", "sizen", "sizek", "yaml"};
  return is_option(word.text) && std::find(names.begin(), names.end(), name) != names.end();
}

}  // namespace

bool read_blas_log(std::string_view text, Listing& listing) {
  const std::string lower = lower_case(text);
  const std::vector<BenchCommand> commands = find_commands(lower);
  const auto words_of = [&](const BenchCommand& command) {
    const std::size_t end = &command == &commands.back() ? text.size() : (&command + 1)->start;
    const std::size_t length = end - std::min(end, command.options);
    WordLines lines(text.substr(command.options, length), command.line);
    return lines.next().value_or(std::vector<Word>{});
  };
  // The title of another format may name the program too.
  const auto has_shape = [&](const BenchCommand& command) {
    const std::vector<Word> words = words_of(command);
    return !command.commented && std::any_of(words.begin(), words.end(), gives_shape);
  };
  if (std::none_of(commands.begin(), commands.end(), has_shape)) return false;
  for (const BenchCommand& command : commands) {
    if (!has_shape(command)) {
      listing.note(fmt::format("line {} is taken for a remark", command.line));
      continue;
    }
    const std::vector<Word> words = words_of(command);
    const std::string_view program(&lower[command.start], command.options - command.start);
    add_command(options_of(words.begin(), words.end()),
                program.find("rocblas-bench") != std::string_view::npos, command.line, listing);
  }
  return true;
}

}  // namespace tilemul::bench
