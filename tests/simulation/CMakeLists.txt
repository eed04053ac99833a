# This is a separate executable, because the unoptimized template instances of windlass-tests would slow it down.
file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_executable(windlass-simulation ${sources} ../support/main.cpp)
set_source_files_properties(simulation_test.cpp ../support/main.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
if(WINDLASS_SANITIZE)
  # With ASan and optimization, GCC reports a false positive in the <regex> code that CAF's test runner uses.
  set_source_files_properties(../support/main.cpp PROPERTIES COMPILE_OPTIONS -O0)
endif()
target_link_libraries(windlass-simulation PRIVATE windlass_test_support windlass_client_static ${caf_core})
add_suite(windlass-simulation simulation)
