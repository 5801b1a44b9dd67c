# Bundles the modules of web/ into one script and one style sheet, which export/html/page.c embeds with the page.
find_program(ESBUILD esbuild)
if(NOT ESBUILD)
    message(FATAL_ERROR "esbuild is needed to bundle the web report. scripts/build installs it, or name one with -DESBUILD=PATH")
endif()

set(web_folder ${CMAKE_SOURCE_DIR}/web)
set(web_bundle ${CMAKE_BINARY_DIR}/web/report.js)
set(web_style ${CMAKE_BINARY_DIR}/web/report.css)
file(GLOB_RECURSE web_modules CONFIGURE_DEPENDS ${web_folder}/*.js ${web_folder}/*.css)
# Names are kept, so that an error in a page can be understood.
set(web_flags --minify-whitespace --minify-syntax --log-level=warning)
add_custom_command(OUTPUT ${web_bundle} ${web_style} DEPENDS ${web_modules} WORKING_DIRECTORY ${web_folder} VERBATIM
                   COMMAND ${ESBUILD} main.js --bundle ${web_flags} --format=esm --outfile=${web_bundle}
                   COMMAND ${ESBUILD} style.css --bundle ${web_flags} --outfile=${web_style})
target_sources(core PRIVATE ${web_bundle})
set_source_files_properties(src/export/html/page.c PROPERTIES
                            OBJECT_DEPENDS "${web_folder}/index.html;${web_style};${web_bundle}"
                            COMPILE_DEFINITIONS "KYMO_WEB_FOLDER=\"${web_folder}\";KYMO_WEB_STYLE=\"${web_style}\";KYMO_WEB_BUNDLE=\"${web_bundle}\"")
