/* Who shares the work: this process's threads and, in a `make MPI=1` build, the other ranks.
 * Every rank runs the whole command and gets the same results. Only the leader shows them. */
#ifndef UPN_TEAM_H
#define UPN_TEAM_H

#include <stdbool.h>

#include "common/cli.h"
#include "upn.h"

void team_join(int *argc, char ***argv);
void team_leave(void);

/* The --threads flag, and the workers that it selects. */
cli_arg team_threads_flag(void);
const upn_workers *team_workers(void);

/* Threads on all ranks together. Every rank must ask. */
int team_worker_count(void);

bool team_is_leader(void);

/* Whether `mine` is true on any rank. Every rank must ask. */
bool team_any(bool mine);

#endif
