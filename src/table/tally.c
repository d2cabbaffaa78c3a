#include "table/tally.h"

#include <errno.h>
#include <jansson.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/hash.h"
#include "base/numbers.h"

/* The key of a number that is not an int64 or uint64 is this byte, followed by the bytes of the
 * double. No UTF-8 text starts with this byte. */
enum { MARK_OF_REAL = 0xff };

typedef struct entry {
    int64_t key_end, times;
} entry;

typedef struct fl_bucket {
    uint32_t hash;
    uint32_t number; /* the key's number plus one, or 0 if the bucket is empty */
} fl_bucket;

/* ---- Keys */

static fl_bytes key_of_whole(uint64_t size, bool negative, fl_key_room *room) {
    uint8_t *end = room->bytes + sizeof room->bytes, *at = end;
    do
        *--at = (uint8_t)('0' + size % 10);
    while (size /= 10);
    if (negative)
        *--at = '-';
    return (fl_bytes){at, (size_t)(end - at)};
}

static fl_bytes key_of_integer(int64_t value, fl_key_room *room) {
    return key_of_whole(value < 0 ? -(uint64_t)value : (uint64_t)value, value < 0, room);
}

static fl_bytes key_of_real(double value, fl_key_room *room) {
    if (isnan(value))
        return (fl_bytes){0};
    if (value >= -0x1p63 && value < 0x1p64 && value == trunc(value))
        return key_of_whole((uint64_t)fabs(value), value < 0, room);
    room->bytes[0] = MARK_OF_REAL;
    memcpy(room->bytes + 1, &value, sizeof value);
    return (fl_bytes){room->bytes, 1 + sizeof value};
}

fl_bytes fl_key_of_number(const void *number, fl_dtype dtype, fl_key_room *room) {
    if (fl_dtype_is_float(dtype))
        return key_of_real(fl_number_at(number, dtype, 0), room);
    int64_t whole;
    bool is_unsigned = dtype == FL_UINT64;
    fl_cast(&whole, is_unsigned ? FL_UINT64 : FL_INT64, number, dtype, 1, true);
    return is_unsigned ? key_of_whole((uint64_t)whole, false, room) : key_of_integer(whole, room);
}

static bool read_real(fl_bytes key, double *out) {
    if (key.size != 1 + sizeof *out || key.data[0] != MARK_OF_REAL)
        return false;
    memcpy(out, key.data + 1, sizeof *out);
    return true;
}

fl_label fl_key_label(fl_bytes key) {
    fl_label label;
    double real;
    if (read_real(key, &real))
        snprintf(label.text, sizeof label.text, "%.15g", real);
    else
        snprintf(label.text, sizeof label.text, "%.*s",
                 (int)fl_min((int64_t)key.size, sizeof label.text), (const char *)key.data);
    return label;
}

json_t *fl_key_to_json(fl_bytes key, fl_dtype dtype) {
    if (!fl_dtype_is_number(dtype))
        return json_stringn((const char *)key.data, key.size);
    double real;
    if (read_real(key, &real))
        return json_real(real);
    errno = 0;
    long long whole = strtoll(fl_key_label(key).text, NULL, 10);
    if (errno == 0)
        return json_integer(whole);
    return fl_dtype_is_float(dtype) ? json_real((double)strtoull(fl_key_label(key).text, NULL, 10))
                                    : json_stringn((const char *)key.data, key.size);
}

fl_bytes fl_key_from_json(const json_t *json, fl_key_room *room) {
    if (json_is_integer(json) || json_is_boolean(json))
        return key_of_integer(json_is_true(json) ? 1 : json_integer_value(json), room);
    if (json_is_real(json))
        return key_of_real(json_real_value(json), room);
    return (fl_bytes){(const uint8_t *)json_string_value(json), json_string_length(json)};
}

/* ---- The table */

static entry *entry_at(const fl_tally *tally, int64_t number) {
    return (entry *)tally->entries.data + number;
}

int64_t fl_tally_size(const fl_tally *tally) {
    return (int64_t)FL_VECTOR_COUNT(&tally->entries, entry);
}

fl_bytes fl_tally_key(const fl_tally *tally, int64_t number) {
    int64_t start = number > 0 ? entry_at(tally, number - 1)->key_end : 0;
    return (fl_bytes){(const uint8_t *)tally->keys.data + start,
                      (size_t)(entry_at(tally, number)->key_end - start)};
}

