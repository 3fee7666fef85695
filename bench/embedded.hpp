// Files compiled into the command, so that it works wherever it is installed.
#pragma once

#include <span>
#include <string_view>

namespace tilemul::bench {

struct EmbeddedFile {
  std::string_view path;  // relative to bench/
  std::string_view text;
};

// Defined in the source that embed.cmake writes.
std::span<const EmbeddedFile> embedded_files();

// The file's text, or nothing if there is no such file.
inline std::string_view embedded_text(std::string_view path) {
  for (const EmbeddedFile& file : embedded_files()) {
    if (file.path == path) return file.text;
  }
  return {};
}

}  // namespace tilemul::bench
