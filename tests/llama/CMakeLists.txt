# The Makefile installs the hosts. Each ggml gets a process of its own, since their names collide.
set(hosts ${PROJECT_SOURCE_DIR}/build)
cmake_path(GET Python_EXECUTABLE PARENT_PATH venv_bin)
set(environment OMP_WAIT_POLICY=passive
    PYTHONPATH=${PROJECT_SOURCE_DIR}/bench/llama
    TILEMUL_TEST_LAUNCHER=${PROJECT_BINARY_DIR}/bin/tilemul-run
    TILEMUL_TEST_PLUGIN=$<TARGET_FILE:ggml-tilemul>
    TILEMUL_TEST_LLAMA_CPP=${hosts}/llama.cpp
    TILEMUL_TEST_GGML=${venv_bin}/../lib/ggml)
tilemul_add_pytest(Llama llama tests/llama ${environment})
foreach(host llama.cpp whisper.cpp)
  add_test(NAME Llama.test_operations.${host} WORKING_DIRECTORY ${PROJECT_SOURCE_DIR}
           COMMAND ${Python_EXECUTABLE} -m pytest tests/llama/test_operations.py)
  set_tests_properties(Llama.test_operations.${host} PROPERTIES LABELS llama
                       ENVIRONMENT "${environment};TILEMUL_TEST_GGML=${hosts}/${host}/lib")
endforeach()
