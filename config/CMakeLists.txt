windlass_add_module(config PUBLIC windlass_model PRIVATE windlass_decoder windlass_net yaml-cpp)
