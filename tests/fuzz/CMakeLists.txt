# The suite `fuzz_seeds` runs the same checks in every build.
target_sources(windlass-tests PRIVATE seeds.cpp targets.cpp)
target_link_libraries(windlass-tests PRIVATE windlass_api)

option(WINDLASS_FUZZ "Build windlass-fuzz, which needs clang" OFF)
if(NOT WINDLASS_FUZZ)
  add_library(windlass_fuzz_entry OBJECT EXCLUDE_FROM_ALL entry.cpp)  # Provides compile flags for the linter.
  return()
endif()

# Only the parsers are instrumented and built, not the network code around them.
file(GLOB parsers CONFIGURE_DEPENDS ../../runtime/abi/*.cpp ../../runtime/base/*.cpp ../../runtime/decoder/*.cpp
                                    ../../runtime/model/*.cpp ../../runtime/ship/*.cpp)
foreach(source pipeline/batcher pipeline/block_sequencer pipeline/block_linkage pipeline/snapshot_splitter client/event_scanner
               client/filters replay/capture api/client_message)
  list(APPEND parsers ../../runtime/${source}.cpp)
endforeach()
add_executable(windlass-fuzz entry.cpp seeds.cpp targets.cpp ../support/blocks.cpp ../support/decoding.cpp
                             ../support/process.cpp ${parsers})
target_compile_definitions(windlass-fuzz PRIVATE MSGPACK_NO_BOOST WINDLASS_SOURCE_DIR="${PROJECT_SOURCE_DIR}")
target_include_directories(windlass-fuzz PRIVATE ../../runtime/client/include)
target_compile_options(windlass-fuzz PRIVATE -O1 -gline-tables-only -fsanitize=fuzzer,${WINDLASS_SANITIZE})
target_link_options(windlass-fuzz PRIVATE -fsanitize=fuzzer)
target_link_libraries(windlass-fuzz PRIVATE fmt::fmt OpenSSL::Crypto ZLIB::ZLIB simdjson::simdjson spdlog::spdlog
                                            PkgConfig::uriparser)
