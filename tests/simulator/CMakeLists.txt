# The GPU simulator, and the tests that run on it. See docs/simulator.md.
set_directory_properties(PROPERTIES LABELS gpu)
find_package(Boost QUIET CONFIG COMPONENTS context)
if(NOT TARGET Boost::context)
  tilemul_leave_out(Simulator "Boost.Context is missing")
  return()
endif()

# Without these instructions, every fmaf would be a call.
include(CheckCXXSourceRuns)
check_cxx_source_runs(
  "int main() { return !(__builtin_cpu_supports(\"avx2\") && __builtin_cpu_supports(\"fma\")); }"
  TILEMUL_HOST_HAS_AVX2)

function(tilemul_add_simulator_library name type)
  add_library(${name} ${type} ${ARGN})
  # The headers in include/ take the place of the vendors' own.
  target_include_directories(${name} PUBLIC include ${PROJECT_SOURCE_DIR}/tests
                                            ${PROJECT_SOURCE_DIR}/src ${PROJECT_SOURCE_DIR}/include)
  target_link_libraries(${name} PUBLIC Boost::context)
  target_compile_options(${name} PRIVATE -O2 -fno-strict-aliasing -fno-plt -Wno-psabi
                         "$<$<BOOL:${TILEMUL_HOST_HAS_AVX2}>:-mavx2;-mfma;-mf16c>")
  set_target_properties(${name} PROPERTIES
    POSITION_INDEPENDENT_CODE ON CXX_VISIBILITY_PRESET hidden VISIBILITY_INLINES_HIDDEN ON)
endfunction()

# Compiles kernels as C++ for one architecture. `definition` chooses the body of primitives.cuh.
function(tilemul_add_simulated_kernels name architecture definition)
  tilemul_add_simulator_library(${name} OBJECT ${ARGN})
  set_source_files_properties(${ARGN} PROPERTIES LANGUAGE CXX)
  target_compile_definitions(${name} PRIVATE
    ${definition} TILEMUL_ARCHITECTURE="${architecture}" gpu=${name})
  target_compile_options(${name} PRIVATE -ffp-contract=off -fno-math-errno -Wno-unknown-pragmas
                         $<$<CXX_COMPILER_ID:GNU>:-Wno-maybe-uninitialized>)
endfunction()

file(GLOB sources CONFIGURE_DEPENDS core/*.cpp amd/*.cpp nvidia/*.cpp)
tilemul_add_simulator_library(tilemul_simulator STATIC chips.cpp driver.cpp ${sources})
target_link_libraries(tilemul_simulator PUBLIC tilemul_internal)
set_source_files_properties(amd/matrix_core.cpp nvidia/tensor_core.cpp
                            PROPERTIES COMPILE_OPTIONS -ffp-contract=fast)

# Nothing refers to a kernel, so the linker would leave it in an archive. Whatever links the
# simulator gets these objects as they are.
function(tilemul_add_architecture architecture definition)
  set(name tilemul_${architecture}_kernels)
  tilemul_add_simulated_kernels(${name} ${architecture} ${definition} ${ARGN})
  target_link_libraries(tilemul_simulator INTERFACE ${name} $<TARGET_OBJECTS:${name}>)
endfunction()

file(GLOB kernels CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/src/gpu/kernels/*.cu)
file(GLOB nvidia_kernels CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/src/gpu/nvidia/*.cu)
tilemul_add_architecture(sm_90 TILEMUL_SIMULATED_SM=90 ${kernels} ${nvidia_kernels})
# The time of these goes into the model's instructions, and optimising them takes three times as long.
set_source_files_properties(${PROJECT_SOURCE_DIR}/src/gpu/nvidia/wgmma.cu PROPERTIES COMPILE_OPTIONS -Og)
# Here it goes into small loops that nvcc unrolls.
set_source_files_properties(${PROJECT_SOURCE_DIR}/src/gpu/nvidia/fma.cu PROPERTIES
                            COMPILE_OPTIONS $<$<CXX_COMPILER_ID:GNU>:-fpeel-loops>)
list(FILTER nvidia_kernels EXCLUDE REGEX "wgmma[.]cu$")
tilemul_add_architecture(sm_80 TILEMUL_SIMULATED_SM=80 ${kernels} ${nvidia_kernels})

file(GLOB amd_kernels CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/src/gpu/amd/*.cu)
foreach(gfx 942 950)
  tilemul_add_architecture(gfx${gfx} TILEMUL_GFX=${gfx} ${kernels} ${amd_kernels})
endforeach()

file(GLOB probes CONFIGURE_DEPENDS probes/*.cu)
tilemul_add_simulated_kernels(tilemul_probes sm_90 TILEMUL_SIMULATED_SM=90 ${probes})
target_compile_options(tilemul_probes PRIVATE -O0)

# The conformance tests' own objects, with the simulated GPUs in the place of a real one.
file(GLOB test_sources CONFIGURE_DEPENDS ../gpu/simulated_*_test.cpp)
add_executable(tilemul_simulated_tests ../harness/simulated_target.cpp ${test_sources}
  "$<FILTER:$<TARGET_OBJECTS:tilemul_test_objects>,INCLUDE,/conformance/|/harness/targets>")
target_compile_options(tilemul_simulated_tests PRIVATE -O0 -Wno-psabi)
target_precompile_headers(tilemul_simulated_tests PRIVATE <gmock/gmock.h> <random>)
target_link_libraries(tilemul_simulated_tests PRIVATE
  tilemul_probes tilemul_test_harness tilemul_simulator tilemul_selftest nlohmann_json::nlohmann_json)
set_source_files_properties(${test_sources} PROPERTIES COMPILE_DEFINITIONS
  TILEMUL_SUITES_DIR="${PROJECT_SOURCE_DIR}/bench/suites")

set(cute ${PROJECT_SOURCE_DIR}/build/cute)
if(EXISTS ${cute}/installed)
  target_include_directories(tilemul_simulated_tests SYSTEM PRIVATE
    ${cute}/cutlass_library/source/include ${cute}/nvidia/cu13/include ${cute}/nvidia/cu13/include/cccl)
  set_property(SOURCE ../gpu/simulated_layouts_test.cpp APPEND PROPERTY
               COMPILE_DEFINITIONS TILEMUL_HAS_CUTE)
endif()

tilemul_add_tests(Nvidia tilemul_simulated_tests nvidia 7 *simulated_h100*:*simulated_a100*:Nvidia*)
tilemul_add_tests(Amd tilemul_simulated_tests amd 7 *simulated_gfx*:Amd*)

# These tests call the primitives themselves.
file(GLOB amd_tests CONFIGURE_DEPENDS ../gpu/simulated_amd_*_test.cpp)
set_property(SOURCE ${amd_tests} APPEND PROPERTY
             COMPILE_DEFINITIONS TILEMUL_GFX=950 gpu=gfx950_tests)
set_property(SOURCE ${amd_tests} PROPERTY COMPILE_OPTIONS -ffp-contract=off -Wno-unknown-pragmas)
