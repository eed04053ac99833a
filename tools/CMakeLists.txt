add_subdirectory(windlass)
add_subdirectory(packaging)
