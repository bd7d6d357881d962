/* envs.h: simulated robots and puzzles whose physics are parameters.
   MIT licence; see LICENSE in simprior.

   Each episode takes a vector theta, which sets friction, restitution, masses and so on, and a
   seed. The robots run on MuJoCo (2.2.2 or 3.x) and the puzzles on Chipmunk2D. Both plug straight
   into upn.h.

   QUICK START

   Define ENVS_IMPLEMENTATION in one source file, and link with -lmujoco -lchipmunk -lm. Either
   engine can be left out; see MACROS.

   ```c
   #define ENVS_IMPLEMENTATION
   #include "envs.h"
   #include <stdio.h>

   int main(void)
   {
       envs_config config = envs_hopper(2); // friction and the foot's mass
       envs_task *task;
       envs_error error;
       if (envs_create(&config, &task, &error) != ENVS_OK) {
           fprintf(stderr, "%s\n", error.message);
           return 1;
       }
       simprior_env env = envs_episodic(task);
       void *hopper = env.open(env.user);
       if (!hopper)
           return 1;

       double theta[2] = {0.5, 0.1}; // each from 0 to 1 within its range
       float obs[11], action[3] = {0, 0, 0}, reward;
       int steps = 1;
       env.reset(hopper, theta, 42, obs);
       while (env.step(hopper, action, obs, &reward) == SIMPRIOR_RUNNING && steps < env.max_steps)
           steps++;
       printf("with its motors off, the hopper lasted %d steps\n", steps);

       env.close(hopper);
       envs_destroy(task);
       return 0;
   }
   ```

   CONFIGS, TASKS AND INSTANCES

   A config is plain data: a model, its parameters, a reward and the rules that end an episode.
   Get one from envs_hopper, envs_robot (by name) or envs_default_config (for a model of your
   own), and edit it. envs_apply_world turns it into a stand-in for the real world, with an
   effect that no parameter covers.

   envs_create checks a config and compiles it into a task, which never changes and keeps no
   pointer into the config. Any thread may open instances of a task and run them, one thread to
   an instance at a time. Close them all before envs_destroy.

   ```c
   #define ENVS_IMPLEMENTATION
   #include "envs.h"
   #include <stdio.h>

   int main(void)
   {
       envs_config config = envs_default_config();
       config.xml = "<mujoco><worldbody><body name='cart'>"
                    "<joint name='rail' type='slide' axis='1 0 0'/><geom size='0.1'/>"
                    "</body></worldbody><actuator><motor joint='rail'/></actuator></mujoco>";
       config.forward_joint = "rail"; // the reward is its speed
       envs_param mass = {"cart_mass", ENVS_MASS, "cart", 1, 4, ENVS_SET};
       config.params[config.param_count++] = mass;

       envs_task *task;
       envs_error error;
       if (envs_apply_world(&config, "weak", &error) || envs_create(&config, &task, &error)) {
           fprintf(stderr, "%s\n", error.message);
           return 1;
       }
       printf("%d observations; 2 kg is theta = %.2f\n", envs_episodic(task).obs_dim,
              envs_to_unit(&mass, 2));
       envs_destroy(task);
       return 0;
   }
   ```

   BOWLING AND BASKETBALL

   Each game has training, validation and test tasks, and a fixed list of actions. One action
   solves a task or fails it. theta is friction and restitution, each from 0 to 1.

   ```c
   #define ENVS_IMPLEMENTATION
   #define ENVS_NO_MUJOCO
   #include "envs.h"
   #include <stdio.h>

   int main(void)
   {
       envs_game_config config = envs_game_default_config("bowling");
       envs_game *game;
       config.damping = ENVS_REAL_DAMPING;
       if (envs_game_create(&config, &game, NULL) != ENVS_OK)
           return 1;
       simprior_bandit tasks = envs_bandit(game, ENVS_TEST);

       double theta[2] = {0.5, 0.2};
       int actions[200];
       for (int i = 0; i < 200; i++)
           actions[i] = i; // the list is in random order
       int solved_at = envs_play(&tasks, 0, actions, 200, 100, theta);
       printf("guessing has an AUCCESS of %.2f\n", envs_auccess(solved_at, 100));
       envs_game_destroy(game);
       return 0;
   }
   ```

   A game never changes, so any threads may use it at once. Chipmunk allocates for each attempt,
   with its own allocator. Its debug build, which Debian ships, prints two lines on stdout in the
   first envs_game_create.

   DIVERGENCE

   When the state blows up, a contact or constraint buffer fills, MuJoCo raises an error, or
   theta or an action is not finite, `step` returns SIMPRIOR_DIVERGED, with a reward and an
   observation of zero, until the next reset. envs_failure says why.

   MUJOCO'S HOOKS

   Left alone, MuJoCo reports trouble by printing, writing a log file and exiting. So while a task
   exists, mju_user_error and mju_user_warning point here, and catch what is raised inside this
   header's calls. Anything else goes to the hooks that you had set. If you had set none, an
   error in your own MuJoCo calls takes MuJoCo's default course, and a warning is only counted
   in your mjData. A hook that you set while a task exists receives everything.

   MACROS

   ENVS_IMPLEMENTATION               compile the implementation in this file
   ENVS_STATIC                       make every function static
   ENVS_MALLOC(size), ENVS_FREE(p)   replace malloc and free (MuJoCo has mju_user_malloc)
   ENVS_NO_MUJOCO                    leave out MuJoCo, and with it tasks and instances
   ENVS_NO_CHIPMUNK                  leave out Chipmunk2D, and with it the games

   LIMITS

   ENVS_MAX_PARAMS parameters, ENVS_MAX_SETTINGS fixed settings and ENVS_MAX_BOUNDS bounds to a
   config; restitution up to ENVS_MAX_RESTITUTION. Friction and restitution do not reach a model's
   explicit <pair> contacts. MuJoCo 2 misreads decimal points in your own model if a C++ host has
   called std::locale::global with a decimal comma. The implementation needs gcc or clang.

   SECTIONS

   [api]       declarations
   [errors]    status codes and messages
   [configs]   defaults, units and stand-in real worlds
   [robots]    Hopper, Walker and Cheetah
   [checks]    what makes a config valid
   [physics]   writing a parameter into a MuJoCo model
   [lean]      faster physics for small robots
   [guard]     catching MuJoCo's errors and warnings
   [tasks]     compiling a config
   [episodes]  reset, step, reward and ending
   [drawing]   an instance's geoms as plain numbers
   [auccess]   scoring a ranking of actions
   [games]     the tasks and rules of Bowling and Basketball
   [attempts]  playing a scene on Chipmunk2D
   [pictures]  rasterising a scene
   [bandits]   a game's folds, as bandits
*/

/* ==== [api] Declarations ==================================================================== */

#ifndef ENVS_H
#define ENVS_H

#include <stdint.h>

#ifdef ENVS_STATIC
#define ENVS_API static __attribute__((unused))
#else
#define ENVS_API extern
#endif

#ifdef __cplusplus
extern "C" {
#endif

#ifndef SIMPRIOR_ENV_V1
#define SIMPRIOR_ENV_V1
/* An episodic environment with physics parameters. This block is the same in upn.h and envs.h. */

typedef enum {
    SIMPRIOR_RUNNING = 0,
    SIMPRIOR_TERMINATED, /* the task ended the episode: a fall, say */
    SIMPRIOR_DIVERGED    /* the simulation broke down, so this step means nothing */
} simprior_outcome;

typedef struct {
    int obs_dim, action_dim, theta_dim;
    int max_steps; /* the time limit, which the caller of `step` enforces */
    void *user;    /* passed to `open` */

    /* Makes one instance, or returns NULL. An instance is used by one thread at a time. */
    void *(*open)(void *user);
    void (*close)(void *instance);

    /* Starts an episode. `theta` places each parameter in its range, from 0 to 1. What follows
       must depend only on `theta`, `seed` and the actions, never on earlier episodes. */
    void (*reset)(void *instance, const double *theta, uint64_t seed, float *obs);

    /* Takes one action, each element in [-1, 1]. */
    simprior_outcome (*step)(void *instance, const float *action, float *obs, float *reward);
} simprior_env;
#endif /* SIMPRIOR_ENV_V1 */

#ifndef SIMPRIOR_BANDIT_V1
#define SIMPRIOR_BANDIT_V1
/* Puzzles that are each solved, or not, by one action. This block is the same in upn.h and envs.h. */

typedef enum {
    SIMPRIOR_FAILED = 0,
    SIMPRIOR_SOLVED,
    SIMPRIOR_INVALID /* nothing was tried: the action is not allowed, or an argument is wrong */
} simprior_verdict;

typedef struct {
    int tasks, actions, action_dim, theta_dim;
    int size, channels;      /* of a task's square picture */
    const float *action_set; /* [actions, action_dim], each from 0 to 1 */
    const void *user;        /* passed to the calls, which any threads may make at once */

    /* Writes picture[size, size, channels], each from 0 to 1. */
    void (*draw)(const void *user, int task, float *picture);

    /* Whether an action may be tried at a task. NULL allows them all. */
    int (*allows)(const void *user, int task, int action);

    /* Tries an action. `theta` places each parameter in its range, from 0 to 1. The verdict must
       depend on the arguments alone. */
    simprior_verdict (*attempt)(const void *user, int task, int action, const double *theta);

    /* Helps a net to learn from few tasks; it may be NULL. Draws a random variant of a task, such
       as its mirror image, where scale * a + shift does about what action a does in the task
       itself. Both arrays are [action_dim], and come filled with 1 and 0. */
    void (*vary)(const void *user, int task, uint64_t seed, float *picture, float *scale,
                 float *shift);
} simprior_bandit;
#endif /* SIMPRIOR_BANDIT_V1 */

#define ENVS_MAX_PARAMS 64
#define ENVS_MAX_SETTINGS 64
#define ENVS_MAX_BOUNDS 16
#define ENVS_MAX_RESTITUTION 0.9 /* nearer to 1, a time step's error could add energy */
#define ENVS_UNBOUNDED 1e30      /* for a bound or a clip that should never bind */

typedef enum {
    ENVS_OK = 0,
    ENVS_ERROR_ARGUMENT, /* a bad field, or an unknown name */
    ENVS_ERROR_MEMORY,
    ENVS_ERROR_MODEL /* MuJoCo cannot compile the model */
} envs_status;

/* The last argument of each call that can fail. It may be NULL. */
typedef struct {
    envs_status status;
    char message[256];
} envs_error;

/* What a parameter changes. Units are given for a hinge. */
typedef enum {
    /*                    unit             its target   a NULL target means  */
    ENVS_MASS,         /* kg               a body       (needs a name)       */
    ENVS_FRICTION,     /* sliding ratio    a geom       every geom           */
    ENVS_RESTITUTION,  /* rebound ratio    a geom       every geom           */
    ENVS_DAMPING,      /* N m s/rad        a joint      every actuated joint */
    ENVS_ARMATURE,     /* kg m^2           a joint      every actuated joint */
    ENVS_STIFFNESS,    /* N m/rad          a joint      every actuated joint */
    ENVS_FRICTIONLOSS, /* N m              a joint      every actuated joint */
    ENVS_GAIN          /* 1 = as modelled  an actuator  every actuator       */
} envs_kind;

/* How a value meets the model's own. Restitution can only be set. */
typedef enum {
    ENVS_SET = 0,
    ENVS_SCALE,
    ENVS_ADD
} envs_mode;

/* One element of theta, which runs from `lo` at 0 to `hi` at 1. */
typedef struct { /* NOLINT(clang-analyzer-optin.performance.Padding): in the order one says it */
    const char *name;
    envs_kind kind;
    const char *target;
    double lo, hi;
    envs_mode mode;
} envs_param;

/* A change that holds in every episode. It overrides a parameter of the same thing. */
typedef struct {
    envs_kind kind;
    const char *target;
    double value;
    envs_mode mode;
} envs_setting;

/* The episode ends unless this hinge or slide joint's position is strictly between the two. */
typedef struct {
    const char *joint;
    double lo, hi;
} envs_bound;

typedef struct {
    const char *xml;    /* the model, as MJCF text */
    int frame_skip;     /* physics steps to an action */
    int max_steps;      /* actions to an episode */
    double reset_noise; /* each position and speed starts within this of the model's */
    double max_speed;   /* a joint faster than this means that the simulation has diverged */
    int lean;           /* 1: the same motion in less time, for small robots; see [lean] */

    envs_param params[ENVS_MAX_PARAMS];
    int param_count;
    envs_setting settings[ENVS_MAX_SETTINGS];
    int setting_count;

    /* The observation is the joints' positions, less the first few, and then their speeds. */
    int unobserved_positions;
    double speed_clip;

    /* reward = the forward joint's speed + alive_bonus - control_cost * |action|^2 */
    const char *forward_joint; /* may be NULL */
    double alive_bonus, control_cost;

    /* An episode ends outside a bound, or if the forward joint is short of `min_distance` from
       its start at any time after `deadline` seconds. */
    envs_bound bounds[ENVS_MAX_BOUNDS];
    int bound_count;
    double min_distance, deadline;
} envs_config;

/* A config with no model, parameter, reward or ending rule. */
ENVS_API envs_config envs_default_config(void);

/* The built-in robots. Any number of latents but 2 or 5 gives a config that envs_create refuses.
                2 latents               5 latents
   Hopper       friction, foot_mass     friction, restitution, torso_mass, thigh_mass, shin_mass
   Walker       foot_mass, friction     torso_mass, thigh_mass, shin_mass, friction, restitution
   Cheetah      torso_mass, friction    torso_mass, thigh_mass, shin_mass, friction, restitution */
ENVS_API envs_config envs_hopper(int latents);
ENVS_API envs_config envs_walker(int latents);
ENVS_API envs_config envs_cheetah(int latents);

/* A built-in robot by name, and the names in turn from index 0, then NULL. */
ENVS_API envs_status envs_robot(const char *name, int latents, envs_config *out, envs_error *error);
ENVS_API const char *envs_robot_name(int index);

/* Adds the fixed setting of a stand-in real world. The first name is the usual one, "damped". */
ENVS_API envs_status envs_apply_world(envs_config *config, const char *name, envs_error *error);
ENVS_API const char *envs_world_name(int index);

/* That setting in a few words, such as "joint damping 3". NULL for "none" or an unknown name. */
ENVS_API const char *envs_world_effect(const char *name);

/* Between a place in a parameter's range and its physical value. Neither clamps; `reset` does. */
ENVS_API double envs_to_physical(const envs_param *param, double unit);
ENVS_API double envs_to_unit(const envs_param *param, double physical);

#ifndef ENVS_NO_MUJOCO

typedef struct envs_task envs_task;

ENVS_API envs_status envs_create(const envs_config *config, envs_task **out, envs_error *error);
ENVS_API void envs_destroy(envs_task *task);

/* The task's callbacks. An action's [-1, 1] spans each actuator's control range. */
ENVS_API simprior_env envs_episodic(envs_task *task);

/* The simulated time that one action lasts. */
ENVS_API double envs_step_seconds(const envs_task *task);

/* Why an instance's episode has diverged, or NULL if it has not. */
ENVS_API const char *envs_failure(const void *instance);

/* An instance's own mjModel, which holds the episode's physics, and its mjData, whose warning
   counts start at 1. */
ENVS_API struct mjModel_ *envs_model(void *instance);
ENVS_API struct mjData_ *envs_data(void *instance);

/* A geom in world coordinates, z up. Shapes other than capsules give their bounding sphere. */
typedef struct {
    double from[3], to[3], radius;
} envs_capsule;

/* Writes up to `capacity` geoms as they stand now, planes left out. Returns how many there are. */
ENVS_API int envs_capsules(void *instance, envs_capsule *capsules, int capacity);

#endif /* ENVS_NO_MUJOCO */

/* ---- Bowling and Basketball ---- */

#define ENVS_SCENE 256       /* the side of a scene, in PHYRE's pixels; y is up */
#define ENVS_FRAME_RATE 60   /* frames a second */
#define ENVS_MAX_FRAMES 1000 /* in an attempt */
#define ENVS_MAX_PICTURE 512 /* pixels along a picture's side */
#define ENVS_MAX_BALLS 3
#define ENVS_MAX_BARS 4

/* The AUCCESS of a task that was first solved at attempt number `solved_at`, or never if that is
   0, when `attempts` were allowed. PHYRE allows 100. */
ENVS_API double envs_auccess(int solved_at, int attempts);

/* Tries `count` actions in turn at a task, until one solves it or `attempts` have failed. An
   invalid action costs no attempt. Returns the number of the attempt that solved it, or 0. */
ENVS_API int envs_play(const simprior_bandit *bandit, int task, const int *actions, int count,
                       int attempts, const double *theta);

/* The games' names in turn from index 0, then NULL. */
ENVS_API const char *envs_game_name(int index);

#ifndef ENVS_NO_CHIPMUNK

typedef struct envs_game envs_game;

typedef struct {
    const char *name; /* "bowling" or "basketball" */
    int picture_size; /* pixels along a side */
    double damping;   /* the share of its speed that a ball keeps each second */
} envs_game_config;

#define ENVS_REAL_DAMPING 0.8 /* of the stand-in real world; the simulator's is 1 */

ENVS_API envs_game_config envs_game_default_config(const char *name);
ENVS_API envs_status envs_game_create(const envs_game_config *config, envs_game **out,
                                      envs_error *error);
ENVS_API void envs_game_destroy(envs_game *game);

typedef enum {
    ENVS_TRAINING,
    ENVS_VALIDATION,
    ENVS_TEST
} envs_fold;

/* One fold of the game's tasks. theta is friction, then restitution. */
ENVS_API simprior_bandit envs_bandit(const envs_game *game, envs_fold fold);

/* A picture has a channel for each colour before red. Red things are placed by the action. */
typedef enum {
    ENVS_GREEN,
    ENVS_BLUE,
    ENVS_BLACK,
    ENVS_RED
} envs_colour;

/* All that lies within `radius` of a line. A ball's line has no length. */
typedef struct {
    double from[2], to[2], radius;
    envs_colour colour;
} envs_shape;

typedef struct {
    int ball_count, bar_count;
    envs_shape balls[ENVS_MAX_BALLS], bars[ENVS_MAX_BARS]; /* balls move, and bars do not */
} envs_scene;

typedef struct {
    envs_scene scene; /* as it starts */
    int frames;
    float path[ENVS_MAX_FRAMES][ENVS_MAX_BALLS][2]; /* each ball's centre after each frame */
} envs_film;

/* Films an attempt at a task of envs_bandit's, for at most `frames` frames. Unlike `attempt`, it
   goes on when failure has become certain. */
ENVS_API simprior_verdict envs_record(const simprior_bandit *bandit, int task, int action,
                                      const double *theta, int frames, envs_film *film);

#endif /* ENVS_NO_CHIPMUNK */

#ifdef __cplusplus
}
#endif
#endif /* ENVS_H */

