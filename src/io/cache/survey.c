#include "io/cache/survey.h"

#include <dirent.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

#include "base/json.h"
#include "base/numbers.h"
#include "io/cache/item_log.h"
#include "io/cache/shared_file.h"
#include "io/path.h"

enum { DAY = 24 * 60 * 60, DAYS_TO_KEEP_AN_INDEX = 30 };

/* A file or a folder that is listed or deleted as a whole. */
typedef struct piece {
    const char *kind;
    char name[PATH_MAX]; /* Its path within the cache folder. */
    /* Its dataset's place on one line, and its key on the next. Either may be empty. */
    char label[2 * PATH_MAX];
    int64_t bytes, last_use;
} piece;

typedef struct survey {
    fl_cache_survey_options options;
    fl_strings datasets; /* The options' paths, resolved. */
    json_t *groups;      /* The sums so far, by kind and label. NULL if they are not wanted. */
    fl_status status;
    fl_error *error;
} survey;

/* ---- Choosing pieces and adding them up */

static bool lies_in(const char *place, size_t length, const char *folder) {
    size_t size = strlen(folder);
    while (size > 0 && folder[size - 1] == '/')
        size--;
    return length >= size && strncmp(place, folder, size) == 0 &&
           (length == size || place[size] == '/');
}

static bool is_chosen(const survey *self, const piece *found, size_t place_length,
                      const char *key) {
    fl_names datasets = fl_strings_view(&self->datasets);
    bool is_named = datasets.count == 0;
    for (size_t i = 0; i < datasets.count; i++)
        is_named |= place_length > 0 && lies_in(found->label, place_length, datasets.items[i]);
    double days = self->options.unused_days;
    return is_named && (!self->options.key || strcmp(self->options.key, key) == 0) &&
           (days <= 0 || (double)(time(NULL) - found->last_use) >= days * DAY);
}

static json_t *text_or_null(const char *text, size_t length) {
    return length > 0 ? json_stringn(text, length) : json_null();
}

static bool raise_to(json_t *group, const char *name, int64_t value) {
    json_t *number = json_object_get(group, name);
    return json_integer_set(number, fl_max(json_integer_value(number), value)) == 0;
}

static bool add_to_group(json_t *groups, const piece *found, size_t place_length, const char *key) {
    char name[sizeof found->label + 32];
    snprintf(name, sizeof name, "%s\n%s", found->kind, found->label);
    if (!json_object_get(groups, name))
        json_object_set_new(groups, name,
                            json_pack("{s:s, s:o, s:o, s:i, s:i}", "kind", found->kind, "dataset",
                                      text_or_null(found->label, place_length), "key",
                                      text_or_null(key, strlen(key)), "bytes", 0, "last_used", 0));
    json_t *group = json_object_get(groups, name);
    int64_t bytes = json_integer_value(json_object_get(group, "bytes")) + found->bytes;
    return raise_to(group, "bytes", bytes) && raise_to(group, "last_used", found->last_use);
}

static void visit(survey *self, piece *found) {
    /* A label is written as printable text, so a label that is not UTF-8 is damaged. */
    size_t size = strlen(found->label);
    if (fl_utf8_length((const uint8_t *)found->label, size) < size)
        *found->label = '\0';
    size_t place_length = strcspn(found->label, "\n");
    const char *key = found->label + place_length + (found->label[place_length] == '\n');
    if (self->status != FL_OK || !is_chosen(self, found, place_length, key))
        return;
    if (self->groups && !add_to_group(self->groups, found, place_length, key))
        self->status = FL_OUT_OF_MEMORY(self->error);
    /* An eviction has no groups, and passes over what it cannot delete. */
    if (self->options.clear && !fl_cache_delete(found->name) && self->groups)
        self->status = FL_FAIL(self->error, FL_ERROR_IO,
                               "%s in the cache folder cannot be deleted; it may belong to another "
                               "user, or a job may be writing to it",
                               found->name);
}

/* ---- Finding the pieces */

/* Adds a file's size and time to the piece. Returns false unless it is a regular file. */
static bool measure(piece *found, const char *folder, const char *name) {
    char path[PATH_MAX];
    struct stat facts;
    if (!fl_cache_path(folder, name, path) || lstat(path, &facts) != 0 || !S_ISREG(facts.st_mode))
        return false;
    found->bytes += facts.st_size;
    found->last_use = fl_max(found->last_use, facts.st_mtime);
    return true;
}

