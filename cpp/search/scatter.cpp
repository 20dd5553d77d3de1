#include "search/scatter.hpp"

#include <numeric>

#include "search/vectors.hpp"

namespace knockdag {
namespace {

constexpr std::size_t kBatch = 128;

// Adds the products of `side` columns, each of kBatch places of which `filled` are in use.
void add_products(const double* columns, std::size_t side, std::size_t filled, double* block) {
  for (std::size_t a = 0; a < side; ++a) {
    for (std::size_t b = 0; b <= a; ++b) {
      block[a * side + b] += dot(columns + a * kBatch, columns + b * kBatch, filled);
      block[b * side + a] = block[a * side + b];
    }
  }
}

}  // namespace

template <class T>
std::vector<double> block_scatter(const T* values, const std::vector<Node>& groups, Node ngroups,
                                  const Digraph& groups_of, const Blocks& blocks,
                                  const Context& context) {
  std::vector<Node> numbers(groups.size());
  std::iota(numbers.begin(), numbers.end(), 0);
  const Digraph rows_of(ngroups, groups, numbers);
  const std::size_t nnodes = blocks.nnodes();
  std::vector<double> out(blocks.size());
  std::vector<std::vector<double>> buffers(context.threads());
  context.parallel_for(nnodes, 16, [&](int worker, std::size_t index) {
    const Node node = static_cast<Node>(index);
    const std::size_t side = blocks.side(node);
    double* block = &out[blocks.start(node)];
    auto& columns = buffers[worker];
    columns.resize(side * kBatch);
    std::size_t filled = 0;
    for (const Node group : groups_of.successors(node)) {
      for (const Node number : rows_of.successors(group)) {
        for (std::size_t place = 0; place < side; ++place) {
          columns[place * kBatch + filled] = values[number * nnodes + blocks.member(node, place)];
        }
        if (++filled < kBatch) continue;
        add_products(columns.data(), side, filled, block);
        filled = 0;
      }
    }
    if (filled) add_products(columns.data(), side, filled, block);
  });
  return out;
}

template std::vector<double> block_scatter(const float*, const std::vector<Node>&, Node,
                                           const Digraph&, const Blocks&, const Context&);
template std::vector<double> block_scatter(const double*, const std::vector<Node>&, Node,
                                           const Digraph&, const Blocks&, const Context&);

}  // namespace knockdag
