include(CMakePackageConfigHelpers)

# The CLI and the tests link these objects statically, because they also use the internal headers.
windlass_add_module(client_static PUBLIC windlass_redis PRIVATE PkgConfig::prometheus ZLIB::ZLIB)
target_include_directories(windlass_client_static PUBLIC include)

add_library(windlass_client SHARED $<TARGET_OBJECTS:windlass_client_static>)
add_library(windlass::client ALIAS windlass_client)
target_include_directories(windlass_client INTERFACE $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include>
                                                     $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>)
target_compile_features(windlass_client INTERFACE cxx_std_23)
target_link_libraries(windlass_client PRIVATE windlass_redis PkgConfig::prometheus ZLIB::ZLIB)
target_link_options(windlass_client PRIVATE LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
set_target_properties(windlass_client PROPERTIES EXPORT_NAME client OUTPUT_NAME windlass-client
  VERSION ${PROJECT_VERSION} SOVERSION ${PROJECT_VERSION_MAJOR}.${PROJECT_VERSION_MINOR}
  LINK_DEPENDS ${CMAKE_CURRENT_SOURCE_DIR}/exports.map)

set(package_dir ${CMAKE_INSTALL_LIBDIR}/cmake/windlass)
write_basic_package_version_file(windlass-config-version.cmake COMPATIBILITY SameMajorVersion)
install(TARGETS windlass_client EXPORT windlass-client COMPONENT client)
install(DIRECTORY include/ TYPE INCLUDE COMPONENT client)
install(EXPORT windlass-client FILE windlass-config.cmake NAMESPACE windlass:: DESTINATION ${package_dir}
        COMPONENT client)
install(FILES ${CMAKE_CURRENT_BINARY_DIR}/windlass-config-version.cmake DESTINATION ${package_dir} COMPONENT client)
