windlass_add_module(api PUBLIC windlass_client_static PRIVATE OpenSSL::Crypto PkgConfig::prometheus)
