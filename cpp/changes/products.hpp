// Interactions of any order between a binary target and binary factors, as in a 2^m design.
#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include "graph/bit_matrix.hpp"
#include "support/parallel.hpp"

namespace knockdag::changes {

// A bit for each row and column. The first `evidence` words of a column are rows in which a product
// should agree with the target. The others are rows in which it should not.
struct BitColumns {
  const Word* target;
  const Word* factors;
  std::size_t nfactors, words, evidence;
};

// For each order from 1 to `most_order`, the factors whose product is most correlated with the
// target in the first kind of rows, less its correlation in the second. It is empty if none gains.
std::vector<std::vector<std::int64_t>> strongest_products(const BitColumns& columns,
                                                          std::size_t most_order,
                                                          const Context& context);

}  // namespace knockdag::changes
