#include "paper/record.h"

#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "common/program.h"
#include "pipeline/checkpoint.h"

#define FORMAT 1

static void load(record *r)
{
    json_error_t error;
    r->stages = json_load_file(r->path, 0, &error);
    if (!r->stages)
        cli_fail("%s, line %d: %s", r->path, error.line, error.text);
    json_int_t format = json_integer_value(json_object_get(r->stages, "format"));
    if (format != FORMAT)
        cli_fail("%s %s", r->path,
                 format > FORMAT ? "is from a newer version" : "is not the record of a study");
}

cli_arg record_folder_argument(record_places *places)
{
    return (cli_arg){"DIR", NULL, "where the policies, priors and results are kept",
                     .text = &places->folder, .required = true};
}

cli_arg record_policies_flag(record_places *places)
{
    return (cli_arg){"--policies", "DIR",
                     "keep the universal policies and their tables here instead",
                     .text = &places->policies};
}

static void prepare_folder(const char *folder)
{
    if (!*folder || strlen(folder) > PATH_MAX - 128)
        cli_misuse("the folder's name is empty or too long");
    OR_EXIT(file_make_folder(folder, &why));
}

void record_prepare_places(record_places places)
{
    if (program.workers.ranks > 1)
        cli_misuse("a study is one process; to share it out, give each process an --only");
    prepare_folder(places.folder);
    if (places.policies)
        prepare_folder(places.policies);
}

record_path record_prepare(record_places places, const char *page, const char *usual)
{
    if (page && strlen(page) >= PATH_MAX)
        cli_misuse("the page's name is too long");
    record_prepare_places(places);
    record_path path;
    snprintf(path.text, sizeof path.text, "%s%s%s", page ? page : places.folder, page ? "" : "/",
             page ? "" : usual);
    output_require(path.text, OUTPUT_PAGE);
    return path;
}

record_path record_beside(const record *r, const char *ending)
{
    bool is_for_users = strcmp(ending, ".upn") == 0 || strcmp(ending, ".csv") == 0;
    const char *folder = is_for_users && r->places.policies ? r->places.policies : r->places.folder;
    record_path path;
    snprintf(path.text, sizeof path.text, "%s/%s%s", folder, r->name, ending);
    return path;
}

void record_reserve(const record *r, const char *ending, output_kind kind)
{
    fault why;
    if (!output_may_replace(record_beside(r, ending).text, kind, &why))
        cli_misuse("%s", why.message);
}

bool record_begin(const record *r, const char *stage)
{
    if (record_get(r, stage))
        return false;
    cli_note("%s: %s", r->name, stage);
    return true;
}

void record_open(record *r, record_places places, const char *name, json_t *plan)
{
    const char *path = r->path;
    r->places = places;
    r->name = name;
    memcpy(r->path, record_beside(r, ".json").text, sizeof r->path);
    record_reserve(r, ".upn", OUTPUT_POLICY);
    record_reserve(r, ".csv", OUTPUT_TABLE);
    if (access(path, F_OK) != 0) {
        // A run that was killed just after it saved its policy still has that one's checkpoint.
        record_path policy = record_beside(r, ".upn");
        if (access(policy.text, F_OK) == 0 && !checkpoint_exists(policy.text, &program))
            cli_misuse("a new study would replace %s, as there is no %s; move the policy away, or "
                       "name the folder that has its record",
                       policy.text, path);
        r->stages = json_pack("{si so}", "format", FORMAT, "plan", plan);
        return;
    }
    load(r);
    const char *key;
    json_t *value;
    json_object_foreach (plan, key, value) {
        if (!json_equal(value, json_object_get(record_get(r, "plan"), key)))
            cli_fail("%s is from a study that differs in its %s; choose another folder", path, key);
    }
    json_decref(plan);
}

void record_close(record *r)
{
    json_decref(r->stages);
}

const json_t *record_get(const record *r, const char *stage)
{
    return json_object_get(r->stages, stage);
}

void record_put(record *r, const char *stage, json_t *result)
{
    if (json_object_set_new(r->stages, stage, result) != 0)
        cli_fail("%s: the stage '%s' gave a result that is not finite", r->path, stage);

    file_draft draft;
    const char *key, *separator = "{";
    json_t *value;
    OR_EXIT(file_begin(&draft, &why));
    json_object_foreach (r->stages, key, value) {
        fprintf(draft.stream, "%s\"%s\":", separator, key);
        json_dumpf(value, draft.stream, JSON_COMPACT | JSON_ENCODE_ANY | JSON_REAL_PRECISION(6));
        separator = "\n,";
    }
    fputs("\n}\n", draft.stream);
    OR_EXIT(file_commit(&draft, r->path, &why));
    json_decref(r->stages);
    load(r);
}

double record_number(const record *r, const char *stage, const char *field)
{
    const json_t *number = json_object_get(record_get(r, stage), field);
    if (!json_is_number(number))
        cli_fail("%s is damaged: a result lacks some of its numbers", r->path);
    return json_number_value(number);
}

json_t *record_array(const double *values, int count)
{
    json_t *array = json_array();
    for (int i = 0; i < count; i++)
        json_array_append_new(array, json_real(values[i]));
    return array;
}

void record_reals(const record *r, const json_t *array, double *values, int count)
{
    bool whole = json_array_size(array) == (size_t)count;
    for (int i = 0; i < count; i++) {
        whole &= json_is_number(json_array_get(array, i));
        values[i] = json_number_value(json_array_get(array, i));
    }
    if (!whole)
        cli_fail("%s is damaged: a result lacks some of its numbers", r->path);
}

void record_append(json_t *result, const char *field, const double *values, int count)
{
    if (!json_object_get(result, field))
        json_object_set_new(result, field, json_array());
    json_array_append_new(json_object_get(result, field), record_array(values, count));
}

double record_element(const record *r, const char *stage, const char *field, int which, int index)
{
    const json_t *array = json_array_get(json_object_get(record_get(r, stage), field), which);
    size_t last = json_array_size(array) - 1;
    const json_t *element = json_array_get(array, (size_t)index < last ? (size_t)index : last);
    if (!json_is_number(element))
        cli_fail("%s is damaged: a result lacks some of its numbers", r->path);
    return json_number_value(element);
}
