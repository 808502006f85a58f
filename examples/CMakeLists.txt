find_package(CLI11 REQUIRED)

foreach(example first_graph fit_curve host_op lora own_kernel own_queue own_variant several_users similarity
                training_loop)
    string(REPLACE "_" "-" target quern-${example})
    add_executable(${target} basics/${example}.cpp)
    quern_configure(${target})
    target_link_libraries(${target} PRIVATE quern::quern fmt::fmt)
endforeach()
target_link_libraries(quern-own-queue PRIVATE OpenCL::OpenCL)

add_subdirectory(common)
add_subdirectory(info)
add_subdirectory(models)
# The runners need POSIX, libcurl, OpenSSL, ICU and PCRE2. quern-bench needs only the models.
if(NOT (WIN32 OR ANDROID))
    add_subdirectory(models/hub)
    add_subdirectory(models/text)
    add_subdirectory(llm)
    add_subdirectory(train)
    add_subdirectory(whisper)
endif()
