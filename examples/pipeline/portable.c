#include "pipeline/portable.h"

#include <math.h>
#include <stdlib.h>

#include "pipeline/simulator.h"

/* All that is known of a policy with no task is its net: it is upn_act, with theta in its ranges. */
static json_t *bare_interface(const upn_policy_info *net)
{
    json_t *inputs = json_array(), *outputs = json_array();
    for (int i = 0; i < net->obs_dim; i++)
        json_array_append_new(inputs, json_sprintf("obs[%d]", i));
    for (int i = 0; i < net->action_dim; i++)
        json_array_append_new(outputs,
                              json_pack("{so sf sf}", "name", json_sprintf("action[%d]", i), "low",
                                        -1.0, "high", 1.0));
    return json_pack("{so so s[]}", "inputs", inputs, "outputs", outputs, "quaternions");
}

static bool find_interface(portable *p, fault *why)
{
    const task *t = p->task;
    if (t->source == TASK_UNKNOWN) {
        p->interface = bare_interface(&p->net);
        return p->net.output != UPN_OUTPUT_UNBOUNDED ||
               FAULT(why, "its actions have no limits, and an export must keep to some");
    }

    // Before format 3 a net saw its readings as they were, so a policy needed no program.
    if (t->model) {
        p->period = json_number_value(json_object_get(t->model, "period"));
        p->interface = json_incref(json_object_get(t->model, "interface"));
        return model_format(t->model) <= 2 || json_object_get(p->interface, "program") ||
               FAULT(why, "its record of the observation is missing");
    }

    envs_task *simulator = simulator_create(&t->config, why);
    if (!simulator)
        return false;
    p->interface = model_interface(simulator, &t->config);
    p->period = envs_step_seconds(simulator);
    envs_destroy(simulator);
    return true;
}

bool portable_open(const task *t, const upn_policy *policy, portable *out, fault *why)
{
    *out = (portable){.task = t, .net = upn_policy_describe(policy)};

    // An input that a net takes unclipped is not absurd. But where an imported net clips none, its
    // scales have been set so that the usual rule holds.
    bool is_tamed = out->net.input_limit >= UPN_NO_LIMIT && t->source == TASK_RECORDED;
    out->absurd = is_tamed ? UPN_INPUT_ABSURD : fmaxf(UPN_INPUT_ABSURD, out->net.input_limit);
    return find_interface(out, why) &&
           (out->seen = observation_read(out->interface, &out->net, why));
}

void portable_close(portable *p)
{
    observation_free(p->seen);
    json_decref(p->interface);
}

json_t *portable_params_json(const portable *p)
{
    const fitted *fit = p->task->fitted;
    json_t *list = p->net.theta_dim ? ranges_json(&p->task->knobs) : json_array();
    for (int i = 0; fit && fit->has_setting && i < p->net.theta_dim; i++)
        json_object_set_new(json_array_get(list, (size_t)i), "fitted", json_real(fit->setting[i]));
    return list;
}

json_t *portable_controls_json(const portable *p)
{
    json_t *list = json_array();
    for (const observation_control *c = p->seen->controls;
         c < p->seen->controls + p->net.action_dim; c++)
        json_array_append_new(
            list, json_pack("{ss? sf sf}", "name", c->name, "low", c->least, "high", c->most));
    return list;
}

float portable_limit(double limit, double other)
{
    float rounded = (float)limit;
    return (rounded - limit) * (other - limit) < 0 ? nextafterf(rounded, (float)other) : rounded;
}

upn_policy *portable_move(const upn_policy *policy, const char *from, const char *to, fault *why)
{
    upn_policy_info net = upn_policy_describe(policy);
    json_t *record = json_loads(net.environment, 0, NULL),
           *model = json_object_get(record, "model");
    char *text = NULL;
    if (json_object_get(model, "fingerprint")) {
        model_move(model, from, to);
        net.environment = text = json_dumps(record, 0);
    }
    upn_policy *moved;
    upn_error error;
    if (upn_policy_create(&net, &moved, &error) != UPN_OK)
        fault_write(why, "%s", error.message);
    free(text);
    json_decref(record);
    return moved;
}
