# Built with the tests so that it keeps compiling, and run only by hand.
find_package(benchmark REQUIRED)
add_executable(tilemul_microbench kernels.cpp)
target_link_libraries(tilemul_microbench PRIVATE tilemul_internal benchmark::benchmark)
set_target_properties(tilemul_microbench PROPERTIES
                      RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
