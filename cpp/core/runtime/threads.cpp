#include "core/runtime/threads.h"

#include <pthread.h>

#include <algorithm>
#include <atomic>

#ifdef _OPENMP
#include <omp.h>
#endif

#include "core/runtime/contention.h"

namespace rk {
namespace {

// Below this, starting and joining the team costs about as much as it saves.
constexpr Index kMinParallelWork = 1 << 16;
// One range is never more, so that the slowest kernel ends it in a fraction of a second.
constexpr double kMaxRangeWork = 1 << 22;
// The seconds between two checks for an interrupt. A team is joined for each.
constexpr double kRound = 0.2;
// A job with this many seconds to go gains from a team even if it stalls.
constexpr double kWorthAStall = 0.025;

#ifdef _OPENMP
const int cores = omp_get_num_procs();
// OpenMP aborts the process if it cannot start a thread, so wild settings are cut down.
const int max_threads = std::max(16, 4 * cores);
const int default_threads = std::clamp(omp_get_max_threads(), 1, max_threads);
#else
const int cores = 1, max_threads = 1, default_threads = 1;
#endif

std::atomic<int> threads{default_threads};
std::atomic<bool> forked{false};
[[maybe_unused]] const int fork_handler = pthread_atfork(nullptr, nullptr, mark_forked);
void (*interrupt_check)() = [] {};

class Job {
 public:
  Job(Index count, Index work, void (*task)(const void*, Index, Index), const void* context)
      : count_(count),
        max_range_(static_cast<Index>(std::clamp(kMaxRangeWork / work * count, 1.0, 1.0 * count))),
        task_(task),
        context_(context) {}

  bool is_done() const { return next_ == count_; }

  // Returns the seconds that the rest would take at this pace.
  double run_one_range(double start) {
    const Index first = next_;
    const double took = take_ranges(1, start) - start;
    return took * static_cast<double>(count_ - next_) / static_cast<double>(next_ - first);
  }

  // The team is whole or absent: libgomp ends the threads that a smaller team leaves out.
  void run_in_team(int team, double start) {
    std::atomic<Index> worked_ns{0};
#ifdef _OPENMP
#pragma omp parallel num_threads(team)
#endif
    {
      const double arrived = seconds_now();
      // Long ranges first, so that threads stream, and fault in fresh pages, far from each other.
      worked_ns += static_cast<Index>(1e9 * (take_ranges(3 * team, start + kRound) - arrived));
    }
    const double end = seconds_now();
    if (team <= cores) note_team_run(1e-9 * worked_ns - (end - start), end);
  }

 private:
  // Takes one in `parts` of what is left, over and over. Returns the time at which it stopped.
  double take_ranges(int parts, double deadline) {
    Index taken = 0;
    for (Index begin = next_; begin < count_;) {
      const Index end = begin + std::clamp<Index>((count_ - begin) / parts, 1, max_range_);
      if (!next_.compare_exchange_weak(begin, end)) continue;
      task_(context_, begin, end);
      taken += end - begin;  // a short job is spared the clock
      if (taken >= max_range_ && seconds_now() >= deadline) break;
      begin = next_;
    }
    return seconds_now();
  }

  const Index count_, max_range_;
  void (*const task_)(const void*, Index, Index);
  const void* const context_;
  std::atomic<Index> next_{0};
};

}  // namespace

void run_tasks(Index count, Index work, void (*task)(const void*, Index, Index),
               const void* context) {
  if (count == 0) return;
  if (count == 1 || work < kMinParallelWork) return task(context, 0, count);
  Job job(count, work, task, context);
  double now = seconds_now(), checked_at = now;
  for (bool is_long = false;;) {
    const int team = num_threads();
    // Whoever asks for more threads than cores gets them. libgomp then hardly spins.
    if (team > 1 && (is_long || team > cores || cores_are_free(team, cores, now))) {
      job.run_in_team(team, now);
    } else {
      is_long = job.run_one_range(now) > kWorthAStall;
    }
    if (job.is_done()) return;
    if (now = seconds_now(); now - checked_at >= kRound) {
      interrupt_check();
      checked_at = now = seconds_now();
    }
  }
}

void run_on_all_threads(Index count, void (*task)(const void*, Index), const void* context) {
#ifdef _OPENMP
  // Guided, so that a thread which is held up does not hold the others back.
#pragma omp parallel for num_threads(num_threads()) schedule(guided)
#endif
  for (Index at = 0; at < count; ++at) task(context, at);
}

void set_interrupt_check(void (*check)()) { interrupt_check = check; }

void set_num_threads(int count) { threads = std::clamp(count, 1, max_threads); }

int num_threads() { return forked ? 1 : threads.load(); }

bool has_openmp() { return max_threads > 1; }

void mark_forked() { forked = true; }

}  // namespace rk
