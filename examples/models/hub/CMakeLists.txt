find_package(CURL REQUIRED)

file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_library(quern_llm_hub STATIC ${sources})
quern_configure(quern_llm_hub)
target_link_libraries(quern_llm_hub PUBLIC quern_programs
    PRIVATE quern_llm_model CURL::libcurl nlohmann_json::nlohmann_json)
