/* Remembers which hosts in a list of links are dead, so that their other links cost no waits.
 *
 * Taking a live host for dead loses good rows, so the evidence must be strong. A host is *failing*
 * once several links in a row have used up their retries, and a link that once worked has failed
 * too. A failing host's links get one try each. If its failures are costly as well, as a stall is,
 * the host is *dead* and its links are not tried at all. Any answer makes the host healthy again.
 *
 * This file only keeps the records; links.c makes the requests. The table has a fixed size, and
 * forgets the hosts that were met least recently. It is not thread-safe. */
#pragma once

#include "base/error.h"

typedef struct fl_host {
    uint64_t origin; /* From fl_origin_hash. */
    int64_t met_at, answered_at;
    char *good_url; /* A link that has been answered, or NULL. */
    int lost_links; /* The links that began after the last answer, and failed for good. */

    /* The rest is set only while the host is failing. */
    char *cause;
    bool is_costly;
    int64_t failed_at;
    int64_t probe_at, probe_interval; /* When a dead host is to be tried again. */
} fl_host;

enum { FL_HOST_SETS = 4096, FL_HOSTS_IN_SET = 4 };

/* A zeroed table is empty. */
typedef struct fl_hosts {
    fl_host sets[FL_HOST_SETS][FL_HOSTS_IN_SET];
} fl_hosts;

/* Returns the host's record, which is valid until the next call. */
fl_host *fl_hosts_find(fl_hosts *hosts, uint64_t origin, int64_t now);
void fl_hosts_free(fl_hosts *hosts);

static inline bool fl_host_is_failing(const fl_host *host) { return host->cause != NULL; }
bool fl_host_is_dead(const fl_host *host, int64_t now);

void fl_host_note_answer(fl_host *host, const char *url, int64_t now);
/* Counts a link that has used up its retries. Returns true if there are now enough such links to
 * suspect the host, and then starts counting afresh. */
bool fl_host_note_lost_link(fl_host *host, int64_t began_at);
/* Marks the host as failing, unless it has answered since the failed request began. */
void fl_host_note_failing(fl_host *host, const char *cause, bool is_costly, int64_t began_at,
                          int64_t now);
/* Returns true if a dead host should be probed now, and then puts off the next probe. A probe takes
 * about `patience` to fail. */
bool fl_host_begin_probe(fl_host *host, int64_t patience, int64_t now);
