/* upn report: the page that `upn run` writes, from the files that exist. Nothing is trained. */
#include <string.h>

#include "pipeline/curve.h"
#include "pipeline/origin.h"
#include "upn/commands.h"
#include "upn/write_up.h"

typedef struct {
    char text[PATH_MAX + 16];
} file_name;

/* ---- The files that go with a policy ---- */

// From a/b.upn, a/b and this ending; or with `in_folder`, that very name in a/.
static file_name beside(const char *policy, bool in_folder, const char *ending)
{
    const char *slash = strrchr(policy, '/'), *name = slash ? slash + 1 : policy;
    const char *dot = strrchr(name, '.');
    int length = (int)(in_folder ? name - policy : dot ? dot - policy : (long)strlen(policy));
    file_name result;
    snprintf(result.text, sizeof result.text, "%.*s%s", length, policy, ending);
    return result;
}

static void forget_prior(prior *p)
{
    ksp_destroy(p->filtered);
    table_free(&p->table);
    *p = (prior){0};
}

static bool read_prior(const char *path, agent a, const task *t, prior *out, fault *why)
{
    const table *y = &out->table;
    forget_prior(out);
    if (!origin_read_table(path, a, t, &out->table, why))
        return false;
    ksp_config config = ksp_default_config(y->dims, y->rows, y->worlds);
    ksp_error error;
    return ksp_create(&config, y->settings, y->returns, &out->filtered, &error) == KSP_OK ||
           FAULT(why, "%s: %s", path, error.message);
}

static bool read_training(const char *path, agent a, const task *t, training *out, fault *why)
{
    if (!curve_read(path, a, out->curve_steps, out->curve_returns, &out->points, why))
        return false;
    bool has_steps = !t->game && out->points > 0;
    out->stats.steps = has_steps ? (int64_t)out->curve_steps[out->points - 1] : a.steps;
    return true;
}

// A file that is found, and not named by the user, counts only if it says that it is this policy's.
static bool find_prior(const char *policy, agent a, const task *t, prior *out)
{
    fault ignored;
    file_name names[] = {beside(policy, false, ".csv"), beside(policy, true, "prior.csv")};
    for (int i = 0; i < 2 && a.theta_dim > 0; i++)
        if (read_prior(names[i].text, a, t, out, &ignored) && *out->table.facts.policy) {
            host_note(&program, "with the table %s", names[i].text);
            return true;
        }
    host_note(
        &program,
        a.theta_dim > 0
            ? "no table is known to be this policy's, so no search is shown; --prior names one"
            : "the policy has nothing to tune, so no search is shown");
    return false;
}

static bool find_training(const char *policy, agent a, const task *t, training *out)
{
    fault ignored;
    file_name names[] = {beside(policy, false, ".curve.csv"), beside(policy, true, "curve.csv")};
    for (int i = 0; i < 2; i++)
        if (read_training(names[i].text, a, t, out, &ignored)) {
            host_note(&program, "with the curve %s", names[i].text);
            return true;
        }
    return false;
}

/* ---- The command ---- */

void command_report(int argc, char **argv)
{
    const char *path = NULL, *other_model = NULL, *table_path = NULL, *curve_path = NULL;
    const char *output = NULL;
    reality_flags flags = {0};
    int trials, searches;
    uint64_t seed = 1;
    cli_arg args[] = {
        POLICY_ARG(&path),
        {"--prior", "TABLE.csv", "its table (default: NAME.csv or prior.csv beside NAME.upn)",
         .text = &table_path},
        {"--curve", "FILE.csv", "its training curve (default: NAME.curve.csv or curve.csv)",
         .text = &curve_path},
        {"--output", "PAGE", "the file to write (default NAME.html)", .text = &output,
         .letter = 'o'},
        flags_trials(&trials),
        flags_searches(&searches),
        REALITY_FLAGS(&flags),
        OTHER_MODEL_FLAG(&other_model),
        {"--seed", "N", "the random seed (default: the one that it was trained with)",
         .seed = &seed},
        program_threads_flag(),
        {0},
    };
    cli_parse(argc, argv, args);
    file_name page = beside(path, false, ".html");
    output = output ? output : page.text;

    task t;
    agent policy;
    reality real;
    OR_EXIT(task_load(path, other_model, &program, &policy, &t, &why));
    output_require(output, OUTPUT_PAGE);
    flags_reality(&real, &t, &flags);
    seed = cli_given(args, "--seed") ? seed : t.seed;

    // Gather what exists.
    prior built = {0};
    training trained = {0};
    stage_results found = {0};
    OR_EXIT(!table_path ||
            (task_check_theta(&t, path, &why) && read_prior(table_path, policy, &t, &built, &why)));
    OR_EXIT(!curve_path || read_training(curve_path, policy, &t, &trained, &why));
    if (table_path || find_prior(path, policy, &t, &built))
        found.built = &built;
    if (curve_path || find_training(path, policy, &t, &trained))
        found.trained = &trained;

    // The searches are quick, and the same seed gives them again.
    test_system s;
    comparison searched = {0};
    OR_EXIT(system_open(&s, &t, policy, &real, &program, &why));
    if (found.built) {
        OR_EXIT(comparison_run(&searched, &s, &built.table, searches, trials, seed, &why));
        found.searched = &searched;
    }
    write_up(output, &s, found, seed);
    printf("Wrote %s\n", output);

    comparison_free(&searched);
    s.close(&s);
    forget_prior(&built);
    agent_destroy(policy);
    task_free(&t);
}
