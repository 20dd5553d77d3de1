#include "bindings/convert.hpp"

namespace knockdag::bindings {

void bind_changes(py::module_&) {}

}  // namespace knockdag::bindings
