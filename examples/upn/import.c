/* upn import: a policy from a net that was trained elsewhere, and a task. */
#include <stdlib.h>
#include <string.h>

#include "onnx/onnx.h"
#include "pipeline/import.h"
#include "upn/commands.h"

/* The command's own flags. */
typedef struct {
    const char *path, *head, *theta_as;
    import_options options;
} request;

static void parse(request *r, job *j, int argc, char **argv)
{
    // clang-format off
    import_options *o = &r->options;
    job_read_flags(j, JOB_IMPORT, (cli_arg[]){
        {"NET", NULL, "an ONNX file, or a policy that was trained from C", .text = &r->path,
         .required = true},
        {"--gives-controls", NULL, "the net's outputs are controls, in the actuators' own units",
         .on = &o->gives_controls},
        {"--clip-actions", "X", "they are actions, which its trainer clipped at X either way",
         .real = &o->action_limit, .low = 1e-3, .high = 1e3},
        {"--theta-as", "LO,HI", "the net sees each parameter's range as this (default: as it is)",
         .text = &r->theta_as},
        {"--after-theta", "N", "this many observations follow the parameters (default 0)",
         .integer = &o->after_theta, .high = UPN_MAX_WIDTH},
        {"--head", "NAME", "the graph's output that is the action (default `actions`, or the first)",
         .text = &r->head},
        {0}}, argc, argv);
    // clang-format on

    if (!j->output)
        cli_misuse("--output is missing: name the policy to write");
    double ends[2] = {0, 0};
    if (r->theta_as && (cli_reals("--theta-as", r->theta_as, ends, 2) != 2 || ends[0] == ends[1]))
        cli_misuse("--theta-as takes two different numbers, as in 0,1");
    o->theta_low = ends[0];
    o->theta_high = ends[1];
    if (o->gives_controls && o->action_limit > 0)
        cli_misuse("give --gives-controls or --clip-actions, not both");

    // The net, and not a task's file, decides what the policy is told.
    j->task.algo = ALGORITHM_UNSET;
    if (j->has_task || j->model)
        job_make_task(j, JOB_IMPORT);
    if (j->task.game)
        cli_misuse("import is for robots, and %s is a game", j->task.env);
}

static bool holds_a_policy(const char *path)
{
    char magic[4];
    size_t size;
    fault ignored;
    return file_peek(path, magic, sizeof magic, &size, &ignored) && size == sizeof magic &&
           memcmp(magic, "UPN-", size) == 0;
}

static onnx_contents read_source(const request *r)
{
    onnx_contents source = {0};
    upn_error error;
    if (!holds_a_policy(r->path))
        OR_EXIT(onnx_read(r->path, r->head, &source, &why));
    else if (upn_policy_load(r->path, &source.policy, &error) != UPN_OK)
        cli_fail("%s", error.message);

    const import_options *o = &r->options;
    if (source.policy &&
        (o->gives_controls || o->action_limit > 0 || r->theta_as || o->after_theta || r->head))
        cli_misuse("%s is a policy already, so it takes only a task", r->path);
    return source;
}

/* With no task, only what this tool exported can come back. */
static upn_policy *make_policy(const request *r, onnx_contents source, job *j, fault *why)
{
    if (!j->task.env && source.net)
        cli_misuse("%s needs a task that says what its inputs are: give --task, --model or --env",
                   r->path);
    if (!j->task.env)
        return portable_move(source.policy, r->path, j->output, why);
    return source.net ? import_network(source.net, &j->task, &r->options, j->output, why)
                      : import_policy(agent_of_policy(source.policy), &j->task, j->output, why);
}

void command_import(int argc, char **argv)
{
    request r = {0};
    job j;
    parse(&r, &j, argc, argv);
    output_require(j.output, OUTPUT_POLICY);

    onnx_contents source = read_source(&r);
    upn_policy *policy;
    OR_EXIT((policy = make_policy(&r, source, &j, &why)) || fault_in(&why, r.path));

    // What is shown is what any later command will find in the file.
    agent a = agent_of_policy(policy);
    task recorded;
    OR_EXIT((task_of(a, &recorded, &why) || fault_in(&why, r.path)) &&
            agent_save(a, j.output, &program, &why));
    if (j.json) {
        cli_print_json(info_json(&recorded, a));
    } else {
        info_print(&recorded, a);
        printf("Wrote %s. Check that `upn eval` gives the return that you expect of it.\n",
               j.output);
    }
    task_free(&recorded);
    agent_destroy(a);
    upn_policy_destroy(source.policy);
    free(source.net);
    job_free(&j);
}