#if defined(ENVS_IMPLEMENTATION) && !defined(ENVS__IMPLEMENTED)
#define ENVS__IMPLEMENTED

#include <math.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#if defined(ENVS_MALLOC) != defined(ENVS_FREE)
#error "define both ENVS_MALLOC and ENVS_FREE, or neither"
#endif
#ifndef ENVS_MALLOC
#define ENVS_MALLOC(size) malloc(size)
#define ENVS_FREE(pointer) free(pointer)
#endif

#define ENVS__COUNT(array) ((int)(sizeof(array) / sizeof((array)[0])))

/* ==== [errors] Status codes and messages ==================================================== */

static envs_status envs__succeed(envs_error *error)
{
    if (error) {
        error->status = ENVS_OK;
        error->message[0] = '\0';
    }
    return ENVS_OK;
}

__attribute__((format(printf, 3, 4))) static void
envs__report(envs_error *error, envs_status status, const char *format, ...)
{
    if (!error)
        return;
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(error->message, sizeof error->message, format, arguments);
    va_end(arguments);
    error->status = status;
}

#define ENVS__FAIL(error, status, ...) (envs__report(error, status, __VA_ARGS__), status)
#define ENVS__REFUSE(error, ...) ENVS__FAIL(error, ENVS_ERROR_ARGUMENT, __VA_ARGS__)

// By the bits, since -ffast-math removes isfinite.
static inline int envs__finite(double x)
{
    uint64_t bits;
    memcpy(&bits, &x, sizeof bits);
    return (bits >> 52 & 0x7ff) != 0x7ff;
}

// The index of `name` in a list. If it is not there: -1, and an error that gives the list.
static int envs__find_name(const char *name, const char *(*name_at)(int), const char *noun,
                           envs_error *error)
{
    char known[128] = "";
    for (int i = 0; name_at(i); i++) {
        if (name && strcmp(name, name_at(i)) == 0)
            return i;
        size_t used = strlen(known);
        snprintf(known + used, sizeof known - used, "%s%s", i ? ", " : "", name_at(i));
    }
    envs__report(error, ENVS_ERROR_ARGUMENT, "unknown %s \"%.64s\"; choose from: %s", noun,
                 name ? name : "", known);
    return -1;
}

/* ==== [configs] Defaults, units and stand-in real worlds ==================================== */

ENVS_API envs_config envs_default_config(void)
{
    envs_config config;
    memset(&config, 0, sizeof config);
    config.frame_skip = 10;
    config.max_steps = 500;
    config.reset_noise = 0.005;
    config.max_speed = 1000;
    config.speed_clip = ENVS_UNBOUNDED;
    config.deadline = ENVS_UNBOUNDED;
    return config;
}

ENVS_API double envs_to_physical(const envs_param *param, double unit)
{
    // lo + (hi - lo) can miss hi by a rounding step.
    return unit == 1 ? param->hi : param->lo + unit * (param->hi - param->lo);
}

ENVS_API double envs_to_unit(const envs_param *param, double physical)
{
    return param->hi == param->lo ? 0 : (physical - param->lo) / (param->hi - param->lo);
}

// Each world differs from the simulator in one effect, on every actuated joint.
static const struct {
    const char *name, *effect;
    int setting_count;
    envs_setting setting;
} envs__worlds[] = {
    {"damped", "joint damping 3", 1, {ENVS_DAMPING, NULL, 3, ENVS_SET}},
    {"none", NULL, 0, {ENVS_GAIN, NULL, 1, ENVS_SET}},
    {"weak", "motors at 75%", 1, {ENVS_GAIN, NULL, 0.75, ENVS_SET}},
    {"heavy", "rotor inertia x 1.75", 1, {ENVS_ARMATURE, NULL, 1.75, ENVS_SCALE}},
    {"springy", "joint stiffness + 30", 1, {ENVS_STIFFNESS, NULL, 30, ENVS_ADD}},
    {"sticky", "dry joint friction + 8", 1, {ENVS_FRICTIONLOSS, NULL, 8, ENVS_ADD}},
};

ENVS_API const char *envs_world_name(int index)
{
    return index >= 0 && index < ENVS__COUNT(envs__worlds) ? envs__worlds[index].name : NULL;
}

ENVS_API const char *envs_world_effect(const char *name)
{
    int world = envs__find_name(name, envs_world_name, "real world", NULL);
    return world < 0 ? NULL : envs__worlds[world].effect;
}

ENVS_API envs_status envs_apply_world(envs_config *config, const char *name, envs_error *error)
{
    if (!config)
        return ENVS__REFUSE(error, "config is NULL");
    int world = envs__find_name(name, envs_world_name, "real world", error);
    if (world < 0)
        return ENVS_ERROR_ARGUMENT;
    if (envs__worlds[world].setting_count == 0)
        return envs__succeed(error);
    if (config->setting_count < 0 || config->setting_count >= ENVS_MAX_SETTINGS)
        return ENVS__REFUSE(error, "setting_count is %d, which leaves no room within %d settings",
                            config->setting_count, ENVS_MAX_SETTINGS);
    config->settings[config->setting_count++] = envs__worlds[world].setting;
    return envs__succeed(error);
}

/* ==== [robots] Hopper, Walker and Cheetah =================================================== */

// One leg in the x-z plane, with the dimensions of Gymnasium's Hopper. Each body's origin is its
// joint. The buffers hold the worst case: two contacts for each of four capsules on the floor (4
// rows each) and three pairs of capsules (1 row each), three limits and three dry frictions.
// The floor has no margin because MuJoCo took the larger margin before 3.5 and now takes the sum.
// No number has a decimal point, which MuJoCo 2 would read by the host's global C++ locale.
static const char envs__hopper_xml[] =
    "<mujoco model='hopper'>\n"
    "  <option timestep='2e-3' integrator='Euler'/>\n"
    "  <size nconmax='16' njmax='48' nstack='4000'/>\n"
    "  <default>\n"
    "    <geom type='capsule' condim='1' friction='90e-2' margin='1e-3'\n"
    "          solref='2e-2 1' solimp='80e-2 80e-2 1e-2'/>\n"
    "    <motor gear='200' ctrllimited='true' ctrlrange='-1 1'/>\n"
    "    <default class='leg'>\n"
    "      <joint axis='0 -1 0' limited='true' armature='1' damping='1'/>\n"
    "    </default>\n"
    "  </default>\n"
    "  <worldbody>\n"
    "    <geom name='floor' type='plane' size='0 0 1' condim='3' friction='1' margin='0'/>\n"
    "    <body name='torso' pos='0 0 125e-2'>\n"
    "      <joint name='x' type='slide' axis='1 0 0'/>\n"
    "      <joint name='z' type='slide' axis='0 0 1' ref='125e-2'/>\n"
    "      <joint name='pitch' axis='0 1 0'/>\n"
    "      <geom name='torso' fromto='0 0 20e-2  0 0 -20e-2' size='5e-2'/>\n"
    "      <body name='thigh' pos='0 0 -20e-2' childclass='leg'>\n"
    "        <joint name='hip' range='-150 0'/>\n"
    "        <geom name='thigh' fromto='0 0 0  0 0 -45e-2' size='5e-2'/>\n"
    "        <body name='shin' pos='0 0 -45e-2'>\n"
    "          <joint name='knee' range='-150 0'/>\n"
    "          <geom name='shin' fromto='0 0 0  0 0 -50e-2' size='4e-2'/>\n"
    "          <body name='foot' pos='0 0 -50e-2'>\n"
    "            <joint name='ankle' range='-45 45'/>\n"
    "            <geom name='foot' fromto='-13e-2 0 0  26e-2 0 0' size='6e-2' friction='2'/>\n"
    "          </body>\n"
    "        </body>\n"
    "      </body>\n"
    "    </body>\n"
    "  </worldbody>\n"
    "  <actuator>\n"
    "    <motor name='hip' joint='hip'/>\n"
    "    <motor name='knee' joint='knee'/>\n"
    "    <motor name='ankle' joint='ankle'/>\n"
    "  </actuator>\n"
    "</mujoco>\n";

