// Torch's thread pool, for CPU kernels that see no torch header.
#pragma once

#include <algorithm>
#include <atomic>
#include <cstdint>
#include <exception>

namespace toothops {

int thread_count();
void run_on_threads(int count, void (*body)(const void* closure, int thread), const void* closure);

// Hands out [0, count) one at a time, so that threads with easy items take more of them.
class TaskQueue {
 public:
  explicit TaskQueue(int64_t count) : count_(count) {}
  bool pop(int64_t& task) { return (task = next_.fetch_add(1, std::memory_order_relaxed)) < count_; }

 private:
  const int64_t count_;
  std::atomic<int64_t> next_{0};
};

// Runs worker(queue) on as many threads as are useful. Each worker sets up its scratch once, then drains the queue.
template <class Worker>
void parallel_workers(int64_t tasks, const Worker& worker) {
  TaskQueue queue(tasks);
  if (tasks <= 1 || thread_count() == 1) return worker(queue);
  // Torch's stable interface would turn an exception into a bare error code.
  std::exception_ptr failure;
  std::atomic<bool> failed{false};
  const auto guarded = [&] {
    try {
      worker(queue);
    } catch (...) {
      if (!failed.exchange(true)) failure = std::current_exception();
    }
  };
  run_on_threads(
      std::min<int64_t>(tasks, thread_count()),
      [](const void* closure, int) { (*static_cast<decltype(&guarded)>(closure))(); }, &guarded);
  if (failure) std::rethrow_exception(failure);
}

template <class Body>
void parallel_tasks(int64_t tasks, const Body& body) {
  parallel_workers(tasks, [&](TaskQueue& queue) {
    for (int64_t task; queue.pop(task);) body(task);
  });
}

constexpr int64_t divide_up(int64_t value, int64_t divisor) { return (value + divisor - 1) / divisor; }
constexpr int64_t round_up(int64_t value, int64_t multiple) { return divide_up(value, multiple) * multiple; }

// Calls body(begin, end) on pieces of [0, count) that each touch enough elements to be worth a thread.
template <class Body>
void parallel_ranges(int64_t count, int64_t elements_each, const Body& body) {
  const int64_t step = divide_up(1 << 15, std::max<int64_t>(elements_each, 1));
  parallel_tasks(divide_up(count, step), [&](int64_t task) { body(task * step, std::min(count, (task + 1) * step)); });
}

}  // namespace toothops
