#include "io/hub/addresses.h"

#include <stdlib.h>

#include "base/clock.h"
#include "base/hash.h"
#include "base/threads/cancel_scope.h"
#include "base/threads/fork.h"

/* An address takes a kilobyte or two, and lasts an hour. In that time the Hub allows an anonymous
 * user 36,000 resolves. */
enum { MOST_ADDRESSES = 32768, CHAINS = 8192 };

typedef struct fl_known_address {
    struct fl_known_address *next;
    /* An entry is in `by_use`, and can be evicted, only while it is not being resolved. */
    fl_link link;
    bool is_being_resolved;
    unsigned generation; /* Of the process that is resolving it; see base/threads/fork.h. */
    fl_address address;  /* Its serial is 0 until a resolve has succeeded. */
    fl_error *failure;   /* Why the latest resolve failed, or NULL. */
    char key[];
} entry;

/* The lock is held across a fork, so that the child never finds a table half changed. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t resolved;

static void before_fork(void) { pthread_mutex_lock(&lock); }
static void after_fork(void) { pthread_mutex_unlock(&lock); }

static void after_fork_in_child(void) {
    fl_condition_init(&resolved);
    pthread_mutex_unlock(&lock);
}

__attribute__((constructor)) static void watch_forks(void) {
    fl_condition_init(&resolved);
    pthread_atfork(before_fork, after_fork, after_fork_in_child);
}

/* ---- The table. The caller holds the lock. */

/* Returns the pointer to the key's entry, or else the NULL pointer that ends the key's chain. */
static entry **place_of(const fl_addresses *table, const char *key) {
    entry **place = &table->chains[fl_hash_text(0, key) % CHAINS];
    while (*place && strcmp((*place)->key, key) != 0)
        place = &(*place)->next;
    return place;
}

static void free_entry(entry *known) {
    fl_vector_free(&known->address.url);
    free(known->failure);
    free(known);
}

static void evict_oldest(fl_addresses *table) {
    entry *oldest = FL_CONTAINER(fl_list_pop(&table->by_use), entry, link);
    *place_of(table, oldest->key) = oldest->next;
    free_entry(oldest);
    table->count--;
}

/* Returns NULL if memory ran out. */
static entry *find_or_add(fl_addresses *table, const char *key) {
    if (!table->chains) {
        table->chains = (entry **)calloc(CHAINS, sizeof(entry *));
        fl_list_init(&table->by_use);
    }
    if (!table->chains)
        return NULL;
    if (table->count > MOST_ADDRESSES && !fl_list_empty(&table->by_use))
        evict_oldest(table);
    entry **place = place_of(table, key);
    size_t size = strlen(key) + 1;
    if (!*place && (*place = calloc(1, sizeof(entry) + size))) {
        memcpy((*place)->key, key, size);
        fl_list_append(&table->by_use, &(*place)->link);
        table->count++;
    }
    return *place;
}

void fl_addresses_free(fl_addresses *table) {
    for (int i = 0; table->chains && i < CHAINS; i++) {
        for (entry *known = table->chains[i], *next; known; known = next) {
            next = known->next;
            free_entry(known);
        }
    }
    free((void *)table->chains);
}

/* ---- Obtaining an address. Each function is entered and left with the lock held. */

/* Finds the key's entry once no other thread of this process is resolving it. */
static fl_status await_entry(fl_addresses *table, const char *key, entry **out, bool *has_waited,
                             fl_error *error) {
    for (*has_waited = false;; *has_waited = true) {
        entry *known = *out = find_or_add(table, key);
        if (!known)
            return FL_OUT_OF_MEMORY(error);
        if (!known->is_being_resolved || known->generation != fl_process_generation())
            return FL_OK;
        fl_condition_wait(&resolved, &lock, fl_now() + 50 * FL_MILLISECOND);
        pthread_mutex_unlock(&lock);
        fl_status status = fl_check_wanted(error);
        pthread_mutex_lock(&lock);
        FL_TRY(status);
    }
}

static fl_status renew(fl_addresses *table, entry *known, fl_resolver *resolve, void *context,
                       fl_error *error) {
    known->is_being_resolved = true;
    known->generation = fl_process_generation();
    pthread_mutex_unlock(&lock);
    fl_address fresh = {0};
    fl_error failure;
    fl_status status = resolve(context, &fresh, &failure);
    fl_vector_trim(&fresh.url);
    pthread_mutex_lock(&lock);
    fresh.serial = status == FL_OK ? ++table->serials : 0;
    fl_vector_free(&known->address.url);
    known->address = fresh;
    free(known->failure);
    known->failure =
        status == FL_OK || status == FL_ERROR_CANCELLED ? NULL : malloc(sizeof failure);
    if (known->failure)
        *known->failure = failure;
    pthread_cond_broadcast(&resolved);
    return status == FL_OK ? FL_OK : fl_error_copy(error, &failure);
}

static fl_status obtain(fl_addresses *table, const char *key, fl_resolver *resolve, void *context,
                        fl_address *address, fl_error *error) {
    entry *known;
    bool has_waited;
    FL_TRY(await_entry(table, key, &known, &has_waited, error));
    if (!known->is_being_resolved)
        fl_list_remove(&known->link);
    fl_status status = FL_OK;
    /* If each waiting thread tried for itself, they would sit through a stall one after another. */
    if (has_waited && known->failure)
        status = fl_error_copy(error, known->failure);
    else if (known->address.serial <= address->serial)
        status = renew(table, known, resolve, context, error);
    known->is_being_resolved = false;
    fl_list_append(&table->by_use, &known->link);
    address->worth_retrying = known->address.worth_retrying;
    FL_TRY(status);
    address->url.size = 0;
    fl_vector_add(&address->url, known->address.url.data, known->address.url.size);
    address->is_elsewhere = known->address.is_elsewhere;
    address->serial = known->address.serial;
    return fl_vector_check(&address->url, error);
}

fl_status fl_addresses_obtain(fl_addresses *table, const char *key, fl_resolver *resolve,
                              void *context, fl_address *address, fl_error *error) {
    pthread_mutex_lock(&lock);
    fl_status status = obtain(table, key, resolve, context, address, error);
    pthread_mutex_unlock(&lock);
    return status;
}
