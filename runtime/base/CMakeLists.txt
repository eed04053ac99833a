# simdjson is public because its compile definitions change the layout of its classes, so every module needs the same.
windlass_add_module(base PUBLIC fmt::fmt simdjson::simdjson Threads::Threads PRIVATE OpenSSL::Crypto spdlog::spdlog)
