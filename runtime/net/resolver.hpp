// Host name resolution with a timeout, which getaddrinfo does not have.
#pragma once

#include <boost/asio/ip/tcp.hpp>
#include <expected>
#include <vector>

#include "runtime/base/cancellation_event.hpp"
#include "runtime/model/url.hpp"

namespace windlass::net {

/// At least one endpoint, or the cause of the failure.
using resolve_result = std::expected<std::vector<boost::asio::ip::tcp::endpoint>, std::string>;

/// Throws an `interrupted` error when `cancellation` is cancelled.
resolve_result resolve_address(const model::host_port& address, milliseconds timeout, cancellation_event& cancellation);

}  // namespace windlass::net
