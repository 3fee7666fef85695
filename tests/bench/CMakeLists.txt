add_executable(tilemul_mock_peer mock_peer.cpp)
target_link_libraries(tilemul_mock_peer PRIVATE tilemul_bench)

add_executable(tilemul_bench_tests
  command_test.cpp
  operands_test.cpp
  race_test.cpp
  readers_test.cpp
  results_test.cpp
  suites_test.cpp
  system_test.cpp)
target_link_libraries(tilemul_bench_tests PRIVATE tilemul_bench GTest::gmock GTest::gtest_main)
target_compile_options(tilemul_bench_tests PRIVATE -O0)
target_precompile_headers(tilemul_bench_tests PRIVATE <gmock/gmock.h> <filesystem> <fstream>)
target_compile_definitions(tilemul_bench_tests PRIVATE
  TILEMUL_COMMAND="$<TARGET_FILE:tilemul_command>"
  TILEMUL_MOCK_PEER="$<TARGET_FILE:tilemul_mock_peer>"
  TILEMUL_SHARED_FOLDER="${PROJECT_SOURCE_DIR}/../shared")
add_dependencies(tilemul_bench_tests tilemul_command tilemul_mock_peer)

# These need something from outside the project, and each group is skipped as a whole without it.
set(optional_groups SharedWorkloads PythonPeers)
set(slow_groups Race CommandLine)
set(listed "")
foreach(group IN LISTS optional_groups slow_groups)
  add_test(NAME Bench.${group} COMMAND tilemul_bench_tests --gtest_filter=${group}.*)
  set_tests_properties(Bench.${group} PROPERTIES SKIP_REGULAR_EXPRESSION "\\[  PASSED  \\] 0 tests\\.\n\\[  SKIPPED \\]")
  string(APPEND listed "${group}.*:")
endforeach()
add_test(NAME Bench.Units COMMAND tilemul_bench_tests --gtest_filter=-${listed})