// Two such legs, with the dimensions of Gymnasium's Walker2d. Only the floor is solid to them.
#define ENVS__WALKER_LEG(side)                                                                     \
    "      <body name='" side "_thigh' pos='0 0 -20e-2' childclass='leg'>\n"                       \
    "        <joint name='" side "_hip' range='-150 0'/>\n"                                        \
    "        <geom name='" side "_thigh' fromto='0 0 0  0 0 -45e-2' size='5e-2'/>\n"               \
    "        <body name='" side "_shin' pos='0 0 -45e-2'>\n"                                       \
    "          <joint name='" side "_knee' range='-150 0'/>\n"                                     \
    "          <geom name='" side "_shin' fromto='0 0 0  0 0 -50e-2' size='4e-2'/>\n"              \
    "          <body name='" side "_foot' pos='0 0 -50e-2'>\n"                                     \
    "            <joint name='" side "_ankle' range='-45 45'/>\n"                                  \
    "            <geom name='" side "_foot' fromto='0 0 0  20e-2 0 0' size='6e-2'\n"               \
    "                  friction='190e-2'/>\n"                                                      \
    "          </body>\n"                                                                          \
    "        </body>\n"                                                                            \
    "      </body>\n"

// clang-format off
static const char envs__walker_xml[] =
    "<mujoco model='walker'>\n"
    "  <option timestep='2e-3' integrator='Euler'/>\n"
    "  <size nconmax='16' njmax='72' nstack='8000'/>\n"
    "  <default>\n"
    "    <geom type='capsule' conaffinity='0' friction='90e-2'/>\n"
    "    <motor gear='100' ctrllimited='true' ctrlrange='-1 1'/>\n"
    "    <default class='leg'>\n"
    "      <joint axis='0 -1 0' limited='true' armature='1e-2' damping='1'/>\n"
    "    </default>\n"
    "  </default>\n"
    "  <worldbody>\n"
    "    <geom name='floor' type='plane' size='0 0 1' conaffinity='1' friction='70e-2'/>\n"
    "    <body name='torso' pos='0 0 125e-2'>\n"
    "      <joint name='x' type='slide' axis='1 0 0'/>\n"
    "      <joint name='z' type='slide' axis='0 0 1' ref='125e-2'/>\n"
    "      <joint name='pitch' axis='0 1 0'/>\n"
    "      <geom name='torso' fromto='0 0 20e-2  0 0 -20e-2' size='5e-2'/>\n"
           ENVS__WALKER_LEG("right")
           ENVS__WALKER_LEG("left")
    "    </body>\n"
    "  </worldbody>\n"
    "  <actuator>\n"
    "    <motor name='right_hip' joint='right_hip'/>\n"
    "    <motor name='right_knee' joint='right_knee'/>\n"
    "    <motor name='right_ankle' joint='right_ankle'/>\n"
    "    <motor name='left_hip' joint='left_hip'/>\n"
    "    <motor name='left_knee' joint='left_knee'/>\n"
    "    <motor name='left_ankle' joint='left_ankle'/>\n"
    "  </actuator>\n"
    "</mujoco>\n";
// clang-format on

// Two sprung legs under a level back, with the dimensions of Gymnasium's HalfCheetah. Its step is
// half of Gymnasium's, so that a springy contact can be as stiff as the other robots'.
static const char envs__cheetah_xml[] =
    "<mujoco model='cheetah'>\n"
    "  <compiler angle='radian' settotalmass='14'/>\n"
    "  <option timestep='5e-3' integrator='Euler'/>\n"
    "  <size nconmax='18' njmax='80' nstack='10000'/>\n"
    "  <default>\n"
    "    <geom type='capsule' conaffinity='0' friction='40e-2' solimp='0 80e-2 1e-2'/>\n"
    "    <motor ctrllimited='true' ctrlrange='-1 1'/>\n"
    "    <default class='leg'>\n"
    "      <joint axis='0 1 0' limited='true' armature='10e-2' solimplimit='0 80e-2 3e-2'/>\n"
    "    </default>\n"
    "  </default>\n"
    "  <worldbody>\n"
    "    <geom name='floor' type='plane' size='0 0 1' conaffinity='1'/>\n"
    "    <body name='torso' pos='0 0 70e-2'>\n"
    "      <joint name='x' type='slide' axis='1 0 0'/>\n"
    "      <joint name='z' type='slide' axis='0 0 1'/>\n"
    "      <joint name='pitch' axis='0 1 0'/>\n"
    "      <geom name='torso' fromto='-50e-2 0 0  50e-2 0 0' size='46e-3'/>\n"
    "      <geom name='head' pos='60e-2 0 10e-2' euler='0 87e-2 0' size='46e-3 150e-3'/>\n"
    "      <body name='back_thigh' pos='-50e-2 0 0' childclass='leg'>\n"
    "        <joint name='back_hip' range='-520e-3 1050e-3' stiffness='240' damping='6'/>\n"
    "        <geom name='back_thigh' pos='10e-2 0 -13e-2' euler='0 -380e-2 0'\n"
    "              size='46e-3 145e-3'/>\n"
    "        <body name='back_shin' pos='16e-2 0 -25e-2'>\n"
    "          <joint name='back_knee' range='-785e-3 785e-3' stiffness='180' damping='45e-1'/>\n"
    "          <geom name='back_shin' pos='-14e-2 0 -7e-2' euler='0 -203e-2 0'\n"
    "                size='46e-3 150e-3'/>\n"
    "          <body name='back_foot' pos='-28e-2 0 -14e-2'>\n"
    "            <joint name='back_ankle' range='-400e-3 785e-3' stiffness='120' damping='3'/>\n"
    "            <geom name='back_foot' pos='3e-2 0 -97e-3' euler='0 -27e-2 0'\n"
    "                  size='46e-3 94e-3'/>\n"
    "          </body>\n"
    "        </body>\n"
    "      </body>\n"
    "      <body name='front_thigh' pos='50e-2 0 0' childclass='leg'>\n"
    "        <joint name='front_hip' range='-1 700e-3' stiffness='180' damping='45e-1'/>\n"
    "        <geom name='front_thigh' pos='-7e-2 0 -12e-2' euler='0 52e-2 0'\n"
    "              size='46e-3 133e-3'/>\n"
    "        <body name='front_shin' pos='-14e-2 0 -24e-2'>\n"
    "          <joint name='front_knee' range='-1200e-3 870e-3' stiffness='120' damping='3'/>\n"
    "          <geom name='front_shin' pos='65e-3 0 -9e-2' euler='0 -60e-2 0'\n"
    "                size='46e-3 106e-3'/>\n"
    "          <body name='front_foot' pos='13e-2 0 -18e-2'>\n"
    "            <joint name='front_ankle' range='-50e-2 50e-2' stiffness='60' damping='15e-1'/>\n"
    "            <geom name='front_foot' pos='45e-3 0 -7e-2' euler='0 -60e-2 0'\n"
    "                  size='46e-3 70e-3'/>\n"
    "          </body>\n"
    "        </body>\n"
    "      </body>\n"
    "    </body>\n"
    "  </worldbody>\n"
    "  <actuator>\n"
    "    <motor name='back_hip' joint='back_hip' gear='120'/>\n"
    "    <motor name='back_knee' joint='back_knee' gear='90'/>\n"
    "    <motor name='back_ankle' joint='back_ankle' gear='60'/>\n"
    "    <motor name='front_hip' joint='front_hip' gear='120'/>\n"
    "    <motor name='front_knee' joint='front_knee' gear='60'/>\n"
    "    <motor name='front_ankle' joint='front_ankle' gear='30'/>\n"
    "  </actuator>\n"
    "</mujoco>\n";

// What the robots share: each runs along x, and offers a set of two parameters and a set of five.
static envs_config envs__runner(const char *xml, int latents, const envs_param two[2],
                                const envs_param five[5])
{
    envs_config config = envs_default_config();
    config.xml = xml;
    config.lean = 1;
    config.param_count = latents == 2 || latents == 5 ? latents : -1;
    for (int i = 0; i < config.param_count; i++)
        config.params[i] = latents == 2 ? two[i] : five[i];
    config.unobserved_positions = 1;
    config.speed_clip = 10;
    config.forward_joint = "x";
    config.alive_bonus = 1;
    return config;
}

static void envs__add_bound(envs_config *config, const char *joint, double lo, double hi)
{
    envs_bound bound = {joint, lo, hi};
    config->bounds[config->bound_count++] = bound;
}

ENVS_API envs_config envs_hopper(int latents)
{
    static const envs_param two[] = {
        {"friction", ENVS_FRICTION, NULL, 0.2, 1, ENVS_SET},
        {"foot_mass", ENVS_MASS, "foot", 2, 15, ENVS_SET},
    };
    static const envs_param five[] = {
        {"friction", ENVS_FRICTION, NULL, 0.2, 1, ENVS_SET},
        {"restitution", ENVS_RESTITUTION, NULL, 0, 0.3, ENVS_SET},
        {"torso_mass", ENVS_MASS, "torso", 2, 15, ENVS_SET},
        {"thigh_mass", ENVS_MASS, "thigh", 2, 15, ENVS_SET},
        {"shin_mass", ENVS_MASS, "shin", 2, 15, ENVS_SET},
    };
    envs_config config = envs__runner(envs__hopper_xml, latents, two, five);
    config.frame_skip = 4;
    config.control_cost = 0.001;
    envs__add_bound(&config, "z", 0.7, ENVS_UNBOUNDED);
    envs__add_bound(&config, "pitch", -0.4, 0.4);

    // Without a deadline, a learner settles for standing still and collecting the bonus.
    config.min_distance = 1;
    config.deadline = 1.5;
    return config;
}

ENVS_API envs_config envs_walker(int latents)
{
    static const envs_param two[] = {
        {"foot_mass", ENVS_MASS, "left_foot", 2, 10, ENVS_SET},
        {"friction", ENVS_FRICTION, NULL, 0.2, 1, ENVS_SET},
    };
    static const envs_param five[] = {
        {"torso_mass", ENVS_MASS, "torso", 2, 10, ENVS_SET},
        {"thigh_mass", ENVS_MASS, "right_thigh", 2, 10, ENVS_SET},
        {"shin_mass", ENVS_MASS, "right_shin", 2, 10, ENVS_SET},
        {"friction", ENVS_FRICTION, NULL, 0.2, 1, ENVS_SET},
        {"restitution", ENVS_RESTITUTION, NULL, 0, 0.8, ENVS_SET},
    };
    envs_config config = envs__runner(envs__walker_xml, latents, two, five);
    config.frame_skip = 4;
    config.control_cost = 0.001;
    envs__add_bound(&config, "z", 0.8, 2);
    envs__add_bound(&config, "pitch", -1, 1);
    return config;
}

ENVS_API envs_config envs_cheetah(int latents)
{
    static const envs_param two[] = {
        {"torso_mass", ENVS_MASS, "torso", 1, 15, ENVS_SET},
        {"friction", ENVS_FRICTION, NULL, 0.2, 1, ENVS_SET},
    };
    static const envs_param five[] = {
        {"torso_mass", ENVS_MASS, "torso", 1, 15, ENVS_SET},
        {"thigh_mass", ENVS_MASS, "back_thigh", 1, 15, ENVS_SET},
        {"shin_mass", ENVS_MASS, "back_shin", 1, 15, ENVS_SET},
        {"friction", ENVS_FRICTION, NULL, 0.2, 1, ENVS_SET},
        {"restitution", ENVS_RESTITUTION, NULL, 0, 0.5, ENVS_SET},
    };
    envs_config config = envs__runner(envs__cheetah_xml, latents, two, five);
    config.frame_skip = 10;
    config.control_cost = 0.1;
    envs__add_bound(&config, "pitch", -1.3, 1.3);
    return config;
}

static const struct {
    const char *name;
    envs_config (*config)(int latents);
} envs__robots[] = {{"hopper", envs_hopper}, {"walker", envs_walker}, {"cheetah", envs_cheetah}};

ENVS_API const char *envs_robot_name(int index)
{
    return index >= 0 && index < ENVS__COUNT(envs__robots) ? envs__robots[index].name : NULL;
}

