#include "bench/report/page.hpp"

#include <fmt/format.h>
#include <openssl/evp.h>

#include <algorithm>
#include <array>
#include <map>
#include <set>

#include "bench/charts/report_charts.hpp"
#include "bench/embedded.hpp"
#include "bench/errors.hpp"
#include "bench/output/text.hpp"
#include "bench/report/table.hpp"

namespace tilemul::bench {
namespace {

using Tally = std::map<Status, std::size_t>;

std::string element(std::string_view tag, std::string_view text) {
  return fmt::format("<{0}>{1}</{0}>\n", tag, markup_text(text));
}

// In base 64, as a content security policy wants it.
std::string script_hash(std::string_view script) {
  std::array<unsigned char, 32> hash{};
  if (EVP_Digest(script.data(), script.size(), hash.data(), nullptr, EVP_sha256(), nullptr) != 1) {
    fail<std::runtime_error>("OpenSSL cannot compute SHA-256");
  }
  std::array<unsigned char, 45> text{};
  const int length = EVP_EncodeBlock(text.data(), hash.data(), static_cast<int>(hash.size()));
  return {text.begin(), text.begin() + length};
}

std::string provenance(const std::vector<SavedCase>& cases) {
  std::set<std::string> machines;
  std::set<std::string> times;
  std::set<std::pair<std::string, std::string>> versions;
  for (const SavedCase& saved : cases) {
    const Host& host = saved.host;
    const std::string details =
        saved.conditions.on_gpu()
            ? "timer: " + saved.conditions.timer
            : fmt::format("CPUs: {}, {} GiB", host.count, host.memory_bytes >> 30);
    machines.insert(fmt::format("{} ({}), {}, {}, {}", host.product, host.architecture, details,
                                host.system, host.kernel));
    times.insert(saved.observed_at);
    for (const Contender& contender : saved.contenders)
      versions.emplace(contender.name, contender.version);
  }
  std::string html = "<dl>\n";
  for (const std::string& machine : machines)
    html += element("dt", "Machine") + element("dd", machine);
  html += element("dt", "Date") +
          element("dd", *times.begin() + (times.size() > 1 ? " to " + *times.rbegin() : ""));
  for (const auto& [name, version] : versions) html += element("dt", name) + element("dd", version);
  return html + "</dl>\n";
}

std::string skipped_list(const std::vector<std::string>& skipped) {
  if (skipped.empty()) return "";
  std::string html =
      "<details>" +
      element("summary", fmt::format("Entries that could not be run: {}", skipped.size())) +
      "<ul>\n";
  for (std::string entry : skipped) {
    for (std::size_t tab = entry.find('\t'); tab != std::string::npos; tab = entry.find('\t', tab))
      entry.replace(tab, 1, ": ");
    html += element("li", entry);
  }
  return html + "</ul></details>\n";
}

std::string dropouts(const Tally& tally) {
  std::string html;
  for (const auto& [status, count] : tally) {
    if (status != Status::ok) html += fmt::format(", <mark>{} {}</mark>", count, name_of(status));
  }
  return html;
}

std::string summary(const Section& section) {
  Tally own;
  std::map<std::string, Tally> peers;
  std::size_t unscored = 0;
  for (const CaseResult& result : section.results) {
    ++own[result.own().status];
    if (!result.problem.scored) {
      ++unscored;
      continue;
    }
    for (const Outcome& peer : std::span(result.outcomes).subspan(1))
      ++peers[peer.name][peer.status];
  }
  std::string html = fmt::format("<p>{} of {} correct", own[Status::ok],
                                 count_of(section.results.size(), "case")) +
                     dropouts(own);
  if (unscored > 0) html += "; the means leave out " + count_of(unscored, "correctness case");
  html += section.standings.empty()
              ? "."
              : ". Geometric means of tilemul's speed-up, with 95% intervals:";
  html += "</p>\n<ul class='standings'>\n";
  for (const Standing& standing : section.standings) {
    html += fmt::format("<li><b>{}</b> against {}: faster in {} of {}",
                        speedup_text(standing.speedup, 3), markup_text(standing.opponent),
                        standing.wins, count_of(standing.cases, "case"));
    if (standing.wins < standing.cases)
      html += fmt::format(", <mark>slower in {}</mark>", standing.cases - standing.wins);
    html += dropouts(peers[standing.opponent]) + "</li>\n";
    peers.erase(standing.opponent);
  }
  for (const auto& [name, tally] : peers)
    html += fmt::format("<li>{} finished no case{}</li>\n", markup_text(name), dropouts(tally));
  return html + "</ul>\n";
}

std::string figure(std::string_view name, const std::string& chart, std::string_view caption) {
  if (chart.empty()) return "";
  return fmt::format("<figure class='{}'>\n{}{}</figure>\n", name, element("figcaption", caption),
                     chart);
}

std::string section_html(const Section& section) {
  std::string title = section.suite + ": " + section.place;
  for (const std::string& condition : section.conditions) title += ", " + condition;
  return "<section>\n" + element("h2", title) + summary(section) +
         figure("speedups", speedup_chart(section),
                "Speed-up per case: the peer's time over tilemul's, with its 95% interval. In the "
                "shaded part tilemul is slower.") +
         figure("roofline", roofline_chart(section),
                "Roofline. Each case has its own measured ceilings, and the roofs show their "
                "range. A peer with other arithmetic may pass them. Empty products are left out.") +
         sortable_table(section) + "</section>\n";
}

}  // namespace

std::string machine_caption(const std::vector<SavedCase>& cases) {
  std::set<std::string> machines;
  for (const SavedCase& saved : cases)
    machines.insert(saved.conditions.on_gpu() ? saved.place()
                                              : saved.host.product + ", " + saved.place());
  return fmt::format("{}", fmt::join(machines, "; "));
}

std::string report_page(const std::vector<SavedCase>& cases, const std::vector<Section>& sections,
                        const std::vector<std::string>& skipped) {
  const std::string_view script = embedded_text("report/page.js");
  std::string html = fmt::format(
      "<!doctype html>\n{}<html lang='en'>\n<head>\n<meta charset='utf-8'>\n"
      "<meta http-equiv='Content-Security-Policy' "
      "content=\"default-src 'none'; style-src 'unsafe-inline'; script-src 'sha256-{}'\">\n"
      "<meta name='viewport' content='width=device-width, initial-scale=1'>\n"
      "<title>tilemul report</title>\n<style>\n{}</style>\n</head>\n<body>\n"
      "<h1>tilemul report</h1>\n",
      kGeneratorMarker, script_hash(script), embedded_text("report/page.css"));
  html +=
      overview_chart(sections, machine_caption(cases)) + provenance(cases) + skipped_list(skipped);
  for (const Section& section : sections) html += section_html(section);
  return html + fmt::format("<script>{}</script>\n</body>\n</html>\n", script);
}

}  // namespace tilemul::bench
