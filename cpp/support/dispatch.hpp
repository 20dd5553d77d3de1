// Run-time choice of vector instructions, so that one wheel serves every processor.
#pragma once

#include <cstddef>  // Defines __GLIBC__, whose loader makes the choice.

// Marks a hot loop to be compiled twice, with and without AVX2. The function must not throw.
#if defined(__x86_64__) && defined(__GLIBC__) && defined(__GNUC__) && !defined(__clang__) && \
    !defined(__SANITIZE_THREAD__)
#define KNOCKDAG_VECTORISED __attribute__((target_clones("avx2", "default")))
#else
#define KNOCKDAG_VECTORISED
#endif
