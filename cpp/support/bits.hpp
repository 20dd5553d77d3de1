// What C++20 calls bit_cast.
#pragma once

#include <cstring>

namespace knockdag {

template <class To, class From>
inline To bits_as(From from) {
  To to;
  std::memcpy(&to, &from, sizeof to);
  return to;
}

}  // namespace knockdag
