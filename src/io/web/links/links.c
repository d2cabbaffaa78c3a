#include "io/web/links/links.h"

#include <stdlib.h>
#include <string.h>

#include "base/clock.h"
#include "base/numbers.h"
#include "base/threads/cancel_scope.h"
#include "base/threads/fork.h"
#include "base/threads/task_pool.h"
#include "io/web/links/hosts.h"
#include "io/web/refusal.h"
#include "io/web/transfer.h"

enum { MOST_RETRIES = 2, PROBE_THREADS = 8, MOST_PROBES = 64 };

#define FIRST_PAUSE (50 * FL_MILLISECOND)
/* A probe reads enough of a file to tell a drip from an answer. */
#define PROBE_SIZE (256 * FL_KIB)
/* A failure that is quicker than this costs about as much as a download. */
#define COSTLY_WAIT (500 * FL_MILLISECOND)
#define CLOSING_PATIENCE (500 * FL_MILLISECOND)

struct fl_links {
    fl_references references; /* Held by the owner and by each probe. */
    int64_t retries;
    atomic_bool is_closed;

    /* `lock` guards the rest. */
    fl_task_pool *probers; /* NULL until the first probe. */
    unsigned generation;   /* Of the process that started the probers. */
    int probes;            /* The probes that are queued or running. */
    fl_hosts hosts;
};

/* One lock serves all lists, so that a fork can hold it and the child finds whole records. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

static void acquire(void) { pthread_mutex_lock(&lock); }
static void release(void) { pthread_mutex_unlock(&lock); }

__attribute__((constructor)) static void watch_forks(void) {
    pthread_atfork(acquire, release, release);
}

fl_status fl_links_create(int64_t retries, fl_links **out, fl_error *error) {
    if (!(*out = calloc(1, sizeof **out)))
        return FL_OUT_OF_MEMORY(error);
    (*out)->retries = fl_min(retries, MOST_RETRIES);
    return FL_OK;
}

static void drop_reference(fl_links *links) {
    if (!fl_reference_drop(&links->references))
        return;
    fl_hosts_free(&links->hosts);
    free(links);
}

void fl_links_close(fl_links *links) {
    if (!links)
        return;
    atomic_store(&links->is_closed, true);
    if (links->generation == fl_process_generation())
        fl_task_pool_close(links->probers, fl_now() + CLOSING_PATIENCE);
    drop_reference(links);
}

/* ---- One try */

/* A link, and how its latest try went. */
typedef struct visit {
    fl_links *links;
    fl_request request;
    fl_origin origin;
    int64_t began_at; /* When the first try began. */
    bool is_costly;
    fl_error failure;
} visit;

static visit begin_visit(fl_links *links, fl_request request, const fl_origin *origin) {
    request.refuses_drip = true;
    return (visit){.links = links, .request = request, .origin = *origin, .began_at = fl_now()};
}

/* Takes the lock, which the caller must release. */
static fl_host *acquire_host(const visit *self) {
    acquire();
    return fl_hosts_find(&self->links->hosts, fl_origin_hash(&self->origin), fl_now());
}

static fl_status try_once(visit *self, fl_vector *location, fl_response *response) {
    int64_t tried_at = fl_now();
    fl_status status =
        fl_transfer(&self->request, &self->origin, location, response, &self->failure);
    if (status == FL_OK && response->status >= 400 && fl_is_refusal(response))
        status = fl_refusal_explain(response, &self->failure);
    if (status != FL_OK && response->is_unreachable) {
        /* A failure here that is not worth a retry is a bad certificate. That counts as costly,
         * because each handshake takes CPU time. */
        self->is_costly = !response->worth_retrying ||
                          fl_now() - tried_at > fl_min(self->request.patience / 2, COSTLY_WAIT);
        return self->failure.status = FL_UNREACHABLE;
    }
    /* A drip that is cancelled has a status too, but it does not show that the host works. */
    if (response->status != 0 && status != FL_ERROR_CANCELLED) {
        fl_host_note_answer(acquire_host(self), self->request.url, fl_now());
        release();
    }
    return status;
}

static void note_failing(const visit *self) {
    fl_host_note_failing(acquire_host(self), self->failure.message, self->is_costly, self->began_at,
                         fl_now());
    release();
}

/* ---- Probes */

/* Finds out whether a host answers at all. It sends none of the user's headers, since a refusal is
 * an answer too. */
typedef struct probe {
    fl_task task;
    fl_links *links;
    fl_origin origin;
    int64_t patience;
    char url[];
} probe;

