#include "search/order_pc.hpp"

#include <numeric>

namespace knockdag::order_pc {

void AskingTest::begin(Node target, const std::vector<Node>& candidates, std::size_t size) {
  target_ = target;
  candidates_ = &candidates;
  size_ = size;
}

Verdict AskingTest::separate(std::size_t candidate, std::vector<Node>& given) {
  const std::vector<Node>& nodes = *candidates_;
  const std::size_t others = nodes.size() - 1;
  std::vector<std::size_t> chosen(size_);  // Places among the others, in rising order.
  std::iota(chosen.begin(), chosen.end(), 0);
  while (true) {
    given.clear();
    for (const std::size_t place : chosen)
      given.push_back(nodes[place < candidate ? place : place + 1]);
    if (independent_(nodes[candidate], target_, given)) return Verdict::kSeparated;
    auto moved = chosen.end();
    while (moved != chosen.begin() && moved[-1] + (chosen.end() - moved) + 1 == others) --moved;
    if (moved == chosen.begin()) return Verdict::kNotYet;
    std::iota(moved - 1, chosen.end(), moved[-1] + 1);
  }
}

Family find_family(Node target, std::size_t max_size, Test& test) {
  Family family;
  std::vector<Node> candidates(target), kept, given;
  std::iota(candidates.begin(), candidates.end(), 0);
  std::vector<bool> settled(target);
  std::size_t size = 0;
  for (bool open = true; open && size < candidates.size() && size <= max_size; ++size) {
    test.begin(target, candidates, size);
    open = false;
    kept.clear();
    for (std::size_t place = 0; place < candidates.size(); ++place) {
      const Node node = candidates[place];
      const Verdict verdict = settled[node] ? Verdict::kNever : test.separate(place, given);
      if (verdict != Verdict::kSeparated) {
        kept.push_back(node);
        settled[node] = verdict == Verdict::kNever;
        open = open || verdict == Verdict::kNotYet;
      } else if (size > 0) {
        family.separated.push_back(node);
        family.set_sizes.push_back(static_cast<Node>(size));
        family.sets.insert(family.sets.end(), given.begin(), given.end());
      }
    }
    candidates.swap(kept);
  }
  family.parents.assign(candidates.begin(), candidates.end());
  for (const Node node : candidates) {
    if (size < candidates.size() && !settled[node]) family.untested.push_back(node);
  }
  return family;
}

}  // namespace knockdag::order_pc
