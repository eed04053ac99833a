#include "tools/windlass/serve.hpp"

#include <pthread.h>
#include <sys/resource.h>

#include <csignal>

#include "config/loader.hpp"
#include "runtime/api/server.hpp"
#include "tools/windlass/common.hpp"

namespace windlass::tools {
namespace {

/// Each connection uses several file descriptors, and the usual soft limit is 1,024.
void raise_descriptor_limit() {
  rlimit descriptor_limit{};
  if (getrlimit(RLIMIT_NOFILE, &descriptor_limit) != 0) return;
  descriptor_limit.rlim_cur = descriptor_limit.rlim_max;
  setrlimit(RLIMIT_NOFILE, &descriptor_limit);
}

/// Each connection has a thread. A stack of the default 8 MiB can be backed by a transparent huge page of 2 MiB.
void reduce_thread_stack_size() {
  pthread_attr_t attributes;
  pthread_attr_init(&attributes);
  pthread_attr_setstacksize(&attributes, limits::mib);
  pthread_setattr_default_np(&attributes);
  pthread_attr_destroy(&attributes);
}

}  // namespace

void run_serve(const serve_options& options) {
  const auto settings = config::load_settings(options.config);
  log::configure({.threshold = settings.logger.level, .is_pretty = settings.logger.pretty, .uses_stdout = true});
  raise_descriptor_limit();
  reduce_thread_stack_size();
  std::signal(SIGPIPE, SIG_IGN);  // A closed log pipe must not terminate the process.

  cancellation_event shutdown;
  const signal_watcher signals{[&] { shutdown.cancel(); }};
  const api::server server{
      {.api = settings.api, .redis = settings.redis, .chain_id = settings.chain.id, .lock_ttl = settings.lease_ttl}};
  while (!shutdown.is_cancelled()) ignore_errors([&] { shutdown.sleep(std::chrono::hours{24}); });
}

}  // namespace windlass::tools
