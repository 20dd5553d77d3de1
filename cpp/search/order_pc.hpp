// Order-PC: the PC algorithm when the causal order is known. Nodes are numbered in that order.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <utility>
#include <vector>

#include "graph/digraph.hpp"

namespace knockdag::order_pc {

enum class Verdict : std::uint8_t {
  kSeparated,
  kNotYet,  // No set of this size separates the pair.
  kNever,   // Nor does any larger one.
};

// Decides independence between one target and its candidate parents.
class Test {
 public:
  virtual ~Test() = default;

  // The candidates for the next size of set. They outlive the calls to separate().
  virtual void begin(Node target, const std::vector<Node>& candidates, std::size_t size) = 0;

  // Looks among the other candidates for a set of that size which separates this one from the
  // target, and leaves it in `given`. Every smaller set is known to fail.
  virtual Verdict separate(std::size_t candidate, std::vector<Node>& given) = 0;
};

// Asks a function about one set after another.
class AskingTest : public Test {
 public:
  using Independent = std::function<bool(Node source, Node target, const std::vector<Node>& given)>;

  explicit AskingTest(Independent independent) : independent_(std::move(independent)) {}

  void begin(Node target, const std::vector<Node>& candidates, std::size_t size) override;
  Verdict separate(std::size_t candidate, std::vector<Node>& given) override;

 private:
  Independent independent_;
  Node target_ = 0;
  const std::vector<Node>* candidates_ = nullptr;
  std::size_t size_ = 0;
};

// What the search found for one target. A node in neither list is independent of it outright.
struct Family {
  std::vector<Node> parents;
  std::vector<Node> untested;  // The parents that sets beyond `max_size` might have removed.
  std::vector<Node> separated;
  std::vector<Node> set_sizes;  // For each separated node.
  std::vector<Node> sets;       // One after another.
};

// The sets of one size are drawn from the candidates that the size before left, so the result does
// not depend on the sequence of the tests.
Family find_family(Node target, std::size_t max_size, Test& test);

}  // namespace knockdag::order_pc
