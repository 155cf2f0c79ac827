/* Launches that a thread of ours makes while Python goes on. A launch costs the driver about as much as a statement
 * costs the core, so a loop of small statements then runs up to twice as fast.
 *
 * Launches are pushed under the GIL, and made in order by whichever thread holds `serving`. The thread sleeps unless
 * launches come in quick succession. Nothing relies on it: `queue_drain` makes any launch that it has left. */
#ifndef BARACUDA_LAUNCH_QUEUE_H
#define BARACUDA_LAUNCH_QUEUE_H

#include <Python.h>
#include <sched.h>
#include <signal.h>
#include <stdatomic.h>
#include <time.h>

enum { QUEUE_LENGTH = 64, MOST_ARGUMENT_BYTES = 4096 };
/* The thread is woken by so many launches within so many nanoseconds, and sleeps when it has been idle for as long. */
enum { QUICK_LAUNCHES = 8, PATIENCE_NS = 400000 };
/* The driver's status for an error that it cannot name. */
enum { UNKNOWN = 999 };
enum { NO_THREAD, ASLEEP, WAKING, AWAKE };

typedef int (*LaunchKernel)(void*, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, void*,
                            const char**, void*);
typedef int (*SetContext)(void*);

typedef int (*SetAttribute)(size_t, int, const void*, size_t);
typedef int (*Matmul)(size_t, size_t, size_t, size_t, size_t, size_t, size_t, size_t, size_t, size_t, size_t, size_t,
                      size_t, size_t, size_t, void*);

/* With no threads it is a product: its function is cublasLtMatmul, and its arguments are a Product. */
typedef struct {
  void *function, *stream;
  unsigned blocks, layers, threads, shared;
} Launch;

typedef struct {
  LaunchKernel launch_kernel;
  SetContext set_context;
  void* context;
  PyThread_type_lock alarm;
  atomic_int state;
  /* The launches that were refused since the clock was last read, and what it read. */
  int refused;
  long long since;
  /* What each side writes has a cache line to itself. */
  _Alignas(64) atomic_size_t pushed;
  _Alignas(64) atomic_size_t made;
  atomic_int serving;
  struct {
    _Alignas(64) Launch launch;
    char arguments[MOST_ARGUMENT_BYTES];
  } entries[QUEUE_LENGTH];
} LaunchQueue;

/* As in Product of _backends/cuda/vendor/cublas.py. */
typedef struct {
  size_t a, b, bias, c, workspace, workspace_size;
  size_t handle, operation, one, zero, for_a, for_b, for_c, algorithm, set_attribute, bias_key;
} Product;

static inline int make_product(const Launch* l, const char* arguments) {
  Product p;
  memcpy(&p, arguments, sizeof p);
  if (p.bias && ((SetAttribute)p.set_attribute)(p.operation, (int)p.bias_key, &p.bias, sizeof p.bias)) return UNKNOWN;
  int status = ((Matmul)l->function)(p.handle, p.operation, p.one, p.a, p.for_a, p.b, p.for_b, p.zero, p.c, p.for_c,
                                     p.c, p.for_c, p.algorithm, p.workspace, p.workspace_size, l->stream);
  return status ? UNKNOWN : 0;
}

static inline int make_launch(LaunchKernel launch_kernel, const Launch* l, const char* arguments) {
  if (!l->threads) return make_product(l, arguments);
  return launch_kernel(l->function, l->blocks, l->layers, 1, l->threads, 1, 1, l->shared, l->stream, &arguments, NULL);
}

static inline long long nanoseconds(void) {
  struct timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  return now.tv_sec * 1000000000LL + now.tv_nsec;
}

/* One turn of a busy wait. Now and then it offers the core to the thread that it may be waiting for. */
static inline void spin(unsigned turn) {
  if (turn % 1024 == 1023) sched_yield();
#if defined(__x86_64__)
  __builtin_ia32_pause();
#elif defined(__aarch64__)
  __asm__ volatile("yield");
#endif
}

