# windlass_add_module(NAME [PUBLIC target...] [PRIVATE target...])
#
# Builds the current directory as the library windlass_NAME. Its include directory contains only a symbolic link to this
# directory, so a source can include only the headers of its own module and of the modules that it links.
function(windlass_add_module name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "PUBLIC;PRIVATE")
  set(include_directory ${PROJECT_BINARY_DIR}/include/${name})
  cmake_path(RELATIVE_PATH CMAKE_CURRENT_SOURCE_DIR BASE_DIRECTORY ${PROJECT_SOURCE_DIR} OUTPUT_VARIABLE module_path)
  set(link ${include_directory}/${module_path})
  cmake_path(GET link PARENT_PATH link_directory)
  file(MAKE_DIRECTORY ${link_directory})
  file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR} ${link} SYMBOLIC)

  file(GLOB sources CONFIGURE_DEPENDS *.cpp)
  file(GLOB headers CONFIGURE_DEPENDS ${link}/*.hpp)
  add_library(windlass_${name} STATIC ${sources})
  target_sources(windlass_${name} PUBLIC FILE_SET HEADERS BASE_DIRS ${include_directory} FILES ${headers})
  target_link_libraries(windlass_${name} PUBLIC ${arg_PUBLIC} PRIVATE ${arg_PRIVATE})
  set_property(GLOBAL APPEND PROPERTY windlass_modules windlass_${name})
  set_target_properties(windlass_${name} PROPERTIES VERIFY_INTERFACE_HEADER_SETS ON)
endfunction()
