# The plug-in for ggml, and its launcher. They need nothing of ggml's to build.
if(SKBUILD)
  # pip puts these beside its environment's bin/, so the tree is that of `make install`.
  set(launcher_destination ${SKBUILD_SCRIPTS_DIR})
  set(plugin_destination ${SKBUILD_DATA_DIR}/lib/tilemul)
  set(plugin_from_launcher ../lib/tilemul)
  set(component COMPONENT python)
else()
  set(launcher_destination ${CMAKE_INSTALL_BINDIR})
  set(plugin_destination ${CMAKE_INSTALL_LIBDIR}/tilemul)
  file(RELATIVE_PATH plugin_from_launcher ${CMAKE_INSTALL_FULL_BINDIR}
       ${CMAKE_INSTALL_FULL_LIBDIR}/tilemul)
endif()

# It holds its own copy of the library, and calls only its C ABI.
tilemul_join(sources all
  buffer.cpp hooks.cpp host.cpp operations.cpp pages.cpp plugin.cpp settings.cpp team.cpp views.cpp
  weight.cpp)
add_library(ggml-tilemul MODULE ${sources} $<TARGET_OBJECTS:tilemul_objects>)
target_include_directories(ggml-tilemul PRIVATE ${PROJECT_SOURCE_DIR}/include)
target_link_libraries(ggml-tilemul PRIVATE Threads::Threads ${CMAKE_DL_LIBS})
# ggml closes a backend that it does not keep, but has pointers into this one from the start.
target_link_options(ggml-tilemul PRIVATE
  LINKER:-z,nodelete LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
set_target_properties(ggml-tilemul PROPERTIES CXX_VISIBILITY_PRESET hidden)

add_library(tilemul-preload MODULE preload.c)
target_compile_definitions(tilemul-preload PRIVATE _GNU_SOURCE)
target_link_libraries(tilemul-preload PRIVATE Threads::Threads ${CMAKE_DL_LIBS})
add_dependencies(tilemul-preload ggml-tilemul)

# The build tree has the same shape, so its launcher works too.
configure_file(tilemul-run.in ${PROJECT_BINARY_DIR}/bin/tilemul-run @ONLY)
set_target_properties(ggml-tilemul tilemul-preload PROPERTIES
  LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin/${plugin_from_launcher})

install(TARGETS ggml-tilemul tilemul-preload LIBRARY DESTINATION ${plugin_destination} ${component})
install(PROGRAMS ${PROJECT_BINARY_DIR}/bin/tilemul-run DESTINATION ${launcher_destination} ${component})
