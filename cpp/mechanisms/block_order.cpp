#include "mechanisms/block_order.hpp"

#include <algorithm>
#include <cmath>
#include <map>
#include <optional>
#include <random>
#include <unordered_map>
#include <utility>

#include "mechanisms/location_scale.hpp"

namespace knockdag {
namespace {

constexpr double kEffortForEachNode = 1e8;  // About as much as one fit of a network.
constexpr double kLackOfFit = 0.016;        // In log-likelihood, for each row.

// Sums of products over all rows, for the pairs of nodes that meet in some regression.
class Products {
 public:
  Products(Features features, const std::vector<BlockNode>& nodes, const Context& context) {
    for (int node = 0; node < static_cast<int>(nodes.size()); ++node) {
      std::vector<int> members = nodes[node].candidates;
      members.push_back(node);
      for (const int a : members) {
        for (const int b : members) blocks_[std::minmax(a, b)];
      }
    }
    std::vector<decltype(blocks_)::value_type*> jobs;
    jobs.reserve(blocks_.size());
    for (auto& block : blocks_) jobs.push_back(&block);
    context.parallel_for(jobs.size(), 8, [&](int, std::size_t job) {
      const BlockNode &a = nodes[jobs[job]->first.first], &b = nodes[jobs[job]->first.second];
      for (int i = a.first; i < a.first + a.width; ++i) {
        for (int j = b.first; j < b.first + b.width; ++j) {
          jobs[job]->second.push_back(dot(features[i], features[j], features.nrows));
        }
      }
    });
  }

  // The features of the lesser node by those of the greater.
  const std::vector<double>& between(int a, int b) const { return blocks_.at(std::minmax(a, b)); }

 private:
  std::map<std::pair<int, int>, std::vector<double>> blocks_;
};

// The features must sum to zero over all rows.
AdditiveScore score_of(int node, Features features, const std::vector<BlockNode>& nodes,
                       const Products& products, double penalty) {
  const BlockNode& own = nodes[node];
  std::vector<int> members = own.candidates, starts{0};
  members.push_back(node);
  const std::size_t ntargeted = own.targeted.size();
  std::vector<float> gathered;
  std::vector<double> totals;
  for (const int member : members) {
    const int width = member == node ? own.nresponses : nodes[member].width;
    starts.push_back(starts.back() + width);
    for (int line = 0; line < width; ++line) {
      totals.push_back(0);
      for (const int row : own.targeted) {
        gathered.push_back(features[nodes[member].first + line][row]);
        totals.back() += gathered.back();
      }
    }
  }
  const int size = starts.back();
  const auto count = static_cast<double>(ntargeted);
  BlockScatter targeted{std::vector<double>(size * size), count};
  BlockScatter usual{targeted.sums, static_cast<double>(features.nrows) - count};
  for (std::size_t a = 0; a < members.size(); ++a) {
    for (std::size_t b = 0; b < members.size(); ++b) {
      if (members[a] > members[b]) continue;
      const auto& block = products.between(members[a], members[b]);
      for (int i = starts[a]; i < starts[a + 1]; ++i) {
        for (int j = starts[b]; j < starts[b + 1]; ++j) {
          const double all = block[(i - starts[a]) * nodes[members[b]].width + j - starts[b]];
          const double part =
              dot(gathered.data() + i * ntargeted, gathered.data() + j * ntargeted, ntargeted);
          const double both = totals[i] * totals[j];
          usual.sums[i * size + j] = usual.sums[j * size + i] =
              all - part - both / std::max(usual.nrows, 1.0);
          targeted.sums[i * size + j] = targeted.sums[j * size + i] =
              part - both / std::max(count, 1.0);
        }
      }
    }
  }
  return {std::move(starts), std::move(usual), std::move(targeted), own.required, penalty};
}

class Search {
 public:
  Search(Features features, const std::vector<BlockNode>& nodes, const float* precedence,
         std::vector<int> order, double penalty, const Context& context)
      : nodes_(nodes),
        precedence_(precedence),
        pairs_(nodes.size() * nodes.size()),
        context_(context),
        hopeless_(-0.5 * static_cast<double>(features.nrows)),
        lack_of_fit_(kLackOfFit * static_cast<double>(features.nrows + 1)),
        order_(std::move(order)),
        location_scale_(features, penalty) {
    const std::size_t n = nodes.size();
    for (std::size_t node = 0; node < n; ++node) {
      for (std::size_t other = 0; other < n; ++other) {
        pairs_[node * n + other].later =
            precedence[other * n + node] - precedence[node * n + other];
      }
      std::uint8_t slot = 0;
      for (const std::size_t other : nodes[node].candidates) {
        pairs_[node * n + other].slot = pairs_[other * n + node].opposite_slot = ++slot;
      }
    }
    const Products products(features, nodes, context);
    std::vector<std::optional<AdditiveScore>> made(nodes.size());
    context.parallel_for(nodes.size(), 1, [&](int, std::size_t node) {
      made[node] = score_of(static_cast<int>(node), features, nodes, products, penalty);
    });
    for (auto& score : made) {
      if (score) scores_.push_back(std::move(*score));
    }
    reset(order_);
  }

