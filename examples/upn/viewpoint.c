#include "upn/viewpoint.h"

#include "upn/summary.h"

/* The true physics, or what a fit chose, with the changes that --at asks for. */
static void choose_setting(const reality *real, const task *t, const cli_pairs *at, double *setting)
{
    if (t->fitted)
        task_usual_setting(t, setting);
    else
        reality_true_setting(real, t, setting);
    cli_assign("--at", at, t->knobs.names, t->knobs.count, setting);
    for (int i = 0; i < t->knobs.count; i++)
        if (setting[i] < t->knobs.low[i] || setting[i] > t->knobs.high[i])
            cli_misuse("--at %s=%g is outside the policy's range, %g to %g", t->knobs.names[i],
                       setting[i], t->knobs.low[i], t->knobs.high[i]);
}

/* Puts the flags over the policy's own task. A command that is given is drawn just as it says. */
static void amend_task(task *t, const model_flags *described)
{
    json_t *changes = describe_flags(described), *shares = json_object();
    for (int i = 0; i < described->commands.count; i++)
        json_object_set_new(shares, described->commands.names[i], json_real(0));
    if (json_object_size(changes) > 0 && !t->model)
        cli_misuse("--command, --vary and the like are for a policy on your own model");
    if (json_object_size(changes) > 0) {
        json_object_update(shares, json_object_get(changes, "zero_share"));
        json_object_set(changes, "zero_share", shares);
        OR_EXIT(task_amend(t, changes, &why));
    }
    json_decref(changes);
    json_decref(shares);
}

void viewpoint_load(viewpoint *v)
{
    OR_EXIT(task_load(v->path, v->other_model, &program, &v->agent, &v->task, &why));
    OR_EXIT(v->at.count == 0 || task_check_theta(&v->task, v->path, &why));
    amend_task(&v->task, &v->described);
}

void viewpoint_open(viewpoint *v)
{
    const task *t = &v->task;
    flags_reality(&v->real, t, &v->flags);
    choose_setting(&v->real, t, &v->at, v->setting);

    // In simulation the policy is told each episode's own physics, unless it takes a latent or
    // has been fitted. Fitted worlds are the best guess at the real one, so --at stays in them.
    bool in_reality = v->flags.truth || v->flags.effect || (v->at.count > 0 && !t->fitted);
    v->is_chosen = v->at.count > 0 || task_has_latent(t) || (t->fitted && t->fitted->has_setting);
    v->told = in_reality || v->is_chosen ? v->setting : NULL;
    OR_EXIT(system_open(&v->system, t, v->agent, in_reality ? &v->real : NULL, &program, &why));
}

void viewpoint_close(viewpoint *v)
{
    v->system.close(&v->system);
    agent_destroy(v->agent);
    task_free(&v->task);
}

void viewpoint_print(const viewpoint *v)
{
    if (v->system.real)
        summary_print_reality(v->system.real);
    else if (v->task.fitted)
        printf("Simulation, in the %d fitted worlds\n", v->task.config.worlds.count);
    else
        printf("Simulation, with new physics in each %s\n", v->task.game ? "task" : "episode");
    if (v->is_chosen) {
        printf("The policy is told: ");
        summary_print_point(&v->task.knobs, v->setting);
    }
}
