find_package(Catch2 REQUIRED)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
list(FILTER sources EXCLUDE REGEX "/(fuzz|outside_app)/[a-z_]+\\.cpp$")
if(NOT TARGET quern-whisper)
    list(FILTER sources EXCLUDE REGEX "/tests/examples/whisper/[a-z_]+\\.cpp$")
endif()
set(catch_library Catch2::Catch2)
if(Catch2_VERSION VERSION_GREATER_EQUAL 3)
    set(catch_library Catch2::Catch2WithMain)
    list(FILTER sources EXCLUDE REGEX "support/main.cpp$")
endif()

# It must be the first in its unit to include Catch2.
set_source_files_properties(support/main.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)

include(portable.cmake)
if(WIN32 OR ANDROID)
    return()
endif()

find_package(PkgConfig REQUIRED)
pkg_check_modules(httplib REQUIRED IMPORTED_TARGET cpp-httplib)

add_executable(quern-tests ${sources} ${PROJECT_SOURCE_DIR}/benchmarks/tune/search.cpp)
quern_configure(quern-tests INTERNAL)
# The tests spend their time in the library, and optimising them would double the build.
target_compile_options(quern-tests PRIVATE -O0)
# The linker keeps the first copy of an inline function. Options precede objects, so that is the library's optimised one.
target_link_options(quern-tests PRIVATE "LINKER:--whole-archive,$<TARGET_FILE:quern>,--no-whole-archive")
target_include_directories(quern-tests PRIVATE ${PROJECT_SOURCE_DIR}/examples)
target_compile_definitions(quern-tests PRIVATE QUERN_FIXTURES="${CMAKE_CURRENT_SOURCE_DIR}/fixtures"
                                               QUERN_BIN_DIR="${CMAKE_RUNTIME_OUTPUT_DIRECTORY}")
target_link_libraries(quern-tests PRIVATE quern::quern fmt::fmt nlohmann_json::nlohmann_json Threads::Threads
    OpenCL::OpenCL PkgConfig::httplib ${CMAKE_DL_LIBS} ${catch_library} quern_info_check quern_info_timing
    quern_llm_quantize quern_models_hub quern_models_text $<TARGET_NAME_IF_EXISTS:quern_whisper>)

add_subdirectory(manual)

# What scripts/full/thread_sanitizer.sh builds.
list(FILTER sources INCLUDE REGEX "(run/threads_test|support/(device|main))\\.cpp$")
add_executable(quern-thread-tests EXCLUDE_FROM_ALL ${sources})
quern_configure(quern-thread-tests INTERNAL)
target_link_libraries(quern-thread-tests PRIVATE quern::quern fmt::fmt Threads::Threads ${catch_library})

# A process for each case, so that they run side by side. A case counts as skipped only if nothing in it failed.
include(Catch)
set(skipped "SKIPPED: .*assertions: - none -|1 . 1 skipped|: 1 skipped")
catch_discover_tests(quern-tests TEST_SPEC "~[.]~[limits]" PROPERTIES SKIP_REGULAR_EXPRESSION ${skipped})
# These time themselves, and neighbours would slow them.
catch_discover_tests(quern-tests TEST_SPEC "~[.][limits]" PROPERTIES SKIP_REGULAR_EXPRESSION ${skipped} RUN_SERIAL ON)
catch_discover_tests(quern-tests TEST_SPEC "[slow]" TEST_PREFIX slow: PROPERTIES SKIP_REGULAR_EXPRESSION ${skipped})
