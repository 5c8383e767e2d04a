// The only code that knows about OpenMP.
#pragma once

#include "core/runtime/types.h"

namespace rk {

// Calls task(context, begin, end) on disjoint ranges that cover [0, count). `work` is the number of
// elements behind all of them: small jobs stay on the calling thread. The task must not throw.
// A long job is checked for an interrupt a few times a second, and then this throws.
void run_tasks(Index count, Index work, void (*task)(const void*, Index, Index),
               const void* context);

// Calls task(context, at) for each `at` in [0, count), on all threads however small the job or busy
// the machine.
void run_on_all_threads(Index count, void (*task)(const void*, Index), const void* context);

// `check` throws if the job is to stop. It is called on the job's own thread, with no task running.
void set_interrupt_check(void (*check)());

void set_num_threads(int count);
int num_threads();
bool has_openmp();

// Makes every later call serial: OpenMP's threads do not survive a fork, and waiting for them
// hangs.
void mark_forked();

}  // namespace rk
