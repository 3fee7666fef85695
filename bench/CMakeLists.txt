find_package(CLI11 REQUIRED)
find_package(fmt REQUIRED)
find_package(nlohmann_json 3.9 REQUIRED)

set(embedded_files
    suites/fused.json
    suites/matvec.json
    suites/models.json
    suites/mxfp4.json
    suites/decode.json
    suites/attention.json
    peers/ggml_peer.py
    peers/libggml.py
    peers/numpy_peer.py
    peers/onnxruntime_peer.py
    peers/protocol.py
    peers/regroup.py
    peers/torch_peer.py)
list(JOIN embedded_files "," embedded_list)
set(embedded_source ${CMAKE_CURRENT_BINARY_DIR}/embedded.cpp)
add_custom_command(
  OUTPUT ${embedded_source}
  COMMAND ${CMAKE_COMMAND} -DOUTPUT=${embedded_source} -DFILES=${embedded_list}
          -P ${CMAKE_CURRENT_SOURCE_DIR}/embed.cmake
  DEPENDS embed.cmake ${embedded_files}
  COMMENT "Embedding the suites and the peers"
  VERBATIM)

add_library(tilemul_bench STATIC
  ${embedded_source}
  commands/bench.cpp
  commands/info.cpp
  commands/list.cpp
  commands/selftest.cpp
  commands/sweep.cpp
  operands/blocks.cpp
  operands/fill.cpp
  operands/operands.cpp
  operands/reference.cpp
  output/results_table.cpp
  output/sweep_plot.cpp
  output/text.cpp
  race/peer.cpp
  race/protocol.cpp
  race/race.cpp
  race/roster.cpp
  race/statistics.cpp
  race/summary.cpp
  race/tilemul_peer.cpp
  race/tilemul_product.cpp
  sweep/cliffs.cpp
  sweep/series.cpp
  sweep/series_products.cpp
  system/memory.cpp
  system/process.cpp
  system/shared_buffer.cpp
  workloads/attention_list.cpp
  workloads/case.cpp
  workloads/dashboard_list.cpp
  workloads/expression.cpp
  workloads/json.cpp
  workloads/kernelindex_record.cpp
  workloads/layer_list.cpp
  workloads/mxfp4_storage.cpp
  workloads/normalize.cpp
  workloads/operator_file.cpp
  workloads/workload.cpp)
target_link_libraries(tilemul_bench
  PUBLIC tilemul_selftest fmt::fmt nlohmann_json::nlohmann_json Threads::Threads)
# GCC 12 reports an overlap that cannot happen in "literal" + std::string.
if(CMAKE_CXX_COMPILER_ID STREQUAL GNU AND CMAKE_CXX_COMPILER_VERSION VERSION_LESS 13)
  target_compile_options(tilemul_bench PUBLIC -Wno-restrict)
endif()

add_executable(tilemul_command main.cpp)
target_link_libraries(tilemul_command PRIVATE tilemul_bench CLI11::CLI11)
set_target_properties(tilemul_command PROPERTIES
  OUTPUT_NAME tilemul
  RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
install(TARGETS tilemul_command RUNTIME DESTINATION ${CMAKE_INSTALL_BINDIR})
