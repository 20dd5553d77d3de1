#include "bindings/convert.hpp"

namespace knockdag::bindings {

void bind_search(py::module_&) {}

}  // namespace knockdag::bindings
