#include "runtime/base/assert.hpp"

#include <cstdio>
#include <cstdlib>

namespace windlass {

void fail_assertion(const char* condition, std::source_location location) {
  std::fprintf(stderr, "windlass: assertion failed in %s, line %u: %s\n", location.function_name(), location.line(),
               condition);
  std::abort();
}

}  // namespace windlass
