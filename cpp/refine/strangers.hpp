// Responses that step 1 did not accept as links.
#pragma once

#include <vector>

#include "refine/ancestry.hpp"
#include "refine/verdict.hpp"

namespace knockdag::refine {

// Appends a verdict on each node that responded to a source, or could not be told, without being
// its known descendant.
void judge_strangers(const Contrasts& contrasts, const Ancestry& ancestry, const Levels& levels,
                     std::vector<Verdict>& verdicts, const Context& context);

}  // namespace knockdag::refine
