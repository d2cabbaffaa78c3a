#include "io/web/links/hosts.h"

#include <stdlib.h>
#include <string.h>

#include "base/clock.h"
#include "base/numbers.h"

enum { LOST_LINKS_TO_SUSPECT = 3, LONGEST_KEPT_URL = 2048 };

#define FIRST_PROBE_INTERVAL FL_SECOND
#define LONGEST_PROBE_INTERVAL (60 * FL_SECOND)
/* Only a host whose links keep coming is probed, so an old failure may no longer be true. */
#define MEMORY_OF_FAILURE (600 * FL_SECOND)

static void forget(fl_host *host) {
    free(host->good_url);
    free(host->cause);
}

fl_host *fl_hosts_find(fl_hosts *hosts, uint64_t origin, int64_t now) {
    fl_host *set = hosts->sets[origin % FL_HOST_SETS], *found = set;
    for (fl_host *host = set; host < set + FL_HOSTS_IN_SET && found->origin != origin; host++)
        if (host->origin == origin || host->met_at < found->met_at)
            found = host;
    if (found->origin != origin) {
        forget(found);
        *found = (fl_host){.origin = origin};
    }
    found->met_at = now;
    return found;
}

void fl_hosts_free(fl_hosts *hosts) {
    for (int set = 0; set < FL_HOST_SETS; set++)
        for (int i = 0; i < FL_HOSTS_IN_SET; i++)
            forget(&hosts->sets[set][i]);
}

bool fl_host_is_dead(const fl_host *host, int64_t now) {
    return fl_host_is_failing(host) && host->is_costly && now - host->failed_at < MEMORY_OF_FAILURE;
}

void fl_host_note_answer(fl_host *host, const char *url, int64_t now) {
    free(host->cause);
    *host = (fl_host){
        .origin = host->origin, .met_at = now, .answered_at = now, .good_url = host->good_url};
    if (!host->good_url && strlen(url) <= LONGEST_KEPT_URL)
        host->good_url = strdup(url);
}

bool fl_host_note_lost_link(fl_host *host, int64_t began_at) {
    if (began_at < host->answered_at || ++host->lost_links < LOST_LINKS_TO_SUSPECT)
        return false;
    host->lost_links = 0;
    return true;
}

void fl_host_note_failing(fl_host *host, const char *cause, bool is_costly, int64_t began_at,
                          int64_t now) {
    if (began_at < host->answered_at)
        return;
    if (!fl_host_is_failing(host)) {
        host->probe_interval = FIRST_PROBE_INTERVAL;
        host->probe_at = now + FIRST_PROBE_INTERVAL;
    }
    free(host->cause);
    host->cause = strdup(cause);
    host->is_costly = is_costly;
    host->failed_at = now;
}

bool fl_host_begin_probe(fl_host *host, int64_t patience, int64_t now) {
    if (now < host->probe_at)
        return false;
    host->probe_interval = fl_min(2 * host->probe_interval, LONGEST_PROBE_INTERVAL);
    host->probe_at = now + patience + host->probe_interval;
    return true;
}
