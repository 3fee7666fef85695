# The conformance tests and WebGPU's own, on lavapipe.
set_directory_properties(PROPERTIES LABELS webgpu)
execute_process(
  COMMAND ${Python_EXECUTABLE} -c "import importlib.util as u; print(u.find_spec('wgpu').submodule_search_locations[0])"
  OUTPUT_VARIABLE package OUTPUT_STRIP_TRAILING_WHITESPACE ERROR_QUIET)
file(GLOB library ${package}/resources/libwgpu_native-release.*)
if(NOT library)
  tilemul_leave_out(WebGpu "Python_EXECUTABLE has no wgpu package")
  return()
endif()

file(GLOB sources CONFIGURE_DEPENDS *_test.cpp)
tilemul_join(sources all ${sources})
add_executable(tilemul_webgpu_tests ${sources})
target_link_libraries(tilemul_webgpu_tests PRIVATE tilemul_test_objects tilemul_selftest)
target_include_directories(tilemul_webgpu_tests SYSTEM PRIVATE ${package}/resources)
target_compile_options(tilemul_webgpu_tests PRIVATE -O0)

# Nearly all of the time goes into compiling shaders, which the shards share through the driver's cache.
set(environment TILEMUL_WEBGPU_LIBRARY=${library} TILEMUL_TEST_WEBGPU=1 GALLIVM_PERF=nopt
                MESA_SHADER_CACHE_DIR=${CMAKE_CURRENT_BINARY_DIR}/shaders)
# Set VK_ICD_FILENAMES to test a GPU in its place.
file(GLOB lavapipe ${PROJECT_SOURCE_DIR}/build/lavapipe/share/vulkan/icd.d/*.json)
if(lavapipe AND NOT DEFINED ENV{VK_ICD_FILENAMES})
  list(APPEND environment VK_ICD_FILENAMES=${lavapipe})
endif()
tilemul_add_shards(WebGpu tilemul_webgpu_tests */webgpu:WebGpu* LABEL webgpu SHARDS 3 THINNING 18
                   ENVIRONMENT ${environment})

add_executable(tilemul_webgpu_example ${PROJECT_SOURCE_DIR}/examples/webgpu.cpp)
target_link_libraries(tilemul_webgpu_example PRIVATE tilemul)
add_test(NAME WebGpu.Example COMMAND tilemul_webgpu_example)
set_tests_properties(WebGpu.Example PROPERTIES ENVIRONMENT "${environment}" PASS_REGULAR_EXPRESSION "0 11\n0 26")

tilemul_add_pytest(WebGpu webgpu tests/webgpu ${environment} TILEMUL_LIBRARY=$<TARGET_FILE:tilemul>
                   TILEMUL_COMMAND=$<TARGET_FILE:tilemul_command>)
