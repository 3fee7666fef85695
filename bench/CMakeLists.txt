find_package(CLI11 REQUIRED)
find_package(fmt REQUIRED)
find_package(ICU REQUIRED COMPONENTS i18n uc)
find_package(nlohmann_json 3.9 REQUIRED)
find_package(OpenSSL REQUIRED COMPONENTS Crypto)
find_package(yaml-cpp REQUIRED)
find_library(TILEMUL_LIBCSV csv REQUIRED)

set(embedded_files
    suites/fused.json
    suites/matvec.json
    suites/models.json
    suites/mxfp4.json
    suites/decode.json
    suites/gguf.json
    suites/attention.json
    peers/ggml_peer.py
    peers/gpu.py
    peers/libggml.py
    peers/numpy_peer.py
    peers/onednn_peer.py
    peers/onnxruntime_peer.py
    peers/onnxruntime_webgpu_peer.py
    peers/protocol.py
    peers/regroup.py
    peers/run_script.py
    peers/tilemul_peer.py
    peers/torch_gpu_peer.py
    peers/torch_peer.py
    report/page.css
    report/page.js)
list(JOIN embedded_files "," embedded_list)
set(embedded_source ${CMAKE_CURRENT_BINARY_DIR}/embedded.cpp)
add_custom_command(
  OUTPUT ${embedded_source}
  COMMAND ${CMAKE_COMMAND} -DOUTPUT=${embedded_source} -DFILES=${embedded_list}
          -P ${CMAKE_CURRENT_SOURCE_DIR}/embed.cmake
  DEPENDS embed.cmake ${embedded_files}
  COMMENT "Embedding the suites, the peers and the report's style"
  VERBATIM)

file(GLOB sources CONFIGURE_DEPENDS
     charts/*.cpp commands/*.cpp compare/*.cpp files/*.cpp operands/*.cpp output/*.cpp platforms/*.cpp
     race/*.cpp records/*.cpp report/*.cpp sweep/*.cpp system/*.cpp workloads/*.cpp)
tilemul_join(sources all ${sources})
add_library(tilemul_bench STATIC ${embedded_source} ${sources})
target_link_libraries(tilemul_bench
  PUBLIC tilemul_selftest fmt::fmt nlohmann_json::nlohmann_json Threads::Threads
  PRIVATE ICU::i18n ICU::uc ${TILEMUL_LIBCSV} OpenSSL::Crypto
          $<IF:$<TARGET_EXISTS:yaml-cpp::yaml-cpp>,yaml-cpp::yaml-cpp,yaml-cpp>)
target_precompile_headers(tilemul_bench PRIVATE
  <algorithm> <chrono> <cmath> <filesystem> <fmt/core.h> <functional> <map> <set>)
# Only making and checking operands is hot. The rest compiles twice as fast like this.
set(cold $<$<CONFIG:Release>:-O1> $<$<CONFIG:Debug>:-O0>)
target_compile_options(tilemul_bench PRIVATE ${cold})
list(FILTER sources INCLUDE REGEX "/(operands|sweep)/[^/]*$")
set_source_files_properties(${sources} PROPERTIES
  COMPILE_OPTIONS "$<IF:$<CONFIG:Debug>,-O1,-O3>" SKIP_PRECOMPILE_HEADERS ON)
# GCC 12 reports an overlap that cannot happen in "literal" + std::string.
if(CMAKE_CXX_COMPILER_ID STREQUAL GNU AND CMAKE_CXX_COMPILER_VERSION VERSION_LESS 13)
  target_compile_options(tilemul_bench PUBLIC -Wno-restrict)
endif()

add_executable(tilemul_command main.cpp)
target_compile_options(tilemul_command PRIVATE ${cold})
target_link_libraries(tilemul_command PRIVATE tilemul_bench CLI11::CLI11)
set_target_properties(tilemul_command PROPERTIES
  OUTPUT_NAME tilemul
  RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
install(TARGETS tilemul_command RUNTIME DESTINATION ${CMAKE_INSTALL_BINDIR})
