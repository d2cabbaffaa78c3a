#include "io/cache/spill.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/environment.h"
#include "io/cache/folder.h"
#include "io/local/local.h"

#define SHELF "spill"

/* The status is always FL_ERROR_IO, so that the failure is never blamed on a row. */
static fl_status fail(int code, const char *doing, fl_error *error) {
    fl_error_from_errno(error, code, doing);
    fl_error_append(error, "; allow more memory, or set FEEDLINE_CACHE_DIR to a folder with room");
    if (error)
        error->status = FL_ERROR_IO;
    return FL_ERROR_IO;
}

static int open_in(const char *folder) {
    char path[PATH_MAX];
    if (snprintf(path, sizeof path, "%s/feedline-XXXXXX", folder) >= PATH_MAX)
        return -1;
    int file = mkostemp(path, O_CLOEXEC);
    if (file >= 0)
        unlink(path);
    return file;
}

fl_status fl_spill_open(int *spill, fl_error *error) {
    char shelf[PATH_MAX];
    int file = fl_cache_make_shelf(SHELF, shelf) ? open_in(shelf) : -1;
    if (file < 0)
        file = open_in(fl_environment("TMPDIR") ? fl_environment("TMPDIR") : "/tmp");
    if (file < 0)
        return fail(errno, "cannot make a file for the rows that do not fit in memory", error);
    *spill = file;
    return FL_OK;
}

void fl_spill_close(int spill) {
    if (spill != FL_NO_SPILL)
        close(spill);
}

fl_status fl_spill_write(int spill, int64_t offset, const void *data, size_t size,
                         fl_error *error) {
    return fl_local_write(spill, offset, data, size)
               ? FL_OK
               : fail(errno, "cannot write the rows that do not fit in memory", error);
}

fl_status fl_spill_read(int spill, int64_t offset, void *data, size_t size, fl_error *error) {
    for (size_t done = 0; done < size;) {
        ssize_t count = pread(spill, (char *)data + done, size - done, offset + (int64_t)done);
        if (count == 0 || (count < 0 && errno != EINTR))
            return fail(count == 0 ? EIO : errno,
                        "cannot read back the rows that did not fit in memory", error);
        done += count > 0 ? (size_t)count : 0;
    }
    return FL_OK;
}
