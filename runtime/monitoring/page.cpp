#include "runtime/monitoring/page.hpp"

namespace windlass::monitoring {

std::string_view get_page_html() {
  return
#include "page.inc"
      ;
}

}  // namespace windlass::monitoring