static inline int queue_is_empty(LaunchQueue* q) { return q->made == q->pushed; }

/* Make the launches that wait, unless another thread is doing so. One that fails stays, and its status is returned. */
static inline int queue_serve(LaunchQueue* q) {
  if (q->serving || atomic_exchange(&q->serving, 1)) return 0;
  int status = 0;
  while (!status && !queue_is_empty(q)) {
    size_t at = q->made % QUEUE_LENGTH;
    status = make_launch(q->launch_kernel, &q->entries[at].launch, q->entries[at].arguments);
    /* Another library may have left its own context current. */
    if (status && !q->set_context(q->context))
      status = make_launch(q->launch_kernel, &q->entries[at].launch, q->entries[at].arguments);
    if (!status) q->made++;
  }
  q->serving = 0;
  return status;
}

/* Return 0 once all that has been pushed is launched, or the status of a failure. Needs no GIL. */
static inline int queue_drain(LaunchQueue* q) {
  size_t wanted = q->pushed;
  int status = 0;
  for (unsigned turn = 0; !status && q->made < wanted; turn++) {
    status = queue_serve(q);
    spin(turn);
  }
  return status;
}

static inline void queue_thread(void* queue) {
  LaunchQueue* q = queue;
  sigset_t all;
  sigfillset(&all);
  pthread_sigmask(SIG_BLOCK, &all, NULL);
  q->set_context(q->context);
  for (;;) {
    q->state = AWAKE;
    long long busy_at = nanoseconds();
    for (unsigned turn = 1; turn % 64 || nanoseconds() - busy_at < PATIENCE_NS; turn++) {
      if (queue_is_empty(q) || q->serving) {
        spin(turn);
      } else {
        if (queue_serve(q)) break;
        busy_at = nanoseconds(), turn = 0;
      }
    }
    q->state = ASLEEP;
    queue_serve(q);
    PyThread_acquire_lock(q->alarm, WAIT_LOCK);
  }
}

static inline void queue_note_refusal(LaunchQueue* q) {
  if (++q->refused < QUICK_LAUNCHES) return;
  long long before = q->since;
  q->refused = 0, q->since = nanoseconds();
  int state = q->state;
  if (q->since - before > PATIENCE_NS || state >= WAKING) return;
  /* If no thread can be started, the state stays as it is now, and all launches are made by their callers. */
  q->state = WAKING;
  if (state == ASLEEP) PyThread_release_lock(q->alarm);
  else PyThread_start_new_thread(queue_thread, q);
}

/* Whether the launch was taken. If not, the caller drains the queue and makes it. Needs the GIL. */
static inline int queue_push(LaunchQueue* q, const Launch* launch, const char* arguments, size_t size) {
  if (q->state != AWAKE) return queue_note_refusal(q), 0;
  size_t pushed = q->pushed;
  if (pushed - q->made == QUEUE_LENGTH || size > MOST_ARGUMENT_BYTES) return 0;
  q->entries[pushed % QUEUE_LENGTH].launch = *launch;
  memcpy(q->entries[pushed % QUEUE_LENGTH].arguments, arguments, size);
  atomic_store_explicit(&q->pushed, pushed + 1, memory_order_release);
  return 1;
}

/* A queue lasts as long as the process. NULL if there is no memory for one. */
static inline LaunchQueue* queue_new(size_t launch_kernel, size_t set_context, size_t context) {
  LaunchQueue* q = aligned_alloc(64, sizeof(LaunchQueue));
  if (!q) return NULL;
  memset(q, 0, offsetof(LaunchQueue, entries));
  q->launch_kernel = (LaunchKernel)launch_kernel, q->set_context = (SetContext)set_context, q->context = (void*)context;
  q->alarm = PyThread_allocate_lock();
  return q->alarm && PyThread_acquire_lock(q->alarm, NOWAIT_LOCK) ? q : (free(q), NULL);
}

#endif
