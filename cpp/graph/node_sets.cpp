#include "graph/node_sets.hpp"

#include <algorithm>
#include <array>
#include <cstring>

#include "support/dispatch.hpp"

namespace knockdag {
namespace {

constexpr std::size_t kNodesPerTask = 1 << 17;

struct ByteTable {
  alignas(32) Node bits[256][8];
  unsigned char count[256];
};

constexpr ByteTable make_byte_table() {
  ByteTable table{};
  for (int byte = 0; byte < 256; ++byte) {
    for (int bit = 0; bit < 8; ++bit) {
      if ((byte >> bit & 1) != 0) table.bits[byte][table.count[byte]++] = bit;
    }
  }
  return table;
}
constexpr ByteTable kByteTable = make_byte_table();

// Lists the `size` set bits. Each byte stores eight entries whatever it holds, which avoids
// branches; the last words go bit by bit, so that nothing is written past the end.
KNOCKDAG_VECTORISED void list_bits(const Word* bits, std::size_t size, Node* __restrict out) {
  const Node* const end = out + size;
  Node base = 0;
  for (; end - out >= Node{kWordBits}; ++bits, base += Node{kWordBits}) {
    Word word = *bits;
    if (word == 0) continue;
    for (Node shift = 0; shift < Node{kWordBits}; shift += 8, word >>= 8) {
      const Node* found = kByteTable.bits[word & 255];
      for (int entry = 0; entry < 8; ++entry) out[entry] = found[entry] + base + shift;
      out += kByteTable.count[word & 255];
    }
  }
  for (; out != end; ++bits, base += Node{kWordBits}) {
    for (Word rest = *bits; rest != 0; rest &= rest - 1) *out++ = base + lowest_bit(rest);
  }
}

KNOCKDAG_VECTORISED void unite_rows(Word* row, const Word* other, std::size_t words) {
  unite(row, other, words);
}

KNOCKDAG_VECTORISED std::size_t count_row(const Word* row, std::size_t words) {
  return count_bits(row, words);
}

}  // namespace

template <class T>
T* NodeSets::Arena<T>::reserve(std::size_t count) {
  if (static_cast<std::size_t>(end_ - next_) < count) {
    const std::size_t size =
        std::max(4 * count, std::size_t{4096} << std::min<std::size_t>(blocks_.size(), 7));
    blocks_.push_back(std::unique_ptr<T[]>(new T[size]));
    next_ = blocks_.back().get();
    end_ = next_ + size;
  }
  return next_;
}

NodeSets::NodeSets(Node nnodes, int writers)
    : words_(words_for(nnodes)), longest_list_(words_ / 2), rows_(nnodes), storage_(writers) {}

std::size_t NodeSets::total_size() const {
  std::size_t total = 0;
  for (const Row& row : rows_) total += row.size;
  return total;
}

void NodeSets::write_to(Node* out, const Context& context) const {
  struct Task {
    std::size_t row;
    Node* out;
  };
  std::vector<Task> tasks{{0, out}};
  for (std::size_t row = 0; row < rows_.size(); out += rows_[row++].size) {
    if (static_cast<std::size_t>(out - tasks.back().out) > kNodesPerTask)
      tasks.push_back({row, out});
  }
  tasks.push_back({rows_.size(), out});
  context.parallel_for(tasks.size() - 1, 4, [&](int, std::size_t task) {
    Node* next = tasks[task].out;
    for (std::size_t index = tasks[task].row; index < tasks[task + 1].row; ++index) {
      const Row& row = rows_[index];
      if (is_list(row.size)) {
        std::copy_n(row.list, row.size, next);
      } else {
        list_bits(row.bits, row.size, next);
      }
      next += row.size;
    }
  });
}

void NodeSets::Writer::store(Node row, NodeRange nodes, NodeRange merged) {
  if (nodes.empty() && merged.empty()) return;
  std::size_t most = nodes.size();
  for (const Node other : merged) most += sets_.size(other);
  if (sets_.is_list(most)) {
    store_list(sets_.rows_[row], nodes, merged, most);
  } else {
    store_bits(sets_.rows_[row], nodes, merged);
  }
}

void NodeSets::Writer::store_list(Row& row, NodeRange nodes, NodeRange merged, std::size_t most) {
  for (const Node node : nodes) queue_.insert(node);
  for (const Node other : merged) {
    const Row& from = sets_.rows_[other];
    for (std::size_t entry = 0; entry < from.size; ++entry) queue_.insert(from.list[entry]);
  }
  Node* const list = storage_.lists.reserve(most);
  std::size_t size = 0;
  queue_.drain([&](Node node) {
    list[size++] = node;
    return true;
  });
  storage_.lists.keep(size);
  row.list = list;
  row.size = size;
}

void NodeSets::Writer::store_bits(Row& row, NodeRange nodes, NodeRange merged) {
  const std::size_t words = sets_.words_;
  Word* const bits = storage_.bits.reserve(words);
  std::fill_n(bits, words, 0);
  for (const Node other : merged) {
    const Row& from = sets_.rows_[other];
    if (test_bit(bits, other)) continue;
    if (sets_.is_list(from.size)) {
      for (std::size_t entry = 0; entry < from.size; ++entry) set_bit(bits, from.list[entry]);
    } else {
      unite_rows(bits, from.bits, words);
    }
  }
  for (const Node node : nodes) set_bit(bits, node);

  row.size = count_row(bits, words);
  if (sets_.is_list(row.size)) {
    Node* const list = storage_.lists.reserve(row.size);
    list_bits(bits, row.size, list);
    storage_.lists.keep(row.size);
    row.list = list;
  } else {
    storage_.bits.keep(words);
    row.bits = bits;
  }
}

}  // namespace knockdag
