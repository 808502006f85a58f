file(GLOB check_sources CONFIGURE_DEPENDS check/*.cpp)
add_library(quern_info_check STATIC ${check_sources})
quern_configure(quern_info_check INTERNAL)
target_link_libraries(quern_info_check PUBLIC quern_programs)

add_executable(quern-info check.cpp devices.cpp inspect.cpp inspect_graph.cpp main.cpp op_catalogue.cpp ops.cpp)
quern_configure(quern-info INTERNAL)
target_link_libraries(quern-info PRIVATE quern_info_check nlohmann_json::nlohmann_json)
