// Threads take runs of slots. Bound by memory: one row read and one written for each slot.
#include "common/cloud_sums.h"
#include "common/value_checks.h"
#include "gather/gather.h"

namespace toothops {
namespace {

// Short rows are copied in a loop of fixed-size moves, since a call to memcpy costs more than they do.
template <int kPiece>
void copy_rows(const GatherRows& op, int64_t begin, int64_t end) {
  const int64_t bytes = op.row_bytes;
  static constexpr char kZeros[kPiece] = {};
  for (int64_t slot = begin; slot < end;) {
    const int64_t cloud = slot / op.slots, stop = std::min(end, (cloud + 1) * op.slots), size = op.point_count;
    const char* values = op.values + cloud * size * bytes;
    const int64_t* index = op.index;
    for (char* to = op.out + slot * bytes; slot < stop; ++slot, to += bytes) {
      if (is_present("gather: index", index[slot], size)) {
        const char* from = values + index[slot] * bytes;
        for (int64_t at = 0; at < bytes - kPiece; at += kPiece) std::memcpy(to + at, from + at, kPiece);
        if (bytes) std::memcpy(to + bytes - kPiece, from + bytes - kPiece, kPiece);
      } else {
        for (int64_t at = 0; at < bytes; at += kPiece) std::memcpy(to + std::min(at, bytes - kPiece), kZeros, kPiece);
      }
    }
  }
}

}  // namespace

template <Isa>
void GatherRows::cpu() const {
  const auto copy = row_bytes >= 32  ? copy_rows<32>
                    : row_bytes >= 8 ? copy_rows<8>
                    : row_bytes >= 4 ? copy_rows<4>
                                     : copy_rows<1>;
  parallel_ranges(batch * slots, row_bytes / 4, [&](int64_t begin, int64_t end) { copy(*this, begin, end); });
}

template <class T>
template <Isa>
void ScatterRows<T>::cpu() const {
  CloudSums<T>(out, batch, slots, channels, point_count * channels)
      .run([&](int64_t, int64_t begin, int64_t end, T* sums) {
        for (int64_t slot = begin; slot < end; ++slot) {
          if (!is_present("gather: index", index[slot], point_count)) continue;
          add_scaled(sums + index[slot] * channels, rows + slot * channels, T(1), channels);
        }
      });
}

template void GatherRows::cpu<Isa::TOOTHOPS_ISA>() const;
TOOTHOPS_INSTANTIATE_CPU(ScatterRows);

}  // namespace toothops
