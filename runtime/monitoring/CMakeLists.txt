windlass_add_module(monitoring PUBLIC windlass_net PRIVATE windlass_decoder PkgConfig::prometheus)

# The status page is embedded in the binary as one string, with its script inlined.
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS page.html page.js)
file(READ page.html page)
file(READ page.js page_script)
string(REPLACE "<script src=\"page.js\"></script>" "<script>\n${page_script}</script>" page "${page}")
file(CONFIGURE OUTPUT page.inc CONTENT "R\"page(@page@)page\"" @ONLY)
set_source_files_properties(page.cpp PROPERTIES INCLUDE_DIRECTORIES ${CMAKE_CURRENT_BINARY_DIR})
