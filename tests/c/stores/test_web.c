/* What HTTP requests offer to stores, and the memory of dead hosts. */
#include <arpa/inet.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/clock.h"
#include "io/web/http.h"
#include "io/web/links/hosts.h"
#include "io/web/links/links.h"
#include "support.h"

/* ---- A server on loopback, which gives its answers in turn and closes each connection */

typedef struct server {
    const char *const *answers; /* The last one is NULL. */
    int socket;
    char url[32];
    char requests[4][1024];
    pthread_t thread;
} server;

static void *serve(void *context) {
    server *self = context;
    for (int i = 0; self->answers[i]; i++) {
        int client = accept(self->socket, NULL, NULL);
        if (client < 0)
            break;
        if (read(client, self->requests[i], sizeof self->requests[i] - 1) > 0)
            send(client, self->answers[i], strlen(self->answers[i]), MSG_NOSIGNAL);
        close(client);
    }
    return NULL;
}

/* Without answers, the server accepts connections and then stalls. */
static void start_server(server *self, const char *const *answers) {
    *self = (server){.answers = answers, .socket = socket(AF_INET, SOCK_STREAM, 0)};
    struct sockaddr_in address = {AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
    REQUIRE(self->socket >= 0);
    REQUIRE(bind(self->socket, (struct sockaddr *)&address, sizeof address) == 0);
    REQUIRE(getsockname(self->socket, (struct sockaddr *)&address, &(socklen_t){sizeof address}) ==
            0);
    REQUIRE(listen(self->socket, 16) == 0 && pthread_create(&self->thread, NULL, serve, self) == 0);
    snprintf(self->url, sizeof self->url, "http://127.0.0.1:%d", ntohs(address.sin_port));
}

static void stop_server(server *self) {
    shutdown(self->socket, SHUT_RDWR);
    pthread_join(self->thread, NULL);
    close(self->socket);
}

/* ---- Requests */

static void a_store_reads_the_headers_of_the_last_response(void **state) {
    server site;
    start_server(&site,
                 (const char *[]){"HTTP/1.0 307 Moved\r\nLocation: /b\r\nRateLimit: old\r\n\r\n",
                                  "HTTP/1.0 200 OK\r\nLink: <x>\r\nlink:  <y> \r\n\r\n", NULL});
    fl_wanted_header wanted[] = {{"Link"}, {"RateLimit"}};
    fl_request request = {.url = site.url,
                          .patience = 20 * FL_SECOND,
                          .headers = &(fl_http_header){"Authorization", "Bearer token"},
                          .header_count = 1,
                          .wanted_headers = wanted,
                          .wanted_header_count = FL_COUNT(wanted)};
    fl_response response;
    OK(fl_http_get(&request, &response, &last_error));
    stop_server(&site);
    assert_int_equal(response.status, 200);
    assert_string_equal(wanted[0].value.data, "<x>, <y>");
    assert_null(wanted[1].value.data);
    REQUIRE(strstr(site.requests[1], "GET /b ") && strstr(site.requests[1], "Bearer token\r\n"));
    fl_buffer_release(response.body);
    fl_vector_free(&wanted[0].value);
}

static void a_stores_header_cannot_begin_another(void **state) {
    server site;
    start_server(&site, (const char *[]){NULL});
    fl_request request = {.url = site.url,
                          .patience = FL_SECOND,
                          .headers = &(fl_http_header){"Authorization", "a\r\nHost: b"},
                          .header_count = 1};
    FAILS(fl_http_get(&request, &(fl_response){0}, &last_error), FL_ERROR_IO, "line break");
    stop_server(&site);
}

static void a_stalled_host_is_given_up_after_three_links(void **state) {
    server site;
    start_server(&site, (const char *[]){NULL});
    fl_request request = {.url = site.url, .patience = 10 * FL_MILLISECOND};
    OK(fl_links_create(0, &request.links, &last_error));
    for (int link = 0; link < 4; link++) {
        FAILS(fl_http_get(&request, &(fl_response){0}, &last_error), FL_UNREACHABLE, "nothing");
        assert_int_equal(strstr(last_error.message, "not tried") != NULL, link == 3);
    }
    fl_links_close(request.links);
    stop_server(&site);
}

/* ---- Hosts */

static void only_failures_since_the_last_answer_count(void **state) {
    fl_host host = {0};
    fl_host_note_answer(&host, "http://host/good", 10);
    for (int i = 0; i < 100; i++)
        assert_false(fl_host_note_lost_link(&host, 9));
    fl_host_note_failing(&host, "a stall", true, 9, 20);
    assert_false(fl_host_is_failing(&host));
    fl_host_note_failing(&host, "a refusal", false, 11, 20);
    assert_true(fl_host_is_failing(&host) && !fl_host_is_dead(&host, 20));
    fl_host_note_failing(&host, "a stall", true, 11, 20);
    assert_true(fl_host_is_dead(&host, 20) && !fl_host_is_dead(&host, 3600 * FL_SECOND));
    fl_host_note_answer(&host, "http://host/other", 30);
    assert_false(fl_host_is_failing(&host));
    assert_string_equal(host.good_url, "http://host/good");
    free(host.good_url);
}

static void a_dead_host_is_probed_about_once_a_minute_in_the_end(void **state) {
    fl_host host = {0};
    fl_host_note_failing(&host, "a stall", true, 0, 0);
    int probes = 0;
    for (int64_t second = 0; second < 3600; second++)
        probes += fl_host_begin_probe(&host, FL_SECOND, second * FL_SECOND);
    assert_in_range(probes, 55, 65);
    free(host.cause);
}

static void a_host_that_keeps_coming_outlasts_any_number_of_others(void **state) {
    fl_hosts *hosts = calloc(1, sizeof *hosts);
    REQUIRE(hosts);
    fl_random random = seeded_random();
    fl_host_note_failing(fl_hosts_find(hosts, 7, 1), "a stall", true, 1, 1);
    for (int64_t now = 2; now < 100000; now++) {
        fl_host *other = fl_hosts_find(hosts, fl_random_bits(&random), now);
        REQUIRE(!fl_host_is_failing(other) && !other->good_url);
        fl_host_note_answer(other, "http://other/", now);
        REQUIRE(now % 10 != 0 || fl_host_is_dead(fl_hosts_find(hosts, 7, now), now));
    }
    fl_hosts_free(hosts);
    free(hosts);
}

int main(void) {
    setenv("no_proxy", "*", 1);
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_store_reads_the_headers_of_the_last_response),
        cmocka_unit_test(a_stores_header_cannot_begin_another),
        cmocka_unit_test(a_stalled_host_is_given_up_after_three_links),
        cmocka_unit_test(only_failures_since_the_last_answer_count),
        cmocka_unit_test(a_dead_host_is_probed_about_once_a_minute_in_the_end),
        cmocka_unit_test(a_host_that_keeps_coming_outlasts_any_number_of_others),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
