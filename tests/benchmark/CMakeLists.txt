file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_executable(windlass-bench EXCLUDE_FROM_ALL ${sources})
target_link_libraries(windlass-bench PRIVATE windlass_test_support)
add_dependencies(windlass-bench windlass)
