# The install rules for everything except the client library, and the Debian package.
set(manual ${CMAKE_CURRENT_BINARY_DIR}/windlass.1)
set(completion ${CMAKE_CURRENT_BINARY_DIR}/windlass.bash)
add_custom_command(OUTPUT ${manual}.gz ${completion} DEPENDS windlass VERBATIM
  COMMAND windlass manual > ${manual}
  COMMAND gzip --best --no-name --force ${manual}
  COMMAND windlass completion > ${completion})
# Builds everything that is installed, but not the tests.
add_custom_target(product ALL DEPENDS ${manual}.gz ${completion})
add_dependencies(product windlass_client)

install(TARGETS windlass)

# Debian's C++ runtime is older than the compiler's, so the installation includes the compiler's libstdc++.
set(runtime_dir ${CMAKE_INSTALL_LIBDIR}/windlass)
execute_process(COMMAND ${CMAKE_CXX_COMPILER} -print-file-name=libstdc++.so.6 OUTPUT_VARIABLE runtime
                OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)
file(REAL_PATH ${runtime} runtime)
install(FILES ${runtime} DESTINATION ${runtime_dir} RENAME libstdc++.so.6)

# Replaces the whole RPATH. INSTALL_RPATH alone keeps a path that the compiler added, which can point into the checkout.
function(set_install_rpath target install_directory path)
  set_target_properties(${target} PROPERTIES INSTALL_RPATH ${path})
  install(CODE "file(RPATH_SET NEW_RPATH [[${path}]]
    FILE \"\$ENV{DESTDIR}\${CMAKE_INSTALL_PREFIX}/${install_directory}/$<TARGET_FILE_NAME:${target}>\")")
endfunction()
set_install_rpath(windlass ${CMAKE_INSTALL_BINDIR} $ORIGIN/../${runtime_dir})
set_install_rpath(windlass_client ${CMAKE_INSTALL_LIBDIR} $ORIGIN/windlass)

install(PROGRAMS ../make-certs TYPE BIN RENAME windlass-make-certs)
install(FILES ${manual}.gz DESTINATION ${CMAKE_INSTALL_MANDIR}/man1)
install(FILES ${completion} DESTINATION ${CMAKE_INSTALL_DATADIR}/bash-completion/completions RENAME windlass)
install(FILES windlass.service DESTINATION lib/systemd/system)
install(DIRECTORY ${PROJECT_SOURCE_DIR}/config/ DESTINATION ${CMAKE_INSTALL_DATADIR}/windlass
        FILES_MATCHING PATTERN *.yaml)
install(DIRECTORY ${PROJECT_SOURCE_DIR}/docs/ TYPE DOC PATTERN node_modules EXCLUDE)
install(FILES ${PROJECT_SOURCE_DIR}/LICENSE TYPE DOC RENAME copyright)

# The other units are copies of the indexer's unit, including its hardening, with a different command.
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS windlass.service)
file(READ windlass.service indexer_unit)
function(install_derived_unit name unit description command)
  string(REGEX REPLACE "Description=[^\n]*" "Description=${description}" unit "${unit}")
  string(REGEX REPLACE "ExecStart=[^\n]*" "ExecStart=${command}" unit "${unit}")
  file(CONFIGURE OUTPUT ${name}.service CONTENT "${unit}" @ONLY)
  install(FILES ${CMAKE_CURRENT_BINARY_DIR}/${name}.service DESTINATION lib/systemd/system)
endfunction()
install_derived_unit(windlass-decoder "${indexer_unit}" "windlass decoder node" "windlass decoder $DECODER_OPTIONS")

# serve needs low latency instead of batch scheduling, and writes no files.
string(REGEX REPLACE "#[^\n]*\nCPUSchedulingPolicy=batch\n" "" serve_unit "${indexer_unit}")
string(REGEX REPLACE "#[^\n]*\nCacheDirectory=[^\n]*\nCacheDirectoryMode=[^\n]*\nEnvironment=TMPDIR[^\n]*"
  "# Each client uses up to two threads and six file descriptors.\nTasksMax=16384\nLimitNOFILE=65536"
  serve_unit "${serve_unit}")
install_derived_unit(windlass-serve "${serve_unit}" "windlass WebSocket API"
                     "windlass serve --config /etc/windlass/windlass.yaml")

set(CPACK_GENERATOR DEB)
set(CPACK_STRIP_FILES ON)
set(CPACK_PACKAGE_CONTACT "the windlass authors")
set(CPACK_PACKAGE_DESCRIPTION "The indexer, its decoder nodes, API and operating commands, and the C++ library for consumers.")
set(CPACK_PACKAGE_DIRECTORY ${PROJECT_BINARY_DIR})
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SECTION net)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
set(CPACK_DEBIAN_PACKAGE_DEPENDS "adduser, ca-certificates, openssl")
set(CPACK_DEBIAN_PACKAGE_SUGGESTS redis-server)
set(CPACK_DEBIAN_PACKAGE_CONTROL_EXTRA ${CMAKE_CURRENT_SOURCE_DIR}/postinst)
set(CPACK_DEBIAN_PACKAGE_CONTROL_STRICT_PERMISSION ON)
include(CPack)
