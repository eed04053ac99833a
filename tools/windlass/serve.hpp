// The serve command.
#pragma once

#include <string>

namespace windlass::tools {

struct serve_options {
  std::string config;
};

void run_serve(const serve_options& options);

}  // namespace windlass::tools
