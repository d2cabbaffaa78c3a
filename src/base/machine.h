/* What this process may use, which in a container is less than the machine has. */
#pragma once

#include <stdint.h>

/* This process's share, if it is one of `sharers` that a launcher started on the machine. */
int64_t fl_machine_cpus(int64_t sharers);
int64_t fl_machine_memory(void);
/* The processes that torchrun, Open MPI or Slurm says that it started here; or 1. */
int64_t fl_machine_sharers(void);

typedef struct fl_cgroup_limits {
    int64_t cpus, memory; /* INT64_MAX where there is no limit */
} fl_cgroup_limits;

/* The tightest limits on the groups in `membership` (a /proc/PID/cgroup file) and their ancestors,
 * in a version 1 or 2 hierarchy under `mount`. */
fl_cgroup_limits fl_cgroup_read(const char *membership, const char *mount);
