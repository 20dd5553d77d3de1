#include "effects/matrix.hpp"

#include <vector>

#include "support/dispatch.hpp"

namespace knockdag {
namespace {

KNOCKDAG_VECTORISED bool is_rising(const std::int32_t* indices, std::int64_t count) {
  int falls = 0;
  for (std::int64_t at = 1; at < count; ++at) falls |= indices[at] <= indices[at - 1];
  return !falls;
}

}  // namespace

bool has_duplicates(const SparsePattern& pattern) {
  std::vector<std::size_t> last_row(pattern.columns, pattern.rows);
  bool found = false;
  for (std::size_t r = 0; r < pattern.rows && !found; ++r) {
    const std::int64_t first = pattern.starts[r];
    if (is_rising(pattern.indices + first, pattern.starts[r + 1] - first)) continue;
    pattern.for_each_place(r, [&](std::size_t column, std::int64_t) {
      found |= last_row[column] == r;
      last_row[column] = r;
    });
  }
  return found;
}

}  // namespace knockdag
