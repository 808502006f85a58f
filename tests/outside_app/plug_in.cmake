# The app as a plug-in, and a host that knows nothing of Quern. Quern's own tests include this too.
if(UNIX)
    add_library(quern-plug-in MODULE ${CMAKE_CURRENT_LIST_DIR}/app.cpp)
    target_link_libraries(quern-plug-in PRIVATE quern::quern)
    add_executable(quern-plug-in-host ${CMAKE_CURRENT_LIST_DIR}/host.cpp)
    target_link_libraries(quern-plug-in-host PRIVATE ${CMAKE_DL_LIBS})
    add_test(NAME "a plug-in can link the library" COMMAND quern-plug-in-host $<TARGET_FILE:quern-plug-in>)
endif()
