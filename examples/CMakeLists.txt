# Builds on its own against an installed tilemul:
#
#   cmake -S examples -B build/examples -DCMAKE_PREFIX_PATH=PREFIX && cmake --build build/examples
cmake_minimum_required(VERSION 3.21)
project(tilemul_examples LANGUAGES C CXX)

if(NOT TARGET tilemul::tilemul)
  find_package(tilemul REQUIRED)
endif()

add_executable(product product.c)
target_link_libraries(product PRIVATE tilemul::tilemul)

foreach(name experts linear_layer webgpu)
  add_executable(${name} ${name}.cpp)
  target_compile_features(${name} PRIVATE cxx_std_20)
  target_link_libraries(${name} PRIVATE tilemul::tilemul)
endforeach()
