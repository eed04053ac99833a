#include "runtime/net/resolver.hpp"

#include <boost/asio/io_context.hpp>
#include <future>
#include <map>
#include <mutex>
#include <thread>

#include "runtime/base/error.hpp"

namespace windlass::net {
namespace {

resolve_result resolve_blocking(const model::host_port& address) {
  using resolver = boost::asio::ip::tcp::resolver;
  boost::asio::io_context context;
  boost::system::error_code error;
  const auto entries =
      resolver{context}.resolve(address.host, std::to_string(address.port), resolver::numeric_service, error);
  if (error) return std::unexpected{"cannot resolve the host name: " + error.message()};
  return resolve_result::value_type(entries.begin(), entries.end());
}

bool is_ready(const std::shared_future<resolve_result>& lookup, milliseconds timeout) {
  return lookup.wait_for(timeout) == std::future_status::ready;
}

/// getaddrinfo cannot be cancelled, so it runs on a detached thread. Callers share a lookup that is still running,
/// which limits a resolver that hangs to one thread for each address.
std::shared_future<resolve_result> start_lookup(const model::host_port& address) {
  static std::mutex mutex;
  static std::map<std::string, std::shared_future<resolve_result>> lookups;
  const std::lock_guard lock{mutex};
  std::erase_if(lookups, [](const auto& entry) { return is_ready(entry.second, milliseconds{0}); });
  if (const auto running_lookup = lookups.find(address.str()); running_lookup != lookups.end())
    return running_lookup->second;
  std::packaged_task<resolve_result(const model::host_port&)> task{resolve_blocking};
  const auto lookup = task.get_future().share();
  std::thread{std::move(task), address}.detach();
  lookups[address.str()] = lookup;
  return lookup;
}

}  // namespace

resolve_result resolve_address(const model::host_port& address, milliseconds timeout,
                               cancellation_event& cancellation) {
  boost::system::error_code parse_error;
  const auto ip_address = boost::asio::ip::make_address(address.host, parse_error);
  if (!parse_error) return resolve_result::value_type{{ip_address, address.port}};

  constexpr milliseconds cancellation_check_interval{20};
  const auto lookup = start_lookup(address);
  const auto deadline = steady::now() + timeout;
  while (!is_ready(lookup, std::min(timeout, cancellation_check_interval))) {
    cancellation.throw_if_cancelled();
    if (steady::now() >= deadline)
      return std::unexpected{fmt::format("the host name was not resolved within {} ms", timeout.count())};
  }
  return lookup.get();
}

}  // namespace windlass::net
