#include "effects/distinct.hpp"

#include <cmath>

namespace knockdag {

template <class T>
Distinct count_distinct(const DenseRows<T>& rows, const bool* kept,
                        const std::vector<std::int64_t>& columns, std::size_t most,
                        const Context& context) {
  constexpr double kAllWhole = 0x1p52;  // From here on, doubles have no fraction.
  const std::size_t width = columns.size();
  Distinct found{std::vector<double>(kSlots * width), std::vector<std::int64_t>(kSlots * width),
                 std::vector<std::uint8_t>(width)};
  std::vector<std::size_t> filled(width);
  for (std::size_t r = 0; r < rows.rows; ++r) {
    if (r % 1024 == 0) context.poll();
    if (!kept[r]) continue;
    const T* row = rows.row(r);
    for (std::size_t c = 0; c < width; ++c) {
      const double value = row[columns[c]];
      std::int64_t whole = 0;
      if (std::abs(value) < kAllWhole) {
        whole = static_cast<std::int64_t>(value);
        if (static_cast<double>(whole) != value) found.fractional[c] = 1;
      } else if (std::isnan(value)) {
        continue;
      }
      if (filled[c] > most) continue;
      // A hash table with linear probing, in which a small count finds its slot at once.
      std::size_t at = static_cast<std::size_t>(whole) % kSlots * width + c;
      while (found.counts[at] > 0 && found.values[at] != value) {
        at = (at + width) % (kSlots * width);
      }
      if (found.counts[at]++ == 0) {
        found.values[at] = value;
        ++filled[c];
      }
    }
  }
  return found;
}

template Distinct count_distinct(const DenseRows<float>&, const bool*,
                                 const std::vector<std::int64_t>&, std::size_t, const Context&);
template Distinct count_distinct(const DenseRows<double>&, const bool*,
                                 const std::vector<std::int64_t>&, std::size_t, const Context&);

}  // namespace knockdag
