# The library that ships, with all its kernels and so all its plans, under the sanitizers.
#
# Most of a build's time goes into the tests' own code and into kernels that this CPU cannot run, and
# checking those finds nothing. So the rest is compiled again with a sanitizer's checks, and linked
# ahead of the ordinary objects, whose twins the linker then never takes.

get_target_property(library tilemul_objects SOURCES)
list(FILTER library INCLUDE REGEX "^(api|core|cpu|formats)/.*[.]cpp$|/joined/src/gpu/")
list(APPEND library api/gpu_support.cpp api/support.cpp cpu/ceilings.cpp)
list(TRANSFORM library PREPEND ${PROJECT_SOURCE_DIR}/src/ REGEX "^[^/]")
set(kernels ${library})
list(FILTER kernels INCLUDE REGEX "/cpu/isa/")
list(FILTER kernels EXCLUDE REGEX "/(arm|x86)[.]cpp$")
list(REMOVE_ITEM library ${kernels})
foreach(path ${library} ${kernels})
  foreach(property COMPILE_DEFINITIONS COMPILE_OPTIONS)
    get_property(value SOURCE ${path} TARGET_DIRECTORY tilemul_objects PROPERTY ${property})
    list(REMOVE_ITEM value -O2)
    set_property(SOURCE ${path} PROPERTY ${property} ${value})
  endforeach()
endforeach()

# Builds tilemul_NAME_tests. KERNELS and TESTS are patterns of the files that get the checks too.
# With DECODERS, so do all the decoders of those kernels' sets.
function(tilemul_add_sanitized name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "DECODERS" "KERNELS;TESTS" "FLAGS")
  add_library(tilemul_${name} INTERFACE)
  target_compile_options(tilemul_${name} INTERFACE ${arg_FLAGS} -g1 -fno-omit-frame-pointer -UNDEBUG)
  target_link_options(tilemul_${name} INTERFACE ${arg_FLAGS})

  set(sources ${kernels})
  list(FILTER sources INCLUDE REGEX "/(${arg_KERNELS})(_quantized)?[.]cpp$")
  list(APPEND sources ${library})
  foreach(source ${sources})
    string(REGEX REPLACE ".*/(.*)_quantized[.]cpp$" "${PROJECT_BINARY_DIR}/src/decoders/\\1_all.cpp" all ${source})
    if(arg_DECODERS AND NOT all STREQUAL source AND EXISTS ${all})
      get_property(options SOURCE ${source} PROPERTY COMPILE_OPTIONS)
      # A bad pointer still shows when it is used. Checking each as it is formed, and each local's
      # scope, would nearly triple the minutes that these take to compile.
      set_property(SOURCE ${all} PROPERTY COMPILE_OPTIONS ${options}
                   -fno-sanitize=null,object-size,pointer-overflow -fno-sanitize-address-use-after-scope)
      list(APPEND sources ${all})
    endif()
  endforeach()
  add_library(tilemul_${name}_objects OBJECT ${sources})
  target_link_libraries(tilemul_${name}_objects PUBLIC tilemul_${name} tilemul_internal)
  target_compile_definitions(tilemul_${name}_objects PRIVATE
    $<TARGET_PROPERTY:tilemul_objects,COMPILE_DEFINITIONS>)
  target_compile_options(tilemul_${name}_objects PRIVATE -O1 -ffp-contract=off
                         $<$<CXX_COMPILER_ID:GNU>:-Wno-maybe-uninitialized>)

  tilemul_precompile_standard_headers(tilemul_${name}_objects)

  file(GLOB tests CONFIGURE_DEPENDS ../*/*.cpp)
  list(FILTER tests INCLUDE REGEX "/(${arg_TESTS})[.]cpp$")
  tilemul_join(tests ${name} ${tests})
  add_executable(tilemul_${name}_tests ${tests})
  target_compile_options(tilemul_${name}_tests PRIVATE -O0)
  target_precompile_headers(tilemul_${name}_tests PRIVATE <gmock/gmock.h> <tilemul/tilemul.hpp>)
  target_link_libraries(tilemul_${name}_tests PRIVATE tilemul_${name}_objects
    "$<FILTER:$<TARGET_OBJECTS:tilemul_test_objects>,EXCLUDE,/(${arg_TESTS})[.]cpp|cmake_pch>"
    tilemul_test_harness tilemul_internal)
  add_dependencies(tilemul_${name}_tests tilemul_test_objects)
endfunction()

if(wants_asan)
  include(address.cmake)
endif()

if(wants_tsan)
  # Every test runs, on every set. Threads meet in the same code on all of them, so the checks go
  # into the portable kernels, and into the tests that have threads of their own: it must see those
  # synchronise.
  list(TRANSFORM threaded_tests REPLACE ".*/(.*)[.]cpp$" "\\1" OUTPUT_VARIABLE threaded)
  list(JOIN threaded "|" threaded)
  tilemul_add_sanitized(tsan FLAGS -fsanitize=thread KERNELS portable TESTS "executors|${threaded}")
  # This sanitizer refuses threads in the child of a fork.
  tilemul_add_shards(Tsan tilemul_tsan_tests -Fork.*:*DeathTest.* LABEL tsan SHARDS 5 THINNING 18
                     ENVIRONMENT
                     TSAN_OPTIONS=halt_on_error=1:atexit_sleep_ms=0:allocator_may_return_null=1)
endif()
