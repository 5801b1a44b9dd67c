cmake_minimum_required(VERSION 3.16)
project(kymo VERSION 0.1.0 LANGUAGES C ASM)
include(CMakePackageConfigHelpers)

option(KYMO_STRICT "Treat warnings as errors" OFF)
option(KYMO_SANITIZE "Build the code outside the profiled program with ASan and UBSan" OFF)
option(KYMO_UNIT_TESTS "Build the unit tests" OFF)

if(NOT CMAKE_BUILD_TYPE)
    set(CMAKE_BUILD_TYPE RelWithDebInfo)
endif()
set(CMAKE_C_STANDARD 11)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
add_compile_definitions(_GNU_SOURCE KYMO_VERSION="${PROJECT_VERSION}")
add_compile_options(
    "$<$<COMPILE_LANGUAGE:C>:-Wall;-Wextra;-Wshadow;-Wconversion;-Wstrict-prototypes;-Wmissing-prototypes>"
    -Wno-missing-field-initializers $<$<BOOL:${KYMO_STRICT}>:-Werror>)
include_directories(src include)

set(arch arch/${CMAKE_SYSTEM_PROCESSOR})
if(NOT EXISTS ${CMAKE_SOURCE_DIR}/src/${arch}/build.cmake)
    message(FATAL_ERROR "kymo has not been ported to ${CMAKE_SYSTEM_PROCESSOR}")
endif()
include(src/${arch}/build.cmake)

# sources_in(VARIABLE FOLDER...) lists the sources of folders under src/.
function(sources_in variable)
    set(found "")
    foreach(folder IN LISTS ARGN)
        file(GLOB_RECURSE files CONFIGURE_DEPENDS src/${folder}/*.c src/${folder}/*.S)
        list(APPEND found ${files})
    endforeach()
    set(${variable} ${found} PARENT_SCOPE)
endfunction()

# provide(SOURCE PATH) puts a file at that path in the build folder, which is laid out as an installation is.
function(provide source path)
    configure_file(${source} ${CMAKE_BINARY_DIR}/${path} @ONLY)
    get_filename_component(folder ${path} DIRECTORY)
    install(FILES ${CMAKE_BINARY_DIR}/${path} DESTINATION ${folder})
endfunction()

# The agent finds the program, and the program the agent, by these relative places.
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${CMAKE_BINARY_DIR}/bin)
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${CMAKE_BINARY_DIR}/lib/kymo)

sources_in(agent_sources sources agent unwind wire bare ${arch}/agent)
list(FILTER agent_sources EXCLUDE REGEX "/(tool|sdlprof|omnitrace)/[^/]*$")
add_library(agent SHARED ${agent_sources})
set_target_properties(agent PROPERTIES OUTPUT_NAME kymo C_VISIBILITY_PRESET hidden
                      LINK_DEPENDS ${CMAKE_SOURCE_DIR}/src/agent/exports.map)
# Some hooks work only as tail calls, hence -O2 in every build.
target_compile_options(agent PRIVATE $<$<COMPILE_LANGUAGE:C>:-O2 ${ARCH_AGENT_FLAGS} -fno-stack-protector
                       -fasynchronous-unwind-tables -U_FORTIFY_SOURCE -fno-builtin>)
target_link_options(agent PRIVATE -nostartfiles
    LINKER:-z,initfirst,-z,now,-z,nodelete,-z,defs,-Bsymbolic,--version-script=${CMAKE_SOURCE_DIR}/src/agent/exports.map)

find_package(Threads REQUIRED)

# A source that needs libc, or that a runtime loads as its tool, is a library of its own.
file(GLOB tool_folders RELATIVE ${CMAKE_SOURCE_DIR}/src/sources CONFIGURE_DEPENDS src/sources/*/tool)
foreach(folder IN LISTS tool_folders)
    get_filename_component(name ${folder} DIRECTORY)
    if(name STREQUAL gpu)
        continue()
    elseif(name MATCHES "^(opencl|cuda|rocm)$")
        sources_in(tool_sources sources/${folder} sources/gpu/tool)
    else()
        sources_in(tool_sources sources/${folder})
    endif()
    add_library(kymo-${name} MODULE ${tool_sources})
    set_target_properties(kymo-${name} PROPERTIES C_VISIBILITY_PRESET hidden)
    target_compile_definitions(kymo-${name} PRIVATE KYMO_TOOL_LIBRARY)
    target_compile_options(kymo-${name} PRIVATE "SHELL:-include bare/old_glibc.h")
    target_link_libraries(kymo-${name} PRIVATE -Wl,--no-as-needed -l:libpthread.so.0 -l:libdl.so.2)
    target_link_options(kymo-${name} PRIVATE LINKER:-z,nodelete)
    install(TARGETS kymo-${name} LIBRARY DESTINATION lib/kymo)
