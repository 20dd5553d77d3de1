#include "mechanisms/network.hpp"

#include <algorithm>
#include <array>
#include <cmath>

#include "support/dispatch.hpp"

namespace knockdag {
namespace {

constexpr std::size_t kBatch = 128, kLanes = 8, kParts = kUnits / kLanes;
using Units = std::array<float, kUnits>;
using Column = std::array<float, kBatch>;

struct alignas(32) Pass {
  std::array<float, kBatch * kUnits> level, slope;
  Column centre, precision;
};

constexpr Units least_slopes() {
  Units slopes{};
  for (std::size_t unit = 0; unit < kLinearUnits; ++unit) slopes[unit] = 1;
  return slopes;
}
constexpr Units kLeastSlope = least_slopes();

// Sets each row's levels to those at `from`, whose rows are `stride` apart, plus kCount inputs.
// With so few, their weights stay in registers.
template <std::size_t kCount>
inline void add_inputs(const float* __restrict x, const float* __restrict weights,
                       const float* from, std::size_t stride, Pass& pass) {
  for (std::size_t row = 0; row < kBatch; ++row) {
#pragma GCC unroll 1
    for (std::size_t lane = 0; lane < kLanes; ++lane) {
      for (std::size_t part = 0; part < kParts; ++part) {
        const std::size_t u = part * kLanes + lane;
        float sum = from[row * stride + u];
        for (std::size_t k = 0; k < kCount; ++k)
          sum += x[k * kBatch + row] * weights[k * kUnits + u];
        pass.level[row * kUnits + u] = sum;
      }
    }
  }
}

// `x` holds kBatch values of each input in turn. The rectifier is a parabola between 0 and 1.
KNOCKDAG_VECTORISED void forward(const float* __restrict x, std::size_t ninputs,
                                 const float* __restrict weights, Pass& __restrict pass) {
  const float* bias = weights + ninputs * kUnits;
  const float *to_centre = bias + kUnits, *to_precision = bias + 2 * kUnits;
  std::size_t done = ninputs % 3;
  if (done == 0) add_inputs<0>(x, weights, bias, 0, pass);
  if (done == 1) add_inputs<1>(x, weights, bias, 0, pass);
  if (done == 2) add_inputs<2>(x, weights, bias, 0, pass);
  for (; done < ninputs; done += 3) {
    add_inputs<3>(x + done * kBatch, weights + done * kUnits, pass.level.data(), kUnits, pass);
  }
  float centres[kBatch][kLanes], precisions[kBatch][kLanes];
  for (std::size_t row = 0; row < kBatch; ++row) {
#pragma GCC unroll 1
    for (std::size_t lane = 0; lane < kLanes; ++lane) {
      float centre = 0, precision = 0;
#pragma GCC unroll 4
      for (std::size_t part = 0; part < kParts; ++part) {
        const std::size_t u = part * kLanes + lane;
        const float sum = pass.level[row * kUnits + u];
        const float above = sum > kLeastSlope[u] ? sum : kLeastSlope[u];
        const float slope = above < 1 ? above : 1;
        const float level = slope * (sum - 0.5F * slope);
        pass.slope[row * kUnits + u] = slope;
        pass.level[row * kUnits + u] = level;
        centre += level * to_centre[u];
        precision += level * to_precision[u];
      }
      centres[row][lane] = centre;
      precisions[row][lane] = precision;
    }
  }
  const auto total = [](const float* v) {
    return ((v[0] + v[1]) + (v[2] + v[3])) + ((v[4] + v[5]) + (v[6] + v[7]));
  };
  for (std::size_t row = 0; row < kBatch; ++row) {
    pass.centre[row] = total(centres[row]) + bias[3 * kUnits];
    // (1 + t / 64)^64 stands for exp(t): it vectorises, and is the same on every machine.
    const float t = total(precisions[row]) + bias[3 * kUnits + 1];
    const float above = t > -4 ? t : -4;
    float power = 1 + (above < 9 ? above : 9) / 64;
    for (int doubling = 0; doubling < 6; ++doubling) power *= power;
    pass.precision[row] = power;
  }
}

// The gradient of the batch's mean loss. Overwrites the slopes.
KNOCKDAG_VECTORISED void backward(const float* __restrict x, std::size_t ninputs,
                                  const float* __restrict weights, float tails,
                                  Pass& __restrict pass, float* __restrict gradient) {
  const float* response = x + ninputs * kBatch;
  const float *to_centre = weights + (ninputs + 1) * kUnits, *to_precision = to_centre + kUnits;
  Column by_centre, by_precision;
  for (std::size_t row = 0; row < kBatch; ++row) {
    const float error = (pass.centre[row] - response[row]) * pass.precision[row];
    const float pull = (tails + 1) * error / (tails + error * error);
    by_centre[row] = pull * pass.precision[row] / kBatch;
    by_precision[row] = (pull * error - 1) / kBatch;
  }
  float* other = gradient + ninputs * kUnits;
  std::fill_n(other, kOtherLines * kUnits, 0.0F);
  float centre_bias = 0, precision_bias = 0;
  for (std::size_t row = 0; row < kBatch; ++row) {
    const float a = by_centre[row], b = by_precision[row];
    centre_bias += a;
    precision_bias += b;
#pragma GCC unroll 1
    for (std::size_t u = 0; u < kUnits; ++u) {
      pass.slope[row * kUnits + u] *= a * to_centre[u] + b * to_precision[u];
      other[u] += pass.slope[row * kUnits + u];
      other[kUnits + u] += a * pass.level[row * kUnits + u];
      other[2 * kUnits + u] += b * pass.level[row * kUnits + u];
    }
  }
  other[3 * kUnits] = centre_bias;
  other[3 * kUnits + 1] = precision_bias;
  for (std::size_t input = 0; input < ninputs; ++input) {
    Units sum{};
    for (std::size_t row = 0; row < kBatch; row += 2) {
      const float a = x[input * kBatch + row], b = x[input * kBatch + row + 1];
#pragma GCC unroll 1
      for (std::size_t u = 0; u < kUnits; ++u) {
        sum[u] += a * pass.slope[row * kUnits + u] + b * pass.slope[(row + 1) * kUnits + u];
      }
    }
    std::copy(sum.begin(), sum.end(), gradient + input * kUnits);
  }
}

}  // namespace

void train_network(Features inputs, const float* response, const std::vector<int>& rows,
                   const Training& training, float* weights, const Context& context) {
  const std::size_t ninputs = inputs.nlines, size = (ninputs + kOtherLines) * kUnits;
  const std::size_t stride = (ninputs + 1) * kBatch;
  const std::size_t nbatches =
      std::min<std::size_t>((rows.size() + kBatch - 1) / kBatch, training.steps);
  if (nbatches == 0) return;
  std::vector<float> batches(nbatches * stride);
  for (std::size_t line = 0; line <= ninputs; ++line) {
    const float* values = line < ninputs ? inputs[line] : response;
    for (std::size_t at = 0, row = 0; at < nbatches * kBatch; ++at) {
      batches[at / kBatch * stride + line * kBatch + at % kBatch] = values[rows[row]];
      if (++row == rows.size()) row = 0;
    }
  }
  std::vector<float> gradient(size);
  const std::size_t outer = (ninputs + 1) * kUnits;
  Soap hidden(ninputs + 1), output(kOtherLines - 1);
  Pass pass;
  for (int step = 0; step < training.steps; ++step) {
    if (step % 256 == 0) context.poll();
    const float* x = batches.data() + step % nbatches * stride;
    forward(x, ninputs, weights, pass);
    backward(x, ninputs, weights, training.tails, pass, gradient.data());
    for (std::size_t at = 0; at < size - kUnits; ++at) gradient[at] += training.decay * weights[at];
    const float left = 1 - static_cast<float>(step) / static_cast<float>(training.steps);
    hidden.step(gradient.data(), training.rate * left, weights);
    output.step(gradient.data() + outer, training.rate * left, weights + outer);
  }
}

void run_network(Features inputs, const float* weights, float* centre, float* precision,
                 const Context& context) {
  std::vector<float> x(inputs.nlines * kBatch);
  Pass pass;
  for (std::size_t first = 0; first < inputs.nrows; first += kBatch) {
    if (first % (256 * kBatch) == 0) context.poll();
    const std::size_t count = std::min(kBatch, inputs.nrows - first);
    for (std::size_t line = 0; line < inputs.nlines; ++line) {
      std::copy_n(inputs[line] + first, count, x.data() + line * kBatch);
    }
    forward(x.data(), inputs.nlines, weights, pass);
    std::copy_n(pass.centre.begin(), count, centre + first);
    std::copy_n(pass.precision.begin(), count, precision + first);
  }
}

}  // namespace knockdag
