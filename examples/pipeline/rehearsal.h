/* Finding a policy's best setting in fitted worlds, where episodes are cheap but each is noisy.
 *
 * It goes in rounds. A round plays a few settings in one world, from one start. A GP through all
 * the returns picks the next round's settings. At the end the GP's favourites race in more worlds,
 * since a GP smooths over the cliffs where a robot falls. */
#ifndef PIPELINE_REHEARSAL_H
#define PIPELINE_REHEARSAL_H

#include "gp_bo.h"

#include "pipeline/system.h"

/* Plays each of some thetas in the same fitted worlds, and writes results[settings][worlds]. */
bool rehearsal_play_cells(test_system *simulation, const double *thetas, int settings, int worlds,
                          uint64_t seed, upn_result *results, fault *why);

typedef struct rehearsal rehearsal;

/* NULL on failure. */
rehearsal *rehearsal_create(const ranges *knobs, uint64_t seed, fault *why);
void rehearsal_destroy(rehearsal *r);

/* Plays its rounds in a simulation, with `guess` among the settings. Call it again after each new
 * fit: it then plays fewer, unless the worlds have changed much. */
bool rehearsal_play(rehearsal *r, test_system *simulation, const double *guess, fault *why);

/* The race. It gives the winner, and about what that returns. */
bool rehearsal_choose(const rehearsal *r, test_system *simulation, double *setting,
                      double *expected, fault *why);

/* A few disasters would flatten all that a model learns of the good settings. So a return below
 * those of a typical random setting is drawn in, by a logarithm. The second call undoes that. */
double rehearsal_soften(const rehearsal *r, double value);
double rehearsal_harden(const rehearsal *r, double softened);

/* What it has learned, as the table of a search by `worlds`. `gap` is as in gpbo_constants. The
 * table is of softened returns, and points into the rehearsal. */
gpbo_table rehearsal_table(rehearsal *r, double gap);

#endif
