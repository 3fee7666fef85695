# Compiles through ccache where it is installed. Its cache is the user's own, outside the clone.
# Paths are made relative to the clone, so that all clones share what any of them has compiled.
option(TILEMUL_CCACHE "Compile through ccache, if it is found" ${PROJECT_IS_TOP_LEVEL})
find_program(TILEMUL_CCACHE_PROGRAM ccache)
if(NOT TILEMUL_CCACHE OR NOT TILEMUL_CCACHE_PROGRAM OR CMAKE_CXX_COMPILER_LAUNCHER)
  return()
endif()

# In its depend mode, a miss does not run the preprocessor twice. A fresh clone's files are all new,
# and precompiled headers are cached only with the other two kinds of sloppiness.
set(ccache env CCACHE_BASEDIR=${PROJECT_SOURCE_DIR} CCACHE_NOHASHDIR=1 CCACHE_DEPEND=1
    CCACHE_SLOPPINESS=include_file_ctime,include_file_mtime,pch_defines,time_macros
    ${TILEMUL_CCACHE_PROGRAM})
set(CMAKE_C_COMPILER_LAUNCHER ${ccache})
set(CMAKE_CXX_COMPILER_LAUNCHER ${ccache})
