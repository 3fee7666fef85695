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

add_executable(linear_layer linear_layer.cpp)
target_compile_features(linear_layer PRIVATE cxx_std_20)
target_link_libraries(linear_layer PRIVATE tilemul::tilemul)

add_executable(experts experts.cpp)
target_compile_features(experts PRIVATE cxx_std_20)
target_link_libraries(experts PRIVATE tilemul::tilemul)
