#include "io/cache/room.h"

#include <math.h>
#include <sys/statvfs.h>

#include "base/numbers.h"

int64_t fl_cache_room(int file) {
    struct statvfs disk;
    if (fstatvfs(file, &disk) != 0)
        return FL_HUGE_SIZE;
    double unit = (double)disk.f_frsize, spare = (double)disk.f_bavail * unit;
    double reserve = fmin(0.05 * (double)disk.f_blocks * unit, (double)(20 * FL_GIB));
    return (int64_t)fmin(spare - reserve, (double)FL_HUGE_SIZE);
}