  // Moves each node to its best place, until none moves. Returns the gain.
  double climb(std::vector<int> waiting) {
    double total = 0;
    for (std::size_t next = 0; next < waiting.size() && next < 30 * nodes_.size(); ++next) {
      context_.poll();
      const int node = waiting[next];
      const auto [place, gain] = best_place(node);
      if (gain <= 0) continue;
      total += move(node, place);
      for (const int other : nodes_[node].candidates) {
        const auto rest = waiting.begin() + static_cast<std::ptrdiff_t>(next);
        if (std::find(rest, waiting.end(), other) == waiting.end()) waiting.push_back(other);
      }
    }
    return total;
  }

  // Turns one arc round by force and climbs from there; goes back unless that ends higher.
  void kick(std::mt19937& random) {
    const int node = static_cast<int>(random() % nodes_.size());
    std::vector<int> near = parents_of(node);
    if (near.empty()) return;
    const int parent = near[random() % near.size()];
    if (precedence_[parent * nodes_.size() + node] > 0) return;
    const std::vector<int> before = order_;
    for (const int other : parents_of(parent)) near.push_back(other);
    const double cost =
        random() % 2 == 0 ? move(node, place_of(parent)) : move(parent, place_of(node));
    for (const int other : nodes_[node].candidates) {
      if (((choice(other).parents & (bit(other, node) | bit(other, parent))) != 0)) {
        near.push_back(other);
      }
    }
    near.erase(std::remove_if(near.begin(), near.end(),
                              [&](int other) { return other == node || other == parent; }),
               near.end());
    near.insert(near.end(), {node, parent});
    if (cost + climb(near) < kLeastGain) reset(before);
  }

  // From now on the additive scores are corrected, which takes longer.
  void correct_scores() { corrections_.resize(nodes_.size()); }

  double effort() const {
    double total = 0;
    for (const auto& score : scores_) total += score.effort();
    return total;
  }

  BlockOrder result() {
    BlockOrder found{order_, {}};
    for (int node = 0; node < static_cast<int>(nodes_.size()); ++node) {
      found.parents.push_back(choice(node).parents);
    }
    return found;
  }

 private:
  static constexpr double kLeastGain = 1e-2;

  // All that a node needs to step over another, which is mostly none of its candidates.
  struct Pair {
    float later = 0;  // The gain in precedence if the node comes after the other.
    std::uint8_t slot = 0, opposite_slot = 0;  // Among each other's candidates, from 1; or 0.
  };

  static BlockSet bit_of(std::uint8_t slot) { return slot == 0 ? 0 : BlockSet{1} << (slot - 1); }

  BlockChoice choice(int node) { return scores_[node].best(allowed_[node]); }

  double score(int node, BlockSet allowed) {
    const BlockChoice additive = scores_[node].best(allowed);
    if (corrections_.empty()) return additive.score;
    const auto [known, fresh] = corrections_[node].try_emplace(additive.parents, 0);
    if (fresh) known->second = correction(node, additive.parents);
    return additive.score + known->second;
  }

