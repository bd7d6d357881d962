/* The commands. Each reads its flags, calls the stages, prints, and exits on failure. */
#ifndef UPN_COMMANDS_H
#define UPN_COMMANDS_H

#include "pipeline/prior.h"
#include "pipeline/train.h"
#include "upn/job.h"
#include "upn/reasons.h"
#include "upn/summary.h"

void command_run(int argc, char **argv);
void command_train(int argc, char **argv);
void command_prior(int argc, char **argv);
void command_search(int argc, char **argv);
void command_fit(int argc, char **argv);
void command_eval(int argc, char **argv);
void command_play(int argc, char **argv);
void command_report(int argc, char **argv);
void command_check(int argc, char **argv);
void command_export(int argc, char **argv);
void command_import(int argc, char **argv);
void command_info(int argc, char **argv);

/* The part of `export` that writes a fitted model. */
void export_model(const char *fitted_path, const char *other_model, const char *path, bool json);

/* What `train` and `prior` print, which `run` prints too. */
void train_print(const task *t, const training *result, const char *path);
json_t *train_json(const training *result);
void prior_print(const prior *p, const char *path);
json_t *prior_json(const prior *p);

/* What `info` prints, which `import` prints too. */
void info_print(const task *t, agent a);
json_t *info_json(const task *t, agent a);

#endif
