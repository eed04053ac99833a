// An application's directory outside the checkout, with windlass-client installed from its `npm pack` tarball.
#pragma once

#include "tests/support/process.hpp"

namespace windlass::test {

inline constexpr std::string_view typescript_client_path = "runtime/client/typescript";

class npm_project : public temporary_directory {
 public:
  /// Requires `npm ci` in the package's directory, and uses no registry. Throws if npm fails.
  npm_project();
};

}  // namespace windlass::test
