#pragma once

#include <algorithm>
#include <cstdint>
#include <memory>
#include <new>

namespace toothops {

// Scratch memory for CPU kernels: aligned to a cache line, with room for a vector to run past the end.
template <class T>
class Buffer {
 public:
  Buffer() = default;
  explicit Buffer(int64_t count) { reserve(count); }
  Buffer(int64_t count, T value) { assign(count, value); }

  // The contents are unspecified afterwards.
  T* reserve(int64_t count) {
    if (count > capacity_) {
      data_.reset(static_cast<T*>(::operator new(sizeof(T) * (count + kSpare), kAlignment)));
      std::fill_n(data() + count, kSpare, T());
      capacity_ = count;
    }
    return data();
  }

  T* assign(int64_t count, T value) {
    std::fill_n(reserve(count), count, value);
    return data();
  }

  T* data() const { return data_.get(); }
  T& operator[](int64_t at) const { return data()[at]; }

 private:
  static constexpr int kSpare = 16;
  static constexpr std::align_val_t kAlignment{64};
  struct Release {
    void operator()(T* data) const { ::operator delete(data, kAlignment); }
  };
  std::unique_ptr<T, Release> data_;
  int64_t capacity_ = -1;
};

}  // namespace toothops
