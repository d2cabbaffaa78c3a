#include "io/cache/folder.h"

#include <errno.h>
#include <fcntl.h>
#include <ftw.h>
#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/environment.h"
#include "base/hash.h"
#include "base/numbers.h"
#include "base/threads/cancel_scope.h"
#include "io/cache/survey.h"
#include "io/local/local.h"
#include "io/path.h"
#include "io/url.h"

/* The last bytes of every file. They show that the data is intact and belongs to the key. */
typedef struct seal {
    char format[8];
    fl_cache_key key;
    uint64_t hash;
} seal;

static seal seal_of(fl_cache_key key, const void *data, size_t size) {
    return (seal){"feedlin1", key, fl_hash_bytes(size, data, size)};
}

fl_cache_key fl_cache_key_add(fl_cache_key key, const void *bytes, size_t size) {
    XXH128_hash_t hash = XXH3_128bits_withSeed(bytes, size, key.halves[0]);
    return (fl_cache_key){{hash.low64, hash.high64 ^ fl_scramble(key.halves[1])}};
}

fl_cache_key fl_cache_key_add_path(fl_cache_key key, const char *path) {
    size_t length = fl_path_length(path);
    key = fl_cache_key_add(key, path, length);
    bool is_signed = fl_query_is_signed(path + length);
    for (const char *at = path + length; *at; at += length) {
        length = strcspn(++at, "&");
        if (!is_signed || !fl_parameter_is_signature(at))
            key = fl_cache_key_add(key, at, length);
    }
    return key;
}

bool fl_cache_shelf(const char *shelf, char path[PATH_MAX]) {
    const char *folder = fl_environment("FEEDLINE_CACHE_DIR"), *below = "";
    if (!folder && (folder = fl_environment("XDG_CACHE_HOME")))
        below = "/feedline";
    if (!folder && (folder = fl_environment("HOME")))
        below = "/.cache/feedline";
    return folder && snprintf(path, PATH_MAX, "%s%s/%s", folder, below, shelf) < PATH_MAX - 100;
}

static fl_label name_of(fl_cache_key key, const char *ending) {
    fl_label name;
    snprintf(name.text, sizeof name.text, "%02x/%016" PRIx64 "%016" PRIx64 "%s",
             (unsigned)(key.halves[0] >> 56), key.halves[0], key.halves[1], ending);
    return name;
}

bool fl_cache_path(const char *shelf, const char *name, char path[PATH_MAX]) {
    if (!fl_cache_shelf(shelf, path))
        return false;
    size_t used = strlen(path);
    return (size_t)snprintf(path + used, PATH_MAX - used, "/%s", name) < PATH_MAX - used;
}

static void make_folders_above(char *path) {
    for (char *slash = strchr(path + 1, '/'); slash; slash = strchr(slash + 1, '/')) {
        *slash = '\0';
        mkdir(path, 0777);
        *slash = '/';
    }
}

bool fl_cache_make_shelf(const char *shelf, char path[PATH_MAX]) {
    if (!fl_cache_path(shelf, "", path))
        return false;
    make_folders_above(path);
    return true;
}

static int create_file(char *path, int flags) {
    int file = open(path, flags | O_CREAT | O_CLOEXEC, 0666);
    if (file >= 0 || errno != ENOENT)
        return file;
    make_folders_above(path);
    return open(path, flags | O_CREAT | O_CLOEXEC, 0666);
}

int fl_cache_open(const char *shelf, const char *name, int flags) {
    char path[PATH_MAX];
    if (!fl_cache_path(shelf, name, path))
        return -1;
    return flags & O_CREAT ? create_file(path, flags) : open(path, flags | O_CLOEXEC);
}

static int delete_one(const char *path, const struct stat *facts, int kind, struct FTW *place) {
    (void)remove(path);
    return 0;
}

bool fl_cache_delete(const char *name) {
    enum { MOST_OPEN_FOLDERS = 8 };
    char path[PATH_MAX];
    if (!fl_cache_shelf(name, path))
        return true;
    nftw(path, delete_one, MOST_OPEN_FOLDERS, FTW_DEPTH | FTW_PHYS);
    struct stat facts;
    return lstat(path, &facts) != 0;
}

int64_t fl_cache_size(const char *shelf, fl_cache_key key) {
    char path[PATH_MAX];
    struct stat facts;
    bool found = fl_cache_path(shelf, name_of(key, "").text, path) && stat(path, &facts) == 0;
    return found && facts.st_size >= (off_t)sizeof(seal) ? facts.st_size - (off_t)sizeof(seal) : -1;
}

