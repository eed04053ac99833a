windlass_add_module(parser2 PUBLIC windlass_redis simdjson::simdjson)
