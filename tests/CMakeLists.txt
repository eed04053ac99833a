add_compile_options(-fno-sanitize=undefined)  # UBSan on test code would add 50% to its build time.

include_directories(${PROJECT_SOURCE_DIR})  # Tests may include any header.

file(GLOB support_sources CONFIGURE_DEPENDS support/*.cpp)
list(FILTER support_sources EXCLUDE REGEX "/main.cpp$")
add_library(windlass_test_support STATIC ${support_sources})
target_link_libraries(windlass_test_support PUBLIC windlass_config windlass_monitoring windlass_replay windlass_source)
set_source_files_properties(support/process.cpp PROPERTIES COMPILE_DEFINITIONS WINDLASS_SOURCE_DIR="${PROJECT_SOURCE_DIR}")

# Each NAME_test.cpp is the suite NAME, and a separate CTest test.
file(GLOB_RECURSE test_sources CONFIGURE_DEPENDS e2e/*_test.cpp fuzz/*_test.cpp unit/*_test.cpp)
set(WINDLASS_SUITES ".*" CACHE STRING "A regular expression for the suites to build")
list(FILTER test_sources INCLUDE REGEX "/(${WINDLASS_SUITES})_test.cpp$")
add_executable(windlass-tests support/main.cpp ${test_sources})
target_compile_options(windlass-tests PRIVATE -O0)
set_target_properties(windlass-tests PROPERTIES UNITY_BUILD OFF)  # CAF derives test class names from line numbers.
target_precompile_headers(windlass-tests PRIVATE <caf/deep_to_string.hpp> <caf/logger.hpp> <fmt/format.h> support/indexer_fixture.hpp)
target_link_libraries(windlass-tests PRIVATE windlass_test_support windlass_messages ${caf_io})
add_dependencies(windlass-tests product)

function(add_suite program suite)
  add_test(NAME ${suite} COMMAND ${PROJECT_SOURCE_DIR}/tests/run-suite $<TARGET_FILE:${program}> ${suite})
  set_tests_properties(${suite} PROPERTIES FAIL_REGULAR_EXPRESSION "tests: +0\n")
endfunction()

foreach(source ${test_sources})
  get_filename_component(suite ${source} NAME_WE)
  string(REGEX REPLACE "_test$" "" suite ${suite})
  add_suite(windlass-tests ${suite})
endforeach()
if("simulation" MATCHES "^(${WINDLASS_SUITES})$")
  add_subdirectory(simulation)
endif()
add_subdirectory(benchmark)
add_subdirectory(e2e/client)
add_subdirectory(corpus)
add_subdirectory(fuzz)
