windlass_add_module(actors
  PUBLIC windlass_config windlass_messages windlass_monitoring windlass_source
  PRIVATE windlass_parser2 ${caf_io})
target_compile_definitions(windlass_actors PRIVATE WINDLASS_VERSION="${PROJECT_VERSION}")
set_target_properties(windlass_actors PROPERTIES UNITY_BUILD_BATCH_SIZE 0)
# The actors handle a few messages per batch, and optimizing CAF's templates would double the build time.
target_compile_options(windlass_actors PRIVATE -O1)
if(WINDLASS_SANITIZE)
  # CAF's mailboxes cast their sentinel to an element, which they then never read.
  target_compile_options(windlass_actors PRIVATE -O0 -fno-sanitize=vptr)
endif()
