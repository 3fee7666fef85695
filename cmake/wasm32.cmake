# For web/: Clang with the WASI headers and libraries, which Debian has as packages.
set(CMAKE_SYSTEM_NAME Generic)
set(CMAKE_SYSTEM_PROCESSOR wasm32)
find_program(CMAKE_CXX_COMPILER NAMES clang++-22 clang++ REQUIRED)
set(CMAKE_CXX_COMPILER_TARGET wasm32-wasi)
set(CMAKE_CXX_FLAGS_INIT -Wno-deprecated)  # of that target's name, which is where Debian has them
set(CMAKE_TRY_COMPILE_TARGET_TYPE STATIC_LIBRARY)
