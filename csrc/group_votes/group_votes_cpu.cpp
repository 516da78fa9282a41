// Threads take runs of centres. Bound by writing the groups.
#include "common/simd.h"
#include "common/threads.h"
#include "common/value_checks.h"
#include "group_votes/group_votes.h"

namespace toothops {

template <class T>
template <Isa>
void GroupVotes<T>::cpu() const {
  const int64_t width = 3 + channels;
  parallel_ranges(batch * center_count, k * width, [&](int64_t begin, int64_t end) {
    for (int64_t row = begin; row < end; ++row) {
      const int64_t first_vote = row / center_count * vote_count;
      for (int64_t slot = row * k; slot < (row + 1) * k; ++slot) {
        T* to = values + slot * width;
        if (!is_present("group_votes: index", index[slot], vote_count)) {
          std::fill_n(to, width, T());
          continue;
        }
        const int64_t vote = first_vote + index[slot];
        for (int axis = 0; axis < 3; ++axis) to[axis] = votes[3 * vote + axis] - centers[3 * row + axis];
        for (int64_t c = 0; c < channels; c += kLanes<T>) {
          store(to + 3 + c, load(features + vote * channels + c, channels - c), channels - c);
        }
      }
    }
  });
}

TOOTHOPS_INSTANTIATE_CPU(GroupVotes);

}  // namespace toothops
