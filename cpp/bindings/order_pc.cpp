#include "bindings/convert.hpp"

namespace knockdag::bindings {

void bind_order_pc(py::module_&) {}

}  // namespace knockdag::bindings