endforeach()
add_library(profiler SHARED src/sources/sdlprof/libprofiler.S)
target_link_libraries(profiler PRIVATE -Wl,--no-as-needed agent)
set_target_properties(profiler PROPERTIES LINKER_LANGUAGE C LIBRARY_OUTPUT_DIRECTORY ${CMAKE_BINARY_DIR}/lib
                      BUILD_WITH_INSTALL_RPATH ON INSTALL_RPATH "$ORIGIN/kymo")
install(TARGETS profiler LIBRARY DESTINATION lib)

file(GLOB python_files RELATIVE ${CMAKE_SOURCE_DIR} CONFIGURE_DEPENDS python/*/*.py python/*/py.typed)
foreach(file IN LISTS python_files)
    configure_file(${file} ${CMAKE_LIBRARY_OUTPUT_DIRECTORY}/${file} COPYONLY)
    get_filename_component(folder ${file} DIRECTORY)
    install(FILES ${file} DESTINATION lib/kymo/${folder})
endforeach()

find_package(PkgConfig REQUIRED)
pkg_check_modules(LIBRARIES REQUIRED IMPORTED_TARGET libdw libelf libzstd liblzma libdeflate sqlite3 jansson expat)
pkg_check_modules(HTTP REQUIRED libmicrohttpd)
pkg_check_modules(CURSES REQUIRED ncursesw)
find_library(IBERTY iberty)
if(NOT IBERTY)
    message(FATAL_ERROR "libiberty is needed; scripts/build installs it")
endif()

sources_in(core_sources bare base settings wire unwind capture binary recorder ${arch}/binary ${arch}/recorder analysis export)
include(cmake/otf2.cmake)
add_library(core STATIC ${core_sources})
target_link_libraries(core PUBLIC PkgConfig::LIBRARIES ${ARCH_LIBRARIES} ${IBERTY} Threads::Threads ${CMAKE_DL_LIBS} m)
# In conda and Spack, GNU libiconv's header comes before glibc's.
find_library(ICONV iconv)
if(ICONV)
    target_link_libraries(core PUBLIC ${ICONV})
endif()
include(cmake/web.cmake)
if(KYMO_SANITIZE)
    set(sanitizers -fsanitize=address,undefined -fno-sanitize-recover=all)
    target_compile_options(core PUBLIC ${sanitizers} $<$<C_COMPILER_ID:Clang>:-fsanitize=fuzzer-no-link -fno-sanitize-coverage=trace-cmp>)
    target_link_options(core PUBLIC ${sanitizers})
endif()

sources_in(command_sources launch server cli omnitrace)
add_library(commands STATIC ${command_sources})
target_link_libraries(commands PUBLIC core)
target_include_directories(commands PRIVATE ${HTTP_INCLUDE_DIRS} ${CURSES_INCLUDE_DIRS})
add_executable(kymo src/main.c)
target_link_libraries(kymo PRIVATE commands)
add_dependencies(kymo agent)

install(TARGETS kymo RUNTIME DESTINATION bin)
install(TARGETS agent LIBRARY DESTINATION lib/kymo)
install(DIRECTORY include/kymo DESTINATION include)

include(cmake/omnitrace.cmake)
include(cmake/packages.cmake)

if(KYMO_UNIT_TESTS)
    add_subdirectory(tests/unit)
endif()
if(KYMO_UNIT_TESTS AND KYMO_SANITIZE AND CMAKE_C_COMPILER_ID STREQUAL Clang)
    add_subdirectory(tests/fuzz)
endif()
