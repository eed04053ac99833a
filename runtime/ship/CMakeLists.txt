windlass_add_module(ship PUBLIC windlass_abi)
