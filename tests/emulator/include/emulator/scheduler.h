// Runs a grid on the CPU: one fiber per CUDA thread, one block at a time.
#pragma once

#include <vector_types.h>

#include <cstddef>

extern uint3 threadIdx, blockIdx;
extern dim3 blockDim, gridDim;
constexpr int warpSize = 32;

namespace emulator {

// Calls kernel(closure) once per thread. Throws std::invalid_argument for a device assertion, and std::runtime_error
// for a deadlock or a misused intrinsic.
void run_grid(dim3 grid, dim3 block, size_t shared_bytes, void (*kernel)(void*), void* closure);

// The rest is called by the threads of a running kernel.
void* shared_memory();
int lane();
[[noreturn]] void fail_assertion(const char* message);
[[noreturn]] void fail_launch(const char* message);

// Waits for the block's other threads and orders memory among them. Returns how many voted yes.
int block_barrier(bool vote);

// Does the work of a warp instruction once all its lanes have arrived; operands[i] is lane i's, if `lanes` has bit i.
using WarpInstruction = void (*)(void* const* operands, unsigned lanes);

// Waits until every live lane of `mask` has come with the same mask and instruction. As on a GPU, orders no memory.
void meet(unsigned mask, WarpInstruction instruction, void* operand);

// Waits like `meet`, and orders memory among the lanes.
void warp_barrier(unsigned mask);

}  // namespace emulator
