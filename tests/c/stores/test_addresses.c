/* The table of the Hub's addresses: who resolves, and what is forgotten. */
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>

#include "io/hub/addresses.h"
#include "support.h"

enum { THREADS = 8, FILES = 500, MORE_THAN_FIT = 40000 };

typedef struct counted_table {
    fl_addresses addresses;
    atomic_long resolves, mistakes;
} counted_table;

typedef struct question {
    counted_table *table;
    char key[32];
} question;

static fl_status resolve(void *context, fl_address *out, fl_error *error) {
    question *asked = context;
    atomic_fetch_add(&asked->table->resolves, 1);
    fl_vector_print(&out->url, "%s", asked->key);
    return fl_vector_check(&out->url, error);
}

/* `stale` is the serial of an address that was refused, or 0. Returns the new address's serial. */
static int64_t obtain(counted_table *table, int file, int64_t stale) {
    question asked = {table};
    snprintf(asked.key, sizeof asked.key, "file %d", file);
    fl_address address = {.serial = stale};
    fl_status status =
        fl_addresses_obtain(&table->addresses, asked.key, resolve, &asked, &address, NULL);
    if (status != FL_OK || strcmp(address.url.data, asked.key) != 0 || address.serial <= stale)
        atomic_fetch_add(&table->mistakes, 1);
    fl_vector_free(&address.url);
    return address.serial;
}

static void a_full_table_forgets_what_was_used_least_recently(void **state) {
    counted_table table = {0};
    for (int file = 1; file <= MORE_THAN_FIT; file++) {
        obtain(&table, file, 0);
        obtain(&table, 0, 0);
    }
    obtain(&table, MORE_THAN_FIT - 30000, 0);
    assert_int_equal(table.resolves, MORE_THAN_FIT + 1);
    obtain(&table, 1, 0);
    assert_int_equal(table.resolves, MORE_THAN_FIT + 2);
    assert_int_equal(table.mistakes, 0);
    fl_addresses_free(&table.addresses);
}

/* The first round of resolves gave file n the serial n + 1. */
static void *find_every_address_stale(void *table) {
    for (int file = 0; file < FILES; file++)
        obtain(table, file, file + 1);
    return NULL;
}

static void threads_that_find_one_address_stale_resolve_it_once(void **state) {
    counted_table table = {0};
    for (int file = 0; file < FILES; file++)
        assert_int_equal(obtain(&table, file, 0), file + 1);
    pthread_t threads[THREADS];
    for (int i = 0; i < THREADS; i++)
        assert_int_equal(pthread_create(&threads[i], NULL, find_every_address_stale, &table), 0);
    for (int i = 0; i < THREADS; i++)
        pthread_join(threads[i], NULL);
    assert_int_equal(table.resolves, 2 * FILES);
    assert_int_equal(table.mistakes, 0);
    fl_addresses_free(&table.addresses);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_full_table_forgets_what_was_used_least_recently),
        cmocka_unit_test(threads_that_find_one_address_stale_resolve_it_once),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
