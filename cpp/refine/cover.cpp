#include "refine/cover.hpp"

#include <algorithm>
#include <iterator>
#include <utility>

#include "graph/vertex_cut.hpp"

namespace knockdag::refine {
namespace {

// One thread's workspace.
class SourceCover {
 public:
  SourceCover(const CoverProblem& problem, const BitMatrix& ancestors, const Context& context)
      : problem_(problem),
        ancestors_(ancestors),
        context_(context),
        cutter_(problem.graph.nnodes()),
        entered_(problem.graph.nnodes()),
        by_detour_(problem.graph.nnodes()),
        firm_parents_(problem.graph.nnodes()) {
    for (std::size_t node = 0; node < ancestors.rows(); ++node) {
      depth_.push_back(count_bits(ancestors.row(node), ancestors.words()));
    }
  }

  std::vector<Need> needs_of(Node source) {
    source_ = source;
    const NodeRange open = problem_.open.successors(source);
    NodeSet targets(open.begin(), open.end());
    std::sort(targets.begin(), targets.end());
    for (const NodeSet& held : problem_.tried[source]) {
      if (!targets.empty()) take_isolated(held, targets);
    }
    if (targets.empty()) return {};

    std::vector<Need> cuts = cuts_of(targets), needs;
    // The largest cuts leave least choice, so they go first and the others fill their room.
    std::stable_sort(cuts.begin(), cuts.end(), [](const Need& a, const Need& b) {
      return std::make_pair(a.held.size(), a.targets.size()) >
             std::make_pair(b.held.size(), b.targets.size());
    });
    for (Need& cut : cuts) {
      if (cut.targets.empty()) continue;
      context_.poll();
      Need need = std::exchange(cut, {});
      while (absorb_best(need, cuts)) continue;
      explore(need.held);
      for (Need& other : cuts) move_isolated(need.held, other.targets, need.targets);
      std::sort(need.targets.begin(), need.targets.end());
      needs.push_back(std::move(need));
    }
    return needs;
  }

 private:
  // The targets, grouped by a minimum cut nearest the source. A cut that is found for one target
  // takes all the further ones that it isolates, which spares them a search of their own.
  std::vector<Need> cuts_of(NodeSet targets) {
    explore({});
    const bool any_blind = !blind_reached_.empty();
    std::stable_sort(targets.begin(), targets.end(),
                     [&](Node a, Node b) { return depth_[a] > depth_[b]; });
    std::fill(firm_parents_.begin(), firm_parents_.end(), 0);
    const NodeRange children = problem_.graph.successors(source_);
    NodeSet firm(children.begin(), children.end());
    std::sort(firm.begin(), firm.end());
    firm.erase(std::unique(firm.begin(), firm.end()), firm.end());
    for (const Node child : firm) count_as_firm(child);

    std::vector<Need> cuts;
    while (!targets.empty()) {
      context_.poll();
      const Node target = targets.back();
      targets.pop_back();
      Need need{source_, {}, {target}};
      if (firm_parents_[target] <= problem_.most_held && find_cut(target, any_blind, need.held)) {
        explore(need.held);
        move_isolated(need.held, targets, need.targets);
        std::sort(need.targets.begin(), need.targets.end());
        cuts.push_back(std::move(need));
      } else if (!contains(firm, target)) {
        count_as_firm(target);
      }
    }
    return cuts;
  }

  // A firm node cannot be cut off from the source, so enough firm parents make a node firm too.
  void count_as_firm(Node node) {
    for (const Node child : problem_.graph.successors(node)) ++firm_parents_[child];
  }

  bool find_cut(Node target, bool any_blind, NodeSet& cut) {
    const Word* above = ancestors_.row(target);
    return cutter_.find(
        source_, target, problem_.most_held,
        [&](Node node) {
          return node != source_ && may_be_parent(node, target) ? NodeRange{&target, &target + 1}
                                                                : problem_.graph.successors(node);
        },
        [&](Node node) { return any_blind || test_bit(above, node); },
        [&](Node node) { return problem_.holdable[node]; }, cut);
  }

