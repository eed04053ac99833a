// An exponentially weighted rate over the last few seconds.
#pragma once

#include <algorithm>
#include <cmath>

#include "runtime/base/time.hpp"

namespace windlass::monitoring {

class rate_meter {
 public:
  void add_count(std::uint64_t count) {
    const auto now = steady::now();
    weighted_count_ = weighted_count_ * get_decay_factor(last_update_time_, now) + static_cast<double>(count);
    last_update_time_ = now;
  }

  double get_rate_per_second() const {
    const auto now = steady::now();
    return weighted_count_ * get_decay_factor(last_update_time_, now) /
           (time_constant_seconds * std::max(1 - get_decay_factor(start_time_, now), 0.01));
  }

 private:
  static constexpr double time_constant_seconds = 2;
  static double get_decay_factor(steady::time_point from, steady::time_point to) {
    return std::exp(-get_seconds_between(from, to) / time_constant_seconds);
  }

  steady::time_point start_time_ = steady::now();
  steady::time_point last_update_time_ = start_time_;
  double weighted_count_ = 0;
};

}  // namespace windlass::monitoring