ENVS_API envs_status envs_robot(const char *name, int latents, envs_config *out, envs_error *error)
{
    if (!out)
        return ENVS__REFUSE(error, "out is NULL");
    int robot = envs__find_name(name, envs_robot_name, "environment", error);
    if (robot < 0)
        return ENVS_ERROR_ARGUMENT;
    envs_config config = envs__robots[robot].config(latents);
    if (config.param_count < 0)
        return ENVS__REFUSE(error, "%s has 2 or 5 latents, not %d", name, latents);
    *out = config;
    return envs__succeed(error);
}

#ifndef ENVS_NO_MUJOCO

#include <mujoco/mujoco.h>

/* ==== [checks] What makes a config valid ==================================================== */

static envs_status envs__check_numbers(const envs_config *config, envs_error *error)
{
    const int most = 1000000000;
    const struct {
        const char *name;
        int value, lo, hi;
    } integers[] = {
        {"frame_skip", config->frame_skip, 1, most},
        {"max_steps", config->max_steps, 1, most},
        {"param_count", config->param_count, 0, ENVS_MAX_PARAMS},
        {"setting_count", config->setting_count, 0, ENVS_MAX_SETTINGS},
        {"bound_count", config->bound_count, 0, ENVS_MAX_BOUNDS},
        {"unobserved_positions", config->unobserved_positions, 0, most},
    };
    const struct {
        const char *name;
        double value;
        int may_be_negative;
    } reals[] = {
        {"reset_noise", config->reset_noise, 0},   {"max_speed", config->max_speed, 0},
        {"speed_clip", config->speed_clip, 0},     {"alive_bonus", config->alive_bonus, 1},
        {"control_cost", config->control_cost, 0}, {"min_distance", config->min_distance, 1},
        {"deadline", config->deadline, 0},
    };

    if (config->param_count == -1)
        return ENVS__REFUSE(error, "param_count is -1: a built-in robot has 2 or 5 latents");
    for (int i = 0; i < ENVS__COUNT(integers); i++)
        if (integers[i].value < integers[i].lo || integers[i].value > integers[i].hi)
            return ENVS__REFUSE(error, "%s must be from %d to %d, not %d", integers[i].name,
                                integers[i].lo, integers[i].hi, integers[i].value);
    for (int i = 0; i < ENVS__COUNT(reals); i++) {
        if (!envs__finite(reals[i].value))
            return ENVS__REFUSE(error, "%s must be finite", reals[i].name);
        if (reals[i].value < 0 && !reals[i].may_be_negative)
            return ENVS__REFUSE(error, "%s must not be negative", reals[i].name);
    }
    if (config->max_speed == 0 || config->speed_clip == 0)
        return ENVS__REFUSE(error, "%s must be positive; ENVS_UNBOUNDED turns it off",
                            config->max_speed == 0 ? "max_speed" : "speed_clip");
    return ENVS_OK;
}

// What is wrong with a parameter, or NULL.
static const char *envs__param_fault(const envs_param *param)
{
    if ((unsigned)param->kind > ENVS_GAIN)
        return "its kind is not an envs_kind";
    if ((unsigned)param->mode > ENVS_ADD)
        return "its mode is not an envs_mode";
    if (!envs__finite(param->lo) || !envs__finite(param->hi))
        return "its values must be finite";
    if (param->lo < 0)
        return "its values must not be negative";
    if (param->lo > param->hi)
        return "lo is above hi";
    if (param->kind == ENVS_MASS && !param->target)
        return "a mass needs a body as its target";
    if (param->kind == ENVS_RESTITUTION && param->mode != ENVS_SET)
        return "a restitution's mode must be ENVS_SET";
    if (param->kind == ENVS_RESTITUTION && param->hi > (double)ENVS_MAX_RESTITUTION)
        return "a restitution must be at most 0.9";
    return NULL;
}

// A setting is a parameter whose range is one point. Together they are a config's "changes".
static envs_param envs__change_at(const envs_config *config, int index)
{
    if (index < config->param_count)
        return config->params[index];
    envs_setting fixed = config->settings[index - config->param_count];
    envs_param param = {NULL, fixed.kind, fixed.target, fixed.value, fixed.value, fixed.mode};
    return param;
}

static envs_status envs__refuse_change(const envs_config *config, int index, const char *fault,
                                       envs_error *error)
{
    if (index < config->param_count)
        return ENVS__REFUSE(error, "parameter \"%.64s\": %s", config->params[index].name, fault);
    return ENVS__REFUSE(error, "settings[%d]: %s", index - config->param_count, fault);
}

static envs_status envs__check_changes(const envs_config *config, envs_error *error)
{
    for (int i = 0; i < config->param_count; i++) {
        const char *name = config->params[i].name;
        if (!name || !name[0])
            return ENVS__REFUSE(error, "params[%d] has no name", i);
        for (int j = 0; j < i; j++)
            if (strcmp(name, config->params[j].name) == 0)
                return envs__refuse_change(config, i, "its name is used twice", error);
    }
    for (int i = 0; i < config->param_count + config->setting_count; i++) {
        envs_param change = envs__change_at(config, i);
        const char *fault = envs__param_fault(&change);
        if (fault)
            return envs__refuse_change(config, i, fault, error);
    }
    return ENVS_OK;
}

// Everything that can be checked without the compiled model.
static envs_status envs__check_config(const envs_config *config, envs_error *error)
{
    if (!config->xml || !config->xml[0])
        return ENVS__REFUSE(error, "xml must hold a model");
    if (envs__check_numbers(config, error) || envs__check_changes(config, error))
        return ENVS_ERROR_ARGUMENT;
    if (config->min_distance != 0 && !config->forward_joint)
        return ENVS__REFUSE(error, "min_distance needs a forward_joint");
    for (int i = 0; i < config->bound_count; i++) {
        envs_bound bound = config->bounds[i];
        if (!bound.joint)
            return ENVS__REFUSE(error, "bounds[%d] has no joint", i);
        if (!envs__finite(bound.lo) || !envs__finite(bound.hi) || bound.lo >= bound.hi)
            return ENVS__REFUSE(error, "bounds[%d] needs a finite lo below a finite hi", i);
    }
    return ENVS_OK;
}

/* ==== [physics] Writing a parameter into a MuJoCo model ===================================== */

// A parameter or a setting, with its target found in the model.
typedef struct {
    envs_param param;
    mjtObj type;
    int id; // or -1, for every object that a NULL target means
} envs__change;

static double envs__clamp(double x, double lo, double hi)
{
    return x < lo ? lo : x > hi ? hi : x;
}

// MuJoCo has no restitution: a contact is a spring and damper that cannot pull. With a damping
// ratio z below 1, it rebounds at e = exp(-2 z acos(z) / sqrt(1 - z^2)). This finds z from e.
static double envs__damping_ratio(double restitution)
{
    // No finite z gives e = 0. So up to e = 0.3, z falls geometrically from 2 (e = 0.05) to 0.5.
    if (restitution <= (double)0.3)
        return 2 * pow(0.25, restitution / 0.3);

    // Past that, bisect: e falls as z rises.
    double lo = 0, hi = 0.5;
    for (int i = 0; i < 40; i++) {
        double z = (lo + hi) / 2;
        if (exp(-2 * z * acos(z) / sqrt(1 - z * z)) > restitution)
            lo = z;
        else
            hi = z;
    }
    return lo;
}

// solref = (-stiffness, -damping). Its other form, (time constant, z), stiffens the spring as z
// falls, until the time step cannot follow and a bounce adds energy. For the same reason, the
// spring here is softened when steps are longer than 5 ms.
static void envs__set_restitution(mjModel *model, int geom, double restitution)
{
    double frequency = fmin(50, 0.25 / model->opt.timestep);
    model->geom_solref[mjNREF * geom] = -frequency * frequency;
    model->geom_solref[mjNREF * geom + 1] = -2 * envs__damping_ratio(restitution) * frequency;
}

// The body keeps its shape, so its inertia scales with its mass.
static void envs__set_mass(mjModel *model, const mjModel *nominal, int body, double mass)
{
    model->body_mass[body] = mass;
    mju_scl3(model->body_inertia + 3 * body, nominal->body_inertia + 3 * body,
             mass / nominal->body_mass[body]);
}

// force = gain * control + bias. Scaling both weakens a servo without moving its set point.
// Their coefficients are the first three numbers, or for a muscle the third and fourth.
static void envs__set_gain(mjModel *model, const mjModel *nominal, int actuator, double factor)
{
    int is_muscle = nominal->actuator_gaintype[actuator] == mjGAIN_MUSCLE;
    int first = is_muscle ? 2 : 0, count = is_muscle ? 2 : 3;
    int gain = mjNGAIN * actuator + first, bias = mjNBIAS * actuator + first;
    mju_scl(model->actuator_gainprm + gain, nominal->actuator_gainprm + gain, factor, count);
    mju_scl(model->actuator_biasprm + bias, nominal->actuator_biasprm + bias, factor, count);
}

static double envs__combine(envs_mode mode, double nominal, double value)
{
    return mode == ENVS_SCALE ? nominal * value : mode == ENVS_ADD ? nominal + value : value;
}

// Sets a quantity that MuJoCo keeps for each degree of freedom: three for a ball joint, say.
static void envs__set_dofs(const mjModel *model, int joint, mjtNum *values, const mjtNum *nominal,
                           envs_mode mode, double value)
{
    for (int i = model->jnt_dofadr[joint]; i < model->nv && model->dof_jntid[i] == joint; i++)
        values[i] = envs__combine(mode, nominal[i], value);
}

// Changes one object. Each change starts from the nominal model, so that none compounds.
static void envs__set(mjModel *model, const mjModel *nominal, const envs_param *param, int id,
                      double value)
{
    envs_mode mode = param->mode;
    switch (param->kind) {
    case ENVS_MASS:
        envs__set_mass(model, nominal, id, envs__combine(mode, nominal->body_mass[id], value));
        break;
    case ENVS_FRICTION:
        model->geom_friction[3 * id] = envs__combine(mode, nominal->geom_friction[3 * id], value);
        break;
    case ENVS_RESTITUTION: envs__set_restitution(model, id, value); break;
    case ENVS_DAMPING:
        envs__set_dofs(model, id, model->dof_damping, nominal->dof_damping, mode, value);
        break;
    case ENVS_ARMATURE:
        envs__set_dofs(model, id, model->dof_armature, nominal->dof_armature, mode, value);
        break;
    case ENVS_STIFFNESS:
        model->jnt_stiffness[id] = envs__combine(mode, nominal->jnt_stiffness[id], value);
        break;
    case ENVS_FRICTIONLOSS:
        envs__set_dofs(model, id, model->dof_frictionloss, nominal->dof_frictionloss, mode, value);
        break;
    case ENVS_GAIN: envs__set_gain(model, nominal, id, envs__combine(mode, 1, value)); break;
    }
}

// The change's next target, or -1 after the last. The cursor starts at 0.
static int envs__next_target(const mjModel *model, const envs__change *change, int *cursor)
{
    if (change->id >= 0)
        return (*cursor)++ == 0 ? change->id : -1;
    if (change->type == mjOBJ_GEOM)
        return *cursor < model->ngeom ? (*cursor)++ : -1;
    while (*cursor < model->nu) {
        int actuator = (*cursor)++, drive = model->actuator_trntype[actuator];
        if (change->type == mjOBJ_ACTUATOR)
            return actuator;
        if (drive == mjTRN_JOINT || drive == mjTRN_JOINTINPARENT)
            return model->actuator_trnid[2 * actuator];
    }
    return -1;
}

static void envs__apply(mjModel *model, const mjModel *nominal, const envs__change *change,
                        double unit)
{
    double value = envs_to_physical(&change->param, envs__clamp(unit, 0, 1));
    for (int cursor = 0, id; (id = envs__next_target(model, change, &cursor)) >= 0;)
        envs__set(model, nominal, &change->param, id, value);
}

/* ==== [lean] Faster physics for small robots ================================================ */

// Two of MuJoCo's economies cost a small robot more than they save: sorting the geoms to find which
// might touch, and warm-starting a solver that needs one or two iterations anyway. A lean model
// does neither. It lists every pair of geoms that MuJoCo could have chosen, so its motion differs
// only by rounding.

#define ENVS__LEAN_GEOMS 12
#define ENVS__LEAN_NAME 32
#define ENVS__LEAN_TEXT (ENVS__LEAN_GEOMS * ENVS__LEAN_GEOMS * (ENVS__LEAN_NAME + 16))

// A pair is given by its geoms' names, and envs__mix_pairs knows only the usual way to mix.
static int envs__can_list_pairs(const mjModel *model)
{
    int can = model->ngeom <= ENVS__LEAN_GEOMS && model->npair == 0 && model->nexclude == 0 &&
              !(model->opt.disableflags & mjDSBL_FILTERPARENT);
    for (int geom = 0; can && geom < model->ngeom; geom++) {
        const char *name = mj_id2name(model, mjOBJ_GEOM, geom);
        can = name && strlen(name) <= ENVS__LEAN_NAME && !strpbrk(name, "<>&'") &&
              model->geom_gap[geom] == 0 && model->geom_solmix[geom] == model->geom_solmix[0];
    }
    return can;
}

