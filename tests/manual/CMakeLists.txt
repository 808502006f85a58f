# Compiles the C++ of the README and the manual. Nothing links or runs it.
file(GLOB inputs CONFIGURE_DEPENDS
    ${PROJECT_SOURCE_DIR}/README.md ${PROJECT_SOURCE_DIR}/docs/*.md ${PROJECT_SOURCE_DIR}/examples/basics/*.cpp)
set(blocks ${CMAKE_CURRENT_BINARY_DIR}/blocks.cpp)
add_custom_command(OUTPUT ${blocks}
    COMMAND ${CMAKE_COMMAND} -DROOT=${PROJECT_SOURCE_DIR} -DOUTPUT=${blocks} -P ${CMAKE_CURRENT_SOURCE_DIR}/extract.cmake
    DEPENDS extract.cmake ${inputs} VERBATIM)

add_library(quern_manual OBJECT ${blocks})
target_include_directories(quern_manual PRIVATE ${PROJECT_SOURCE_DIR})
target_link_libraries(quern_manual PRIVATE quern::quern fmt::fmt)
target_compile_options(quern_manual PRIVATE -O0)
# A block makes values that it does not use, so it is not for the linter.
set_target_properties(quern_manual PROPERTIES EXPORT_COMPILE_COMMANDS OFF)
add_dependencies(quern-tests quern_manual)
