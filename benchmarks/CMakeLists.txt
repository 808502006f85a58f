file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_executable(quern-bench ${sources})
quern_configure(quern-bench INTERNAL)
target_link_libraries(quern-bench PRIVATE quern::mpi quern_llm_model quern_programs nlohmann_json::nlohmann_json)
