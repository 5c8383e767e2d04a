#include "core/runtime/contention.h"

#include <sched.h>
#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <cstdio>
#include <ctime>
#include <mutex>

namespace rk {
namespace {

// The CPU seconds that other processes have used on our cores, up to a constant. Niced ones give
// way to us, and do not count. Where the system does not say, this never rises.
double cpu_time_of_others() {
  double used = 0;
#ifdef __linux__
  cpu_set_t ours;
  std::FILE* file = sched_getaffinity(0, sizeof ours, &ours) ? nullptr : fopen("/proc/stat", "re");
  if (!file) return 0;
  char line[512];
  while (std::fgets(line, sizeof line, file) && line[0] == 'c') {
    unsigned cpu;
    unsigned long long user, nice, system;
    if (line[3] != ' ' &&
        std::sscanf(line, "cpu%u %llu %llu %llu", &cpu, &user, &nice, &system) == 4 &&
        CPU_ISSET(cpu, &ours)) {
      used += static_cast<double>(user + system) / static_cast<double>(sysconf(_SC_CLK_TCK));
    }
  }
  std::fclose(file);
#endif
  return used - static_cast<double>(std::clock()) / CLOCKS_PER_SEC;
}

// The load of other processes, which foretells a stall without the cost of one.
class OtherLoad {
 public:
  // In cores: the mean between the last two readings.
  double at(double now) {
    if (now - read_at_ >= kInterval) {
      const double used = cpu_time_of_others();
      load_ = (used - used_) / (now - read_at_);
      used_ = used, read_at_ = now;
    }
    return load_;
  }

 private:
  static constexpr double kInterval = 0.1;  // the system counts in hundredths of a second
  double read_at_ = seconds_now(), used_ = cpu_time_of_others(), load_ = 0;
};

// Pauses teams after a stall, whatever caused it: a load that has just begun, other threads of this
// process, or a quota. What teams have saved pays for a rare stall, so that it causes no pause.
class Backoff {
 public:
  bool allows(double now) const { return now >= paused_until_; }

  void note(double saved, double now) {
    if (saved < 0 && saved > -kWakeUp) return;
    credit_ = std::min(credit_ + saved, kMaxCredit);
    if (credit_ == kMaxCredit) factor_ = 1;
    if (credit_ >= 0) return;
    paused_until_ = now + std::min(-credit_ * factor_, kMaxPause);
    factor_ = std::min(4 * factor_, kMaxFactor);
    credit_ = 0;
  }

 private:
  // In seconds. Waking a sleeping team is no stall.
  static constexpr double kWakeUp = 0.0005, kMaxCredit = 0.005, kMaxPause = 1;
  static constexpr double kMaxFactor = 64;
  double credit_ = 0, paused_until_ = 0;
  double factor_ = 1;  // a pause's length over the stall's
};

std::mutex state_mutex;
OtherLoad other_load;
Backoff backoff;

}  // namespace

double seconds_now() {
  return std::chrono::duration<double>(std::chrono::steady_clock::now().time_since_epoch()).count();
}

bool cores_are_free(int team, int cores, double now) {
  const std::lock_guard<std::mutex> lock(state_mutex);
  // A reading is only good to about a quarter of a core for each that is in use.
  return other_load.at(now) < cores - 0.75 * team && backoff.allows(now);
}

void note_team_run(double saved, double now) {
  const std::lock_guard<std::mutex> lock(state_mutex);
  backoff.note(saved, now);
}

}  // namespace rk
