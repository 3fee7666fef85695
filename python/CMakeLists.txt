# The extension module holds its own copy of the library, and calls only its C ABI.
if(NOT SKBUILD)
  execute_process(COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir OUTPUT_VARIABLE nanobind_ROOT
                  OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)
endif()
find_package(nanobind CONFIG REQUIRED)

set(package ${CMAKE_CURRENT_BINARY_DIR}/tilemul)
nanobind_add_module(_core NB_SUPPRESS_WARNINGS NOMINSIZE
  bindings/dlpack.cpp bindings/module.cpp bindings/operand.cpp bindings/runtime.cpp
  $<TARGET_OBJECTS:tilemul_objects>)
target_compile_options(nanobind-static PRIVATE -w)  # our warnings are not for its sources
target_include_directories(_core PRIVATE ${PROJECT_SOURCE_DIR}/include)
target_link_libraries(_core PRIVATE Threads::Threads ${CMAKE_DL_LIBS})
set_target_properties(_core PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${package})
if(NOT APPLE)
  # Otherwise another copy of the library in the process could take over its calls.
  target_link_options(_core PRIVATE
    LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/bindings/exports.map)
endif()

if(SKBUILD)
  install(TARGETS _core LIBRARY DESTINATION tilemul COMPONENT python)
  return()
endif()

# Makes this folder of the build tree importable.
file(MAKE_DIRECTORY ${package})
file(GLOB sources CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR}/tilemul tilemul/*.py tilemul/*torch)
foreach(source ${sources})
  file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR}/tilemul/${source} ${package}/${source} SYMBOLIC)
endforeach()
