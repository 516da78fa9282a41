#include "fiber.h"

#include <sys/mman.h>

#include <new>

// Weak, and so null unless that sanitizer is loaded: one uninstrumented object file serves every build.
extern "C" {
[[gnu::weak]] void __sanitizer_start_switch_fiber(void** fake_stack, const void* stack, size_t bytes);
[[gnu::weak]] void __sanitizer_finish_switch_fiber(void* fake_stack, const void** left_stack, size_t* left_bytes);
[[gnu::weak]] void __asan_unpoison_memory_region(const void* start, size_t bytes);
[[gnu::weak]] void* __tsan_get_current_fiber();
[[gnu::weak]] void* __tsan_create_fiber(unsigned flags);
[[gnu::weak]] void __tsan_destroy_fiber(void* fiber);
[[gnu::weak]] void __tsan_switch_to_fiber(void* fiber, unsigned flags);
[[gnu::weak]] void __tsan_release(void* key);
[[gnu::weak]] void __tsan_acquire(void* key);
}

namespace emulator {
namespace {

constexpr size_t kStackBytes = 128 * 1024;
constexpr size_t kGuardBytes = 64 * 1024;  // a whole page on every platform
constexpr unsigned kSwitchWithoutOrdering = 1;

Fiber* just_left = nullptr;

#ifdef __x86_64__
constexpr int kSavedRegisters = 6;

// swapcontext makes a system call for the signal mask on every switch; this makes none.
[[gnu::naked, gnu::noipa]] void swap_stacks(void** /*save*/, void* /*resume*/) {
  asm("push %rbp; push %rbx; push %r12; push %r13; push %r14; push %r15;"
      "mov %rsp, (%rdi); mov %rsi, %rsp;"
      "pop %r15; pop %r14; pop %r13; pop %r12; pop %rbx; pop %rbp; ret");
}
#endif

}  // namespace

void Fiber::adopt_caller() {
  if (__tsan_get_current_fiber) thread_sanitizer_ = __tsan_get_current_fiber();
}

void Fiber::start(void (*entry)(), [[maybe_unused]] int number) {
  void* mapped = mmap(nullptr, kGuardBytes + kStackBytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (mapped == MAP_FAILED || mprotect(mapped, kGuardBytes, PROT_NONE)) throw std::bad_alloc();
  char* stack = static_cast<char*>(mapped) + kGuardBytes;
  stack_ = stack;
  stack_bytes_ = kStackBytes;
  if (__tsan_create_fiber) thread_sanitizer_ = __tsan_create_fiber(0);
#ifdef __x86_64__
  // Staggered, or the tops of all the stacks would compete for the same cache sets.
  void** top = reinterpret_cast<void**>(stack + kStackBytes - 320 * (number % 64));
  top[-2] = reinterpret_cast<void*>(entry);
  stack_pointer_ = top - 2 - kSavedRegisters;
#else
  getcontext(&context_);
  context_.uc_stack.ss_sp = stack;
  context_.uc_stack.ss_size = kStackBytes;
  makecontext(&context_, entry, 0);
#endif
}

void Fiber::discard() {
  if (__asan_unpoison_memory_region) __asan_unpoison_memory_region(stack_, kStackBytes);
  if (__tsan_destroy_fiber) {
    // An ordering switch there and back, so that nothing the fiber did races with what comes after it.
    void* caller = __tsan_get_current_fiber();
    __tsan_switch_to_fiber(thread_sanitizer_, 0);
    __tsan_switch_to_fiber(caller, 0);
    __tsan_destroy_fiber(thread_sanitizer_);
  }
  munmap(const_cast<char*>(static_cast<const char*>(stack_)) - kGuardBytes, kGuardBytes + kStackBytes);
  stack_ = fake_stack_ = nullptr;
}

void Fiber::switch_to(Fiber& next) {
  if (&next == this) return;
  just_left = this;
  if (__sanitizer_start_switch_fiber) __sanitizer_start_switch_fiber(&fake_stack_, next.stack_, next.stack_bytes_);
  if (__tsan_switch_to_fiber) __tsan_switch_to_fiber(next.thread_sanitizer_, kSwitchWithoutOrdering);
#ifdef __x86_64__
  swap_stacks(&stack_pointer_, next.stack_pointer_);
#else
  swapcontext(&context_, &next.context_);
#endif
  arrive();
}

// AddressSanitizer reports the stack that was left, which is how an adopted caller's becomes known.
void Fiber::arrive() {
  if (__sanitizer_finish_switch_fiber) {
    __sanitizer_finish_switch_fiber(fake_stack_, &just_left->stack_, &just_left->stack_bytes_);
  }
}

void release(void* key) {
  if (__tsan_release) __tsan_release(key);
}

void acquire(void* key) {
  if (__tsan_acquire) __tsan_acquire(key);
}

}  // namespace emulator
