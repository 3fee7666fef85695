# Most of a small source's time goes into its headers and their templates, so the sources of a folder
# are compiled, and linted, as one. Their private names must therefore differ. The CPU library stays apart.
#
# CMake's own unity builds write absolute paths, which would keep clones from sharing ccache.
include_directories(${PROJECT_SOURCE_DIR})

# Sets `variable` to one source for each folder of the rest, at joined/FOLDER/NAME.cpp.
function(tilemul_join variable name)
  set(folders "")
  foreach(source ${ARGN})
    cmake_path(ABSOLUTE_PATH source NORMALIZE)
    cmake_path(RELATIVE_PATH source BASE_DIRECTORY ${PROJECT_SOURCE_DIR})
    cmake_path(GET source PARENT_PATH folder)
    list(APPEND folders ${folder})
    string(APPEND text_of_${folder} "#include \"${source}\"  // NOLINT(bugprone-suspicious-include)\n")
  endforeach()
  list(REMOVE_DUPLICATES folders)
  set(joined "")
  foreach(folder ${folders})
    set(path ${CMAKE_CURRENT_BINARY_DIR}/joined/${folder}/${name}.cpp)
    file(CONFIGURE OUTPUT ${path} CONTENT "${text_of_${folder}}")
    list(APPEND joined ${path})
  endforeach()
  set(${variable} ${joined} PARENT_SCOPE)
endfunction()
