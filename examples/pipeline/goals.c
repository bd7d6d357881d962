#include "pipeline/goals.h"

#include <ctype.h>
#include <math.h>
#include <stdio.h>
#include <string.h>

#include <mujoco/mujoco.h>

#include "common/number.h"
#include "pipeline/simulator.h"

#define BARBS 3
#define ARROW_SECONDS 0.4 /* an arrow is as long as the way that is asked for in this time */
#define ARC_SECONDS 1.2   /* and a curved one turns as far as is asked for in this */

/* ---- Which expressions depend on which ---- */

static bool is_in_name(char c)
{
    return isalnum((unsigned char)c) || c == '_' || c == '.' || (unsigned char)c > 127;
}

static bool has_word(const char *text, const char *word)
{
    for (const char *at = strstr(text, word); at; at = strstr(at + 1, word))
        if ((at == text || !is_in_name(at[-1])) && !is_in_name(at[strlen(word)]))
            return true;
    return false;
}

typedef struct {
    const envs_config *config;
    const envs_task *simulator;
    bool commanded[ENVS_MAX_LETS],
        rewarded[ENVS_MAX_LETS]; /* it reads a command; a term reads it */
} reader;

static bool is_commanded(const reader *r, const char *text)
{
    bool found = false;
    for (int c = 0; c < r->config->command_count; c++)
        found |= has_word(text, r->config->commands[c].name);
    for (int i = 0; i < r->config->let_count; i++)
        found |= r->commanded[i] && has_word(text, r->config->lets[i].name);
    return found;
}

static bool is_rewarded(const reader *r, const char *name)
{
    bool found = false;
    for (int t = 0; t < r->config->term_count; t++)
        found |= has_word(r->config->terms[t].reading, name);
    for (int i = 0; i < r->config->let_count; i++)
        found |= r->rewarded[i] && has_word(r->config->lets[i].expression, name);
    return found;
}

// Each round follows the lets one name further.
static void trace_lets(reader *r)
{
    for (int round = 0; round < r->config->let_count; round++)
        for (int i = 0; i < r->config->let_count; i++) {
            r->commanded[i] = is_commanded(r, r->config->lets[i].expression);
            r->rewarded[i] = is_rewarded(r, r->config->lets[i].name);
        }
}

/* ---- Finding the differences in an expression ---- */

typedef struct {
    const char *from, *to;
} span;

// The longest name of a part that ends at `dot`, in quotes or not. It sets the goal's part.
static const char *find_part(const reader *r, const char *text, const char *dot, goal *g)
{
    const mjModel *model = envs_nominal(r->simulator);
    int quoted = dot > text && strchr("'\"", dot[-1]) != NULL;
    for (const char *start = text + quoted; start < dot - quoted; start++) {
        char name[256];
        snprintf(name, sizeof name, "%.*s.pos", (int)(dot - quoted - start), start);
        envs_reading reading = envs_find_reading(r->simulator, name);
        if (reading.count == 0 || reading.source != ENVS_POS)
            continue;

        // The parts are numbered through the bodies, the sites and the geoms.
        int site = reading.id - (int)model->nbody, geom = site - (int)model->nsite;
        g->type = site < 0 ? mjOBJ_BODY : geom < 0 ? mjOBJ_SITE : mjOBJ_GEOM;
        g->id = site < 0 ? reading.id : geom < 0 ? site : geom;
        return start - quoted;
    }
    return NULL;
}

// The sum that a term stands in: out to the nearest open bracket, comma or comparison on each side.
static span sum_around(const char *text, span term)
{
    span sum = term;
    for (int depth = 0; sum.from > text; sum.from--) {
        depth += (strchr(")]", sum.from[-1]) != NULL) - (strchr("([", sum.from[-1]) != NULL);
        if (depth < 0 || (depth == 0 && strchr(",<>=!", sum.from[-1])))
            break;
    }
    for (int depth = 0; *sum.to; sum.to++) {
        depth += (strchr("([", *sum.to) != NULL) - (strchr(")]", *sum.to) != NULL);
        if (depth < 0 || (depth == 0 && strchr(",<>=!", *sum.to)))
            break;
    }
    return sum;
}

// 1 or -1 if the sum is a difference that has this term on one side; otherwise 0.
static int sign_in(span sum, span term)
{
    const char *before = term.from, *after = term.to + strspn(term.to, " ");
    while (before > sum.from && before[-1] == ' ')
        before--;
    if (after < sum.to && *after != '+' && *after != '-')
        return 0;
    if (before > sum.from && before[-1] == '-')
        return before - 1 > sum.from || after < sum.to ? -1 : 0;
    return (before == sum.from || before[-1] == '+') && after < sum.to && *after == '-';
}

