#include "bindings/convert.hpp"

namespace knockdag::bindings {

void bind_sampler(py::module_&) {}

}  // namespace knockdag::bindings
