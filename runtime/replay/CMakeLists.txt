windlass_add_module(replay PUBLIC windlass_net windlass_ship PRIVATE ZLIB::ZLIB)
