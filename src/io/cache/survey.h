/* Looks through the cache folder, to list what it holds and to delete some of it. The folder may
 * hold other things too, so only files with names of Feedline's own pattern are ever touched. */
#pragma once

/* Deletes the indexes and the shared tables that nothing has used for a month. It looks at most
 * once a day, however many processes call it. */
void fl_cache_evict_old_indexes(void);
