# The tests that build on every system, for scripts/full/windows.sh and aarch64.sh. They are also part of quern-tests.
# Their files may start no process, and may use no header of an operating system.

# quern_add_portable_tests(TARGET SOURCE...)
function(quern_add_portable_tests target)
    add_executable(${target} EXCLUDE_FROM_ALL ${ARGN})
    quern_configure(${target} INTERNAL)
    target_link_libraries(${target} PRIVATE quern_test_support)
    # clang-tidy has seen these files in quern-tests.
    set_target_properties(${target} quern_test_support PROPERTIES EXPORT_COMPILE_COMMANDS OFF)
endfunction()

set(support ${sources})
list(FILTER support INCLUDE REGEX "/support/(compare|described|device|device_lists|harness|main)\\.cpp$")
add_library(quern_test_support OBJECT EXCLUDE_FROM_ALL ${support})
quern_configure(quern_test_support INTERNAL)
target_compile_options(quern_test_support PUBLIC -O0)
target_compile_definitions(quern_test_support PUBLIC QUERN_FIXTURES="${CMAKE_CURRENT_SOURCE_DIR}/fixtures")
target_link_libraries(quern_test_support PUBLIC quern::quern fmt::fmt nlohmann_json::nlohmann_json ${catch_library})

# The host's side: system calls, files, formats, sizes and planning. Some need a device, if only to hold tensors.
quern_add_portable_tests(quern-host-tests
    graph/described_devices_test.cpp graph/graph_file_faults_test.cpp graph/planner_test.cpp
    runtime/data_test.cpp runtime/formats_test.cpp runtime/identity_test.cpp runtime/os_test.cpp
    runtime/tensor_io_test.cpp runtime/weight_file_test.cpp stages/cut_test.cpp)

# Products and whole models on a device.
quern_add_portable_tests(quern-model-tests
    graph/small_model_test.cpp llm/architecture_test.cpp llm/split_files_test.cpp llm/tiny_models.cpp
    ops/product_test.cpp)
target_link_libraries(quern-model-tests PRIVATE quern_llm_model)
