// Small symmetric matrices, as the partial correlations of Order-PC need them.
#pragma once

#include <cstddef>
#include <vector>

#include "graph/digraph.hpp"

namespace knockdag::order_pc {

// A variable with less of its variance left than this is a linear function of the others.
constexpr double kLeastVariance = 1e-12;

// A full correlation matrix that someone else owns.
struct Correlations {
  const double* values;
  std::size_t nnodes;

  const double* row(Node node) const { return values + static_cast<std::size_t>(node) * nnodes; }
};

// The lower triangle, row after row, so that the first rows are a matrix in their own right.
class Triangle {
 public:
  double* row(std::size_t index) { return values_.data() + index * (index + 1) / 2; }
  const double* row(std::size_t index) const { return values_.data() + index * (index + 1) / 2; }
  double at(std::size_t i, std::size_t j) const { return i >= j ? row(i)[j] : row(j)[i]; }

  // Takes the entries entry(i, j), for j <= i < size.
  template <class Entry>
  void fill(std::size_t size, Entry&& entry) {
    make_room(size);
    for (std::size_t i = 0; i < size; ++i) {
      for (std::size_t j = 0; j <= i; ++j) row(i)[j] = entry(i, j);
    }
  }

  void copy(const Triangle& from, std::size_t size);

  // Becomes the Schur complement of row `last` in the rows before it; `from` may be this matrix.
  // For a covariance that conditions on the variable, and for its inverse that leaves it out.
  void eliminate(const Triangle& from, std::size_t last);

  // Inverts a correlation matrix. Returns false, with the matrix spoilt, if the other variables
  // leave one of them less than `least_variance`.
  bool invert(std::size_t size, double least_variance);

 private:
  void make_room(std::size_t size) {
    if (values_.size() < size * (size + 1) / 2) values_.resize(size * (size + 1) / 2);
  }

  std::vector<double> values_;
};

// Regresses the target on the nodes. Writes each node's standardised slope and its partial
// correlation with the target given the other nodes; NaN if the variables are collinear.
void regress(Correlations correlations, Node target, NodeRange nodes, Triangle& scratch,
             double* slopes, double* partials);

}  // namespace knockdag::order_pc