  // What the node's own family would gain, less a penalty on each parent that grows with the log
  // of its gain. Orders differ in their lack of fit by more than any penalty for chance, and a
  // wrong one needs more arcs.
  double correction(int node, BlockSet chosen) {
    const BlockNode& own = nodes_[node];
    std::vector<FittedParent> parents;
    double total = 0;
    for (AdditiveTerm& term : scores_[node].terms(chosen)) {
      parents.push_back({nodes_[own.candidates[term.block]].first, std::move(term.slopes)});
      total -= lack_of_fit_ / 2 * std::log1p(term.gain / lack_of_fit_);
    }
    return own.smooth ? total + location_scale_.gain(own.first, parents, own.targeted) : total;
  }

  int place_of(int node) const {
    return static_cast<int>(std::find(order_.begin(), order_.end(), node) - order_.begin());
  }

  std::vector<int> parents_of(int node) {
    std::vector<int> parents;
    const BlockSet chosen = choice(node).parents;
    for (const int other : nodes_[node].candidates) {
      if ((chosen & bit(node, other)) != 0) parents.push_back(other);
    }
    return parents;
  }

  BlockSet bit(int node, int candidate) const {
    return bit_of(pairs_[node * nodes_.size() + candidate].slot);
  }

  void reset(const std::vector<int>& order) {
    order_ = order;
    allowed_.assign(nodes_.size(), 0);
    std::vector<char> seen(nodes_.size());
    for (const int node : order_) {
      for (const int other : nodes_[node].candidates) {
        if (seen[other] != 0) allowed_[node] |= bit(node, other);
      }
      seen[node] = 1;
    }
  }

  // The gain as `node`, whose allowed parents are `own`, steps over its neighbour in the order.
  double pass(int node, int other, int direction, BlockSet& own) {
    const Pair pair = pairs_[node * nodes_.size() + other];
    double gain = direction * double{pair.later};
    if (pair.slot == 0 && pair.opposite_slot == 0) return gain;
    const auto change = [&](int whose, BlockSet allowed, BlockSet flipped) {
      if (flipped == 0) return 0.0;
      const double before = score(whose, allowed);
      return score(whose, allowed ^ flipped) - before;
    };
    gain += change(node, own, bit_of(pair.slot));
    gain += change(other, allowed_[other], bit_of(pair.opposite_slot));
    own ^= bit_of(pair.slot);
    return gain;
  }

  std::pair<int, double> best_place(int node) {
    const int from = place_of(node), n = static_cast<int>(nodes_.size());
    std::pair<int, double> best{from, 0};
    for (const int direction : {-1, 1}) {
      BlockSet own = allowed_[node];
      double gain = 0;
      for (int place = from + direction; place >= 0 && place < n; place += direction) {
        gain += pass(node, order_[place], direction, own);
        if (gain > best.second + kLeastGain) best = {place, gain};
        if (gain < hopeless_) break;
      }
    }
    return best;
  }

  double move(int node, int to) {
    double gain = 0;
    int place = place_of(node);
    for (const int direction = to > place ? 1 : -1; place != to; place += direction) {
      const int other = order_[place + direction];
      gain += pass(node, other, direction, allowed_[node]);
      allowed_[other] ^= bit(other, node);
      std::swap(order_[place], order_[place + direction]);
    }
    return gain;
  }

  const std::vector<BlockNode>& nodes_;
  const float* precedence_;
  std::vector<Pair> pairs_;
  const Context& context_;
  double hopeless_;  // A loss that moving a node farther will not make good.
  double lack_of_fit_;
  std::vector<int> order_;
  std::vector<AdditiveScore> scores_;
  LocationScale location_scale_;
  std::vector<std::unordered_map<BlockSet, double>> corrections_;
  std::vector<BlockSet> allowed_;  // For each node, its candidates that come before it.
};

}  // namespace

BlockOrder search_block_order(Features features, const std::vector<BlockNode>& nodes,
                              const float* precedence, std::vector<int> order, double penalty,
                              int restarts, const Context& context) {
  Search search(features, nodes, precedence, order, penalty, context);
  search.climb(order);
  const double budget = kEffortForEachNode * static_cast<double>(nodes.size());
  std::mt19937 random(0);  // NOLINT(bugprone-random-generator-seed): every run must be the same.
  for (int restart = 0; restart < restarts && search.effort() < budget; ++restart) {
    context.poll();
    search.kick(random);
  }
  search.correct_scores();
  search.climb(std::move(order));
  return search.result();
}

}  // namespace knockdag
