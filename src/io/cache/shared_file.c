#include "io/cache/shared_file.h"

#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/hash.h"
#include "base/numbers.h"
#include "io/cache/spill.h"
#include "io/local/local.h"

struct fl_shared_file {
    int descriptor;
    fl_shared_subject subject; /* its path is not kept */
    char path[PATH_MAX];       /* on the shelf; empty until the file is published */
    atomic_long size;
    void *mapping;
    size_t mapped;
};

/* The last bytes of a file, which follow its notes. */
typedef struct seal {
    int64_t size; /* of everything before the notes */
    fl_cache_key hash;
} seal;

static seal seal_of(const fl_shared_file *file, fl_cache_key key, const fl_vector *notes) {
    uint64_t facts[] = {file->subject.place, file->subject.version, (uint64_t)file->size};
    key = fl_cache_key_add(key, facts, sizeof facts);
    return (seal){file->size, fl_cache_key_add(key, notes->data, notes->size)};
}

/* A shared file stays open, so a program with many of them could run out of descriptors. Half are
 * left for other uses. */
static fl_shared_file *wrap(int descriptor, const fl_shared_subject *subject) {
    bool can_keep = descriptor >= 0 && descriptor < sysconf(_SC_OPEN_MAX) / 2;
    fl_shared_file *file = can_keep ? calloc(1, sizeof *file) : NULL;
    if (file) {
        file->descriptor = descriptor;
        file->subject = (fl_shared_subject){.place = subject->place, .version = subject->version};
    } else if (descriptor >= 0) {
        close(descriptor);
    }
    return file;
}

static bool find_path(fl_shared_file *file, fl_cache_key key) {
    return fl_cache_path(FL_TABLES, fl_shared_name(&file->subject, key).text, file->path);
}

/* When a lease is broken, the kernel signals the descriptor's owner, by default with the fatal
 * SIGIO. Readers poll with F_GETLEASE instead, so the owner is cleared. Taking the lease sets the
 * owner for a moment, so the signal is first changed to SIGURG, which is ignored by default. */
static bool take_lease(int descriptor, int type) {
    return fcntl(descriptor, F_SETSIG, SIGURG) == 0 && fcntl(descriptor, F_SETLEASE, type) == 0 &&
           fcntl(descriptor, F_SETOWN, 0) == 0;
}

/* The shared lock keeps the file from being evicted. Its modification time is its last use. */
static bool begin_reading(const fl_shared_file *file) {
    flock(file->descriptor, LOCK_SH | LOCK_NB);
    futimens(file->descriptor, NULL);
    return take_lease(file->descriptor, F_RDLCK);
}

/* ---- Writing */

static bool write_label(fl_shared_file *file, const char *path) {
    fl_vector label = {0};
    fl_vector_print(&label, FL_SHARED_LABEL);
    fl_cache_add_label(&label, path);
    bool is_written = !label.failed &&
                      fl_shared_file_append(file, &(fl_bytes){label.data, label.size + 1}, 1) == 0;
    fl_vector_free(&label);
    return is_written;
}

fl_shared_file *fl_shared_file_create(const fl_shared_subject *subject) {
    char shelf[PATH_MAX];
    if (!fl_cache_make_shelf(FL_TABLES, shelf))
        return NULL;
    fl_shared_file *file = wrap(open(shelf, O_TMPFILE | O_RDWR | O_CLOEXEC, S_IRUSR), subject);
    /* A lease is tried now, so that no work goes into a file that could not be read. */
    if (file && fl_cache_room(file->descriptor) >= subject->likely_size &&
        take_lease(file->descriptor, F_WRLCK) &&
        fcntl(file->descriptor, F_SETLEASE, F_UNLCK) == 0 && write_label(file, subject->path))
        return file;
    fl_shared_file_close(file);
    return NULL;
}

int64_t fl_shared_file_append(fl_shared_file *file, const fl_bytes *parts, int count) {
    int64_t size = 0;
    for (int i = 0; i < count; i++)
        size += (int64_t)parts[i].size;
    if (fl_cache_room(file->descriptor) < size)
        return -1;
    int64_t offset = atomic_fetch_add(&file->size, fl_round_up(size, sizeof(int64_t)));
    for (int64_t i = 0, at = offset; i < count; at += (int64_t)parts[i++].size)
        if (!fl_local_write(file->descriptor, at, parts[i].data, parts[i].size))
            return -1;
    return offset;
}