/* Returns NULL if memory ran out. The caller holds the lock. */
static probe *create_probe(const visit *cause, const fl_host *host) {
    const char *url = host->good_url ? host->good_url : cause->request.url;
    probe *self = malloc(sizeof *self + strlen(url) + 1);
    if (!self)
        return NULL;
    *self = (probe){
        .links = cause->links, .origin = cause->origin, .patience = cause->request.patience};
    memcpy(self->url, url, strlen(url) + 1);
    return self;
}

/* Records the result, and frees the probe. */
static void run_probe(probe *self) {
    fl_request request = {.url = self->url,
                          .patience = self->patience,
                          .data = malloc(PROBE_SIZE),
                          .length = PROBE_SIZE};
    visit attempt = begin_visit(self->links, request, &self->origin);
    fl_vector location = {0};
    fl_response response;
    if (request.data && try_once(&attempt, &location, &response) == FL_UNREACHABLE)
        note_failing(&attempt);
    fl_vector_free(&location);
    free(request.data);
    free(self);
}

static void run_probe_task(fl_task *task) {
    probe *self = FL_CONTAINER(task, probe, task);
    fl_links *links = self->links;
    fl_cancel_scope before = fl_cancel_scope_swap((fl_cancel_scope){.stop = &links->is_closed});
    if (fl_check_wanted(NULL) == FL_OK)
        run_probe(self);
    else
        free(self);
    fl_cancel_scope_swap(before);
    acquire();
    links->probes--;
    release();
    drop_reference(links);
}

/* A probe that cannot be started now is left to a later link. The caller holds the lock. */
static void probe_in_background(const visit *cause, fl_host *host) {
    fl_links *links = cause->links;
    if (links->generation != fl_process_generation()) {
        links->generation = fl_process_generation();
        links->probers = NULL;
        links->probes = 0;
    }
    if (links->probes == MOST_PROBES ||
        !fl_host_begin_probe(host, cause->request.patience, fl_now()))
        return;
    if (!links->probers &&
        fl_task_pool_create("feedline-probe", PROBE_THREADS, NULL, &links->probers, NULL) != FL_OK)
        return;
    probe *self = create_probe(cause, host);
    if (!self)
        return;
    links->probes++;
    fl_reference_add(&links->references);
    self->task.run = run_probe_task;
    fl_task_pool_submit(links->probers, &self->task);
}

/* ---- Links */

static fl_status refuse_if_dead(const visit *self, fl_error *error) {
    fl_host *host = acquire_host(self);
    fl_status status = FL_OK;
    if (fl_host_is_dead(host, fl_now())) {
        status = FL_FAIL(error, FL_UNREACHABLE,
                         "it was not tried, because other links to its host have failed: %s",
                         host->cause);
        probe_in_background(self, host);
    }
    release();
    return status;
}

/* A stall is retried only once, and a server is not waited for if it asks for more than a stall. */
static bool is_worth_retrying(const visit *self, const fl_response *response) {
    bool is_failing = fl_host_is_failing(acquire_host(self));
    release();
    int64_t patience = self->request.patience;
    return response->worth_retrying && !is_failing && response->retry_after <= patience &&
           fl_now() - self->began_at < 2 * patience;
}

/* If the host has answered before, the link that it answered decides whether the host is at fault
 * or only the links that were lost. */
static void give_up(const visit *self) {
    fl_host *host = acquire_host(self);
    bool is_failing = fl_host_is_failing(host);
    bool is_suspect = !is_failing && fl_host_note_lost_link(host, self->began_at);
    probe *check = is_suspect && host->good_url ? create_probe(self, host) : NULL;
    release();
    if (check)
        run_probe(check);
    else if (is_failing || is_suspect)
        note_failing(self);
}

fl_status fl_links_transfer(const fl_request *request, const fl_origin *origin, fl_vector *location,
                            fl_response *response, fl_error *error) {
    fl_links *links = request->links;
    visit self = begin_visit(links, *request, origin);
    FL_TRY(refuse_if_dead(&self, error));
    fl_status status = try_once(&self, location, response);
    for (int retries = 0;
         status == FL_UNREACHABLE && retries < links->retries && is_worth_retrying(&self, response);
         retries++) {
        FL_TRY(fl_sleep(fl_max(FIRST_PAUSE << (2 * retries), response->retry_after), error));
        status = try_once(&self, location, response);
    }
    if (status == FL_UNREACHABLE)
        give_up(&self);
    /* In a list of links, a presigned URL whose token has expired is one more dead link. */
    if (status == FL_ERROR_IO && response->status >= 400)
        self.failure.status = FL_UNREACHABLE;
    return status == FL_OK ? FL_OK : fl_error_copy(error, &self.failure);
}