static void add_once(goals *g, const goal *more)
{
    for (int i = 0; i < g->count; i++)
        if (strcmp(g->list[i].wanted, more->wanted) == 0)
            return;
    if (g->count < GOALS_MAX)
        g->list[g->count++] = *more;
}

// Looks at each reading of one kind in a text.
static void find_in(goals *g, const reader *r, const char *text, bool rewarded, envs_source source)
{
    const char *suffix = source == ENVS_POS ? ".pos" : source == ENVS_VEL ? ".vel" : ".spin";
    for (const char *dot = strstr(text, suffix); dot; dot = strstr(dot + 1, suffix)) {
        // The term is the reading, with any slice.
        goal found = {.source = source};
        const char *slice = dot + strlen(suffix);
        span term = {find_part(r, text, dot, &found), slice};
        if (!term.from || is_in_name(*slice))
            continue;
        if (*slice == '[' && strchr(slice, ']'))
            term.to = strchr(slice, ']') + 1;

        // It must be set against a command, or be a whole place that the reward pulls at.
        char difference[ENVS_MAX_EXPRESSION + 1];
        span sum = sum_around(text, term);
        int sign = sign_in(sum, term);
        snprintf(difference, sizeof difference, "%.*s", (int)(sum.to - sum.from), sum.from);
        bool is_pulled = rewarded && source == ENVS_POS && term.to == slice;
        if (!sign || has_word(difference, "previous") ||
            !(is_pulled || is_commanded(r, difference)))
            continue;

        // The goal is the value of the reading that would make the difference zero.
        snprintf(found.axes, sizeof found.axes, "[0, 1, 2]%.*s", (int)(term.to - slice), slice);
        if (snprintf(found.wanted, sizeof found.wanted, "%.*s %c (%s)", (int)(term.to - term.from),
                     term.from, sign > 0 ? '-' : '+', difference) < (int)sizeof found.wanted)
            add_once(g, &found);
        dot = sum.to - 1;
    }
}

// A sensor of one part's place from another's is such a difference too.
static void find_in_sensors(goals *g, const reader *r)
{
    const mjModel *model = envs_nominal(r->simulator);
    for (int s = 0; s < model->nsensor; s++) {
        if (model->sensor_type[s] != mjSENS_FRAMEPOS || model->sensor_refid[s] < 0 ||
            !is_rewarded(r, envs_name(r->simulator, mjOBJ_SENSOR, s).name))
            continue;
        int ends[2][2] = {{model->sensor_objtype[s], model->sensor_objid[s]},
                          {model->sensor_reftype[s], model->sensor_refid[s]}};
        envs_label names[2];
        for (int e = 0; e < 2; e++)
            names[e] = envs_name(r->simulator, ends[e][0] == mjOBJ_XBODY ? mjOBJ_BODY : ends[e][0],
                                 ends[e][1]);
        char text[300];
        snprintf(text, sizeof text, "'%s'.pos - '%s'.pos", names[0].name, names[1].name);
        find_in(g, r, text, true, ENVS_POS);
    }
}

void goals_find(goals *g, const envs_config *config, const envs_task *simulator)
{
    reader r = {.config = config, .simulator = simulator};
    trace_lets(&r);
    for (int source = ENVS_POS; source <= ENVS_SPIN; source++) {
        for (int i = 0; i < config->let_count; i++)
            find_in(g, &r, config->lets[i].expression, r.rewarded[i], (envs_source)source);
        for (int i = 0; i < config->term_count; i++)
            find_in(g, &r, config->terms[i].reading, true, (envs_source)source);
    }
    find_in_sensors(g, &r);
}

bool goals_add_place(goals *g, const char *expression, fault *why)
{
    if (g->count == GOALS_MAX || strlen(expression) >= sizeof g->list->wanted)
        return MISUSE(why, "--goal takes at most %d expressions, each shorter than %d bytes",
                      GOALS_MAX, ENVS_MAX_EXPRESSION);
    goal *place = &g->list[g->count++];
    *place = (goal){.source = ENVS_POS, .axes = "[0, 1, 2]"};
    snprintf(place->wanted, sizeof place->wanted, "%s", expression);
    return true;
}

/* ---- Measuring them ---- */

// The goal that a simulator's error is about, or whose two measures differ in size; or -1.
static int find_unsound(const goals *g, const envs_task *simulator, const fault *why)
{
    for (int i = 0; i < g->count; i++) {
        const goal *one = &g->list[i];
        if (simulator ? envs_measure_size(simulator, one->measure) !=
                            envs_measure_size(simulator, one->measure + 1)
                      : why->item == one->axes || why->item == one->wanted)
            return i;
    }
    return -1;
}

