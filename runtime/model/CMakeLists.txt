windlass_add_module(model PUBLIC windlass_base PRIVATE PkgConfig::uriparser)