bool fl_cache_read(const char *shelf, fl_cache_key key, void *data, size_t size) {
    char path[PATH_MAX];
    if (!fl_cache_path(shelf, name_of(key, "").text, path))
        return false;
    fl_object file = {.path = path, .size = (int64_t)(size + sizeof(seal))};
    seal found;
    if (fl_local_read(file, (int64_t)size, &found, sizeof found, NULL) != FL_OK ||
        fl_local_read(file, 0, data, size, NULL) != FL_OK)
        return false;
    seal expected = seal_of(key, data, size);
    bool sound = memcmp(&found, &expected, sizeof found) == 0;
    if (sound)
        utimensat(AT_FDCWD, path, NULL, 0);
    else
        unlink(path);
    return sound;
}

int64_t fl_cache_room(int file) {
    struct statvfs disk;
    if (fstatvfs(file, &disk) != 0)
        return FL_HUGE_SIZE;
    double unit = (double)disk.f_frsize, spare = (double)disk.f_bavail * unit;
    double reserve = fmin(0.05 * (double)disk.f_blocks * unit, (double)(20 * FL_GIB));
    return (int64_t)fmin(spare - reserve, (double)FL_HUGE_SIZE);
}

/* The data goes into a draft file, which is then renamed. Writers of a key take turns, so a draft
 * that already exists was left by a writer that was killed. */
bool fl_cache_write(const char *shelf, fl_cache_key key, const void *data, size_t size) {
    char path[PATH_MAX], draft[PATH_MAX];
    if (!fl_cache_path(shelf, name_of(key, "").text, path) ||
        !fl_cache_path(shelf, name_of(key, ".draft").text, draft))
        return false;
    unlink(draft);
    int file = create_file(draft, O_WRONLY | O_EXCL);
    if (file < 0)
        return false;
    seal end = seal_of(key, data, size);
    bool written = fl_cache_has_room(file) && fl_local_write(file, 0, data, size) &&
                   fl_local_write(file, (int64_t)size, &end, sizeof end);
    written = close(file) == 0 && written && rename(draft, path) == 0;
    if (!written)
        unlink(draft);
    return written;
}

void fl_cache_add_label(fl_vector *label, const char *path) {
    fl_error without_secrets;
    fl_error_set(&without_secrets, FL_OK, "%.*s", (int)fl_path_length(path), path);
    fl_vector_print(label, "%s", "");
    fl_vector_add_printable(label, without_secrets.message);
}

void fl_cache_write_label(const char *shelf, const char *name, const fl_vector *label) {
    int file = label->failed ? -1 : fl_cache_open(shelf, name, O_WRONLY | O_CREAT | O_TRUNC);
    if (file < 0)
        return;
    fl_local_write(file, 0, label->data, label->size);
    close(file);
}

/* Release 0.1.0 kept indexes without labels, and may share the folder. */
static fl_cache_key labelled_key(const fl_index_recipe *recipe) {
    return fl_cache_key_add(recipe->key, FL_INDEX_LABEL, sizeof FL_INDEX_LABEL);
}

/* Returns the start of an index's file. */
static fl_vector label_of(const fl_index_recipe *recipe) {
    fl_vector label = {0};
    fl_vector_print(&label, FL_INDEX_LABEL);
    fl_cache_add_label(&label, recipe->path ? recipe->path : "");
    fl_vector_add(&label, "", 1);
    return label;
}

/* Puts the label before the index for as long as it is being written. This spares a copy of an
 * index that may take hundreds of megabytes. */
static void store_in_place(const fl_index_recipe *recipe, fl_vector *index) {
    fl_vector label = label_of(recipe);
    size_t size = index->size;
    if (!label.failed && fl_vector_extend(index, label.size)) {
        char *data = index->data;
        memmove(data + label.size, data, size);
        memcpy(data, label.data, label.size);
        fl_cache_write(FL_INDEXES, labelled_key(recipe), data, index->size);
        memmove(data, data + label.size, size + 1);
    }
    index->size = size;
    index->failed = false;
    fl_vector_free(&label);
}

bool fl_index_store(const fl_index_recipe *recipe, fl_bytes index) {
    fl_vector file = label_of(recipe);
    fl_vector_add(&file, index.data, index.size);
    bool is_stored =
        !file.failed && fl_cache_write(FL_INDEXES, labelled_key(recipe), file.data, file.size);
    fl_vector_free(&file);
    return is_stored;
}

