// A stack to run on, and the switch between two of them, announced to whichever sanitizer is loaded.
#pragma once

#include <cstddef>

#ifndef __x86_64__
#include <ucontext.h>
#endif

namespace emulator {

class Fiber {
 public:
  // Makes this fiber stand for the calling thread, so that others can switch back to it.
  void adopt_caller();

  // Gives the fiber a fresh stack on which `entry`, which never returns, starts at the next switch to it.
  void start(void (*entry)(), int number);

  // Abandons the stack, wherever the fiber stopped.
  void discard();

  bool started() const { return stack_ != nullptr; }

  // Suspends this fiber, which must be the running one. The switch orders no memory accesses.
  void switch_to(Fiber& next);

  // The first call of `entry`.
  void arrive();

 private:
  const void* stack_ = nullptr;
  size_t stack_bytes_ = 0;
  void* fake_stack_ = nullptr;  // AddressSanitizer's
  void* thread_sanitizer_ = nullptr;
#ifdef __x86_64__
  void* stack_pointer_ = nullptr;
#else
  ucontext_t context_;
#endif
};

// For ThreadSanitizer: what a fiber did before release(key) is ordered before what another does after acquire(key).
void release(void* key);
void acquire(void* key);

}  // namespace emulator
