windlass_add_module(redis PUBLIC windlass_net PRIVATE windlass_decoder PkgConfig::hiredis)
