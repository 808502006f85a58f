file(GLOB sources CONFIGURE_DEPENDS architectures/*.cpp blocks/*.cpp decoding/*.cpp files/*.cpp)
add_library(quern_models STATIC ${sources})
quern_configure(quern_models)
target_link_libraries(quern_models PUBLIC quern_programs PRIVATE nlohmann_json::nlohmann_json)
