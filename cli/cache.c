/* feedline cache: lists what the cache folder holds, and clears it. */
#include <stdlib.h>
#include <time.h>

#include "cli.h"

static long long number_in(const json_t *entry, const char *name) {
    return json_integer_value(json_object_get(entry, name));
}

static int largest_first(const void *first, const void *second) {
    long long a = number_in(*(json_t *const *)first, "bytes");
    long long b = number_in(*(json_t *const *)second, "bytes");
    return (a < b) - (a > b);
}

typedef struct size_text {
    char text[32];
} size_text;

static size_text format_size(long long bytes) {
    static const char *const units[] = {"B", "KiB", "MiB", "GiB", "TiB"};
    double size = (double)bytes;
    size_t unit = 0;
    for (; size >= 1024 && unit + 1 < sizeof units / sizeof *units; unit++)
        size /= 1024;
    size_text result;
    snprintf(result.text, sizeof result.text, "%.*f %s", unit > 0, size, units[unit]);
    return result;
}

static void print_entry(const json_t *entry) {
    time_t last_use = (time_t)number_in(entry, "last_used");
    struct tm date = {0};
    char day[32];
    localtime_r(&last_use, &date);
    strftime(day, sizeof day, "%Y-%m-%d", &date);
    printf("%10s  %-10s  %-12s  ", format_size(number_in(entry, "bytes")).text, day,
           json_string_value(json_object_get(entry, "kind")));
    const char *dataset = json_string_value(json_object_get(entry, "dataset"));
    const char *key = json_string_value(json_object_get(entry, "key"));
    print_text(stdout, dataset ? dataset : "-");
    if (key) {
        fputs(", key ", stdout);
        print_text(stdout, key);
    }
    putchar('\n');
}

static fl_status print_survey(const json_t *survey, bool cleared, fl_error *error) {
    const json_t *entries = json_object_get(survey, "entries");
    size_t count = json_array_size(entries);
    json_t **sorted = (json_t **)calloc(count + 1, sizeof(json_t *));
    if (!sorted)
        return fail(error, FL_ERROR_MEMORY, "out of memory");
    long long total = 0;
    for (size_t i = 0; i < count; i++) {
        sorted[i] = json_array_get(entries, i);
        total += number_in(sorted[i], "bytes");
    }
    qsort((void *)sorted, count, sizeof(json_t *), largest_first);
    if (count > 0)
        printf("%10s  %-10s  %-12s  %s\n", "Size", "Last used", "Kind", "Dataset");
    for (size_t i = 0; i < count; i++)
        print_entry(sorted[i]);
    free((void *)sorted);
    printf("%s %s %s\n", count > 0 ? format_size(total).text : "Nothing",
           cleared ? "deleted from" : "found in",
           json_string_value(json_object_get(survey, "folder")));
    return FL_OK;
}

fl_status run_cache(fl_names paths, const settings *given, fl_error *error) {
    fl_cache_survey_options options = FL_CACHE_SURVEY_OPTIONS;
    options.datasets = paths;
    options.key = given->key;
    options.unused_days = (double)given->unused_days;
    options.clear = given->clear;
    char *text;
    TRY(fl_cache_survey(&options, &text, error));
    json_t *survey = json_loads(text, 0, NULL);
    fl_free(text);
    if (!survey)
        return fail(error, FL_ERROR_MEMORY, "out of memory");
    if (given->json)
        return print_json(survey, error);
    fl_status status = print_survey(survey, given->clear, error);
    json_decref(survey);
    return status;
}
