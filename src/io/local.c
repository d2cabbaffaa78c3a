/* The file system, local or mounted. Files are read with pread, never mapped: a mapped file that
 * shrinks kills the process. */
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/hash.h"
#include "io/store.h"

static fl_entry entry_from(const char *name, const struct stat *facts) {
    return (fl_entry){
        .name = name,
        .is_folder = S_ISDIR(facts->st_mode),
        .size = facts->st_size,
        .identity = fl_hash(facts->st_dev, facts->st_ino),
    };
}

static fl_status local_stat(const fl_store *store, const char *path, fl_entry *out,
                            fl_error *error) {
    struct stat facts;
    if (stat(path, &facts) != 0)
        return fl_error_from_errno(error, errno, "cannot open it");
    *out = entry_from(NULL, &facts);
    return FL_OK;
}

/* Many reads in flight can use up a low limit on open files; one of them will soon be done. */
static int open_patiently(const char *path, int flags) {
    for (int tries = 0;; tries++) {
        int file = open(path, flags | O_RDONLY | O_CLOEXEC);
        if (file >= 0 || (errno != EMFILE && errno != EINTR) || tries == 2000)
            return file;
        usleep(1000);
    }
}

static fl_status list_entry(int folder, const struct dirent *item, const fl_lister *lister,
                            fl_error *error) {
    const char *name = item->d_name;
    if (strcmp(name, ".") == 0 || strcmp(name, "..") == 0)
        return FL_OK;
    bool surely_file = item->d_type == DT_REG;
    if (surely_file && !lister->wants_file(lister->context, name))
        return FL_OK;
    /* A broken link is listed as an empty file, so that reading it is an error and not a gap. */
    struct stat facts = {0};
    if (fstatat(folder, name, &facts, 0) != 0 && errno != ENOENT && errno != ELOOP)
        return fl_error_from_errno(error, errno, name);
    fl_entry entry = entry_from(name, &facts);
    if (!entry.is_folder && !surely_file && !lister->wants_file(lister->context, name))
        return FL_OK;
    return lister->add(lister->context, &entry, error);
}

static fl_status local_list(const fl_store *store, const char *path, const fl_lister *lister,
                            fl_error *error) {
    int descriptor = open_patiently(path, O_DIRECTORY);
    DIR *folder = descriptor >= 0 ? fdopendir(descriptor) : NULL;
    if (!folder) {
        int code = errno;
        if (descriptor >= 0)
            close(descriptor);
        return fl_error_from_errno(error, code, "cannot list the folder");
    }
    fl_status status = FL_OK;
    while (status == FL_OK) {
        errno = 0;
        const struct dirent *item = readdir(folder);
        if (!item) {
            if (errno != 0)
                status = fl_error_from_errno(error, errno, "cannot list the folder");
            break;
        }
        status = list_entry(descriptor, item, lister, error);
    }
    closedir(folder);
    return status;
}

static fl_status read_open_file(int file, const fl_read *read, fl_error *error) {
    struct stat facts;
    if (fstat(file, &facts) != 0)
        return fl_error_from_errno(error, errno, "cannot read the file");
    if (!S_ISREG(facts.st_mode))
        return FL_FAIL(error, FL_ERROR_DATA, "it is not a regular file");
    if (facts.st_size != read->object_size)
        return FL_FAIL(error, FL_ERROR_DATA,
                       "the file has changed since it was listed, from %lld bytes to %lld",
                       (long long)read->object_size, (long long)facts.st_size);
    for (size_t done = 0; done < read->into->size;) {
        ssize_t got = pread(file, read->into->data + done, read->into->size - done,
                            read->offset + (off_t)done);
        if (got < 0 && errno != EINTR)
            return fl_error_from_errno(error, errno, "cannot read the file");
        if (got == 0)
            return FL_FAIL(error, FL_ERROR_DATA, "the file was cut short while it was being read");
        done += got > 0 ? (size_t)got : 0;
    }
    return FL_OK;
}

static fl_status read_range(const fl_read *read, fl_error *error) {
    if (atomic_load(&read->cancelled))
        return FL_FAIL(error, FL_ERROR_CANCELLED, "the read was cancelled");
    /* Without O_NONBLOCK, opening a pipe would wait for a writer. */
    int file = open_patiently(read->path, O_NONBLOCK);
    if (file < 0)
        return fl_error_from_errno(error, errno, "cannot open the file");
    fl_status status = read_open_file(file, read, error);
    close(file);
    return status;
}

static void run_read(fl_task *task) {
    fl_read *read = FL_CONTAINER(task, fl_read, task);
    fl_error error;
    read->done(read, read_range(read, &error) == FL_OK ? NULL : &error);
}

static void local_submit(const fl_store *store, fl_read *read, fl_task_pool *blocking) {
    read->task.run = run_read;
    fl_task_pool_submit(blocking, &read->task);
}

static void local_cancel(const fl_store *store, fl_read *read) {
    atomic_store(&read->cancelled, true);
}

const fl_store fl_local_store = {local_stat, local_list, local_submit, local_cancel};
