#include "io/local/open_files.h"

#include <fcntl.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <sys/uio.h>
#include <unistd.h>

#include "io/local/local.h"

enum { CLOSED = -1 };

struct fl_open_files {
    int64_t count;
    atomic_int descriptors[]; /* Each changes at most once, from CLOSED. */
};

static atomic_long kept_in_process;

fl_status fl_open_files_create(int64_t count, fl_open_files **out, fl_error *error) {
    fl_open_files *files = malloc(sizeof *files + (size_t)count * sizeof(atomic_int));
    if (!files)
        return FL_OUT_OF_MEMORY(error);
    files->count = count;
    for (int64_t i = 0; i < count; i++)
        atomic_init(&files->descriptors[i], CLOSED);
    *out = files;
    return FL_OK;
}

void fl_open_files_destroy(fl_open_files *files) {
    for (int64_t i = 0; files && i < files->count; i++) {
        if (files->descriptors[i] == CLOSED)
            continue;
        close(files->descriptors[i]);
        kept_in_process--;
    }
    free(files);
}

/* The kernel gives out the lowest free descriptor, so a high one shows that few are left. */
static void keep_if_room(atomic_int *place, int descriptor) {
    struct rlimit limit = {0};
    getrlimit(RLIMIT_NOFILE, &limit);
    if ((rlim_t)++kept_in_process > limit.rlim_cur / 4 || (rlim_t)descriptor > limit.rlim_cur / 2 ||
        !atomic_compare_exchange_strong(place, &(int){CLOSED}, descriptor))
        kept_in_process--;
}

static fl_status borrow(fl_read_series *series, const fl_small_read *read, int *descriptor,
                        fl_error *error) {
    atomic_int *place = &series->files->descriptors[read->file];
    int64_t *checked = &series->checked[read->file % FL_REMEMBERED_CHECKS];
    fl_object object = read->object;
    *descriptor = *place;
    if (*descriptor == CLOSED) {
        FL_TRY(fl_local_open(&object, descriptor, error));
        keep_if_room(place, *descriptor);
    } else if (*checked != read->file + 1) {
        FL_TRY(fl_local_check_unchanged(*descriptor, &object, error));
    }
    *checked = read->file + 1;
    return FL_OK;
}

static void give_back(const fl_read_series *series, const fl_small_read *read, int descriptor) {
    if (series->files->descriptors[read->file] != descriptor)
        close(descriptor);
}

bool fl_read_series_try(fl_read_series *series, const fl_small_read *read) {
    int descriptor;
    if (borrow(series, read, &descriptor, NULL) != FL_OK)
        return false;
    bool is_done = preadv2(descriptor, &(struct iovec){read->data, read->size}, 1, read->offset,
                           RWF_NOWAIT) == (ssize_t)read->size;
    if (!is_done && read->size > 0)
        posix_fadvise(descriptor, read->offset, (off_t)read->size, POSIX_FADV_WILLNEED);
    give_back(series, read, descriptor);
    return is_done;
}

fl_status fl_read_series_wait(fl_read_series *series, const fl_small_read *read, fl_error *error) {
    int descriptor;
    FL_TRY(borrow(series, read, &descriptor, error));
    fl_status status = fl_local_read_open(descriptor, read->offset, read->data, read->size, error);
    give_back(series, read, descriptor);
    return status;
}
