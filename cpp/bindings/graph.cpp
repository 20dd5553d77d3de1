#include "bindings/convert.hpp"

namespace knockdag::bindings {

void bind_graph(py::module_&) {}

}  // namespace knockdag::bindings
