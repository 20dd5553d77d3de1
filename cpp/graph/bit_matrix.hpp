// Sets of nodes as rows of 64-bit words.
#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#ifdef _MSC_VER
#include <intrin.h>
#endif

namespace knockdag {

using Word = std::uint64_t;
constexpr std::size_t kWordBits = 64;

constexpr std::size_t words_for(std::size_t bits) { return (bits + kWordBits - 1) / kWordBits; }

#ifdef _MSC_VER
inline int count_bits(Word word) { return static_cast<int>(__popcnt64(word)); }
inline int lowest_bit(Word word) { return static_cast<int>(_tzcnt_u64(word)); }
#else
inline int count_bits(Word word) { return __builtin_popcountll(word); }
inline int lowest_bit(Word word) { return __builtin_ctzll(word); }
#endif

inline bool test_bit(const Word* row, std::size_t bit) {
  return (row[bit / kWordBits] >> (bit % kWordBits)) & 1U;
}
inline void set_bit(Word* row, std::size_t bit) {
  row[bit / kWordBits] |= Word{1} << (bit % kWordBits);
}
inline void clear_bit(Word* row, std::size_t bit) {
  row[bit / kWordBits] &= ~(Word{1} << (bit % kWordBits));
}

inline void unite(Word* __restrict row, const Word* __restrict other, std::size_t words) {
  for (std::size_t word = 0; word < words; ++word) row[word] |= other[word];
}

inline std::size_t count_bits(const Word* row, std::size_t words) {
  std::size_t count = 0;
  for (std::size_t word = 0; word < words; ++word) count += count_bits(row[word]);
  return count;
}

// Calls visit(bit) for each set bit, in rising order.
template <class Visit>
void for_each_bit(const Word* row, std::size_t words, Visit&& visit) {
  for (std::size_t word = 0; word < words; ++word) {
    for (Word rest = row[word]; rest != 0; rest &= rest - 1) {
      visit(static_cast<std::int32_t>(word * kWordBits + lowest_bit(rest)));
    }
  }
}

// Rows share no word, so that threads may write to different rows.
class BitMatrix {
 public:
  BitMatrix() = default;
  BitMatrix(std::size_t rows, std::size_t columns)
      : rows_(rows), words_(words_for(columns)), bits_(rows * words_) {}

  std::size_t rows() const { return rows_; }
  std::size_t words() const { return words_; }  // In each row.

  Word* row(std::size_t index) { return bits_.data() + index * words_; }
  const Word* row(std::size_t index) const { return bits_.data() + index * words_; }

  bool test(std::size_t index, std::size_t column) const { return test_bit(row(index), column); }
  void set(std::size_t index, std::size_t column) { set_bit(row(index), column); }
  void clear(std::size_t index, std::size_t column) { clear_bit(row(index), column); }

  template <class Visit>
  void for_each_in_row(std::size_t index, Visit&& visit) const {
    for_each_bit(row(index), words_, visit);
  }

 private:
  std::size_t rows_ = 0;
  std::size_t words_ = 0;
  std::vector<Word> bits_;
};

}  // namespace knockdag
