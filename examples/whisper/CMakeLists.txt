# FFmpeg 5.1 or newer. What is not found is looked for again whenever CMake runs.
find_path(FFMPEG_INCLUDE_DIR libavformat/version_major.h PATH_SUFFIXES ffmpeg)
set(ffmpeg_libraries)
foreach(name avformat avcodec swresample avutil)
    find_library(FFMPEG_${name}_LIBRARY ${name})
    list(APPEND ffmpeg_libraries ${FFMPEG_${name}_LIBRARY})
endforeach()
if(NOT FFMPEG_INCLUDE_DIR OR ffmpeg_libraries MATCHES "-NOTFOUND")
    message(STATUS "FFmpeg is missing: quern-whisper will not be built")
    return()
endif()

add_subdirectory(audio)

file(GLOB sources CONFIGURE_DEPENDS *.cpp)
list(FILTER sources EXCLUDE REGEX "/main\\.cpp$")
add_library(quern_whisper STATIC ${sources})
quern_configure(quern_whisper)
target_link_libraries(quern_whisper PUBLIC quern_whisper_audio quern_models_text
                                    PRIVATE nlohmann_json::nlohmann_json ZLIB::ZLIB)

add_executable(quern-whisper main.cpp)
quern_configure(quern-whisper)
target_link_libraries(quern-whisper PRIVATE quern_whisper quern_models_hub)
