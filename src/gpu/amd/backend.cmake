# The AMD driver and its kernels. Neither needs ROCm's headers or libraries.
option(TILEMUL_HIP "Build the AMD backend, if a clang that knows gfx950 is found" ON)

# Version 5 of the format loads on every ROCm 6 and 7. With neither xnack nor sramecc named, the
# code runs under each setting of both. The compiler must not choose where to fuse arithmetic.
set(hip_flags -x hip -std=c++20 -O3 -ffp-contract=off -mcode-object-version=5 -nogpulib -nogpuinc
    --offload-device-only --no-gpu-bundle-output -I${CMAKE_CURRENT_SOURCE_DIR})
# clang 22 sinks the scaled MFMA into branches that only some lanes take, and gives some v_bitop3 the
# wrong table. One form of v_pk_fma_f32 is reported to lose terms on gfx950, so rocMLIR avoids all.
set(gfx950_flags -mllvm -disable-machine-sink -Xclang -target-feature -Xclang -bitop3-insts
    -Xclang -target-feature -Xclang -packed-fp32-ops)

function(tilemul_find_hip_compiler)
  set(log ${image_dir}/hip-compilers.log)
  file(WRITE ${log} "")
  foreach(name clang++-22 amdclang++ clang++)
    unset(compiler)
    find_program(compiler ${name} PATHS ENV ROCM_PATH /opt/rocm PATH_SUFFIXES bin llvm/bin NO_CACHE)
    if(NOT compiler)
      continue()
    endif()
    execute_process(COMMAND ${compiler} ${hip_flags} --offload-arch=gfx950 -o ${image_dir}/probe
                            ${CMAKE_CURRENT_FUNCTION_LIST_DIR}/hip/compiler_probe.cu
                    RESULT_VARIABLE status OUTPUT_QUIET ERROR_VARIABLE errors)
    if(status EQUAL 0)
      set(TILEMUL_HIP_COMPILER ${compiler} CACHE FILEPATH "A clang++ that knows gfx950" FORCE)
      return()
    endif()
    file(APPEND ${log} "${compiler}:\n${errors}\n")
    message(STATUS "tilemul: ${compiler} cannot compile for gfx950; see ${log}")
  endforeach()
endfunction()

set(wants_hip OFF)
if(TILEMUL_HIP AND CMAKE_SYSTEM_NAME STREQUAL "Linux" AND NOT CMAKE_CROSSCOMPILING)
  set(wants_hip ON)
  if(NOT TILEMUL_HIP_COMPILER)
    tilemul_find_hip_compiler()
  endif()
endif()
if(NOT wants_hip OR NOT TILEMUL_HIP_COMPILER)
  message(STATUS "tilemul: building without the AMD backend")
  target_sources(tilemul_objects PRIVATE gpu/amd/absent.cpp)
  return()
endif()
message(STATUS "tilemul: building the AMD backend with ${TILEMUL_HIP_COMPILER}")

if(TILEMUL_WERROR)
  list(APPEND hip_flags -Werror)
endif()
# The tests compile with the same command.
set_property(GLOBAL PROPERTY TILEMUL_HIP_COMMAND ${TILEMUL_HIP_COMPILER} ${hip_flags})

foreach(source kernels/convert kernels/gemv kernels/movers amd/mfma amd/mx)
  cmake_path(GET source FILENAME name)
  foreach(chip gfx942 gfx950)
    set(image ${name}-${chip}.hsaco)
    # clang ignores -MF where it compiles nothing for the host, so its front end is told directly.
    # ccache learns from -c, -MD and -MF what it may keep.
    tilemul_add_image(${image} gpu/${source}.cu gpu/amd/hip/images.cpp
                      ${CMAKE_CXX_COMPILER_LAUNCHER} ${TILEMUL_HIP_COMPILER} ${hip_flags}
                      --offload-arch=${chip} ${${chip}_flags}
                      -c -MD -MF gpu/images/${image}.d -Wno-unused-command-line-argument
                      -Xclang -dependency-file -Xclang gpu/images/${image}.d)
  endforeach()
endforeach()
target_sources(tilemul_objects PRIVATE
  gpu/amd/hip/driver.cpp gpu/amd/hip/images.cpp gpu/amd/hip/library.cpp)
