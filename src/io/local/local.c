#include "io/local/local.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/hash.h"
#include "base/input_limits.h"
#include "io/list.h"

static uint64_t hash_time(uint64_t key, struct timespec time) {
    return fl_hash(fl_hash(key, (uint64_t)time.tv_sec), (uint64_t)time.tv_nsec);
}

/* The version covers ctime as well as mtime, because tools can set mtime back but not ctime. */
static fl_entry entry_from(const char *name, const struct stat *facts) {
    return (fl_entry){
        .name = name,
        .is_folder = S_ISDIR(facts->st_mode),
        .size = facts->st_size,
        .version = (uint32_t)hash_time(hash_time(0, facts->st_mtim), facts->st_ctim) | 1,
        .identity = fl_hash(facts->st_dev, facts->st_ino),
    };
}

static fl_status stat_path(fl_store *store, const char *path, fl_entry *out, fl_error *error) {
    struct stat facts;
    if (stat(path, &facts) != 0)
        return fl_error_from_errno(error, errno, "cannot open it");
    *out = entry_from(NULL, &facts);
    return FL_OK;
}

/* Many reads in flight can use up a low limit on open files. One of those reads will soon close its
 * file, so this tries again for about two seconds. */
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
    /* A broken link is listed as an empty file, so that it fails when read and is not left out. */
    struct stat facts = {0};
    if (fstatat(folder, name, &facts, 0) != 0 && errno != ENOENT && errno != ELOOP)
        return fl_error_from_errno(error, errno, name);
    fl_entry entry = entry_from(name, &facts);
    if (!entry.is_folder && !surely_file && !lister->wants_file(lister->context, name)) {
        entry.is_lost_folder = facts.st_mode == 0 && item->d_type == DT_LNK && !strchr(name, '.');
        if (!entry.is_lost_folder)
            return FL_OK;
    }
    return lister->add(lister->context, &entry, error);
}

static fl_status list_folder(fl_store *store, const char *path, const fl_lister *lister,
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

fl_status fl_local_read_open(int file, int64_t offset, uint8_t *data, size_t size,
                             fl_error *error) {
    for (size_t done = 0; done < size;) {
        ssize_t got = pread(file, data + done, size - done, offset + (off_t)done);
        if (got < 0 && errno != EINTR)
            return fl_error_from_errno(error, errno, "cannot read the file");
        if (got == 0)
            return FL_FAIL(error, FL_ERROR_DATA, "the file was cut short while it was being read");
        done += got > 0 ? (size_t)got : 0;
    }
    return FL_OK;
}

static fl_status check_sample(fl_change_check *change_check, int file, uint32_t version,
                              fl_error *error) {
    if (atomic_load_explicit(&change_check->version, memory_order_relaxed) == version)
        return FL_OK;
    fl_buffer *bytes;
    FL_TRY(fl_buffer_create(NULL, change_check->sample.size, &bytes, error));
    fl_status status =
        fl_local_read_open(file, change_check->sample.offset, bytes->data, bytes->size, error);
    if (status == FL_OK && fl_hash_bytes(0, bytes->data, bytes->size) != change_check->sample.hash)
        status = FL_FAIL(error, FL_ERROR_DATA, "the file has been replaced since it was opened");
    if (status == FL_OK)
        atomic_store_explicit(&change_check->version, version, memory_order_relaxed);
    fl_buffer_release(bytes);
    return status;
}

fl_status fl_local_check_unchanged(int file, fl_object *object, fl_error *error) {
    struct stat facts;
    if (fstat(file, &facts) != 0)
        return fl_error_from_errno(error, errno, "cannot read the file");
    if (!S_ISREG(facts.st_mode))
        return FL_FAIL(error, FL_ERROR_DATA, "it is not a regular file");
    if (object->size != FL_UNKNOWN_SIZE && facts.st_size != object->size)
        return FL_FAIL(error, FL_ERROR_DATA,
                       "the file has changed since it was listed, from %lld bytes to %lld",
                       (long long)object->size, (long long)facts.st_size);
    object->size = facts.st_size;
    return object->change_check
               ? check_sample(object->change_check, file, entry_from(NULL, &facts).version, error)
               : FL_OK;
}

fl_status fl_local_open(fl_object *object, int *out, fl_error *error) {
    /* Without O_NONBLOCK, opening a pipe would wait for a writer. */
    *out = open_patiently(object->path, O_NONBLOCK);
    if (*out < 0)
        return fl_error_from_errno(error, errno, "cannot open the file");
    fl_status status = fl_local_check_unchanged(*out, object, error);
    if (status != FL_OK)
        close(*out);
    return status;
}

fl_status fl_local_read(fl_object object, int64_t offset, void *data, size_t size,
                        fl_error *error) {
    int file;
    FL_TRY(fl_local_open(&object, &file, error));
    fl_status status = fl_local_read_open(file, offset, data, size, error);
    close(file);
    return status;
}

fl_status fl_local_read_whole(const char *path, fl_budget *budget, fl_buffer **out,
                              fl_error *error) {
    fl_object object = {.path = path, .size = FL_UNKNOWN_SIZE};
    int file;
    FL_TRY(fl_local_open(&object, &file, error));
    fl_buffer *bytes = NULL;
    fl_status status = fl_limit_check(FL_LIMIT_DOWNLOAD, object.size, "its size", error);
    if (status == FL_OK)
        status = fl_buffer_create(budget, object.size, &bytes, error);
    if (status == FL_OK)
        status = fl_local_read_open(file, 0, bytes->data, bytes->size, error);
    close(file);
    if (status == FL_OK)
        *out = bytes;
    else
        fl_buffer_release(bytes);
    return status;
}

bool fl_local_write(int file, int64_t offset, const void *data, size_t size) {
    for (size_t done = 0; done < size;) {
        ssize_t count = pwrite(file, (const char *)data + done, size - done, offset + (off_t)done);
        if (count < 0 && errno != EINTR)
            return false;
        done += count > 0 ? (size_t)count : 0;
    }
    return true;
}

static fl_status read_range(fl_store *store, fl_object object, int64_t offset, void *data,
                            size_t size, fl_error *error) {
    return fl_local_read(object, offset, data, size, error);
}

static fl_status read_whole(fl_store *store, const char *path, fl_budget *budget, fl_buffer **out,
                            fl_error *error) {
    return fl_local_read_whole(path, budget, out, error);
}

/* Resolved local paths have no scheme. They begin with a slash. */
const fl_store_class fl_local_store_class = {
    .traits = FL_STORE_CAN_LIST,
    .size = sizeof(fl_store),
    .stat = stat_path,
    .list = list_folder,
    .read = read_range,
    .read_whole = read_whole,
};