/* Reads the label that a file begins with, if the file begins with `prefix`. */
static void read_label(const survey *self, piece *found, const char *folder, const char *name,
                       const char *prefix) {
    char text[sizeof found->label] = "";
    int file = self->groups ? fl_cache_open(folder, name, O_RDONLY) : -1;
    if (file < 0)
        return;
    if (read(file, text, sizeof text - 1) > 0 && strncmp(text, prefix, strlen(prefix)) == 0)
        snprintf(found->label, sizeof found->label, "%s", text + strlen(prefix));
    close(file);
}

/* Returns true for exactly this many hexadecimal digits, followed by the ending. */
static bool is_own_name(const char *name, size_t digits, const char *ending) {
    return strspn(name, "0123456789abcdef") == digits && strcmp(name + digits, ending) == 0;
}

/* A process that is killed may leave an entry's draft or lock behind. */
static bool is_entry_name(const char *name) {
    return is_own_name(name, 32, "") || is_own_name(name, 32, ".draft") ||
           is_own_name(name, 32, ".lock");
}

/* Is given an entry of a folder, and a piece that has only its name. */
typedef void entry_function(survey *self, piece *found, const char *folder, const char *name);

static void for_each_entry(survey *self, const char *folder, entry_function *see) {
    char path[PATH_MAX];
    DIR *entries = fl_cache_shelf(folder, path) ? opendir(path) : NULL;
    if (!entries)
        return;
    for (const struct dirent *entry; self->status == FL_OK && (entry = readdir(entries));) {
        piece found = {0};
        snprintf(found.name, sizeof found.name, "%s/%s", folder, entry->d_name);
        see(self, &found, folder, entry->d_name);
    }
    closedir(entries);
}

/* Only a log's own files are deleted, and then its folder if that is empty. */
static void see_item_log(survey *self, piece *found, const char *folder, const char *name) {
    static const char *const files[] = {"index", "data", "loose", "claims", "about"};
    size_t prefix = strlen(FL_TEMPORARY_LOG);
    if (!is_own_name(name + (strncmp(name, FL_TEMPORARY_LOG, prefix) == 0 ? prefix : 0), 32, ""))
        return;
    bool exists[FL_COUNT(files)];
    for (size_t i = 0; i < FL_COUNT(files); i++)
        exists[i] = measure(found, found->name, files[i]);
    found->kind = "rows";
    read_label(self, found, found->name, "about", "");
    for (size_t i = 0; i < FL_COUNT(files); i++) {
        if (!exists[i])
            continue;
        snprintf(found->name, sizeof found->name, "%s/%s/%s", folder, name, files[i]);
        visit(self, found);
        found->bytes = 0;
    }
    char path[PATH_MAX];
    if (self->options.clear && fl_cache_path(folder, name, path))
        rmdir(path);
}

/* The files of a key-value store differ only in their extensions, and are touched together. */
static void see_jpeg_file(survey *self, piece *found, const char *folder, const char *name) {
    if (!is_own_name(name, 16, ".values"))
        return;
    static const char *const endings[] = {"keys", "about", "values"};
    char names[FL_COUNT(endings)][32];
    for (size_t i = 0; i < FL_COUNT(endings); i++) {
        snprintf(names[i], sizeof names[i], "%.16s.%s", name, endings[i]);
        measure(found, folder, names[i]);
    }
    found->kind = "JPEG indexes";
    read_label(self, found, folder, names[1], "");
    for (size_t i = 0; i < FL_COUNT(endings); i++, found->bytes = 0) {
        snprintf(found->name, sizeof found->name, "%s/%s", folder, names[i]);
        visit(self, found);
    }
}

/* Indexes are listed by the folder of their files, unless the caller may have named a file. */
static void see_index(survey *self, piece *found, const char *folder, const char *name) {
    if (!is_entry_name(name) || !measure(found, folder, name))
        return;
    found->kind = "indexes";
    read_label(self, found, folder, name, FL_INDEX_LABEL);
    char *slash = strrchr(found->label, '/');
    if (slash && fl_strings_find(&self->datasets, found->label) < 0)
        slash[slash == found->label] = '\0';
    visit(self, found);
}

