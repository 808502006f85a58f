# Its headers are enough, so a build for another system needs no library.
find_path(UTFCPP_INCLUDE_DIR utf8.h PATH_SUFFIXES utf8cpp REQUIRED)

file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_library(quern_programs STATIC ${sources})
if(WIN32)
    target_sources(quern_programs PRIVATE os/windows.cpp)
else()
    target_sources(quern_programs PRIVATE os/posix.cpp)
endif()
quern_configure(quern_programs INTERNAL)
target_include_directories(quern_programs PUBLIC ${PROJECT_SOURCE_DIR}/examples)
target_include_directories(quern_programs SYSTEM PUBLIC ${UTFCPP_INCLUDE_DIR})
target_link_libraries(quern_programs PUBLIC quern::quern fmt::fmt PRIVATE CLI11::CLI11 nlohmann_json::nlohmann_json)
