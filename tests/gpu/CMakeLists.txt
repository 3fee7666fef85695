# This folder's *_test.cpp files belong to the programs of ../ and ../simulator/.
set_directory_properties(PROPERTIES LABELS gpu)
add_subdirectory(compiled)

if(TILEMUL_BUILD_PYTHON AND BUILD_SHARED_LIBS)
  add_test(NAME GpuRace.RehearsesOnTheCpu
           COMMAND ${Python_EXECUTABLE} ${CMAKE_CURRENT_SOURCE_DIR}/race_test.py $<TARGET_FILE:tilemul>)
  set_tests_properties(GpuRace.RehearsesOnTheCpu PROPERTIES
                       ENVIRONMENT PYTHONPATH=${PROJECT_SOURCE_DIR}/bench/gpu)
endif()