  // Adds the cut that brings most targets for each node that it adds, if any fits.
  bool absorb_best(Need& need, std::vector<Need>& cuts) {
    Need* best = nullptr;
    double best_gain = 0;
    NodeSet joined, best_joined;
    for (Need& cut : cuts) {
      if (cut.targets.empty()) continue;
      joined.clear();
      std::set_union(need.held.begin(), need.held.end(), cut.held.begin(), cut.held.end(),
                     std::back_inserter(joined));
      const std::size_t added = joined.size() - need.held.size();
      if (added == 0 || joined.size() > problem_.most_held) continue;
      const double gain = static_cast<double>(cut.targets.size()) / static_cast<double>(added);
      const auto is_target = [&](Node node) {
        return contains(cut.targets, node) || contains(need.targets, node);
      };
      if (gain <= best_gain || std::any_of(joined.begin(), joined.end(), is_target)) continue;
      best = &cut;
      best_gain = gain;
      best_joined = joined;
    }
    if (best == nullptr) return false;
    need.held = std::move(best_joined);
    need.targets.insert(need.targets.end(), best->targets.begin(), best->targets.end());
    std::sort(need.targets.begin(), need.targets.end());
    best->targets.clear();
    return true;
  }

  bool may_be_parent(Node node, Node target) const {
    return problem_.blind[node] && node != target && !ancestors_.test(node, target);
  }

  // Follows the change from the source as far as the held nodes let it go.
  void explore(const NodeSet& held) {
    ++visit_;
    blind_reached_.clear();
    entered_[source_] = visit_;
    for (const Node node : held) entered_[node] = visit_;
    for (stack_.assign(1, source_); !stack_.empty();) {
      const Node node = stack_.back();
      stack_.pop_back();
      if (node != source_ && problem_.blind[node]) blind_reached_.push_back(node);
      for (const Node child : problem_.graph.successors(node)) {
        if (node != source_) by_detour_[child] = visit_;
        if (entered_[child] == visit_) continue;
        entered_[child] = visit_;
        stack_.push_back(child);
      }
    }
  }

  // Needs explore(held) to have been the last exploration.
  void move_isolated(const NodeSet& held, NodeSet& from, NodeSet& to) const {
    const auto isolated = [&](Node target) {
      const bool yes = by_detour_[target] != visit_ && !contains(held, target) &&
                       std::none_of(blind_reached_.begin(), blind_reached_.end(),
                                    [&](Node node) { return may_be_parent(node, target); });
      if (yes) to.push_back(target);
      return yes;
    };
    from.erase(std::remove_if(from.begin(), from.end(), isolated), from.end());
  }

  void take_isolated(const NodeSet& held, NodeSet& targets) {
    NodeSet isolated;
    explore(held);
    move_isolated(held, targets, isolated);
  }

  const CoverProblem& problem_;
  const BitMatrix& ancestors_;
  const Context& context_;
  VertexCutter cutter_;
  Node source_ = 0;
  std::size_t visit_ = 0;
  std::vector<std::size_t> entered_, by_detour_;  // The last exploration that did so.
  std::vector<std::size_t> firm_parents_;
  std::vector<std::size_t> depth_;  // The number of ancestors, which rises along every arc.
  std::vector<Node> stack_, blind_reached_;
};

}  // namespace

std::vector<Need> cover(const CoverProblem& problem, const BitMatrix& ancestors,
                        const Context& context) {
  const std::size_t nnodes = problem.graph.nnodes();
  std::vector<SourceCover> workers(context.threads(), SourceCover(problem, ancestors, context));
  std::vector<std::vector<Need>> of_source(nnodes);
  // A thread costs about as much as a few hundred cuts.
  const std::size_t grain = 1 + 256 * nnodes / (1 + problem.open.narcs());
  context.parallel_for(nnodes, grain, [&](int worker, std::size_t source) {
    of_source[source] = workers[worker].needs_of(static_cast<Node>(source));
  });
  std::vector<Need> needs;
  for (auto& some : of_source) std::move(some.begin(), some.end(), std::back_inserter(needs));
  return needs;
}

}  // namespace knockdag::refine
