file(GLOB_RECURSE kernels CONFIGURE_DEPENDS *.cl)
add_custom_command(
    OUTPUT embedded.cpp
    COMMAND ${CMAKE_COMMAND} -DFOLDER=${CMAKE_CURRENT_SOURCE_DIR} -DOUTPUT=embedded.cpp -P ${PROJECT_SOURCE_DIR}/cmake/embed.cmake
    DEPENDS ${kernels} ${PROJECT_SOURCE_DIR}/cmake/embed.cmake
    COMMENT "Embedding the kernels")
add_library(quern_kernels OBJECT ${CMAKE_CURRENT_BINARY_DIR}/embedded.cpp)
quern_configure(quern_kernels INTERNAL)
