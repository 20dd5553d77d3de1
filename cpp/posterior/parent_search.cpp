#include "posterior/parent_search.hpp"

#include <algorithm>
#include <utility>

namespace knockdag {
namespace {

constexpr std::size_t kNone = static_cast<std::size_t>(-1);
constexpr std::size_t kMostScreened = 24, kMostRivals = 8;
constexpr int kMostRounds = 4;
// A change must pay this much, so that rounding cannot choose between equals.
constexpr double kProgress = 1e-3;
constexpr double kEchoOdds = 5.0, kKnownOdds = 30.0;
// A loop may damp a shift to this share. Below it the equations are close to singular.
constexpr double kLeastGain = 0.1;

template <class T>
void keep_best(std::vector<T>& items, std::size_t most) {
  if (items.size() <= most) return;
  std::stable_sort(items.begin(), items.end(),
                   [](const T& a, const T& b) { return a.merit > b.merit; });
  items.resize(most);
}

}  // namespace

void ParentSearch::run(std::vector<Candidate>& candidates, const Slab& slab,
                       NodeRegression& regression, const std::function<void()>& admit) {
  candidates_ = &candidates;
  slab_ = &slab;
  regression_ = &regression;
  parents_.clear();
  for (std::size_t index = 0; index < candidates.size(); ++index) {
    if (candidates[index].chosen) parents_.push_back(index);
  }
  // They are reviewed in turn, and the order of the columns must not decide whose turn is first.
  std::stable_sort(parents_.begin(), parents_.end(), [&](std::size_t a, std::size_t b) {
    return std::abs(at(a).slope.mean) < std::abs(at(b).slope.mean);
  });
  for (int round = 1; round <= kMostRounds; ++round) {
    fit(kNone);
    screen(admit);
    if (add_parents() && round < kMostRounds) screen(admit);
    const bool reviewed = review_parents();
    if (!(round == 1 && rebuild()) && !reviewed) break;
  }
  share_odds();
  for (Candidate& candidate : candidates) {
    // Alone, one of a cancelling set is either indispensable or refuted; together they are neither.
    const double joint = candidate.joint_odds;
    if (std::isnan(joint) || candidate.chosen != (joint > 0) || !candidate.weighed) continue;
    const double odds = candidate.log_odds();
    if (candidate.chosen ? odds > joint : odds < joint) candidate.discount(odds - joint);
  }
  for (Candidate& candidate : candidates) {
    if (candidate.weighed && candidate.proxy_doubt <= 0) candidate.doubt();
  }
  fit(kNone);
  for (std::size_t term = 0; term < parents_.size(); ++term) {
    at(parents_[term]).slope = regression.slope(term);
  }
}

void ParentSearch::fit(std::size_t without) {
  terms_.clear();
  gain_ = 1;
  for (const std::size_t parent : parents_) {
    if (parent == without) continue;
    terms_.push_back({at(parent).column, at(parent).component, at(parent).slope.mean});
    gain_ += at(parent).slope.mean * at(parent).loop_effect;
  }
  regression_->fit(terms_);
}

void ParentSearch::test(Candidate& candidate) {
  candidate.data = regression_->test(*candidate.column);
  candidate.passed_on = regression_->passed_on();
}

void ParentSearch::weigh(Candidate& candidate) {
  test(candidate);
  weigh_tested(candidate);
}

// What the background could explain of a parent is no evidence for its rival either. Otherwise a
// strong arc would lose to a hit in each of its units, since each hit is blurred less.
void ParentSearch::weigh_instead(Candidate& rival, const Candidate& parent) {
  test(rival);
  const double own = rival.background, blur = parent.background * parent.data.information;
  if (rival.data.information > 0) rival.background = std::max(own, blur / rival.data.information);
  weigh_tested(rival);
  rival.background = own;
}

void ParentSearch::weigh_tested(Candidate& candidate) {
  const ArcPrior& prior = candidate.prior;
  const Likelihood& data = candidate.data;
  candidate.weighed = true;
  const Likelihood clear = data.blurred(candidate.background);
  candidate.slab_bayes = slab_->log_bayes(clear, prior.positive_share, candidate.component);
  candidate.given_bayes = clear.log_bayes(prior.given);
  if (prior.given_odds + candidate.given_bayes > prior.slab_odds + candidate.slab_bayes) {
    candidate.component = prior.given;
  }
  candidate.component_odds = candidate.log_odds() - clear.log_bayes(candidate.component);
  candidate.slope = candidate.data.posterior(candidate.component);
  weigh_as_proxy(candidate);
  const double feedback = candidate.slope.mean * candidate.loop_effect;
  if (feedback < 0 && gain_ + feedback < kLeastGain) {
    candidate.slab_bayes = candidate.given_bayes = 2 * kNegligibleOdds;
  }
}

void ParentSearch::weigh_as_proxy(Candidate& candidate) {
  candidate.passed_on_odds = candidate.proxy_doubt = -INFINITY;
  candidate.own_bayes = 0;
  if (!(candidate.passed_on.best_case() > 1) || candidate.prior.slab_odds > kKnownOdds) return;
  const Column& column = *candidate.column;
  double bayes = candidate.slab_bayes, whole = candidate.log_odds();
  const bool is_target = std::find(column.own.begin(), column.own.end(), true) != column.own.end();
  if (is_target) {
    Normal unused;
    const Likelihood passed =
        regression_->test(column, Units::kOthers).blurred(candidate.background);
    const Likelihood own = regression_->test(column, Units::kOwn).blurred(candidate.background);
    bayes = slab_->log_bayes(passed, candidate.prior.positive_share, unused);
    candidate.own_bayes = candidate.slab_bayes - bayes;
    // Where effects are curved, the source's own units need only agree in sign.
    if (own.score * passed.score > 0) {
      const double by_sign = slab_->log_bayes(own, passed.score > 0 ? 1.0 : 0.0, unused);
      candidate.own_bayes = std::max(candidate.own_bayes, by_sign);
    }
    whole = std::max(whole, candidate.prior.slab_odds + bayes + candidate.own_bayes);
  }
  candidate.passed_on_odds = candidate.prior.slab_odds + bayes;
  // A slope that is the effect exactly has its own prior, which was checked on the targets.
  if (candidate.prior.given_odds + candidate.given_bayes >
      candidate.prior.slab_odds + candidate.slab_bayes)
    return;
  // What the node itself moves is a reading of it, unless an intervention shows the loop.
  const double echo = candidate.loop_effect != 0 && !is_target ? kEchoOdds : 0.0;
  // The odds that an edge gives have been checked, and leave a proxy only what they do not claim.
  const double proxy = -log_sum(0, -candidate.prior.slab_odds - candidate.proxy_odds);
  candidate.proxy_doubt = proxy + bayes + echo - whole;
  // A likely proxy is no parent: what moved it is, through the hidden node.
  if (candidate.proxy_doubt > 0) candidate.doubt();
}

// What the column just tested could gain in a parent's place, or 0 if that is too little to matter.
double ParentSearch::gain_as_rival(std::size_t term, double prior) const {
  const double gain = regression_->in_place_of(term).best_case();
  return gain > std::max(0.5, kNegligibleOdds - prior) ? gain : 0.0;
}

bool ParentSearch::is_called_for(const Likelihood& data, double prior) const {
  const double least = least_gain(prior);
  if (data.may_gain(least) || regression_->passed_on().may_gain(least)) return true;
  for (std::size_t term = 0; regression_->overlapped() && term < parents_.size(); ++term) {
    if (gain_as_rival(term, prior) > 0) return true;
  }
  return false;
}

// Finds the candidates that the residuals call for, and those that could stand in for a parent.
void ParentSearch::screen(const std::function<void()>& admit) {
  admit();
  std::vector<Rival> promising;
  pool_.clear();
  rivals_.assign(parents_.size(), {});
  for (std::size_t index = 0; index < candidates_->size(); ++index) {
    Candidate& candidate = at(index);
    if (!candidate.column || candidate.chosen) continue;
    candidate.weighed = false;
    test(candidate);
    const double best_case = std::max(candidate.data.best_case(), candidate.passed_on.best_case());
    const double prior = log_sum(candidate.prior.given_odds, candidate.prior.slab_odds);
    if (candidate.wanted) {
      pool_.push_back(index);
    } else if (best_case > least_gain(prior)) {
      promising.push_back({index, best_case + prior});
    }
    for (std::size_t term = 0; term < parents_.size(); ++term) {
      const double gain = gain_as_rival(term, prior);
      if (gain > 0) rivals_[term].push_back({index, gain + prior});
    }
  }
  keep_best(promising, kMostScreened);
  for (const Rival& found : promising) pool_.push_back(found.candidate);
  for (auto& rivals : rivals_) {
    keep_best(rivals, kMostRivals);
    for (const Rival& rival : rivals) pool_.push_back(rival.candidate);
  }
  std::sort(pool_.begin(), pool_.end());
  pool_.erase(std::unique(pool_.begin(), pool_.end()), pool_.end());
  for (const std::size_t index : pool_) weigh_tested(at(index));
}

bool ParentSearch::add_parents() {
  const std::size_t before = parents_.size();
  while (parents_.size() < kMostParents) {
    std::size_t best = kNone;
    double odds = 0;
    for (const std::size_t index : pool_) {
      if (at(index).chosen || !(at(index).log_odds() > odds + kProgress)) continue;
      best = index;
      odds = at(index).log_odds();
    }
    if (best == kNone) break;
    at(best).chosen = true;
    parents_.push_back(best);
    fit(kNone);
    for (const std::size_t index : pool_) {
      if (!at(index).chosen) weigh(at(index));
    }
  }
  rivals_.resize(parents_.size());
  return parents_.size() > before;
}

double ParentSearch::log_posterior() {
  fit(kNone);
  double sum = regression_->log_evidence(terms_);
  for (const std::size_t parent : parents_) sum += at(parent).component_odds;
  return sum;
}

// False arcs can cancel, so that each seems needed beside the others, and several can stand in for
// one true parent. So the parents are chosen again from none, and the better set is kept.
bool ParentSearch::rebuild() {
  const std::vector<std::size_t> before = parents_;
  if (before.size() < 2) return false;
  std::vector<std::size_t> choices = before;
  for (const auto& rivals : rivals_) {
    for (const Rival& rival : rivals) choices.push_back(rival.candidate);
  }
  std::sort(choices.begin(), choices.end());
  choices.erase(std::unique(choices.begin(), choices.end()), choices.end());
  std::vector<Candidate> saved;
  saved.reserve(choices.size());
  for (const std::size_t index : choices) saved.push_back(at(index));
  const double old_score = log_posterior();
  const std::vector<std::size_t> pool = std::exchange(pool_, choices);
  const auto rivals = rivals_;
  parents_.clear();
  fit(kNone);
  for (const std::size_t index : choices) {
    at(index).chosen = false;
    weigh(at(index));
  }
  add_parents();
  double lead = -INFINITY;
  if (!std::is_permutation(before.begin(), before.end(), parents_.begin(), parents_.end())) {
    for (const std::size_t parent : std::vector(parents_)) {
      fit(parent);
      weigh(at(parent));
      if (at(parent).log_odds() > 0) continue;
      at(parent).chosen = false;
      parents_.erase(std::find(parents_.begin(), parents_.end(), parent));
    }
    lead = log_posterior() - old_score;
  }
  const bool better = lead > kProgress;
  pool_ = pool;
  for (std::size_t place = 0; place < choices.size(); ++place) {
    Candidate& candidate = at(choices[place]);
    const bool is_chosen = candidate.chosen, was_chosen = saved[place].chosen;
    if (!better) candidate = saved[place];
    if (is_chosen != was_chosen) candidate.joint_odds = is_chosen ? lead : -lead;
  }
  if (better) return true;
  parents_ = before;
  rivals_ = rivals;
  return false;
}

// Leaves out each parent in turn, and puts back the best of it, some of its rivals and nothing.
bool ParentSearch::review_parents() {
  bool changed = false;
  for (std::size_t next = 0, left = parents_.size(); left--;) {
    const std::size_t term = next++, parent = parents_[term];
    fit(parent);
    weigh(at(parent));
    const double kept = at(parent).log_odds();
    const auto [stand_ins, odds] = best_stand_ins(term, kept);
    if (kept > 0 && kept + kProgress > odds) continue;
    changed = true;
    at(parent).chosen = false;
    parents_.erase(parents_.begin() + static_cast<std::ptrdiff_t>(term));
    rivals_.erase(rivals_.begin() + static_cast<std::ptrdiff_t>(--next));
    for (const auto& [index, candidate] : stand_ins) {
      at(index) = candidate;
      parents_.push_back(index);
      rivals_.emplace_back();
    }
  }
  return changed;
}

// A node can pass for a parent because it has several of the true ones among its own ancestors. So
// with a parent left out, its rivals are added for as long as they help and might beat it.
std::pair<ParentSearch::StandIns, double> ParentSearch::best_stand_ins(std::size_t term,
                                                                       double kept) {
  StandIns taken;
  double total = 0;
  Rival* first = nullptr;
  std::vector<std::pair<Rival*, double>> proxies;
  double by_proxy = kept;
  while (parents_.size() + taken.size() <= kMostParents) {
    Rival* best = nullptr;
    Candidate winner;
    double most = kProgress, hope = total;
    for (Rival& rival : rivals_[term]) {
      Candidate trial = at(rival.candidate);
      const auto same = [&](const auto& other) { return other.first == rival.candidate; };
      if (taken.empty()) rival.merit = -INFINITY;
      if (trial.chosen || std::any_of(taken.begin(), taken.end(), same)) continue;
      weigh_instead(trial, at(parents_[term]));
      if (taken.empty()) rival.merit = trial.log_odds();
      if (taken.empty() && trial.proxy_doubt > 0) {
        proxies.emplace_back(&rival, trial.mediator_odds);
        by_proxy = log_sum(by_proxy, trial.mediator_odds + trial.proxy_doubt);
      }
      hope += std::max(trial.log_odds(), 0.0);
      if (!(trial.log_odds() > most)) continue;
      most = trial.log_odds() + kProgress;
      best = &rival;
      winner = trial;
    }
    if (!best || hope < kept + kNegligibleOdds) break;
    winner.chosen = true;
    taken.emplace_back(best->candidate, winner);
    total += winner.log_odds();
    if (!first) first = best;
    first->merit = total;
    if (!(hope > total)) break;
    terms_.push_back({winner.column, winner.component, winner.slope.mean});
    regression_->fit(terms_);
  }
  // Where a rival is a proxy the parent keeps its arc, so the two share what the rival explains.
  for (const auto& [rival, odds] : proxies) rival->merit = odds + kept - by_proxy;
  return {std::move(taken), total};
}

// Averages over the sets that differ from the chosen one by an addition, a removal or a swap.
void ParentSearch::share_odds() {
  std::vector<std::pair<double, double>> masses;  // With and without each of the pool, in logs.
  masses.reserve(pool_.size());
  for (const std::size_t index : pool_) masses.emplace_back(at(index).log_odds(), 0.0);
  for (std::size_t term = 0; term < parents_.size(); ++term) {
    const double kept = at(parents_[term]).log_odds();
    double beside = 0, instead = 0;
    for (const Rival& rival : rivals_[term]) {
      if (at(rival.candidate).chosen) continue;
      beside = log_sum(beside, at(rival.candidate).log_odds());
      instead = log_sum(instead, rival.merit);
      double others = 0;
      for (const Rival& other : rivals_[term]) {
        if (&other != &rival) others = log_sum(others, other.merit);
      }
      auto& [with, without] =
          masses[std::lower_bound(pool_.begin(), pool_.end(), rival.candidate) - pool_.begin()];
      with = log_sum(with, rival.merit - kept);
      without = log_sum(without, others - kept);
    }
    at(parents_[term]).discount(instead - beside);
  }
  for (std::size_t place = 0; place < pool_.size(); ++place) {
    Candidate& candidate = at(pool_[place]);
    if (candidate.chosen) continue;
    candidate.discount(candidate.log_odds() - masses[place].first + masses[place].second);
  }
}

}  // namespace knockdag
