#include "io/web/curl.h"

#include <dlfcn.h>
#include <pthread.h>
#include <stdlib.h>
#include <sys/resource.h>

#include "base/numbers.h"
#include "io/web/http.h"

/* ---- Loading */

enum { OLDEST_CURL = 0x074b00 };

fl_curl_functions fl_curl;

static pthread_once_t loading = PTHREAD_ONCE_INIT;
static void *library;
static bool loaded;

bool fl_curl_find(const char *name, void **function) {
    *function = dlsym(library, name);
    return *function != NULL;
}

static void load_curl(void) {
    library = dlopen("libcurl.so.4", RTLD_NOW | RTLD_LOCAL);
    if (!library)
        library = dlopen("libcurl-gnutls.so.4", RTLD_NOW | RTLD_LOCAL);
#define AND_FIND(name) &&fl_curl_find("curl_" #name, (void **)&fl_curl.name)
    loaded = library FL_CURL_FUNCTIONS(AND_FIND) &&
             fl_curl.version_info(CURLVERSION_NOW)->version_num >= OLDEST_CURL &&
             fl_curl.global_init(CURL_GLOBAL_DEFAULT) == CURLE_OK;
}

fl_status fl_curl_load(fl_error *error) {
    pthread_once(&loading, load_curl);
    if (!loaded)
        return FL_FAIL(error, FL_ERROR_IO,
                       "remote data needs libcurl 7.75 or later, which was not found; on Debian or "
                       "Ubuntu: sudo apt-get install libcurl4");
    return FL_OK;
}

/* ---- The pool */

static struct {
    pthread_mutex_t lock; /* Guards the fields below. */
    fl_link idle;         /* The connection that was used last comes first. */
    int64_t open;         /* The connections that are idle or in use. */
    int64_t users;
} pool = {PTHREAD_MUTEX_INITIALIZER, {&pool.idle, &pool.idle}};

/* A forked child shares its parent's sockets. Even closing a TLS connection would write to one, so
 * the child abandons the connections instead. */
static void forget_connections(void) {
    pthread_mutex_init(&pool.lock, NULL);
    fl_list_init(&pool.idle);
    pool.open = 0;
}

__attribute__((constructor)) static void watch_forks(void) {
    pthread_atfork(NULL, NULL, forget_connections);
}

static fl_connection *connection_of(fl_link *link) {
    return FL_CONTAINER(link, fl_connection, link);
}

static void destroy(fl_connection *connection) {
    if (!connection)
        return;
    fl_curl.easy_cleanup(connection->easy);
    fl_curl.multi_cleanup(connection->multi);
    fl_vector_free(&connection->verified_certificate);
    free(connection);
}

void fl_connection_close(fl_connection *connection) {
    destroy(connection);
    pthread_mutex_lock(&pool.lock);
    pool.open--;
    pthread_mutex_unlock(&pool.lock);
}

static fl_connection *take_idle(uint64_t server) {
    fl_connection *found = NULL;
    pthread_mutex_lock(&pool.lock);
    for (fl_link *link = pool.idle.next; !found && link != &pool.idle; link = link->next)
        if (connection_of(link)->server == server)
            found = connection_of(link);
    if (found)
        fl_list_remove(&found->link);
    pthread_mutex_unlock(&pool.lock);
    return found;
}

/* Counts one more connection. At the limit, it takes the place of the one that was idle longest. */
static void make_room(void) {
    int64_t most = fl_http_most_connections();
    fl_connection *oldest = NULL;
    pthread_mutex_lock(&pool.lock);
    if (pool.open >= most && !fl_list_empty(&pool.idle)) {
        oldest = connection_of(pool.idle.previous);
        fl_list_remove(&oldest->link);
    } else {
        pool.open++;
    }
    pthread_mutex_unlock(&pool.lock);
    destroy(oldest);
}

fl_status fl_connection_take(uint64_t server, fl_connection **out, fl_error *error) {
    if ((*out = take_idle(server)))
        return FL_OK;
    fl_connection *connection = malloc(sizeof *connection);
    if (!connection)
        return FL_OUT_OF_MEMORY(error);
    make_room();
    *connection = (fl_connection){
        .multi = fl_curl.multi_init(), .easy = fl_curl.easy_init(), .server = server};
    if (!connection->multi || !connection->easy) {
        fl_connection_close(connection);
        return FL_FAIL(error, FL_ERROR_MEMORY, "libcurl is out of memory or of open files");
    }
    fl_curl.multi_setopt(connection->multi, CURLMOPT_MAXCONNECTS, 1L);
    *out = connection;
    return FL_OK;
}

void fl_connection_give_back(fl_connection *connection) {
    fl_curl.easy_reset(connection->easy);
    int64_t most = fl_http_most_connections();
    pthread_mutex_lock(&pool.lock);
    bool kept = pool.open <= most && pool.users > 0;
    if (kept)
        fl_list_insert_after(&pool.idle, &connection->link);
    else
        pool.open--;
    pthread_mutex_unlock(&pool.lock);
    if (!kept)
        destroy(connection);
}

void fl_http_join(void) {
    pthread_mutex_lock(&pool.lock);
    pool.users++;
    pthread_mutex_unlock(&pool.lock);
}

void fl_http_leave(void) {
    fl_link unwanted;
    fl_list_init(&unwanted);
    pthread_mutex_lock(&pool.lock);
    pool.users--;
    while (pool.users == 0 && !fl_list_empty(&pool.idle))
        fl_list_append(&unwanted, fl_list_pop(&pool.idle));
    pthread_mutex_unlock(&pool.lock);
    while (!fl_list_empty(&unwanted))
        fl_connection_close(connection_of(fl_list_pop(&unwanted)));
}

/* A connection takes three descriptors: its socket, and a pair that libcurl uses to wake itself.
 * The rest of the limit is left for the program's own files. */
int64_t fl_http_most_connections(void) {
    struct rlimit files = {1024};
    getrlimit(RLIMIT_NOFILE, &files);
    return files.rlim_cur > 4096 ? 512 : fl_max((int64_t)files.rlim_cur / 8, 4);
}
