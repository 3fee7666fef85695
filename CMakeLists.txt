cmake_minimum_required(VERSION 3.21)
project(tilemul VERSION 0.1.0 LANGUAGES C CXX
        DESCRIPTION "Matrix multiplication for model inference")

option(BUILD_SHARED_LIBS "Build the library shared, not static" ON)
option(TILEMUL_BUILD_COMMAND "Build the tilemul command" ${PROJECT_IS_TOP_LEVEL})
option(TILEMUL_BUILD_TESTS "Build the tests and microbenchmarks" OFF)
option(TILEMUL_WERROR "Treat compiler warnings as errors" OFF)

if(PROJECT_IS_TOP_LEVEL AND NOT CMAKE_BUILD_TYPE AND NOT CMAKE_CONFIGURATION_TYPES)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "Build type" FORCE)
endif()

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
add_compile_options(-Wall -Wextra -Wshadow $<$<BOOL:${TILEMUL_WERROR}>:-Werror>)

include(GNUInstallDirs)
find_package(Threads REQUIRED)

add_subdirectory(src)
include(cmake/Install.cmake)
add_subdirectory(bench/selftest)
if(TILEMUL_BUILD_COMMAND)
  add_subdirectory(bench)
endif()
if(TILEMUL_BUILD_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
