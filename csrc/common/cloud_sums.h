// Sums over a batch's rows, on several threads, without atomics and in an order fixed by the thread count.
#pragma once

#include <vector>

#include "common/buffer.h"
#include "common/simd.h"
#include "common/threads.h"

namespace toothops {
inline namespace TOOTHOPS_ISA {

// Equal runs of rows, at most one a thread, and few enough that each has `least_work` to do.
struct Parts {
  Parts(int64_t rows, int64_t work_each, int64_t least_work = 0)
      : rows(rows),
        count(std::clamp<int64_t>(std::min(rows, rows * work_each / std::max<int64_t>(least_work, 1 << 15)), 1,
                                  thread_count())) {}

  int64_t begin(int64_t part) const { return rows * part / count; }
  int64_t end(int64_t part) const { return begin(part + 1); }

  const int64_t rows, count;
};

// An output of `size` elements a cloud that any of the cloud's rows may add to. A part that starts in the middle of a
// cloud adds to a copy of its own, and the copies are merged at the end.
template <class T>
class CloudSums {
 public:
  CloudSums(T* out, int64_t batch, int64_t rows_each, int64_t work_each, int64_t size)
      : parts(share_out(batch, rows_each, work_each, size)),
        out_(out),
        rows_each_(rows_each),
        size_(size),
        parts_clear_(rows_each > 0 && parts.count == thread_count()),
        copies_(parts.count) {
    if (parts_clear_) return;
    parallel_ranges(batch * size, 1, [&](int64_t begin, int64_t end) { std::fill(out + begin, out + end, T()); });
  }

  // Calls body(cloud, first_row, end_row, sums) for the part's share of each cloud. Rows number the whole batch.
  template <class Body>
  void for_clouds(int64_t part, const Body& body) {
    for (int64_t row = parts.begin(part), end; row < parts.end(part); row = end) {
      const int64_t cloud = row / rows_each_;
      end = std::min(parts.end(part), (cloud + 1) * rows_each_);
      const bool opens_cloud = row % rows_each_ == 0;
      T* const sums = opens_cloud ? out_ + cloud * size_ : copies_[part].reserve(size_);
      if (parts_clear_ || !opens_cloud) std::fill_n(sums, size_, T());
      body(cloud, row, end, sums);
    }
  }

  void merge() {
    parallel_ranges(size_, parts.count, [&](int64_t begin, int64_t end) {
      for (int64_t part = 1; part < parts.count; ++part) {
        if (!copies_[part].data()) continue;
        add_scaled(out_ + parts.begin(part) / rows_each_ * size_ + begin, &copies_[part][begin], T(1), end - begin);
      }
    });
  }

  template <class Body>
  void run(const Body& body) {
    parallel_tasks(parts.count, [&](int64_t part) { for_clouds(part, body); });
    merge();
  }

  const Parts parts;

 private:
  // A part must be worth its copy. If each thread can have whole clouds there are none, and clearing is shared too.
  static Parts share_out(int64_t batch, int64_t rows_each, int64_t work_each, int64_t size) {
    if (batch % thread_count()) return {batch * rows_each, work_each, size};
    return {batch * rows_each, work_each + size / std::max<int64_t>(rows_each, 1)};
  }

  T* out_;
  int64_t rows_each_, size_;
  bool parts_clear_;  // if they keep every thread busy, each clears what it adds to, which is then in its cache
  std::vector<Buffer<T>> copies_;
};

// One row of double-precision totals for each part.
class PartTotals {
 public:
  PartTotals(const Parts& parts, int64_t size)
      : count_(parts.count), size_(size), stride_(round_up(size, 8)), totals_(count_ * stride_, 0.0) {}

  double* of(int64_t part) const { return &totals_[part * stride_]; }

  template <class Out>
  void write(Out* out) const {
    for (int64_t part = 1; part < count_; ++part) add_scaled(of(0), of(part), 1.0, size_);
    std::copy_n(of(0), size_, out);
  }

 private:
  int64_t count_, size_, stride_;
  Buffer<double> totals_;
};

}  // namespace TOOTHOPS_ISA
}  // namespace toothops
