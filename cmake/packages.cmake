# What other builds need to find kymo, its manual page and completion, the libraries that travel with it, and the packages.

provide(packaging/kymo-config.cmake lib/cmake/kymo/kymo-config.cmake)
provide(packaging/kymo.pc.in lib/pkgconfig/kymo.pc)
write_basic_package_version_file(lib/cmake/kymo/kymo-config-version.cmake COMPATIBILITY AnyNewerVersion)
install(FILES ${CMAKE_BINARY_DIR}/lib/cmake/kymo/kymo-config-version.cmake DESTINATION lib/cmake/kymo)

add_custom_command(TARGET kymo POST_BUILD COMMAND kymo --man > kymo.1 COMMAND kymo --completion > kymo.bash)
install(FILES ${CMAKE_BINARY_DIR}/kymo.1 DESTINATION share/man/man1)
install(FILES ${CMAKE_BINARY_DIR}/kymo.bash DESTINATION share/bash-completion/completions RENAME kymo)
install(FILES README.md CHANGELOG.md LICENSE DESTINATION share/doc/kymo)
install(DIRECTORY docs DESTINATION share/doc/kymo)
# The guide's programs. They take the header with them, so that a copy of the folder builds anywhere.
file(GLOB examples examples/*.c examples/*.py examples/*.sbatch examples/in.* examples/Makefile)
install(FILES ${examples} DESTINATION share/doc/kymo/examples)
install(FILES include/kymo/user.h DESTINATION share/doc/kymo/examples/kymo)

# These have no file for pkg-config, and need not be where the compiler looks.
foreach(header ${ARCH_HEADERS} libiberty/demangle.h perfmon/pfmlib_perf_event.h)
    get_filename_component(name ${header} DIRECTORY)
    find_path(${name}_HEADERS ${header})
    if(NOT ${name}_HEADERS)
        message(FATAL_ERROR "${header} is needed; scripts/build gets it")
    endif()
    target_include_directories(core SYSTEM PUBLIC ${${name}_HEADERS})
endforeach()

# Only the program may find these: no library that enters a profiled program has their folder in its search path.
set(KYMO_BUNDLE "" CACHE PATH "Libraries that travel with kymo, as packaging/bundle.py gathers them")
set(KYMO_LIBRARY_PATH "" CACHE STRING "With KYMO_BUNDLE, where the program finds its other libraries")
if(KYMO_BUNDLE)
    file(COPY ${KYMO_BUNDLE}/lib DESTINATION ${CMAKE_BINARY_DIR})
    install(DIRECTORY ${KYMO_BUNDLE}/ DESTINATION .)
    set_property(TARGET kymo APPEND PROPERTY INSTALL_RPATH "$ORIGIN/../lib/kymo/bundled" ${KYMO_LIBRARY_PATH})
    set_target_properties(kymo PROPERTIES BUILD_WITH_INSTALL_RPATH ON)
    # The older kind of search path comes before LD_LIBRARY_PATH, where a cluster's modules put other versions.
    target_link_options(kymo PRIVATE LINKER:--disable-new-dtags)
else()
    set_target_properties(kymo PROPERTIES INSTALL_RPATH_USE_LINK_PATH ON)
endif()

add_executable(launcher packaging/wheel/launcher.c)
set_target_properties(launcher PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${CMAKE_BINARY_DIR}/wheel)

# CPack takes the installer's script from here.
list(APPEND CMAKE_MODULE_PATH ${CMAKE_SOURCE_DIR}/packaging)
set(CPACK_GENERATOR TGZ STGZ)
foreach(pair "DEB;dpkg-shlibdeps" "RPM;rpmbuild")
    list(POP_FRONT pair generator)
    find_program(KYMO_${generator}_TOOL ${pair})
    if(KYMO_${generator}_TOOL)
        list(APPEND CPACK_GENERATOR ${generator})
    endif()
endforeach()
set(CPACK_PACKAGE_DIRECTORY ${CMAKE_BINARY_DIR})
set(CPACK_PACKAGE_DESCRIPTION_SUMMARY "profiler and tracer for parallel programs")
set(CPACK_PACKAGE_DESCRIPTION "kymo shows where the time of a program goes, and why, with no rebuild.")
set(CPACK_PACKAGE_CONTACT "The kymo project")
set(CPACK_PACKAGE_VENDOR "The kymo project")
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SECTION devel)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
set(CPACK_RPM_FILE_NAME RPM-DEFAULT)
set(CPACK_RPM_PACKAGE_LICENSE MIT)
set(CPACK_RPM_SPEC_MORE_DEFINE "%define _build_id_links none\n%define __os_install_post %{nil}")
set(CPACK_RPM_EXCLUDE_FROM_AUTO_FILELIST_ADDITION /usr/lib/cmake /usr/lib/pkgconfig /usr/libexec /usr/share/man
    /usr/share/man/man1 /usr/share/modulefiles /usr/share/bash-completion /usr/share/bash-completion/completions)
# These are loaded only when needed, so no tool finds them.
set(CPACK_DEBIAN_PACKAGE_RECOMMENDS "libmicrohttpd12, libncursesw6, libpfm4")
set(CPACK_RPM_PACKAGE_SUGGESTS "libmicrohttpd, ncurses-libs, libpfm")
include(CPack)
