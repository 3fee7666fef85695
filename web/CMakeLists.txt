# The browser's module and its page, in site/ of the build folder. This is a project of its own, for
# the toolchain in cmake/wasm32.cmake. `make web` builds and serves it.
cmake_minimum_required(VERSION 3.21)
project(tilemul_web LANGUAGES CXX)
set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
cmake_path(GET PROJECT_SOURCE_DIR PARENT_PATH root)
set(site ${PROJECT_BINARY_DIR}/site)

include(${root}/src/webgpu/planner.cmake)
file(GLOB checks CONFIGURE_DEPENDS ${root}/src/core/*.cpp ${root}/src/formats/descriptors/*.cpp)
list(FILTER checks EXCLUDE REGEX "/buffer[.]cpp$")
add_executable(tilemul bridge.cpp ${checks} ${webgpu_planner} ${webgpu_kernels}
               ${root}/src/api/boundary.cpp ${root}/src/api/matmul.cpp ${root}/src/api/packed.cpp)
target_include_directories(tilemul PRIVATE ${root}/src ${root}/include)
target_compile_definitions(tilemul PRIVATE TILEMUL_VERSION="")
# bridge.cpp says what becomes of exceptions. There is one thread, and it never ends.
target_compile_options(tilemul PRIVATE -Wall -Wextra -Oz -flto -fignore-exceptions -fno-c++-static-destructors)
set(exports matmul explain result_shape packed_size pack_into packed_view packed_destroy)
list(TRANSFORM exports PREPEND LINKER:--export=tilemul_)
target_link_options(tilemul PRIVATE -Oz -flto -mexec-model=reactor ${exports}
                    LINKER:--export=malloc,--strip-all,--stack-first,-z,stack-size=262144)
set_target_properties(tilemul PROPERTIES SUFFIX .wasm RUNTIME_OUTPUT_DIRECTORY ${site}
                      UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 16)

file(GLOB files CONFIGURE_DEPENDS RELATIVE ${PROJECT_SOURCE_DIR} index.html tilemul.* page/*)
foreach(file ${files})
  configure_file(${file} ${site}/${file} COPYONLY)
endforeach()
configure_file(${root}/bench/suites/fused.json ${site}/fused.json COPYONLY)
