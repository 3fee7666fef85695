# CONTRIBUTING.md says what each folder and each part is for. A part's tests have its name as their
# label, and a file named *_test.cpp or test_*.py is picked up without being listed.
set(TILEMUL_TEST_PARTS "cpu;portable;emulated;gpu;webgpu;python;command;llama;docs" CACHE STRING
    "Any of cpu, portable (which adds those kernels to it), emulated, gpu, webgpu, python, command, llama, docs, asan and tsan")
option(TILEMUL_TEST_BY_NAME "List each test in CTest, and not shards of them" OFF)
foreach(part ${TILEMUL_TEST_PARTS})
  set(wants_${part} ON)
endforeach()

if(CMAKE_CROSSCOMPILING)
  include(googletest_from_source.cmake)
else()
  find_package(GTest REQUIRED)
endif()
find_package(nlohmann_json REQUIRED)
include(GoogleTest)
include(functions.cmake)

tilemul_join(harness all
  harness/call.cpp harness/gather_regimes.cpp harness/guarded_memory.cpp harness/index.cpp
  harness/invariance.cpp harness/mxfp4_operand.cpp harness/mxfp4_regimes.cpp harness/operand.cpp
  harness/random_product.cpp harness/regimes.cpp harness/scaled_operand.cpp harness/thinning.cpp)
# This arithmetic takes far longer than the library that it checks.
tilemul_join(arithmetic arithmetic
  harness/array.cpp harness/byte_operand.cpp harness/gguf.cpp harness/layout.cpp harness/mxfp4.cpp
  harness/mxfp4_layout.cpp harness/numbers.cpp harness/reference.cpp harness/scaled.cpp)
set_source_files_properties(${arithmetic} PROPERTIES COMPILE_OPTIONS -O3)
add_library(tilemul_test_harness STATIC EXCLUDE_FROM_ALL
  ${harness} ${arithmetic} harness/executors.cpp harness/main.cpp)
target_include_directories(tilemul_test_harness PUBLIC . ${PROJECT_SOURCE_DIR}/include)
target_link_libraries(tilemul_test_harness PUBLIC GTest::gmock GTest::gtest Threads::Threads)
target_compile_options(tilemul_test_harness PRIVATE -O1)

file(GLOB test_sources CONFIGURE_DEPENDS
     api/*_test.cpp conformance/*_test.cpp core/*_test.cpp cpu/*_test.cpp
     formats/*_test.cpp gpu/*_test.cpp harness/*_test.cpp)
list(FILTER test_sources EXCLUDE REGEX "/gpu/simulated_[^/]*$")  # see simulator/
if(CMAKE_CROSSCOMPILING)
  # The rest run no kernel, so the host's results hold for Arm.
  list(FILTER test_sources INCLUDE REGEX "/(conformance|cpu|formats)/[^/]*$")
  list(FILTER test_sources EXCLUDE REGEX "/(amx.*|partition|plan|scratch|thread_count|tuning)_test.cpp$")
endif()

# Some tests stay apart: the thread sanitizer and the emulator replace theirs, and one has its own flags.
set(threaded_tests "")
foreach(source ${test_sources})
  file(STRINGS ${source} includes REGEX "^#include <thread>")
  if(includes)
    list(APPEND threaded_tests ${source})
  endif()
endforeach()
set(apart ${test_sources})
list(FILTER apart INCLUDE REGEX "/(amx|golden)_test[.]cpp$")
list(APPEND apart ${threaded_tests})
list(REMOVE_ITEM test_sources ${apart})
tilemul_join(test_sources all_test ${test_sources})

# These are compiled once. The emulators, the simulator and the sanitizers link the same objects.
add_library(tilemul_test_objects OBJECT EXCLUDE_FROM_ALL harness/gpu_target.cpp harness/targets.cpp
            ${test_sources} ${apart})
target_link_libraries(tilemul_test_objects PUBLIC
  tilemul_test_harness tilemul_internal nlohmann_json::nlohmann_json)
# Test bodies are not hot, and compile several times faster unoptimised.
target_compile_options(tilemul_test_objects PRIVATE -O0)
target_precompile_headers(tilemul_test_objects PRIVATE
  <gmock/gmock.h> <gtest/gtest.h> <tilemul/tilemul.hpp>)
# These name the clone, so they are kept from the objects that ccache can share with other clones.
set_source_files_properties(${CMAKE_CURRENT_BINARY_DIR}/joined/tests/gpu/all_test.cpp PROPERTIES
  COMPILE_DEFINITIONS TILEMUL_SUITES_DIR="${PROJECT_SOURCE_DIR}/bench/suites")
set_source_files_properties(conformance/golden_test.cpp PROPERTIES COMPILE_DEFINITIONS
  TILEMUL_GOLDEN_FILE="${PROJECT_SOURCE_DIR}/../shared/cases/fusedmatmul-golden.json")

if(wants_cpu OR wants_gpu)
  add_executable(tilemul_tests)
  target_link_libraries(tilemul_tests PRIVATE tilemul_test_objects)
endif()
if(wants_cpu OR wants_emulated)
  add_subdirectory(shared_library)
endif()
if(CMAKE_CROSSCOMPILING)
  include(arm_under_qemu.cmake)
  return()
endif()

set(on_a_real_gpu */cuda*:*/hip*)
if(wants_cpu)
  tilemul_add_tests(Cpu tilemul_tests cpu 7 -*portable*:${on_a_real_gpu})
  if(wants_portable)
    tilemul_add_tests(Portable tilemul_tests cpu 3 *portable*)
  endif()
  add_test(NAME Layers.KernelsAndTheLibraryIncludeOnlyWhatTheyMay
           COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/layers_test.sh ${PROJECT_SOURCE_DIR}/src)
  set_tests_properties(Layers.KernelsAndTheLibraryIncludeOnlyWhatTheyMay PROPERTIES LABELS cpu)
  add_subdirectory(microbench)
endif()
if(wants_emulated AND CMAKE_SYSTEM_NAME STREQUAL "Linux" AND CMAKE_SYSTEM_PROCESSOR STREQUAL "x86_64")
  add_subdirectory(emulation)
endif()
if(wants_gpu)
  tilemul_discover_tests(tilemul_tests gpu ${on_a_real_gpu})
  add_subdirectory(gpu)
  add_subdirectory(simulator)
  add_subdirectory(stand_ins)
endif()
if(wants_webgpu)
  add_subdirectory(webgpu)
endif()
if(wants_python AND TILEMUL_BUILD_PYTHON)
  tilemul_add_pytest(Python python tests/python PYTHONPATH=${PROJECT_BINARY_DIR}/python)
endif()
if(TILEMUL_BUILD_COMMAND AND (wants_command OR wants_asan))
  add_subdirectory(bench)
endif()
if(wants_command)
  add_subdirectory(install)
endif()
if(wants_llama AND TARGET ggml-tilemul)
  add_subdirectory(llama)
endif()
if(wants_docs AND TILEMUL_BUILD_COMMAND AND TILEMUL_BUILD_PYTHON)
  tilemul_add_pytest(Docs docs tests/docs PYTHONPATH=${PROJECT_BINARY_DIR}/python
                     TILEMUL_BUILD=${PROJECT_BINARY_DIR})
endif()
if(wants_asan OR wants_tsan)
  add_subdirectory(sanitized)
endif()