static fl_label path_of_descriptor(int descriptor) {
    fl_label path;
    snprintf(path.text, sizeof path.text, "/proc/self/fd/%d", descriptor);
    return path;
}

/* Nobody can take a lease on a file while it is open for writing. */
static bool end_writing(fl_shared_file *file) {
    int reader = open(path_of_descriptor(file->descriptor).text, O_RDONLY | O_CLOEXEC);
    if (reader < 0)
        return false;
    close(file->descriptor);
    file->descriptor = reader;
    return true;
}

bool fl_shared_file_publish(fl_shared_file *file, fl_cache_key key, const fl_vector *notes) {
    seal end = seal_of(file, key, notes);
    if (notes->failed || !fl_local_write(file->descriptor, end.size, notes->data, notes->size) ||
        !fl_local_write(file->descriptor, end.size + (int64_t)notes->size, &end, sizeof end) ||
        !end_writing(file) || !begin_reading(file))
        return false;
    /* The folder may have been deleted meanwhile. A file that gets no name still serves here. */
    char shelf[PATH_MAX];
    if (fl_cache_make_shelf(FL_TABLES, shelf) && find_path(file, key)) {
        unlink(file->path);
        (void)!linkat(AT_FDCWD, path_of_descriptor(file->descriptor).text, AT_FDCWD, file->path,
                      AT_SYMLINK_FOLLOW);
    }
    return true;
}

/* ---- Reading */

static bool read_notes(fl_shared_file *file, fl_cache_key key, fl_vector *notes) {
    /* A damaged seal must not make this read a whole table into memory. */
    enum { LARGEST_NOTES = 1 << 28 };
    struct stat facts;
    seal found;
    int64_t end = fstat(file->descriptor, &facts) == 0 ? facts.st_size - (off_t)sizeof found : -1;
    if (end < 0 || fl_spill_read(file->descriptor, end, &found, sizeof found, NULL) != FL_OK ||
        found.size < 0 || found.size > end || end - found.size > LARGEST_NOTES)
        return false;
    file->size = found.size;
    if (!fl_vector_extend(notes, (size_t)(end - found.size)) ||
        fl_spill_read(file->descriptor, found.size, notes->data, notes->size, NULL) != FL_OK)
        return false;
    seal expected = seal_of(file, key, notes);
    return memcmp(&found, &expected, sizeof found) == 0;
}

fl_shared_file *fl_shared_file_open(const fl_shared_subject *subject, fl_cache_key key,
                                    fl_vector *notes) {
    fl_label name = fl_shared_name(subject, key);
    fl_shared_file *file = wrap(fl_cache_open(FL_TABLES, name.text, O_RDONLY), subject);
    if (file && find_path(file, key) && begin_reading(file) && read_notes(file, key, notes))
        return file;
    fl_shared_file_close(file);
    return NULL;
}

void fl_shared_file_close(fl_shared_file *file) {
    if (!file)
        return;
    if (file->mapping)
        munmap(file->mapping, file->mapped);
    close(file->descriptor);
    free(file);
}

int64_t fl_shared_file_size(const fl_shared_file *file) { return file->size; }

int fl_shared_file_descriptor(const fl_shared_file *file) { return file->descriptor; }

const uint8_t *fl_shared_file_map(fl_shared_file *file, int64_t size) {
    void *mapping = mmap(NULL, (size_t)size, PROT_READ, MAP_SHARED, file->descriptor, 0);
    if (mapping == MAP_FAILED)
        return NULL;
    file->mapped = (size_t)size;
    return file->mapping = mapping;
}

bool fl_shared_file_is_unchanged(const fl_shared_file *file) {
    return fcntl(file->descriptor, F_GETLEASE) == F_RDLCK;
}

/* Another process may already have replaced the file with a sound one. */
void fl_shared_file_discard(const fl_shared_file *file) {
    struct stat own, named;
    if (fstat(file->descriptor, &own) == 0 && stat(file->path, &named) == 0 &&
        own.st_ino == named.st_ino)
        unlink(file->path);
}
