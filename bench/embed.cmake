# Writes OUTPUT, the C++ source that defines embedded_files() from FILES, a comma-separated list of
# paths relative to this folder.
string(REPLACE "," ";" paths "${FILES}")
set(entries "")
foreach(path IN LISTS paths)
  file(READ "${CMAKE_CURRENT_LIST_DIR}/${path}" text)
  string(APPEND entries "      {\"${path}\", R\"embedded(${text})embedded\"},\n")
endforeach()
file(WRITE "${OUTPUT}" "// Written by bench/embed.cmake.
#include \"bench/embedded.hpp\"

std::span<const tilemul::bench::EmbeddedFile> tilemul::bench::embedded_files() {
  static constexpr EmbeddedFile kFiles[] = {  // NOLINT(modernize-avoid-c-arrays)
${entries}  };
  return kFiles;
}
")
