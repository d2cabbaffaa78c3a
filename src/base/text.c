#include "base/text.h"

#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "base/hash.h"
#include "base/numbers.h"

fl_label fl_format_size(int64_t bytes) {
    static const char *const units[] = {"KiB", "MiB", "GiB", "TiB", "PiB"};
    fl_label label;
    snprintf(label.text, sizeof label.text, "%lld bytes", (long long)bytes);
    double value = (double)bytes;
    for (size_t i = 0; i < FL_COUNT(units) && value >= 1024; i++) {
        value /= 1024;
        snprintf(label.text, sizeof label.text, "%.1f %s", value, units[i]);
    }
    return label;
}

/* Returns the bytes in a unit such as "", "B", "k", "MB" or "GiB", or 0 if the unit is unknown. */
static double unit_bytes(const char *unit) {
    static const char prefixes[] = "KMGT";
    if (*unit == '\0' || strcasecmp(unit, "B") == 0)
        return 1;
    const char *prefix = strchr(prefixes, toupper((unsigned char)*unit));
    bool binary = strcasecmp(unit + 1, "iB") == 0 || strcasecmp(unit + 1, "i") == 0;
    if (!prefix || !(binary || unit[1] == '\0' || strcasecmp(unit + 1, "B") == 0))
        return 0;
    double bytes = 1;
    for (const char *at = prefixes; at <= prefix; at++)
        bytes *= binary ? 1024 : 1000;
    return bytes;
}

fl_status fl_parse_size(const char *text, int64_t *bytes, fl_error *error) {
    /* strtod is avoided because its decimal point follows the locale. */
    double digits = 0, divisor = 1;
    bool any_digit = false, in_fraction = false;
    const char *at = text + strspn(text, " ");
    for (; isdigit((unsigned char)*at) || (*at == '.' && !in_fraction); at++) {
        if (*at == '.') {
            in_fraction = true;
            continue;
        }
        any_digit = true;
        digits = digits * 10 + (*at - '0');
        divisor *= in_fraction ? 10 : 1;
    }
    double unit = unit_bytes(at + strspn(at, " "));
    double value = digits * unit / divisor;
    if (!any_digit || unit == 0 || !(value < (double)FL_HUGE_SIZE))
        return FL_REFUSE(error, "\"%s\" is not a size; write one like \"512MB\" or \"2GiB\"", text);
    *bytes = (int64_t)value;
    return FL_OK;
}

/* Returns the length of the UTF-8 character at `at`, or 0 if it is invalid or longer than
 * `room`. */
static size_t character_length(const uint8_t *at, size_t room) {
    static const uint32_t lowest[] = {0, 0, 0x80, 0x800, 0x10000};
    if (*at < 0x80)
        return 1;
    size_t length = 2 + (size_t)(*at >= 0xe0) + (size_t)(*at >= 0xf0);
    if (*at < 0xc0 || *at >= 0xf8 || length > room)
        return 0;
    uint32_t point = *at & (0x7fU >> length);
    for (size_t i = 1; i < length; i++) {
        if ((at[i] & 0xc0) != 0x80)
            return 0;
        point = point << 6 | (at[i] & 0x3fU);
    }
    bool surrogate = point >= 0xd800 && point < 0xe000;
    return point >= lowest[length] && point <= 0x10ffff && !surrogate ? length : 0;
}

size_t fl_utf8_length(const uint8_t *text, size_t size) {
    size_t sound = 0;
    for (size_t length; sound < size && (length = character_length(text + sound, size - sound));)
        sound += length;
    return sound;
}

/* Like character_length, but also returns 0 for a control character. The string must be
 * terminated. */
static size_t printable_length(const uint8_t *at) {
    bool is_control = *at < 0x20 || *at == 0x7f || (*at == 0xc2 && at[1] < 0xa0);
    return is_control ? 0 : character_length(at, SIZE_MAX);
}

void fl_vector_add_printable(fl_vector *vector, const char *text) {
    fl_vector_add(vector, "", 0);
    for (const unsigned char *at = (const unsigned char *)text; *at;) {
        size_t length = printable_length(at);
        if (length > 0)
            fl_vector_add(vector, at, length);
        else
            fl_vector_print(vector, "\\x%02x", *at);
        at += length > 0 ? length : 1;
    }
}

char *fl_printable(const char *text) {
    fl_vector printable = {0};
    fl_vector_add_printable(&printable, text);
    if (printable.failed)
        fl_vector_free(&printable);
    return printable.data;
}

/* ---- Lists of strings */

/* A list of up to this many strings is searched from its start. */
enum { LONGEST_WITHOUT_BUCKETS = 16, FEWEST_BUCKETS = 64 };

static bool equals_part(const char *string, const char *text, size_t length) {
    return strncmp(string, text, length) == 0 && string[length] == '\0';
}

