#pragma once

#include <string_view>

namespace windlass::monitoring {

/// Returns page.html, which the build embeds in the binary.
std::string_view get_page_html();

}  // namespace windlass::monitoring
