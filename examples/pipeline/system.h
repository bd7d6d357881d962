/* The system under test: an agent in a world, with a robot or a game behind it.
 *
 *                  a robot                            a game
 *     a trial      one episode                        the validation tasks, at low fidelity
 *     its value    the return                         the AUCCESS
 *     its steps    actions                            attempts
 *     a crash      the simulation diverged            never
 *     a score      episodes that no trial has seen    the test tasks
 *
 * A setting is what the agent is told, in physical units. */
#ifndef PIPELINE_SYSTEM_H
#define PIPELINE_SYSTEM_H

#include "pipeline/reality.h"
#include "pipeline/recording.h"

typedef struct test_system test_system;

struct test_system {
    /* One trial, from the state that the seed `start` gives. */
    bool (*trial)(test_system *s, const double *setting, uint64_t start, upn_result *out,
                  fault *why);

    /* A fresh score: the paper's "jump start". With no setting, the agent is told the truth. */
    bool (*score)(test_system *s, const double *setting, int episodes, uint64_t seed, score *out,
                  fault *why);

    /* The same score, and the reasons for it as breakdown_json gives them, with any `each` episode's
     * appended to that array. A game has no such call. */
    bool (*explain)(test_system *s, const double *setting, int episodes, uint64_t seed, score *out,
                    json_t **reasons, json_t *each, fault *why);

    /* The first episode of that score. The caller frees it, even after a failure. */
    bool (*film)(test_system *s, const double *setting, uint64_t seed, recording *out, fault *why);

    /* The trials of a prior table, as in upn_play_cells. */
    bool (*play_cells)(test_system *s, const upn_table *design, int first, int count,
                       upn_result *out, fault *why);
    int cells_at_once, worlds_at_once; /* the most that it should be given */

    /* Call it after system_open, even if that fails. */
    void (*close)(test_system *s);

    /* Each from 0 to 1 in its range. The caller may point it at another world between calls. Where
     * it is NULL, each episode of a score draws its own. */
    const double *physics;

    const task *task;
    const reality *real;
    const host *host;
    agent agent;
    envs_task *simulator; /* a robot's */
    void *state;
};

/* In that real world, at its truth; or with NULL in simulation, with no `physics`. */
bool system_open(test_system *s, const task *t, agent a, const reality *real, const host *h,
                 fault *why);

/* A robot's config in the world that it is in. */
const envs_config *system_config(const test_system *s);

/* One of the episodes of a robot's score. Its number fixes its start, and any physics that it draws,
 * which go in `physics`. With no `theta`, the policy is told those. */
upn_episode system_fresh_episode(const test_system *s, const double *theta, uint64_t seed,
                                 int number, double *physics);

/* The two halves of system_open, which fill in the calls. */
bool system_open_robot(test_system *s, fault *why);
bool system_open_game(test_system *s, fault *why);

#endif
