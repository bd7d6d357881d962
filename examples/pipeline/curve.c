#include "pipeline/curve.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "common/number.h"
#include "common/output.h"
#include "common/sheet.h"
#include "pipeline/breakdown.h"
#include "pipeline/checkpoint.h"

#define MAX_TERMS (ENVS_MAX_TERMS + ENVS_MAX_BOUNDS + 8)
#define MAX_BYTES ((size_t)1 << 30)

/* ---- Adding up the reward's terms ---- */

typedef struct {
    double steps, terms[MAX_TERMS];
} sums;

/* What the trainer is given in place of an instance. Only one thread at a time uses it. */
struct curve_tap {
    curve_log *log;
    void *robot;
    int term_count;
    sums since_last_row;
    curve_tap *next;
};

static void *open_tap(void *user)
{
    curve_log *log = user;
    curve_tap *tap = malloc(sizeof *tap);
    void *robot = tap ? log->inner.open(log->inner.user) : NULL;
    if (!robot) {
        free(tap);
        return NULL;
    }
    *tap = (curve_tap){log, robot, (int)json_object_size(log->terms), .next = log->taps};
    return log->taps = tap;
}

static void close_tap(void *instance)
{
    curve_tap *tap = instance, **link = &tap->log->taps;
    while (*link != tap)
        link = &(*link)->next;
    *link = tap->next;
    tap->log->inner.close(tap->robot);
    free(tap);
}

static void reset_tap(void *instance, const double *theta, uint64_t seed, float *obs)
{
    const curve_tap *tap = instance;
    tap->log->inner.reset(tap->robot, theta, seed, obs);
}

static simprior_outcome step_tap(void *instance, const float *action, float *obs, float *reward)
{
    curve_tap *tap = instance;
    simprior_outcome outcome = tap->log->inner.step(tap->robot, action, obs, reward);
    tap->since_last_row.steps += outcome != SIMPRIOR_DIVERGED;
    for (int i = 0; i < tap->term_count; i++)
        tap->since_last_row.terms[i] += envs_share(tap->robot, i);
    return outcome;
}

static void observe_for_critic(void *instance, float *values)
{
    const curve_tap *tap = instance;
    tap->log->callbacks.critic_observe(tap->robot, values);
}

static double forfeit(const void *instance)
{
    const curve_tap *tap = instance;
    return tap->log->callbacks.forfeit(tap->robot);
}

static void coarsen(void *instance, int level)
{
    const curve_tap *tap = instance;
    tap->log->callbacks.coarsen(tap->robot, level);
}

bool curve_tap_robot(curve_log *log, const envs_config *task_config, envs_task *simulator,
                     simprior_env *env, upn_ppo_config *config, fault *why)
{
    if (!log->path)
        return true;

    // The terms go by the names that `eval` gives them.
    breakdown *none = breakdown_create(task_config, simulator, why);
    if (!none)
        return false;
    json_t *reasons = breakdown_json(none);
    log->terms = json_incref(json_object_get(reasons, "shares"));
    json_decref(reasons);
    breakdown_destroy(none);

    // Each call that takes an instance must now go through its tap.
    log->inner = *env;
    log->callbacks = *config;
    env->user = log;
    env->open = open_tap;
    env->close = close_tap;
    env->reset = reset_tap;
    env->step = step_tap;
    config->critic_observe = config->critic_observe ? observe_for_critic : NULL;
    config->forfeit = config->forfeit ? forfeit : NULL;
    config->coarsen = config->coarsen ? coarsen : NULL;
    return true;
}

static void add_sums(sums *to, const sums *more)
{
    to->steps += more->steps;
    for (int i = 0; i < MAX_TERMS; i++)
        to->terms[i] += more->terms[i];
}

// Empties this rank's taps, and adds up all ranks'. Those share theirs in turn, as sums with zeros.
static sums take_sums(curve_log *log)
{
    sums mine = {0}, all = {0};
    for (curve_tap *tap = log->taps; tap; tap = tap->next) {
        add_sums(&mine, &tap->since_last_row);
        tap->since_last_row = (sums){0};
    }
    const upn_workers *workers = &log->host->workers;
    for (int rank = 0; workers->ranks > 1 && rank < workers->ranks; rank++) {
        union {
            sums theirs;
            uint32_t words[sizeof(sums) / sizeof(uint32_t)];
        } shared = {rank == workers->rank ? mine : (sums){0}};
        workers->reduce(workers->user, shared.words, sizeof shared.words / sizeof *shared.words);
        add_sums(&all, &shared.theirs);
    }
    return workers->ranks > 1 ? all : mine;
}

/* ---- Writing ---- */

static void write_header(FILE *out, const curve_log *log)
{
    const char *name;
    json_t *unused;
    fputs(log->terms ? OUTPUT_ROBOT_CURVE : OUTPUT_GAME_CURVE, out);
    json_object_foreach (log->terms, name, unused) {
        sheet_write_heading(out, name);
        fputc(',', out);
    }
    fputs("policy\n", out);
}

// Copies the whole rows up to `done`, from a file that has the draft's own header.
static void keep_rows(file_draft *draft, const char *path, int64_t done)
{
    char *old;
    size_t size;
    fault ignored;
    if (fflush(draft->stream) != 0 || !file_read(path, MAX_BYTES, &old, &size, &ignored))
        return;
    if (strncmp(old, draft->bytes, draft->size) == 0) {
        const char *first = old + draft->size, *row = first;
        while (strchr(row, '\n') && strtod(row, NULL) <= (double)done)
            row = strchr(row, '\n') + 1;
        fwrite(first, 1, (size_t)(row - first), draft->stream);
    }
    free(old);
}

