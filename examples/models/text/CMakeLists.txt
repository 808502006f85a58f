file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
add_library(quern_llm_text STATIC ${sources})
quern_configure(quern_llm_text)
target_include_directories(quern_llm_text SYSTEM PRIVATE ${PCRE2_INCLUDE_DIR} ${UTF8PROC_INCLUDE_DIR})
target_link_libraries(quern_llm_text PUBLIC quern_llm_model
    PRIVATE nlohmann_json::nlohmann_json ${PCRE2_LIBRARY} ${UTF8PROC_LIBRARY})