bool fl_index_find(const fl_index_recipe *recipe, fl_vector *index) {
    fl_cache_key key = labelled_key(recipe);
    int64_t size = fl_cache_size(FL_INDEXES, key);
    char *data = size < 0 ? NULL : calloc((size_t)size + 1, 1);
    if (data && fl_cache_read(FL_INDEXES, key, data, (size_t)size) && strlen(data) < (size_t)size) {
        size_t start = strlen(data) + 1, rest = (size_t)size - start;
        *index = (fl_vector){memmove(data, data + start, rest + 1), rest, (size_t)size + 1};
        return true;
    }
    free(data);
    return false;
}

/* On a file system that has no locks this succeeds, and several processes may build the index. */
static fl_status take_lock(int lock, bool patient, fl_error *error) {
    while (lock >= 0 && flock(lock, LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK) {
        if (!patient)
            return FL_BUSY;
        FL_TRY(fl_sleep(20 * FL_MILLISECOND, error));
    }
    return FL_OK;
}

static fl_status build_index(const fl_index_recipe *recipe, fl_vector *index, fl_error *error) {
    fl_vector built = {0};
    fl_status status = recipe->build(recipe->context, &built, error);
    if (status == FL_OK)
        status = fl_vector_check(&built, error);
    if (status != FL_OK) {
        fl_vector_free(&built);
        return status;
    }
    fl_cache_evict_old_indexes();
    store_in_place(recipe, &built);
    fl_vector_trim(&built);
    *index = built;
    return FL_OK;
}

fl_status fl_index_obtain(const fl_index_recipe *recipe, bool patient, fl_vector *index,
                          fl_error *error) {
    if (fl_index_find(recipe, index))
        return FL_OK;
    fl_label name = name_of(recipe->key, ".lock");
    int lock = fl_cache_open(FL_INDEXES, name.text, O_RDWR | O_CREAT);
    fl_status status = take_lock(lock, patient, error);
    if (status == FL_OK) {
        if (!fl_index_find(recipe, index))
            status = build_index(recipe, index, error);
        char path[PATH_MAX];
        if (lock >= 0 && fl_cache_path(FL_INDEXES, name.text, path))
            unlink(path);
        /* Closing would not release the lock if a child forked meanwhile has the file open. */
        if (lock >= 0)
            flock(lock, LOCK_UN);
    }
    if (lock >= 0)
        close(lock);
    return status;
}

/* Linux allows a process about 65,000 mappings, and the allocator needs some of them. */
enum { SMALLEST_MAPPED = 64 * 1024, MOST_MAPPED = 40000 };
static atomic_int mapped_count;

static bool map_index(fl_cache_key key, fl_mapped_index *out) {
    int file = fl_cache_open(FL_INDEXES, name_of(key, "").text, O_RDONLY);
    if (file < 0)
        return false;
    struct stat facts;
    bool suits =
        fstat(file, &facts) == 0 && facts.st_size >= SMALLEST_MAPPED && mapped_count < MOST_MAPPED;
    uint8_t *data =
        suits ? mmap(NULL, (size_t)facts.st_size, PROT_READ, MAP_SHARED, file, 0) : MAP_FAILED;
    futimens(file, NULL);
    close(file);
    if (data == MAP_FAILED)
        return false;
    mapped_count++;
    fl_mapped_index index = {.mapping = {data, (size_t)facts.st_size}};
    size_t size = index.mapping.size - sizeof(seal);
    seal expected = seal_of(key, data, size);
    const uint8_t *label_end = memchr(data, '\0', size);
    if (!label_end || memcmp(data + size, &expected, sizeof expected) != 0) {
        fl_mapped_index_free(&index);
        return false;
    }
    index.bytes = (fl_bytes){label_end + 1, (size_t)(data + size - label_end - 1)};
    fl_mapped_index_rest(&index);
    *out = index;
    return true;
}

fl_status fl_index_map(const fl_index_recipe *recipe, bool patient, fl_mapped_index *out,
                       fl_error *error) {
    if (map_index(labelled_key(recipe), out))
        return FL_OK;
    fl_vector copy = {0};
    FL_TRY(fl_index_obtain(recipe, patient, &copy, error));
    if (map_index(labelled_key(recipe), out))
        fl_vector_free(&copy);
    else
        *out = (fl_mapped_index){.bytes = {copy.data, copy.size}, .copy = copy};
    return FL_OK;
}

void fl_mapped_index_rest(const fl_mapped_index *index) {
    if (index->mapping.data)
        madvise((void *)index->mapping.data, index->mapping.size, MADV_DONTNEED);
}

void fl_mapped_index_free(fl_mapped_index *index) {
    if (index->mapping.data) {
        munmap((void *)index->mapping.data, index->mapping.size);
        mapped_count--;
    }
    fl_vector_free(&index->copy);
    *index = (fl_mapped_index){0};
}
