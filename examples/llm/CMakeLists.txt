add_subdirectory(quantize)

file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_executable(quern-llm ${sources} ../common/os/terminal.cpp)
quern_configure(quern-llm)
target_link_libraries(quern-llm PRIVATE quern::mpi quern_llm_quantize quern_models_hub quern_models_text
                                        nlohmann_json::nlohmann_json)
