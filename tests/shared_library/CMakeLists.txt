file(GLOB shipped_sources CONFIGURE_DEPENDS *_test.cpp)
add_executable(tilemul_shipped_tests allocation_counter.cpp ${shipped_sources})
target_link_libraries(tilemul_shipped_tests PRIVATE tilemul_test_harness tilemul)
target_compile_options(tilemul_shipped_tests PRIVATE -O0)

if(wants_cpu AND NOT CMAKE_CROSSCOMPILING)
  tilemul_discover_tests(tilemul_shipped_tests cpu -EmulatedCpu.*)
endif()
if(wants_cpu AND BUILD_SHARED_LIBS AND NOT CMAKE_CROSSCOMPILING)
  get_target_property(gpu_images tilemul_objects SOURCES)
  list(FILTER gpu_images INCLUDE REGEX "[.](fatbin|hsaco)$")
  add_test(NAME SharedLibrary.ExportsTheCAbiAndNeedsOnlyStandardLibraries
           COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/symbols_test.sh $<TARGET_FILE:tilemul>
                   ${PROJECT_SOURCE_DIR}/include/tilemul ${gpu_images})
  set_tests_properties(SharedLibrary.ExportsTheCAbiAndNeedsOnlyStandardLibraries PROPERTIES LABELS cpu)
endif()
if(NOT wants_emulated)
  return()
endif()

# Runs the dispatch tests on an emulated CPU, which must choose `isa` and refuse `absent_isa`.
function(tilemul_add_emulated_test name cpu isa absent_isa)
  add_test(NAME Emulated.${name}
           COMMAND ${TILEMUL_QEMU} -cpu ${cpu} $<TARGET_FILE:tilemul_shipped_tests>
                   --gtest_filter=Dispatch.*:EmulatedCpu.*)
  set_tests_properties(Emulated.${name} PROPERTIES LABELS emulated
                       ENVIRONMENT "TILEMUL_ISA=;EXPECTED_ISA=${isa};ABSENT_ISA=${absent_isa}")
endfunction()

if(CMAKE_SYSTEM_NAME STREQUAL "Linux" AND CMAKE_SYSTEM_PROCESSOR STREQUAL "x86_64")
  find_program(TILEMUL_QEMU qemu-x86_64 REQUIRED)
  tilemul_add_emulated_test(Sse2Only qemu64,-sse3 portable avx2)
  tilemul_add_emulated_test(Avx2WithoutFma Haswell,-fma,check=off portable avx2)
  tilemul_add_emulated_test(Avx2Only Haswell,check=off avx2 "")
elseif(CMAKE_CROSSCOMPILING)
  # With pages of 16 KiB, as Apple's machines have.
  set(TILEMUL_QEMU ${CMAKE_CROSSCOMPILING_EMULATOR} -p 16384)
  tilemul_add_emulated_test(CortexA53 cortex-a53 neon neon-dotprod)
  tilemul_add_emulated_test(NeoverseN1 neoverse-n1 neon-dotprod neon-i8mm)
  tilemul_add_emulated_test(EveryExtension max neon-bf16 "")
  tilemul_add_emulated_test(MadeByApple max,midr=0x610f0330 neon-i8mm "")
endif()
