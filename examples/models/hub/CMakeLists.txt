find_package(CURL 7.84 REQUIRED)
find_package(OpenSSL REQUIRED COMPONENTS Crypto)

file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_library(quern_models_hub STATIC ${sources})
quern_configure(quern_models_hub)
target_link_libraries(quern_models_hub PUBLIC quern_models
    PRIVATE CURL::libcurl OpenSSL::Crypto nlohmann_json::nlohmann_json)
