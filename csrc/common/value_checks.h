// How the CPU kernels refuse bad values inside a tensor. Python sees a ValueError.
#pragma once

#include <stdexcept>
#include <string>

#include "common/kernel.h"

namespace toothops {

[[noreturn]] __attribute__((noinline, cold)) inline void refuse(const char* what, int64_t least, int64_t most,
                                                                int64_t value) {
  throw std::invalid_argument(std::string(what) + " must be from " + std::to_string(least) + " to " +
                              std::to_string(most) + ", got " + std::to_string(value));
}

inline int64_t checked_length(const char* what, const int64_t* lengths, int64_t cloud, int64_t size) {
  if (!lengths) return size;
  if (lengths[cloud] < 0 || lengths[cloud] > size) refuse(what, 0, size, lengths[cloud]);
  return lengths[cloud];
}

// Whether `index` names a row, as opposed to padding.
inline bool is_present(const char* what, int64_t index, int64_t size) {
  if (static_cast<uint64_t>(index) < static_cast<uint64_t>(size)) return true;
  if (index != kPadding) refuse(what, kPadding, size - 1, index);
  return false;
}

}  // namespace toothops
