#include "runtime/net/host_name.hpp"

#include <boost/asio/ip/host_name.hpp>

namespace windlass::net {

std::string get_host_name() {
  return boost::asio::ip::host_name();
}

}  // namespace windlass::net
