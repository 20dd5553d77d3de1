// What every binding needs: arrays in and out, argument checks, and a call without the GIL.
#pragma once

#include <pybind11/numpy.h>
#include <pybind11/pybind11.h>

#include <memory>
#include <stdexcept>
#include <utility>
#include <vector>

#include "support/parallel.hpp"

namespace knockdag::bindings {

namespace py = pybind11;

constexpr int kAligned = 0x0100;  // NPY_ARRAY_ALIGNED, for which pybind11 has no public name.

// A contiguous, aligned array of T; pybind11 converts or copies any other. One that arrives from
// another process can start at any byte.
template <class T>
using Array = py::array_t<T, py::array::c_style | py::array::forcecast | kAligned>;

inline void require(bool condition, const char* message) {
  if (!condition) throw std::invalid_argument(message);
}

template <class T>
std::vector<T> to_vector(const Array<T>& array) {
  return std::vector<T>(array.data(), array.data() + array.size());
}

// Copies indices, each of which must lie in [0, limit).
template <class T>
std::vector<T> to_indices(const Array<T>& array, py::ssize_t limit) {
  auto indices = to_vector(array);
  for (const T index : indices) require(index >= 0 && index < limit, "an index is out of range");
  return indices;
}

// Hands a vector to numpy without copying it.
template <class T>
py::array_t<T> to_array(std::vector<T>&& values) {
  auto owned = std::make_unique<std::vector<T>>(std::move(values));
  const py::capsule owner(owned.get(), [](void* p) { delete static_cast<std::vector<T>*>(p); });
  const auto* vector = owned.release();
  return py::array_t<T>(static_cast<py::ssize_t>(vector->size()), vector->data(), owner);
}

// Runs work(context) with the GIL released; Ctrl-C ends it with KeyboardInterrupt.
template <class Work>
auto without_gil(int threads, Work&& work) {
  require(threads >= 1 && threads <= 1024, "threads must be between 1 and 1024");
  const Context context(threads, [] {
    const py::gil_scoped_acquire gil;
    if (PyErr_CheckSignals() != 0) throw py::error_already_set();
  });
  const py::gil_scoped_release released;
  return work(context);
}

}  // namespace knockdag::bindings
