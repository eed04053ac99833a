target_sources(windlass-tests PRIVATE client_fixture.cpp cursor_fixture.cpp)
target_link_libraries(windlass-tests PRIVATE windlass_client_static)
add_dependencies(windlass-tests windlass_client)

# A test builds the example against the installed package, which requires this build's compiler and sanitizers.
set_source_files_properties(client_examples_test.cpp TARGET_DIRECTORY windlass-tests PROPERTIES COMPILE_DEFINITIONS
  "WINDLASS_CMAKE=\"${CMAKE_COMMAND}\";WINDLASS_CXX=\"${CMAKE_CXX_COMPILER}\";WINDLASS_GENERATOR=\"${CMAKE_GENERATOR}\";\
WINDLASS_SANITIZE=\"${WINDLASS_SANITIZE}\"")
# This target exists only to give the linter a compile command for the example.
add_executable(example-balances EXCLUDE_FROM_ALL ${PROJECT_SOURCE_DIR}/docs/examples/balances/balances.cpp)
target_link_libraries(example-balances PRIVATE windlass::client)
