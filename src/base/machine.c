#include "base/machine.h"

#include <limits.h>
#include <pthread.h>
#include <sched.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <unistd.h>

#include "base/environment.h"
#include "base/numbers.h"

/* Reads the first two numbers in a cgroup control file. A missing file, a missing number and "max"
 * all read as 0. */
static void read_numbers(const char *folder, const char *name, int64_t numbers[2]) {
    char path[2 * PATH_MAX], line[128] = "";
    snprintf(path, sizeof path, "%s/%s", folder, name);
    FILE *file = fopen(path, "re");
    if (file) {
        if (!fgets(line, sizeof line, file))
            line[0] = '\0';
        fclose(file);
    }
    char *rest;
    numbers[0] = strtoll(line, &rest, 10);
    numbers[1] = strtoll(rest, NULL, 10);
}

static void apply_group(const char *folder, fl_cgroup_limits *limits) {
    int64_t quota[2], period[2], memory[2];
    read_numbers(folder, "cpu.max", quota);
    if (quota[0] <= 0) {
        read_numbers(folder, "cpu.cfs_quota_us", quota);
        read_numbers(folder, "cpu.cfs_period_us", period);
        quota[1] = period[0];
    }
    if (quota[0] > 0 && quota[1] > 0)
        limits->cpus = fl_min(limits->cpus, fl_divide_up(quota[0], quota[1]));

    read_numbers(folder, "memory.max", memory);
    if (memory[0] <= 0)
        read_numbers(folder, "memory.limit_in_bytes", memory);
    if (memory[0] > 0)
        limits->memory = fl_min(limits->memory, memory[0]);
}

/* Applies the limits of one cgroup and its ancestors. `line` is "id:controllers:path". In version 2
 * the controllers are empty. Version 1 mounts each set of controllers in a folder of that name. In
 * a container, only the top of the path may exist. */
static void apply_membership(char *line, const char *mount, fl_cgroup_limits *limits) {
    char *controllers = strchr(line, ':');
    char *group = controllers ? strchr(++controllers, ':') : NULL;
    if (!group)
        return;
    *group++ = '\0';
    *strchrnul(group, '\n') = '\0';
    for (bool more = true; more;) {
        char folder[PATH_MAX];
        snprintf(folder, sizeof folder, "%s/%s%s", mount, controllers, group);
        apply_group(folder, limits);
        char *slash = strrchr(group, '/');
        more = slash != NULL;
        if (slash)
            *slash = '\0';
    }
}

fl_cgroup_limits fl_cgroup_read(const char *membership, const char *mount) {
    fl_cgroup_limits limits = {.cpus = INT64_MAX, .memory = INT64_MAX};
    FILE *file = fopen(membership, "re");
    if (!file)
        return limits;
    char line[PATH_MAX / 2];
    while (fgets(line, sizeof line, file))
        apply_membership(line, mount, &limits);
    fclose(file);
    return limits;
}

static fl_cgroup_limits own_limits;
static pthread_once_t own_limits_once = PTHREAD_ONCE_INIT;

static void read_own_limits(void) {
    own_limits = fl_cgroup_read("/proc/self/cgroup", "/sys/fs/cgroup");
}

static int64_t cpus_allowed(pid_t process) {
    cpu_set_t allowed;
    return sched_getaffinity(process, sizeof allowed, &allowed) == 0
               ? CPU_COUNT(&allowed)
               : sysconf(_SC_NPROCESSORS_ONLN);
}

int64_t fl_machine_cpus(int64_t sharers) {
    pthread_once(&own_limits_once, read_own_limits);
    int64_t own = cpus_allowed(0);
    /* A launcher may already have pinned each process to its share. Divide the parent's CPUs, so
     * that the share is not divided twice. */
    int64_t all = fl_min(fl_max(own, cpus_allowed(getppid())), own_limits.cpus);
    return fl_clamp(all / sharers, 1, own);
}

int64_t fl_machine_memory(void) {
    pthread_once(&own_limits_once, read_own_limits);
    int64_t memory = fl_min(sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE), own_limits.memory);
    struct rlimit data, addresses;
    if (getrlimit(RLIMIT_DATA, &data) != 0 || getrlimit(RLIMIT_AS, &addresses) != 0)
        return memory;
    rlim_t allowed = data.rlim_cur < addresses.rlim_cur ? data.rlim_cur : addresses.rlim_cur;
    return allowed < (rlim_t)memory ? (int64_t)allowed : memory;
}

/* Slurm writes "8(x2)" for two nodes with 8 tasks each, so only the leading number is read. */
int64_t fl_machine_sharers(void) {
    static const char *const names[] = {"LOCAL_WORLD_SIZE", "OMPI_COMM_WORLD_LOCAL_SIZE",
                                        "SLURM_STEP_TASKS_PER_NODE"};
    int64_t most = 1;
    for (size_t i = 0; i < FL_COUNT(names); i++) {
        const char *text = fl_environment(names[i]);
        most = fl_max(most, text ? strtoll(text, NULL, 10) : 1);
    }
    return most;
}
