/* upn export: a policy as one C99 header for firmware, or as ONNX; or its fitted model. */
#include <ctype.h>
#include <string.h>
#include <strings.h>

#include "firmware/header.h"
#include "onnx/onnx.h"
#include "upn/commands.h"

static void check_prefix(const char *prefix)
{
    bool good = isalpha((unsigned char)*prefix) && strlen(prefix) <= 32;
    for (const char *c = prefix; *c; c++)
        good &= isalnum((unsigned char)*c) || *c == '_';
    if (!good)
        cli_misuse("--prefix must be a name in C, of at most 32 letters, digits and underscores");
}

static bool has_ending(const char *path, const char *ending)
{
    const char *dot = strrchr(path, '.');
    return dot && strcasecmp(dot, ending) == 0;
}

static bool is_onnx(const char *path)
{
    return has_ending(path, ".onnx");
}

/* C text under a name such as policy.tflite would fail later, and far from the cause. */
static void check_ending(const char *path)
{
    static const char *const endings[] = {"h",   "hh",  "hpp", "hxx", "h++", "cuh", "c",  "cc",
                                          "cpp", "cxx", "inc", "inl", "ino", "txt", "tmp"};
    const char *slash = strrchr(path, '/'), *dot = strrchr(slash ? slash : path, '.');
    for (size_t i = 0; dot && i < sizeof endings / sizeof *endings; i++)
        if (strcasecmp(dot + 1, endings[i]) == 0)
            return;
    if (dot)
        cli_misuse("cannot write a %s file: end the name with .h for a C header, with .onnx, or "
                   "with .xml for a fitted model",
                   dot);
}

static void print_json(const portable *p, const char *path)
{
    json_t *inputs = json_array(), *unmeasurable = json_array();
    for (const observation_input *input = p->seen->inputs;
         input < p->seen->inputs + p->seen->input_count; input++) {
        json_array_append_new(inputs, json_string(input->name));
        if (input->unmeasurable)
            json_array_append_new(unmeasurable, json_string(input->name));
    }
    cli_print_json(json_pack("{ss? so so so so sb}", is_onnx(path) ? "onnx" : "header", path,
                             "inputs", inputs, "unmeasurable", unmeasurable, "outputs",
                             portable_controls_json(p), "params", portable_params_json(p), "state",
                             observation_has_memory(p->seen)));
}

static void print_words(const portable *p, const char *path, const char *prefix)
{
    const observation *seen = p->seen;
    printf("Wrote %s: %s%s takes %d observations", path, is_onnx(path) ? "it" : prefix,
           is_onnx(path) ? "" : "_act", seen->input_count);
    if (seen->command_count > 0)
        printf(" (the last %d are commands)", seen->input_count - seen->measured_count);
    printf(" and %d parameters, and gives %d controls.\n", p->net.theta_dim, p->net.action_dim);
    if (observation_has_memory(seen) && is_onnx(path))
        puts("It has memory: give `memory` as zeros at the start, and then as each `next_memory`.");
    else if (observation_has_memory(seen))
        printf("It has memory: keep a %s_state, and call %s_reset first.\n", prefix, prefix);

    const fitted *fit = p->task->fitted;
    for (int i = 0; fit && fit->has_setting && i < p->net.theta_dim; i++)
        printf("%s%s=%.6g%s", i ? ", " : "Its fit chose the theta ", p->task->knobs.names[i],
               fit->setting[i], i + 1 < p->net.theta_dim ? "" : ".\n");
}

static void save(const portable *p, const char *path, const char *prefix)
{
    file_draft draft;
    OR_EXIT(file_begin(&draft, &why));
    OR_EXIT(is_onnx(path) ? onnx_write(p, draft.stream, &why)
                          : header_write(p, prefix, draft.stream, &why));
    OR_EXIT(output_commit(&draft, path, is_onnx(path) ? OUTPUT_ONNX : OUTPUT_HEADER, &why));
}

void command_export(int argc, char **argv)
{
    const char *policy_path = NULL, *path = NULL, *other_model = NULL, *prefix = "policy";
    bool json = false;
    cli_arg args[] = {
        POLICY_ARG(&policy_path),
        {"--prefix", "NAME", "of the header's functions and macros (default policy)",
         .text = &prefix},
        {"--output", "FILE", "the file to write: NAME.h, NAME.onnx, or a fitted model, NAME.xml",
         .text = &path, .letter = 'o', .required = true},
        OTHER_MODEL_FLAG(&other_model),
        JSON_FLAG(&json),
        {0},
    };
    cli_parse(argc, argv, args);
    bool is_model = has_ending(path, ".xml") || has_ending(path, ".mjcf");
    if ((is_model || is_onnx(path)) && cli_given(args, "--prefix"))
        cli_misuse("--prefix is for a C header");
    if (other_model && !is_model)
        cli_misuse("--model is for writing a fitted model; a policy is exported without its model");
    if (is_model) {
        export_model(policy_path, other_model, path, json);
        return;
    }
    check_prefix(prefix);
    output_require(path, is_onnx(path) ? OUTPUT_ONNX : OUTPUT_HEADER);
    if (!is_onnx(path))
        check_ending(path);
    OR_EXIT(!is_onnx(path) || onnx_is_built(&why));

    task t;
    agent a;
    OR_EXIT(task_read(policy_path, &program, &a, &t, &why));
    if (a.ranker)
        cli_fail(
            "%s is a ranker for a game, which runs with upn.h; only a robot's policy is exported",
            policy_path);
    OR_EXIT(task_check_trained(&t, policy_path, &why));

    // An ONNX file keeps the policy's record, so that `upn import` can find the model from there.
    upn_policy *moved;
    portable p;
    OR_EXIT(moved = portable_move(a.policy, policy_path, path, &why));
    OR_EXIT(portable_open(&t, moved, &p, &why) || fault_in(&why, policy_path));
    if (host_is_leader(&program))
        save(&p, path, prefix);
    if (json)
        print_json(&p, path);
    else
        print_words(&p, path, prefix);
    portable_close(&p);
    upn_policy_destroy(moved);
    agent_destroy(a);
    task_free(&t);
}
