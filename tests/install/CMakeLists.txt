# Built here for the compiler's warnings and for clang-tidy. The test runs them.
add_subdirectory(${PROJECT_SOURCE_DIR}/examples examples)
add_test(NAME Install.ExamplesBuildAndRunAgainstAMovedTree
         COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/install_test.sh ${PROJECT_BINARY_DIR}
                 ${PROJECT_SOURCE_DIR}/examples ${CMAKE_INSTALL_LIBDIR}
                 $<BOOL:${TILEMUL_BUILD_COMMAND}>)
set_tests_properties(Install.ExamplesBuildAndRunAgainstAMovedTree PROPERTIES LABELS command ENVIRONMENT
                     "CMAKE=${CMAKE_COMMAND};CC=${CMAKE_C_COMPILER};CXX=${CMAKE_CXX_COMPILER}")
