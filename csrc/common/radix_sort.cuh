// A stable radix sort on the device. It never waits for the host, and its result does not depend on timing.
#pragma once

#include <cstdint>

#include "common/kernel.h"

namespace toothops {

template <class Key>
struct SortedKeys {
  const Key* keys;        // (segments, length), ascending in each segment
  const uint32_t* order;  // (segments, length): the place in its segment that each key came from
};

// Sorts each row of `keys`, (segments, length), by its lowest `bits` bits; any higher bits must be zero.
// `keys` serves as working memory and is overwritten. Key is uint32_t or uint64_t, and length is below 2^32.
template <class Key>
SortedKeys<Key> radix_sort(Key* keys, int64_t segments, int64_t length, int bits, const CudaContext& context);

}  // namespace toothops
