# The execution provider for ONNX Runtime. It needs nothing of ONNX Runtime's to build. It holds its
# own copy of the library, and calls only its C ABI.
tilemul_join(sources all
  activation.cpp claim.cpp graph.cpp group.cpp kernels.cpp operation.cpp plugin.cpp product.cpp
  settings.cpp tensors.cpp weights.cpp)
add_library(tilemul-onnxruntime MODULE ${sources} $<TARGET_OBJECTS:tilemul_objects>)
target_include_directories(tilemul-onnxruntime PRIVATE ${PROJECT_SOURCE_DIR}/include)
target_link_libraries(tilemul-onnxruntime PRIVATE Threads::Threads ${CMAKE_DL_LIBS})
# The library's handlers for fork and for threads' ends must outlive the provider's registration.
target_link_options(tilemul-onnxruntime PRIVATE
  LINKER:-z,nodelete LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
# The build tree's Python package looks for it beside its own files, as the installed one does.
set_target_properties(tilemul-onnxruntime PROPERTIES CXX_VISIBILITY_PRESET hidden
  LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/python/tilemul)

if(SKBUILD)
  install(TARGETS tilemul-onnxruntime LIBRARY DESTINATION tilemul COMPONENT python)
else()
  install(TARGETS tilemul-onnxruntime LIBRARY DESTINATION ${CMAKE_INSTALL_LIBDIR}/tilemul)
endif()
