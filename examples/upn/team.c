#define _GNU_SOURCE /* sched_getaffinity */
#include "upn/team.h"

#include <sched.h>
#include <stdio.h>

static upn_workers workers;

#ifdef SIMPRIOR_MPI
#include <mpi.h>

static void sum_over_ranks(void *user, uint32_t *words, size_t count)
{
    (void)user;
    MPI_Allreduce(MPI_IN_PLACE, words, (int)count, MPI_UINT32_T, MPI_SUM, MPI_COMM_WORLD);
}

static void join_ranks(int *argc, char ***argv)
{
    int provided;
    MPI_Init_thread(argc, argv, MPI_THREAD_FUNNELED, &provided);
    MPI_Comm_rank(MPI_COMM_WORLD, &workers.rank);
    MPI_Comm_size(MPI_COMM_WORLD, &workers.ranks);
    workers.reduce = sum_over_ranks;
}

void team_leave(void)
{
    MPI_Finalize();
}
#else
static void join_ranks(int *argc, char ***argv)
{
    (void)argc, (void)argv;
}

void team_leave(void)
{
}
#endif

void team_join(int *argc, char ***argv)
{
    workers = upn_default_workers();
    join_ranks(argc, argv);
    if (!team_is_leader() && !freopen("/dev/null", "w", stdout))
        cli_fail("rank %d cannot silence its output", workers.rank);

#ifdef __linux__
    // Slurm, mpirun and taskset grant only some of a machine's cores.
    cpu_set_t granted;
    if (sched_getaffinity(0, sizeof granted, &granted) == 0)
        workers.threads = CPU_COUNT(&granted);
#endif
}

cli_arg team_threads_flag(void)
{
    return (cli_arg){"--threads",
                     "N",
                     "threads to use (default: every core); results do not change",
                     .integer = &workers.threads,
                     .low = 1,
                     .high = UPN_MAX_THREADS};
}

const upn_workers *team_workers(void)
{
    return &workers;
}

bool team_is_leader(void)
{
    return workers.rank == 0;
}

static uint32_t sum(uint32_t mine)
{
    if (workers.ranks > 1)
        workers.reduce(workers.user, &mine, 1);
    return mine;
}

int team_worker_count(void)
{
    return (int)sum((uint32_t)workers.threads);
}

bool team_any(bool mine)
{
    return sum(mine) > 0;
}
