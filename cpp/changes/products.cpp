#include "changes/products.hpp"

#include <algorithm>
#include <cmath>

#include "support/dispatch.hpp"

namespace knockdag::changes {
namespace {

// The size of the correlation between two columns of signs.
inline double agreement(const Word* first, const Word* second, std::size_t words) {
  std::int64_t differing = 0;
  for (std::size_t word = 0; word < words; ++word) {
    differing += count_bits(first[word] ^ second[word]);
  }
  const auto rows = static_cast<std::int64_t>(words * kWordBits);
  return static_cast<double>(std::abs(rows - 2 * differing)) /
         static_cast<double>(std::max<std::int64_t>(rows, 1));
}

// The factor from `first` on that raises `best` most when it joins `product`, or else -1.
KNOCKDAG_VECTORISED std::int64_t best_last_factor(const BitColumns& columns, const Word* product,
                                                  std::size_t first, double& best) {
  const std::size_t split = columns.evidence;
  std::int64_t found = -1;
  for (std::size_t at = first; at < columns.nfactors; ++at) {
    const Word* factor = columns.factors + at * columns.words;
    double score = agreement(product, factor, split);
    if (score <= best) continue;
    score -= agreement(product + split, factor + split, columns.words - split);
    if (score <= best) continue;
    best = score;
    found = static_cast<std::int64_t>(at);
  }
  return found;
}

}  // namespace

std::vector<std::vector<std::int64_t>> strongest_products(const BitColumns& columns,
                                                          std::size_t most_order,
                                                          const Context& context) {
  const std::size_t words = columns.words;
  std::vector<std::vector<std::int64_t>> strongest(most_order);
  std::vector<double> best(most_order);
  // Depth first through the rising lists of factors. Row d is the target times the first d chosen.
  std::vector<Word> products(most_order * words);
  std::copy_n(columns.target, words, products.begin());
  std::vector<std::int64_t> chosen;
  for (std::size_t next = 0, visits = 0;; ++next) {
    if (++visits % 1024 == 0) context.poll();
    const std::size_t depth = chosen.size();
    const auto last = best_last_factor(columns, &products[depth * words], next, best[depth]);
    if (last >= 0) {
      strongest[depth] = chosen;
      strongest[depth].push_back(last);
    }
    while (chosen.size() + 1 >= most_order || next + 1 >= columns.nfactors) {
      if (chosen.empty()) return strongest;
      next = static_cast<std::size_t>(chosen.back()) + 1;
      chosen.pop_back();
    }
    Word* above = &products[chosen.size() * words];
    const Word* factor = columns.factors + next * words;
    for (std::size_t word = 0; word < words; ++word) {
      above[words + word] = above[word] ^ factor[word];
    }
    chosen.push_back(static_cast<std::int64_t>(next));
  }
}

}  // namespace knockdag::changes
