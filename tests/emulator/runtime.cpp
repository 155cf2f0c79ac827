// Runs a kernel's blocks one after another, with a fiber for each thread. The blocks of a cluster take turns, from one
// of its barriers to the next. An asynchronous copy happens only when it is waited for.
//
// Each warp runs as far as it can alone, so that a shuffle does not stand in for a missing barrier. Launches take
// turns going forwards and backwards through blocks, warps and lanes, since each order hides different races.
#define EMULATOR_RUNTIME
#include "cuda.h"

#include <setjmp.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <ucontext.h>

#include <vector>

uint3 threadIdx, blockIdx, blockDim, gridDim;
char* dynamic_shared_memory;

namespace {

enum State { READY, AT_SHUFFLE, AT_BALLOT, AT_WARP_BARRIER, AT_BARRIER, AT_CLUSTER_BARRIER, DONE };
constexpr unsigned MAX_CLUSTER = 8;
constexpr unsigned MAX_THREADS = 1024, STACK_BYTES = 128 << 10, MAX_SHARED = 48 << 10, MAX_DYNAMIC = 228 << 10;

struct Copy {
  void* to;
  const void* from;
  unsigned batch;
};

struct Product {
  Format format;
  float* sums;
  unsigned columns;
  unsigned long long a, b;
  bool transposed_a, transposed_b;
  unsigned batch;
  float terms[128], rows[2][16];
};

struct Fiber {
  jmp_buf resume;
  bool started, arrived, unpublished;
  State state;
  unsigned offered, received, distance, batches, product_batches;
  int line;
  std::vector<Copy> copies;
  std::vector<Product> products;
};

struct Block {
  Fiber fibers[MAX_THREADS];
  bool running;
  // Its static and its dynamic shared memory, while another block has its turn.
  alignas(16) char kept[2][MAX_DYNAMIC];
} blocks[MAX_CLUSTER];

unsigned rank;
Fiber* fibers = blocks[0].fibers;
const auto stacks = (char (*)[MAX_THREADS][STACK_BYTES])mmap(
    nullptr, size_t(MAX_CLUSTER) * MAX_THREADS * STACK_BYTES, PROT_READ | PROT_WRITE,
    MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
char signal_stack[64 << 10], failure[256];
jmp_buf scheduler;
sigjmp_buf abandon;
const Entry* kernel;
const void* arguments;
bool backwards, any_at_barrier;

// Dynamic shared memory ends here, at a guard page.
char* const dynamic_end = [] {
  char* start = (char*)mmap(nullptr, MAX_DYNAMIC + 4096, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  mprotect(start, MAX_DYNAMIC, PROT_READ | PROT_WRITE);
  return start + MAX_DYNAMIC;
}();

[[noreturn]] void fail(const char* what) {
  snprintf(failure, sizeof failure, "%s in block (%u, %u), thread %u", what, blockIdx.x, blockIdx.y, threadIdx.x);
  siglongjmp(abandon, 1);
}

void pause_as(State state) {
  Fiber& self = fibers[threadIdx.x];
  self.state = state;
  if (!_setjmp(self.resume)) _longjmp(scheduler, 1);
}

void fiber_main() {
  for (;;) kernel->call(arguments), pause_as(DONE);
}

void run_thread(unsigned t) {
  threadIdx.x = t;
  if (_setjmp(scheduler)) return;
  if (fibers[t].started) _longjmp(fibers[t].resume, 1);
  fibers[t].started = true;
  ucontext_t start;
  getcontext(&start);
  start.uc_stack = {stacks[rank][t], 0, STACK_BYTES};
  makecontext(&start, fiber_main, 0);
  setcontext(&start);
}

unsigned in_order(unsigned i, unsigned count) { return backwards ? count - 1 - i : i; }

void run_warp(unsigned first) {
  Fiber* lanes = fibers + first;
  const unsigned count = blockDim.x - first < 32 ? blockDim.x - first : 32;
  for (;;) {
    unsigned waiting = 0, alike = 0, votes = 0;
    for (unsigned i = 0; i < count; i++) {
      const unsigned lane = in_order(i, count);
      if (lanes[lane].state == READY) run_thread(first + lane);
    }
    const State state = lanes[0].state;
    for (unsigned lane = 0; lane < count; lane++) {
      waiting += lanes[lane].state < AT_BARRIER;
      alike += lanes[lane].state == state;
      votes |= unsigned(lanes[lane].offered != 0) << lane;
    }
    if (!waiting) return;
    if (alike < 32) fail("part of a warp missed a shuffle, a ballot or a warp barrier");
    for (unsigned lane = 0; lane < 32; lane++) {
      lanes[lane].received = state == AT_SHUFFLE ? lanes[lane ^ lanes[lane].distance].offered : votes;
      lanes[lane].state = READY;
    }
  }
}

// Runs to the end, or to a barrier of the cluster.
void run_block() {
  do {
    for (unsigned t = 0; t < blockDim.x; t++) fibers[t].state = READY;
    for (unsigned i = 0, warps = (blockDim.x + 31) / 32; i < warps; i++) run_warp(32 * in_order(i, warps));
    for (unsigned t = 1; t < blockDim.x; t++)
      if (fibers[t].state != fibers[0].state || (fibers[t].state == AT_BARRIER && fibers[t].line != fibers[0].line))
        fail("part of a block missed a barrier");
    any_at_barrier = false;
    for (unsigned t = 0; t < blockDim.x; t++) any_at_barrier |= fibers[t].offered != 0;
  } while (fibers[0].state == AT_BARRIER);
}

struct Memory {
  char* begin;
  size_t size;
};

Memory shared_memory(int kind) {
  if (kind) return {dynamic_shared_memory, size_t(dynamic_end - dynamic_shared_memory)};
  return {kernel->shared_begin, size_t(kernel->shared_end - kernel->shared_begin)};
}

void run_cluster(unsigned first, unsigned y) {
  const unsigned count = kernel->cluster;
  for (unsigned waiting = count; waiting;) {
    waiting = 0;
    for (unsigned i = 0; i < count; i++) {
      Block& block = blocks[rank = in_order(i, count)];
      fibers = block.fibers, blockIdx = {first + rank, y, 0};
      for (int kind : {0, 1}) {
        const auto [begin, size] = shared_memory(kind);
        block.running ? memcpy(begin, block.kept[kind], size) : memset(begin, 0xff, size);
      }
      if (!block.running)
        for (unsigned t = 0; t < blockDim.x; t++) {
          fibers[t].arrived = fibers[t].unpublished = false;
          fibers[t].copies.clear(), fibers[t].products.clear();
        }
      run_block();
      waiting += block.running = fibers[0].state != DONE;
      if (block.running)
        for (int kind : {0, 1}) memcpy(block.kept[kind], shared_memory(kind).begin, shared_memory(kind).size);
    }
    if (waiting % count) fail("part of a cluster missed a barrier");
  }
}

}  // namespace

int __syncthreads_or(int predicate, int line) {
  fibers[threadIdx.x].offered = predicate, fibers[threadIdx.x].line = line;
  pause_as(AT_BARRIER);
  return any_at_barrier;
}

void __syncthreads(int line) { __syncthreads_or(0, line); }

void __syncwarp(unsigned mask) {
  if (mask != ~0u) fail("only whole warps can synchronize here");
  pause_as(AT_WARP_BARRIER);
}

unsigned __ballot_sync(unsigned mask, int predicate) {
  if (mask != ~0u) fail("only whole warps can vote here");
  Fiber& self = fibers[threadIdx.x];
  self.offered = predicate;
  pause_as(AT_BALLOT);
  return self.received;
}

unsigned __shfl_xor_sync(unsigned mask, unsigned value, unsigned distance) {
  if (mask != ~0u || distance > 31) fail("only whole warps can shuffle here");
  Fiber& self = fibers[threadIdx.x];
  self.offered = value, self.distance = distance;
  pause_as(AT_SHUFFLE);
  return self.received;
}

void missing_kernel() { fail("no such kernel"); }

#include "unwritten.h"

void start_copy(void* to, const void* from) {
  if ((size_t(to) | size_t(from)) % 16) fail("misaligned access");
  check_written(from, 16);
  Fiber& self = fibers[threadIdx.x];
  memset(to, 0xff, 16);
  self.copies.push_back({to, from, self.batches});
}

void start_copy_or_zeros(void* to, const void* from, bool wanted) {
  alignas(16) static const char zeros[16] = {};
  if (size_t(from) % 16) fail("misaligned access");
  *(const volatile char*)from;
  start_copy(to, wanted ? from : zeros);
}

void close_copies() { fibers[threadIdx.x].batches++; }

void finish_copies(unsigned batches_left) {
  Fiber& self = fibers[threadIdx.x];
  auto copy = self.copies.begin();
  for (; copy != self.copies.end() && self.batches - copy->batch > batches_left; ++copy)
    memcpy(copy->to, copy->from, 16), self.unpublished = true;
  self.copies.erase(self.copies.begin(), copy);
}

void arrive_at_cluster() {
  if (fibers[threadIdx.x].arrived) fail("a thread arrived twice at a barrier of the cluster");
  fibers[threadIdx.x].arrived = true;
}

void cluster_wait() {
  if (!fibers[threadIdx.x].arrived) fail("a thread waited for the cluster without arriving");
  fibers[threadIdx.x].arrived = false;
  pause_as(AT_CLUSTER_BARRIER);
}

void* in_block(void* own, unsigned other) {
  if (other == rank) return own;
  if (other >= kernel->cluster || !blocks[other].running) fail("that block of the cluster is not running");
  for (int kind : {0, 1}) {
    const size_t offset = (char*)own - shared_memory(kind).begin;
    if (offset < shared_memory(kind).size) return blocks[other].kept[kind] + offset;
  }
  fail("illegal address");
}

#include "tensor_runtime.h"
#include "warp_group_runtime.h"

// Called by -fsanitize=alignment,bounds; the host itself would accept both.
extern "C" void __ubsan_handle_type_mismatch_v1(void*, void*) { fail("misaligned access"); }
extern "C" void __ubsan_handle_out_of_bounds(void*, void*) { fail("array index out of bounds"); }

// Returns what went wrong, or null.
extern "C" const char* launch(const Entry* entry, unsigned x, unsigned y, unsigned threads, unsigned shared,
                              const void* bytes, size_t size) {
  if (x < 1 || x > 0x7fffffff || y < 1 || y > 65535 || x % entry->cluster) return "invalid grid";
  if (threads < 1 || threads > MAX_THREADS || (threads % 32 && !entry->partial_warps)) return "invalid block";
  if (size != entry->argument_bytes || size > 4096) return "the arguments do not match the kernel";
  if (entry->shared_end - entry->shared_begin > MAX_SHARED + 4096) return "too much shared memory";
  if (entry->shared_end - entry->shared_begin + shared > MAX_DYNAMIC) return "too much shared memory";
  dynamic_shared_memory = dynamic_end - (shared + 15) / 16 * 16;
  kernel = entry, arguments = bytes, backwards = !backwards, gridDim = {x, y, 1}, blockDim = {threads, 1, 1};

  stack_t stack = {signal_stack, 0, sizeof signal_stack}, old_stack;
  struct sigaction handler = {}, old_segv, old_fpe;
  handler.sa_flags = SA_ONSTACK;
  handler.sa_handler = [](int signal) { fail(signal == SIGFPE ? "integer division fault" : "illegal address"); };
  sigaltstack(&stack, &old_stack), sigaction(SIGSEGV, &handler, &old_segv), sigaction(SIGFPE, &handler, &old_fpe);
  const bool failed = sigsetjmp(abandon, 1);
  if (failed) {
    for (Block& block : blocks) {
      block.running = false;
      for (Fiber& fiber : block.fibers) fiber.started = false;
    }
  } else {
    for (unsigned j = 0; j < y; j++)
      for (unsigned i = 0, clusters = x / entry->cluster; i < clusters; i++)
        run_cluster(in_order(i, clusters) * entry->cluster, in_order(j, y));
  }
  sigaction(SIGSEGV, &old_segv, nullptr), sigaction(SIGFPE, &old_fpe, nullptr), sigaltstack(&old_stack, nullptr);
  return failure[0] && failed ? failure : nullptr;
}
