/* Keeps the cache folder from filling the disk that checkpoints go to. */
#pragma once

#include <stdint.h>

/* Returns how many bytes the disk that holds the open file can take, while it keeps 5% or 20 GiB
 * free. The result may be negative. */
int64_t fl_cache_room(int file);
