#include "search/scatter.hpp"

#include <cmath>
#include <numeric>

#include "search/vectors.hpp"
#include "support/dispatch.hpp"

namespace knockdag {
namespace {

template <class T>
inline void centre_row(const double* __restrict row, const double* __restrict centre,
                       const double* __restrict scales, std::size_t size, T* __restrict out) {
  for (std::size_t at = 0; at < size; ++at) {
    const double step = (row[at] - centre[at]) * scales[at];
    out[at] = static_cast<T>(step == step ? step : 0.0);
  }
}

KNOCKDAG_VECTORISED void centre(const double* row, const double* mean, const double* scales,
                                std::size_t size, double* out) {
  centre_row(row, mean, scales, size, out);
}

KNOCKDAG_VECTORISED void centre(const double* row, const double* mean, const double* scales,
                                std::size_t size, float* out) {
  centre_row(row, mean, scales, size, out);
}

template <class T>
void centre_all(const GroupedRows& rows, T* out, const Context& context) {
  const std::size_t size = rows.ncolumns;
  context.parallel_for(rows.groups.size(), 1 + (1 << 19) / (size + 1), [&](int, std::size_t row) {
    centre(rows.values + row * size, rows.centres + rows.groups[row] * size, rows.scales, size,
           out + row * size);
  });
}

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

void centre_rows(const GroupedRows& rows, double* out, const Context& context) {
  centre_all(rows, out, context);
}

void centre_rows(const GroupedRows& rows, float* out, const Context& context) {
  centre_all(rows, out, context);
}

BlockScatter block_scatter(const GroupedRows& rows, const Digraph& groups_of, const Blocks& blocks,
                           bool complete, const Context& context) {
  std::vector<Node> numbers(rows.groups.size());
  std::iota(numbers.begin(), numbers.end(), 0);
  const Digraph rows_of(static_cast<Node>(rows.ngroups), rows.groups, numbers);
  BlockScatter out{std::vector<double>(blocks.size()), std::vector<double>(blocks.nnodes())};
  std::vector<std::vector<double>> buffers(context.threads());
  context.parallel_for(blocks.nnodes(), 16, [&](int worker, std::size_t index) {
    const Node node = static_cast<Node>(index);
    const std::size_t side = blocks.side(node);
    double* block = &out.blocks[blocks.start(node)];
    auto& columns = buffers[worker];
    columns.resize(side * kBatch);
    std::size_t filled = 0;
    for (const Node group : groups_of.successors(node)) {
      const double* centre = rows.centres + group * rows.ncolumns;
      for (const Node number : rows_of.successors(group)) {
        const double* row = rows.values + number * rows.ncolumns;
        bool whole = true;
        for (std::size_t place = 0; place < side; ++place) {
          const std::size_t at = blocks.member(node, place);
          const double step = at < rows.ncolumns ? (row[at] - centre[at]) * rows.scales[at] : 0.0;
          whole &= !std::isnan(step);
          columns[place * kBatch + filled] = std::isnan(step) ? 0.0 : step;
        }
        if (complete && !whole) continue;
        ++out.nrows[node];
        if (++filled < kBatch) continue;
        add_products(columns.data(), side, filled, block);
        filled = 0;
      }
    }
    if (filled) add_products(columns.data(), side, filled, block);
  });
  return out;
}

}  // namespace knockdag
