#include "bindings/convert.hpp"

namespace knockdag::bindings {

void bind_refine(py::module_&) {}

}  // namespace knockdag::bindings