bool curve_begin(curve_log *log, int64_t done, const char *policy_path, fault *why)
{
    if (!log->path)
        return true;
    take_sums(log); // of the steps that a resumed trainer has replayed
    if (!host_is_leader(log->host))
        return true;

    file_draft draft;
    if (!file_begin(&draft, why))
        return false;
    write_header(draft.stream, log);
    if (done > 0 && !file_is_stream(log->path))
        keep_rows(&draft, log->path, done);
    if (!output_commit(&draft, log->path, OUTPUT_CURVE, why))
        return false;

    // Two names may lead to one file. The policy's had room for it until now, so then it is ours.
    if (!file_is_stream(log->path) &&
        (!output_may_replace(policy_path, OUTPUT_POLICY, why) ||
         !output_may_replace(checkpoint_of(policy_path).text, OUTPUT_CHECKPOINT, why))) {
        remove(log->path);
        return MISUSE(why, "--curve %s is where the policy or its checkpoint goes", log->path);
    }
    log->file = fopen(log->path, "a");
    return log->file || FAULT(why, "cannot write %s: %s", log->path, strerror(errno));
}

// A number that does not exist is an empty cell.
static void write_cell(FILE *out, bool exists, double value)
{
    if (exists && number_is_finite(value))
        fprintf(out, "%.6g", value);
    fputc(',', out);
}

static void end_row(curve_log *log, const char *hash)
{
    fprintf(log->file, "%s\n", hash);
    if (fflush(log->file) == 0)
        return;
    host_note(log->host, "warning: cannot write %s (%s), so training goes on without it", log->path,
              strerror(errno));
    fclose(log->file);
    log->file = NULL;
}

void curve_add_ppo(curve_log *log, const upn_ppo *ppo)
{
    if (!log->path)
        return;
    sums row = take_sums(log);
    if (!log->file)
        return;
    upn_stats stats = upn_ppo_stats(ppo);
    int count = (int)json_object_size(log->terms);
    double reward = 0;
    for (int i = 0; i < count; i++)
        reward += row.terms[i];

    fprintf(log->file, "%lld,", (long long)stats.steps);
    write_cell(log->file, stats.episodes > 0, stats.recent_return);
    fprintf(log->file, "%lld,%lld,", (long long)stats.episodes, (long long)stats.diverged);
    write_cell(log->file, true, stats.action_std);
    write_cell(log->file, row.steps > 0, reward / row.steps);
    for (int i = 0; i < count; i++)
        write_cell(log->file, row.steps > 0, row.terms[i] / row.steps);
    end_row(log, agent_hash(agent_of_policy((upn_policy *)upn_ppo_policy(ppo))).text);
}

// A ranker is large, so only the last row has its hash.
void curve_add_dqn(curve_log *log, upn_dqn *dqn, bool is_last)
{
    upn_dqn_stats stats = upn_dqn_progress(dqn);
    if (!log->file || stats.updates == 0)
        return;
    fprintf(log->file, "%lld,", (long long)stats.updates);
    write_cell(log->file, true, stats.recent_loss);
    fprintf(log->file, "%lld,%lld,", (long long)stats.attempts, (long long)stats.solved);
    end_row(log,
            is_last ? agent_hash(agent_of_ranker((upn_ranker *)upn_dqn_ranker(dqn))).text : "");
}

void curve_end(curve_log *log)
{
    if (log->file)
        fclose(log->file);
    json_decref(log->terms);
}

/* ---- Reading ---- */

typedef struct {
    double *at, *values;
    int count, rows, stride; /* it keeps every `stride`th row, and the latest */
    policy_hash last;
} reading;

static sheet_step read_row(const sheet_row *row, void *context, fault *why)
{
    reading *r = context;
    double at, value;
    snprintf(r->last.text, sizeof r->last.text, "%s", row->cells[row->count - 1]);
    if (row->count < 2 || !number_parse(row->cells[0], &at) || !number_parse(row->cells[1], &value))
        return SHEET_NEXT; // the header, or a row from before any episode had ended

    // When there is no more room, every other point goes.
    if (r->count == UPN_CURVE_POINTS && r->rows % r->stride == 0) {
        r->count /= 2;
        r->stride *= 2;
        for (int i = 0; i < r->count; i++) {
            r->at[i] = r->at[2 * i + 1];
            r->values[i] = r->values[2 * i + 1];
        }
    }
    r->count += r->rows++ % r->stride == 0;
    r->at[r->count - 1] = at;
    r->values[r->count - 1] = value;
    (void)why;
    return SHEET_NEXT;
}

bool curve_read(const char *path, agent a, double *at, double *values, int *count, fault *why)
{
    char *bytes;
    size_t size;
    if (!file_read(path, MAX_BYTES, &bytes, &size, why))
        return false;
    const char *text = bytes, *start = a.ranker ? OUTPUT_GAME_CURVE : OUTPUT_ROBOT_CURVE;
    reading r = {.stride = 1};
    r.at = at;
    r.values = values;
    bool ok =
        sheet_begin(&text, &size, why) &&
        (strncmp(text, start, strlen(start)) == 0 ||
         FAULT(why, "this is not a curve as `upn train --curve` wrote it, which starts \"%s\"",
               start)) &&
        sheet_scan(text, size, ',', read_row, &r, why) &&
        (strcmp(r.last.text, agent_hash(a).text) == 0 ||
         FAULT(why, "this curve does not end at this policy, so it is of another run, or an "
                    "unfinished one"));
    free(bytes);
    *count = ok ? r.count : 0;
    return ok || fault_in(why, path);
}
