# Included by src/CMakeLists.txt. The planner and the backend are always built, and each vendor's
# driver and kernels where its compiler is found.
tilemul_join(planner all
  gpu/backend.cpp gpu/estimate.cpp gpu/execute.cpp gpu/kernel.cpp gpu/mx_operand.cpp gpu/operands.cpp
  gpu/plan.cpp gpu/plan_cache.cpp gpu/slices.cpp gpu/weight_copies.cpp gpu/wgmma_launch.cpp)
target_sources(tilemul_objects PRIVATE ${planner})

set(image_dir ${CMAKE_CURRENT_BINARY_DIR}/gpu/images)
file(MAKE_DIRECTORY ${image_dir})

# Compiles kernels into the file `name`, which `embedder` includes. The rest is the command,
# which must also write `name`.d.
function(tilemul_add_image name source embedder)
  set(image ${image_dir}/${name})
  add_custom_command(
    OUTPUT ${image}
    COMMAND ${ARGN} -o ${image} ${CMAKE_CURRENT_SOURCE_DIR}/${source}
    DEPENDS ${source}
    DEPFILE ${image}.d
    COMMENT "Compiling ${name}"
    VERBATIM)
  target_sources(tilemul_objects PRIVATE ${image})
  set_property(SOURCE ${embedder} APPEND PROPERTY OBJECT_DEPENDS ${image})
  set_property(SOURCE ${embedder} PROPERTY COMPILE_DEFINITIONS TILEMUL_IMAGE_DIR="${image_dir}")
endfunction()

include(gpu/amd/backend.cmake)
include(gpu/nvidia/backend.cmake)
