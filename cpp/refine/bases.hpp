// One regime do(held) can be the base of many sources' contrasts.
#pragma once

#include <cstddef>
#include <vector>

#include "graph/bit_matrix.hpp"
#include "refine/cover.hpp"

namespace knockdag::refine {

// Enlarges each need's held set to one of `bases`, which were run already, or else to a set that
// it shares with other needs. No need gains its source, a node above it, or one of its targets.
void share_bases(std::vector<Need>& needs, std::vector<NodeSet> bases, const BitMatrix& ancestors,
                 std::size_t most_held, const Context& context);

}  // namespace knockdag::refine
