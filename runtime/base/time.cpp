#include "runtime/base/time.hpp"

#include <array>

namespace windlass {
namespace {

char* put_two_digits(char* out, std::int64_t value) {
  out[0] = static_cast<char>('0' + static_cast<unsigned>(value) / 10);
  out[1] = static_cast<char>('0' + static_cast<unsigned>(value) % 10);
  return out + 2;
}

char* put_time_field(char* out, char separator, std::int64_t value) {
  *out = separator;
  return put_two_digits(out + 1, value);
}

}  // namespace

std::int64_t get_unix_time_ms() {
  return std::chrono::floor<milliseconds>(std::chrono::system_clock::now()).time_since_epoch().count();
}

char* put_date_time(char* out, std::int64_t unix_seconds) {
  const std::chrono::sys_seconds time_point{std::chrono::seconds{unix_seconds}};
  const auto day = std::chrono::floor<std::chrono::days>(time_point);
  const std::chrono::year_month_day date{day};
  const std::chrono::hh_mm_ss time{time_point - day};
  out = put_two_digits(out, static_cast<int>(date.year()) / 100);
  out = put_two_digits(out, static_cast<int>(date.year()) % 100);
  out = put_time_field(out, '-', static_cast<unsigned>(date.month()));
  out = put_time_field(out, '-', static_cast<unsigned>(date.day()));
  out = put_time_field(out, 'T', time.hours().count());
  out = put_time_field(out, ':', time.minutes().count());
  return put_time_field(out, ':', time.seconds().count());
}

char* put_date_time_ms(char* out, std::int64_t unix_ms) {
  const auto seconds = std::chrono::floor<std::chrono::seconds>(milliseconds{unix_ms}).count();
  const auto fraction_ms = unix_ms - seconds * 1000;
  out = put_time_field(put_date_time(out, seconds), '.', fraction_ms / 10);
  *out = static_cast<char>('0' + fraction_ms % 10);
  return out + 1;
}

std::string format_utc_timestamp(std::int64_t unix_ms) {
  std::array<char, 32> text{};
  return std::string{text.data(), put_date_time_ms(text.data(), unix_ms)} + 'Z';
}

}  // namespace windlass
