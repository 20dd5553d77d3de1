// The scatter of rows about the means of their groups.
#pragma once

#include <cstddef>
#include <vector>

#include "graph/digraph.hpp"
#include "search/blocks.hpp"
#include "support/parallel.hpp"

namespace knockdag {

struct GroupedRows {
  std::size_t ncolumns, ngroups;
  const double* values;      // One row for each entry of `groups`.
  std::vector<Node> groups;  // The group of each row.
  const double* centres;     // ngroups x ncolumns
  const double* scales;      // ncolumns: the factor that standardises a column.
};

// Writes each row less its group's mean, standardised. A missing value becomes 0.
void centre_rows(const GroupedRows& rows, double* out, const Context& context);
void centre_rows(const GroupedRows& rows, float* out, const Context& context);

struct BlockScatter {
  std::vector<double> blocks, nrows;
};

// Each node's block of the scatter, over the groups that are its successors in `groups_of`.
// A candidate beyond the columns counts as 0. So does a missing value, unless `complete`:
// then its row is left out of that block.
BlockScatter block_scatter(const GroupedRows& rows, const Digraph& groups_of, const Blocks& blocks,
                           bool complete, const Context& context);

}  // namespace knockdag