// MuJoCo's filter: the types must match, and the bodies be neither one nor parent and child.
static int envs__may_touch(const mjModel *model, int a, int b)
{
    int one = model->body_weldid[model->geom_bodyid[a]];
    int other = model->body_weldid[model->geom_bodyid[b]];
    int related = model->body_weldid[model->body_parentid[one]] == other ||
                  model->body_weldid[model->body_parentid[other]] == one;
    int types = (model->geom_contype[a] & model->geom_conaffinity[b]) |
                (model->geom_contype[b] & model->geom_conaffinity[a]);
    return types && one != other && !(related && one != 0 && other != 0);
}

// Copies the model's text, with the pairs added at the end. `out` has ENVS__LEAN_TEXT to spare.
static void envs__list_pairs(const mjModel *model, const char *xml, const char *end, char *out)
{
    out += sprintf(out, "%.*s<contact>", (int)(end - xml), xml);
    for (int a = 0; a < model->ngeom; a++)
        for (int b = a + 1; b < model->ngeom; b++)
            if (envs__may_touch(model, a, b))
                out += sprintf(out, "<pair geom1='%s' geom2='%s'/>",
                               mj_id2name(model, mjOBJ_GEOM, a), mj_id2name(model, mjOBJ_GEOM, b));
    sprintf(out, "</contact>%s", end);
}

static void envs__use_pairs_only(mjModel *model)
{
#if mjVERSION_HEADER < 300
    model->opt.collision = mjCOL_PAIR;
#else
    for (int geom = 0; geom < model->ngeom; geom++)
        model->geom_contype[geom] = model->geom_conaffinity[geom] = 0;
    for (int body = 0; body < model->nbody; body++)
        model->body_contype[body] = model->body_conaffinity[body] = 0;
#endif
}

// Gives each pair the properties that MuJoCo would take from its geoms in this episode.
static void envs__mix_pairs(mjModel *model)
{
    for (int pair = 0; pair < model->npair; pair++) {
        int a = model->pair_geom1[pair], b = model->pair_geom2[pair];
        model->pair_gap[pair] = 0;
        model->pair_margin[pair] = mjVERSION_HEADER > 340
                                       ? model->geom_margin[a] + model->geom_margin[b]
                                       : fmax(model->geom_margin[a], model->geom_margin[b]);
        if (model->geom_priority[a] != model->geom_priority[b])
            a = b = model->geom_priority[a] > model->geom_priority[b] ? a : b;

        // A geom has three frictions, and a pair five: sliding twice, spinning, rolling twice.
        static const int kinds[5] = {0, 0, 1, 2, 2};
        model->pair_dim[pair] = mjMAX(model->geom_condim[a], model->geom_condim[b]);
        for (int i = 0; i < 5; i++)
            model->pair_friction[5 * pair + i] =
                fmax(mjMINMU, fmax(model->geom_friction[3 * a + kinds[i]],
                                   model->geom_friction[3 * b + kinds[i]]));

        const mjtNum *x = model->geom_solref + mjNREF * a, *y = model->geom_solref + mjNREF * b;
        for (int i = 0; i < mjNREF; i++)
            model->pair_solref[mjNREF * pair + i] =
                x[0] > 0 && y[0] > 0 ? (x[i] + y[i]) / 2 : fmin(x[i], y[i]);
        x = model->geom_solimp + mjNIMP * a, y = model->geom_solimp + mjNIMP * b;
        for (int i = 0; i < mjNIMP; i++)
            model->pair_solimp[mjNIMP * pair + i] = (x[i] + y[i]) / 2;
    }
}

/* ==== [guard] Catching MuJoCo's errors and warnings ========================================= */

#define ENVS__MESSAGE_SIZE 200

// A call into MuJoCo that is under way on this thread.
typedef struct {
    jmp_buf escape;
    char *message;
} envs__guard;

static __thread envs__guard *envs__active_guard;

// One of MuJoCo's two process-wide hooks, and what the host program had there.
typedef void (*envs__handler)(const char *message);
typedef struct {
    envs__handler host;
    int installed;
} envs__hook;

static envs__hook envs__error_hook, envs__warning_hook;
static int envs__live_tasks;
static char envs__hooks_locked;

static void envs__on_warning(const char *message)
{
    if (!envs__active_guard && envs__warning_hook.host)
        envs__warning_hook.host(message);
}

static void envs__on_error(const char *message)
{
    // MuJoCo cannot carry on after an error, so leave by the guard.
    if (envs__active_guard) {
        snprintf(envs__active_guard->message, ENVS__MESSAGE_SIZE, "%s", message);
        longjmp(envs__active_guard->escape, 1);
    }

    // The error is the host's: it goes where it would have gone without this header.
    if (envs__error_hook.host) {
        envs__error_hook.host(message);
        return;
    }
    mju_user_error = NULL;
#if mjVERSION_HEADER >= 300
    mju_error("%s", message);
#else
    mju_error(message);
#endif
}

// A handler that was set over ours may call ours, so going on top of it again could make a loop.
static void envs__update_hook(envs__hook *hook, envs__handler *slot, envs__handler ours)
{
    if (envs__live_tasks > 0 && *slot != ours && (!hook->installed || !*slot)) {
        hook->host = *slot;
        hook->installed = 1;
        *slot = ours;
    } else if (envs__live_tasks == 0 && *slot == ours) {
        hook->installed = 0;
        *slot = hook->host;
    }
}

// The first task installs the hooks, and the last one gives them back.
static void envs__count_tasks(int added)
{
    while (__atomic_test_and_set(&envs__hooks_locked, __ATOMIC_ACQUIRE))
        continue;
    envs__live_tasks += added;
    envs__update_hook(&envs__error_hook, &mju_user_error, envs__on_error);
    envs__update_hook(&envs__warning_hook, &mju_user_warning, envs__on_warning);
    __atomic_clear(&envs__hooks_locked, __ATOMIC_RELEASE);
}

// Runs work(argument). If an error cuts it short, returns 0 and puts the reason in `message`.
static int envs__guarded(void (*work)(void *), void *argument, char message[ENVS__MESSAGE_SIZE])
{
    envs__guard guard, *const outer = envs__active_guard;
    guard.message = message;
    envs__active_guard = &guard;
    if (setjmp(guard.escape)) {
        envs__active_guard = outer;
        return 0;
    }
    work(argument);
    envs__active_guard = outer;
    return 1;
}

/* ==== [tasks] Compiling a config ============================================================ */

struct envs_task {
    envs_config config; // for its numbers: its strings were the caller's
    mjModel *nominal;
    envs__change changes[ENVS_MAX_PARAMS + ENVS_MAX_SETTINGS];
    int change_count;
    int listed_pairs;             // the model's pairs are those of [lean]
    int forward;                  // an index into qpos, or -1
    int bounded[ENVS_MAX_BOUNDS]; // indices into qpos
};

typedef struct {
    const char *xml;
    mjVFS files; // 2 MB in MuJoCo 2, so not for the stack
    mjModel *model;
    char message[ENVS__MESSAGE_SIZE];
} envs__compilation;

// MuJoCo reads only files, so the text goes into its virtual file system.
static void envs__compile_xml(void *argument)
{
    envs__compilation *job = (envs__compilation *)argument;
    const char *name = "envs_model.xml";
    int size = (int)strlen(job->xml);
    mj_defaultVFS(&job->files);
#if mjVERSION_HEADER >= 313
    mj_addBufferVFS(&job->files, name, job->xml, size);
#else
    mj_makeEmptyFileVFS(&job->files, name, size);
    memcpy(job->files.filedata[0], job->xml, (size_t)size);
#endif
    job->model = mj_loadXML(name, &job->files, job->message, ENVS__MESSAGE_SIZE);
}

static envs_status envs__load_model(envs_task *task, const char *xml, envs_error *error)
{
    envs__compilation *job = (envs__compilation *)ENVS_MALLOC(sizeof *job);
    if (!job)
        return ENVS__FAIL(error, ENVS_ERROR_MEMORY, "out of memory");
    memset(job, 0, sizeof *job);
    job->xml = xml;
    envs__guarded(envs__compile_xml, job, job->message);
    task->nominal = job->model;
    if (!task->nominal)
        envs__report(error, ENVS_ERROR_MODEL, "xml does not compile: %s", job->message);
    mj_deleteVFS(&job->files);
    ENVS_FREE(job);
    return task->nominal ? ENVS_OK : ENVS_ERROR_MODEL;
}

// Listing the pairs takes a compiled model, so a lean one is compiled twice.
static envs_status envs__make_lean(envs_task *task, envs_error *error)
{
    const char *xml = task->config.xml, *end = strstr(xml, "</mujoco>");
    if (end && !strstr(end + 1, "</mujoco>") && envs__can_list_pairs(task->nominal)) {
        char *text = (char *)ENVS_MALLOC(strlen(xml) + (size_t)ENVS__LEAN_TEXT);
        if (!text)
            return ENVS__FAIL(error, ENVS_ERROR_MEMORY, "out of memory");
        envs__list_pairs(task->nominal, xml, end, text);
        mj_deleteModel(task->nominal);
        task->nominal = NULL;
        envs_status status = envs__load_model(task, text, error);
        ENVS_FREE(text);
        if (!task->nominal)
            return status;
        envs__use_pairs_only(task->nominal);
        task->listed_pairs = 1;
    }
    task->nominal->opt.disableflags |= mjDSBL_WARMSTART;
    return ENVS_OK;
}

static mjtObj envs__target_type(envs_kind kind)
{
    switch (kind) {
    case ENVS_MASS: return mjOBJ_BODY;
    case ENVS_FRICTION:
    case ENVS_RESTITUTION: return mjOBJ_GEOM;
    case ENVS_GAIN: return mjOBJ_ACTUATOR;
    default: return mjOBJ_JOINT;
    }
}

static envs_status envs__find_targets(envs_task *task, envs_error *error)
{
    const envs_config *config = &task->config;
    task->change_count = config->param_count + config->setting_count;
    for (int i = 0; i < task->change_count; i++) {
        envs__change *change = &task->changes[i];
        change->param = envs__change_at(config, i);
        change->type = envs__target_type(change->param.kind);
        const char *target = change->param.target, *noun = mju_type2Str(change->type);
        change->id = target ? mj_name2id(task->nominal, change->type, target) : -1;

        char fault[128] = "";
        int cursor = 0;
        if (target && change->id < 0)
            snprintf(fault, sizeof fault, "the model has no %s \"%.64s\"", noun, target);
        else if (envs__next_target(task->nominal, change, &cursor) < 0)
            snprintf(fault, sizeof fault, "the model has no %s that it applies to", noun);
        else if (change->type == mjOBJ_BODY && task->nominal->body_mass[change->id] <= 0)
            snprintf(fault, sizeof fault, "body \"%.64s\" has no mass or inertia to scale", target);
        if (fault[0])
            return envs__refuse_change(config, i, fault, error);
    }
    return ENVS_OK;
}

// Whether some geom has this kind of change, and yet the given geom does not.
static int envs__passes_over(const envs_task *task, envs_kind kind, int geom)
{
    int used = 0;
    for (int i = 0; i < task->change_count; i++) {
        if (task->changes[i].param.kind != kind)
            continue;
        if (task->changes[i].id < 0 || task->changes[i].id == geom)
            return 0;
        used = 1;
    }
    return used;
}

// Between equals, a contact has the larger friction, so lowering one geom's would do nothing. A
// geom that is named therefore outranks the rest. It then decides all of a contact's properties,
// including whether there is friction at all (condim).
static envs_status envs__rank_geoms(envs_task *task, envs_error *error)
{
    mjModel *model = task->nominal;
    int top_priority = 0, top_condim = 1;
    for (int geom = 0; geom < model->ngeom; geom++) {
        top_priority = mjMAX(top_priority, model->geom_priority[geom]);
        top_condim = mjMAX(top_condim, model->geom_condim[geom]);
    }
    for (int i = 0; i < task->change_count; i++) {
        int geom = task->changes[i].id;
        if (task->changes[i].type != mjOBJ_GEOM || geom < 0)
            continue;
        if (envs__passes_over(task, ENVS_FRICTION, geom) ||
            envs__passes_over(task, ENVS_RESTITUTION, geom))
            return envs__refuse_change(&task->config, i,
                                       "a contact takes friction and restitution from one geom, so "
                                       "give both the same targets, or one of them none",
                                       error);
        model->geom_priority[geom] = top_priority + 1;
        model->geom_condim[geom] = mjMAX(model->geom_condim[geom], mjMIN(top_condim, 3));
    }
    return ENVS_OK;
}

// Finds where in qpos a joint with one coordinate is.
static envs_status envs__find_position(const mjModel *model, const char *name, const char *field,
                                       int *index, envs_error *error)
{
    int joint = mj_name2id(model, mjOBJ_JOINT, name);
    if (joint < 0 || model->jnt_type[joint] == mjJNT_FREE || model->jnt_type[joint] == mjJNT_BALL)
        return ENVS__REFUSE(error, "%s: the model has no hinge or slide joint \"%.64s\"", field,
                            name);
    *index = model->jnt_qposadr[joint];
    return ENVS_OK;
}

