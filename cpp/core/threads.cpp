#include "core/threads.h"

#include <pthread.h>

#include <algorithm>
#include <atomic>

#ifdef _OPENMP
#include <omp.h>
#endif

namespace rk {
namespace {

std::atomic<bool> forked{false};

#ifdef _OPENMP
// Below this, starting and joining the team costs about as much as it saves.
constexpr Index kMinParallelWork = 1 << 16;

// OpenMP aborts the process if it cannot start a thread, so wild settings are cut down.
const int max_threads = std::max(16, 4 * omp_get_num_procs());
const int default_threads = std::clamp(omp_get_max_threads(), 1, max_threads);
#else
const int max_threads = 1;
const int default_threads = 1;
#endif

std::atomic<int> threads{default_threads};
[[maybe_unused]] const int fork_handler = pthread_atfork(nullptr, nullptr, mark_forked);

}  // namespace

void run_tasks(Index count, [[maybe_unused]] Index work, void (*task)(const void*, Index, Index),
               const void* context) {
#ifdef _OPENMP
  // The team is whole or absent: libgomp ends the threads that a smaller team leaves out.
  const int team = num_threads();
  if (team > 1 && count > 1 && work >= kMinParallelWork) {
    std::atomic<Index> next{0};
#pragma omp parallel num_threads(team)
    for (Index begin = next.load(); begin < count;) {
      // Long ranges first, so that threads stream, and fault in fresh pages, far from each other.
      const Index end = begin + std::max<Index>(1, (count - begin) / (3 * team));
      if (next.compare_exchange_weak(begin, end)) {
        task(context, begin, end);
        begin = next.load();
      }
    }
    return;
  }
#endif
  if (count > 0) task(context, 0, count);
}

void set_num_threads(int count) { threads = std::clamp(count, 1, max_threads); }

int num_threads() { return forked ? 1 : threads.load(); }

bool has_openmp() { return max_threads > 1; }

void mark_forked() { forked = true; }

}  // namespace rk
