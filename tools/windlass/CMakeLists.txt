windlass_add_module(commands PUBLIC windlass_actors windlass_api windlass_client_static windlass_parser2 windlass_replay)

# These sources are not optimized: command-line parsing is not time-critical, and optimizing CLI11 is slow.
file(GLOB command_line_sources CONFIGURE_DEPENDS main.cpp *_command_line.cpp)
get_target_property(command_sources windlass_commands SOURCES)
list(REMOVE_ITEM command_sources ${command_line_sources})
set_target_properties(windlass_commands PROPERTIES SOURCES "${command_sources}")

add_library(windlass_command_line OBJECT ${command_line_sources})
target_compile_definitions(windlass_command_line PRIVATE WINDLASS_VERSION="${PROJECT_VERSION}")
target_compile_options(windlass_command_line PRIVATE -O0)
target_link_libraries(windlass_command_line PRIVATE windlass_commands)

# The linker keeps the first instance of each template, so the optimized objects precede the unoptimized ones.
get_property(modules GLOBAL PROPERTY windlass_modules)
list(TRANSFORM modules REPLACE ".+" "$<TARGET_OBJECTS:\\0>" OUTPUT_VARIABLE module_objects)
add_executable(windlass ${module_objects} $<TARGET_OBJECTS:windlass_command_line>)
target_link_libraries(windlass PRIVATE windlass_commands)
