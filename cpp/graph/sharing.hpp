// How the kernels share work among threads: blocks of nodes, and a workspace for each thread.
#pragma once

#include <algorithm>
#include <cstddef>
#include <memory>
#include <vector>

#include "graph/digraph.hpp"
#include "support/parallel.hpp"

namespace knockdag {

inline std::size_t count_blocks(std::size_t count, std::size_t size) {
  return (count + size - 1) / size;
}

inline NodeRange block_of(const std::vector<Node>& nodes, std::size_t block, std::size_t size) {
  return {nodes.data() + block * size, nodes.data() + std::min(nodes.size(), (block + 1) * size)};
}

// A thread's workspace is made when it first asks for it.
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
