#include "search/order_search.hpp"

#include <algorithm>
#include <cmath>
#include <utility>

namespace knockdag {
namespace {

// Orders that differ by less are equal, so that rounding cannot choose between them.
constexpr double kProgress = 0.1;
// A node is moved no further once that has cost this many times the level of a cheap turn.
constexpr double kHopeless = 10;
constexpr int kMostTurns = 4;  // In a row, before one of them must pay.
// On data that no sparse graph fits, small gains never run out, so the search has a budget.
constexpr double kEffort = 5e7, kEffortPerNode = 1e6, kMoveShare = 4;

// What changes when a node passes `other`; a slot is a place among the candidates, or -1.
struct Neighbour {
  Node other;
  int slot_of_other, slot_in_other;
  double extra_if_after;  // The cost of the precedences with the node after `other`, less before.
};

class OrderSearch {
 public:
  OrderSearch(const Regressions& regressions, std::vector<Node> order,
              const std::vector<Precedence>& precedences)
      : blocks_(regressions.blocks),
        level_(2 * regressions.penalty),
        score_(regressions),
        order_(std::move(order)),
        place_(places_in(order_)),
        neighbours_(order_.size()),
        allowed_(order_.size()),
        families_(order_.size()),
        moving_(order_.size()),
        flipped_(order_.size()),
        to_move_(order_.size(), true),
        to_turn_(order_.size()),
        has_cheap_turn_(order_.size(), true) {
    find_neighbours(precedences);
    for (const Node node : order_) {
      const NodeRange candidates = blocks_.candidates(node);
      for (std::size_t slot = 0; slot < candidates.size(); ++slot) {
        allowed_[node][slot] = before(candidates[slot], node);
      }
      families_[node] = score_.select(node, allowed_[node]);
    }
  }

  OrderedGraph run(bool turning, const Context& context) {
    while (visit(to_move_, &OrderSearch::reinsert, kMoveShare, context)) {
    }
    for (turns_ = 1; turning && turns_ <= kMostTurns; ++turns_) {
      for (const Node node : order_) to_turn_[node] |= has_cheap_turn_[node];
      // Turns cost more than moves, so they wait until no move helps.
      while (visit(to_move_, &OrderSearch::reinsert, kMoveShare, context) ||
             visit(to_turn_, &OrderSearch::turn_arcs_into, 1.0 / turns_, context)) {
      }
    }
    const bool stopped_early = std::find(to_move_.begin(), to_move_.end(), true) != to_move_.end();
    OrderedGraph out{order_, {}, stopped_early};
    for (Node node = 0; node < blocks_.nnodes(); ++node) {
      context.poll();
      const NodeRange candidates = blocks_.candidates(node);
      for (std::size_t slot = 0; slot < candidates.size(); ++slot) {
        out.margins.push_back(families_[node].parents[slot] ? INFINITY : NAN);
        if (turning && families_[node].parents[slot])
          out.margins.back() = margin(candidates[slot], node);
      }
    }
    return out;
  }

 private:
  struct Saved {
    Node node;
    CandidateSet allowed;
    Family family;
  };

  double spent() const {
    return (score_.effort() + effort_) / (kEffort + kEffortPerNode * blocks_.nnodes());
  }
  bool before(Node a, Node b) const { return place_[a] < place_[b]; }

  // Tries to improve on each pending node, and says whether any was improved.
  bool visit(std::vector<char>& pending, bool (OrderSearch::*improve)(Node), double share,
             const Context& context) {
    bool improved = false;
    for (const Node node : std::vector<Node>(order_)) {
      if (spent() > share) break;
      if (!std::exchange(pending[node], false)) continue;
      context.poll();
      improved |= (this->*improve)(node);
    }
    return improved;
  }

  // Keeps the changes made, and marks for another visit the nodes next to any changed family.
  void commit() {
    for (const Saved& saved : saved_) {
      const CandidateSet& parents = families_[saved.node].parents;
      if (parents == saved.family.parents) continue;
      to_move_[saved.node] = to_turn_[saved.node] = true;
      for (const Neighbour& neighbour : neighbours_[saved.node]) {
        to_move_[neighbour.other] = true;
        if (neighbour.slot_in_other >= 0 &&
            families_[neighbour.other].parents[neighbour.slot_in_other]) {
          to_turn_[neighbour.other] = true;
        }
        if (neighbour.slot_of_other >= 0 && parents[neighbour.slot_of_other])
          to_turn_[neighbour.other] = true;
      }
    }
    saved_.clear();
  }

