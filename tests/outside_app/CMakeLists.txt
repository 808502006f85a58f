# An app that is no part of Quern's build. scripts/full/install.sh builds it in each way that docs/install.md gives.
cmake_minimum_required(VERSION 3.22)
project(outside_app LANGUAGES CXX)

if(QUERN_URL)
    include(FetchContent)
    FetchContent_Declare(quern GIT_REPOSITORY ${QUERN_URL} GIT_TAG main)
    FetchContent_MakeAvailable(quern)
else()
    find_package(quern 1.0 REQUIRED COMPONENTS ${QUERN_COMPONENTS})
endif()

add_executable(app app.cpp)
target_link_libraries(app PRIVATE quern::quern)
include(plug_in.cmake)

if("mpi" IN_LIST QUERN_COMPONENTS)
    add_executable(ranks ranks.cpp)
    target_link_libraries(ranks PRIVATE quern::mpi)
endif()
