add_subdirectory(quantize)

add_executable(quern-llm export.cpp logits.cpp main.cpp model_options.cpp ranks.cpp)
quern_configure(quern-llm)
target_link_libraries(quern-llm PRIVATE quern::mpi quern_llm_hub quern_llm_model)

find_path(PCRE2_INCLUDE_DIR pcre2.h)
find_library(PCRE2_LIBRARY pcre2-8)
find_path(UTF8PROC_INCLUDE_DIR utf8proc.h)
find_library(UTF8PROC_LIBRARY utf8proc)
if(PCRE2_INCLUDE_DIR AND PCRE2_LIBRARY AND UTF8PROC_INCLUDE_DIR AND UTF8PROC_LIBRARY)
    add_subdirectory(../models/text text)
    target_sources(quern-llm PRIVATE chat.cpp generate.cpp generator.cpp keyboard.cpp perplexity.cpp
        quantize.cpp tokenize.cpp tokenizer_options.cpp ../common/os/terminal.cpp)
    target_link_libraries(quern-llm PRIVATE quern_llm_quantize quern_llm_text)
else()
    message(STATUS "PCRE2 or utf8proc is missing: quern-llm will work on token ids, but not on text")
    target_sources(quern-llm PRIVATE without_pcre2.cpp)
endif()