  void find_neighbours(const std::vector<Precedence>& precedences) {
    for (const Node node : order_) {
      int slot = 0;
      for (const Node other : blocks_.candidates(node)) {
        neighbours_[node].push_back({other, slot, -1, 0});
        neighbours_[other].push_back({node, -1, slot, 0});
        ++slot;
      }
    }
    for (const auto& [earlier, later, cost] : precedences) {
      neighbours_[earlier].push_back({later, -1, -1, cost});
      neighbours_[later].push_back({earlier, -1, -1, -cost});
    }
    for (auto& neighbours : neighbours_) {
      std::stable_sort(neighbours.begin(), neighbours.end(),
                       [](const Neighbour& a, const Neighbour& b) { return a.other < b.other; });
      std::vector<Neighbour> merged;
      for (const Neighbour& next : neighbours) {
        if (merged.empty() || merged.back().other != next.other) {
          merged.push_back({next.other, -1, -1, 0});
        }
        Neighbour& last = merged.back();
        last.slot_of_other = std::max(last.slot_of_other, next.slot_of_other);
        last.slot_in_other = std::max(last.slot_in_other, next.slot_in_other);
        last.extra_if_after += next.extra_if_after;
      }
      neighbours = std::move(merged);
    }
  }

  // Moves a node to its best place. Only passing a neighbour changes the cost.
  bool reinsert(Node node) {
    auto& neighbours = neighbours_[node];
    effort_ += 100.0 * static_cast<double>(neighbours.size());
    std::sort(neighbours.begin(), neighbours.end(),
              [&](const Neighbour& a, const Neighbour& b) { return before(a.other, b.other); });
    const auto here = std::partition_point(
        neighbours.begin(), neighbours.end(),
        [&](const Neighbour& neighbour) { return before(neighbour.other, node); });
    double best = -kProgress;
    Node destination = place_[node];
    const auto walk = [&](auto first, const auto& last, double sign) {
      CandidateSet allowed = allowed_[node];
      Family own = families_[node];
      double others = 0;
      for (; first != last; ++first) {
        others += sign * first->extra_if_after;
        if (first->slot_in_other >= 0) {
          const auto theirs = CandidateSet(allowed_[first->other]).flip(first->slot_in_other);
          const Family& now = families_[first->other];
          others += score_.best(first->other, theirs, now).cost - now.cost;
        }
        if (first->slot_of_other >= 0) {
          own = score_.best(node, allowed.flip(first->slot_of_other), own);
        }
        const double change = others + own.cost - families_[node].cost;
        if (change > best + kHopeless * level_) break;
        if (change >= best) continue;
        best = change - kProgress;
        destination = place_[first->other];
      }
    };
    walk(std::make_reverse_iterator(here), neighbours.rend(), -1);
    walk(here, neighbours.end(), 1);
    if (destination == place_[node]) return false;
    const Node from = place_[node];
    if (destination < from) {
      hoist({node}, destination, from);
    } else {
      hoist({order_.begin() + from + 1, order_.begin() + destination + 1}, from, destination);
    }
    commit();
    return true;
  }

  // Tries each arc into a node the other way round.
  bool turn_arcs_into(Node node) {
    bool improved = false;
    has_cheap_turn_[node] = false;
    const NodeRange candidates = blocks_.candidates(node);
    for (std::size_t slot = 0; slot < candidates.size(); ++slot) {
      if (families_[node].parents[slot]) {
        improved |= turn(candidates[slot], node, 0, turns_ - 1);
        commit();
      }
    }
    return improved;
  }

  // Puts `child` and its ancestors before `parent`, and undoes that unless keep(change in cost).
  template <class Keep>
  bool try_turned(Node parent, Node child, Keep&& keep) {
    const Node first = place_[parent], last = place_[child];
    const std::vector<Node> segment(order_.begin() + first, order_.begin() + last + 1);
    const std::size_t mark = saved_.size();
    if (keep(hoist(ancestors_after(child, first), first, last))) return true;
    for (; saved_.size() > mark; saved_.pop_back()) {
      allowed_[saved_.back().node] = saved_.back().allowed;
      families_[saved_.back().node] = saved_.back().family;
    }
    for (Node at = first; at <= last; ++at) place_[order_[at] = segment[at - first]] = at;
    return false;
  }

  double margin(Node parent, Node child) {
    double cost = INFINITY;
    if (!(has_cheap_turn_[child] || to_turn_[child])) return cost;
    try_turned(parent, child, [&](double change) {
      cost = change;
      return false;
    });
    return cost;
  }

