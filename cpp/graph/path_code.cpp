#include "graph/path_code.hpp"

#include <algorithm>

#ifdef _MSC_VER
#include <__msvc_int128.hpp>
#endif

namespace knockdag {
namespace {

using Number = std::uint64_t;
#ifdef _MSC_VER
using Wide = std::_Unsigned128;
#else
using Wide = __uint128_t;
#endif
constexpr Number kPrime = (Number{1} << 61) - 1;

// For values below 2^124.
Number reduce(Wide value) {
  Number sum = (static_cast<Number>(value) & kPrime) + static_cast<Number>(value >> 61);
  sum = (sum & kPrime) + (sum >> 61);
  return sum >= kPrime ? sum - kPrime : sum;
}

}  // namespace

void PathCode::reset(Node nnodes) {
  slot_.resize(nnodes);
  for (const Node node : coded_) slot_[node] = 0;
  coded_.clear();
  state_ = 0;  // The same draws whichever thread takes the source.
}

// The top 60 bits of SplitMix64.
Number PathCode::draw() {
  Number mixed = state_ += 0x9e3779b97f4a7c15;
  mixed = (mixed ^ (mixed >> 30)) * 0xbf58476d1ce4e5b9;
  mixed = (mixed ^ (mixed >> 27)) * 0x94d049bb133111eb;
  return (mixed ^ (mixed >> 31)) >> 4;
}

Number* PathCode::add_vector(Node node) {
  coded_.push_back(node);
  slot_[node] = static_cast<Node>(coded_.size());
  if (vectors_.size() < coded_.size() * k_) vectors_.resize(2 * coded_.size() * k_);
  return &vectors_[(coded_.size() - 1) * k_];
}

const Number* PathCode::vector_of(Node node) {
  if (slot_[node] == 0) std::generate_n(add_vector(node), k_, [&] { return draw(); });
  return &vectors_[(slot_[node] - 1) * k_];
}

void PathCode::combine(Node node, NodeRange inputs) {
  Number sum[kMostPaths];
  std::copy_n(vector_of(inputs[0]), k_, sum);  // A common factor would change no rank.
  for (std::size_t input = 1; input < inputs.size(); ++input) {
    const Number* vector = vector_of(inputs[input]);
    const Number weight = draw();
    for (std::size_t i = 0; i < k_; ++i) sum[i] = reduce(Wide{weight} * vector[i] + sum[i]);
  }
  std::copy_n(sum, k_, add_vector(node));
}

// Elimination without division. Row i of the basis, once filled, has its first non-zero at i.
bool PathCode::has_full_rank(NodeRange nodes) {
  Number basis[kMostPaths][kMostPaths];
  bool filled[kMostPaths] = {};
  std::size_t rank = 0;
  for (std::size_t next = 0; nodes.size() - next >= k_ - rank; ++next) {
    Number row[kMostPaths];
    std::copy_n(vector_of(nodes[next]), k_, row);
    for (std::size_t i = 0; i < k_; ++i) {
      if (row[i] == 0) continue;
      if (!filled[i]) {
        if (++rank == k_) return true;
        std::copy_n(row, k_, basis[i]);
        filled[i] = true;
        break;
      }
      for (std::size_t j = i + 1; j < k_; ++j) {
        row[j] = reduce(Wide{row[j]} * basis[i][i] + Wide{kPrime - row[i]} * basis[i][j]);
      }
    }
  }
  return false;
}

}  // namespace knockdag
