// A set of nodes for each node: the rows of a graph that may be very sparse or very dense.
#pragma once

#include <cstddef>
#include <memory>
#include <vector>

#include "graph/bit_matrix.hpp"
#include "graph/digraph.hpp"
#include "graph/node_queue.hpp"
#include "support/parallel.hpp"

namespace knockdag {

// A small set is a sorted list and a large one is a row of bits, so that time and memory follow
// the size of the sets, and never exceed those of a bit matrix.
class NodeSets {
 public:
  class Writer;

  NodeSets(Node nnodes, int writers);

  Node nnodes() const { return static_cast<Node>(rows_.size()); }
  std::size_t size(Node row) const { return rows_[row].size; }
  std::size_t total_size() const;

  // Writes every set in rising order, one after another, to total_size() places.
  void write_to(Node* out, const Context& context) const;

 private:
  struct Row {
    union {
      const Node* list = nullptr;
      const Word* bits;
    };
    std::size_t size = 0;
  };

  // Hands out uninitialised memory that never moves.
  template <class T>
  class Arena {
   public:
    T* reserve(std::size_t count);
    void keep(std::size_t count) { next_ += count; }

   private:
    std::vector<std::unique_ptr<T[]>> blocks_;
    T* next_ = nullptr;
    T* end_ = nullptr;
  };
  struct alignas(64) Storage {
    Arena<Node> lists;
    Arena<Word> bits;
  };

  bool is_list(std::size_t size) const { return size <= longest_list_; }

  std::size_t words_;
  std::size_t longest_list_;
  std::vector<Row> rows_;
  std::vector<Storage> storage_;  // One for each writer.
};

// Stores sets; each thread has a writer of its own.
class NodeSets::Writer {
 public:
  Writer(NodeSets& sets, int writer)
      : sets_(sets), storage_(sets.storage_[writer]), queue_(sets.nnodes()) {}

  // Stores the nodes as the set of `row`.
  void store(Node row, NodeRange nodes) { store(row, nodes, {}); }

  // Stores the nodes, together with the sets of the rows `merged`, as the set of `row`.
  // The sets must be transitive: one that holds a node also holds that node's set.
  void store(Node row, NodeRange nodes, NodeRange merged);

 private:
  void store_list(Row& row, NodeRange nodes, NodeRange merged, std::size_t most);
  void store_bits(Row& row, NodeRange nodes, NodeRange merged);

  NodeSets& sets_;
  Storage& storage_;
  NodeQueue queue_;
};

}  // namespace knockdag
