# Sets webgpu_planner to the sources that call no WebGPU function, and webgpu_kernels to one that holds
# the WGSL. The browser's module has these too.
file(GLOB webgpu_planner CONFIGURE_DEPENDS ${CMAKE_CURRENT_LIST_DIR}/*.cpp)
file(GLOB wgsl CONFIGURE_DEPENDS ${CMAKE_CURRENT_LIST_DIR}/kernels/*.wgsl)
set(webgpu_kernels ${CMAKE_CURRENT_BINARY_DIR}/webgpu/kernel_files.cpp)
add_custom_command(
  OUTPUT ${webgpu_kernels}
  COMMAND ${CMAKE_COMMAND} -DOUTPUT=${webgpu_kernels} -P ${CMAKE_CURRENT_LIST_DIR}/embed.cmake
  DEPENDS ${wgsl} ${CMAKE_CURRENT_LIST_DIR}/embed.cmake
  COMMENT "Embedding the WGSL kernels"
  VERBATIM)
