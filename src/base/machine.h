/* Finds how many CPUs and how much memory this process may use. In a container that is less than
 * the machine has. The process's cgroup limits are read once and then remembered. */
#pragma once

#include <stdint.h>

/* Returns this process's share of the CPUs, given that a launcher started `sharers` processes on
 * the machine. The result is at least 1, and respects CPU affinity and cgroup quotas. */
int64_t fl_machine_cpus(int64_t sharers);
/* Returns the least of the physical memory, the cgroup's limit, RLIMIT_DATA and RLIMIT_AS, in
 * bytes. The result is not divided among processes. */
int64_t fl_machine_memory(void);
/* Returns the number of processes that torchrun, Open MPI or Slurm says it started on this machine,
 * or 1 if there is no such launcher. This reads the environment. */
int64_t fl_machine_sharers(void);

typedef struct fl_cgroup_limits {
    int64_t cpus, memory; /* INT64_MAX where there is no limit */
} fl_cgroup_limits;

/* Returns the tightest limits on the cgroups that `membership` lists and on their ancestors.
 * `membership` is the path of a /proc/PID/cgroup file. `mount` is where the hierarchy is mounted,
 * and the hierarchy may be of version 1 or 2. */
fl_cgroup_limits fl_cgroup_read(const char *membership, const char *mount);
