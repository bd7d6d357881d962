/* upn export -o model.xml: a fitted policy's model, at the fitted values. */
#include "pipeline/mjcf.h"
#include "upn/commands.h"

static void print_words(const task *t, const char *path, const json_t *lost)
{
    printf("Wrote %s: the model at its fitted values.\n", path);
    if (json_array_size(lost) > 0)
        puts("A model's file cannot hold these, so it lacks them:");
    for (size_t i = 0; i < json_array_size(lost); i++)
        printf("  %s\n", json_string_value(json_array_get(lost, i)));
    fflush(stdout);
    if (!t->fitted->result.is_explained)
        cli_note("warning: the fit could not explain its logs, so these values may be far off");
}

void export_model(const char *fitted_path, const char *other_model, const char *path, bool json)
{
    task t;
    agent a;
    OR_EXIT(task_load_worlds(fitted_path, other_model, &program, &a, &t, &why));
    if (!t.fitted)
        cli_misuse("%s has no fit, so there is no model to write; `upn fit` makes one. For the "
                   "policy, end the name with .h for a C header, or with .onnx",
                   fitted_path);

    json_t *lost = json_array();
    if (host_is_leader(&program))
        OR_EXIT(mjcf_save(&t, path, lost, &why));
    if (json)
        cli_print_json(json_pack("{so? sO sb}", "model", json_string(path), "lacks", lost,
                                 "explained", t.fitted->result.is_explained));
    else
        print_words(&t, path, lost);
    json_decref(lost);
    agent_destroy(a);
    task_free(&t);
}
