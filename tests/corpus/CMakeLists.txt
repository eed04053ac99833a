add_executable(windlass-corpus main.cpp)
target_compile_options(windlass-corpus PRIVATE -O0)
target_link_libraries(windlass-corpus PRIVATE windlass_test_support)
