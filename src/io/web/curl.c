#include "io/web/curl.h"

#include <dlfcn.h>
#include <pthread.h>
#include <stdlib.h>
#include <sys/resource.h>

#include "base/numbers.h"
#include "io/web/http.h"

/* Version 7.75 added CURLOPT_AWS_SIGV4, which the S3 store needs. */
enum { OLDEST_CURL = 0x074b00 };

fl_curl_functions fl_curl;

static pthread_once_t loading = PTHREAD_ONCE_INIT;
static bool loaded;

static struct {
    pthread_mutex_t lock; /* Guards the fields below. */
    fl_connection *idle;
    int64_t idle_count, users;
} pool = {PTHREAD_MUTEX_INITIALIZER};

/* A forked child shares its parent's sockets. Even closing a TLS connection would write to one, so
 * the child abandons the connections instead. */
static void forget_connections(void) {
    pthread_mutex_init(&pool.lock, NULL);
    pool.idle = NULL;
    pool.idle_count = 0;
}

__attribute__((constructor)) static void watch_forks(void) {
    pthread_atfork(NULL, NULL, forget_connections);
}

static bool find(void *library, const char *name, void **function) {
    *function = dlsym(library, name);
    return *function != NULL;
}

static void load_curl(void) {
    void *library = dlopen("libcurl.so.4", RTLD_NOW | RTLD_LOCAL);
    if (!library)
        library = dlopen("libcurl-gnutls.so.4", RTLD_NOW | RTLD_LOCAL);
#define AND_FIND(name) &&find(library, "curl_" #name, (void **)&fl_curl.name)
    loaded = library FL_CURL_FUNCTIONS(AND_FIND) &&
             fl_curl.version_info(CURLVERSION_NOW)->version_num >= OLDEST_CURL &&
             fl_curl.global_init(CURL_GLOBAL_DEFAULT) == CURLE_OK;
}

static void close_connections(fl_connection *first) {
    while (first) {
        fl_connection *next = first->next_idle;
        fl_curl.easy_cleanup(first->easy);
        fl_curl.multi_cleanup(first->multi);
        free(first);
        first = next;
    }
}

fl_status fl_connection_take(fl_connection **out, fl_error *error) {
    pthread_once(&loading, load_curl);
    if (!loaded)
        return FL_FAIL(error, FL_ERROR_IO,
                       "remote data needs libcurl 7.75 or later, which was not found; on Debian or "
                       "Ubuntu: sudo apt-get install libcurl4");
    pthread_mutex_lock(&pool.lock);
    fl_connection *connection = pool.idle;
    if (connection) {
        pool.idle = connection->next_idle;
        pool.idle_count--;
    }
    pthread_mutex_unlock(&pool.lock);
    if (!connection && (connection = malloc(sizeof *connection)))
        *connection = (fl_connection){.multi = fl_curl.multi_init(), .easy = fl_curl.easy_init()};
    if (!connection)
        return FL_OUT_OF_MEMORY(error);
    connection->next_idle = NULL;
    if (!connection->multi || !connection->easy) {
        close_connections(connection);
        return FL_FAIL(error, FL_ERROR_MEMORY, "libcurl is out of memory or of open files");
    }
    *out = connection;
    return FL_OK;
}

void fl_connection_give_back(fl_connection *connection) {
    fl_curl.easy_reset(connection->easy);
    int64_t most = fl_http_most_connections();
    pthread_mutex_lock(&pool.lock);
    bool kept = pool.idle_count < most;
    if (kept) {
        connection->next_idle = pool.idle;
        pool.idle = connection;
        pool.idle_count++;
    }
    pthread_mutex_unlock(&pool.lock);
    if (!kept)
        close_connections(connection);
}

void fl_http_join(void) {
    pthread_mutex_lock(&pool.lock);
    pool.users++;
    pthread_mutex_unlock(&pool.lock);
}

void fl_http_leave(void) {
    fl_connection *idle = NULL;
    pthread_mutex_lock(&pool.lock);
    if (--pool.users == 0) {
        idle = pool.idle;
        pool.idle = NULL;
        pool.idle_count = 0;
    }
    pthread_mutex_unlock(&pool.lock);
    close_connections(idle);
}

/* A connection takes three descriptors: its socket, and a pair that libcurl uses to wake itself.
 * The rest of the limit is left for the program's own files. */
int64_t fl_http_most_connections(void) {
    struct rlimit files = {1024};
    getrlimit(RLIMIT_NOFILE, &files);
    return files.rlim_cur > 4096 ? 512 : fl_max((int64_t)files.rlim_cur / 8, 4);
}
