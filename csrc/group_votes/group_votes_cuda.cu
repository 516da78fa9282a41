#include "common/row_teams.cuh"
#include "group_votes/group_votes.h"

namespace toothops {
namespace {

// A team owns a slot and writes its offset and features as one run. Rows of 3 + C values are seldom aligned, so
// threads move single values. Bound by writing the output.
template <class T>
__global__ void __launch_bounds__(kRowTeamThreads) group_votes(GroupVotes<T> op) {
  const int64_t width = 3 + op.channels;
  for (int64_t slot = first_team_row(); slot < op.batch * op.center_count * op.k; slot += team_row_step()) {
    const int point = checked_point(op.index[slot], op.vote_count);
    const int64_t center = slot / op.k, vote = center / op.center_count * op.vote_count + point;
#pragma unroll 4
    for (int64_t column = threadIdx.x; column < width; column += blockDim.x) {
      T value = 0;
      if (point != kPadding) {
        value = __ldg(column < 3 ? op.votes + vote * 3 + column : op.features + vote * op.channels + (column - 3));
        if (column < 3) value -= __ldg(op.centers + center * 3 + column);
      }
      op.values[slot * width + column] = value;
    }
  }
}

}  // namespace

template <class T>
void GroupVotes<T>::cuda(const CudaContext& context) const {
  launch_row_teams(group_votes<T>, batch * center_count * k, 3 + channels, context, *this);
}

TOOTHOPS_INSTANTIATE_CUDA(GroupVotes);

}  // namespace toothops
