find_package(ICU REQUIRED COMPONENTS uc)
find_path(PCRE2_INCLUDE_DIR pcre2.h REQUIRED)
find_library(PCRE2_LIBRARY pcre2-8 REQUIRED)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
add_library(quern_models_text STATIC ${sources})
quern_configure(quern_models_text)
target_include_directories(quern_models_text SYSTEM PRIVATE ${PCRE2_INCLUDE_DIR})
target_link_libraries(quern_models_text PUBLIC quern_models PRIVATE ICU::uc nlohmann_json::nlohmann_json ${PCRE2_LIBRARY})
