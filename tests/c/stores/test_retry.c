/* How long a failing request is retried. The linker gives the library a clock that moves only when
 * the library sleeps or a request stalls, so an outage of minutes takes no time. */
#include "base/clock.h"
#include "io/retry.h"
#include "support.h"

static int64_t now;

// NOLINTBEGIN(bugprone-reserved-identifier): the linker chooses these names
int __wrap_clock_gettime(clockid_t clock, struct timespec *out);
int __wrap_nanosleep(const struct timespec *duration, struct timespec *left);

int __wrap_clock_gettime(clockid_t clock, struct timespec *out) {
    *out = (struct timespec){.tv_sec = now / FL_SECOND, .tv_nsec = now % FL_SECOND};
    return 0;
}

int __wrap_nanosleep(const struct timespec *duration, struct timespec *left) {
    now += duration->tv_sec * FL_SECOND + duration->tv_nsec;
    return 0;
}
// NOLINTEND(bugprone-reserved-identifier)

typedef struct outage {
    int64_t seconds;       /* How long the outage lasts. */
    int64_t stall_seconds; /* How long a try takes to fail. */
    int64_t most_retries;
    /* These are filled in by `meet`. */
    int64_t ends_at, tries, seconds_taken;
    fl_status status;
} outage;

static fl_status attempt(void *context, fl_retry_advice *advice, fl_error *error) {
    outage *self = context;
    self->tries++;
    if (now >= self->ends_at)
        return FL_OK;
    now += self->stall_seconds * FL_SECOND;
    *advice = (fl_retry_advice){.worth_retrying = true, .most_retries = self->most_retries};
    return FL_FAIL(error, FL_ERROR_IO, "it is down");
}

/* Makes one request, which begins as the outage does. */
static outage meet(fl_store *store, const char *path, outage self) {
    int64_t began_at = now;
    self.ends_at = now + self.seconds * FL_SECOND;
    self.status = fl_retry(store, path, attempt, &self, &last_error);
    self.seconds_taken = (now - began_at) / FL_SECOND;
    return self;
}

enum { FOR_EVER = 1000000, ROUNDS = 50 };

static void a_server_that_has_answered_is_waited_for(void **state) {
    fl_store store = {.options = &(fl_storage_options)FL_STORAGE_OPTIONS};
    OK(meet(&store, "s3://bucket/a", (outage){0}).status);
    for (int round = 0; round < ROUNDS; round++) {
        int64_t stall = round % 21;
        outage passing = meet(&store, "s3://bucket/b", (outage){90, stall});
        OK(passing.status);
        assert_in_range(passing.seconds_taken, 90, 110 + stall);
        outage lasting = meet(&store, "s3://bucket/b", (outage){FOR_EVER, stall});
        FAILS(lasting.status, FL_ERROR_IO, "it is down, at try");
        assert_in_range(lasting.seconds_taken, 120, 250);
    }
}

static void a_server_that_has_never_answered_fails_sooner(void **state) {
    fl_store store = {.options = &(fl_storage_options)FL_STORAGE_OPTIONS};
    OK(meet(&store, "https://host/a", (outage){0}).status);
    for (int round = 0; round < ROUNDS; round++) {
        int64_t stall = round % 21;
        outage lasting = meet(&store, "https://host:8443/a", (outage){FOR_EVER, stall});
        assert_int_equal(lasting.status, FL_ERROR_IO);
        assert_in_range(lasting.seconds_taken, 12, stall == 0 ? 25 : 70);
        assert_in_range(lasting.tries, 3, 11);
    }
}

static void few_retries_are_counted_exactly(void **state) {
    fl_storage_options options = FL_STORAGE_OPTIONS;
    fl_store store = {.options = &options};
    OK(meet(&store, "s3://bucket/a", (outage){0}).status);
    for (options.retries = 0; options.retries < 10; options.retries++) {
        outage lasting = {FOR_EVER, .stall_seconds = 20};
        assert_int_equal(meet(&store, "s3://bucket/a", lasting).tries, options.retries + 1);
    }
    for (options.retries = 0; options.retries < 20; options.retries++) {
        outage minor = {FOR_EVER, .most_retries = 3};
        assert_int_equal(meet(&store, "s3://bucket/a", minor).tries,
                         fl_min(options.retries, 3) + 1);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_server_that_has_answered_is_waited_for),
        cmocka_unit_test(a_server_that_has_never_answered_fails_sooner),
        cmocka_unit_test(few_retries_are_counted_exactly),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
