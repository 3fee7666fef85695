file(GLOB shipped_sources CONFIGURE_DEPENDS *_test.cpp)
tilemul_add_test_program(tilemul_shipped_tests tilemul allocation_counter.cpp ${shipped_sources})

if(BUILD_SHARED_LIBS)
  add_test(NAME SharedLibrary.ExportsTheCAbiAndNeedsOnlyStandardLibraries
           COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/symbols_test.sh $<TARGET_FILE:tilemul>
                   ${PROJECT_SOURCE_DIR}/include/tilemul/tilemul.h)
endif()

# Runs the dispatch tests on an emulated CPU, which must choose `isa` and refuse `absent_isa`.
function(tilemul_add_emulated_test name cpu isa absent_isa)
  add_test(NAME Emulated.${name}
           COMMAND ${TILEMUL_QEMU} -cpu ${cpu} $<TARGET_FILE:tilemul_shipped_tests>
                   --gtest_filter=Dispatch.*:EmulatedCpu.*)
  set_tests_properties(Emulated.${name} PROPERTIES
                       ENVIRONMENT "TILEMUL_ISA=;EXPECTED_ISA=${isa};ABSENT_ISA=${absent_isa}")
endfunction()

if(CMAKE_SYSTEM_NAME STREQUAL "Linux" AND CMAKE_SYSTEM_PROCESSOR STREQUAL "x86_64")
  find_program(TILEMUL_QEMU qemu-x86_64 REQUIRED)
  tilemul_add_emulated_test(Sse2Only qemu64,-sse3 portable avx2)
  tilemul_add_emulated_test(Avx2WithoutFma Haswell,-fma,check=off portable avx2)
  tilemul_add_emulated_test(Avx2Only Haswell,check=off avx2 "")
endif()