  // Keeps a turn that repays `debt`. If it costs little, up to `further` more are tried from there.
  bool turn(Node parent, Node child, double debt, int further) {
    return try_turned(parent, child, [&](double change) {
      debt += change;
      if (further == turns_ - 1 && debt < level_) has_cheap_turn_[child] = true;
      if (debt < -kProgress) return true;
      return further > 0 && debt < level_ && spent() < 1.0 / turns_ &&
             turn_around(parent, child, debt, further - 1);
    });
  }

  bool turn_around(Node parent, Node child, double debt, int further) {
    for (const Node end : {parent, child}) {
      for (const Neighbour& neighbour : neighbours_[end]) {
        if (neighbour.other == parent || neighbour.other == child) continue;
        if (neighbour.slot_of_other >= 0 && families_[end].parents[neighbour.slot_of_other]) {
          if (turn(neighbour.other, end, debt, further)) return true;
        } else if (neighbour.slot_in_other >= 0 &&
                   families_[neighbour.other].parents[neighbour.slot_in_other]) {
          if (turn(end, neighbour.other, debt, further)) return true;
        }
      }
    }
    return false;
  }

  // A node and those of its ancestors that lie after a place, in the current order.
  std::vector<Node> ancestors_after(Node node, Node place) {
    std::vector<Node> found{node};
    for (std::size_t next = 0; next < found.size(); ++next) {
      const NodeRange candidates = blocks_.candidates(found[next]);
      const CandidateSet& parents = families_[found[next]].parents;
      for (std::size_t slot = 0; slot < candidates.size(); ++slot) {
        if (!parents[slot]) continue;
        const Node other = candidates[slot];
        if (place_[other] <= place || moving_[other]) continue;
        moving_[other] = true;
        found.push_back(other);
      }
    }
    std::sort(found.begin(), found.end(), [&](Node a, Node b) { return before(a, b); });
    return found;
  }

  // Moves `nodes`, which are in order, to the front of the places first..last, and returns the
  // change in cost.
  double hoist(const std::vector<Node>& nodes, Node first, Node last) {
    const std::size_t mark = saved_.size();
    double change = 0;
    const auto flip = [&](Node node, int slot) {
      if (slot < 0) return;
      if (!std::exchange(flipped_[node], true))
        saved_.push_back({node, allowed_[node], families_[node]});
      allowed_[node].flip(slot);
    };
    for (const Node node : nodes) moving_[node] = true;
    effort_ += 8.0 * (last - first);
    for (const Node node : nodes) {
      effort_ += 20.0 * static_cast<double>(neighbours_[node].size());
      for (const Neighbour& neighbour : neighbours_[node]) {
        if (moving_[neighbour.other] || place_[neighbour.other] < first ||
            before(node, neighbour.other))
          continue;
        change -= neighbour.extra_if_after;
        flip(node, neighbour.slot_of_other);
        flip(neighbour.other, neighbour.slot_in_other);
      }
    }
    for (std::size_t at = mark; at < saved_.size(); ++at) {
      const Node node = saved_[at].node;
      flipped_[node] = false;
      families_[node] = score_.best(node, allowed_[node], families_[node]);
      change += families_[node].cost - saved_[at].family.cost;
    }
    Node free = last;
    for (Node at = last; at >= first; --at) {
      if (!moving_[order_[at]]) order_[free--] = order_[at];
    }
    std::copy(nodes.begin(), nodes.end(), order_.begin() + first);
    for (Node at = first; at <= last; ++at) place_[order_[at]] = at;
    for (const Node node : nodes) moving_[node] = false;
    return change;
  }

  const Blocks& blocks_;
  double level_;
  LocalScore score_;
  std::vector<Node> order_, place_;
  std::vector<std::vector<Neighbour>> neighbours_;
  std::vector<CandidateSet> allowed_;
  std::vector<Family> families_;
  std::vector<char> moving_, flipped_, to_move_, to_turn_, has_cheap_turn_;
  std::vector<Saved> saved_;
  int turns_ = 1;
  double effort_ = 0;
};

}  // namespace

OrderedGraph search_order(const Regressions& regressions, std::vector<Node> order,
                          const std::vector<Precedence>& precedences, bool turning,
                          const Context& context) {
  return OrderSearch(regressions, std::move(order), precedences).run(turning, context);
}

}  // namespace knockdag
