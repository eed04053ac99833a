// Assertions of internal invariants. They are enabled in every build, and must not depend on input.
#pragma once

#include <source_location>

/// Aborts the process, which is safe at any point: commits are atomic, and the next start recovers from Redis.
#define WINDLASS_ASSERT(condition) ((condition) ? void() : ::windlass::fail_assertion(#condition))

namespace windlass {

[[noreturn]] void fail_assertion(const char* condition,
                                 std::source_location location = std::source_location::current());

}  // namespace windlass
