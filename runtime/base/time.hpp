// Clocks, block timestamps and time formatting.
#pragma once

#include <chrono>
#include <cstdint>
#include <string>

namespace windlass {

using std::chrono::milliseconds;
using steady = std::chrono::steady_clock;

/// A block's timestamp counts half seconds since 2000.
constexpr std::int64_t slot_to_unix_ms(std::uint32_t slot) {
  return 946'684'800'000 + std::int64_t{slot} * 500;
}

std::int64_t get_unix_time_ms();

/// Writes `2026-08-13T00:00:01` for a time in the years 1 to 9999, and returns the end of the output.
char* put_date_time(char* out, std::int64_t unix_seconds);
/// Writes `2026-08-13T00:00:01.500`.
char* put_date_time_ms(char* out, std::int64_t unix_ms);
/// Returns `2026-08-13T00:00:01.500Z`, the format that parser2 uses for wall-clock times.
std::string format_utc_timestamp(std::int64_t unix_ms);

inline double get_seconds_between(steady::time_point from, steady::time_point to) {
  return std::chrono::duration<double>(to - from).count();
}

}  // namespace windlass
