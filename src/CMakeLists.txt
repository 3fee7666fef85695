# The library is compiled once. `tilemul` is what users link, and exports the C ABI alone.
# `tilemul_internal` adds the support header, for the command and the tests.

# These are not joined: their flattened functions would inline one another's, for minutes.
add_library(tilemul_objects OBJECT
  api/boundary.cpp api/context.cpp api/formats.cpp api/matmul.cpp api/packed.cpp api/webgpu.cpp
  core/array.cpp core/buffer.cpp core/call.cpp core/conversion.cpp core/dtypes.cpp
  core/failure.cpp core/overlap.cpp core/packed.cpp core/problem.cpp core/side_arrays.cpp
  core/sized.cpp core/weights.cpp
  cpu/affinity.cpp cpu/backend.cpp cpu/block.cpp cpu/caches.cpp cpu/cgroups.cpp cpu/depth.cpp
  cpu/execute.cpp cpu/explain.cpp cpu/gather.cpp cpu/instruction_sets.cpp cpu/machine.cpp
  cpu/packing.cpp cpu/partition.cpp cpu/plan.cpp cpu/rounding.cpp cpu/route.cpp cpu/scratch.cpp
  cpu/thread_count.cpp cpu/thread_pool.cpp cpu/tuning.cpp
  cpu/quantized/convert.cpp cpu/quantized/execute.cpp cpu/quantized/plan.cpp
  cpu/quantized/prepare.cpp cpu/quantized/reader.cpp cpu/quantized/repair.cpp
  cpu/quantized/route.cpp cpu/quantized/mxfp4_layouts.cpp cpu/quantized/side_arrays.cpp
  cpu/quantized/tile.cpp cpu/quantized/worker.cpp)
file(GLOB encoders CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} formats/descriptors/*.cpp)
target_sources(tilemul_objects PRIVATE ${encoders})
target_include_directories(tilemul_objects PRIVATE . ${PROJECT_SOURCE_DIR}/include)
target_compile_definitions(tilemul_objects PRIVATE TILEMUL_VERSION="${PROJECT_VERSION}")
# The compiler must not choose where to fuse or reorder arithmetic: the bits are a contract.
target_compile_options(tilemul_objects PRIVATE -fno-fast-math -ffp-contract=off)
set_target_properties(tilemul_objects PROPERTIES
  POSITION_INDEPENDENT_CODE ON CXX_VISIBILITY_PRESET hidden VISIBILITY_INLINES_HIDDEN ON)

# Each table of routines has its own file and flags. It is optimised in every build type, so that no
# shared inline function is emitted with those flags.
function(tilemul_add_routines name)
  target_sources(tilemul_objects PRIVATE cpu/isa/${name}.cpp)
  set_source_files_properties(cpu/isa/${name}.cpp PROPERTIES COMPILE_OPTIONS "-O2;${ARGN}")
endfunction()

file(READ formats/list.hpp list_of_formats)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS formats/list.hpp)

# Writes a source that instantiates these formats' decoders for a set, and sets `variable` to its path.
function(tilemul_write_decoders variable set name)
  set(text "")
  foreach(format ${ARGN})
    string(APPEND text "#include \"cpu/decoders/${format}.hpp\"\n")
  endforeach()
  string(APPEND text "#include \"cpu/isa/${set}_quantized.hpp\"\nnamespace tilemul::cpu {\n")
  foreach(format ${ARGN})
    string(REGEX MATCHALL "[ <]${format}::[A-Za-z]+" variants "${list_of_formats}")
    foreach(variant ${variants})
      string(SUBSTRING "${variant}" 1 -1 variant)
      string(APPEND text "template const quantized::Decodings& ${set}_decodings<formats::${variant}>();\n")
    endforeach()
  endforeach()
  set(${variable} ${PROJECT_BINARY_DIR}/src/decoders/${set}_${name}.cpp)
  file(CONFIGURE OUTPUT ${${variable}} CONTENT "${text}}\n")
  set(${variable} ${${variable}} PARENT_SCOPE)
endfunction()

# Each format has its own object for each set, so that a new one rebuilds no other. The linter and
# the tests' other builds take them all from one source, which is quicker.
file(GLOB formats CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR}/cpu/decoders cpu/decoders/*.hpp)
list(TRANSFORM formats REPLACE "[.]hpp$" "")
function(tilemul_add_quantized_routines set)
  tilemul_add_routines(${set}_quantized ${ARGN})
  tilemul_write_decoders(source ${set} all ${formats})
  set(sources ${source})
  if(NOT (CMAKE_CROSSCOMPILING AND TILEMUL_BUILD_TESTS))
    set(sources "")
    foreach(format ${formats})
      tilemul_write_decoders(source ${set} ${format} ${format})
      list(APPEND sources ${source})
    endforeach()
  endif()
  target_sources(tilemul_objects PRIVATE ${sources})
  set_source_files_properties(${sources} PROPERTIES COMPILE_OPTIONS "-O2;${ARGN}")
endfunction()

tilemul_add_routines(portable)
tilemul_add_quantized_routines(portable)
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64|amd64")
  include(cpu/isa/x86.cmake)
elseif(CMAKE_SYSTEM_PROCESSOR MATCHES "aarch64|arm64|ARM64")
  include(cpu/isa/arm.cmake)
endif()

include(gpu/CMakeLists.txt)

# WebGPU needs no header or compiler, so it is always built.
include(webgpu/planner.cmake)
tilemul_join(webgpu all ${webgpu_planner}
  webgpu/native/device.cpp webgpu/native/library.cpp webgpu/native/open.cpp)
target_sources(tilemul_objects PRIVATE ${webgpu} ${webgpu_kernels})

add_library(tilemul $<TARGET_OBJECTS:tilemul_objects>)
add_library(tilemul::tilemul ALIAS tilemul)
target_include_directories(tilemul PUBLIC
  $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include> $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>)
target_compile_features(tilemul INTERFACE cxx_std_20)
target_link_libraries(tilemul PRIVATE Threads::Threads ${CMAKE_DL_LIBS})
set_target_properties(tilemul PROPERTIES
  VERSION ${PROJECT_VERSION} SOVERSION 0 LINKER_LANGUAGE CXX)
if(BUILD_SHARED_LIBS AND NOT APPLE)
  # Hidden visibility alone would still export instances of the standard library's templates.
  target_link_options(tilemul PRIVATE LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/api/exports.map)
endif()

add_library(tilemul_internal STATIC EXCLUDE_FROM_ALL
  $<TARGET_OBJECTS:tilemul_objects> api/gpu_support.cpp api/support.cpp cpu/ceilings.cpp
  gpu/fit.cpp gpu/stopwatch.cpp api/webgpu_support.cpp)
target_include_directories(tilemul_internal PUBLIC . ${PROJECT_SOURCE_DIR}/include)
target_link_libraries(tilemul_internal PUBLIC Threads::Threads ${CMAKE_DL_LIBS})
