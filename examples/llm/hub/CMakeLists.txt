find_package(CURL REQUIRED)

add_library(quern_llm_hub STATIC cache.cpp download.cpp http.cpp hub.cpp settings.cpp sha256.cpp)
quern_configure(quern_llm_hub)
target_link_libraries(quern_llm_hub PUBLIC quern_programs PRIVATE CURL::libcurl nlohmann_json::nlohmann_json)
