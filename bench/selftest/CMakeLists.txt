# The self-test needs nothing but the library, so that it can go where the command's dependencies
# are absent.
add_library(tilemul_selftest STATIC EXCLUDE_FROM_ALL selftest.cpp trial.cpp webgpu_kernels.cpp)
target_include_directories(tilemul_selftest PUBLIC ${PROJECT_SOURCE_DIR})
target_link_libraries(tilemul_selftest PUBLIC tilemul_internal)

add_executable(tilemul_selftest_command EXCLUDE_FROM_ALL main.cpp)
target_link_libraries(tilemul_selftest_command PRIVATE tilemul_selftest)
set_target_properties(tilemul_selftest_command PROPERTIES
  OUTPUT_NAME tilemul-selftest
  RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
