#include "search/order_search.hpp"

#include <algorithm>

namespace knockdag {
namespace {

// Orders that differ by less are equal, so that rounding cannot choose between them.
constexpr double kProgress = 1e-2;
constexpr int kMostSweeps = 30;

// What changes when a node passes `other`; a slot is a place among the candidates, or -1.
struct Link {
  Node other;
  int slot_of_other, slot_in_other;
  double extra_if_after;  // The cost of the precedences with the node after `other`, less before.
};

class OrderSearch {
 public:
  OrderSearch(const Regressions& regressions, std::vector<Node> order,
              const std::vector<Precedence>& precedences)
      : blocks_(regressions.blocks),
        level_(2 * regressions.price),
        score_(regressions),
        order_(std::move(order)),
        place_(places_in(order_)),
        links_(order_.size()),
        allowed_(order_.size()),
        families_(order_.size()),
        moving_(order_.size()) {
    link(precedences);
    for (const Node node : order_) {
      const NodeRange candidates = blocks_.candidates(node);
      for (std::size_t slot = 0; slot < candidates.size(); ++slot) {
        allowed_[node][slot] = !ordered(candidates[slot]) || before(candidates[slot], node);
      }
      families_[node] = score_.best(node, allowed_[node]);
    }
  }

  OrderedGraph run(const Context& context) {
    for (int sweep = 0; sweep < kMostSweeps; ++sweep) {
      bool improved = false;
      for (const Node node : std::vector<Node>(order_)) {
        context.poll();
        improved |= reinsert(node);
      }
      for (const Node node : std::vector<Node>(order_)) {
        context.poll();
        improved |= turn_arcs_into(node);
      }
      if (!improved) break;
    }
    OrderedGraph out{order_, {}};
    for (Node node = 0; node < blocks_.nnodes(); ++node) {
      for (std::size_t slot = 0; slot < blocks_.candidates(node).size(); ++slot) {
        out.is_parent.push_back(families_[node].parents[slot]);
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

  bool ordered(Node node) const { return node < blocks_.nnodes(); }
  bool before(Node a, Node b) const { return place_[a] < place_[b]; }

  void link(const std::vector<Precedence>& precedences) {
    for (const Node node : order_) {
      int slot = 0;
      for (const Node other : blocks_.candidates(node)) {
        if (ordered(other)) {
          links_[node].push_back({other, slot, -1, 0});
          links_[other].push_back({node, -1, slot, 0});
        }
        ++slot;
      }
    }
    for (const auto& [earlier, later, cost] : precedences) {
      links_[earlier].push_back({later, -1, -1, cost});
      links_[later].push_back({earlier, -1, -1, -cost});
    }
    for (auto& links : links_) {
      std::stable_sort(links.begin(), links.end(),
                       [](const Link& a, const Link& b) { return a.other < b.other; });
      std::vector<Link> merged;
      for (const Link& next : links) {
        if (merged.empty() || merged.back().other != next.other) {
          merged.push_back({next.other, -1, -1, 0});
        }
        Link& last = merged.back();
        last.slot_of_other = std::max(last.slot_of_other, next.slot_of_other);
        last.slot_in_other = std::max(last.slot_in_other, next.slot_in_other);
        last.extra_if_after += next.extra_if_after;
      }
      links = std::move(merged);
    }
  }

  // Moves a node to its best place. Only passing a linked node changes the cost.
  bool reinsert(Node node) {
    auto& links = links_[node];
    std::sort(links.begin(), links.end(),
              [&](const Link& a, const Link& b) { return before(a.other, b.other); });
    const auto here = std::partition_point(
        links.begin(), links.end(), [&](const Link& link) { return before(link.other, node); });
    double best = -kProgress;
    Node destination = place_[node];
    const auto walk = [&](auto first, auto last, double sign) {
      CandidateSet allowed = allowed_[node];
      double others = 0, own = 0;
      for (; first != last; ++first) {
        others += sign * first->extra_if_after;
        if (first->slot_in_other >= 0) {
          const auto theirs = CandidateSet(allowed_[first->other]).flip(first->slot_in_other);
          others += score_.best(first->other, theirs).cost - families_[first->other].cost;
        }
        if (first->slot_of_other >= 0) {
          own = score_.best(node, allowed.flip(first->slot_of_other)).cost - families_[node].cost;
        }
        if (others + own >= best) continue;
        best = others + own - kProgress;
        destination = place_[first->other];
      }
    };
    walk(std::make_reverse_iterator(here), links.rend(), -1);
    walk(here, links.end(), 1);
    if (destination == place_[node]) return false;
    const Node from = place_[node];
    if (destination < from) {
      hoist({node}, destination, from);
    } else {
      hoist({order_.begin() + from + 1, order_.begin() + destination + 1}, from, destination);
    }
    saved_.clear();
    return true;
  }

  // Tries each arc into a node the other way round.
  bool turn_arcs_into(Node node) {
    bool improved = false;
    const NodeRange candidates = blocks_.candidates(node);
    for (std::size_t slot = 0; slot < candidates.size(); ++slot) {
      if (families_[node].parents[slot] && ordered(candidates[slot])) {
        improved |= turn(candidates[slot], node, 0, true);
        saved_.clear();
      }
    }
    return improved;
  }

  // Puts `child` and its ancestors before `parent`. If that costs little, then with `further` the
  // arcs next to this one are tried from there. Unless `debt` is repaid, all is undone.
  bool turn(Node parent, Node child, double debt, bool further) {
    const Node first = place_[parent], last = place_[child];
    const std::vector<Node> segment(order_.begin() + first, order_.begin() + last + 1);
    const std::size_t mark = saved_.size();
    debt += hoist(ancestors_after(child, first), first, last);
    if (debt < -kProgress) return true;
    if (further && debt < level_ && turn_around(parent, child, debt)) return true;
    for (; saved_.size() > mark; saved_.pop_back()) {
      allowed_[saved_.back().node] = saved_.back().allowed;
      families_[saved_.back().node] = saved_.back().family;
    }
    for (Node at = first; at <= last; ++at) place_[order_[at] = segment[at - first]] = at;
    return false;
  }

  bool turn_around(Node parent, Node child, double debt) {
    for (const Node end : {parent, child}) {
      for (const Link& link : links_[end]) {
        if (link.other == parent || link.other == child) continue;
        if (link.slot_of_other >= 0 && families_[end].parents[link.slot_of_other]) {
          if (turn(link.other, end, debt, false)) return true;
        } else if (link.slot_in_other >= 0 && families_[link.other].parents[link.slot_in_other]) {
          if (turn(end, link.other, debt, false)) return true;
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
      for (std::size_t slot = 0; slot < candidates.size(); ++slot) {
        const Node other = candidates[slot];
        if (!families_[found[next]].parents[slot] || !ordered(other)) continue;
        if (place_[other] <= place || moving_[other]) continue;
        moving_[other] = true;
        found.push_back(other);
      }
    }
    std::sort(found.begin(), found.end(), [&](Node a, Node b) { return before(a, b); });
    return found;
  }

  // Moves `nodes` to the front of the places first..last, and returns the change in cost.
  double hoist(const std::vector<Node>& nodes, Node first, Node last) {
    const std::size_t mark = saved_.size();
    double change = 0;
    const auto flip = [&](Node node, int slot) {
      if (slot < 0) return;
      if (std::none_of(saved_.begin() + static_cast<std::ptrdiff_t>(mark), saved_.end(),
                       [&](const Saved& saved) { return saved.node == node; })) {
        saved_.push_back({node, allowed_[node], families_[node]});
      }
      allowed_[node].flip(slot);
    };
    for (const Node node : nodes) moving_[node] = true;
    for (const Node node : nodes) {
      for (const Link& link : links_[node]) {
        if (moving_[link.other] || place_[link.other] < first || before(node, link.other)) continue;
        change -= link.extra_if_after;
        flip(node, link.slot_of_other);
        flip(link.other, link.slot_in_other);
      }
    }
    for (std::size_t at = mark; at < saved_.size(); ++at) {
      const Node node = saved_[at].node;
      families_[node] = score_.best(node, allowed_[node]);
      change += families_[node].cost - saved_[at].family.cost;
    }
    std::stable_partition(order_.begin() + first, order_.begin() + last + 1,
                          [&](Node node) { return moving_[node]; });
    for (Node at = first; at <= last; ++at) place_[order_[at]] = at;
    for (const Node node : nodes) moving_[node] = false;
    return change;
  }

  const Blocks& blocks_;
  double level_;
  LocalScore score_;
  std::vector<Node> order_, place_;
  std::vector<std::vector<Link>> links_;
  std::vector<CandidateSet> allowed_;
  std::vector<Family> families_;
  std::vector<char> moving_;
  std::vector<Saved> saved_;
};

}  // namespace

OrderedGraph search_order(const Regressions& regressions, std::vector<Node> order,
                          const std::vector<Precedence>& precedences, const Context& context) {
  return OrderSearch(regressions, std::move(order), precedences).run(context);
}

}  // namespace knockdag