static void see_table(survey *self, piece *found, const char *folder, const char *name) {
    bool is_own = is_own_name(name, FL_SHARED_NAME_DIGITS, "") || is_own_name(name, 32, ".lock");
    if (!is_own || !measure(found, folder, name))
        return;
    found->kind = "parsed CSV";
    read_label(self, found, folder, name, FL_SHARED_LABEL);
    visit(self, found);
}

static void see_fetched(survey *self, piece *found, const char *folder, const char *name) {
    found->kind = "remote data";
    if (is_entry_name(name) && measure(found, folder, name))
        visit(self, found);
}

static void see_folder_of_indexes(survey *self, piece *found, const char *folder,
                                  const char *name) {
    if (is_own_name(name, 2, ""))
        for_each_entry(self, found->name, see_index);
}

static void see_folder_of_fetched(survey *self, piece *found, const char *folder,
                                  const char *name) {
    if (is_own_name(name, 2, ""))
        for_each_entry(self, found->name, see_fetched);
}

static void see_all_that_expires(survey *self) {
    for_each_entry(self, FL_INDEXES, see_folder_of_indexes);
    for_each_entry(self, FL_JPEG_INDEXES, see_jpeg_file);
    for_each_entry(self, FL_TABLES, see_table);
}

/* ---- The two uses */

/* The modification time of an empty folder says when the last eviction began. */
void fl_cache_evict_old_indexes(void) {
    char stamp[PATH_MAX];
    struct stat facts;
    if (!fl_cache_shelf("last-eviction", stamp) ||
        (stat(stamp, &facts) == 0 && facts.st_mtime > time(NULL) - DAY))
        return;
    mkdir(stamp, 0777);
    if (utimensat(AT_FDCWD, stamp, NULL, 0) == 0)
        see_all_that_expires(
            &(survey){.options = {.unused_days = DAYS_TO_KEEP_AN_INDEX, .clear = true}});
}

static fl_status resolve_datasets(survey *self, fl_error *error) {
    for (size_t i = 0; i < self->options.datasets.count; i++) {
        char *path;
        FL_TRY(fl_path_resolve(self->options.datasets.items[i], &path, error));
        fl_vector label = {0};
        fl_cache_add_label(&label, path);
        free(path);
        fl_status status = fl_vector_check(&label, error);
        if (status == FL_OK)
            status = fl_strings_add(&self->datasets, label.data, error);
        fl_vector_free(&label);
        FL_TRY(status);
    }
    return FL_OK;
}

static fl_status write_result(const survey *self, char **json, fl_error *error) {
    char folder[PATH_MAX];
    if (!fl_cache_shelf("", folder))
        return FL_REFUSE(error, "there is no cache folder; set FEEDLINE_CACHE_DIR");
    folder[strlen(folder) - 1] = '\0';
    char *printable = fl_printable(folder);
    json_t *result = json_pack("{s:s, s:[]}", "folder", printable, "entries"), *group;
    free(printable);
    const char *name;
    bool failed = !result;
    json_object_foreach(self->groups, name, group) {
        failed |= json_array_append(json_object_get(result, "entries"), group) != 0;
    }
    char *text = failed ? NULL : fl_json_write(result, 0);
    json_decref(result);
    if (!text)
        return FL_OUT_OF_MEMORY(error);
    *json = text;
    return FL_OK;
}

fl_status fl_cache_survey(const fl_cache_survey_options *options, char **json, fl_error *error) {
    survey self = {.options = FL_CACHE_SURVEY_OPTIONS, .error = error};
    FL_TRY(fl_options_merge(&self.options, sizeof self.options, options, error));
    self.groups = json_object();
    self.status = self.groups ? resolve_datasets(&self, error) : FL_OUT_OF_MEMORY(error);
    for_each_entry(&self, FL_ITEM_LOGS, see_item_log);
    see_all_that_expires(&self);
    for_each_entry(&self, FL_FETCHED, see_folder_of_fetched);
    fl_status status = self.status == FL_OK ? write_result(&self, json, error) : self.status;
    json_decref(self.groups);
    fl_strings_free(&self.datasets);
    return status;
}
