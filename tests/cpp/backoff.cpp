// When teams pause after a stall, on a clock that the test moves.
#include "batch.h"
#include "core/runtime/contention.h"

namespace {

double now = rk::seconds_now();

// The pause that follows, in milliseconds. There are so many cores that no real load matters.
float after(double saved_ms) {
  rk::note_team_run(saved_ms / 1000, now);
  float pause = 0;
  for (now += 1e-6; !rk::cores_are_free(2, 1 << 20, now); now += 0.001) ++pause;
  return pause;
}

}  // namespace

int main() {
  print("waking_up", {after(-0.2), after(-0.2), after(-0.2)});
  print("stalls", {after(-4), after(-4), after(-4), after(-4), after(-4), after(-30)});
  print("recovered", {after(10), after(-4), after(10), after(-8)});
}
