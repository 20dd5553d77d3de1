// How often each value occurs in the columns that have few of them.
#pragma once

#include <cstdint>
#include <vector>

#include "effects/matrix.hpp"
#include "support/parallel.hpp"

namespace knockdag {

constexpr std::size_t kSlots = 64;

// `values` and `counts` are kSlots x columns, in no order; a slot with a count of 0 is empty.
struct Distinct {
  std::vector<double> values;
  std::vector<std::int64_t> counts;
  std::vector<std::uint8_t> fractional;  // For each column: whether a value is no whole number.
};

// Over the rows that are kept, without NaN. A column's counts stop once it has more than `most`
// values, which must be less than kSlots.
template <class T>
Distinct count_distinct(const DenseRows<T>& rows, const bool* kept,
                        const std::vector<std::int64_t>& columns, std::size_t most,
                        const Context& context);

}  // namespace knockdag
