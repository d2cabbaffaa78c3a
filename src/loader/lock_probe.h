/* Finds out whether the user's functions hold the interpreter's lock, which the trainer needs too.
 *
 * A function's CPU time does not tell, because libraries release the lock. So while the trainer is
 * waiting for a batch anyway, and cannot be the holder, its thread tries the lock now and then. The
 * first batch is always waited for, so even a loader that keeps up gets probed. */
#pragma once

#include "loader/loader.h"

#define FL_LOCK_PROBE_INTERVAL FL_MILLISECOND

/* These two need the loader's lock. */
bool fl_loader_wants_lock_probe(const fl_loader *loader);
void fl_loader_warn_of_lock(fl_loader *loader);

/* The loader's lock must be free. */
void fl_loader_probe_lock(fl_loader *loader, fl_engine *engine);
