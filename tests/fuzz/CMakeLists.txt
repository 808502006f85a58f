# The libFuzzer targets. scripts/full/fuzz.sh gives the flags that instrument them and the library.

function(quern_add_fuzzer name)
    cmake_parse_arguments(ARG "" "" "SOURCES;LIBRARIES" ${ARGN})
    add_executable(quern-fuzz-${name} ${name}.cpp ${ARG_SOURCES})
    quern_configure(quern-fuzz-${name} INTERNAL)
    target_include_directories(quern-fuzz-${name} PRIVATE ${PROJECT_SOURCE_DIR}/examples)
    target_link_libraries(quern-fuzz-${name} PRIVATE quern::quern fmt::fmt ${ARG_LIBRARIES})
    target_link_options(quern-fuzz-${name} PRIVATE -fsanitize=fuzzer)
endfunction()

# The mutator is not what is being explored, and coverage would only slow it.
add_library(quern_json_mutator OBJECT json_mutator.cpp)
quern_configure(quern_json_mutator)
target_compile_options(quern_json_mutator PRIVATE -fno-sanitize=all)
target_link_libraries(quern_json_mutator PUBLIC nlohmann_json::nlohmann_json)

quern_add_fuzzer(gguf LIBRARIES quern_models)
quern_add_fuzzer(safetensors LIBRARIES quern_json_mutator)
quern_add_fuzzer(graph SOURCES ../support/described.cpp ../support/device.cpp LIBRARIES quern_json_mutator)
quern_add_fuzzer(tokenizer LIBRARIES quern_json_mutator quern_models_text)
quern_add_fuzzer(template LIBRARIES quern_models_text)
quern_add_fuzzer(prompts LIBRARIES quern_json_mutator quern_models_text)
quern_add_fuzzer(idx SOURCES ${PROJECT_SOURCE_DIR}/examples/train/idx.cpp LIBRARIES quern_programs ZLIB::ZLIB)
quern_add_fuzzer(tuning)
quern_add_fuzzer(device LIBRARIES quern_json_mutator)
quern_add_fuzzer(hub LIBRARIES quern_models_hub)

# These are the parts of the audio reader that need no FFmpeg.
set(audio_sources chunks.cpp file_bytes.cpp part.cpp tags.cpp)
list(TRANSFORM audio_sources PREPEND ${PROJECT_SOURCE_DIR}/examples/whisper/audio/)
quern_add_fuzzer(audio SOURCES ${audio_sources} LIBRARIES quern_programs)
