#include "posterior/means_model.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <string_view>
#include <utility>

#include "search/vectors.hpp"
#include "support/dispatch.hpp"

namespace knockdag {
namespace {

constexpr double kListedOdds = -7.0;
// Squared residuals count up to this, so that a missed arc is not taken for noise.
constexpr double kMostSquare = 7.0, kMeanCappedSquare = 0.9853;
constexpr double kDetected = 16.0;  // The squared z-score at which half of the arcs are found.
constexpr double kOutliers = 0.2;   // Their odds in a unit, over the lack of fit.
constexpr double kStartVariance = 1e-4;

void add_column(std::vector<double>& to, double factor, const Column& column) {
  for (std::size_t at = 0; at < column.units.size(); ++at) {
    to[column.units[at]] += factor * column.values[at];
  }
}

// One unit's part in a step of restricted maximum likelihood, for a variance with this slope.
inline Likelihood variance_step(double weight, double residual, double free, double slope) {
  const double square = residual * residual * weight / free;
  const double excess = (square < kMostSquare ? square : kMostSquare) * (1 / kMeanCappedSquare) - 1;
  const double share = free * weight * slope;
  const bool counts = (weight > 0) & (free > 0.01);
  return {counts ? share * excess / 2 : 0.0, counts ? share * share / 2 : 0.0};
}

KNOCKDAG_VECTORISED Likelihood variance_steps(const NodeRegression::Unreached units, double slope) {
  constexpr std::size_t kLanes = 8;
  std::array<double, kLanes> score{}, information{};
  const auto add = [&](std::size_t unit, std::size_t lane) {
    const double weight = units.weight[unit] * (units.row[unit] == 0 ? 1.0 : 0.0);
    const Likelihood step = variance_step(weight, units.left[unit] - units.intercept,
                                          1 - weight * units.intercept_variance, slope);
    score[lane] += step.score;
    information[lane] += step.information;
  };
  in_lanes<kLanes>(units.nunits, add);
  return {sum(score), sum(information)};
}

// Marks the units that a term reaches or that may be outliers. Any other is no parent's rival, and
// is marked only if its own residual calls for it.
KNOCKDAG_VECTORISED void mark_units(const NodeRegression::Unreached units, const double* prior,
                                    const double* passed_on, char* __restrict marks) {
  for (std::size_t unit = 0; unit < units.nunits; ++unit) {
    const double weight = units.weight[unit], residual = units.left[unit] - units.intercept;
    const double least = 2 * ParentSearch::least_gain(prior[unit]);
    const bool quiet =
        weight * residual * residual < least * (1 - weight * units.intercept_variance);
    marks[unit] = static_cast<char>(!quiet | (units.row[unit] != 0) | (passed_on[unit] > 0));
  }
}

KNOCKDAG_VECTORISED void estimate_shifts(const double* before, const double* sampling,
                                         double run_effect, double information, std::size_t nunits,
                                         double* __restrict response, double* __restrict variance) {
  const double scale = information > 0 ? 1 / information : 0.0, spread = 1 / information;
  for (std::size_t unit = 0; unit < nunits; ++unit) {
    response[unit] = before[unit] + response[unit] * scale;
    variance[unit] = (sampling[unit] + run_effect) * spread;
  }
}

}  // namespace

MeansModel::MeansModel(std::size_t nnodes, std::size_t nunits, std::vector<double> observed,
                       Digraph unread)
    : state_(nnodes, nunits),
      residuals_(std::move(observed), nunits),
      unread_(std::move(unread)),
      parents_(nnodes),
      offsets_(nnodes),
      shift_(nunits),
      place_(nnodes + nunits, -1) {
  for (std::size_t unit = 0; unit < nunits; ++unit) {
    unit_columns_.push_back({{static_cast<Node>(unit)}, {1.0}, {true}, false});
  }
}

void MeansModel::start(Node node, const Entries& parents, const Entries& shifts) {
  if (!state_.open(node)) return;
  std::fill(shift_.begin(), shift_.end(), 0.0);
  parents_[node].clear();
  for (const auto& [source, effect] : parents) {
    parents_[node].push_back({source, {effect, kStartVariance}, effect});
    add_column(shift_, effect, state_.shifts(source));
  }
  for (const auto& [unit, shift] : shifts) {
    shift_[unit] = shift;
    state_.mark_target(node, unit);
  }
  close(parents, 0);
}

void MeansModel::drop(Node source, Node target) {
  if (!state_.open(target)) return;
  shift_ = state_.open_shifts();
  slopes_.clear();
  std::vector<Parent> kept;
  for (const Parent& parent : parents_[target]) {
    const double slope = parent.effect * state_.loop_gain();
    if (parent.source == source) {
      add_column(shift_, -slope, state_.without_open(source));
      continue;
    }
    kept.push_back(parent);
    if (static_cast<std::size_t>(parent.source) < nnodes())
      slopes_.emplace_back(parent.source, slope);
  }
  for (const Node unit : state_.own_units(target)) shift_[unit] = state_.open_shifts()[unit];
  parents_[target] = std::move(kept);
  close(slopes_, 0);
}

void MeansModel::close(const Entries& slopes, double intercept) {
  residuals_.take_out(state_.descendants(), state_.close(slopes, shift_), intercept);
}

Sweep MeansModel::sweep(Hyperparameters& given, const std::vector<Node>& order,
                        const Context& context) {
  Sweep out;
  hit_scale_ = given.hit_size / given.slab.size;
  for (Column& column : unit_columns_) column.values[0] = hit_scale_;
  out.run_effect.resize(nnodes());
  out.lack_of_fit.resize(nnodes());
  out.exposure.resize(nnodes());
  out.node_information.resize(nnodes());
  out.silent_odds.resize(nnodes());
  if (state_.forget_unmoved()) likelihoods_ = {};
  residuals_.weigh_by(std::move(given.precision));
  for (const Node node : order) {
    context.poll();
    if (!state_.open(node)) continue;
    project(node, given);
    out.node_information[node] = local_information_;
    slopes_.clear();
    std::fill(shift_.begin(), shift_.end(), 0.0);
    const bool measured = static_cast<std::size_t>(node) < nmeasured();
    const std::size_t first_pair = out.pairs.size();
    if (measured) regress(node, given, out);
    const double intercept = measured ? regression_.intercept() : 0.0;
    out.silent_odds[node] = perturb(node, given, intercept);
    close(slopes_, intercept);
    if (!measured) continue;
    record_overlaps(first_pair, out);
    // A level that was not recorded is taken to be what the rest of its unit suggests.
    const double own = residuals_.own_precision(node);
    for (const Node unit : unread_.successors(node)) {
      if (own > 0) residuals_.add(node, unit, -residuals_.weighted(node, unit) / own);
    }
  }
  widen_likelihoods();  // The last node may have moved for the first time.
  // A hub that moves many counts biases its units' size factors. What is left once its arcs are
  // fitted is the same in all counts, and is taken out.
  residuals_.centre(given.depth_weights);
  return out;
}

// Estimates the node's shift in each unit from itself and its descendants, by least squares.
void MeansModel::project(Node node, const Hyperparameters& given) {
  const Residuals::Projection found = residuals_.project(node, state_.descendants(), response_);
  information_ = found.information;
  local_information_ = found.local_information;
  shared_ = found.own;
  variance_.resize(nunits());
  estimate_shifts(state_.open_shifts().data(), given.sampling.data(), given.run_effect[node],
                  information_, nunits(), response_.data(), variance_.data());
  for (const Perturbation& entry : given.perturbations[node]) variance_[entry.unit] = INFINITY;
}

// Makes a node or a unit a candidate, with the prior that it has if its pair is not listed.
Candidate& MeansModel::admit(Node source, const Hyperparameters& given) {
  if (place_[source] >= 0) return candidates_[place_[source]];
  place_[source] = static_cast<std::ptrdiff_t>(candidates_.size());
  Candidate& candidate = candidates_.emplace_back();
  candidate.source = source;
  if (static_cast<std::size_t>(source) < nnodes()) {
    const Column& column = state_.without_open(source);
    candidate.prior = {-INFINITY, given.base_odds[source], given.slab.positive_share, {}};
    const bool possible = given.base_odds[source] > -INFINITY && !column.units.empty();
    candidate.column = possible ? &column : nullptr;
    candidate.loop_effect = state_.effect_on(source);
    candidate.proxy_odds = given.proxy_odds[source];
    candidate.background = background_;
    return candidate;
  }
  // One unit alone can depart from the equation in two ways: by an off-target hit, which is about
  // as strong as any guide's, or by an effect that is curved far more than the usual lack of fit.
  const std::size_t unit = source - nnodes();
  const double variance = squares_[unit] / (hit_scale_ * hit_scale_);
  const double outlier_odds = variance > 0 ? std::log(kOutliers * given.lack_of_fit) : -INFINITY;
  candidate.prior = {outlier_odds, given.off_target_odds[unit], 0.5, {0, variance}};
  // The guides of a target share its background, so hits by all of them count as one arc would.
  candidate.background = background_ * given.siblings[unit] * given.slab.size * given.slab.size;
  const bool possible = std::isfinite(variance_[unit] + given.off_target_odds[unit]);
  candidate.column = possible ? &unit_columns_[unit] : nullptr;
  return candidate;
}

// The first candidates: the listed pairs, and the parents that the node has now.
void MeansModel::list_candidates(Node node, const Hyperparameters& given) {
  for (const Candidate& candidate : candidates_) place_[candidate.source] = -1;
  candidates_.clear();
  for (std::size_t at = given.first_pair[node]; at < given.first_pair[node + 1]; ++at) {
    const ListedPair& pair = given.pairs[at];
    const double discount = pair.reverse < 0 ? 0.0 : given.pairs[pair.reverse].explained;
    Candidate& candidate = admit(pair.source, given);
    ArcPrior& prior = candidate.prior = pair.edge_odds;
    prior.given_odds -= discount;
    prior.slab_odds = log_sum(prior.slab_odds - discount, pair.base_odds);
    const bool possible = pair.source != node && prior.slab_odds > -INFINITY;
    candidate.column = possible ? &state_.without_open(pair.source) : nullptr;
    candidate.wanted = true;
  }
  squares_.assign(nunits(), 0.0);
  for (const Parent& parent : parents_[node]) {
    if (static_cast<std::size_t>(parent.source) >= nnodes()) continue;
    const Column* column = admit(parent.source, given).column;
    for (std::size_t at = 0; column && at < column->units.size(); ++at) {
      if (column->own[at]) continue;
      squares_[column->units[at]] += std::pow(parent.effect * column->values[at], 2);
    }
  }
  for (const Parent& parent : parents_[node]) {
    Candidate& candidate = admit(parent.source, given);
    candidate.chosen = candidate.column != nullptr;
    candidate.component = parent.component;
    candidate.slope.mean = parent.effect * state_.loop_gain();
  }
}

// Tests every other node and unit against the present fit, and admits those that it calls for.
void MeansModel::admit_promising(Node node, const Hyperparameters& given) {
  const std::vector<Node>& moved = state_.moved();
  screened_.resize(moved.size());
  for (std::size_t at = 0; at < moved.size(); ++at) {
    const Node source = moved[at];
    const double prior = given.base_odds[source];
    screened_[at] = {};
    if (place_[source] >= 0 || source == node || !(prior > -INFINITY)) continue;
    const auto apart = regression_.test_apart(state_.short_shifts(source));
    if (apart && state_.effect_on(source) == 0) {
      screened_[at] = *apart;
      if (apart->may_gain(ParentSearch::least_gain(prior))) admit(source, given);
      continue;
    }
    const Column& column = state_.without_open(source);
    if (column.units.empty()) continue;
    screened_[at] = regression_.test(column);
    if (search_.is_called_for(screened_[at], prior)) admit(source, given);
  }
  const double outlier_odds = std::log(kOutliers * given.lack_of_fit);
  marks_.resize(nunits());
  mark_units(regression_.unreached(), given.off_target_odds.data(), squares_.data(), marks_.data());
  const std::string_view marks(marks_.data(), marks_.size());
  for (auto unit = marks.find('\1'); unit < nunits(); unit = marks.find('\1', unit + 1)) {
    double prior = given.off_target_odds[unit];
    if (squares_[unit] > 0) prior = log_sum(outlier_odds, prior);
    const auto source = static_cast<Node>(nnodes() + unit);
    if (place_[source] >= 0 || !std::isfinite(variance_[unit] + given.off_target_odds[unit]))
      continue;
    if (search_.is_called_for(regression_.test(unit_columns_[unit]), prior)) admit(source, given);
  }
}

void MeansModel::regress(Node node, Hyperparameters& given, Sweep& out) {
  for (const Node unit : unread_.successors(node)) variance_[unit] = INFINITY;
  background_ = given.background[node];
  list_candidates(node, given);
  regression_.set_response(response_, variance_, given.lack_of_fit);
  search_.run(candidates_, given.slab, regression_, [&] { admit_promising(node, given); });
  record(node, given, out);
  score_variances(node, out);
  for (const Node unit : regression_.reached()) {
    const double bent = given.lack_of_fit * regression_.passed_on_squares(unit);
    if (bent > 0) shift_[unit] += bent * regression_.weight(unit) * regression_.residual(unit);
  }
}

// Gives each source that has moved a column of the likelihoods.
void MeansModel::widen_likelihoods() {
  const std::size_t nmoved = state_.moved().size();
  auto& [width, table] = likelihoods_;
  if (nmoved <= width) return;
  const std::size_t wider = std::min(nmoved + nmoved / 4, nnodes());
  std::vector<float> grown(nmeasured() * wider * 2);
  for (std::size_t row = 0; row < nmeasured(); ++row) {
    std::copy_n(table->data() + row * width * 2, width * 2, &grown[row * wider * 2]);
  }
  table = std::make_shared<std::vector<float>>(std::move(grown));
  width = wider;
}

void MeansModel::record_likelihoods(Node node, double gain, const Hyperparameters& given,
                                    Sweep& out) {
  widen_likelihoods();
  const std::vector<Node>& moved = state_.moved();
  const auto& [width, table] = likelihoods_;
  const double usual = given.slab.size * given.slab.size / kDetected;
  float* row = table->data() + node * width * 2;
  for (std::size_t at = 0; at < moved.size(); ++at) {
    const std::ptrdiff_t place = place_[moved[at]];
    const Likelihood& data = place < 0 ? screened_[at] : candidates_[place].data;
    const double information = data.information * gain * gain;
    out.exposure[moved[at]] += 1 - 1 / (1 + usual * information * usual * information);
    row[2 * at] = static_cast<float>(data.score * gain);
    row[2 * at + 1] = static_cast<float>(information);
  }
}

void MeansModel::record(Node node, Hyperparameters& given, Sweep& out) {
  double gain = 1;
  for (const Candidate& candidate : candidates_) {
    if (candidate.chosen) gain += candidate.slope.mean * candidate.loop_effect;
  }
  const double scale = std::abs(gain) > 1e-6 ? 1 / gain : 1.0;
  record_likelihoods(node, gain, given, out);
  parents_[node].clear();
  std::sort(candidates_.begin(), candidates_.end(),
            [](const Candidate& a, const Candidate& b) { return a.source < b.source; });
  std::ptrdiff_t place = 0;
  for (const Candidate& candidate : candidates_) {
    const Node source = candidate.source;
    place_[source] = place++;
    if (!candidate.column) continue;
    const Likelihood data{candidate.data.score * gain, candidate.data.information * gain * gain};
    const bool is_node = static_cast<std::size_t>(source) < nnodes();
    if (!candidate.weighed) continue;
    const double effect = candidate.slope.mean * scale;
    const double odds = is_node
                            ? candidate.log_odds()
                            : candidate.prior.slab_odds + candidate.slab_bayes -
                                  log_sum(0, candidate.prior.given_odds + candidate.given_bayes);
    const bool raised =
        (odds > kListedOdds && candidate.slab_bayes > 2) || candidate.passed_on_odds > 0;
    if (candidate.chosen || candidate.wanted || raised || (!is_node && odds > kListedOdds)) {
      out.pairs.push_back({source, node, candidate.chosen, odds, candidate.given_bayes,
                           candidate.slab_bayes, effect, candidate.slope.variance * scale * scale,
                           candidate.passed_on_odds, candidate.own_bayes, data});
    }
    if (!candidate.chosen) continue;
    parents_[node].push_back({source, candidate.component, effect});
    if (is_node) slopes_.emplace_back(source, candidate.slope.mean);
    add_column(shift_, candidate.slope.mean, *candidate.column);
  }
  for (std::size_t at = given.first_pair[node]; at < given.first_pair[node + 1]; ++at) {
    ListedPair& pair = given.pairs[at];
    const Candidate& candidate = candidates_[place_[pair.source]];
    if (!candidate.column) continue;
    const double alone = log_sum(0, pair.base_odds + candidate.slab_bayes);
    const double by_edge = log_sum(pair.edge_odds.given_odds + candidate.given_bayes,
                                   pair.edge_odds.slab_odds + candidate.slab_bayes);
    pair.explained = log_sum(alone, by_edge) - alone;
  }
}

void MeansModel::record_overlaps(std::size_t first, Sweep& out) const {
  for (std::size_t at = first; at < out.pairs.size(); ++at) {
    WeighedPair& pair = out.pairs[at];
    if (!pair.chosen || static_cast<std::size_t>(pair.source) >= nnodes()) continue;
    const std::vector<double>& total = state_.total_effects(pair.source);
    const double overlap = residuals_.overlap(state_.descendants(), total, state_.effects());
    pair.overlap = overlap / total[pair.source];
  }
}

// One step of restricted maximum likelihood for the run effect and the lack of fit.
void MeansModel::score_variances(Node node, Sweep& out) {
  const double run_slope = 1 / information_;
  Likelihood run_effect = variance_steps(regression_.unreached(), run_slope), lack_of_fit;
  for (const Node unit : regression_.reached()) {
    const double weight = regression_.weight(unit), free = 1 - regression_.leverage(unit);
    const auto add = [&](Likelihood& total, double slope) {
      const Likelihood step = variance_step(weight, regression_.residual(unit), free, slope);
      total = {total.score + step.score, total.information + step.information};
    };
    add(run_effect, run_slope);
    add(lack_of_fit, regression_.passed_on_squares(unit));
  }
  out.run_effect[node] = run_effect;
  out.lack_of_fit[node] = lack_of_fit;
}

// Sets the node's shift in the units that target it, and returns the log-odds that it is silent.
double MeansModel::perturb(Node node, Hyperparameters& given, double intercept) {
  std::vector<Perturbation>& entries = given.perturbations[node];
  std::vector<double>& offsets = offsets_[node];
  offsets.resize(entries.size());
  const bool measured = static_cast<std::size_t>(node) < nmeasured();
  const double shared = shared_, own = measured ? residuals_.own_precision(node) : 0.0;
  std::vector<Reading> readings;
  for (std::size_t at = 0; at < entries.size(); ++at) {
    const Node unit = entries[at].unit;
    const double weight = 1 / (given.sampling[unit] + given.run_effect[node]);
    const double score = (response_[unit] - intercept) * information_ + shared * offsets[at];
    const double level = !measured ? 0.0
                                   : residuals_.weighted(node, unit) + own * offsets[at] +
                                         shared * (state_.open_shifts()[unit] - intercept);
    readings.push_back(
        {weight * score, weight * level, weight * information_, weight * shared, weight * own});
  }
  const double silent_odds = fit_perturbations(entries, readings, given.silent_odds[node]);
  for (std::size_t at = 0; at < entries.size(); ++at) {
    const Perturbation& entry = entries[at];
    shift_[entry.unit] = entry.shift;
    if (measured) residuals_.add(node, entry.unit, offsets[at] - entry.offset);
    offsets[at] = entry.offset;
  }
  return silent_odds;
}

}  // namespace knockdag
