#include "bench/workloads/listing.hpp"

#include <algorithm>
#include <map>

#include "bench/errors.hpp"
#include "bench/files/normalize.hpp"
#include "bench/records/saved_case.hpp"

namespace tilemul::bench {
namespace {

constexpr std::size_t kMaxNameBytes = 1000;
constexpr std::size_t kMostNotes = 20;

}  // namespace

void Listing::add(const Json& entry, std::string_view name, const Read& read,
                  const std::string& description) {
  const std::size_t number = workload_.cases.size() + workload_.skipped.size() + 1;
  if (number > kMaxEntries) fail_at(entry.line(), "there are more than {} entries", kMaxEntries);
  const std::string place = fmt::format("entry {}", number);
  const std::string label = shorten(trim(name), kMaxNameBytes);
  const std::size_t notes = workload_.notes.size();
  try {
    Case problem = read(entry.as_root());
    if (!label.empty()) problem.name = label;
    if (problem.name.empty()) problem.name = place;
    workload_.cases.push_back(std::move(problem));
  } catch (const Unsupported& reason) {
    workload_.notes.resize(notes);
    const std::string& unnamed = description.empty() ? place : description;
    workload_.skipped.push_back({label.empty() ? unnamed : label, reason.what()});
  } catch (const InputError& error) {
    fail_at(error.line != 0 ? error.line : entry.line(), "{}{}: {}", place,
            label.empty() ? "" : " (" + label + ")", error.what());
  }
}

void Listing::add_named(const std::vector<Json>& entries, const Read& read) {
  for (const Json& entry : entries) add(entry, entry.text_or("name", ""), read);
}

Workload Listing::finish() {
  std::vector<Case> distinct;
  // Only namesakes can be repeats, and a digest is slow to make.
  std::map<std::string, std::size_t> uses;
  for (const Case& problem : workload_.cases) ++uses[problem.name];
  std::map<std::string, std::size_t> places;
  for (Case& problem : workload_.cases) {
    const std::string key = uses[problem.name] == 1 ? problem.name : case_key("", problem, {});
    const auto [place, is_new] = places.try_emplace(key, distinct.size());
    if (is_new) {
      distinct.push_back(std::move(problem));
    } else {
      distinct[place->second].calls += problem.calls;
    }
  }
  workload_.cases = std::move(distinct);
  return std::move(workload_);
}

void Listing::note(const std::string& text) {
  std::vector<std::string>& notes = workload_.notes;
  if (notes.size() > kMostNotes || std::find(notes.begin(), notes.end(), text) != notes.end()) {
    return;
  }
  notes.push_back(notes.size() == kMostNotes ? "there are more notes like these" : text);
}

}  // namespace tilemul::bench
