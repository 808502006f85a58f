# For 64-bit Windows, with Debian's g++-mingw-w64-x86-64-posix and lld. The libraries come from the folder that
# -DCMAKE_FIND_ROOT_PATH names.
set(CMAKE_SYSTEM_NAME Windows)
set(CMAKE_SYSTEM_PROCESSOR AMD64)
# The other flavour, win32, has no std::thread before g++ 13.
set(CMAKE_CXX_COMPILER x86_64-w64-mingw32-g++-posix)
# A program then needs no DLL of the compiler's beside it.
set(CMAKE_EXE_LINKER_FLAGS_INIT -static)
# GNU ld 2.40 takes minutes for a program that lld links in a second, and Debian's MinGW ignores -fuse-ld.
string(APPEND CMAKE_EXE_LINKER_FLAGS_INIT " -fno-use-linker-plugin \"-specs=${CMAKE_CURRENT_LIST_DIR}/lld.specs\"")

set(CMAKE_CROSSCOMPILING_EMULATOR wine)
set(CMAKE_FIND_ROOT_PATH_MODE_PROGRAM NEVER)
foreach(kind INCLUDE LIBRARY PACKAGE)
    set(CMAKE_FIND_ROOT_PATH_MODE_${kind} ONLY)
endforeach()