/* Returns the bucket that holds the text, or the empty bucket where the text belongs. */
static uint32_t *find_bucket(const fl_strings *strings, const char *text, size_t length) {
    fl_names names = fl_strings_view(strings);
    for (uint64_t at = XXH3_64bits(text, length);; at++) {
        uint32_t *bucket = &strings->buckets[at & (strings->bucket_count - 1)];
        if (*bucket == 0 || equals_part(names.items[*bucket - 1], text, length))
            return bucket;
    }
}

/* Enters the strings from index `first` on in the buckets. Of equal strings, the first stays. */
static void fill_buckets(fl_strings *strings, size_t first) {
    fl_names names = fl_strings_view(strings);
    for (size_t i = first; strings->buckets && i < names.count; i++) {
        uint32_t *bucket = find_bucket(strings, names.items[i], strlen(names.items[i]));
        if (*bucket == 0)
            *bucket = (uint32_t)(i + 1);
    }
}

/* Makes sure that at most half the buckets are in use once the list has `count` strings. */
static fl_status reserve_buckets(fl_strings *strings, size_t count, fl_error *error) {
    if (count <= LONGEST_WITHOUT_BUCKETS || 2 * count <= strings->bucket_count)
        return FL_OK;
    size_t bucket_count = strings->buckets ? 2 * strings->bucket_count : FEWEST_BUCKETS;
    uint32_t *buckets = count < UINT32_MAX ? calloc(bucket_count, sizeof *buckets) : NULL;
    if (!buckets)
        return FL_OUT_OF_MEMORY(error);
    free(strings->buckets);
    strings->buckets = buckets;
    strings->bucket_count = bucket_count;
    fill_buckets(strings, 0);
    return FL_OK;
}

fl_status fl_strings_add(fl_strings *strings, const char *text, fl_error *error) {
    size_t index = fl_strings_view(strings).count;
    FL_TRY(reserve_buckets(strings, index + 1, error));
    char *copy = strdup(text);
    if (copy)
        fl_vector_add(&strings->pointers, (const void *)&copy, sizeof copy);
    if (!copy || strings->pointers.failed) {
        free(copy);
        return FL_OUT_OF_MEMORY(error);
    }
    fill_buckets(strings, index); // NOLINT(clang-analyzer-unix.Malloc): the vector holds the copy
    return FL_OK;
}

fl_status fl_strings_add_all(fl_strings *strings, fl_names names, fl_error *error) {
    for (size_t i = 0; i < names.count; i++)
        FL_TRY(fl_strings_add(strings, names.items[i], error));
    return FL_OK;
}

static int compare_strings(const void *a, const void *b) {
    return strcmp(*(const char *const *)a, *(const char *const *)b);
}

void fl_strings_sort_unique(fl_strings *strings) {
    char **items = (char **)strings->pointers.data;
    size_t count = FL_VECTOR_COUNT(&strings->pointers, char *);
    if (count == 0)
        return;
    qsort((void *)items, count, sizeof *items, compare_strings);
    size_t kept = 1;
    for (size_t i = 1; i < count; i++) {
        if (strcmp(items[i], items[kept - 1]) == 0)
            free(items[i]);
        else
            items[kept++] = items[i];
    }
    strings->pointers.size = kept * sizeof *items;
    if (strings->buckets)
        memset(strings->buckets, 0, strings->bucket_count * sizeof *strings->buckets);
    fill_buckets(strings, 0);
}

int64_t fl_strings_find_part(const fl_strings *strings, const char *text, size_t length) {
    if (strings->buckets)
        return (int64_t)*find_bucket(strings, text, length) - 1;
    fl_names names = fl_strings_view(strings);
    for (size_t i = 0; i < names.count; i++)
        if (equals_part(names.items[i], text, length))
            return (int64_t)i;
    return -1;
}

int64_t fl_strings_find(const fl_strings *strings, const char *text) {
    return fl_strings_find_part(strings, text, strlen(text));
}

fl_names fl_strings_view(const fl_strings *strings) {
    return (fl_names){(const char *const *)strings->pointers.data,
                      FL_VECTOR_COUNT(&strings->pointers, char *)};
}

void fl_strings_free(fl_strings *strings) {
    char **items = (char **)strings->pointers.data;
    for (size_t i = 0; i < FL_VECTOR_COUNT(&strings->pointers, char *); i++)
        free(items[i]);
    fl_vector_free(&strings->pointers);
    free(strings->buckets);
    *strings = (fl_strings){0};
}

int64_t fl_names_find(fl_names names, const char *name) {
    for (size_t i = 0; i < names.count; i++)
        if (strcmp(names.items[i], name) == 0)
            return (int64_t)i;
    return -1;
}

int64_t fl_names_search(fl_names names, const char *name) {
    if (names.count == 0)
        return -1;
    const char *const *found = (const char *const *)bsearch(
        (const void *)&name, (const void *)names.items, names.count, sizeof name, compare_strings);
    return found ? found - names.items : -1;
}
