/* Makes columns from folders such as year=2024. */
#include "sources/files/files.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "io/url.h"

typedef struct partition {
    char key[NAME_MAX * 4], *value;
} partition;

/* Advances `rest` past the next folder that is named key=value. False if there is no
 * such folder. */
static bool next_partition(const char **rest, partition *out) {
    for (size_t length; (*rest)[length = strcspn(*rest, "/?")] == '/';) {
        snprintf(out->key, sizeof out->key, "%.*s", (int)length, *rest);
        *rest += length + 1;
        out->value = strchr(out->key, '=');
        if (!out->value || out->value == out->key)
            continue;
        *out->value++ = '\0';
        fl_url_decode(out->key, false);
        fl_url_decode(out->value, false);
        return true;
    }
    return false;
}

fl_status fl_partition_keys(const fl_files *files, fl_strings *keys, fl_error *error) {
    for (int64_t file = 0; file < fl_files_count(files); file++) {
        const char *rest = fl_files_relative(files, file);
        for (partition found; next_partition(&rest, &found);)
            if (fl_strings_find(keys, found.key) < 0)
                FL_TRY(fl_strings_add(keys, found.key, error));
    }
    return FL_OK;
}

/* Returns the file's value for the key, which is kept in `found`; or NULL if the value
 * is missing. */
static const char *value_of(const fl_files *files, int64_t file, const char *key,
                            partition *found) {
    for (const char *rest = fl_files_relative(files, file); next_partition(&rest, found);)
        if (strcmp(found->key, key) == 0)
            return strcmp(found->value, "__HIVE_DEFAULT_PARTITION__") == 0 ? NULL : found->value;
    return NULL;
}

/* Only a number's plainest spelling counts, so "007" stays text. */
static bool read_whole_number(const char *text, int64_t *number) {
    char again[32];
    *number = strtoll(text, NULL, 10);
    snprintf(again, sizeof again, "%lld", (long long)*number);
    return strcmp(text, again) == 0;
}

fl_status fl_partition_values(const fl_files *files, const char *key, fl_column *out,
                              fl_error *error) {
    partition found;
    int64_t number, count = fl_files_count(files);
    fl_type type = {.dtype = FL_INT64, .nullable = true};
    for (int64_t file = 0; file < count; file++) {
        const char *value = value_of(files, file, key, &found);
        if (value && !read_whole_number(value, &number))
            type = (fl_type){.dtype = FL_TEXT};
    }
    FL_TRY(fl_column_init(out, &type, count, fl_type_is_fixed(&type), NULL, error));
    for (int64_t file = 0; file < count; file++) {
        const char *value = value_of(files, file, key, &found);
        fl_array cell = {
            .dtype = type.dtype, .data = (void *)value, .size = value ? strlen(value) : 0};
        if (value && type.dtype == FL_INT64 && read_whole_number(value, &number))
            cell = (fl_array){.dtype = FL_INT64, .data = &number, .size = sizeof number};
        FL_TRY(fl_column_set(out, file, &cell, error));
    }
    return FL_OK;
}