int64_t fl_tally_times(const fl_tally *tally, int64_t number) {
    return entry_at(tally, number)->times;
}

static uint32_t hash_of(fl_bytes key) { return (uint32_t)XXH3_64bits(key.data, key.size); }

/* Returns the bucket that holds the key, or the empty bucket where the key belongs. */
static fl_bucket *find_bucket(const fl_tally *tally, fl_bytes key, uint32_t hash) {
    for (uint64_t at = hash;; at++) {
        fl_bucket *bucket = &tally->buckets[at & tally->mask];
        if (bucket->number == 0)
            return bucket;
        if (bucket->hash != hash)
            continue;
        fl_bytes other = fl_tally_key(tally, bucket->number - 1);
        if (other.size == key.size && memcmp(other.data, key.data, key.size) == 0)
            return bucket;
    }
}

int64_t fl_tally_find(const fl_tally *tally, fl_bytes key) {
    return tally->buckets ? (int64_t)find_bucket(tally, key, hash_of(key))->number - 1 : -1;
}

static fl_status grow(fl_tally *tally, fl_error *error) {
    uint64_t mask = 2 * tally->mask | 15;
    fl_bucket *buckets = mask <= UINT32_MAX ? calloc(mask + 1, sizeof *buckets) : NULL;
    if (!buckets)
        return FL_OUT_OF_MEMORY(error);
    for (uint64_t i = 0; tally->buckets && i <= tally->mask; i++) {
        uint64_t at = tally->buckets[i].hash;
        while (tally->buckets[i].number > 0 && buckets[at & mask].number > 0)
            at++;
        if (tally->buckets[i].number > 0)
            buckets[at & mask] = tally->buckets[i];
    }
    free(tally->buckets);
    tally->buckets = buckets;
    tally->mask = mask;
    return FL_OK;
}

fl_status fl_tally_add(fl_tally *tally, fl_bytes key, int64_t times, fl_error *error) {
    if (2 * (uint64_t)fl_tally_size(tally) >= tally->mask)
        FL_TRY(grow(tally, error));
    uint32_t hash = hash_of(key);
    fl_bucket *bucket = find_bucket(tally, key, hash);
    if (bucket->number == 0) {
        fl_vector_add(&tally->keys, key.data, key.size);
        FL_TRY(fl_vector_check(&tally->keys, error));
        fl_vector_add(&tally->entries, &(entry){(int64_t)tally->keys.size}, sizeof(entry));
        FL_TRY(fl_vector_check(&tally->entries, error));
        *bucket = (fl_bucket){hash, (uint32_t)fl_tally_size(tally)};
    }
    entry_at(tally, bucket->number - 1)->times += times;
    return FL_OK;
}

static int compare_texts(const void *first, const void *second, void *tally) {
    fl_bytes a = fl_tally_key(tally, *(const int64_t *)first);
    fl_bytes b = fl_tally_key(tally, *(const int64_t *)second);
    int order = memcmp(a.data, b.data, a.size < b.size ? a.size : b.size);
    return order != 0 ? order : (a.size > b.size) - (a.size < b.size);
}

/* The result is a long double so that every 64-bit integer is exact. */
static long double number_of(fl_bytes key) {
    double real;
    if (read_real(key, &real))
        return real;
    uint64_t size = 0;
    for (size_t i = key.data[0] == '-'; i < key.size; i++)
        size = 10 * size + (uint64_t)(key.data[i] - '0');
    return key.data[0] == '-' ? -(long double)size : (long double)size;
}

static int compare_numbers(const void *first, const void *second, void *tally) {
    long double a = number_of(fl_tally_key(tally, *(const int64_t *)first));
    long double b = number_of(fl_tally_key(tally, *(const int64_t *)second));
    return (a > b) - (a < b);
}

int64_t *fl_tally_sort(const fl_tally *tally, bool are_numbers) {
    size_t count = (size_t)fl_tally_size(tally);
    int64_t *order = calloc(count + 1, sizeof *order);
    for (size_t i = 0; order && i < count; i++)
        order[i] = (int64_t)i;
    if (order)
        qsort_r(order, count, sizeof *order, are_numbers ? compare_numbers : compare_texts,
                (void *)tally);
    return order;
}

void fl_tally_free(fl_tally *tally) {
    fl_vector_free(&tally->keys);
    fl_vector_free(&tally->entries);
    free(tally->buckets);
}
