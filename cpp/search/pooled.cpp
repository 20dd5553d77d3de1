#include "search/pooled.hpp"

#include "search/stepwise.hpp"

namespace knockdag {

std::vector<Proposal> propose_parents(const double* scatter, std::size_t nnodes, const Loss& loss,
                                      const std::vector<Node>& rank, double penalty,
                                      std::size_t most, const Context& context) {
  std::vector<double> diagonal(nnodes);
  for (std::size_t at = 0; at < nnodes; ++at) diagonal[at] = scatter[at * (nnodes + 1)];
  std::vector<Stepwise> fits(context.threads());
  std::vector<Proposal> proposed(nnodes);
  context.parallel_for(nnodes, 1 + 20000 / (1 + nnodes), [&](int worker, std::size_t node) {
    const double* own = scatter + node * nnodes;
    const auto is_allowed = [&](std::size_t at) {
      return rank.empty() ? at != node : rank[at] < rank[node];
    };
    std::vector<int> allowed(nnodes + 1);
    std::size_t count = 0;
    for (std::size_t at = 0; at < nnodes; ++at) {
      allowed[count] = static_cast<int>(at);
      count += is_allowed(at);
    }
    allowed.resize(count);
    Stepwise& fit = fits[worker];
    fit.start({scatter, diagonal.data(), nnodes, nnodes}, own, diagonal[node]);
    fit.extend(allowed, loss, penalty, most);
    fit.solve();
    proposed[node] = {{fit.chosen().begin(), fit.chosen().end()}, fit.coefficients};
  });
  return proposed;
}

}  // namespace knockdag
