// A set of nodes that gives them back in rising order.
#pragma once

#include <algorithm>
#include <vector>

#include "graph/bit_matrix.hpp"
#include "graph/digraph.hpp"

namespace knockdag {

// A bit for each node, and a bit for each word in use, so that empty stretches cost almost nothing.
class NodeQueue {
 public:
  explicit NodeQueue(Node nnodes) : bits_(words_for(nnodes)), in_use_(words_for(bits_.size())) {}

  void insert(Node node) {
    set_bit(bits_.data(), node);
    set_bit(in_use_.data(), static_cast<std::size_t>(node) / kWordBits);
  }

  // Takes out each node, lowest first, and calls visit(node), which may insert higher nodes.
  // Stops, with the rest left in, once visit returns false.
  template <class Visit>
  void drain(Visit&& visit) {
    for (std::size_t group = 0; group < in_use_.size(); ++group) {
      while (in_use_[group] != 0) {
        const std::size_t word = group * kWordBits + lowest_bit(in_use_[group]);
        while (const Word bits = bits_[word]) {
          bits_[word] = bits & (bits - 1);
          if (!visit(static_cast<Node>(word * kWordBits + lowest_bit(bits)))) return;
        }
        in_use_[group] &= in_use_[group] - 1;
      }
    }
  }

  template <class Visit>
  void for_each(Visit&& visit) const {
    for_each_bit(in_use_.data(), in_use_.size(), [&](Node word) {
      for_each_bit(&bits_[word], 1, [&](Node bit) { visit(word * Node{kWordBits} + bit); });
    });
  }

  void clear() {
    for_each_bit(in_use_.data(), in_use_.size(), [&](Node word) { bits_[word] = 0; });
    std::fill(in_use_.begin(), in_use_.end(), 0);
  }

 private:
  std::vector<Word> bits_;
  std::vector<Word> in_use_;
};

}  // namespace knockdag
