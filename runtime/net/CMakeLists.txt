windlass_add_module(net PUBLIC windlass_model PRIVATE OpenSSL::SSL)
