# What cmake --install gives: the libraries, their headers, a CMake package, pkg-config files and the programs.
# Nothing installed names the prefix, so the tree can be moved.
include(CMakePackageConfigHelpers)
include(GNUInstallDirs)

set(generated ${PROJECT_BINARY_DIR}/package)

# The way from one of GNUInstallDirs' folders to another, such as ../lib from BINDIR to LIBDIR.
function(quern_way_between from to result)
    file(RELATIVE_PATH way ${CMAKE_INSTALL_FULL_${from}} ${CMAKE_INSTALL_FULL_${to}})
    set(${result} ${way} PARENT_SCOPE)
endfunction()

# Installs a program or a library, which then finds the shared libraries from FOLDER. The rest goes to install().
function(quern_install target folder)
    if(BUILD_SHARED_LIBS)
        quern_way_between(${folder} LIBDIR libraries)
        set_property(TARGET ${target} APPEND PROPERTY INSTALL_RPATH $ORIGIN/${libraries})
    endif()
    # For dependencies that lie outside the system's folders, as MPI often does.
    set_target_properties(${target} PROPERTIES INSTALL_RPATH_USE_LINK_PATH ON)
    install(TARGETS ${target} ${ARGN})
endfunction()

# Installs a library with its part of the CMake package, and NAME.pc. LIBS are further flags for the linker.
function(quern_install_library target name)
    cmake_parse_arguments(ARG "" DESCRIPTION "REQUIRES;LIBS" ${ARGN})
    quern_install(${target} LIBDIR EXPORT ${name}-targets INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
    install(EXPORT ${name}-targets NAMESPACE quern:: DESTINATION ${CMAKE_INSTALL_LIBDIR}/cmake/quern)

    quern_way_between(LIBDIR INCLUDEDIR headers)
    list(JOIN ARG_REQUIRES ", " requires)
    string(JOIN " " libs -l${target} ${ARG_LIBS})
    configure_file(cmake/quern.pc.in ${generated}/${name}.pc @ONLY)
    install(FILES ${generated}/${name}.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)
endfunction()

# Only one kind of library is installed, so a static one names its dependencies outright, not for --static alone.
set(static_dependencies "")
set(static_mpi_dependencies "")
if(NOT BUILD_SHARED_LIBS)
    list(TRANSFORM CMAKE_DL_LIBS PREPEND -l OUTPUT_VARIABLE dl_flags)
    set(static_dependencies REQUIRES OpenCL spdlog fmt zlib LIBS -pthread ${dl_flags})
    set(static_mpi_dependencies LIBS ${quern_mpi_libraries})
endif()
quern_install_library(quern quern DESCRIPTION ${PROJECT_DESCRIPTION} ${static_dependencies})
quern_install_library(quern_mpi quern-mpi DESCRIPTION "Quern's plans over the ranks of an MPI job"
                      REQUIRES "quern = ${PROJECT_VERSION}" ${static_mpi_dependencies})
install(DIRECTORY runtime/include/ ops/include/ graph/include/ TYPE INCLUDE)

configure_file(cmake/quern-config.cmake.in ${generated}/quern-config.cmake @ONLY)
write_basic_package_version_file(${generated}/quern-config-version.cmake COMPATIBILITY AnyNewerVersion)
install(FILES ${generated}/quern-config.cmake ${generated}/quern-config-version.cmake
        DESTINATION ${CMAKE_INSTALL_LIBDIR}/cmake/quern)

foreach(program quern-bench quern-info quern-llm quern-train quern-whisper)
    if(TARGET ${program})
        quern_install(${program} BINDIR)
    endif()
endforeach()

set(manual ${CMAKE_INSTALL_DATAROOTDIR}/doc/quern)
install(FILES CHANGELOG.md LICENSE README.md DESTINATION ${manual})
install(DIRECTORY docs DESTINATION ${manual})
# The manual links to these.
file(GLOB short_examples CONFIGURE_DEPENDS examples/basics/*.cpp)
install(FILES ${short_examples} DESTINATION ${manual}/examples/basics)
