#include "refine/judge.hpp"

#include <algorithm>
#include <set>

#include "refine/mediators.hpp"
#include "refine/readings.hpp"

namespace knockdag::refine {
namespace {

class Judge {
 public:
  Judge(const Contrasts& contrasts, const Ancestry& ancestry, const Digraph& known,
        const Digraph& forbidden, const Thresholds& thresholds, const Context& context)
      : contrasts_(contrasts),
        ancestry_(ancestry),
        known_(known),
        forbidden_(forbidden),
        thresholds_(thresholds),
        context_(context),
        routes_(ancestry.descendants),
        verdicts_(contrasts.nnodes()),
        plainest_(contrasts.plainest()),
        prior_(contrasts.nnodes()) {}

  // Sources are judged from the bottom up, so each sees the routes that those below refuted.
  std::vector<Verdict> run() {
    for (auto group = ancestry_.members.rbegin(); group != ancestry_.members.rend(); ++group) {
      do {
        again_ = false;
        for (const Node source : *group) judge_descendants(source);
      } while (again_);
    }
    std::vector<Verdict> all;
    for (Node source = 0; source < contrasts_.nnodes(); ++source) {
      context_.poll();
      all.insert(all.end(), verdicts_[source].begin(), verdicts_[source].end());
      verdicts_[source] = {};
    }
    for (const auto& [source, target] : candidates_) {
      all.push_back({source, target, Finding::kCandidate, plainest_[source]});
    }
    return all;
  }

 private:
  enum Prior : std::int8_t { kNone, kKnown, kForbidden };

  // One contrast of the current source, and where its change can get to by other routes.
  struct View {
    std::int32_t number;
    const Contrast* contrast;
    bool slight;  // Its step is too short to refute an arc, but may still have crossed a threshold.
    std::vector<Word> reached;
    Mediators mediators;
  };

  void judge_descendants(Node source) {
    std::vector<Verdict>& verdicts = verdicts_[source];
    if (verdicts.empty()) {
      for (const Node target : ancestry_.nearest_first(source)) {
        verdicts.push_back({source, target, Finding::kOpen, -1});
      }
    }
    if (verdicts.empty()) return;
    context_.poll();
    source_ = source;
    open_views();
    for (const Node child : known_.successors(source)) prior_[child] = kKnown;
    for (const Node child : forbidden_.successors(source)) prior_[child] = kForbidden;

    for (auto first = verdicts.begin(), last = first; first != verdicts.end(); first = last) {
      const Node component = ancestry_.component[first->target];
      for (; last != verdicts.end() && ancestry_.component[last->target] == component; ++last) {
        if (routes_.test(source, last->target)) settle(*last);
      }
      for (auto verdict = first; verdict != last; ++verdict) {
        if (!routes_.test(source, verdict->target)) continue;
        for (View& view : views_) spread(view, verdict->target);
      }
    }
    for (const Verdict& verdict : verdicts) prior_[verdict.target] = kNone;
    for (const Node child : forbidden_.successors(source)) prior_[child] = kNone;
  }

  void open_views() {
    const auto& ample = contrasts_.of_source(source_);
    const auto& all = contrasts_.all_of_source(source_);
    const auto& numbers = !all.empty() && contrasts_[all.front()].nonlinear ? all : ample;
    views_.resize(numbers.size());
    for (std::size_t at = 0; at < numbers.size(); ++at) {
      View& view = views_[at];
      view.number = numbers[at];
      view.contrast = &contrasts_[numbers[at]];
      view.slight = !std::binary_search(ample.begin(), ample.end(), view.number);
      view.reached.assign(routes_.words(), 0);
      view.mediators.find(*view.contrast, contrasts_, plainest_, ancestry_, thresholds_);
    }
  }

  void settle(Verdict& verdict) {
    weigh(verdict);
    if (!tangled_.empty() && verdict.finding != Finding::kDirect) note_candidates(verdict.target);
    const Prior prior = prior_[verdict.target];
    const bool refuted = prior == kForbidden ? verdict.finding != Finding::kDirect
                                             : verdict.finding == Finding::kAbsent;
    if (!refuted || prior == kKnown) return;
    routes_.clear(source_, verdict.target);
    // Within a loop no order puts every route before the pairs that depend on it.
    again_ = again_ || ancestry_.on_loop(verdict.target) || ancestry_.on_loop(source_);
  }

