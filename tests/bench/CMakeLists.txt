set_directory_properties(PROPERTIES LABELS command)
add_executable(tilemul_mock_peer mock_peer.cpp)
target_link_libraries(tilemul_mock_peer PRIVATE tilemul_bench)
target_compile_options(tilemul_mock_peer PRIVATE -O0)

file(GLOB sources CONFIGURE_DEPENDS *_test.cpp)
list(FILTER sources EXCLUDE REGEX "/many_cores_test[.]cpp$")
tilemul_join(sources all ${sources})
add_library(tilemul_bench_test_objects OBJECT ${sources} fuzz_readers.cpp many_cores_test.cpp)
target_link_libraries(tilemul_bench_test_objects PUBLIC tilemul_bench GTest::gmock GTest::gtest_main)
target_compile_options(tilemul_bench_test_objects PRIVATE -O0)
# This one searches grids, which takes minutes unoptimised.
set_source_files_properties(many_cores_test.cpp PROPERTIES COMPILE_OPTIONS -O1)
target_compile_definitions(tilemul_bench_test_objects PRIVATE
  TILEMUL_COMMAND="$<TARGET_FILE:tilemul_command>"
  TILEMUL_MOCK_PEER="$<TARGET_FILE:tilemul_mock_peer>"
  TILEMUL_SAMPLE_LISTS="${CMAKE_CURRENT_SOURCE_DIR}/data/lists"
  TILEMUL_SHARED_FOLDER="${PROJECT_SOURCE_DIR}/../shared")
if(NOT wants_command)
  return()
endif()

add_executable(tilemul_bench_tests)
target_link_libraries(tilemul_bench_tests PRIVATE tilemul_bench_test_objects)

# The groups that start processes run side by side, and the quick ones share a process.
set(listed "")
foreach(group CommandLine GgmlPeer PythonPeers Race SharedWorkloads Suites/ManyCores)
  add_test(NAME Bench.${group} COMMAND tilemul_bench_tests --gtest_filter=${group}.*)
  set_tests_properties(Bench.${group} PROPERTIES COST 50)
  string(APPEND listed "${group}.*:")
endforeach()
add_test(NAME Bench.Units COMMAND tilemul_bench_tests --gtest_filter=-${listed})

# These need something from outside the project, and are skipped as a whole without it.
set_tests_properties(Bench.GgmlPeer Bench.PythonPeers Bench.SharedWorkloads
                     PROPERTIES SKIP_REGULAR_EXPRESSION " SKIPPED ")

if(Python_EXECUTABLE)
  set_tests_properties(Bench.GgmlPeer Bench.PythonPeers PROPERTIES
                       ENVIRONMENT TILEMUL_PYTHON=${Python_EXECUTABLE})
  # Records, comparisons and the report's page, checked with Python's validators and a browser.
  tilemul_add_pytest(Command command tests/command TILEMUL_COMMAND=$<TARGET_FILE:tilemul_command>)
else()
  tilemul_leave_out(Command "Python_EXECUTABLE is not set")
endif()
