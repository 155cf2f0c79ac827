// Runs a kernel's blocks one after another, with a fiber for each thread.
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

uint3 threadIdx, blockIdx, blockDim, gridDim;
char* dynamic_shared_memory;

namespace {

enum State { READY, AT_SHUFFLE, AT_BALLOT, AT_WARP_BARRIER, AT_BARRIER, DONE };
constexpr unsigned MAX_THREADS = 1024, STACK_BYTES = 128 << 10, MAX_SHARED = 48 << 10, MAX_DYNAMIC = 228 << 10;

struct Fiber {
  jmp_buf resume;
  bool started;
  State state;
  unsigned offered, received, distance;
  int line;
} fibers[MAX_THREADS];

char stacks[MAX_THREADS][STACK_BYTES], signal_stack[64 << 10], failure[256];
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
  start.uc_stack = {stacks[t], 0, STACK_BYTES};
  makecontext(&start, fiber_main, 0);
  setcontext(&start);
}

unsigned in_order(unsigned i, unsigned count) { return backwards ? count - 1 - i : i; }

void run_warp(unsigned first) {
  Fiber* lanes = fibers + first;
  for (;;) {
    unsigned waiting = 0, alike = 0, votes = 0;
    for (unsigned i = 0; i < 32; i++) {
      const unsigned lane = in_order(i, 32);
      if (lanes[lane].state == READY) run_thread(first + lane);
    }
    const State state = lanes[0].state;
    for (unsigned lane = 0; lane < 32; lane++) {
      waiting += lanes[lane].state != AT_BARRIER && lanes[lane].state != DONE;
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

void run_block() {
  memset(kernel->shared_begin, 0xff, kernel->shared_end - kernel->shared_begin);
  memset(dynamic_shared_memory, 0xff, dynamic_end - dynamic_shared_memory);
  do {
    for (unsigned t = 0; t < blockDim.x; t++) fibers[t].state = READY;
    for (unsigned i = 0; i < blockDim.x / 32; i++) run_warp(32 * in_order(i, blockDim.x / 32));
    for (unsigned t = 1; t < blockDim.x; t++)
      if (fibers[t].state != fibers[0].state || (fibers[t].state == AT_BARRIER && fibers[t].line != fibers[0].line))
        fail("part of a block missed a barrier");
    any_at_barrier = false;
    for (unsigned t = 0; t < blockDim.x; t++) any_at_barrier |= fibers[t].offered != 0;
  } while (fibers[0].state != DONE);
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

// Called by -fsanitize=alignment,bounds; the host itself would accept both.
extern "C" void __ubsan_handle_type_mismatch_v1(void*, void*) { fail("misaligned access"); }
extern "C" void __ubsan_handle_out_of_bounds(void*, void*) { fail("array index out of bounds"); }

// Returns what went wrong, or null.
extern "C" const char* launch(const Entry* entry, unsigned x, unsigned y, unsigned threads, unsigned shared,
                              const void* bytes, size_t size) {
  if (x < 1 || x > 0x7fffffff || y < 1 || y > 65535) return "invalid grid";
  if (threads < 1 || threads > MAX_THREADS || threads % 32) return "invalid block";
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
    for (Fiber& fiber : fibers) fiber.started = false;
  } else {
    for (unsigned j = 0; j < y; j++)
      for (unsigned i = 0; i < x; i++) blockIdx = {in_order(i, x), in_order(j, y), 0}, run_block();
  }
  sigaction(SIGSEGV, &old_segv, nullptr), sigaction(SIGFPE, &old_fpe, nullptr), sigaltstack(&old_stack, nullptr);
  return failure[0] && failed ? failure : nullptr;
}
