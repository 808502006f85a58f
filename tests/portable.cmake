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
    graph/distributed/cut_test.cpp graph/files/graph_file_faults_test.cpp graph/plan/described_devices_test.cpp
    graph/plan/planner_test.cpp runtime/base/checksum_test.cpp runtime/device/identity_test.cpp
    runtime/files/weight_file_test.cpp runtime/formats/formats_test.cpp runtime/memory/data_test.cpp
    runtime/memory/tensor_io_test.cpp runtime/os/os_test.cpp)

# Products and whole models on a device.
quern_add_portable_tests(quern-model-tests
    examples/models/architectures/architecture_test.cpp examples/models/files/split_files_test.cpp
    examples/models/tiny_models.cpp graph/run/small_model_test.cpp ops/defs/product_test.cpp)
target_link_libraries(quern-model-tests PRIVATE quern_models)