// Ties the observation, reward and ending rules to the model.
static envs_status envs__bind_rules(envs_task *task, envs_error *error)
{
    const envs_config *config = &task->config;
    const mjModel *model = task->nominal;
    if (model->nv == 0)
        return ENVS__REFUSE(error, "xml: the model has no joint");
    if (!envs__finite(model->opt.timestep) || model->opt.timestep <= 0)
        return ENVS__REFUSE(error, "xml: the model's timestep must be positive");
    if (config->unobserved_positions > model->nq)
        return ENVS__REFUSE(error, "unobserved_positions is %d, but the model has only %d",
                            config->unobserved_positions, (int)model->nq);
    task->forward = -1;
    if (config->forward_joint &&
        envs__find_position(model, config->forward_joint, "forward_joint", &task->forward, error))
        return ENVS_ERROR_ARGUMENT;
    for (int i = 0; i < config->bound_count; i++)
        if (envs__find_position(model, config->bounds[i].joint, "bounds", &task->bounded[i], error))
            return ENVS_ERROR_ARGUMENT;
    return ENVS_OK;
}

ENVS_API envs_status envs_create(const envs_config *config, envs_task **out, envs_error *error)
{
    if (out)
        *out = NULL;
    if (!config || !out)
        return ENVS__REFUSE(error, "%s is NULL", config ? "out" : "config");
    if (envs__check_config(config, error))
        return ENVS_ERROR_ARGUMENT;
    if (mj_version() != mjVERSION_HEADER)
        return ENVS__FAIL(error, ENVS_ERROR_MODEL, "compiled for MuJoCo %d, but linked with %d",
                          mjVERSION_HEADER, mj_version());

    envs_task *task = (envs_task *)ENVS_MALLOC(sizeof *task);
    if (!task)
        return ENVS__FAIL(error, ENVS_ERROR_MEMORY, "out of memory");
    memset(task, 0, sizeof *task);
    task->config = *config;
    envs__count_tasks(+1);

    envs_status status = envs__load_model(task, config->xml, error);
    if (status == ENVS_OK && config->lean)
        status = envs__make_lean(task, error);
    if (status == ENVS_OK && (envs__find_targets(task, error) || envs__rank_geoms(task, error) ||
                              envs__bind_rules(task, error)))
        status = ENVS_ERROR_ARGUMENT;
    if (status != ENVS_OK) {
        envs_destroy(task);
        return status;
    }
    *out = task;
    return envs__succeed(error);
}

ENVS_API void envs_destroy(envs_task *task)
{
    if (!task)
        return;
    mj_deleteModel(task->nominal);
    ENVS_FREE(task);
    envs__count_tasks(-1);
}

ENVS_API double envs_step_seconds(const envs_task *task)
{
    return task->config.frame_skip * task->nominal->opt.timestep;
}

/* ==== [episodes] Reset, step, reward and ending ============================================= */

typedef struct {
    const envs_task *task;
    mjModel *model; // a copy, since each episode has its own physics
    mjData *data;
    double start;        // the forward joint's position at the reset
    const char *failure; // NULL while the episode is sound
    char message[ENVS__MESSAGE_SIZE];
} envs__instance;

static void envs__close(void *handle)
{
    envs__instance *instance = (envs__instance *)handle;
    if (!instance)
        return;
    mj_deleteData(instance->data);
    mj_deleteModel(instance->model);
    ENVS_FREE(instance);
}

static void envs__allocate(void *handle)
{
    envs__instance *instance = (envs__instance *)handle;
    instance->model = mj_copyModel(NULL, instance->task->nominal);
    instance->data = instance->model ? mj_makeData(instance->model) : NULL;
}

static void *envs__open(void *task)
{
    envs__instance *instance = (envs__instance *)ENVS_MALLOC(sizeof *instance);
    if (!instance)
        return NULL;
    memset(instance, 0, sizeof *instance);
    instance->task = (const envs_task *)task;
    instance->failure = "no episode has been started";
    if (!envs__guarded(envs__allocate, instance, instance->message) || !instance->data) {
        envs__close(instance);
        return NULL;
    }
    return instance;
}

// MuJoCo words a warning only when its count is 0, and version 2 does so in a buffer that all
// threads share. So the counts start at 1.
static void envs__wipe_data(envs__instance *instance)
{
    mj_resetData(instance->model, instance->data);
    for (int i = 0; i < mjNWARNING; i++)
        instance->data->warning[i].number = 1;
}

static const char *envs__warning_text(int warning)
{
    switch (warning) {
    case mjWARN_INERTIA: return "a moving body has almost no inertia";
    case mjWARN_CONTACTFULL: return "the contact buffer is full: raise the model's <size>";
    case mjWARN_CNSTRFULL: return "the constraint buffer is full: raise the model's <size>";
    case mjWARN_BADQPOS: return "a position is huge or not a number";
    case mjWARN_BADQVEL: return "a velocity is huge or not a number";
    case mjWARN_BADQACC: return "an acceleration is huge or not a number";
    default: return "MuJoCo raised a warning";
    }
}

// Why the state cannot be trusted, or NULL.
static const char *envs__diagnose(const envs__instance *instance)
{
    // With a full buffer MuJoCo drops contacts and adds to a count. On a bad number it resets
    // itself, which zeroes the other counts. Either way it carries on, and only the counts tell.
    const mjData *data = instance->data;
    int changed = 0, highest = 0;
    for (int i = 0; i < mjNWARNING; i++) {
        changed |= data->warning[i].number != 1;
        if (data->warning[i].number > data->warning[highest].number)
            highest = i;
    }
    if (changed)
        return envs__warning_text(highest);

    // It looks only at the start of a step, and objects only at 1e10, far too late for a reward.
    for (int i = 0; i < instance->model->nv; i++)
        if (!envs__finite(data->qvel[i]) || fabs(data->qvel[i]) > instance->task->config.max_speed)
            return "a joint is faster than max_speed";
    return NULL;
}

// Runs part of an episode, unless it has already failed.
static void envs__simulate(envs__instance *instance, void (*work)(void *))
{
    if (instance->failure)
        return;
    int finished = envs__guarded(work, instance, instance->message);
    instance->failure = finished ? envs__diagnose(instance) : instance->message;
}

static int envs__obs_dim(const envs_task *task)
{
    return (int)(task->nominal->nq + task->nominal->nv) - task->config.unobserved_positions;
}

static void envs__observe(const envs__instance *instance, float *obs)
{
    const envs_config *config = &instance->task->config;
    if (instance->failure) {
        memset(obs, 0, (size_t)envs__obs_dim(instance->task) * sizeof *obs);
        return;
    }
    for (int i = config->unobserved_positions; i < instance->model->nq; i++)
        *obs++ = (float)instance->data->qpos[i];
    for (int i = 0; i < instance->model->nv; i++)
        *obs++ =
            (float)envs__clamp(instance->data->qvel[i], -config->speed_clip, config->speed_clip);
}

static double envs__forward_position(const envs__instance *instance)
{
    return instance->task->forward < 0 ? 0 : instance->data->qpos[instance->task->forward];
}

// Uniform on [-1, 1), by SplitMix64.
static double envs__random(uint64_t *state)
{
    uint64_t bits = *state += 0x9e3779b97f4a7c15u;
    bits = (bits ^ bits >> 30) * 0xbf58476d1ce4e5b9u;
    bits = (bits ^ bits >> 27) * 0x94d049bb133111ebu;
    return ldexp((double)((bits ^ bits >> 31) >> 11), -52) - 1;
}

// Positions are disturbed by way of a random speed, which keeps quaternions valid.
static void envs__disturb(envs__instance *instance, uint64_t seed)
{
    mjData *data = instance->data;
    double noise = instance->task->config.reset_noise;
    for (int i = 0; i < instance->model->nv; i++)
        data->qvel[i] = noise * envs__random(&seed);
    mj_integratePos(instance->model, data->qpos, data->qvel, 1);
    for (int i = 0; i < instance->model->nv; i++)
        data->qvel[i] = noise * envs__random(&seed);
}

// mj_setConst derives the solver's constants from the new masses, with the data as its scratch
// space. So the data are wiped before, of the last episode, and again after.
static void envs__restart(void *handle)
{
    envs__instance *instance = (envs__instance *)handle;
    envs__wipe_data(instance);
    mj_setConst(instance->model, instance->data);
    envs__wipe_data(instance);
}

static void envs__reset(void *handle, const double *theta, uint64_t seed, float *obs)
{
    envs__instance *instance = (envs__instance *)handle;
    const envs_task *task = instance->task;
    instance->failure = NULL;

    // The parameters, and after them the fixed settings.
    for (int i = 0; i < task->change_count; i++) {
        double unit = i < task->config.param_count ? theta[i] : 0;
        if (envs__finite(unit))
            envs__apply(instance->model, task->nominal, &task->changes[i], unit);
        else
            instance->failure = "theta is not finite";
    }

    if (task->listed_pairs)
        envs__mix_pairs(instance->model);
    envs__simulate(instance, envs__restart);
    envs__disturb(instance, seed);
    instance->start = envs__forward_position(instance);
    envs__observe(instance, obs);
}

// Maps the action onto the actuators' ranges. Returns |action|^2.
static double envs__set_controls(envs__instance *instance, const float *action)
{
    const mjModel *model = instance->model;
    double effort = 0;
    for (int i = 0; i < model->nu; i++) {
        if (!envs__finite(action[i])) {
            instance->failure = "an action is not finite";
            break;
        }
        double a = envs__clamp(action[i], -1, 1);
        double lo = model->actuator_ctrlrange[2 * i], hi = model->actuator_ctrlrange[2 * i + 1];
        instance->data->ctrl[i] = lo < hi ? (lo + hi) / 2 + a * (hi - lo) / 2 : a;
        effort += a * a;
    }
    return effort;
}

static void envs__advance(void *handle)
{
    envs__instance *instance = (envs__instance *)handle;
    for (int i = 0; i < instance->task->config.frame_skip; i++)
        mj_step(instance->model, instance->data);
}

static int envs__has_ended(const envs__instance *instance)
{
    const envs_config *config = &instance->task->config;
    for (int i = 0; i < config->bound_count; i++) {
        double position = instance->data->qpos[instance->task->bounded[i]];
        if (position <= config->bounds[i].lo || position >= config->bounds[i].hi)
            return 1;
    }
    return instance->data->time > config->deadline &&
           envs__forward_position(instance) - instance->start < config->min_distance;
}

static simprior_outcome envs__step(void *handle, const float *action, float *obs, float *reward)
{
    envs__instance *instance = (envs__instance *)handle;
    const envs_config *config = &instance->task->config;
    double before = envs__forward_position(instance);
    double effort = envs__set_controls(instance, action);
    envs__simulate(instance, envs__advance);
    envs__observe(instance, obs);
    if (instance->failure) {
        *reward = 0;
        return SIMPRIOR_DIVERGED;
    }

    double speed = (envs__forward_position(instance) - before) / envs_step_seconds(instance->task);
    *reward = (float)(speed + config->alive_bonus - config->control_cost * effort);
    return envs__has_ended(instance) ? SIMPRIOR_TERMINATED : SIMPRIOR_RUNNING;
}

ENVS_API simprior_env envs_episodic(envs_task *task)
{
    simprior_env env;
    env.obs_dim = envs__obs_dim(task);
    env.action_dim = (int)task->nominal->nu;
    env.theta_dim = task->config.param_count;
    env.max_steps = task->config.max_steps;
    env.user = task;
    env.open = envs__open;
    env.close = envs__close;
    env.reset = envs__reset;
    env.step = envs__step;
    return env;
}

ENVS_API const char *envs_failure(const void *instance)
{
    return ((const envs__instance *)instance)->failure;
}

ENVS_API mjModel *envs_model(void *instance)
{
    return ((envs__instance *)instance)->model;
}

ENVS_API mjData *envs_data(void *instance)
{
    return ((envs__instance *)instance)->data;
}

/* ==== [drawing] An instance's geoms as plain numbers ======================================== */

// A capsule lies along its frame's z axis, the third column of its rotation matrix.
static envs_capsule envs__capsule(const mjModel *model, const mjData *data, int geom)
{
    int is_capsule = model->geom_type[geom] == mjGEOM_CAPSULE;
    double half_length = is_capsule ? model->geom_size[3 * geom + 1] : 0;
    envs_capsule capsule;
    capsule.radius = is_capsule ? model->geom_size[3 * geom] : model->geom_rbound[geom];
    for (int axis = 0; axis < 3; axis++) {
        double offset = half_length * data->geom_xmat[9 * geom + 3 * axis + 2];
        capsule.from[axis] = data->geom_xpos[3 * geom + axis] - offset;
        capsule.to[axis] = data->geom_xpos[3 * geom + axis] + offset;
    }
    return capsule;
}

