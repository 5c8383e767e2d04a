// Whether a team of threads is worth starting on the machine as it is now.
//
// OpenMP's threads spin at a barrier. If one of them has lost its core to another program, a job of
// microseconds takes that program's time slice, milliseconds. The settings that cure this belong to
// the whole process, torch included, and a pool of our own would spin against torch's. So we start
// no team while a stall is likely: when other processes leave under three quarters of a core per
// thread, or for up to a second after a team was slower than one thread.
#pragma once

namespace rk {

// Seconds on a steady clock.
double seconds_now();

// False while other processes use cores that the team needs, or after a team has stalled.
bool cores_are_free(int team, int cores, double now);

// `saved` is the time that a team's threads worked, less the time that its caller waited.
void note_team_run(double saved, double now);

}  // namespace rk
