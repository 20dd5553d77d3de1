// Stepwise regression on a scatter matrix.
#pragma once

#include <cstddef>
#include <vector>

#include "search/loss.hpp"

namespace knockdag {

// Holds a partial Cholesky factor. It is reused from one regression to the next.
class Stepwise {
 public:
  // The regressors' products, in rows that lie `stride` apart, and their diagonal.
  struct Scatter {
    const double *first, *diagonal;
    std::size_t size, stride;
  };

  // `response` has the response's product with each regressor, and `total` that with itself.
  void start(const Scatter& scatter, const double* response, double total);

  // Adds the best allowed regressor for as long as it is worth `penalty`. Of equals, the first
  // wins.
  void extend(const std::vector<int>& allowed, const Loss& loss, double penalty, std::size_t most);
  void add(int at);               // A collinear regressor is passed over.
  void remove(std::size_t term);  // By its place in `chosen`.

  // Fills `coefficients` and `importance`: the rise in the RSS if each regressor were dropped.
  void solve();

  // Whether one more regressor would lower the RSS by more than this.
  bool gains(int at, double least) const {
    return shared_[at] * shared_[at] > least * left_[at] && is_free(at);
  }

  const std::vector<int>& chosen() const { return chosen_; }
  double rss() const { return rss_; }

  std::vector<double> coefficients, importance;

 private:
  bool is_free(int at) const;

  Scatter scatter_{};
  std::vector<double> left_, shared_, factor_, projections_, inverse_;
  std::vector<int> chosen_;
  double rss_ = 0;
};

}  // namespace knockdag
