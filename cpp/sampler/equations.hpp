// The equations of a linear Gaussian model: its rows and its exact means under interventions.
#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include "support/parallel.hpp"

namespace knockdag::sampler {

// node = gain * (weighted sum of its parents) + intercept + sd * (standard normal noise)
struct Mechanism {
  double gain, intercept, sd;
};

// A mechanism that takes the place of a node's own.
struct Intervention {
  std::int32_t node;
  Mechanism mechanism;
};

// The value that a node is set to in each row, or NaN in the rows where it is left alone.
struct Column {
  std::int32_t node;
  const double* values;
};

// Many regimes: regime r holds the interventions from first[r] up to first[r + 1].
struct Regimes {
  std::vector<std::size_t> first;
  std::vector<Intervention> interventions;
};

class Equations {
 public:
  struct Term {
    std::int32_t parent;
    double weight;
  };

  // Node j has the terms from first_term[j] up to first_term[j + 1]. `order` puts parents first.
  Equations(std::vector<std::size_t> first_term, std::vector<Term> terms,
            std::vector<Mechanism> mechanisms, std::vector<std::int32_t> order);

  std::size_t size() const { return order_.size(); }

  // Each fills a row-major matrix with one column a node, and is false if it may not be finite.
  bool sample(const std::vector<Intervention>& interventions, std::vector<Column> given,
              std::uint64_t seed, std::size_t rows, double* out, const Context& context) const;
  bool means(const Regimes& regimes, double* out, const Context& context) const;

 private:
  struct MeanWorkspace;

  double mean_of(std::int32_t node, const Mechanism& mechanism, const double* means) const;
  void update_means(MeanWorkspace& workspace, double* means) const;

  std::vector<std::size_t> first_term_;
  std::vector<Term> terms_;
  std::vector<Mechanism> mechanisms_;
  std::vector<std::int32_t> order_, rank_;
  std::vector<std::vector<std::int32_t>> child_ranks_;
  std::vector<double> resting_means_;
};

}  // namespace knockdag::sampler
