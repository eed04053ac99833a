#include "runtime/base/cursor.hpp"

#include "runtime/base/error.hpp"

namespace windlass {

void throw_malformed(std::string_view cause) {
  throw operation_error{error_kind::malformed, "{}", cause};
}

}  // namespace windlass
