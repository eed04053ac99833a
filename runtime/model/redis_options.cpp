#include "runtime/model/redis_options.hpp"

#include "runtime/base/error.hpp"
#include "runtime/base/text.hpp"

namespace windlass::model {

unsigned parse_redis_database(const url& url) {
  std::string_view text = url.path.size() > 1 ? split_text(url.path, '/')[1] : "0";
  for (const auto option : split_text(url.query, '&'))
    if (option.starts_with("db=")) text = option.substr(3);
  if (const auto number = parse_number<unsigned>(text)) return *number;
  throw operation_error{error_kind::invalid_config, "must name its database by number, as in redis://host:6379/0"};
}

}  // namespace windlass::model
