# What the tests' folders share.

# Half of the time of a copy of the library goes into parsing the standard headers. Kernels have
# flags of their own, and cannot share these. The host's build goes without, so a missing include
# still shows.
function(tilemul_precompile_standard_headers target)
  target_precompile_headers(${target} PRIVATE <algorithm> <array> <atomic> <cmath> <functional>
                            <memory> <mutex> <numeric> <optional> <span> <sstream> <vector>)
  get_target_property(kernels ${target} SOURCES)
  list(FILTER kernels INCLUDE REGEX "(isa|decoders)/")
  get_target_property(folder ${target} SOURCE_DIR)
  list(TRANSFORM kernels PREPEND ${folder}/ REGEX "^[^/]")
  set_source_files_properties(${kernels} TARGET_DIRECTORY ${target} PROPERTIES SKIP_PRECOMPILE_HEADERS ON)
endfunction()

# One CTest test for each GoogleTest test that matches `filter`.
function(tilemul_discover_tests program label filter)
  gtest_discover_tests(${program} DISCOVERY_MODE PRE_TEST DISCOVERY_TIMEOUT 600 NO_PRETTY_VALUES
                       TEST_FILTER ${filter} PROPERTIES LABELS ${label})
endfunction()

# Runs the tests that match `filter` in a few processes, where starting one is slow. THINNING is the
# default: an unthinned run sets TILEMUL_TEST_THINNING to 1.
function(tilemul_add_shards name program filter)
  cmake_parse_arguments(PARSE_ARGV 3 arg "" "LABEL;SHARDS;THINNING" "LAUNCHER;ENVIRONMENT")
  set(thinned "")
  if(arg_THINNING)
    set(thinned sh -c "TILEMUL_TEST_THINNING=\${TILEMUL_TEST_THINNING:-${arg_THINNING}} exec \"$@\"" sh)
  endif()
  math(EXPR last_shard "${arg_SHARDS} - 1")
  foreach(shard RANGE ${last_shard})
    set(environment GTEST_TOTAL_SHARDS=${arg_SHARDS} GTEST_SHARD_INDEX=${shard} ${arg_ENVIRONMENT})
    add_test(NAME ${name}.Shard${shard}
             COMMAND ${thinned} ${arg_LAUNCHER} $<TARGET_FILE:${program}> --gtest_filter=${filter})
    # The long tests start first, so that no core waits at the end.
    set_tests_properties(${name}.Shard${shard} PROPERTIES ENVIRONMENT "${environment}" COST 100
                         LABELS "${arg_LABEL}" FAIL_REGULAR_EXPRESSION "Running 0 tests")
  endforeach()
endfunction()

# Starting a large program for each of its tests takes longer than most of them, so they run in
# shards unless they are to be picked by name.
function(tilemul_add_tests name program label shards filter)
  if(TILEMUL_TEST_BY_NAME)
    tilemul_discover_tests(${program} ${label} ${filter})
  else()
    tilemul_add_shards(${name} ${program} ${filter} LABEL ${label} SHARDS ${shards})
  endif()
endfunction()

# Splits the folder's tests by file. Importing PyTorch takes longer than most files, so a few share a
# process unless they are to be picked by name. The rest is their environment.
function(tilemul_add_pytest name label folder)
  file(GLOB files CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/${folder}/test_*.py)
  # Tests run side by side, so a thread that spins takes another test's core.
  set(environment OMP_WAIT_POLICY=passive ${ARGN})
  set(index 0)
  set(tests "")
  foreach(file ${files})
    math(EXPR shard "${index} % 4")
    math(EXPR index "${index} + 1")
    set(test Shard${shard})
    if(TILEMUL_TEST_BY_NAME)
      cmake_path(GET file STEM test)
    endif()
    list(APPEND tests ${test})
    list(APPEND files_of_${test} ${file})
  endforeach()
  list(REMOVE_DUPLICATES tests)
  foreach(test ${tests})
    add_test(NAME ${name}.Pytest.${test} COMMAND ${Python_EXECUTABLE} -m pytest ${files_of_${test}}
             WORKING_DIRECTORY ${PROJECT_SOURCE_DIR})
    set_tests_properties(${name}.Pytest.${test} PROPERTIES LABELS ${label} ENVIRONMENT "${environment}" COST 150)
  endforeach()
endfunction()

# Stands for tests that cannot be built here, so that their absence shows as a skip.
function(tilemul_leave_out name reason)
  message(STATUS "tilemul: the tests leave out ${name}, since ${reason}")
  add_test(NAME ${name} COMMAND ${CMAKE_COMMAND} -E echo "left out, since ${reason}")
  set_tests_properties(${name} PROPERTIES SKIP_REGULAR_EXPRESSION "left out")
endfunction()

# The instruction sets of x86-64 that this machine runs, as the tests' names spell them.
set(native_sets "")
if(EXISTS /proc/cpuinfo AND NOT CMAKE_CROSSCOMPILING)
  file(READ /proc/cpuinfo cpuinfo LIMIT 16384)
  set(sets avx2 avx_vnni avx512 avx512_vnni avx512_bf16 amx)
  set(flags avx2 avx_vnni avx512vl avx512_vnni avx512_bf16 amx_bf16)
  foreach(set flag IN ZIP_LISTS sets flags)
    if(cpuinfo MATCHES " ${flag}[ \n]")
      list(APPEND native_sets ${set})
    endif()
  endforeach()
endif()
