// Threads run until they wait at a barrier or a warp instruction. The ones ready to run form a stack, so a warp runs as
// far ahead of the others as it can: the skew at which a missing barrier shows. Blocks, warps and lanes start in a
// shuffled order, seeded by $TOOTHOPS_EMULATOR_SEED.
//
// Nothing here is instrumented. Code that runs on a fiber must not call memcpy, memset or malloc either, which the
// sanitizers intercept: ThreadSanitizer would report the scheduler's own state as a race between threads.
#include "emulator/scheduler.h"

#include <algorithm>
#include <cstdint>
#include <cstdlib>
#include <cstring>
#include <memory>
#include <mutex>
#include <stdexcept>
#include <string>
#include <vector>

#include "fiber.h"

uint3 threadIdx, blockIdx;
dim3 blockDim, gridDim;

namespace emulator {
namespace {

constexpr int kMaxThreads = 1024;
constexpr int kPoisonByte = 0xff;  // NaN as a float, -1 as an integer

struct Thread {
  Fiber fiber;
  uint3 index;
  unsigned mask;
  WarpInstruction instruction;
  // Ordering keys come in pairs, used in turn: a thread may reach the next barrier before another has left this one.
  char warp_keys[2];
  unsigned warp_barriers;
};

struct Warp {
  unsigned live, waiting;
  void* operands[warpSize];
};

Thread threads[kMaxThreads];
Warp warps[kMaxThreads / warpSize];
Fiber host;

struct {
  void (*kernel)(void*);
  void* closure;
  void* shared_memory;
  int thread_count, warp_count;
  const char* failure;
  bool failed_assertion;
  char start_key, end_key;
} grid;

struct {
  int running, live;
  int ready[kMaxThreads], ready_count;
  int lane_order[warpSize];
  int at_barrier, votes, counted_votes;
  unsigned barriers;
  char barrier_keys[2];
} block;

uint64_t random_state = [] {
  const char* seed = std::getenv("TOOTHOPS_EMULATOR_SEED");
  return seed ? std::strtoull(seed, nullptr, 10) : 0;
}();

template <class T>
void shuffled_range(T* order, T count) {
  for (T i = 0; i < count; ++i) {
    random_state = random_state * 6364136223846793005u + 1442695040888963407u;
    const T place = (random_state >> 32) * (i + 1) >> 32;
    order[i] = order[place];
    order[place] = i;
  }
}

void wake_lanes(int warp, unsigned lanes) {
  for (int lane : block.lane_order) {
    if (lanes >> lane & 1) block.ready[block.ready_count++] = warp * warpSize + lane;
  }
}

void wake_block() {
  int warp_order[kMaxThreads / warpSize];
  shuffled_range(warp_order, grid.warp_count);
  shuffled_range(block.lane_order, warpSize);
  for (int i = 0; i < grid.warp_count; ++i) wake_lanes(warp_order[i], warps[warp_order[i]].live);
}

// Hands over to the next ready thread, or to the host when there is none.
void run_next(Fiber& current) {
  if (block.ready_count == 0) return current.switch_to(host);
  block.running = block.ready[--block.ready_count];
  threadIdx = threads[block.running].index;
  current.switch_to(threads[block.running].fiber);
}

void suspend() { run_next(threads[block.running].fiber); }

void open_barrier_if_full() {
  if (block.at_barrier < block.live || block.live == 0) return;
  block.counted_votes = block.votes;
  block.at_barrier = block.votes = 0;
  ++block.barriers;
  wake_block();
}

// Executes the instruction at which `lane` waits, if its partners are all there.
void execute_if_met(int warp_number, int lane) {
  Warp& warp = warps[warp_number];
  const Thread* lanes = threads + warp_number * warpSize;
  const unsigned partners = lanes[lane].mask & warp.live;
  if ((warp.waiting & partners) != partners) return;
  for (unsigned rest = partners; rest; rest &= rest - 1) {
    const Thread& partner = lanes[__builtin_ctz(rest)];
    if (partner.mask != lanes[lane].mask || partner.instruction != lanes[lane].instruction) return;
  }
  lanes[lane].instruction(warp.operands, partners);
  warp.waiting &= ~partners;
  wake_lanes(warp_number, partners);
}

// Nobody waits for a thread that has returned.
void retire() {
  const int warp = block.running / warpSize;
  warps[warp].live &= ~(1u << lane());
  --block.live;
  for (int other = 0; other < warpSize && warps[warp].waiting; ++other) {
    if (warps[warp].waiting >> other & 1) execute_if_met(warp, other);
  }
  open_barrier_if_full();
}

[[noreturn]] void thread_main() {
  threads[block.running].fiber.arrive();
  for (;;) {
    acquire(&grid.start_key);
    grid.kernel(grid.closure);
    release(&grid.end_key);
    retire();
    suspend();
  }
}

[[noreturn]] void fail(const char* message, bool assertion) {
  grid.failure = message;
  grid.failed_assertion = assertion;
  threads[block.running].fiber.switch_to(host);
  std::abort();  // the host discards a failed block's fibers
}

void run_block() {
  block.live = grid.thread_count;
  block.ready_count = block.at_barrier = block.votes = 0;
  for (int warp = 0; warp < grid.warp_count; ++warp) {
    const int lanes = std::min(warpSize, grid.thread_count - warp * warpSize);
    warps[warp].live = ~0u >> (warpSize - lanes);
    warps[warp].waiting = 0;
  }
  wake_block();
  release(&grid.start_key);
  run_next(host);
  acquire(&grid.end_key);
  if (block.live == 0) return;

  for (int i = 0; i < grid.thread_count; ++i) threads[i].fiber.discard();
  if (grid.failed_assertion) throw std::invalid_argument(grid.failure);
  if (grid.failure) throw std::runtime_error(std::string("emulator: ") + grid.failure);
  throw std::runtime_error("emulator: deadlock in block " + std::to_string(blockIdx.x) + ": " +
                           std::to_string(block.live - block.at_barrier) +
                           " threads wait at a warp instruction that their partners never reach");
}

uint3 unflatten(uint64_t flat, dim3 size) {
  return {unsigned(flat % size.x), unsigned(flat / size.x % size.y), unsigned(flat / size.x / size.y)};
}

// Every operand is the same thread: the first of the mask, which holds the barrier's keys.
void count_warp_barrier(void* const* operands, unsigned lanes) {
  ++static_cast<Thread*>(operands[__builtin_ctz(lanes)])->warp_barriers;
}

}  // namespace

void run_grid(dim3 grid_size, dim3 block_size, size_t shared_bytes, void (*kernel)(void*), void* closure) {
  static std::mutex one_grid_at_a_time;
  const std::lock_guard<std::mutex> lock(one_grid_at_a_time);

  void* shared = nullptr;  // of the exact size, so that AddressSanitizer sees an overrun
  if (posix_memalign(&shared, 128, shared_bytes)) throw std::bad_alloc();
  const std::unique_ptr<void, decltype(&std::free)> owner(shared, &std::free);

  gridDim = grid_size;
  blockDim = block_size;
  const int thread_count = block_size.x * block_size.y * block_size.z;
  grid = {kernel, closure, shared, thread_count, (thread_count + warpSize - 1) / warpSize};
  host.adopt_caller();
  for (int i = 0; i < thread_count; ++i) {
    if (!threads[i].fiber.started()) threads[i].fiber.start(thread_main, i);
    threads[i].index = unflatten(i, block_size);
  }

  std::vector<uint64_t> order(uint64_t{grid_size.x} * grid_size.y * grid_size.z);
  shuffled_range(order.data(), order.size());
  for (uint64_t flat : order) {
    blockIdx = unflatten(flat, grid_size);
    std::memset(shared, kPoisonByte, shared_bytes);
    run_block();
  }
}

void* shared_memory() { return grid.shared_memory; }
int lane() { return block.running % warpSize; }
void fail_assertion(const char* message) { fail(message, true); }
void fail_launch(const char* message) { fail(message, false); }

int block_barrier(bool vote) {
  char* key = &block.barrier_keys[block.barriers % 2];
  release(key);
  ++block.at_barrier;
  block.votes += vote;
  open_barrier_if_full();
  suspend();
  acquire(key);
  return block.counted_votes;
}

void meet(unsigned mask, WarpInstruction instruction, void* operand) {
  if (!(mask >> lane() & 1)) fail_launch("a lane is missing from its own mask");
  const int warp = block.running / warpSize;
  threads[block.running].mask = mask;
  threads[block.running].instruction = instruction;
  warps[warp].operands[lane()] = operand;
  warps[warp].waiting |= 1u << lane();
  execute_if_met(warp, lane());
  suspend();
}

void warp_barrier(unsigned mask) {
  Thread& leader = threads[block.running - lane() + __builtin_ctz(mask)];
  char* key = &leader.warp_keys[leader.warp_barriers % 2];
  release(key);
  meet(mask, count_warp_barrier, &leader);
  acquire(key);
}

}  // namespace emulator
