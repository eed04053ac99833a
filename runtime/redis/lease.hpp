// Who leads an index. The lease says who should write; the fence makes sure that nobody else can.
#pragma once

#include "runtime/model/status.hpp"
#include "runtime/redis/keys.hpp"

namespace windlass::redis {

/// `hostname:pid:random`.
std::string process_identity();

/// It expires within a second. With several standbys, each overwrites the others.
void write_standby(connection& redis, const keys& names, const model::standby_record& standby);
std::optional<model::standby_record> read_standby(connection& redis, const keys& names);

std::optional<std::string> read_lease_holder(connection& redis, const keys& names);

struct lease {
  keys names;
  std::string holder;
  milliseconds ttl;
  /// New with every `acquire`, so that a late EXEC of an earlier connection finds its watched key changed.
  std::string fence;

  /// What its holder publishes, for another process to compare with before it stands by.
  std::string filter;
  /// Whether the last `acquire` found the lease still held by this process.
  bool was_held = false;

  /// Takes the lease and writes a new fence, or returns the other process that holds it.
  std::optional<std::string> acquire(connection& redis);
  /// False if it has expired, or another process has taken it.
  bool renew(connection& redis) const;
  /// Takes an expired lease again. False if another process has led since, which has replaced the fence.
  bool reacquire(connection& redis) const;
  /// Gives the lease to `successor`, so that this process cannot win it back first. False if it was not held.
  bool hand_over(connection& redis, const std::string& successor) const;
  void release(connection& redis) const;
  /// Takes the lease from whichever process holds it, and fences that process off. `acquire` must follow.
  void preempt(connection& redis) const;
};

}  // namespace windlass::redis
