file(GLOB sources CONFIGURE_DEPENDS architectures/*.cpp blocks/*.cpp decoding/*.cpp files/*.cpp)
add_library(quern_llm_model STATIC ${sources})
quern_configure(quern_llm_model)
target_link_libraries(quern_llm_model PUBLIC quern_programs PRIVATE nlohmann_json::nlohmann_json)