  void weigh(Verdict& verdict) {
    const Node target = verdict.target;
    isolating_.clear();
    tangled_.clear();
    for (const View& view : views_) {
      if (test_bit(view.reached.data(), target) || contains(view.contrast->held, target)) continue;
      const Reading reading{view.number, view.contrast, view.contrast->response_of(target)};
      if (view.slight && !(reading.response.strength >= thresholds_.certain)) continue;
      const bool stayed = reading.response.strength < thresholds_.doubt;
      const bool tangled =
          round_a_loop(view, target) || (!stayed && through_unknown(view, reading.response));
      (tangled ? tangled_ : isolating_).push_back(reading);
    }
    if (isolating_.empty()) {
      verdict.finding = tangled_.empty() ? Finding::kOpen : Finding::kTangled;
      verdict.contrast = tangled_.empty() ? -1 : strongest_of(tangled_).number;
      return;
    }
    const Reading& strongest = strongest_of(isolating_);
    const auto shape = std::find_if(isolating_.begin(), isolating_.end(),
                                    [](const Reading& r) { return r.response.shape_only; });
    if (strongest.response.strength >= thresholds_.arc && !strongest.response.shape_only) {
      verdict = {source_, target, Finding::kDirect, strongest.number};
    } else if (shape != isolating_.end()) {
      verdict = {source_, target, Finding::kShapeOnly, shape->number};
    } else if (const Consensus consensus = consensus_of(isolating_); consensus.contrast < 0) {
      verdict = {source_, target, Finding::kDoubtful, strongest.number};
    } else {
      const bool stayed = consensus.strength < thresholds_.doubt;
      verdict = {source_, target, stayed ? Finding::kAbsent : Finding::kDoubtful,
                 consensus.contrast};
    }
  }

  // Marks all that a child of the source can pass the change on to.
  void spread(View& view, Node child) {
    Word* reached = view.reached.data();
    if (test_bit(reached, child)) return;
    set_bit(reached, child);
    const NodeSet& held = view.contrast->held;
    for (stack_.assign(1, child); !stack_.empty();) {
      const Node node = stack_.back();
      stack_.pop_back();
      if (node == source_ || contains(held, node)) continue;
      const Word* below = ancestry_.descendants.row(node);
      const auto is_below = [&](Node other) { return test_bit(below, other); };
      if (!is_below(source_) && std::none_of(held.begin(), held.end(), is_below)) {
        unite(reached, below, routes_.words());
        continue;
      }
      const Word* children = routes_.row(node);
      for (std::size_t word = 0; word < routes_.words(); ++word) {
        const Word fresh = children[word] & ~reached[word];
        reached[word] |= fresh;
        for_each_bit(&fresh, 1, [&](Node bit) { stack_.push_back(word * kWordBits + bit); });
      }
    }
  }

  bool through_unknown(const View& view, const Response& response) const {
    bool any = false;
    view.mediators.for_each_candidate(response, ancestry_, [&](Node) { return !(any = true); });
    return any;
  }

  // A change that is not the source's own doing leaves each mediator's arc to the target in doubt.
  void note_candidates(Node target) {
    for (const View& view : views_) {
      const auto is_this = [&](const Reading& reading) { return reading.number == view.number; };
      const auto reading = std::find_if(tangled_.begin(), tangled_.end(), is_this);
      if (reading == tangled_.end() || !(reading->response.strength >= thresholds_.faint)) continue;
      view.mediators.for_each_candidate(reading->response, ancestry_, [&](Node node) {
        if (plainest_[node] >= 0) candidates_.emplace(node, target);
        return true;
      });
    }
  }

  // Whether the change may enter the target's loop elsewhere and come round to it.
  bool round_a_loop(const View& view, Node target) {
    if (!ancestry_.on_loop(target)) return false;
    context_.poll();
    const NodeSet& loop = ancestry_.members[ancestry_.component[target]];
    std::vector<bool> seen(loop.size());
    for (stack_.assign(1, source_); !stack_.empty();) {
      const Node node = stack_.back();
      stack_.pop_back();
      for (std::size_t at = 0; at < loop.size(); ++at) {
        const Node next = loop[at];
        if (seen[at] || next == target || next == source_ || !routes_.test(node, next)) continue;
        seen[at] = true;
        if (contains(view.contrast->held, next)) continue;
        if (routes_.test(next, target)) return true;
        stack_.push_back(next);
      }
    }
    return false;
  }

  const Contrasts& contrasts_;
  const Ancestry& ancestry_;
  const Digraph& known_;
  const Digraph& forbidden_;
  const Thresholds& thresholds_;
  const Context& context_;

  BitMatrix routes_;  // The arcs that are not refuted.
  std::vector<std::vector<Verdict>> verdicts_;
  std::vector<std::int32_t> plainest_;
  std::set<std::pair<Node, Node>> candidates_;
  bool again_ = false;

  Node source_ = 0;
  std::vector<Prior> prior_;
  std::vector<View> views_;
  std::vector<Reading> isolating_, tangled_;
  std::vector<Node> stack_;
};

}  // namespace

std::vector<Verdict> judge(const Contrasts& contrasts, const Ancestry& ancestry,
                           const Digraph& known, const Digraph& forbidden,
                           const Thresholds& thresholds, const Context& context) {
  return Judge(contrasts, ancestry, known, forbidden, thresholds, context).run();
}

}  // namespace knockdag::refine
