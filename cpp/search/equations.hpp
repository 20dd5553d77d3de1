// Fits each node's equation to the evidence within regimes and between them.
#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include "search/blocks.hpp"
#include "search/loss.hpp"
#include "support/parallel.hpp"

namespace knockdag {

// Tables are nodes x regimes. Those about responses have a row for each node of `blocks`.
struct Evidence {
  Blocks blocks;
  const double* within;  // Blocks of the scatter within the regimes that leave the node alone.
  std::vector<Loss> losses;
  std::size_t nregimes;
  const double* shifts;       // How far each regime's mean lies from the control's.
  const double* signals;      // The part of each shift that is taken to be more than noise.
  const double* weights;      // Of a response's mean, in rows; 0 where the regime targets it.
  const bool* between_only;   // For each candidate: its rows say nothing about its effect.
  const double* ridges;       // For each candidate: the prior precision of its bias, in rows.
  const double* prices;       // kRoles for each candidate.
  const std::uint8_t* roles;  // For each candidate: where the search starts.
  bool thorough;  // Whether to challenge each cause, which pays only if some links are false.
};

// The columns of Equations::estimates.
enum Estimate { kEffect, kEffectVariance, kBias, kInformation, kEstimates };

struct Equations {
  std::vector<std::uint8_t> roles;
  std::vector<double> contrasts;  // kRoles for each candidate: minus twice a log-likelihood.
  std::vector<double> estimates;  // kEstimates for each candidate.
  std::vector<double> noise;      // The variance of each node's residual.
  std::vector<double> residuals;  // Of the means, as nodes x regimes.
  std::vector<double> leverages;
};

Equations fit_equations(const Evidence& evidence, const Context& context);

}  // namespace knockdag
