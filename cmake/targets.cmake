# Compiles the target's sources of each folder as one unit. Most of a file's time goes to the standard headers, so this
# makes the build and clang-tidy several times faster. File-local names must therefore be unique within a folder.
function(quern_unify_folders target)
    get_target_property(sources ${target} SOURCES)
    foreach(source IN LISTS sources)
        cmake_path(ABSOLUTE_PATH source OUTPUT_VARIABLE path)
        cmake_path(GET path PARENT_PATH folder)
        cmake_path(RELATIVE_PATH folder BASE_DIRECTORY ${PROJECT_SOURCE_DIR})
        string(MAKE_C_IDENTIFIER ${folder} group)
        set_source_files_properties(${source} PROPERTIES UNITY_GROUP ${group})
    endforeach()
    set_target_properties(${target} PROPERTIES UNITY_BUILD ON UNITY_BUILD_MODE GROUP)
endfunction()

# The language level and warnings of every target. A target that is INTERNAL may include the layers' src/ headers.
function(quern_configure target)
    cmake_parse_arguments(ARG "INTERNAL" "" "" ${ARGN})
    target_compile_features(${target} PUBLIC cxx_std_20)
    target_compile_options(${target} PRIVATE -Wall -Wextra $<$<BOOL:${QUERN_WERROR}>:-Werror>)
    if(CMAKE_CXX_COMPILER_ID STREQUAL "GNU" AND CMAKE_CXX_COMPILER_VERSION VERSION_LESS 13)
        # g++ 12 reports overlapping copies inside std::string's operator+ that cannot happen.
        target_compile_options(${target} PRIVATE -Wno-restrict)
    elseif(CMAKE_CXX_COMPILER_ID STREQUAL "GNU" AND fmt_VERSION VERSION_LESS 10)
        # g++ 13 reports overruns inside fmt 9's big integers that cannot happen.
        target_compile_options(${target} PRIVATE -Wno-array-bounds -Wno-stringop-overflow)
    elseif(CMAKE_CXX_COMPILER_ID STREQUAL "Clang")
        # clang reports a deprecated call inside libstdc++ 12's stable_sort.
        target_compile_options(${target} PRIVATE -Wno-deprecated-declarations)
    endif()
    if(MINGW)
        # A unit has more sections than a plain COFF file can count.
        target_compile_options(${target} PRIVATE -Wa,-mbig-obj)
    endif()
    if(QUERN_UNITY)
        # Deferred, since sources may still be added. Those in units count as headers, of which g++ warns.
        cmake_language(EVAL CODE "cmake_language(DEFER CALL quern_unify_folders ${target})")
        target_compile_options(${target} PRIVATE $<$<CXX_COMPILER_ID:GNU>:-Wno-subobject-linkage>)
    endif()
    if(ARG_INTERNAL)
        target_include_directories(${target} PRIVATE ${PROJECT_SOURCE_DIR})
    endif()
endfunction()

# The objects quern_FOLDER, of FOLDER/src with the public headers of FOLDER/include.
function(quern_add_layer folder)
    file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${folder}/src/*.cpp)
    add_library(quern_${folder} OBJECT ${sources})
    quern_configure(quern_${folder} INTERNAL)
    target_include_directories(quern_${folder} PUBLIC ${PROJECT_SOURCE_DIR}/${folder}/include)
    target_link_libraries(quern_${folder} PRIVATE fmt::fmt Threads::Threads)
endfunction()

# Makes a library one that apps link as quern::NAME, from a checkout or installed.
function(quern_publish target name)
    add_library(quern::${name} ALIAS ${target})
    # A minor version may add fields to the options structs, which keeps source compatible but not binaries.
    set_target_properties(${target} PROPERTIES EXPORT_NAME ${name} VERSION ${PROJECT_VERSION}
                                               SOVERSION ${PROJECT_VERSION_MAJOR}.${PROJECT_VERSION_MINOR})
endfunction()
