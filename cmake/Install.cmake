# Installs the library, its headers, a CMake package and a pkg-config file. The tree is relocatable.
include(CMakePackageConfigHelpers)

set(package_dir ${CMAKE_INSTALL_LIBDIR}/cmake/tilemul)

install(TARGETS tilemul EXPORT tilemul-targets)
install(DIRECTORY ${PROJECT_SOURCE_DIR}/include/tilemul TYPE INCLUDE)
install(FILES ${PROJECT_SOURCE_DIR}/LICENSE TYPE DOC)

install(EXPORT tilemul-targets NAMESPACE tilemul:: DESTINATION ${package_dir})
configure_package_config_file(${CMAKE_CURRENT_LIST_DIR}/tilemul-config.cmake.in
                              tilemul-config.cmake INSTALL_DESTINATION ${package_dir})
write_basic_package_version_file(tilemul-config-version.cmake COMPATIBILITY SameMajorVersion)
install(FILES ${PROJECT_BINARY_DIR}/tilemul-config.cmake
              ${PROJECT_BINARY_DIR}/tilemul-config-version.cmake DESTINATION ${package_dir})

# The pkg-config file finds everything from its own place, so `--prefix` and moving both work.
set(pc_dir ${CMAKE_INSTALL_FULL_LIBDIR}/pkgconfig)
cmake_path(RELATIVE_PATH CMAKE_INSTALL_PREFIX BASE_DIRECTORY ${pc_dir} OUTPUT_VARIABLE pc_prefix)
cmake_path(RELATIVE_PATH CMAKE_INSTALL_FULL_LIBDIR BASE_DIRECTORY ${CMAKE_INSTALL_PREFIX}
           OUTPUT_VARIABLE pc_libdir)
cmake_path(RELATIVE_PATH CMAKE_INSTALL_FULL_INCLUDEDIR BASE_DIRECTORY ${CMAKE_INSTALL_PREFIX}
           OUTPUT_VARIABLE pc_includedir)

# A C program that links the static library must name the C++ runtime itself.
set(pc_runtime ${CMAKE_CXX_IMPLICIT_LINK_LIBRARIES})
list(REMOVE_ITEM pc_runtime ${CMAKE_C_IMPLICIT_LINK_LIBRARIES})
list(TRANSFORM pc_runtime PREPEND -l)
list(JOIN pc_runtime " " pc_runtime)

configure_file(${CMAKE_CURRENT_LIST_DIR}/tilemul.pc.in tilemul.pc @ONLY)
install(FILES ${PROJECT_BINARY_DIR}/tilemul.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)