ENVS_API int envs_capsules(void *instance, envs_capsule *capsules, int capacity)
{
    const mjModel *model = envs_model(instance);
    mjData *data = envs_data(instance);

    // mj_step leaves the geoms where they were before it moved the joints.
    mj_kinematics(model, data);
    int count = 0;
    for (int geom = 0; geom < model->ngeom; geom++) {
        if (model->geom_type[geom] == mjGEOM_PLANE)
            continue;
        if (count < capacity)
            capsules[count] = envs__capsule(model, data, geom);
        count++;
    }
    return count;
}

#endif /* ENVS_NO_MUJOCO */

/* ==== [auccess] Scoring a ranking of actions ================================================ */

/* PHYRE weighs success within k attempts by ln(k + 1) - ln k. A task stays solved, so the sum
   telescopes. */
ENVS_API double envs_auccess(int solved_at, int attempts)
{
    return solved_at < 1 || solved_at > attempts ? 0 : 1 - log(solved_at) / log(attempts + 1.0);
}

ENVS_API int envs_play(const simprior_bandit *bandit, int task, const int *actions, int count,
                       int attempts, const double *theta)
{
    for (int i = 0, made = 0; i < count && made < attempts; i++) {
        simprior_verdict verdict = bandit->attempt(bandit->user, task, actions[i], theta);
        made += verdict != SIMPRIOR_INVALID;
        if (verdict == SIMPRIOR_SOLVED)
            return made;
    }
    return 0;
}

/* ==== [games] The tasks and rules of Bowling and Basketball ================================= */

ENVS_API const char *envs_game_name(int index)
{
    return index == 0 ? "bowling" : index == 1 ? "basketball" : NULL;
}

#ifndef ENVS_NO_CHIPMUNK

#define ENVS__MAX_TASKS 100
#define ENVS__ACTION_DIM 3

// An attempt in progress. The balls are in the order of the scene's.
typedef struct {
    int frame;
    double x[ENVS_MAX_BALLS], y[ENVS_MAX_BALLS];
    int streak; // frames for which the goal has held
} envs__view;

typedef enum {
    ENVS__OPEN,
    ENVS__HOPELESS, // it goes on, but cannot succeed
    ENVS__LOST,
    ENVS__WON
} envs__standing;

typedef struct {
    int folds[3], actions; // how many
    int substeps;          // of a frame
    envs_scene (*layout)(uint64_t *random);
    int unsolvable[5], unsolvable_count; // layouts to leave out, counted as they come
    int (*place)(envs_scene *scene, const float *action); // returns 0 if the action is invalid
    envs__standing (*judge)(const envs_scene *scene, envs__view *now);
    void (*vary)(envs_scene *scene, uint64_t *random, float *scale, float *shift);
} envs__rules;

// A whole number below `count`, by Knuth's 64-bit congruence. The games are the same everywhere.
static int envs__draw(uint64_t *state, int count)
{
    *state = *state * UINT64_C(6364136223846793005) + UINT64_C(1442695040888963407);
    return (int)((*state >> 32) * (uint64_t)count >> 32);
}

static envs_shape envs__bar(double x0, double y0, double x1, double y1, double radius,
                            envs_colour colour)
{
    envs_shape bar = {{x0, y0}, {x1, y1}, radius, colour};
    return bar;
}

static envs_shape envs__ball(double x, double y, double radius, envs_colour colour)
{
    return envs__bar(x, y, x, y, radius, colour);
}

// How far a point is outside a shape; negative inside it.
static double envs__distance(const envs_shape *shape, double x, double y)
{
    double dx = shape->to[0] - shape->from[0], dy = shape->to[1] - shape->from[1];
    x -= shape->from[0];
    y -= shape->from[1];
    double length = dx * dx + dy * dy, along = x * dx + y * dy;
    along = along <= 0 ? 0 : along >= length ? 1 : along / length;
    x -= along * dx;
    y -= along * dy;
    return sqrt(x * x + y * y) - shape->radius;
}

static int envs__is_inside(const envs_shape *ball)
{
    double least = fmin(ball->from[0], ball->from[1]), most = fmax(ball->from[0], ball->from[1]);
    return least >= ball->radius && most <= ENVS_SCENE - ball->radius;
}

// Adds a ball. By PHYRE's rule it must be wholly inside the scene, and overlap nothing.
static int envs__add_ball(envs_scene *scene, envs_shape ball)
{
    int valid = envs__is_inside(&ball);
    for (int i = 0; i < scene->ball_count + scene->bar_count; i++) {
        const envs_shape *other =
            i < scene->ball_count ? &scene->balls[i] : &scene->bars[i - scene->ball_count];
        valid &= envs__distance(other, ball.from[0], ball.from[1]) >= ball.radius;
    }
    scene->balls[scene->ball_count++] = ball;
    return valid;
}

// Moves a whole task along an axis by up to `most` each way, and returns how far.
static double envs__nudge(envs_scene *scene, int axis, double most, uint64_t *random)
{
    double by = most * (envs__draw(random, 1001) + envs__draw(random, 1001) - 1000) / 1000;
    for (int i = 0; i < scene->ball_count + scene->bar_count; i++) {
        envs_shape *shape =
            i < scene->ball_count ? &scene->balls[i] : &scene->bars[i - scene->ball_count];
        shape->from[axis] += by;
        shape->to[axis] += by;
    }
    return by;
}

/* ---- Bowling: PHYRE's template 00000. Make the green and blue balls touch for 3 seconds. ---- */

#define ENVS__TOUCHING_FRAMES (3 * ENVS_FRAME_RATE)

// The template: two balls at rest in mid-air, well apart, with their bottoms level.
static envs_scene envs__bowling_layout(uint64_t *random)
{
    for (;;) {
        envs_scene scene;
        memset(&scene, 0, sizeof scene);
        int largest = 0, inside = 1;
        double bottom = (20 + 15 * envs__draw(random, 5)) * ENVS_SCENE / 100.0;
        for (int i = 0; i < 2; i++) {
            int size = envs__draw(random, 3);
            double x = (1 + envs__draw(random, 19)) * ENVS_SCENE / 20.0, radius = 7.5 + 4 * size;
            inside &=
                envs__add_ball(&scene, envs__ball(x, bottom + radius, radius, (envs_colour)i));
            largest = size > largest ? size : largest;
        }
        const envs_shape *green = &scene.balls[0], *blue = &scene.balls[1];
        double gap = (blue->from[0] - blue->radius) - (green->from[0] + green->radius);
        if (inside && gap >= (0.06 + 0.03 * largest) * ENVS_SCENE)
            return scene;
    }
}

// The action is the red ball's x, y and radius, in whole pixels.
static int envs__place_bowling(envs_scene *scene, const float *action)
{
    return envs__add_ball(scene, envs__ball(floor(255.0 * action[0]), floor(255.0 * action[1]),
                                            floor(2.5 + 30.0 * action[2]), ENVS_RED));
}

static envs__standing envs__judge_bowling(const envs_scene *scene, envs__view *now)
{
    const envs_shape *ball = scene->balls;
    double dx = now->x[0] - now->x[1], dy = now->y[0] - now->y[1];
    double reach = ball[0].radius + ball[1].radius + 0.1;
    now->streak = dx * dx + dy * dy < reach * reach ? now->streak + 1 : 0;
    if (now->streak == ENVS__TOUCHING_FRAMES)
        return ENVS__WON;

    // Balls that start clear of each other's columns only ever move up and down.
    int apart = 1;
    for (int i = 0; i < 2; i++)
        apart &= fabs(ball[2].from[0] - ball[i].from[0]) > ball[2].radius + ball[i].radius;
    int too_late = now->streak + ENVS_MAX_FRAMES - now->frame < ENVS__TOUCHING_FRAMES;
    return apart || too_late ? ENVS__HOPELESS : ENVS__OPEN;
}

// The mirror image, with green still on the left, is exact. A nudge ignores the walls and floor.
static void envs__vary_bowling(envs_scene *scene, uint64_t *random, float *scale, float *shift)
{
    if (envs__draw(random, 2)) {
        const envs_scene own = *scene;
        for (int i = 0; i < 2; i++) {
            const envs_shape *twin = &own.balls[1 - i];
            scene->balls[i] =
                envs__ball(ENVS_SCENE - twin->from[0], twin->from[1], twin->radius, (envs_colour)i);
        }
        scale[0] = -1;
        shift[0] = 257.0f / 255;
    }
    for (int axis = 0; axis < 2; axis++)
        shift[axis] += (float)(envs__nudge(scene, axis, 28, random) / 255);
}

/* ---- Basketball: drop a ball on a plank, so that it bounces into the basket. ---- */

#define ENVS__PLANK_RIGHT 112.0 // the plank's centre stays left of this line,
#define ENVS__PLANK_TOP 104.0   // and below this one
#define ENVS__PLANK_HALF 8.0    // its ends are this far from its centre, along each axis
#define ENVS__BASKETBALL 5.0    // the ball's radius
#define ENVS__BASKET_WIDTH 16.0
#define ENVS__BASKET_DEPTH 16.0

// A basket is a floor and two sides. A lower one is further away, so that all need a lively ball.
static envs_scene envs__basketball_layout(uint64_t *random)
{
    envs_scene scene;
    memset(&scene, 0, sizeof scene);
    int drop = 35 + envs__draw(random, 31);
    double rim = ENVS__PLANK_TOP - drop, base = rim - ENVS__BASKET_DEPTH;
    double left = ENVS__PLANK_RIGHT + 24 + 0.625 * drop + envs__draw(random, 9);
    double right = left + ENVS__BASKET_WIDTH;
    scene.bars[scene.bar_count++] = envs__bar(left, base, right, base, 1.5, ENVS_BLACK);
    scene.bars[scene.bar_count++] = envs__bar(left, base, left, rim, 1.5, ENVS_BLACK);
    scene.bars[scene.bar_count++] = envs__bar(right, base, right, rim, 1.5, ENVS_BLACK);
    return scene;
}

// The action is the x of both the plank and the ball, the plank's height, and the ball's.
static int envs__place_basketball(envs_scene *scene, const float *action)
{
    double half = ENVS__PLANK_HALF, margin = 2 * half;
    double x = margin + (ENVS__PLANK_RIGHT - margin) * action[0];
    double y = margin + (ENVS__PLANK_TOP - margin) * action[1];
    scene->bars[scene->bar_count++] =
        envs__bar(x - half, y + half, x + half, y - half, 2, ENVS_RED);
    return envs__add_ball(
        scene, envs__ball(x, ENVS_SCENE * (double)action[2], ENVS__BASKETBALL, ENVS_RED));
}

// The ball must drop wholly into the basket. It is out of play once it is lower than the basket.
static envs__standing envs__judge_basketball(const envs_scene *scene, envs__view *now)
{
    const envs_shape *base = &scene->bars[0], *plank = &scene->bars[3];
    double x = now->x[0], y = now->y[0], rim = scene->bars[1].to[1];
    if (y < base->from[1])
        return ENVS__LOST;
    if (x > base->from[0] && x < base->to[0] && y < rim - ENVS__BASKETBALL)
        return ENVS__WON;

    // A ball that starts under the plank just falls, and one that meets it too low is out first.
    int misses =
        scene->balls[0].from[1] < plank->to[1] || plank->from[1] + ENVS__BASKETBALL < base->from[1];
    return misses ? ENVS__HOPELESS : ENVS__OPEN;
}

// Moving the basket, the plank and the ball together changes only the shots off a wall.
static void envs__vary_basketball(envs_scene *scene, uint64_t *random, float *scale, float *shift)
{
    double margin = 2 * ENVS__PLANK_HALF;
    double across = envs__nudge(scene, 0, 12, random), up = envs__nudge(scene, 1, 12, random);
    shift[0] = (float)(across / (ENVS__PLANK_RIGHT - margin));
    shift[1] = (float)(up / (ENVS__PLANK_TOP - margin));
    shift[2] = (float)(up / ENVS_SCENE);
    (void)scale;
}

// No action solves those five layouts of Bowling in the damped world, at PHYRE's physics.
// clang-format off
static const envs__rules envs__games[] = {
    {{60, 20, 20}, 5000, 1, envs__bowling_layout, {36, 40, 43, 73, 75}, 5,
     envs__place_bowling, envs__judge_bowling, envs__vary_bowling},
    {{15, 5, 5}, 40000, 2, envs__basketball_layout, {0}, 0,
     envs__place_basketball, envs__judge_basketball, envs__vary_basketball},
};
// clang-format on

static int envs__same_place(const envs_shape *a, const envs_shape *b)
{
    return fabs(a->from[0] - b->from[0]) + fabs(a->from[1] - b->from[1]) < 0.5;
}

// Draws tasks that all differ. Two balls, or a basket's floor, are enough to tell them apart.
static void envs__lay_out(const envs__rules *rules, envs_scene *tasks, int count)
{
    uint64_t random = 0;
    for (int layout = 0, kept = 0; kept < count; layout++) {
        const envs_scene *next = &tasks[kept];
        int wanted = 1;
        tasks[kept] = rules->layout(&random);
        for (int i = 0; i < rules->unsolvable_count; i++)
            wanted &= layout != rules->unsolvable[i];
        for (const envs_scene *old = tasks; old < next; old++)
            wanted &= !envs__same_place(&old->balls[0], &next->balls[0]) ||
                      !envs__same_place(&old->balls[1], &next->balls[1]) ||
                      !envs__same_place(&old->bars[0], &next->bars[0]);
        kept += wanted;
    }
}

