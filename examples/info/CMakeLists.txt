add_executable(quern-info check.cpp devices.cpp inspect.cpp inspect_graph.cpp main.cpp op_catalogue.cpp ops.cpp)
quern_configure(quern-info INTERNAL)
target_link_libraries(quern-info PRIVATE quern_programs nlohmann_json::nlohmann_json)
