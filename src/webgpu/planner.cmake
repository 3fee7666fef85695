# Sets webgpu_planner to the sources that call no WebGPU function, which the browser's module has too.
file(GLOB webgpu_planner CONFIGURE_DEPENDS ${CMAKE_CURRENT_LIST_DIR}/*.cpp)
file(GLOB wgsl CONFIGURE_DEPENDS ${CMAKE_CURRENT_LIST_DIR}/kernels/*.wgsl)
set(kernel_files ${CMAKE_CURRENT_BINARY_DIR}/webgpu/kernel_files.cpp)
add_custom_command(
  OUTPUT ${kernel_files}
  COMMAND ${CMAKE_COMMAND} -DOUTPUT=${kernel_files} -P ${CMAKE_CURRENT_LIST_DIR}/embed.cmake
  DEPENDS ${wgsl} ${CMAKE_CURRENT_LIST_DIR}/embed.cmake
  COMMENT "Embedding the WGSL kernels"
  VERBATIM)
list(APPEND webgpu_planner ${kernel_files})