/* ==== [attempts] Playing a scene on Chipmunk2D ============================================== */

#include <chipmunk/chipmunk.h>

#define ENVS__GRAVITY 58.8 // PHYRE's 9.8 m/s^2, at 6 pixels to the metre
#define ENVS__WALL 64.0    // half a wall's thickness: Chipmunk sees only where a step ends

// Each attempt has a space of its own, so no contact is remembered from another.
typedef struct {
    cpSpace *space;
    cpBody *bodies[ENVS_MAX_BALLS];
    cpShape *shapes[ENVS_MAX_BALLS + ENVS_MAX_BARS + 4];
    int shape_count;
} envs__stage;

// Chipmunk multiplies the two shapes' frictions, and their elasticities, so each gets the root.
static void envs__add_shape(envs__stage *stage, cpShape *shape, const double *theta)
{
    cpShapeSetFriction(shape, sqrt(theta[0]));
    cpShapeSetElasticity(shape, sqrt(theta[1]));
    stage->shapes[stage->shape_count++] = cpSpaceAddShape(stage->space, shape);
}

static void envs__add_bar(envs__stage *stage, envs_shape bar, const double *theta)
{
    cpVect from = cpv(bar.from[0], bar.from[1]), to = cpv(bar.to[0], bar.to[1]);
    cpBody *ground = cpSpaceGetStaticBody(stage->space);
    envs__add_shape(stage, cpSegmentShapeNew(ground, from, to, bar.radius), theta);
}

static void envs__set_stage(envs__stage *stage, const envs_scene *scene, const double *theta,
                            double damping)
{
    memset(stage, 0, sizeof *stage);
    stage->space = cpSpaceNew();
    cpSpaceSetGravity(stage->space, cpv(0, -ENVS__GRAVITY));
    cpSpaceSetDamping(stage->space, damping);

    double sides[2] = {-ENVS__WALL, ENVS_SCENE + ENVS__WALL};
    for (int i = 0; i < 2; i++) {
        double at = sides[i];
        envs__add_bar(stage, envs__bar(sides[0], at, sides[1], at, ENVS__WALL, ENVS_BLACK), theta);
        envs__add_bar(stage, envs__bar(at, sides[0], at, sides[1], ENVS__WALL, ENVS_BLACK), theta);
    }
    for (int i = 0; i < scene->bar_count; i++)
        envs__add_bar(stage, scene->bars[i], theta);

    // The balls are discs of one density.
    for (int i = 0; i < scene->ball_count; i++) {
        const envs_shape *ball = &scene->balls[i];
        double mass = ball->radius * ball->radius;
        cpBody *body = stage->bodies[i] =
            cpSpaceAddBody(stage->space, cpBodyNew(mass, mass * mass / 2));
        cpBodySetPosition(body, cpv(ball->from[0], ball->from[1]));
        envs__add_shape(stage, cpCircleShapeNew(body, ball->radius, cpvzero), theta);
    }
}

static void envs__clear_stage(envs__stage *stage, int balls)
{
    cpSpaceFree(stage->space);
    for (int i = 0; i < stage->shape_count; i++)
        cpShapeFree(stage->shapes[i]);
    for (int i = 0; i < balls; i++)
        cpBodyFree(stage->bodies[i]);
}

// Plays until the attempt is decided. Without a film, that includes when it becomes hopeless.
static simprior_verdict envs__play_out(const envs__rules *rules, const envs_scene *scene,
                                       const double *theta, double damping, int frames,
                                       envs_film *film)
{
    envs__view now;
    memset(&now, 0, sizeof now);
    for (int i = 0; i < scene->ball_count; i++) {
        now.x[i] = scene->balls[i].from[0];
        now.y[i] = scene->balls[i].from[1];
    }
    envs__standing last = film ? ENVS__HOPELESS : ENVS__OPEN, standing = rules->judge(scene, &now);
    if (standing > last && !film)
        return SIMPRIOR_FAILED;

    envs__stage stage;
    envs__set_stage(&stage, scene, theta, damping);
    while (standing <= last && now.frame < frames) {
        for (int step = 0; step < rules->substeps; step++)
            cpSpaceStep(stage.space, 1.0 / (ENVS_FRAME_RATE * rules->substeps));
        for (int i = 0; i < scene->ball_count; i++) {
            cpVect centre = cpBodyGetPosition(stage.bodies[i]);
            now.x[i] = centre.x;
            now.y[i] = centre.y;
            if (film) {
                film->path[now.frame][i][0] = (float)centre.x;
                film->path[now.frame][i][1] = (float)centre.y;
            }
        }
        now.frame++;
        standing = rules->judge(scene, &now);
    }
    envs__clear_stage(&stage, scene->ball_count);
    if (film)
        film->frames = now.frame;
    return standing == ENVS__WON ? SIMPRIOR_SOLVED : SIMPRIOR_FAILED;
}

/* ==== [pictures] Rasterising a scene ======================================================== */

/* A pixel holds about how much of it each colour covers, so a small picture still shows where
   things are to a fraction of a pixel. The first row is the top one. */
static void envs__paint(const envs_shape *shape, int size, float *picture)
{
    // The samples lie about half of one of the scene's pixels apart.
    int samples = (2 * ENVS_SCENE + size - 1) / size, fine = size * samples;
    double step = (double)ENVS_SCENE / fine;
    float share = 1.0f / (float)(samples * samples);
    int first[2], last[2];
    for (int axis = 0; axis < 2; axis++) {
        double low = fmin(shape->from[axis], shape->to[axis]) - shape->radius;
        double high = fmax(shape->from[axis], shape->to[axis]) + shape->radius;
        first[axis] = (int)fmax(low / step, 0);
        last[axis] = (int)fmin(high / step, fine - 1);
    }
    for (int j = first[1]; j <= last[1]; j++)
        for (int i = first[0]; i <= last[0]; i++) {
            if (envs__distance(shape, (i + 0.5) * step, (j + 0.5) * step) >= 0)
                continue;
            int pixel = (size - 1 - j / samples) * size + i / samples;
            float *cover = &picture[pixel * ENVS_RED + shape->colour];
            *cover = *cover + share < 1 ? *cover + share : 1;
        }
}

static void envs__rasterise(const envs_scene *scene, int size, float *picture)
{
    memset(picture, 0, sizeof *picture * size * size * ENVS_RED);
    for (int i = 0; i < scene->ball_count; i++)
        envs__paint(&scene->balls[i], size, picture);
    for (int i = 0; i < scene->bar_count; i++)
        envs__paint(&scene->bars[i], size, picture);
}

/* ==== [bandits] A game's folds, as bandits ================================================== */

typedef struct {
    const envs_game *game;
    const envs_scene *tasks;
    int count;
} envs__fold;

// The action set follows it in memory.
struct envs_game {
    const envs__rules *rules;
    int picture_size;
    double damping;
    envs__fold folds[3];
    envs_scene tasks[ENVS__MAX_TASKS];
};

static const float *envs__action(const envs_game *game, int action)
{
    return (const float *)(game + 1) + action * ENVS__ACTION_DIM;
}

ENVS_API envs_game_config envs_game_default_config(const char *name)
{
    envs_game_config config = {name, 32, 1};
    return config;
}

// As in PHYRE, the actions are uniform among those that would be valid in an empty scene.
static void envs__draw_actions(const envs__rules *rules, float *actions)
{
    uint64_t random = 1;
    for (float *next = actions; next < actions + rules->actions * ENVS__ACTION_DIM;) {
        envs_scene empty;
        memset(&empty, 0, sizeof empty);
        for (int i = 0; i < ENVS__ACTION_DIM; i++)
            next[i] = (float)envs__draw(&random, 1 << 16) / (1 << 16);
        next += rules->place(&empty, next) ? ENVS__ACTION_DIM : 0;
    }
}

ENVS_API envs_status envs_game_create(const envs_game_config *config, envs_game **out,
                                      envs_error *error)
{
    *out = NULL;
    if (!config)
        return ENVS__REFUSE(error, "config is NULL");
    int index = envs__find_name(config->name, envs_game_name, "game", error);
    if (index < 0)
        return ENVS_ERROR_ARGUMENT;
    if (config->picture_size < 1 || config->picture_size > ENVS_MAX_PICTURE)
        return ENVS__REFUSE(error, "picture_size must be from 1 to %d", ENVS_MAX_PICTURE);
    if (!envs__finite(config->damping) || config->damping <= 0 || config->damping > 1)
        return ENVS__REFUSE(error, "damping must be above 0, and at most 1");

    const envs__rules *rules = &envs__games[index];
    size_t size = sizeof(envs_game) + sizeof(float) * ENVS__ACTION_DIM * rules->actions;
    envs_game *game = (envs_game *)ENVS_MALLOC(size);
    if (!game)
        return ENVS__FAIL(error, ENVS_ERROR_MEMORY, "out of memory");
    memset(game, 0, size);
    game->rules = rules;
    game->picture_size = config->picture_size;
    game->damping = config->damping;

    int count = 0;
    for (int f = 0; f < 3; count += rules->folds[f++]) {
        envs__fold fold = {game, game->tasks + count, rules->folds[f]};
        game->folds[f] = fold;
    }
    envs__lay_out(rules, game->tasks, count);
    envs__draw_actions(rules, (float *)(game + 1));

    // Chipmunk's first space sets a global flag. Let that happen before there are threads.
    cpSpaceFree(cpSpaceNew());
    *out = game;
    return envs__succeed(error);
}

ENVS_API void envs_game_destroy(envs_game *game)
{
    if (game)
        ENVS_FREE(game);
}

// A task's scene with an action's things in it. Returns 0 if there is no such scene.
static int envs__compose(const envs__fold *fold, int task, int action, envs_scene *scene)
{
    const envs__rules *rules = fold->game->rules;
    if (task < 0 || task >= fold->count || action < 0 || action >= rules->actions)
        return 0;
    *scene = fold->tasks[task];
    return rules->place(scene, envs__action(fold->game, action));
}

// Chipmunk aborts on a negative friction or elasticity, so theta is checked first.
static simprior_verdict envs__try(const envs__fold *fold, int task, int action, const double *theta,
                                  int frames, envs_film *film)
{
    envs_scene own, *scene = film ? &film->scene : &own;
    for (int i = 0; i < 2; i++)
        if (!envs__finite(theta[i]) || theta[i] < 0 || theta[i] > 1)
            return SIMPRIOR_INVALID;
    if (!envs__compose(fold, task, action, scene))
        return SIMPRIOR_INVALID;
    return envs__play_out(fold->game->rules, scene, theta, fold->game->damping, frames, film);
}

static void envs__draw_task(const void *user, int task, float *picture)
{
    const envs__fold *fold = (const envs__fold *)user;
    envs__rasterise(&fold->tasks[task], fold->game->picture_size, picture);
}

static void envs__vary(const void *user, int task, uint64_t seed, float *picture, float *scale,
                       float *shift)
{
    const envs__fold *fold = (const envs__fold *)user;
    envs_scene scene = fold->tasks[task];
    fold->game->rules->vary(&scene, &seed, scale, shift);
    envs__rasterise(&scene, fold->game->picture_size, picture);
}

static int envs__allows(const void *user, int task, int action)
{
    envs_scene scene;
    return envs__compose((const envs__fold *)user, task, action, &scene);
}

static simprior_verdict envs__attempt(const void *user, int task, int action, const double *theta)
{
    return envs__try((const envs__fold *)user, task, action, theta, ENVS_MAX_FRAMES, NULL);
}

ENVS_API simprior_bandit envs_bandit(const envs_game *game, envs_fold fold)
{
    simprior_bandit bandit;
    bandit.tasks = game->folds[fold].count;
    bandit.actions = game->rules->actions;
    bandit.action_dim = ENVS__ACTION_DIM;
    bandit.theta_dim = 2;
    bandit.size = game->picture_size;
    bandit.channels = ENVS_RED;
    bandit.action_set = envs__action(game, 0);
    bandit.user = &game->folds[fold];
    bandit.draw = envs__draw_task;
    bandit.allows = envs__allows;
    bandit.attempt = envs__attempt;
    bandit.vary = envs__vary;
    return bandit;
}

ENVS_API simprior_verdict envs_record(const simprior_bandit *bandit, int task, int action,
                                      const double *theta, int frames, envs_film *film)
{
    film->frames = film->scene.ball_count = film->scene.bar_count = 0;
    return envs__try((const envs__fold *)bandit->user, task, action, theta,
                     frames < ENVS_MAX_FRAMES ? frames : ENVS_MAX_FRAMES, film);
}

#endif /* ENVS_NO_CHIPMUNK */
#endif /* ENVS_IMPLEMENTATION */