envs_task *goals_create_simulator(goals *g, const envs_config *config, fault *why)
{
    for (;;) {
        envs_config measured = *config;
        for (goal *one = g->list; one < g->list + g->count; one++) {
            one->measure = measured.measure_count;
            measured.measures[measured.measure_count++] = one->axes;
            measured.measures[measured.measure_count++] = one->wanted;
        }
        envs_task *simulator = simulator_create(&measured, why);
        int unsound = find_unsound(g, simulator, why);
        if (unsound < 0)
            return simulator;
        envs_destroy(simulator);

        // A user's own goal is refused. One of ours was a misreading, so try again without it.
        if (!g->list[unsound].type) {
            fault cause = *why;
            const char *words = simulator ? NULL : strstr(cause.message, ": ");
            (void)MISUSE(why, "--goal%s", words ? words : " must be a place: x, y and z");
            return NULL;
        }
        g->count--;
        memmove(&g->list[unsound], &g->list[unsound + 1], (g->count - unsound) * sizeof *g->list);
    }
}

/* ---- Drawing them ---- */

static stroke line(const double from[3], const double to[3], double radius)
{
    return (stroke){{from[0], from[1], from[2]}, {to[0], to[1], to[2]}, radius};
}

// Barbs all round the end of a stroke, so that it points from whichever side it is seen.
static int add_barbs(stroke shaft, double length, stroke *out)
{
    double along[3], quat[4], end[3];
    mju_sub3(along, shaft.to, shaft.from);
    mju_quatZ2Vec(quat, along);
    for (int i = 0; i < BARBS; i++) {
        double angle = 2 * mjPI * i / BARBS;
        mju_rotVecQuat(end, (double[]){0.5 * cos(angle), 0.5 * sin(angle), -1}, quat);
        mju_addScl3(end, shaft.to, end, length);
        out[i] = line(shaft.to, end, shaft.radius);
    }
    return BARBS;
}

static int draw_arrow(const double from[3], const double velocity[3], double size, stroke *out)
{
    double to[3], length = ARROW_SECONDS * mju_norm3(velocity);
    mju_addScl3(to, from, velocity, ARROW_SECONDS);
    out[0] = line(from, to, length > 0 ? size : 0);
    return 1 + add_barbs(out[0], fmin(5 * size, length / 2), out + 1);
}

// It sets out from the side that the part faces, or as near to that as its axis allows.
static int draw_arc(const double centre[3], const double spin[3], const double facing[3],
                    double size, stroke *out)
{
    enum {
        PIECES = GOAL_STROKES - BARBS
    };
    double axis[3] = {spin[0], spin[1], spin[2]}, ahead[3], left[3], points[PIECES + 1][3];
    double angle = fmin(ARC_SECONDS * mju_normalize3(axis), 5.5), radius = 14 * size;
    mju_cross(left, axis, facing);
    mju_normalize3(left);
    mju_cross(ahead, left, axis);
    for (int i = 0; i <= PIECES; i++) {
        mju_addScl3(points[i], centre, ahead, radius * cos(angle * i / PIECES));
        mju_addToScl3(points[i], left, radius * sin(angle * i / PIECES));
    }
    for (int i = 0; i < PIECES; i++)
        out[i] = line(points[i], points[i + 1], angle > 0 ? 0.7 * size : 0);
    return PIECES + add_barbs(out[PIECES - 1], fmin(4 * size, angle * radius / 2), out + PIECES);
}

int goal_draw(const goal *g, const void *robot, const mjData *data, double radius, double lift,
              stroke *out)
{
    // Find the part.
    bool is_site = g->type == mjOBJ_SITE, is_geom = g->type == mjOBJ_GEOM;
    const double *place = (is_site   ? data->site_xpos
                           : is_geom ? data->geom_xpos
                                     : data->xpos) +
                          3 * g->id;
    const double *turn = (is_site   ? data->site_xmat
                          : is_geom ? data->geom_xmat
                                    : data->xmat) +
                         9 * g->id;

    // Along an axis that is not asked for, a place is the part's own, and a motion is zero.
    double axes[3], values[3], wanted[3] = {0}, size = 0.025 * radius;
    int count = envs_measure(robot, g->measure, axes, 3);
    envs_measure(robot, g->measure + 1, values, 3);
    if (g->source == ENVS_POS)
        mju_copy3(wanted, place);
    for (int i = 0; i < count; i++)
        if (number_is_finite(values[i]))
            wanted[(int)axes[i]] = values[i];

    if (g->source == ENVS_POS) {
        out[0] = line(wanted, wanted, 4.5 * size);
        out[1] = line(place, wanted, 0.25 * size);
        return g->type ? 2 : 1;
    }

    // A motion is in the part's own frame, and is drawn above it.
    double motion[3], above[3] = {place[0], place[1], place[2] + lift};
    mju_mulMatVec(motion, turn, wanted, 3, 3);
    return g->source == ENVS_VEL
               ? draw_arrow(above, motion, size, out)
               : draw_arc(above, motion, (double[]){turn[0], turn[3], turn[6]}, size, out);
}
