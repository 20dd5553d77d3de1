// A workspace for each thread, made when the thread first needs it.
#pragma once

#include <memory>
#include <vector>

#include "support/parallel.hpp"

namespace knockdag {

template <class Workspace>
class PerWorker {
 public:
  explicit PerWorker(const Context& context) : workspaces_(context.threads()) {}

  template <class... Arguments>
  Workspace& get(int worker, Arguments&&... arguments) {
    auto& workspace = workspaces_[worker];
    if (!workspace) workspace = std::make_unique<Workspace>(arguments...);
    return *workspace;
  }

 private:
  std::vector<std::unique_ptr<Workspace>> workspaces_;
};

}  // namespace knockdag
