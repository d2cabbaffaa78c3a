/* Names the shared files, and keeps their shelf from growing without bound. */
#include <dirent.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/hash.h"
#include "base/numbers.h"
#include "io/cache/shared_file.h"
#include "io/cache/survey.h"

/* A name is three hashes: of the user and the place, of the version, and of the key. */
enum { DIGITS_IN_HASH = FL_SHARED_NAME_DIGITS / 3 };

/* Deleting a smaller file would free little, and it may be what leads to a large one. Such files
 * still expire, and are still deleted when they are outdated. */
#define SMALLEST_EVICTED FL_MIB

fl_label fl_shared_name(const fl_shared_subject *subject, fl_cache_key key) {
    fl_label name;
    snprintf(name.text, sizeof name.text, "%016" PRIx64 "%016" PRIx64 "%016" PRIx64,
             fl_hash(subject->place, geteuid()), subject->version, key.halves[0]);
    return name;
}

typedef struct shelved_file {
    fl_label name;
    int64_t size, last_use;
} shelved_file;

static bool delete_unless_in_use(int shelf, const char *name) {
    int file = openat(shelf, name, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (file < 0)
        return false;
    bool is_deleted = flock(file, LOCK_EX | LOCK_NB) == 0 && unlinkat(shelf, name, 0) == 0;
    close(file);
    return is_deleted;
}

/* Deletes the subject's outdated files, and adds every file that is left to `list`. Returns the sum
 * of their sizes. */
static int64_t list_shelf(DIR *entries, int shelf, const fl_shared_subject *subject,
                          fl_vector *list) {
    fl_label own = fl_shared_name(subject, (fl_cache_key){0});
    int64_t used = 0;
    for (const struct dirent *entry; (entry = readdir(entries));) {
        const char *name = entry->d_name;
        struct stat facts;
        if (strspn(name, "0123456789abcdef") != FL_SHARED_NAME_DIGITS ||
            name[FL_SHARED_NAME_DIGITS] || fstatat(shelf, name, &facts, AT_SYMLINK_NOFOLLOW) != 0 ||
            !S_ISREG(facts.st_mode))
            continue;
        bool is_outdated = strncmp(name, own.text, DIGITS_IN_HASH) == 0 &&
                           strncmp(name, own.text, 2 * (size_t)DIGITS_IN_HASH) != 0;
        if (is_outdated && delete_unless_in_use(shelf, name))
            continue;
        shelved_file file = {.size = facts.st_size, .last_use = facts.st_mtime};
        memcpy(file.name.text, name, FL_SHARED_NAME_DIGITS);
        fl_vector_add(list, &file, sizeof file);
        used += file.size;
    }
    return used;
}

static int compare_last_uses(const void *first, const void *second) {
    const shelved_file *a = first, *b = second;
    return (a->last_use > b->last_use) - (a->last_use < b->last_use);
}

static void evict(const fl_shared_subject *subject) {
    int shelf = fl_cache_open(FL_TABLES, "", O_RDONLY | O_DIRECTORY);
    if (shelf < 0)
        return;
    DIR *entries = fdopendir(shelf);
    if (!entries) {
        close(shelf);
        return;
    }
    fl_cache_evict_old_indexes();
    fl_vector list = {0};
    int64_t used = list_shelf(entries, shelf, subject, &list);
    int64_t allowed = (used + fl_cache_room(shelf)) / 10 - subject->likely_size;
    shelved_file *files = list.data;
    size_t count = FL_VECTOR_COUNT(&list, shelved_file);
    if (count > 0)
        qsort(files, count, sizeof *files, compare_last_uses);
    for (size_t i = 0; i < count && used > allowed; i++)
        if (files[i].size >= SMALLEST_EVICTED && delete_unless_in_use(shelf, files[i].name.text))
            used -= files[i].size;
    fl_vector_free(&list);
    closedir(entries);
}

bool fl_shared_make_room(const fl_shared_subject *subject) {
    evict(subject);
    fl_shared_file *trial = fl_shared_file_create(subject);
    bool has_room = trial;
    fl_shared_file_close(trial);
    return has_room;
}
