windlass_add_module(abi PUBLIC windlass_model PRIVATE OpenSSL::Crypto)
target_compile_definitions(windlass_abi PUBLIC MSGPACK_NO_BOOST)
