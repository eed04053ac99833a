windlass_add_module(messages PUBLIC windlass_model ${caf_core})
