// The scatter of each node and its candidates, over some groups of rows.
#pragma once

#include <cstddef>
#include <vector>

#include "graph/digraph.hpp"
#include "search/blocks.hpp"
#include "support/parallel.hpp"

namespace knockdag {

// `values` has a row for each entry of `groups` and a column for each node. A node's block sums
// over the groups that are its successors in `groups_of`.
template <class T>
std::vector<double> block_scatter(const T* values, const std::vector<Node>& groups, Node ngroups,
                                  const Digraph& groups_of, const Blocks& blocks,
                                  const Context& context);

}  // namespace knockdag
