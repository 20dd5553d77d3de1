// Views of the rows of a screen, as they are stored.
#pragma once

#include <cstddef>
#include <cstdint>
#include <stdexcept>
#include <variant>

namespace knockdag {

template <class T>
struct DenseRows {
  const T* values;
  std::size_t rows, columns;

  const T* row(std::size_t r) const { return values + r * columns; }
  std::size_t stored() const { return rows * columns; }
};

// Where a CSR matrix has values. Its starts have been checked, and its indices are checked as they
// are read, which spares a pass over them.
struct SparsePattern {
  const std::int32_t* indices;
  const std::int64_t* starts;
  std::size_t rows, columns;

  std::size_t stored() const { return static_cast<std::size_t>(starts[rows]); }

  template <class Visit>
  void for_each_place(std::size_t r, Visit&& visit) const {
    const std::int32_t* index = indices;
    const std::size_t width = columns;
    for (std::int64_t at = starts[r], end = starts[r + 1]; at < end; ++at) {
      const auto column = static_cast<std::size_t>(index[at]);
      if (column >= width) throw std::invalid_argument("an index is out of range");
      visit(column, at);
    }
  }
};

bool has_duplicates(const SparsePattern& pattern);

// Without duplicates, and in any order within a row.
template <class T>
struct SparseRows : SparsePattern {
  const T* values;

  template <class Visit>
  void for_each(std::size_t r, Visit&& visit) const {
    for_each_place(r, [&visit, stored = values](std::size_t column, std::int64_t at) {
      visit(column, stored[at]);
    });
  }
};

using Rows =
    std::variant<DenseRows<float>, DenseRows<double>, SparseRows<float>, SparseRows<double>>;

}  // namespace knockdag
