// Two tests of a difference in means. docs/methods/changes.md derives the default one.
#pragma once

#include "changes/contrast.hpp"

namespace knockdag::changes {

// Groups with fewer rows than this may borrow a variance, as if to reach this size.
constexpr double kAmpleRows = 21;

// What the whole screen says of one node's noise.
struct NoisePrior {
  double variance = 0;
  double single_df = 0;  // Its worth to a single row, which has no variance of its own.
  double shared_df = 0;  // Its worth to a group of a few rows.
};

struct Verdict {
  double standard_error, z;  // NaN if the data cannot tell.
};

// Keeps its level under unequal variances, skew, ties and few rows.
Verdict test_means(const Contrast& contrast, const NoisePrior& prior);

Verdict test_student(const Contrast& contrast);

}  // namespace knockdag::changes
