# Writes OUTPUT, the C++ source that defines kernel_file() from the files of kernels/.
file(GLOB paths "${CMAKE_CURRENT_LIST_DIR}/kernels/*.wgsl")
set(cases "")
foreach(path IN LISTS paths)
  cmake_path(GET path STEM name)
  file(READ "${path}" text)
  string(REGEX REPLACE " *//[^\n]*" "" text "${text}")
  string(APPEND cases "  if (name == \"${name}\") return R\"wgsl(${text})wgsl\";\n")
endforeach()
file(WRITE "${OUTPUT}" "// Written by src/webgpu/embed.cmake.
#include \"webgpu/shader.hpp\"

std::string_view tilemul::webgpu::kernel_file(std::string_view name) {
${cases}  return {};
}
")
