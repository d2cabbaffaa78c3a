/* Preloaded, this counts a process's comparisons of strings, Python's own among them. */
#include <stdatomic.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>

static atomic_long count;

long count_comparisons(void) { return count; }

/* A program that a test starts adds its count to this file. */
__attribute__((destructor)) static void report(void) {
    const char *path = getenv("COMPARISONS_FILE");
    FILE *file = path ? fopen(path, "a") : NULL;
    if (file) {
        fprintf(file, "%ld\n", count_comparisons());
        fclose(file);
    }
}

static int compare(const unsigned char *a, const unsigned char *b, size_t size, int is_text) {
    count++;
    for (size_t i = 0; i < size; i++)
        if (a[i] != b[i] || (is_text && a[i] == 0))
            return a[i] - b[i];
    return 0;
}

int strcmp(const char *a, const char *b) {
    return compare((const void *)a, (const void *)b, SIZE_MAX, 1);
}

int strncmp(const char *a, const char *b, size_t size) {
    return compare((const void *)a, (const void *)b, size, 1);
}

int memcmp(const void *a, const void *b, size_t size) { return compare(a, b, size, 0); }
