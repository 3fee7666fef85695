# The same test objects and self-test, linked with x86's later extensions built on SIMDe and the
# model of AMX. These objects come first, so the linker never takes their twins from the library.
set_directory_properties(PROPERTIES LABELS emulated)
set(lacking avx_vnni avx512 avx512_vnni avx512_bf16 amx)
list(REMOVE_ITEM lacking ${native_sets} "")
if(NOT lacking)
  return()
endif()
find_path(TILEMUL_SIMDE simde/x86/avx512.h REQUIRED)

set(isa ${PROJECT_SOURCE_DIR}/src/cpu/isa)
file(GLOB sources CONFIGURE_DEPENDS ${isa}/amx*.cpp ${isa}/avx512*.cpp)
add_library(tilemul_emulated OBJECT ${sources} ${isa}/avx2_quantized.cpp ${isa}/x86.cpp
            ${PROJECT_BINARY_DIR}/src/decoders/avx2_all.cpp ${PROJECT_BINARY_DIR}/src/decoders/avx512_all.cpp)
# The headers in include/ take the place of the library's own.
target_include_directories(tilemul_emulated PUBLIC
  include .. ${PROJECT_SOURCE_DIR}/src ${PROJECT_SOURCE_DIR}/include)
target_include_directories(tilemul_emulated SYSTEM PRIVATE ${TILEMUL_SIMDE})
target_compile_definitions(tilemul_emulated PRIVATE TILEMUL_EMULATED)
target_compile_options(tilemul_emulated PRIVATE -O1 -mavx2 -mfma -mf16c -ffp-contract=off -Wno-psabi
                       $<$<CXX_COMPILER_ID:GNU>:-Wno-maybe-uninitialized>)

# One test uses the tile instructions itself.
add_executable(tilemul_emulated_tests ../cpu/amx_test.cpp
               $<FILTER:$<TARGET_OBJECTS:tilemul_test_objects>,EXCLUDE,/amx_test>)
target_compile_options(tilemul_emulated_tests PRIVATE -O0)
target_link_libraries(tilemul_emulated_tests PRIVATE
  tilemul_emulated tilemul_test_harness tilemul_internal)
add_executable(tilemul_emulated_selftest ${PROJECT_SOURCE_DIR}/bench/selftest/main.cpp)
target_link_libraries(tilemul_emulated_selftest PRIVATE tilemul_emulated tilemul_selftest)

# The emulation itself needs AVX2.
set(runner "")
if(NOT avx2 IN_LIST native_sets)
  find_program(TILEMUL_QEMU qemu-x86_64 REQUIRED)
  set(runner ${TILEMUL_QEMU} -cpu Haswell,check=off)
endif()

add_test(NAME Simde.Selftest COMMAND ${runner} $<TARGET_FILE:tilemul_emulated_selftest>)
set_tests_properties(Simde.Selftest PROPERTIES COST 100)
foreach(set ${lacking})
  # A target's name ends in its set's, and a kernel's starts with it.
  set(filter */${set}:*/${set}_*)
  set(thinning 1)
  if(set STREQUAL amx)
    string(APPEND filter :Amx.*)
    set(thinning 2)
  elseif(set MATCHES avx512)
    set(thinning 5)  # which leaves most tests of single kernels whole
  endif()
  if(set STREQUAL avx512)
    string(APPEND filter -*/avx512_vnni*:*/avx512_bf16*)
  endif()
  tilemul_add_shards(Simde.${set} tilemul_emulated_tests ${filter} SHARDS 2 THINNING ${thinning}
                     LAUNCHER ${runner})
endforeach()
if(amx IN_LIST lacking)
  set_tests_properties(Simde.amx.Shard0 Simde.amx.Shard1 PROPERTIES
                       FAIL_REGULAR_EXPRESSION "Running 0 tests|SKIPPED . Amx")
endif()
