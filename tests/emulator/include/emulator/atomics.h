// Atomics. They are relaxed, as on a GPU, so ThreadSanitizer draws no ordering from them.
#pragma once

namespace emulator {

// Keeps an argument out of template deduction, so that it converts as it does with CUDA's overloads.
template <class T>
struct Same {
  using Type = T;
};

// Fibers switch only at barriers, so a load and a store make an indivisible update.
template <class T, class Update>
T update_atomically(T* address, Update update) {
  T old;
  __atomic_load(address, &old, __ATOMIC_RELAXED);
  T updated = update(old);
  __atomic_store(address, &updated, __ATOMIC_RELAXED);
  return old;
}

}  // namespace emulator

#define EMULATOR_ATOMIC(name, updated)                                                  \
  template <class T>                                                                    \
  T name(T* address, typename emulator::Same<T>::Type value) {                          \
    return emulator::update_atomically(address, [=](T old) -> T { return (updated); }); \
  }

EMULATOR_ATOMIC(atomicAdd, old + value)
EMULATOR_ATOMIC(atomicMax, old < value ? value : old)

#undef EMULATOR_ATOMIC
