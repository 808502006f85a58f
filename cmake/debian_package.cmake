# What cpack makes: one .deb of all that cmake --install gives.
set(CPACK_GENERATOR DEB)
set(CPACK_PACKAGE_CONTACT "The Quern authors" CACHE STRING "The .deb's maintainer, as Name <address>")
set(CPACK_PACKAGE_DESCRIPTION "The C++ library and its headers, with programs that run language and speech models.")
set(CPACK_STRIP_FILES ON)
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SECTION science)
set(CPACK_DEBIAN_PACKAGE_CONTROL_STRICT_PERMISSION ON)

# dpkg-shlibdeps finds what the binaries load. The rest is what an app needs to link.
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
if(BUILD_SHARED_LIBS)
    set(CPACK_DEBIAN_PACKAGE_GENERATE_SHLIBS ON)
    # The next minor version's package has the same name, but not this version's library.
    set(CPACK_DEBIAN_PACKAGE_GENERATE_SHLIBS_POLICY "=")
else()
    set(CPACK_DEBIAN_PACKAGE_DEPENDS "libfmt-dev, libspdlog-dev, ocl-icd-opencl-dev | opencl-dev, zlib1g-dev")
endif()
# A driver is not a dependency, since vendors' own installers leave no package behind.
set(CPACK_DEBIAN_PACKAGE_RECOMMENDS "pocl-opencl-icd | opencl-icd, ca-certificates")
if(quern_has_mpi)
    set(CPACK_DEBIAN_PACKAGE_SUGGESTS "openmpi-bin, libopenmpi-dev")
endif()

include(CPack)
