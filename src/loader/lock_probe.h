/* Finds out whether the user's functions hold the interpreter's lock, which the trainer needs too.
 *
 * A function's CPU time does not tell, because libraries release the lock. So while the trainer is
 * waiting for a batch anyway, and cannot be the holder, its thread tries the lock now and then. A
 * trainer that is short of the lock may be too slow ever to wait, so it is made to, a few times. */
#pragma once

#include "loader/loader.h"

#define FL_LOCK_PROBE_INTERVAL FL_MILLISECOND

/* These need the loader's lock. */
bool fl_loader_wants_lock_probe(const fl_loader *loader);
/* Returns whether to wait FL_LOCK_PROBE_INTERVAL and probe, although the batch is ready. */
bool fl_loader_pauses_for_lock_probe(fl_loader *loader);
void fl_loader_warn_of_lock(fl_loader *loader);

/* The loader's lock must be free. */
void fl_loader_probe_lock(fl_loader *loader, fl_engine *engine);
