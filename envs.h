/* envs.h: simulated robots and puzzles whose physics are parameters.
   MIT licence; see LICENSE in simprior.

   Each episode takes a vector theta, which sets friction, restitution, masses and so on, and a
   seed. The robots run on MuJoCo (2.2.2 or 3.x) and the puzzles on Chipmunk2D. Both plug straight
   into upn.h.

   The papers:
       Semage, Karimpanal, Rana and Venkatesh 2022, "Fast Model-based Policy Search for Universal
       Policy Networks", https://arxiv.org/abs/2202.05843 (Hopper, Walker, Cheetah and the games)
       Coholich 2021, "Generalizing Learned Policies to Unseen Environments using Meta Strategy
       Optimization", https://jeremiahcoholich.com/publication/dl_proj/ (the Minitaur)

   To learn how it works, search for [state] and read on to the end of [observation].
   For how the simulator is fitted to a real robot's log, search for [fit].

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
   Get one from envs_hopper, envs_minitaur, envs_robot (by name) or envs_default_config (for a
   model of your own), and edit it. envs_apply_world turns it into a stand-in for the real world,
   with an effect that no parameter covers.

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

   ROBOTS AS DATA

   envs_find_robot gives a built-in robot's descriptor, and envs_own_robot the one for a model of
   your own. It holds the robot's sets of parameters, its stand-in real worlds, the name of its
   return, and the settings of PPO that train it. With upn.h:

       const envs_robot_info *robot = envs_find_robot("walker");
       envs_robot(robot->name, robot->default_latents, &config, &error);
       ENVS_USE_TRAINING(&ppo_config, &robot->training);
       envs_config real = config;
       envs_enter_world(&real, robot, robot->usual_world, &error);

   The usual world of Hopper, Walker and Cheetah is "damped". It sets each actuated joint's
   damping to 3. That triples Hopper's and Walker's. Of Cheetah's six joints it lowers three,
   leaves two as they are, and raises one.

   READINGS

   A config says what it observes, rewards and bounds in terms of these.

   SENSOR             a sensor's numbers; where a joint has the same name, the sensor wins
   JOINT              its position: one number, a quaternion (ball), or x, y, z and one (free)
   JOINT.position     the same, even where a sensor has the joint's name
   JOINT.speed        one number, three (ball), or three along the world's axes and three (free)
   JOINT.attitude     the quaternion of a free or ball joint's body, in the level world
   JOINT.upright      the cosine of that body's tilt from the ground's normal
   JOINT.force        the actuators' force or torque on it, in the last physics step
   ACTUATOR.control   the controls that it has received, or the torque that an envs_motor reports
   PART.pos           where a body, site or geom is in the world
   PART.vel, .spin    its velocity and its turning rate, in its own frame
   PART.gravity       the unit vector down, in its own frame
   PART.touching      1 if it was in contact in the last physics step, and otherwise 0
   PART.air_time      the seconds since it was, or since the reset
   angles, speeds     of the actuated hinges and slides, in the actuators' order
   home, forces       their positions at the keyframe, and the actuators' forces on them
   action             the one just taken, from -1 to 1
   last_action        the one before; but in an observation, the one just taken
   time, dt, pi       the seconds since the reset; those of one step; and 3.14159...

   A thing with no name goes by its type and index, such as "joint#0". Delay and noise, the
   model's own included, reach only the observation; rewards and bounds see the truth.

   A quaternion is w, x, y, z. Since q and -q are one attitude, it is observed in the sign that is
   nearer to its value in the starting pose, which its envs_label gives.

   EXPRESSIONS

   Wherever a reading can stand, so can an expression. Its value is a vector. Operators work on
   each number, and a single number spreads over a vector.

   + - * / ^                        as usual; -x^2 is -(x^2)
   < <= > >= == !=                  0 or 1
   x[i], x[from:to], x[from::step]  as in Python, but never outside x
   [x, y, z]                        the vectors one after another
   abs sqrt exp sin cos             of each number
   sum(x) norm(x) min(x) max(x)     one number
   min(x, y) max(x, y)              of each pair; so is clip(x, lo, hi)
   previous(x)                      x one step ago; not in an observation

   A name is the longest that the model has at that place, so "left-hip" can be one. Any name may
   be put in quotes. `lets` and `commands` add names of your own. A wrong name or length is refused
   with its place. A reward, bound or observation that is not finite makes the episode diverge, and
   no operation turns a NaN into a number. For anything else, fill in `config.callbacks`.

   A TASK WITH A GOAL

   ```c
   #define ENVS_IMPLEMENTATION
   #include "envs.h"
   #include <stdio.h>

   int main(void)
   {
       envs_config config = envs_default_config();
       config.xml = "<mujoco><worldbody><body name='cart'>"
                    "<joint name='rail' type='slide' axis='1 0 0' damping='20'/><geom size='0.1'/>"
                    "</body></worldbody><actuator><position joint='rail' kp='100'"
                    " ctrllimited='true' ctrlrange='-1 1'/></actuator></mujoco>";
       envs_command goal = {"goal", 1, {-0.5}, {0.5}, 2, 0}; // a new one every 2 seconds
       envs_let miss = {"miss", "goal - cart.pos[0]"};
       envs_term near = {"exp(-miss^2 / 0.01)", 1, 0}, calm = {"action - last_action", 0, -0.1};
       envs_start start = {"rail", -0.2, 0.2, ENVS_SET};
       envs_param mass = {NULL, ENVS_MASS, "*", 0.9, 1.1, ENVS_SCALE};
       config.commands[config.command_count++] = goal;
       config.lets[config.let_count++] = miss;
       config.terms[config.term_count++] = near;
       config.terms[config.term_count++] = calm;
       config.starts[config.start_count++] = start;
       config.varied[config.varied_count++] = mass; // the policy is not told it
       config.observed[config.observed_count++] = "miss";
       config.action_scale = 0.5;
       config.history = 2;

       envs_task *task;
       envs_error error;
       if (envs_create(&config, &task, &error) != ENVS_OK) {
           fprintf(stderr, "%s\n", error.message);
           return 1;
       }
       for (int i = 0; i < envs_episodic(task).obs_dim; i++)
           printf("%s\n", envs_observation_label(task, i).name);
       envs_destroy(task);
       return 0;
   }
   ```

   A step is paid for the commands that the policy saw. envs_set_command holds one, as a joystick
   would. After a step, envs_share, envs_ending and envs_measure tell what it came to.
   envs_critic_observe gives a critic what the policy may not see, and envs_observation_program
   lets you work out the observation on a robot.

   A delay or a noise may be of a reading, wherever the observation uses it. Or it may be of an
   observed expression: then noise is added to the result, and a delay is of the readings in it.
   Commands, the time and the last action need no sensor, and are never late or noisy.

   ENDING EARLY

   Where steps cost more than they earn, it would pay to leave a bound. So the step that leaves
   one also forfeits the worst step's reward, if that is negative, for each step that was left
   and ENVS_FORFEIT_STEPS more. The worst step is that episode's or envs_worst_reward, whichever
   is lower. An episode that a callback ends forfeits nothing, so it can be a success.

   So large a charge ranks a fall below carrying on, but would drown what a learner has to learn.
   Given envs_forfeit, as by ENVS_AID_TRAINING, upn.h scales the charge to its own horizon.

   TRAINING IN LESS TIME

   Most models have shorter steps, and a more careful solver, than learning needs. envs_find_coarse
   finds cheaper models whose error is smaller than the spread of the task's worlds. upn.h trains on
   the cheapest that its policy does as well on, and finishes on the true one. One line asks for
   that, for the forfeit, and for all that a critic may see:

       ENVS_AID_TRAINING(&ppo_config, task);

   An instance runs the true model unless envs_coarsen says otherwise.

   FITTING TO A LOG

   envs_fit_create takes a config and the logs of a real robot: times, readings and controls, from
   any controller. It finds the config's parameters, and any of the usual effects that the config
   lacks, such as friction in one joint or a delay. It needs no base position or speed, and learns
   the sensors' noise. examples/fit_log.c is a whole program, and docs/fit.md gives the method.

       envs_fit_config options = envs_fit_default_config();
       envs_fit_create(&config, &log, 1, &options, &fit, &error);
       envs_fit_result result = envs_fit_get(fit); // each parameter's mean and sd, and a verdict
       config.worlds = result.worlds;
       envs_create(&config, &task, &error);        // each episode is in one of the fitted worlds

   Look at result.is_explained before you trust the worlds. envs_fit_judge tells how well they
   predict another log.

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
   theta, an action or an expression is not finite, `step` returns SIMPRIOR_DIVERGED, with a reward
   and an observation of zero, until the next reset. envs_failure says why.

   MUJOCO'S HOOKS

   Left alone, MuJoCo reports trouble by printing, writing a log file and exiting. So while a task
   exists, mju_user_error and mju_user_warning point here, and catch what is raised inside this
   header's calls. Anything else goes to the hooks that you had set. If you had set none, an
   error in your own MuJoCo calls takes MuJoCo's default course, and a warning is only counted
   in your mjData. A hook that you set while a task exists receives everything, before MuJoCo
   3.10. From 3.10, no hook or mju_setLogHandler of yours hears what is raised inside these calls.

   MACROS

   ENVS_IMPLEMENTATION               compile the implementation in this file
   ENVS_STATIC                       make every function static
   ENVS_MALLOC(size), ENVS_FREE(p)   replace malloc and free (MuJoCo has mju_user_malloc)
   ENVS_NO_MUJOCO                    leave out MuJoCo, and with it tasks and instances
   ENVS_NO_CHIPMUNK                  leave out Chipmunk2D, and with it the games

   LIMITS

   The ENVS_MAX_ macros below. MuJoCo 2 misreads decimal points in your own model if a C++ host has
   called std::locale::global with a decimal comma. The implementation needs gcc or clang.

   SECTIONS

   [api]            declarations

   The story of an episode:
   [state]          what a task and an instance hold
   [reset]          starting an episode in the physics that theta gives
   [step]           from an action to the next state
   [reward]         what a step earns
   [ending]         when an episode stops early, and what that costs
   [observation]    what the policy sees

   Shared by all the rest:
   [basics]         numbers and memory
   [errors]         status codes and messages
   [configs]        defaults and units

   The built-in robots:
   [robots]         Hopper, Walker and Cheetah, and their worlds
   [minitaur]       the Minitaur and its worlds
   [descriptors]    each robot as data, and the calls that read it

   Machinery: a model's names and numbers:
   [checks]         what makes a config valid
   [versions]       what differs between versions of MuJoCo
   [names]          the names of things in a model
   [suggestions]    finding a name, or what a wrong one may have meant
   [readings]       numbers that are read from the simulation
   [parts]          where bodies, sites and geoms are, and what they touch
   [programs]       running compiled expressions
   [changes]        how parameters and settings combine

   Machinery: the simulated robot:
   [signals]        delay and noise, between the robot and its policy
   [thrift]         doing no physics twice
   [sensing]        recording what is observed
   [transmissions]  how an actuator pulls on the joints
   [ranges]         the controls that an action spans
   [servos]         home poses, and what a real actuator's limits do
   [motor]          a DC motor under a position loop
   [drives]         handing controls to the actuators
   [pushes]         shoving the robot now and then
   [gains]          making an actuator stronger or weaker
   [contacts]       friction and restitution
   [pairs]          contacts that need properties of their own
   [physics]        writing an episode's parameters into its model
   [guard]          catching MuJoCo's errors and warnings
   [divergence]     noticing that a simulation has broken down
   [sharing]        copies of a model that share its meshes
   [instances]      opening and closing a simulated robot

   Machinery: from a config to a task:
   [compiler]       handing a file or text to MuJoCo's compiler
   [plugins]        loading MuJoCo's plugins
   [urdf]           giving motors to a URDF
   [loading]        from a config's file or text to its model
   [lean]           faster physics for small robots
   [graph]          all of a task's expressions, as operations on single numbers
   [words]          what a name in an expression stands for
   [parser]         from the text of an expression to its nodes
   [rules]          tying the observation, reward and ending to the model
   [needs]          what a step must work out for all that is read
   [trim]           hiding from MuJoCo what a step does not need
   [starts]         where an episode starts
   [critic]         what a critic may see, and the policy may not
   [tracking]       what no sensor on a robot can measure
   [targets]        finding what each parameter changes
   [remainders]     whether an addition can take away too much
   [overlaps]       which of two changes of one thing holds
   [survey]         what a new task learns by trying its model
   [create]         making a task, stage by stage
   [coarse]         cheaper models to train on
   [ladder]         finding which of those are near enough
   [labels]         what a task tells of itself
   [accounts]       an instance's commands, and what its last step came to
   [drawing]        an instance's geoms as plain numbers

   Fitting the simulator to logs:
   [fit]            the method
   [algebra]        small dense matrices
   [lanes]          simulating a piece of a log
   [filter]         following a log with a Kalman filter
   [noise]          learning the sensors' noise and the random forces
   [slopes]         how the filter's errors change with each unknown
   [posterior]      the best unknowns, the effects that are needed, and the worlds
   [tracks]         logs, on the simulator's clock
   [effects]        what the fit tries besides the task's parameters
   [fitting]        making a fit, stage by stage
   [judge]          predicting a log with no feedback

   Bowling and Basketball:
   [auccess]        scoring a ranking of actions
   [scenes]         what a game is made of
   [bowling]        make the green and blue balls touch for 3 seconds
   [basketball]     bounce a ball off a plank into the basket
   [games]          each game's rules as data, and its tasks
   [attempts]       playing a scene on Chipmunk2D
   [pictures]       rasterising a scene
   [bandits]        a game's folds, as bandits
*/

/* ==== [api] Declarations ===================================================================== */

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
#define ENVS_MAX_TERMS 64
#define ENVS_MAX_OBSERVED 256
#define ENVS_MAX_RANGES 256
#define ENVS_MAX_LETS 64
#define ENVS_MAX_MEASURES 64
#define ENVS_MAX_COMMANDS 16
#define ENVS_MAX_COMMAND_SIZE 16
#define ENVS_MAX_STARTS 64
#define ENVS_MAX_VARIED 64
#define ENVS_MAX_HISTORY 64
#define ENVS_MAX_EFFECTS 512 /* of a set of worlds */
#define ENVS_MAX_DRAWS 1024  /* of the varied physics, with one for each name that a * matches */
#define ENVS_MAX_EXPRESSION 1000 /* bytes */
#define ENVS_MAX_DEPTH 32        /* of brackets, signs, powers and let names, one inside another */
#define ENVS_MAX_NUMBERS 1000000 /* in all the parts of all of a task's expressions */
#define ENVS_MAX_DELAY 10000     /* physics steps */
#define ENVS_MAX_RESTITUTION 0.9 /* nearer to 1, a time step's error could add energy */
#define ENVS_UNBOUNDED 1e30      /* for a bound or a clip that should never bind */
#define ENVS_FORFEIT_STEPS 200   /* how far ahead a learner sees, at a discount of 0.995 */
#define ENVS_REVISION 2          /* see `revision` in envs_config */

typedef enum {
    ENVS_OK = 0,
    ENVS_ERROR_ARGUMENT, /* a bad field, or an unknown name */
    ENVS_ERROR_MEMORY,
    ENVS_ERROR_MODEL /* MuJoCo cannot compile the model */
} envs_status;

/* The last argument of each call that can fail. It may be NULL. */
typedef struct {
    envs_status status;
    char message[512]; /* all of it, in words */

    /* The parts, for a program that has words of its own for a config's fields. */
    const char *field; /* the config's member that is at fault, such as "bounds"; or NULL */
    int index;         /* which of its elements, or -1 */
    char cause[512];   /* the message, less its opening words that name those two */
    int column;        /* where in that element's expression, in bytes from 1; or 0 */
} envs_error;

/* What a parameter changes. Units are given for a hinge. */
typedef enum {
    /*                      unit             its target            a NULL target means   */
    ENVS_MASS,           /* kg               a body                every body, to scale  */
    ENVS_FRICTION,       /* sliding ratio    a geom, or a body's   every geom            */
    ENVS_RESTITUTION,    /* rebound ratio    a geom, or a body's   every geom            */
    ENVS_DAMPING,        /* N m s/rad        a joint or tendon     every actuated one    */
    ENVS_ARMATURE,       /* kg m^2           a joint               every actuated one    */
    ENVS_STIFFNESS,      /* N m/rad          a joint or tendon     every actuated one    */
    ENVS_FRICTIONLOSS,   /* N m              a joint or tendon     every actuated one    */
    ENVS_GAIN,           /* 1 = as modelled  an actuator           every actuator        */
    ENVS_INERTIA,        /* 1 = as modelled  a body                every body            */
    ENVS_DELAY,          /* s                an observed reading   the whole observation */
    ENVS_NOISE,          /* its sd           an observed reading   the whole observation */
    ENVS_ACTION_DELAY,   /* s                an actuator           every actuator        */
    ENVS_ACTION_NOISE,   /* its control's sd an actuator           every actuator        */
    ENVS_SLOPE,          /* degrees up x     none: it tilts gravity                      */
    ENVS_VOLTAGE,        /* V                an envs_motor         every one             */
    ENVS_BACK_EMF,       /* V s/rad, added   an envs_motor         every one             */
    ENVS_COM,            /* m, shifted       BODY, or BODY[axis]   every body            */
    ENVS_ENCODER_OFFSET, /* rad              a hinge or slide      every actuated one    */
    ENVS_KP,             /* N m/rad          a position servo      every one             */
    ENVS_KD,             /* N m s/rad        a position servo      every one             */
    ENVS_TORQUE_LIMIT,   /* N m              an actuator           every actuator        */
    ENVS_LAG,            /* s, first-order   an actuator           every actuator        */
    ENVS_TOP_SPEED,      /* rad/s, no load   an actuator           every actuator        */
    ENVS_PUSH            /* m/s, each push   a body                the first that moves  */
} envs_kind;

#define ENVS_KINDS (ENVS_PUSH + 1)

/* That table in words. Past the last kind, the name is NULL. */
typedef struct {
    const char *name, *unit;
    const char *target;     /* a noun to put before a target's name; empty if it may be several */
    const char *everything; /* what a NULL target means */
} envs_kind_info;

ENVS_API envs_kind_info envs_describe_kind(int kind);

/* How a value meets the model's own. Restitution can only be set. Changes of one thing combine, in
   any order: the value that is set for the fewest targets, or else the model's, times each scale,
   plus each addition. Parameters of gain, and of inertia, all multiply. An inertia that is set is
   a multiple of the model's; one that is scaled also follows the body's mass. */
typedef enum {
    ENVS_SET = 0,
    ENVS_SCALE,
    ENVS_ADD
} envs_mode;

/* One element of theta, which runs from `lo` at 0 to `hi` at 1; or one of the varied physics. A *
   in a target stands for any run of characters. */
typedef struct { /* NOLINT(clang-analyzer-optin.performance.Padding): in the order one says it */
    const char *name;
    envs_kind kind;
    const char *target;
    double lo, hi;
    envs_mode mode;
} envs_param;

/* A change that holds in every episode. ENVS_SET overrides the parameters and earlier settings on
   its targets. The other modes override only a change that has the very same targets. */
typedef struct {
    envs_kind kind;
    const char *target;
    double value;
    envs_mode mode;
} envs_setting;

/* A set of worlds, such as a fit gives. Each has a value for each of a config's parameters, which may
   be outside its range, and then for each of some further effects. */
typedef struct {
    int count, width;         /* of worlds; and of values in each */
    const envs_param *params; /* [width]: the config's, then the effects. No lo or hi is read */
    const double *values;     /* [count][width], in physical units */
} envs_worlds;

/* The episode ends when any of an expression's numbers is outside the range. See EXPRESSIONS. */
typedef struct {
    const char *reading;
    double lo, hi;
    double bonus; /* paid for each step inside it */
} envs_bound;

/* A part of the reward: linear * x + square * x^2, summed over an expression's numbers. */
typedef struct {
    const char *reading;
    double linear, square;
} envs_term;

/* A name for an expression, which any other may use. */
typedef struct {
    const char *name, *expression;
} envs_let;

/* A goal: `count` numbers, each drawn evenly from its range. Expressions read it by its name. */
typedef struct {
    const char *name;
    int count;
    double lo[ENVS_MAX_COMMAND_SIZE], hi[ENVS_MAX_COMMAND_SIZE];
    double seconds;    /* between draws; with ENVS_UNBOUNDED it is drawn only at a reset */
    double zero_share; /* of the draws are all zeros instead, to teach a robot to stand still */
} envs_command;

/* Where joints' positions or speeds start. Each number is drawn evenly from the range, and is then
   set, or scales the keyframe's, or is added to it. JOINT.yaw and JOINT.tilt turn a free or ball
   joint from the keyframe, in radians: about z, and towards a random side. */
typedef struct {
    const char *reading;
    double lo, hi;
    envs_mode mode;
} envs_start;

/* The controls that an action of -1 and 1 stand for, in place of those read from the model. */
typedef struct {
    /* An action's label, an actuator, or "control#INDEX". NULL stands for each control whose range
       the model does not tell, which is otherwise an error. */
    const char *control;
    double lo, hi;
} envs_range;

/* A DC motor under a position loop, which sets the duty of a battery's voltage. */
typedef struct {
    double kp, kd;                               /* duty = kp (target - angle) - kd speed */
    double voltage, resistance, torque_constant; /* the last is also its back-EMF */
    double amps, torques[7];                     /* the torque at 0, 1, ..., 6 times `amps` */
    double reported_limit;                       /* of the torque that its drive reports */
    double hot_torque, hot_seconds;              /* so much, for so long, switches it off */
} envs_motor;

struct mjModel_;
struct mjData_;

/* Rules in C, on top of the config's own. Each may be NULL, and threads call them at once. The
   data are up to date, as after mj_forward. envs_create may call them too; see `worst_reward`. */
typedef struct {
    void *user;

    /* Edits an episode's start. It must depend on the seed alone; so if it ever writes a field
       of the model, it must always write it. */
    void (*reset)(void *user, struct mjModel_ *model, struct mjData_ *data, uint64_t seed);

    /* Writes `obs_count` more observations, which no delay or noise touches. */
    int obs_count;
    void (*observe)(void *user, const struct mjModel_ *model, const struct mjData_ *data,
                    float *obs);

    /* Returns more reward for the step just taken, and may set *ended to 1. */
    double (*reward)(void *user, const struct mjModel_ *model, const struct mjData_ *data,
                     int *ended);

    /* Makes one instance's own state, or returns NULL if it cannot; and frees that. With an `open`,
       the other callbacks are given that state in place of `user`. */
    void *(*open)(void *user);
    void (*close)(void *state);

    /* Runs before each physics step, when its controls are in place. It may edit those, or apply
       forces. Of the data, only the time, positions, speeds and controls are up to date. */
    void (*substep)(void *user, struct mjModel_ *model, struct mjData_ *data);

    /* Changes the compiled model, once, in envs_create. It is always given `user`. */
    void (*edit)(void *user, struct mjModel_ *model);
} envs_callbacks;

typedef struct {         /* NOLINT(clang-analyzer-optin.performance.Padding): grouped by meaning */
    const char *xml;     /* the model, as MJCF or URDF text; */
    const char *path;    /* or as a file, which may have includes and meshes */
    int frame_skip;      /* physics steps to an action */
    int max_steps;       /* actions to an episode */
    double max_timestep; /* the model's own is shortened to this */
    int keyframe;        /* where an episode starts, or -1 for the model's reference pose */
    double reset_noise;  /* each position and speed starts within this of there */
    double max_speed;    /* a joint faster than this means that the simulation has diverged */
    int lean;            /* 1: the same motion in less time, for small robots; see [lean] */

    envs_param params[ENVS_MAX_PARAMS];
    int param_count;
    envs_setting settings[ENVS_MAX_SETTINGS];
    int setting_count;

    /* Physics that each episode draws from its seed, and that theta does not hold. They need no
       name. Each thing that a * matches draws its own. */
    envs_param varied[ENVS_MAX_VARIED];
    int varied_count;

    /* With any worlds, an episode is in number seed % count of them, whatever its theta. */
    envs_worlds worlds;

    envs_start starts[ENVS_MAX_STARTS]; /* drawn after the reset's noise, in this order */
    int start_count;
    envs_command commands[ENVS_MAX_COMMANDS];
    int command_count;
    envs_let lets[ENVS_MAX_LETS];
    int let_count;

    envs_range ranges[ENVS_MAX_RANGES];
    int range_count;

    /* Unless this is ENVS_UNBOUNDED, a position servo's target is its home plus this times the
       action, within its range. */
    double action_scale;

    /* Each may be NULL. */
    const envs_motor *motor; /* drives every actuator, whose range is then of target angles */
    const double *mixing;    /* [controls][controls], which multiplies the action first */

    /* The observation is the joints' positions, less the first few, and then their speeds; then
       every sensor; then the listed expressions; then each command that none of those reads. */
    int observe_joints, unobserved_positions, observe_sensors;
    const char *observed[ENVS_MAX_OBSERVED];
    int observed_count;
    double speed_clip;
    int history; /* so many earlier observations follow, newest first, each with its action */

    /* reward = forward_weight * the forward joint's speed, clipped to forward_limit,
                + alive_bonus - control_cost * |action|^2 + the terms + the bounds' bonuses */
    const char *forward_joint; /* may be NULL; a free joint's speed is along x */
    double forward_weight, forward_limit, alive_bonus, control_cost;
    envs_term terms[ENVS_MAX_TERMS];
    int term_count;

    /* An episode ends outside a bound, or if the forward joint is short of `min_distance` from
       its start at any time after `deadline` seconds. */
    envs_bound bounds[ENVS_MAX_BOUNDS];
    int bound_count;
    double min_distance, deadline;

    /* Whether such an ending forfeits anything; see ENDING EARLY. While worst_reward is
       ENVS_UNBOUNDED, envs_create finds it by playing random actions on the unchanged model. */
    int forfeits;
    double worst_reward;

    /* Expressions that each step works out for envs_measure. They change nothing. */
    const char *measures[ENVS_MAX_MEASURES];
    int measure_count;

    /* What readings mean. A policy needs the revision that it was trained with. In revision 1 a
       quaternion keeps its sign, a ball joint's attitude is relative to its parent, a slope turns
       no sensor's frame, MuJoCo itself applies the model's own delays, and a delayed force
       already shows the control that came next. */
    int revision;

    /* Unless this is NULL, envs_create writes the model there as one file of MJCF, with a URDF's
       motors and before any change. Look at the file to learn whether that worked. */
    const char *save_path;

    envs_callbacks callbacks;
} envs_config;

/* A config with no model, parameter, reward or ending rule. */
ENVS_API envs_config envs_default_config(void);

/* A stand-in real world: a change to a robot's config, whose effect no theta can match. */
typedef struct {
    const char *name, *effect;   /* the effect is in a few words, or NULL if there is none */
    const envs_setting *setting; /* one that it adds, or NULL */
    const envs_param *params;    /* each replaces the parameter of its name, or else is added */
    int param_count;
} envs_world;

/* The settings of PPO that train a robot well, under their names in upn_ppo_config. */
typedef struct {
    double gamma, lambda, learning_rate, entropy_weight, initial_log_std;
    int envs, minibatch, epochs;
} envs_training;

/* Copies them: ENVS_USE_TRAINING(&ppo_config, &envs_find_robot("walker")->training). */
#define ENVS_USE_TRAINING(to, from)                                                                \
    ((to)->gamma = (from)->gamma, (to)->lambda = (from)->lambda,                                   \
     (to)->learning_rate = (from)->learning_rate, (to)->entropy_weight = (from)->entropy_weight,   \
     (to)->initial_log_std = (from)->initial_log_std, (to)->envs = (from)->envs,                   \
     (to)->minibatch = (from)->minibatch, (to)->epochs = (from)->epochs)

/* Parameters that vary together. Their count is the robot's number of "latents". */
typedef struct {
    const envs_param *params;
    int count;
} envs_param_set;

/* All that there is to know of a robot. */
typedef struct { /* NOLINT(clang-analyzer-optin.performance.Padding): grouped by meaning */
    const char *name;
    envs_config (*base_config)(void); /* its model, observation, reward and ending */
    envs_param_set param_sets[2];     /* one that is not used has a count of 0 */
    int default_latents;

    const envs_world *worlds; /* ended by one with no name */
    const char *usual_world;

    const char *return_name; /* what a sum of rewards is: "return", or "metres" */
    int return_decimals;     /* how many are worth printing */

    envs_training training;
} envs_robot_info;

/* A built-in robot's descriptor, or NULL; and their names in turn from index 0, then NULL. */
ENVS_API const envs_robot_info *envs_find_robot(const char *name);
ENVS_API const char *envs_robot_name(int index);

/* The descriptor for a model of your own. It has no name and no parameters. */
ENVS_API const envs_robot_info *envs_own_robot(void);

/* A built-in robot's config, with its set of that many parameters. */
ENVS_API envs_status envs_robot(const char *name, int latents, envs_config *out, envs_error *error);

/* One of a robot's worlds, or NULL. Every robot also has "none". */
ENVS_API const envs_world *envs_find_world(const envs_robot_info *robot, const char *name);

/* Turns a robot's config into that world's. After an error it is unchanged. */
ENVS_API envs_status envs_enter_world(envs_config *config, const envs_robot_info *robot,
                                      const char *name, envs_error *error);

/* Short ways to the same. Any number of latents but 2 or 5 gives a config that envs_create refuses.
                2 latents               5 latents
   Hopper       friction, foot_mass     friction, restitution, torso_mass, thigh_mass, shin_mass
   Walker       foot_mass, friction     torso_mass, thigh_mass, shin_mass, friction, restitution
   Cheetah      torso_mass, friction    torso_mass, thigh_mass, shin_mass, friction, restitution */
ENVS_API envs_config envs_hopper(int latents);
ENVS_API envs_config envs_walker(int latents);
ENVS_API envs_config envs_cheetah(int latents);

/* The worlds of those three, which suit any model: entering one; their names in turn from index 0,
   which is the usual "damped", then NULL; and an effect, which is NULL for an unknown name. */
ENVS_API envs_status envs_apply_world(envs_config *config, const char *name, envs_error *error);
ENVS_API const char *envs_world_name(int index);
ENVS_API const char *envs_world_effect(const char *name);

/* A quadruped with seven parameters: mass, voltage, motor_damping, friction, strength, latency
   and inertia. Its reward is metres forward; for the original's clip, set forward_limit to 1. */
ENVS_API envs_config envs_minitaur(void);

/* The Minitaur in one of its own worlds, and those in turn from index 0, then one with no name.
   "slope" has an eighth parameter. */
ENVS_API envs_status envs_minitaur_in(const char *world, envs_config *out, envs_error *error);
ENVS_API envs_world envs_minitaur_world(int index);

/* Between a place in a parameter's range and its physical value. Neither clamps; `reset` does. */
ENVS_API double envs_to_physical(const envs_param *param, double unit);
ENVS_API double envs_to_unit(const envs_param *param, double physical);

#ifndef ENVS_NO_MUJOCO

typedef struct envs_task envs_task;

ENVS_API envs_status envs_create(const envs_config *config, envs_task **out, envs_error *error);
ENVS_API void envs_destroy(envs_task *task);

/* The task's callbacks. An action's [-1, 1] spans each control's range; see envs_action_label. */
ENVS_API simprior_env envs_episodic(envs_task *task);

/* The simulated time that one action lasts. */
ENVS_API double envs_step_seconds(const envs_task *task);

/* The model before any parameter has changed it. */
ENVS_API const struct mjModel_ *envs_nominal(const envs_task *task);

/* The lowest reward that a step is taken to earn, and at most 0; see ENDING EARLY. */
ENVS_API double envs_worst_reward(const envs_task *task);

/* Whether the settings leave nothing for a parameter to change. */
ENVS_API int envs_param_is_overridden(const envs_task *task, int index);

/* The value that a parameter really has where its theta is `unit`. That is its physical value; or
   if settings override it, that of the last one to do so, provided that it has the same mode. */
ENVS_API double envs_param_value(const envs_task *task, int index, double unit);

/* What one number of the observation or the action is. The name is empty past the last one. */
typedef struct {
    char name[128];     /* a reading; or an actuator, with ".INPUT" if it has several controls */
    double lo, hi;      /* the controls that an action of -1 and 1 stand for */
    int actuator;       /* an action's, as an index in the model; otherwise -1 */
    int quaternion;     /* 1 if this observation and the next three are a quaternion, */
    float reference[4]; /* whose sign is then such that its dot product with this is positive */
    double least, most; /* an action's control is then clipped to these */
    const char *unmeasurable; /* why no sensor on a robot gives this observation, or NULL */
} envs_label;

ENVS_API envs_label envs_observation_label(const envs_task *task, int index);
ENVS_API envs_label envs_action_label(const envs_task *task, int index);

/* The name of a body, joint, geom, site, tendon, actuator, sensor or key, by its mjtObj and index.
   One that has none is "TYPE#INDEX", but an actuator takes its joint's or tendon's if it can. */
ENVS_API envs_label envs_name(const envs_task *task, int type, int index);

/* The index that goes with either kind of name, or -1. */
ENVS_API int envs_find(const envs_task *task, int type, const char *name);

/* What a reading's name stands for: elements `first` to `first + count - 1` of what the sensor,
   joint, actuator, part or command with that `id` gives. The parts are the bodies, then the sites,
   then the geoms. See READINGS. */
typedef enum {
    ENVS_SENSOR,
    ENVS_POSITION,
    ENVS_SPEED,
    ENVS_ATTITUDE,
    ENVS_UPRIGHT,
    ENVS_CONTROL,
    ENVS_FORCE,
    ENVS_POS, /* this and the next five are of a part */
    ENVS_VEL,
    ENVS_SPIN,
    ENVS_GRAVITY,
    ENVS_TOUCHING,
    ENVS_AIR_TIME,
    ENVS_ACTION, /* this and the rest are not of the model, and no sensor is needed for them */
    ENVS_LAST_ACTION,
    ENVS_TIME,
    ENVS_COMMAND
} envs_source;

typedef struct {
    envs_source source;
    int id, first, count;
} envs_reading;

/* The count is 0 if the model has no such reading. */
ENVS_API envs_reading envs_find_reading(const envs_task *task, const char *name);

/* The observation, compiled into operations on single numbers: v[i] = op(v[a], v[b]), where a and b
   are below i. A comparison gives 0 or 1. A NaN in an operand always gives NaN. */
typedef enum {
    ENVS_OP_INPUT,    /* input number i; these come first */
    ENVS_OP_CONSTANT, /* `value`; these come next, and hold `home` among others */
    ENVS_OP_ADD,
    ENVS_OP_SUBTRACT,
    ENVS_OP_MULTIPLY,
    ENVS_OP_DIVIDE,
    ENVS_OP_POWER,
    ENVS_OP_LESS,
    ENVS_OP_AT_MOST,
    ENVS_OP_EQUAL,
    ENVS_OP_UNEQUAL,
    ENVS_OP_MIN,
    ENVS_OP_MAX,
    ENVS_OP_NEGATE, /* this and the rest are of v[a] alone */
    ENVS_OP_ABS,
    ENVS_OP_SQRT,
    ENVS_OP_EXP,
    ENVS_OP_SIN,
    ENVS_OP_COS,
    ENVS_OP_PREVIOUS /* never in an observation */
} envs_operator;

typedef struct {
    envs_operator op;
    int a, b;
    double value;
} envs_operation;

/* One frame of the observation is v[outputs[0]], v[outputs[1]] and so on, and then a callback's
   numbers. The policy is given, with k from 1 to `history`:
       frame(t), ..., frame(t - k), action(t - k), ...
   where action(t - 1) is the one just taken. Before the reset, frames are frame(0) and actions 0.
   The arrays belong to the task. */
typedef struct {
    int input_count, operation_count, output_count, history;
    const envs_operation *operations;
    const int *outputs;
} envs_program;

ENVS_API envs_program envs_observation_program(const envs_task *task);

/* Where a robot gets one of that program's inputs. */
typedef enum {
    ENVS_ROLE_MEASURED,
    ENVS_ROLE_COMMAND,
    ENVS_ROLE_TIME,       /* the steps since the reset, times envs_step_seconds */
    ENVS_ROLE_LAST_ACTION /* clipped to [-1, 1], and 0 after a reset */
} envs_role;

/* An input is clipped, and a quaternion given its sign, before any operation. */
typedef struct {
    envs_label label; /* its name is empty past the last input */
    envs_role role;
    int index;   /* which number it is of its reading, its command or the action */
    double clip; /* the most that it may be, either way; or ENVS_UNBOUNDED */
} envs_input;

ENVS_API envs_input envs_observation_input(const envs_task *task, int index);

/* Holds a command at these values from now on, across resets; or with NULL, lets its next draw
   count again. Returns how many numbers it has; or 0 for a wrong name, or a value not finite. */
ENVS_API int envs_set_command(void *instance, const char *name, const double *values);

/* From the next reset on, holds all the draws of the config's varied[index] at one place in their
   range, from 0 to 1. It lets go of any other, and an index of -1 lets go of all. */
ENVS_API void envs_hold_varied(void *instance, int index, double unit);

/* The parts of the last step's reward, which add up to it. Of "forward", "alive", "control", each
   term's text, "inside TEXT" for a bound's bonus, "callback" and "forfeit", a task has those that
   apply. The name is NULL past the last one. */
ENVS_API int envs_share_count(const envs_task *task);
ENVS_API const char *envs_share_name(const envs_task *task, int index);
ENVS_API double envs_share(const void *instance, int index);

/* The part of the last step's reward that was forfeited, and otherwise 0; see ENDING EARLY. */
ENVS_API double envs_forfeit(const void *instance);

/* What made the last step end the episode: a bound's text, "deadline" or "callback"; or NULL. */
ENVS_API const char *envs_ending(const void *instance);

/* How many numbers one of the config's measures has. envs_measure returns that too, and writes up
   to `capacity` of them, as the last step's reward saw them. They need not be finite. */
ENVS_API int envs_measure_size(const envs_task *task, int index);
ENVS_API int envs_measure(const void *instance, int index, double *values, int capacity);

/* What a critic may see beside the observation and theta, after a reset or a step: the varied
   physics, each from -1 to 1; the true frame, if any of it can be late, noisy or offset; the
   controls after any lag; and what the rewards and bounds read but the policy does not. */
ENVS_API int envs_critic_inputs(const envs_task *task);
ENVS_API void envs_critic_observe(void *instance, float *values);

/* Finds the task's coarse models, if it has not yet, and returns how many there are; or -1 without
   memory. They are levels 1 and up, each cheaper than the last. No other thread may be using the
   task meanwhile. The answer depends on the config alone. */
ENVS_API int envs_find_coarse(envs_task *task);

/* What one level is. Level 0 is the true model, and past the last the frame_skip is 0. */
typedef struct {
    int frame_skip;
    double timestep;
    const char *integrator;
    int light_solver;   /* it starts cold, and stops sooner */
    int plain_contacts; /* their cones are pyramids, with no friction against spinning or rolling */
    int plain_friction; /* a joint's dry friction is a force, which lets it creep */
    double error;       /* in its motion, as a share of the spread between the task's worlds */
} envs_level;

ENVS_API envs_level envs_describe_level(const envs_task *task, int level);

/* Moves an instance to the nearest level that there is. If that is a change, it needs a reset, and
   any edits through envs_model are lost. */
ENVS_API void envs_coarsen(void *instance, int level);

/* Gives a upn_ppo_config all the help that a task has for a learner. */
#define ENVS_AID_TRAINING(to, task)                                                                \
    ((to)->critic_inputs = envs_critic_inputs(task),                                               \
     (to)->critic_observe = (to)->critic_inputs > 0 ? envs_critic_observe : NULL,                  \
     (to)->forfeit = envs_forfeit, (to)->coarse_levels = envs_find_coarse(task),                   \
     (to)->coarsen = envs_coarsen)

/* Why an instance's episode has diverged, or NULL if it has not. */
ENVS_API const char *envs_failure(const void *instance);

/* Whether the reason is that a joint passed the config's max_speed. */
ENVS_API int envs_is_too_fast(const void *instance);

/* An instance's own mjModel, which holds the episode's physics, and its mjData, whose warning
   counts start at 1. The model's mesh_, skin_, tex_, bvh_ and oct_ arrays are shared with the other
   instances, and must not be written. Once either is asked for, the instance is a little slower. */
ENVS_API struct mjModel_ *envs_model(void *instance);
ENVS_API struct mjData_ *envs_data(void *instance);

/* What an episode has besides its mjModel. The first is a model of which only npair and the pair_
   arrays may be read: the contacts that have properties of their own. The second is the seconds by
   which a control is late (ENVS_ACTION_DELAY) or lags (ENVS_LAG), beyond what the model says. */
ENVS_API const struct mjModel_ *envs_episode_pairs(const void *instance);
ENVS_API double envs_episode_lateness(const void *instance, envs_kind kind, int control);

/* A geom in world coordinates, z up. Other shapes than spheres and capsules are only roughly so. */
typedef struct {
    double from[3], to[3], radius;
} envs_capsule;

/* Writes up to `capacity` geoms as they stand now, planes left out. Returns how many there are. */
ENVS_API int envs_capsules(void *instance, envs_capsule *capsules, int capacity);

/* ---- Fitting the simulator to logs ---- */

#define ENVS_MAX_LOGS 32
#define ENVS_MAX_LOG_ROWS 1000000  /* in each log */
#define ENVS_MAX_LOG_STEPS 2000000 /* physics steps that all of a fit's logs may last */
#define ENVS_MAX_FIT_DOFS 64
#define ENVS_MAX_FIT_READINGS 256

/* What a robot measured and was told. The readings are the observation's inputs whose role is
   ENVS_ROLE_MEASURED, in their order; see envs_observation_input. The controls are in the order and
   the units of envs_action_label, and each acts from its row on. NaN stands for an empty cell, and
   an empty control holds. Angles may wrap, and a quaternion may have either sign. */
typedef struct {
    int rows;
    const double *time;     /* [rows], in seconds from any start; rising, and as uneven as it was */
    const double *readings; /* [rows][envs_reading_count] */
    const double *controls; /* [rows][action_dim] */
} envs_log;

ENVS_API int envs_reading_count(const envs_task *task);

/* Writes a row of a simulated log: the readings that the policy was last given, and the controls
   that an action stands for. Either array may be NULL, and with it the action. */
ENVS_API void envs_log_row(const void *instance, const float *action, double *readings,
                           double *controls);

typedef struct {
    int worlds;    /* how many to return */
    double effort; /* at most about so many times the cost of simulating the logs */
    int effects;   /* 0: fit only the task's parameters */
    uint64_t seed; /* of the worlds' draws */

    /* With `parallel`, the fit hands out its work in up to `threads` parts. That must call
       job(context, item, NULL) once for each item, in any order and on any threads, and return when
       all are done. upn_parallel can do so. The result is the same for any number of threads. */
    int threads;
    void (*parallel)(void *user, void (*job)(void *context, int item, void *result), void *context,
                     int items);
    void *user;
} envs_fit_config;

ENVS_API envs_fit_config envs_fit_default_config(void);

/* What the logs tell of one parameter or extra effect, in physical units. */
typedef struct {
    envs_param param; /* an effect is named KIND or KIND:TARGET; lo to hi was plausible before */
    double mean, sd;
    double prior_mean, prior_sd; /* an effect's prior_mean leaves the model as it is */
    int is_effect;               /* it is not one of the task's parameters */
    int is_told;                 /* the logs at least halved its sd */
    int is_needed;               /* it is an effect that the logs insist on */
} envs_estimate;

/* All of its arrays belong to the fit. */
typedef struct {
    /* For a config's `worlds`. The first world is the best one, which has each estimate's mean. */
    envs_worlds worlds;

    /* The task's parameters, the effects that were needed, and then the others that were tried on
       the whole robot. The first worlds.width of them go with the worlds' columns. Past
       ENVS_MISFIT_SLIGHT that is all of them, so that the worlds allow for what the model lacks. */
    const envs_estimate *estimates;
    int estimate_count;

    double misfit;       /* the share of the forces, or of a reading, that no world explains */
    int is_explained;    /* whether that is at most ENVS_MISFIT_LIMIT */
    double widening;     /* how many times wider the worlds are for it; at least 1 */
    const double *noise; /* [envs_reading_count]: each reading's sd, as found; NaN if not logged */
    double cost;         /* the physics steps that it took, over those that the logs last */
} envs_fit_result;

#define ENVS_MISFIT_SLIGHT 0.01
#define ENVS_MISFIT_LIMIT 0.025

typedef struct envs_fit envs_fit;

/* Fits a config's parameters, and the effects that it lacks, to the logs. If the config has worlds
   already, from an earlier fit, it goes on from those: give it only the new logs. The fit keeps no
   pointer into its arguments. A top speed that is not needed has a mean of ENVS_UNBOUNDED. */
ENVS_API envs_status envs_fit_create(const envs_config *config, const envs_log *logs, int log_count,
                                     const envs_fit_config *options, envs_fit **out,
                                     envs_error *error);
ENVS_API void envs_fit_destroy(envs_fit *fit);
ENVS_API envs_fit_result envs_fit_get(const envs_fit *fit);

/* How well the model predicts a log, fitted or not, with no feedback. The log is cut into windows.
   Each starts from the logged state, with whatever was not logged as the fit estimates it. */
typedef struct {
    /* The root mean square error at the windows' ends, of the hinges' angles in radians; or if none
       is logged, of all places and attitudes, or else of all readings. `before` is of the model
       with each parameter at the middle of its range, and `after` of the best world. */
    double before, after;
    int windows;
} envs_judgement;

#define ENVS_JUDGE_SECONDS 0.25 /* the usual length of a window */

/* `before` and `after` may be NULL. Otherwise they get the predicted readings, in the layout of the
   log's own, with NaN where there is no prediction. */
ENVS_API envs_status envs_fit_judge(envs_fit *fit, const envs_log *log, double seconds,
                                    envs_judgement *out, double *before, double *after,
                                    envs_error *error);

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
#include <stddef.h>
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
#define ENVS__PI 3.14159265358979323846

#ifndef ENVS_NO_MUJOCO

#include <mujoco/mjxmacro.h>
#include <mujoco/mujoco.h>

/* ==== [state] What a task and an instance hold =============================================== */

// The story, from here to the end of [observation], is one episode of a robot. Its physics theta
// are fixed for the episode, and the policy is told them (Semage et al., section II-A):
//
//     reset:  model = physics(theta)        x_0 = start + noise         o_0 = observe(x_0)
//     step:   u_t = control(a_t)            x_t+1 = MuJoCo(model, x_t, u_t)
//             r_t = reward(x_t, a_t, x_t+1)                             o_t+1 = observe(x_t+1)
//
// x is the true state: the joints' positions and speeds, and any commands. Rewards and endings are
// judged on x. The policy sees only o, which may be late and noisy. Other physics may vary with the
// episode's seed, and it is not told those.

#define ENVS__MESSAGE_SIZE 400

// The machinery's own types, which the story never opens.
typedef struct envs__change envs__change;
typedef struct envs__pair_candidate envs__pair_candidate;
typedef struct envs__signal_path envs__signal_path;
typedef struct envs__motor_state envs__motor_state;
typedef struct envs__drive envs__drive;
typedef struct envs__graph envs__graph;
typedef struct envs__part envs__part;
typedef struct envs__part_state envs__part_state;
typedef struct envs__push envs__push;
typedef struct envs__start envs__start;
typedef struct envs__text envs__text;
typedef struct envs__level envs__level;
typedef struct envs__drag envs__drag;
typedef struct envs__output_name envs__output_name;

// The numbers from lo to hi.
typedef struct {
    double lo, hi;
} envs__span;

// One number that the observation is made from.
typedef struct {
    envs_reading reading;
    int is_derived;     // see [sensing]
    int quaternion;     // it and the next three are one,
    float reference[4]; // which is this in the starting pose
} envs__channel;

// Compiled expressions. They work on an array of values, which starts with their inputs.
typedef struct {
    envs_reading *inputs;       // one number each
    envs_operation *operations; // one for each value
    int *outputs;               // as indices of values
    int input_count, first_computed, count, output_count;
} envs__program;

// How much MuJoCo must work out again after a step, for all that is read to be up to date.
typedef enum {
    ENVS__NEEDS_NOTHING,
    ENVS__NEEDS_POSES,
    ENVS__NEEDS_VELOCITIES,
    ENVS__NEEDS_SENSORS, // of poses and velocities alone
    ENVS__NEEDS_FORWARD
} envs__needs;

// What a [coarse] model may do to save time, besides taking longer steps. Each is a bit.
enum {
    ENVS__LIGHT_SOLVER = 1,
    ENVS__PLAIN_CONTACTS = 2,
    ENVS__ONE_EVALUATION = 4,
    ENVS__PLAIN_FRICTION = 8
};

#define ENVS__MAX_SHARES (ENVS_MAX_TERMS + ENVS_MAX_BOUNDS + 5)
#define ENVS__MAX_CHANGES (ENVS_MAX_PARAMS + ENVS_MAX_SETTINGS + ENVS_MAX_EFFECTS + ENVS_MAX_DRAWS)

// A config with its model compiled and every name looked up. It never changes, so threads share it.
struct envs_task {
    envs_config config; // only its numbers may be read: its pointers were the caller's
    mjModel *nominal;   // the model as written

    // What a reset changes: the parameters, the fixed settings, the worlds' effects, and then the
    // varied physics.
    envs__change *changes;
    int change_count, first_effect, first_varied;
    double *worlds; // the values of the config's worlds

    // How an action becomes controls.
    double *mixing;              // [controls][controls], or NULL
    envs__span *ranges, *limits; // [controls]: what an action spans, and what that is clipped to

    // What is observed: channels, and a program that makes a frame of the observation from them.
    envs__channel *channels;
    int channel_count;
    envs__program observation;

    // What is rewarded and bounded. The outputs are the reward's terms, then whether each bound
    // holds, and then the measures.
    envs__program rules;
    int term_count;
    const char *share_names[ENVS__MAX_SHARES], *bound_names[ENVS_MAX_BOUNDS];
    int forward; // the forward joint's index in qpos, or -1

    // The rest is for the machinery.
    int share_count;
    int measure_starts[ENVS_MAX_MEASURES + 1]; // among the rules' outputs
    const char *command_names[ENVS_MAX_COMMANDS];
    envs__output_name *output_names; // of the observation
    envs__text *texts;               // where all of those names are kept
    envs__graph *graph;              // only while the task is being made
    envs__start *starts;
    envs__part *parts;    // those that are read
    envs_reading *unseen; // see [critic]
    int start_count, part_count, unseen_count;
    unsigned kinds;   // a bit for each envs_kind that some change has
    int is_disturbed; // some of the observation can be late, noisy or offset
    int is_urdf, has_motor;
    envs_motor motor;
    int listed_pairs;                 // the model's pairs are those of [lean]
    envs__pair_candidate *candidates; // what a list of [pairs] may hold, in MuJoCo's order
    int candidate_count;
    int sensed_rows, sent_rows; // of history, for the longest delays
    envs__needs needs;
    int reads_contacts, reads_forces;
    int *used_geoms;        // [2][bodies]: each one's first and their count, or NULL: see [trim]
    int needs_sorting;      // of its geoms, to find which may touch
    const envs_task *exact; // itself, unless it is one of that task's levels: see [coarse]
    envs__level *levels;    // or NULL until they are looked for
    int level_count;
    int shortcuts; // that this level takes
};

// The physics of one episode: each of the task's changes, with a value in physical units.
typedef struct {
    const envs__change *changes;
    int count;
    double values[ENVS__MAX_CHANGES];
} envs__physics;

// Numbers on their way between the robot and its policy, with their last few values.
typedef struct {
    int width, rows;
    double *history;          // [rows][width], a ring with a row for each physics step
    envs__signal_path *paths; // [width]: each one's delay and noise
} envs__signals;

// One command, in one episode.
typedef struct {
    double values[ENVS_MAX_COMMAND_SIZE];
    double due;  // the time of its next draw
    int is_held; // by envs_set_command
} envs__command_state;

// Each use of chance has its own random numbers, so that adding one leaves the others as they were.
enum {
    ENVS__PHYSICS_STREAM = 1,
    ENVS__START_STREAM,
    ENVS__COMMAND_STREAM,
    ENVS__PUSH_STREAM
};

// One simulated robot, which one thread runs.
typedef struct {
    const envs_task *task;
    mjModel *model; // a copy of the nominal one, since each episode has its own physics
    mjData *data;   // the true state

    // The episode so far.
    envs__physics physics;
    uint64_t seed, random; // the caller's, and the state of the random numbers that come from it
    int64_t tick;          // physics steps taken
    double start;          // the forward joint's position at the reset
    envs__command_state *commands;
    uint64_t command_random;
    double *action, *last_action; // [controls], clipped
    double *controls;             // what the latest action asks for
    envs__signals sensed, sent;
    double *judged, *seen;           // the values of the rules' program, and of the observation's
    float *stack;                    // the last observation, if it has a history
    double callback_reward, forfeit; // of the last step
    const char *ending;              // the rule that it broke, or NULL
    double worst_reward;             // the task's, or a step's if that was lower
    int has_forfeited;
    const char *failure; // why it has diverged, or NULL

    // The rest is for the machinery.
    void *user;              // what the callbacks are given
    envs__signals computed;  // only its paths: the noise of each output of the observation
    envs__drive *drives;     // [controls]: see [servos]
    envs__part_state *parts; // see [parts]
    double *forces;          // [dofs]: the actuators', in the last physics step
    envs__push *pushes;      // [bodies]: see [pushes]
    const double **channel_addresses, **rule_addresses; // of what each program reads, or NULL
    uint64_t push_random;
    double slope;                    // radians
    double *reported;                // [controls]: what each drive says that it is doing
    double *control_gains;           // [controls]: see [gains]
    envs__motor_state *motor_states; // [controls]: see [motor]
    mjModel pairs;                   // see [pairs]
    int senses_each_step;            // see [sensing]
    int held_change;                 // by envs_hold_varied, as the config lists it; or -1
    double held_unit;
    mjtNum *begun_state; // [qpos, qvel] that a step was begun from: see [thrift]
    int has_begun, is_watched, is_trimmed;
    envs__drag *drags; // [dofs]: see [coarse]
    int drag_count;
    int muted; // the flags that have switched off parts of this step
    char message[ENVS__MESSAGE_SIZE];
} envs__instance;

// Whether any of a task's changes is of this kind.
static inline int envs__uses(const envs_task *task, envs_kind kind)
{
    return (int)(task->kinds >> kind & 1);
}

// The story's own parts, in the order that they come.
static void envs__start_episode(void *handle);
static void envs__add_reset_noise(envs__instance *instance);
static void envs__draw_commands(envs__instance *instance);
static void envs__set_controls(envs__instance *instance, const float *action);
static void envs__advance(void *handle);
static double envs__reward(envs__instance *instance, int *ended);
static double envs__forward_position(const envs__instance *instance);
static const char *envs__broken_rule(const envs__instance *instance);
static double envs__forfeit(envs__instance *instance);
static void envs__observe(envs__instance *instance, float *obs);

// [basics]: a test for NaN and infinity; x within lo to hi; the start of a stream of random
// numbers; a uniform draw from -1 to 1; and one from lo to hi.
static inline int envs__is_finite(double x);
static inline double envs__clamp(double x, double lo, double hi);
static inline uint64_t envs__stream(uint64_t seed, int stream);
static inline double envs__uniform(uint64_t *state);
static inline double envs__draw(double lo, double hi, uint64_t *state);

// [changes], [physics], [starts]: one change's range; writing them all into the model; and drawing
// the positions and speeds that have ranges.
static const envs_param *envs__param_of(const envs_task *task, int change);
static int envs__is_held(const envs__instance *instance, int change);
static void envs__set_physics(envs__instance *instance);
static void envs__enter_world(envs__instance *instance, const double *world);
static void envs__draw_starts(envs__instance *instance);

// [programs]: running one on its inputs; reading the rules' inputs and running those; keeping what
// previous() will give; and failing on a number that is not finite.
static void envs__run(const envs__program *program, double *values, int is_reset);
static void envs__judge(envs__instance *instance, int is_reset);
static void envs__keep_previous(envs__instance *instance);
static void envs__fail_on(envs__instance *instance, const char *what, const char *text);

// [divergence]: running `work` so that a breakdown sets `failure`; and going back to the keyframe.
static void envs__simulate_guarded(envs__instance *instance, void (*work)(void *));
static void envs__reset_data(envs__instance *instance);

// [pairs]: calling a stage of MuJoCo, such as mj_forward, on the instance.
static void envs__call_engine(envs__instance *instance, void (*stage)(const mjModel *, mjData *));

// [thrift]: mj_step, less any work that is already done or that nothing reads.
static void envs__integrate(envs__instance *instance);

// [trim]: hiding from MuJoCo what a step does not need, and showing it again.
static void envs__trim(envs__instance *instance);
static void envs__untrim(envs__instance *instance);

// [drives]: getting the controls to the actuators, after any delay and through any motor.
static void envs__start_drives(envs__instance *instance);
static void envs__deliver_controls(envs__instance *instance);

// [pushes]: shoving the robot now and then.
static void envs__push_bodies(envs__instance *instance);

// [sensing]: keeping the history of the numbers that are observed.
static void envs__start_sensing(envs__instance *instance);
static void envs__sense_after_step(envs__instance *instance, int step);

// [signals]: the channels as their sensors give them, and a draw of a number's noise.
static void envs__sense_channels(envs__instance *instance, double *values);
static inline double envs__draw_noise(const envs__signals *signals, int i, uint64_t *state);

/* ==== [reset] Starting an episode in the physics that theta gives ============================ */

// Starts an episode. All that follows depends only on theta, the seed and the actions.
static void envs__reset(void *handle, const double *theta, uint64_t seed, float *obs)
{
    envs__instance *instance = (envs__instance *)handle;
    if (!instance)
        return;

    // Forget the last episode.
    const envs_task *task = instance->task;
    instance->failure = !theta && task->config.param_count > 0 ? "theta is NULL" : NULL;
    instance->tick = 0;
    instance->seed = instance->random = seed;
    instance->worst_reward = envs_worst_reward(task);
    instance->has_forfeited = 0;
    instance->ending = NULL;
    mju_zero(instance->action, (int)task->nominal->nu);
    mju_zero(instance->last_action, (int)task->nominal->nu);

    // Put each parameter into physical units:
    //     value_i = lo_i + theta_i (hi_i - lo_i)
    // The settings follow, with lo = hi. They are what a stand-in real world has and theta lacks.
    // The varied physics come last, and are drawn.
    uint64_t random = envs__stream(seed, ENVS__PHYSICS_STREAM);
    for (int i = 0; i < task->change_count; i++) {
        double unit = i >= task->first_varied                 ? envs__draw(0, 1, &random)
                      : theta && i < task->config.param_count ? theta[i]
                                                              : 0;
        if (envs__is_held(instance, i))
            unit = instance->held_unit;
        if (!envs__is_finite(unit))
            instance->failure = "theta is not finite";
        instance->physics.values[i] =
            envs_to_physical(envs__param_of(task, i), envs__clamp(unit, 0, 1));
    }

    // After a fit, one of its worlds takes theta's place.
    const envs_worlds *worlds = &task->config.worlds;
    if (worlds->count > 0)
        envs__enter_world(instance, task->worlds + seed % (uint64_t)worlds->count * worlds->width);

    // Draw the first commands.
    instance->command_random = envs__stream(seed, ENVS__COMMAND_STREAM);
    for (int c = 0; c < task->config.command_count; c++)
        instance->commands[c].due = 0;
    envs__draw_commands(instance);

    // Build the robot with those values, and give the first observation.
    envs__simulate_guarded(instance, envs__start_episode);
    instance->start = envs__forward_position(instance);
    envs__judge(instance, 1);
    envs__observe(instance, obs);
}

// The part of a reset that calls MuJoCo.
static void envs__start_episode(void *handle)
{
    // Write the episode's masses, frictions, delays and so on into the instance's model.
    envs__instance *instance = (envs__instance *)handle;
    envs__untrim(instance);
    envs__set_physics(instance);

    // Start near the keyframe, or within the config's ranges. A callback may then edit that start.
    const envs_callbacks *callbacks = &instance->task->config.callbacks;
    envs__reset_data(instance);
    envs__add_reset_noise(instance);
    envs__draw_starts(instance);
    if (callbacks->reset) {
        envs__call_engine(instance, mj_forward);
        callbacks->reset(instance->user, instance->model, instance->data, instance->seed);
    }

    // Leave out what no step needs. Begin the histories of the controls and of the readings.
    envs__trim(instance);
    envs__start_drives(instance);
    envs__start_sensing(instance);
}

// Adds U(-reset_noise, reset_noise) to each position and each speed.
static void envs__add_reset_noise(envs__instance *instance)
{
    const mjModel *model = instance->model;
    mjData *data = instance->data;
    double noise = instance->task->config.reset_noise;

    // Move the positions at a random speed for one second, which keeps quaternions of length 1.
    mjtNum *drift = data->qacc; // free until the first step
    for (int i = 0; i < model->nv; i++)
        drift[i] = noise * envs__uniform(&instance->random);
    mj_integratePos(model, data->qpos, drift, 1);
    mju_zero(drift, (int)model->nv);

    // Speeds are plain numbers.
    for (int i = 0; i < model->nv; i++)
        data->qvel[i] += noise * envs__uniform(&instance->random);
}

// Draws each command whose time has come.
static void envs__draw_commands(envs__instance *instance)
{
    const envs_task *task = instance->task;
    for (int c = 0; c < task->config.command_count; c++) {
        // Half a physics step is added, so that rounding cannot put a draw off.
        const envs_command *command = &task->config.commands[c];
        envs__command_state *state = &instance->commands[c];
        double now = ((double)instance->tick + 0.5) * task->nominal->opt.timestep;
        if (now < state->due)
            continue;
        state->due += command->seconds;

        // A command that is held still uses up its random numbers.
        int is_zero = envs__draw(0, 1, &instance->command_random) < command->zero_share;
        for (int i = 0; i < command->count; i++) {
            double value = envs__draw(command->lo[i], command->hi[i], &instance->command_random);
            if (!state->is_held)
                state->values[i] = is_zero ? 0 : value;
        }
    }
}

/* ==== [step] From an action to the next state ================================================ */

// Takes one action, and gives its reward, the next observation, and whether the episode goes on.
static simprior_outcome envs__step(void *handle, const float *action, float *obs, float *reward)
{
    envs__instance *instance = (envs__instance *)handle;
    if (instance && !reward)
        instance->failure = "reward is NULL";
    if (!instance || !reward)
        return SIMPRIOR_DIVERGED;

    // Turn the action into controls, and simulate under them.
    envs__keep_previous(instance);
    envs__set_controls(instance, action);
    envs__simulate_guarded(instance, envs__advance);

    // Pay for the step: [reward]. Breaking a rule ends the episode, and may cost more: [ending].
    int ended = 0;
    if (!instance->failure) {
        double earned = envs__reward(instance, &ended);
        const char *broken = envs__broken_rule(instance);
        instance->worst_reward = fmin(instance->worst_reward, earned);
        instance->forfeit = broken ? envs__forfeit(instance) : 0;
        instance->ending = broken ? broken : ended ? "callback" : NULL;
        *reward = (float)(earned + instance->forfeit);

        // A reward that is not a number would ruin a learner, so it counts as a breakdown.
        if (!instance->failure && !envs__is_finite(*reward))
            instance->failure = "the reward is not finite";
    }

    // The step was judged on the commands that the policy had seen. Only now may they change.
    envs__draw_commands(instance);

    // Show the policy what it may see: [observation].
    envs__observe(instance, obs);
    if (instance->failure)
        *reward = 0;
    return instance->failure  ? SIMPRIOR_DIVERGED
           : instance->ending ? SIMPRIOR_TERMINATED
                              : SIMPRIOR_RUNNING;
}

// Maps an action a, from -1 to 1, onto the controls' ranges:
//     u = clip((lo + hi) / 2 + (M a) (hi - lo) / 2) + noise
// M is the config's mixing, or else the identity. Only a range from action_scale is ever clipped.
static void envs__set_controls(envs__instance *instance, const float *action)
{
    const envs_task *task = instance->task;
    int count = (int)task->nominal->nu;
    for (int i = 0; i < count; i++) {
        // Refuse an action that is missing or not a number.
        if (!action || !envs__is_finite(action[i])) {
            instance->failure = action ? "an action is not finite" : "action is NULL";
            break;
        }

        // Clip the action, and take row i of M a.
        double a = envs__clamp(action[i], -1, 1), mixed = task->mixing ? 0 : a;
        for (int j = 0; task->mixing && j < count; j++)
            mixed += task->mixing[i * count + j] * envs__clamp(action[j], -1, 1);
        instance->last_action[i] = instance->action[i];
        instance->action[i] = a;

        // Stretch that over the control's range.
        double lo = task->ranges[i].lo, hi = task->ranges[i].hi;
        double control = (lo + hi) / 2 + mixed * (hi - lo) / 2;
        instance->controls[i] = envs__clamp(control, task->limits[i].lo, task->limits[i].hi) +
                                envs__draw_noise(&instance->sent, i, &instance->random);
    }
}

// Holds the controls for `frame_skip` physics steps, since a policy acts more slowly than physics.
static void envs__advance(void *handle)
{
    envs__instance *instance = (envs__instance *)handle;
    const envs_task *task = instance->task;
    for (int step = 1; step <= task->config.frame_skip; step++) {
        // Give the actuators their controls, and add any forces from outside.
        instance->tick++;
        envs__deliver_controls(instance);
        if (envs__uses(task, ENVS_PUSH))
            envs__push_bodies(instance);
        if (task->config.callbacks.substep)
            task->config.callbacks.substep(instance->user, instance->model, instance->data);

        // Let MuJoCo integrate, and record what is observed.
        envs__integrate(instance);
        envs__sense_after_step(instance, step);
    }
}

/* ==== [reward] What a step earns ============================================================= */

// The reward is a sum of terms, each an expression of the true state. [rules] makes them from the
// config. With x the forward joint's position and dt the step's seconds:
//
//     r = forward_weight clip((x - previous(x)) / dt) + alive_bonus - control_cost |a|^2
//         + sum over the terms' numbers y of (linear y + square y^2)
//         + the bonus of each bound that holds
//
// Hopper, Walker and Cheetah use only the first line. The Minitaur uses only its first part, with
// forward_weight = dt, and so is paid in metres (Coholich, equation 2).
static double envs__reward(envs__instance *instance, int *ended)
{
    // Work out the terms, and with them the bounds. Neither may hide a NaN.
    const envs_task *task = instance->task;
    const int *outputs = task->rules.outputs;
    envs__judge(instance, 0);
    for (int b = 0; b < task->config.bound_count; b++)
        if (!envs__is_finite(instance->judged[outputs[task->term_count + b]]))
            envs__fail_on(instance, "a bound", task->bound_names[b]);

    // Add up the terms.
    double reward = 0;
    for (int t = 0; t < task->term_count; t++) {
        if (!envs__is_finite(instance->judged[outputs[t]]))
            envs__fail_on(instance, "the reward", task->share_names[t]);
        reward += instance->judged[outputs[t]];
    }

    // Add what the user's own code gives. It may also end the episode.
    const envs_callbacks *callbacks = &task->config.callbacks;
    if (callbacks->reward)
        instance->callback_reward =
            callbacks->reward(instance->user, instance->model, instance->data, ended);
    return reward + instance->callback_reward;
}

// Where the forward joint is, or 0 for a task that has none.
static double envs__forward_position(const envs__instance *instance)
{
    return instance->task->forward < 0 ? 0 : instance->data->qpos[instance->task->forward];
}

/* ==== [ending] When an episode stops early, and what that costs ============================== */

// The time limit is not here: the caller counts the steps, since a learner must tell it from a
// fall.

// The name of the rule that the robot has broken, or NULL. It may have left a bound, as by falling,
// or not have come far enough by the deadline.
static const char *envs__broken_rule(const envs__instance *instance)
{
    const envs_task *task = instance->task;
    for (int b = 0; b < task->config.bound_count; b++)
        if (instance->judged[task->rules.outputs[task->term_count + b]] == 0)
            return task->bound_names[b];
    int is_late = instance->data->time > task->config.deadline &&
                  envs__forward_position(instance) - instance->start < task->config.min_distance;
    return is_late ? "deadline" : NULL;
}

// Where steps cost more than they earn, falling early would pay. So the rest of the episode is
// charged, once, as if each step of it were the worst:
//     forfeit = min(0, worst reward) (steps left + ENVS_FORFEIT_STEPS)
// The steps past its end are there because a learner values a time limit as if the episode went on.
static double envs__forfeit(envs__instance *instance)
{
    const envs_config *config = &instance->task->config;
    if (!config->forfeits || instance->has_forfeited)
        return 0;
    instance->has_forfeited = 1;

    // A tick is a physics step, so this counts the actions that were still to come.
    int64_t left = mjMAX(0, config->max_steps - instance->tick / config->frame_skip);
    return instance->worst_reward * (double)(left + ENVS_FORFEIT_STEPS);
}

/* ==== [observation] What the policy sees ===================================================== */

// A frame is the observed expressions, and then whatever a callback adds.
static int envs__frame_size(const envs_task *task)
{
    return task->observation.output_count + task->config.callbacks.obs_count;
}

// An observation is a frame, and then each earlier frame of the history with its action.
static int envs__obs_dim(const envs_task *task)
{
    int frame = envs__frame_size(task);
    return frame + task->config.history * (frame + (int)task->nominal->nu);
}

// The quaternions q and -q are one attitude. This keeps the one that is nearer to the reference.
static void envs__choose_sign(double q[4], const float reference[4])
{
    // The dot product tells which is nearer. In a tie, the first number that is not 0 decides.
    float side = 0;
    for (int i = 0; i < 4; i++)
        side += (float)q[i] * reference[i];
    for (int i = 0; i < 4 && side == 0; i++)
        side = (float)q[i];

    for (int i = 0; i < 4 && side < 0; i++)
        q[i] = -q[i];
}

// Works out the observed expressions from the channels' values, as the robot's own computer would.
static void envs__compute_observed(const envs_task *task, double *values)
{
    // Clip the speeds, which leap at an impact. Choose the quaternions' signs only now, so that
    // the delay's history has no flips in it.
    const envs_config *config = &task->config;
    for (int i = 0; i < task->channel_count; i++) {
        if (task->channels[i].reading.source == ENVS_SPEED)
            values[i] = envs__clamp(values[i], -config->speed_clip, config->speed_clip);
        else if (task->channels[i].quaternion && config->revision > 1)
            envs__choose_sign(values + i, task->channels[i].reference);
    }
    envs__run(&task->observation, values, 0);
}

// Writes one frame. Each channel i shows a true reading x, as a real sensor would:
//     y_i(t) = x_i(t - delay_i) + offset_i + N(0, noise_i^2)
static void envs__write_frame(envs__instance *instance, float *frame)
{
    const envs_task *task = instance->task;
    const envs__program *program = &task->observation;
    envs__sense_channels(instance, instance->seen);
    envs__compute_observed(task, instance->seen);

    // An expression may have noise of its own, and may not be a number.
    for (int k = 0; k < program->output_count; k++) {
        int output = program->outputs[k], is_computed = output >= program->input_count;
        double noise =
            is_computed ? envs__draw_noise(&instance->computed, k, &instance->random) : 0;
        frame[k] = (float)(is_computed ? instance->seen[output] + noise : instance->seen[output]);
        if (is_computed && !envs__is_finite(frame[k]))
            envs__fail_on(instance, "the observation", envs_observation_label(task, k).name);
    }

    // Let the user's own code add more.
    const envs_callbacks *callbacks = &task->config.callbacks;
    if (callbacks->observe)
        callbacks->observe(instance->user, instance->model, instance->data,
                           frame + program->output_count);
}

// Follows the new frame in `obs` with the earlier ones, each with the action that was taken on it.
// A policy can tell from them what no one frame shows, such as a load or a delay.
static void envs__add_history(envs__instance *instance, float *obs)
{
    const envs_task *task = instance->task;
    size_t frame = (size_t)envs__frame_size(task), record = frame + (size_t)task->nominal->nu;
    size_t older = (size_t)task->config.history - 1;
    float *newest = obs + frame;

    // The newest record is the last step's frame, or after a reset this one.
    memcpy(newest, instance->tick > 0 ? instance->stack : obs, frame * sizeof *obs);
    for (size_t i = frame; i < record; i++)
        newest[i] = (float)instance->action[i - frame];

    // The others move back by one, or after a reset are all alike.
    for (size_t k = 0; k < older; k++)
        memcpy(newest + (k + 1) * record,
               instance->tick > 0 ? instance->stack + frame + k * record : newest,
               record * sizeof *obs);
    memcpy(instance->stack, obs, (size_t)envs__obs_dim(task) * sizeof *obs);
}

// Writes the observation.
static void envs__observe(envs__instance *instance, float *obs)
{
    const envs_task *task = instance->task;
    if (!obs) {
        if (!instance->failure && envs__obs_dim(task) > 0)
            instance->failure = "obs is NULL";
        return;
    }

    // An episode that has diverged shows zeros.
    if (!instance->failure)
        envs__write_frame(instance, obs);
    if (instance->failure)
        memset(obs, 0, (size_t)envs__obs_dim(task) * sizeof *obs);
    else if (task->config.history > 0)
        envs__add_history(instance, obs);
}

// That is the whole of an episode. The robots come next, and then the machinery.

#endif /* ENVS_NO_MUJOCO */

/* ==== [basics] Numbers and memory ============================================================ */

// Whether x is neither NaN nor infinite. It goes by the bits, since -ffast-math removes isfinite.
static inline int envs__is_finite(double x)
{
    uint64_t bits;
    memcpy(&bits, &x, sizeof bits);
    return (bits >> 52 & 0x7ff) != 0x7ff;
}

// Whether x is NaN, by its bits too.
static inline int envs__is_nan(double x)
{
    uint64_t bits;
    memcpy(&bits, &x, sizeof bits);
    return bits << 1 > (uint64_t)0x7ff << 53;
}

// The nearest number to x from lo to hi.
static inline double envs__clamp(double x, double lo, double hi)
{
    return x < lo ? lo : x > hi ? hi : x;
}

// Uniform on [-1, 1), by SplitMix64.
static inline double envs__uniform(uint64_t *state)
{
    uint64_t bits = *state += 0x9e3779b97f4a7c15u;
    bits = (bits ^ bits >> 30) * 0xbf58476d1ce4e5b9u;
    bits = (bits ^ bits >> 27) * 0x94d049bb133111ebu;
    return (double)((bits ^ bits >> 31) >> 11) / (double)((uint64_t)1 << 52) - 1;
}

// Uniform from lo to hi.
static inline double envs__draw(double lo, double hi, uint64_t *state)
{
    return lo + (envs__uniform(state) + 1) / 2 * (hi - lo);
}

// The first state of one of a seed's streams. A large odd multiplier puts them far apart.
static inline uint64_t envs__stream(uint64_t seed, int stream)
{
    return seed + (uint64_t)stream * 0xd1b54a32d192ed03u;
}

// Reads a decimal number, whatever the locale.
static inline double envs__parse_decimal(const char *text)
{
    // Read the digits as one whole number, counting those that follow the point.
    text += strspn(text, " ");
    double digits = 0, sign = *text == '-' ? -1 : 1, power = 0;
    int past_point = 0;
    for (text += *text == '-' || *text == '+'; *text && strchr("0123456789.", *text); text++) {
        digits = *text == '.' ? digits : 10 * digits + (*text - '0');
        power -= past_point;
        past_point |= *text == '.';
    }

    // Add any exponent. Dividing by an exact power of ten rounds better than multiplying by its
    // inverse.
    if (*text == 'e' || *text == 'E')
        power += (double)strtol(text + 1, NULL, 10);
    return sign * (power < 0 ? digits / pow(10, -power) : digits * pow(10, power));
}

// Zeroed memory for `count` things, even none.
static inline void *envs__allocate_zeroed(size_t count, size_t size)
{
    void *memory = ENVS_MALLOC(count * size + 1);
    return memory ? memset(memory, 0, count * size + 1) : NULL;
}

#define ENVS__NEW(type, count) ((type *)envs__allocate_zeroed((size_t)(count), sizeof(type)))

// Frees memory. NULL is not passed on, since a user's ENVS_FREE need not take it.
static inline void envs__release(void *memory)
{
    if (memory)
        ENVS_FREE(memory);
}

/* ==== [errors] Status codes and messages ===================================================== */

// Fills in an error, if there is one to fill. Its message is the heading and then the cause. With
// no heading, a field at fault is named as in "frame_skip " or "bounds[2] ".
__attribute__((format(printf, 6, 7))) static void
envs__report(envs_error *error, envs_status status, const char *field, int index,
             const char *heading, const char *format, ...)
{
    if (!error)
        return;
    error->status = status;
    error->field = field;
    error->index = index;
    error->column = 0;

    // Start the message with what is at fault.
    char *message = error->message;
    int used = heading || !field ? snprintf(message, 128, "%.100s", heading ? heading : "")
               : index < 0       ? snprintf(message, 128, "%.64s ", field)
                                 : snprintf(message, 128, "%.64s[%d] ", field, index);

    // Go on with the cause, and keep a copy of that alone.
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message + used, sizeof error->message - (size_t)used, format, arguments);
    va_end(arguments);
    memcpy(error->cause, message + used, strlen(message + used) + 1);
}

// Each of these reports an error, and is its status: any error; a bad argument; a bad part of a
// config, with its index and heading; a bad field; and a failed allocation.
#define ENVS__FAIL(error, status, ...)                                                             \
    (envs__report(error, status, NULL, -1, NULL, __VA_ARGS__), status)
#define ENVS__REFUSE(error, ...) ENVS__FAIL(error, ENVS_ERROR_ARGUMENT, __VA_ARGS__)
#define ENVS__REFUSE_PART(error, field, index, heading, ...)                                       \
    (envs__report(error, ENVS_ERROR_ARGUMENT, field, index, heading, __VA_ARGS__),                 \
     ENVS_ERROR_ARGUMENT)

#define ENVS__REFUSE_FIELD(error, field, ...) ENVS__REFUSE_PART(error, field, -1, NULL, __VA_ARGS__)
#define ENVS__NO_MEMORY(error) ENVS__FAIL(error, ENVS_ERROR_MEMORY, "out of memory")

// Clears the error, and gives ENVS_OK.
static envs_status envs__succeed(envs_error *error)
{
    return ENVS__FAIL(error, ENVS_OK, "%s", "");
}

// The index of `name` in a list. If it is not there: -1, and an error that gives the list. The list
// is of structs of `size` bytes that each start with a name, and ends at one that has none.
static int envs__find_name(const char *name, const void *list, size_t size, const char *noun,
                           envs_error *error)
{
    // Compare each name in turn, and gather them for the message.
    char known[128] = "";
    for (int i = 0;; i++) {
        const char *next;
        memcpy((void *)&next, (const char *)list + (size_t)i * size, sizeof next);
        if (!next)
            break;
        if (name && strcmp(name, next) == 0)
            return i;
        size_t used = strlen(known);
        snprintf(known + used, sizeof known - used, "%s%s", i ? ", " : "", next);
    }
    (void)ENVS__REFUSE(error, "unknown %s \"%.64s\"; choose from: %s", noun, name ? name : "",
                       known);
    return -1;
}

#define ENVS__FIND_NAME(name, list, noun, error)                                                   \
    envs__find_name(name, list, sizeof *(list), noun, error)

/* ==== [configs] Defaults and units =========================================================== */

ENVS_API envs_config envs_default_config(void)
{
    // Whatever is not set below is absent: zero, or NULL.
    envs_config config;
    memset(&config, 0, sizeof config);

    // How an episode runs.
    config.frame_skip = 10;
    config.max_steps = 500;
    config.max_timestep = ENVS_UNBOUNDED;
    config.keyframe = -1;
    config.reset_noise = 0.005;
    config.max_speed = 1000;
    config.action_scale = ENVS_UNBOUNDED;

    // What it shows, what it pays for, and how it ends.
    config.observe_joints = 1;
    config.speed_clip = ENVS_UNBOUNDED;
    config.forward_weight = 1;
    config.forward_limit = ENVS_UNBOUNDED;
    config.deadline = ENVS_UNBOUNDED;
    config.forfeits = 1;
    config.worst_reward = ENVS_UNBOUNDED;
    config.revision = ENVS_REVISION;
    return config;
}

// value = lo + unit (hi - lo)
ENVS_API double envs_to_physical(const envs_param *param, double unit)
{
    // The top is a special case, since lo + (hi - lo) can miss hi by a rounding step.
    return unit == 1 ? param->hi : param->lo + unit * (param->hi - param->lo);
}

// The inverse. A range that is one point gives 0.
ENVS_API double envs_to_unit(const envs_param *param, double physical)
{
    return param->hi == param->lo ? 0 : (physical - param->lo) / (param->hi - param->lo);
}

ENVS_API envs_kind_info envs_describe_kind(int kind)
{
    // In the order of envs_kind.
    static const envs_kind_info kinds[] = {
        {"mass", "kg", "body", "every body"},
        {"friction", "sliding friction", "", "every geom"},
        {"restitution", "rebound", "", "every geom"},
        {"damping", "force or torque per speed", "", "every actuated joint"},
        {"armature", "rotor inertia", "joint", "every actuated joint"},
        {"stiffness", "force or torque per distance", "", "every actuated joint"},
        {"frictionloss", "dry friction's force or torque", "", "every actuated joint"},
        {"gain", "times the strength", "actuator", "every actuator"},
        {"inertia", "times the inertia", "body", "every body"},
        {"delay", "seconds late", "the reading", "every observation"},
        {"noise", "standard deviation", "the reading", "every observation"},
        {"action_delay", "seconds late", "actuator", "every actuator"},
        {"action_noise", "standard deviation", "actuator", "every actuator"},
        {"slope", "degrees", "", "the ground, rising along x"},
        {"voltage", "volts", "motor", "every motor"},
        {"motor_damping", "added back-EMF", "motor", "every motor"},
        {"com", "metres that the centre of mass moves", "body", "every body"},
        {"encoder_offset", "added to the angle that is read", "joint", "every actuated joint"},
        {"kp", "force or torque per distance", "servo", "every servo"},
        {"kd", "force or torque per speed", "servo", "every servo"},
        {"torque_limit", "the most force or torque", "actuator", "every actuator"},
        {"lag", "time constant in seconds", "actuator", "every actuator"},
        {"top_speed", "speed at which no torque is left", "actuator", "every actuator"},
        {"push", "metres a second from each push", "body", "the first body that moves"},
    };
    static const envs_kind_info none = {NULL, NULL, NULL, NULL};
    return kind >= 0 && kind < ENVS__COUNT(kinds) ? kinds[kind] : none;
}

/* ==== [robots] Hopper, Walker and Cheetah, and their worlds ================================== */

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

// What the three share: each runs along x, and is paid for its speed and for staying up.
static envs_config envs__runner_config(const char *xml)
{
    envs_config config = envs_default_config();
    config.xml = xml;
    config.lean = 1;

    // The policy does not see x, the first position, since the floor is the same everywhere.
    config.unobserved_positions = 1;
    config.speed_clip = 10;

    // The reward is the speed along x, and 1 for each step that the robot lasts.
    config.forward_joint = "x";
    config.alive_bonus = 1;
    config.forfeits = 0; // as in the papers: the bonus is reason enough to stay up
    return config;
}

// Adds a rule that ends the episode when a reading leaves a range.
static void envs__add_bound(envs_config *config, const char *reading, double lo, double hi)
{
    envs_bound bound = {reading, lo, hi, 0};
    config->bounds[config->bound_count++] = bound;
}

// Each robot has a set of two parameters and a set of five, and a config for everything else.
static const envs_param envs__hopper_two[] = {
    {"friction", ENVS_FRICTION, NULL, 0.2, 1, ENVS_SET},
    {"foot_mass", ENVS_MASS, "foot", 2, 15, ENVS_SET},
};
static const envs_param envs__hopper_five[] = {
    {"friction", ENVS_FRICTION, NULL, 0.2, 1, ENVS_SET},
    {"restitution", ENVS_RESTITUTION, NULL, 0, 0.3, ENVS_SET},
    {"torso_mass", ENVS_MASS, "torso", 2, 15, ENVS_SET},
    {"thigh_mass", ENVS_MASS, "thigh", 2, 15, ENVS_SET},
    {"shin_mass", ENVS_MASS, "shin", 2, 15, ENVS_SET},
};

// Hopper acts every 8 ms.
static envs_config envs__hopper_config(void)
{
    envs_config config = envs__runner_config(envs__hopper_xml);
    config.frame_skip = 4;
    config.control_cost = 0.001;

    // It has fallen once its torso is low or tilted.
    envs__add_bound(&config, "z", 0.7, ENVS_UNBOUNDED);
    envs__add_bound(&config, "pitch", -0.4, 0.4);

    // Without a deadline, a learner settles for standing still and collecting the bonus.
    config.min_distance = 1;
    config.deadline = 1.5;
    return config;
}

static const envs_param envs__walker_two[] = {
    {"foot_mass", ENVS_MASS, "left_foot", 2, 10, ENVS_SET},
    {"friction", ENVS_FRICTION, NULL, 0.2, 1, ENVS_SET},
};
static const envs_param envs__walker_five[] = {
    {"torso_mass", ENVS_MASS, "torso", 2, 10, ENVS_SET},
    {"thigh_mass", ENVS_MASS, "right_thigh", 2, 10, ENVS_SET},
    {"shin_mass", ENVS_MASS, "right_shin", 2, 10, ENVS_SET},
    {"friction", ENVS_FRICTION, NULL, 0.2, 1, ENVS_SET},
    {"restitution", ENVS_RESTITUTION, NULL, 0, 0.8, ENVS_SET},
};

// Walker acts every 8 ms too.
static envs_config envs__walker_config(void)
{
    envs_config config = envs__runner_config(envs__walker_xml);
    config.frame_skip = 4;
    config.control_cost = 0.001;

    // It has fallen once its torso is tilted, or too low or high.
    envs__add_bound(&config, "z", 0.8, 2);
    envs__add_bound(&config, "pitch", -1, 1);
    return config;
}

static const envs_param envs__cheetah_two[] = {
    {"torso_mass", ENVS_MASS, "torso", 1, 15, ENVS_SET},
    {"friction", ENVS_FRICTION, NULL, 0.2, 1, ENVS_SET},
};
static const envs_param envs__cheetah_five[] = {
    {"torso_mass", ENVS_MASS, "torso", 1, 15, ENVS_SET},
    {"thigh_mass", ENVS_MASS, "back_thigh", 1, 15, ENVS_SET},
    {"shin_mass", ENVS_MASS, "back_shin", 1, 15, ENVS_SET},
    {"friction", ENVS_FRICTION, NULL, 0.2, 1, ENVS_SET},
    {"restitution", ENVS_RESTITUTION, NULL, 0, 0.5, ENVS_SET},
};

// Cheetah acts every 50 ms, and pays more for its effort.
static envs_config envs__cheetah_config(void)
{
    envs_config config = envs__runner_config(envs__cheetah_xml);
    config.frame_skip = 10;
    config.control_cost = 0.1;

    // It has fallen once it stands on its nose or its tail.
    envs__add_bound(&config, "pitch", -1.3, 1.3);
    return config;
}

// Each of their worlds changes one thing, on every actuated joint. The paper's real world is the
// simulator with damping added (Semage et al., section III-A). Ours sets the damping to 3, which is
// more than Hopper and Walker have, but less than three of Cheetah's joints have.
static const envs_setting envs__damped = {ENVS_DAMPING, NULL, 3, ENVS_SET},
                          envs__weak = {ENVS_GAIN, NULL, 0.75, ENVS_SET},
                          envs__heavy = {ENVS_ARMATURE, NULL, 1.75, ENVS_SCALE},
                          envs__springy = {ENVS_STIFFNESS, NULL, 30, ENVS_ADD},
                          envs__sticky = {ENVS_FRICTIONLOSS, NULL, 8, ENVS_ADD};
static const envs_world envs__joint_worlds[] = {
    {"damped", "joint damping 3", &envs__damped, NULL, 0},
    {"none", NULL, NULL, NULL, 0},
    {"weak", "motors at 75%", &envs__weak, NULL, 0},
    {"heavy", "rotor inertia x 1.75", &envs__heavy, NULL, 0},
    {"springy", "joint stiffness + 30", &envs__springy, NULL, 0},
    {"sticky", "dry joint friction + 8", &envs__sticky, NULL, 0},
    {NULL, NULL, NULL, NULL, 0},
};

/* ==== [minitaur] The Minitaur and its worlds ================================================= */

// Half of a five-bar leg: a motor with its 115 mm link, a free knee, and a 200 mm link to the toe.
// A motor's angle is 0 with its link up, and grows as the link swings out and down. `out` and `in`
// are the signs of x away from the hip and back; `toe_y` leads back to the rail's plane.
#define ENVS__HALF_LEG(name, pos, roll, out, in, toe_y, toe)                                       \
    "<body name='" name "' pos='" pos "' euler='" roll " 0 0'>\n"                                  \
    " <joint name='" name "' axis='0 " out "1 0' ref='90'/>\n"                                     \
    " <inertial pos='" out "96e-4 0 0' mass='3e-1' diaginertia='132e-6 428e-6 325e-6'/>\n"         \
    " <geom name='" name "' fromto='0 0 0 " out "115e-3 0 0'/>\n"                                  \
    " <body name='" name "_shin' pos='" out "115e-3 0 0'>\n"                                       \
    "  <joint name='" name "_knee' axis='0 " out "1 0'/>\n"                                        \
    "  <geom fromto='0 0 0 " in "115e-3 " toe_y " -16363e-5' mass='5e-2'/>" toe "\n"               \
    "</body></body>\n"

// The two motors share an axis, 25 mm outboard and 40 mm inboard of a rail that is rolled by 5
// degrees. `out` and `in` are here the signs of y.
// clang-format off
#define ENVS__LEG(leg, x, out, in)                                                                 \
    ENVS__HALF_LEG(leg "_fore", x " " out "12490e-5 218e-5", out "5", "", "-", in "25e-3",         \
                   "<geom name='" leg "_toe' type='sphere' mass='0'"                               \
                   " pos='-115e-3 " in "25e-3 -16363e-5'/>")                                       \
    ENVS__HALF_LEG(leg "_aft", x " " out "6015e-5 -349e-5", out "5", "-", "", out "40e-3", "")

// The toes and the upper links can touch the floor. An episode ends before the chassis could.
#define ENVS__LEG_PARTS(leg, in)                                                                   \
    "<equality><connect body1='" leg "_fore_shin' body2='" leg "_aft_shin'"                        \
    " anchor='-115e-3 " in "25e-3 -16363e-5'/></equality>\n"                                       \
    "<contact><pair geom1='floor' geom2='" leg "_toe'/><pair geom1='floor' geom2='" leg "_fore'/>" \
    "<pair geom1='floor' geom2='" leg "_aft'/></contact>\n"                                        \
    "<actuator><motor name='" leg "_fore' joint='" leg "_fore'/>"                                  \
    "<motor name='" leg "_aft' joint='" leg "_aft'/></actuator>\n"

// The dimensions of PyBullet's Minitaur. It starts standing. A motor's range, pi / 8 to 9 pi / 8,
// is of its target angle. The toes' joint has a stiffness of 1 / h^2 and a damping of 1 / h, which
// undo a gap in one step. The text is longer than C99 promises to take, hence __extension__.
#define ENVS__MINITAUR_XML                                                                         \
    "<mujoco model='minitaur'>\n"                                                                  \
    "<option timestep='5e-3' integrator='Euler' gravity='0 0 -10'/>\n"                             \
    "<size nconmax='20' njmax='92' nstack='16000'/>\n"                                             \
    "<default>\n"                                                                                  \
    " <geom type='capsule' size='5e-3' contype='0' conaffinity='0'/>\n"                            \
    " <pair solref='1e-2 1'/>\n"                                                                   \
    " <equality solref='-40000 -200' solimp='99e-2 999e-3 1e-3'/>\n"                               \
    " <motor ctrllimited='false' ctrlrange='392699e-6 3534292e-6'/>\n"                             \
    "</default>\n"                                                                                 \
    "<worldbody><geom name='floor' type='plane' size='0 0 1'/>\n"                                  \
    "<body name='chassis' pos='0 0 169e-3'><freejoint name='root'/>\n"                             \
    "<inertial pos='0 0 0' mass='32e-1' diaginertia='182e-4 227e-4 390e-4'/>\n"                    \
    "<geom name='chassis' fromto='-19e-2 0 0 19e-2 0 0' size='35e-3'/>\n"                          \
    ENVS__LEG("fl", "21e-2", "", "-") ENVS__LEG("bl", "-21e-2", "", "-")                           \
    ENVS__LEG("fr", "21e-2", "-", "") ENVS__LEG("br", "-21e-2", "-", "")                           \
    "</body></worldbody>\n"                                                                        \
    ENVS__LEG_PARTS("fl", "-") ENVS__LEG_PARTS("bl", "-")                                          \
    ENVS__LEG_PARTS("fr", "") ENVS__LEG_PARTS("br", "")                                            \
    "</mujoco>\n"

__extension__ static const char envs__minitaur_xml[] = ENVS__MINITAUR_XML;

// The action is four swings and then four extensions. A leg swings when its motors turn against
// each other, and shortens when both turn up.
static const double envs__minitaur_mixing[8 * 8] = {
     0.5,    0,    0,    0, -0.5,    0,    0,    0,
    -0.5,    0,    0,    0, -0.5,    0,    0,    0,
       0,  0.5,    0,    0,    0, -0.5,    0,    0,
       0, -0.5,    0,    0,    0, -0.5,    0,    0,
       0,    0,  0.5,    0,    0,    0, -0.5,    0,
       0,    0, -0.5,    0,    0,    0, -0.5,    0,
       0,    0,    0,  0.5,    0,    0,    0, -0.5,
       0,    0,    0, -0.5,    0,    0,    0, -0.5,
};

// One reading of each of the eight motors.
#define ENVS__EACH_MOTOR(what)                                                                     \
    "fl_fore" what, "fl_aft" what, "bl_fore" what, "bl_aft" what,                                  \
    "fr_fore" what, "fr_aft" what, "br_fore" what, "br_aft" what
// clang-format on

// The ranges are those of Coholich, Table 1. Inertia is set, not scaled, so that it does not depend
// on the mass.
static const envs_param envs__minitaur_params[] = {
    {"mass", ENVS_MASS, NULL, 0.6, 1.6, ENVS_SCALE},
    {"voltage", ENVS_VOLTAGE, NULL, 10, 18, ENVS_SET},
    {"motor_damping", ENVS_BACK_EMF, NULL, 0, 0.02, ENVS_SET},
    {"friction", ENVS_FRICTION, NULL, 0.2, 1.25, ENVS_SET},
    {"strength", ENVS_GAIN, NULL, 0.5, 1.5, ENVS_SET},
    {"latency", ENVS_DELAY, NULL, 0, 0.08, ENVS_SET},
    {"inertia", ENVS_INERTIA, NULL, 0.25, 2, ENVS_SET},
};

// The Minitaur, apart from its parameters.
static envs_config envs__minitaur_config(void)
{
    // PyBullet's direct-drive motor, in the order of envs_motor's fields.
    static const envs_motor motor = {
        1, 0.02, 16, 0.186, 0.0954, 10, {0, 1, 1.9, 2.45, 3, 3.25, 3.5}, 5.7, 2.45, 1};
    static const char *const observed[] = {ENVS__EACH_MOTOR(""), ENVS__EACH_MOTOR(".speed"),
                                           ENVS__EACH_MOTOR(".control"), "root.attitude"};

    // An action sets the motors' target angles, a hundred times a second.
    envs_config config = envs_default_config();
    config.xml = envs__minitaur_xml;
    config.lean = 1;
    config.frame_skip = 2;
    config.motor = &motor;
    config.mixing = envs__minitaur_mixing;

    // The policy sees the motors' angles, speeds and torques, and the body's attitude.
    config.observe_joints = 0;
    config.observed_count = ENVS__COUNT(observed);
    memcpy(config.observed, observed, sizeof observed);

    // It is paid for its distance.
    config.forward_joint = "root";
    config.forward_weight = 0.01; // the seconds in a step, so that a return is in metres
    config.forfeits = 0;
    config.revision = 1; // as in PyBullet's, the quaternion keeps its sign

    // It has fallen once its body is under 13 cm, or tilted by 32 degrees.
    envs__add_bound(&config, "root[2]", 0.13, ENVS_UNBOUNDED);
    envs__add_bound(&config, "root.upright", 0.85, ENVS_UNBOUNDED);
    return config;
}

// The worlds that it is tested in. Table 1 prints the last number of the extended ranges as 1.525%,
// which widening by 30% shows to mean 2.525.
static const envs_param envs__minitaur_extended[] = {
    {"mass", ENVS_MASS, NULL, 0.45, 1.75, ENVS_SCALE},
    {"voltage", ENVS_VOLTAGE, NULL, 8.8, 19.2, ENVS_SET},
    {"motor_damping", ENVS_BACK_EMF, NULL, 0, 0.026, ENVS_SET},
    {"friction", ENVS_FRICTION, NULL, 0.1, 1.365, ENVS_SET},
    {"strength", ENVS_GAIN, NULL, 0.35, 1.65, ENVS_SET},
    {"latency", ENVS_DELAY, NULL, 0, 0.1, ENVS_SET},
    {"inertia", ENVS_INERTIA, NULL, 0.25, 2.525, ENVS_SET},
};
static const envs_param envs__minitaur_slope = {"slope", ENVS_SLOPE, NULL, 5, 15, ENVS_SET};
static const envs_setting envs__minitaur_weak = {ENVS_GAIN, "fr_fore", 0.25, ENVS_SET};
static const envs_world envs__minitaur_worlds[] = {
    {"training", NULL, NULL, NULL, 0},
    {"extended", "every range is about 30% wider", NULL, envs__minitaur_extended, 7},
    {"slope", "a slope of 5 to 15 degrees", NULL, &envs__minitaur_slope, 1},
    {"weak", "one front motor at 25%", &envs__minitaur_weak, NULL, 0},
    {NULL, NULL, NULL, NULL, 0},
};

/* ==== [descriptors] Each robot as data, and the calls that read it =========================== */

// Each robot's three lines are:
//     name, base_config, param_sets, default_latents
//     worlds, usual_world, return_name, return_decimals
//     gamma, lambda, learning_rate, entropy_weight, initial_log_std, envs, minibatch, epochs
// The last robot has no name. It ends the list, and stands for a model of your own.
// clang-format off
static const envs_robot_info envs__robots[] = {
    {"hopper", envs__hopper_config, {{envs__hopper_two, 2}, {envs__hopper_five, 5}}, 5,
     envs__joint_worlds, "damped", "return", 0,
     {0.995, 0.95, 3e-3, 0.005, -0.2, 32, 512, 3}},
    {"walker", envs__walker_config, {{envs__walker_two, 2}, {envs__walker_five, 5}}, 5,
     envs__joint_worlds, "damped", "return", 0,
     {0.993, 0.97, 2e-3, 0.001, -0.2, 64, 1024, 4}},
    {"cheetah", envs__cheetah_config, {{envs__cheetah_two, 2}, {envs__cheetah_five, 5}}, 5,
     envs__joint_worlds, "damped", "return", 0,
     {0.97, 0.9, 3e-3, 0.001, -0.2, 32, 512, 3}},
    {"minitaur", envs__minitaur_config, {{envs__minitaur_params, 7}, {NULL, 0}}, 7,
     envs__minitaur_worlds, "training", "metres", 2,
     {0.99, 0.95, 1e-3, 0, -1, 64, 1024, 6}},
    {NULL, envs_default_config, {{NULL, 0}, {NULL, 0}}, 0,
     envs__joint_worlds, "none", "return", 2,
     {0.99, 0.95, 3e-3, 0.005, -1, 32, 512, 3}},
};
// clang-format on

ENVS_API const envs_robot_info *envs_find_robot(const char *name)
{
    int index = ENVS__FIND_NAME(name, envs__robots, "", NULL);
    return index < 0 ? NULL : &envs__robots[index];
}

ENVS_API const char *envs_robot_name(int index)
{
    return index >= 0 && index < ENVS__COUNT(envs__robots) ? envs__robots[index].name : NULL;
}

ENVS_API const envs_robot_info *envs_own_robot(void)
{
    return &envs__robots[ENVS__COUNT(envs__robots) - 1];
}

// A robot's config with its set of that many parameters. If it has none such, param_count is -1.
static envs_config envs__robot_config(const char *name, int latents)
{
    const envs_robot_info *robot = envs_find_robot(name);
    envs_config config = robot->base_config();

    // Copy the set whose size is the one asked for.
    config.param_count = -1;
    for (int i = 0; i < ENVS__COUNT(robot->param_sets); i++)
        if (latents > 0 && latents == robot->param_sets[i].count) {
            memcpy(config.params, robot->param_sets[i].params,
                   (size_t)latents * sizeof(envs_param));
            config.param_count = latents;
        }
    return config;
}

ENVS_API envs_status envs_robot(const char *name, int latents, envs_config *out, envs_error *error)
{
    // Find the robot, and then its set of parameters.
    if (!out)
        return ENVS__REFUSE(error, "out is NULL");
    int index = ENVS__FIND_NAME(name, envs__robots, "environment", error);
    if (index < 0)
        return ENVS_ERROR_ARGUMENT;
    envs_config config = envs__robot_config(name, latents);
    if (config.param_count >= 0) {
        *out = config;
        return envs__succeed(error);
    }

    // Otherwise say which sets it has.
    const envs_param_set *sets = envs__robots[index].param_sets;
    if (sets[1].count == 0)
        return ENVS__REFUSE(error, "%s has %d latents, not %d", name, sets[0].count, latents);
    return ENVS__REFUSE(error, "%s has %d or %d latents, not %d", name, sets[0].count,
                        sets[1].count, latents);
}

ENVS_API const envs_world *envs_find_world(const envs_robot_info *robot, const char *name)
{
    // "none" is the simulator itself, whether or not the robot lists it.
    static const envs_world none = {"none", NULL, NULL, NULL, 0};
    int index = robot ? ENVS__FIND_NAME(name, robot->worlds, "", NULL) : -1;
    return index >= 0 ? &robot->worlds[index] : name && strcmp(name, "none") == 0 ? &none : NULL;
}

// Where a world's parameter goes: in place of the one that has its name, or else after the last.
static int envs__place_of_param(const envs_config *config, const char *name)
{
    int place = 0;
    while (place < config->param_count && place < ENVS_MAX_PARAMS &&
           !(config->params[place].name && strcmp(config->params[place].name, name) == 0))
        place++;
    return place;
}

ENVS_API envs_status envs_enter_world(envs_config *config, const envs_robot_info *robot,
                                      const char *name, envs_error *error)
{
    // Find the world, or list those that there are.
    if (!config || !robot)
        return ENVS__REFUSE(error, "%s is NULL", config ? "robot" : "config");
    const envs_world *world = envs_find_world(robot, name);
    if (!world) {
        ENVS__FIND_NAME(name, robot->worlds, "real world", error);
        return ENVS_ERROR_ARGUMENT;
    }

    // Add its setting. This works on a copy, so that an error changes nothing.
    envs_config real = *config;
    if (world->setting && (real.setting_count < 0 || real.setting_count >= ENVS_MAX_SETTINGS))
        return ENVS__REFUSE_FIELD(error, "setting_count",
                                  "is %d, which leaves no room within %d settings",
                                  real.setting_count, ENVS_MAX_SETTINGS);
    if (world->setting)
        real.settings[real.setting_count++] = *world->setting;

    // Put in its parameters.
    for (int i = 0; i < world->param_count; i++) {
        int place = envs__place_of_param(&real, world->params[i].name);
        if (real.param_count < 0 || place == ENVS_MAX_PARAMS)
            return ENVS__REFUSE_FIELD(error, "param_count",
                                      "is %d, which leaves no room within %d parameters",
                                      real.param_count, ENVS_MAX_PARAMS);
        real.params[place] = world->params[i];
        real.param_count += place == real.param_count;
    }
    *config = real;
    return envs__succeed(error);
}

/* ---- The short ways ---- */

ENVS_API envs_config envs_hopper(int latents)
{
    return envs__robot_config("hopper", latents);
}

ENVS_API envs_config envs_walker(int latents)
{
    return envs__robot_config("walker", latents);
}

ENVS_API envs_config envs_cheetah(int latents)
{
    return envs__robot_config("cheetah", latents);
}

ENVS_API envs_config envs_minitaur(void)
{
    return envs__robot_config("minitaur", ENVS__COUNT(envs__minitaur_params));
}

ENVS_API envs_status envs_apply_world(envs_config *config, const char *name, envs_error *error)
{
    return envs_enter_world(config, envs_own_robot(), name, error);
}

ENVS_API const char *envs_world_name(int index)
{
    return index >= 0 && index < ENVS__COUNT(envs__joint_worlds) ? envs__joint_worlds[index].name
                                                                 : NULL;
}

ENVS_API const char *envs_world_effect(const char *name)
{
    const envs_world *world = envs_find_world(envs_own_robot(), name);
    return world ? world->effect : NULL;
}

ENVS_API envs_status envs_minitaur_in(const char *world, envs_config *out, envs_error *error)
{
    if (!out)
        return ENVS__REFUSE(error, "out is NULL");
    if (ENVS__FIND_NAME(world, envs__minitaur_worlds, "world", error) < 0)
        return ENVS_ERROR_ARGUMENT;
    *out = envs_minitaur();
    return envs_enter_world(out, envs_find_robot("minitaur"), world, error);
}

ENVS_API envs_world envs_minitaur_world(int index)
{
    int last = ENVS__COUNT(envs__minitaur_worlds) - 1;
    return envs__minitaur_worlds[index >= 0 && index < last ? index : last];
}

#ifndef ENVS_NO_MUJOCO

/* ==== [checks] What makes a config valid ===================================================== */

// Each check names the field at fault, so that a mistake never reaches a simulation.

// Checks each plain number of a config against its range.
static envs_status envs__check_numbers(const envs_config *config, envs_error *error)
{
    // The whole numbers, each with its least and greatest value.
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
        {"term_count", config->term_count, 0, ENVS_MAX_TERMS},
        {"observed_count", config->observed_count, 0, ENVS_MAX_OBSERVED},
        {"range_count", config->range_count, 0, ENVS_MAX_RANGES},
        {"varied_count", config->varied_count, 0, ENVS_MAX_VARIED},
        {"start_count", config->start_count, 0, ENVS_MAX_STARTS},
        {"command_count", config->command_count, 0, ENVS_MAX_COMMANDS},
        {"let_count", config->let_count, 0, ENVS_MAX_LETS},
        {"measure_count", config->measure_count, 0, ENVS_MAX_MEASURES},
        {"history", config->history, 0, ENVS_MAX_HISTORY},
        {"revision", config->revision, 1, ENVS_REVISION},
        {"unobserved_positions", config->unobserved_positions, 0, most},
        {"keyframe", config->keyframe, -1, most},
        {"callbacks.obs_count", config->callbacks.obs_count, !!config->callbacks.observe,
         config->callbacks.observe ? 1000000 : 0},
    };

    // The real numbers, each with the sign that it may have.
    const struct {
        const char *name;
        double value;
        int least_sign; // -1 if it may be negative, 0 if it may be zero, and otherwise 1
    } reals[] = {
        {"reset_noise", config->reset_noise, 0},     {"max_speed", config->max_speed, 1},
        {"speed_clip", config->speed_clip, 1},       {"action_scale", config->action_scale, 1},
        {"alive_bonus", config->alive_bonus, -1},    {"control_cost", config->control_cost, 0},
        {"min_distance", config->min_distance, -1},  {"deadline", config->deadline, 0},
        {"max_timestep", config->max_timestep, 1},   {"forward_weight", config->forward_weight, -1},
        {"forward_limit", config->forward_limit, 1}, {"worst_reward", config->worst_reward, -1},
    };

    // This count is how a built-in robot marks a number of latents that it lacks.
    if (config->param_count == -1)
        return ENVS__REFUSE_FIELD(error, "param_count",
                                  "is -1: a built-in robot has 2 or 5 latents");

    // Refuse the first that is out of its range.
    for (int i = 0; i < ENVS__COUNT(integers); i++)
        if (integers[i].value < integers[i].lo || integers[i].value > integers[i].hi)
            return ENVS__REFUSE_FIELD(error, integers[i].name, "must be from %d to %d, not %d",
                                      integers[i].lo, integers[i].hi, integers[i].value);
    for (int i = 0; i < ENVS__COUNT(reals); i++) {
        if (!envs__is_finite(reals[i].value))
            return ENVS__REFUSE_FIELD(error, reals[i].name, "must be finite");
        if (reals[i].value < 0 && reals[i].least_sign >= 0)
            return ENVS__REFUSE_FIELD(error, reals[i].name, "must not be negative");
        if (reals[i].value == 0 && reals[i].least_sign > 0)
            return ENVS__REFUSE_FIELD(error, reals[i].name,
                                      "must be positive; ENVS_UNBOUNDED turns it off");
    }
    return ENVS_OK;
}

// Checks the numbers of a DC motor.
static envs_status envs__check_motor(const envs_motor *motor, envs_error *error)
{
    // The struct holds only doubles, so it can be checked as an array.
    double numbers[sizeof *motor / sizeof(double)];
    memcpy(numbers, motor, sizeof numbers);
    for (int i = 0; i < ENVS__COUNT(numbers); i++)
        if (!envs__is_finite(numbers[i]) || numbers[i] < 0)
            return ENVS__REFUSE_PART(error, "motor", -1,
                                     "motor: ", "its numbers must be finite and not negative");

    // The motor's equations divide by these two.
    if (motor->resistance == 0 || motor->amps == 0)
        return ENVS__REFUSE_PART(error, "motor", -1,
                                 "motor: ", "its resistance and amps must be positive");
    return ENVS_OK;
}

// Whether a kind of quantity can be negative.
static int envs__is_signed(envs_kind kind)
{
    return kind == ENVS_SLOPE || kind == ENVS_COM || kind == ENVS_ENCODER_OFFSET;
}

// What is wrong with a parameter, or NULL.
static const char *envs__param_fault(const envs_param *param)
{
    // What holds for every kind.
    if ((unsigned)param->kind >= ENVS_KINDS)
        return "its kind is not an envs_kind";
    if ((unsigned)param->mode > ENVS_ADD)
        return "its mode is not an envs_mode";
    if (!envs__is_finite(param->lo) || !envs__is_finite(param->hi))
        return "its values must be finite";
    int is_shift = param->kind == ENVS_COM || param->kind == ENVS_ENCODER_OFFSET;
    if (param->lo < 0 && param->mode != ENVS_ADD && !envs__is_signed(param->kind))
        return "its values must not be negative";
    if (param->lo > param->hi)
        return "lo is above hi";

    // What holds for one kind alone.
    if (param->kind == ENVS_MASS && !param->target && param->mode != ENVS_SCALE)
        return "a mass needs a body as its target";
    if (param->kind == ENVS_SLOPE && (param->target || param->lo < -90 || param->hi > 90))
        return "a slope has no target, and is from -90 to 90 degrees";
    if (param->kind == ENVS_RESTITUTION && param->mode != ENVS_SET)
        return "a restitution's mode must be ENVS_SET";
    if (param->kind == ENVS_RESTITUTION && param->hi > (double)ENVS_MAX_RESTITUTION)
        return "a restitution must be at most 0.9";
    if (param->mode == ENVS_SCALE && (is_shift || param->kind >= ENVS_LAG))
        return "the model has no value of this kind to scale";
    if (param->kind == ENVS_TOP_SPEED && param->lo == 0)
        return "a top speed must be positive";
    return NULL;
}

// How many effects a config's worlds add to its parameters.
static int envs__effect_count(const envs_config *config)
{
    return config->worlds.count > 0 ? config->worlds.width - config->param_count : 0;
}

// A config's "changes" are its parameters, its settings, those effects, and then its varied physics.
static int envs__listed_changes(const envs_config *config)
{
    return config->param_count + config->setting_count + envs__effect_count(config) +
           config->varied_count;
}

// One column of a config's worlds, as a parameter whose range is that of its values.
static envs_param envs__column_of_worlds(const envs_config *config, int column)
{
    const envs_worlds *worlds = &config->worlds;
    envs_param param = (column < config->param_count ? config->params : worlds->params)[column];
    param.lo = param.hi = worlds->values[column];
    for (int w = 1; w < worlds->count; w++) {
        param.lo = fmin(param.lo, worlds->values[(size_t)w * worlds->width + column]);
        param.hi = fmax(param.hi, worlds->values[(size_t)w * worlds->width + column]);
    }
    return param;
}

// One of them by its index, with a setting as a parameter whose range is one point.
static envs_param envs__change_at(const envs_config *config, int index)
{
    if (index < config->param_count)
        return config->worlds.count ? envs__column_of_worlds(config, index) : config->params[index];
    int effect = index - config->param_count - config->setting_count;
    if (effect >= envs__effect_count(config))
        return config->varied[effect - envs__effect_count(config)];
    if (effect >= 0)
        return envs__column_of_worlds(config, config->param_count + effect);
    envs_setting fixed = config->settings[index - config->param_count];
    envs_param param = {NULL, fixed.kind, fixed.target, fixed.value, fixed.value, fixed.mode};
    return param;
}

// Where one of those changes is in the config, and the words that open an error about it.
typedef struct {
    const char *field;
    int index;
    char heading[96];
} envs__change_place;

static envs__change_place envs__place_of_change(const envs_config *config, int index)
{
    // A parameter is told by its name, and the others by their index.
    const char *const fields[] = {"params", "settings", "worlds", "varied"};
    const int counts[] = {config->param_count, config->setting_count, envs__effect_count(config)};
    envs__change_place place = {NULL, index, ""};
    int list = 0;
    for (; list < ENVS__COUNT(counts) && place.index >= counts[list]; list++)
        place.index -= counts[list];
    place.field = fields[list];
    if (list == 0)
        snprintf(place.heading, sizeof place.heading,
                 "parameter \"%.64s\": ", config->params[index].name);
    else
        snprintf(place.heading, sizeof place.heading, "%s[%d]: ", place.field, place.index);
    return place;
}

// Reports what is wrong with one of them.
static envs_status envs__refuse_change(const envs_config *config, int index, const char *fault,
                                       envs_error *error)
{
    envs__change_place place = envs__place_of_change(config, index);
    return ENVS__REFUSE_PART(error, place.field, place.index, place.heading, "%s", fault);
}

// Checks the shape of a config's worlds, and that their values are numbers.
static envs_status envs__check_worlds(const envs_config *config, envs_error *error)
{
    const envs_worlds *worlds = &config->worlds;
    int effects = envs__effect_count(config);
    if (worlds->count < 0 || effects < 0 || effects > ENVS_MAX_EFFECTS)
        return ENVS__REFUSE_FIELD(error, "worlds", "need each parameter, and at most %d effects",
                                  ENVS_MAX_EFFECTS);
    if (worlds->count > 0 && worlds->width > 0 && (!worlds->params || !worlds->values))
        return ENVS__REFUSE_FIELD(error, "worlds", "need their params and their values");
    for (size_t i = 0; i < (size_t)worlds->count * (size_t)worlds->width; i++)
        if (!envs__is_finite(worlds->values[i]))
            return ENVS__REFUSE_FIELD(error, "worlds", "must have finite values");

    // An effect that set a value would override the task's own changes.
    for (int i = config->param_count; i < config->param_count + effects; i++)
        if (worlds->params[i].mode == ENVS_SET)
            return ENVS__REFUSE_FIELD(error, "worlds", "may only have effects that scale or add");
    return ENVS_OK;
}

// Checks the changes, short of finding their targets.
static envs_status envs__check_changes(const envs_config *config, envs_error *error)
{
    // Each parameter needs a name of its own.
    for (int i = 0; i < config->param_count; i++) {
        const char *name = config->params[i].name;
        if (!name || !name[0])
            return ENVS__REFUSE_PART(error, "params", i, NULL, "has no name");
        for (int j = 0; j < i; j++)
            if (strcmp(name, config->params[j].name) == 0)
                return envs__refuse_change(config, i, "its name is used twice", error);
    }

    // Each change needs a kind, a mode and values that go together.
    for (int i = 0; i < envs__listed_changes(config); i++) {
        envs_param change = envs__change_at(config, i);
        const char *fault = envs__param_fault(&change);
        if (fault)
            return envs__refuse_change(config, i, fault, error);
    }
    return ENVS_OK;
}

// Whether two numbers are finite, and in order.
static int envs__is_range(double lo, double hi)
{
    return envs__is_finite(lo) && envs__is_finite(hi) && envs__is_finite(hi - lo) && lo <= hi;
}

// What is wrong with a command's numbers, or NULL.
static const char *envs__command_fault(const envs_command *command)
{
    if (command->count < 1 || command->count > ENVS_MAX_COMMAND_SIZE)
        return "must have from 1 to 16 numbers";
    for (int i = 0; i < command->count; i++)
        if (!envs__is_range(command->lo[i], command->hi[i]))
            return "needs finite numbers, with no lo above its hi";
    if (!envs__is_finite(command->seconds) || command->seconds <= 0)
        return "needs positive seconds; with ENVS_UNBOUNDED it is drawn only at a reset";
    if (!envs__is_range(0, command->zero_share) || command->zero_share > 1)
        return "needs a zero_share from 0 to 1";
    return NULL;
}

// Checks the numbers of the commands and the starts.
static envs_status envs__check_draws(const envs_config *config, envs_error *error)
{
    for (int i = 0; i < config->command_count; i++) {
        const char *fault = envs__command_fault(&config->commands[i]);
        if (fault)
            return ENVS__REFUSE_PART(error, "commands", i, NULL, "%s", fault);
    }
    for (int i = 0; i < config->start_count; i++) {
        envs_start start = config->starts[i];
        if (!envs__is_range(start.lo, start.hi) || (unsigned)start.mode > ENVS_ADD)
            return ENVS__REFUSE_PART(error, "starts", i, NULL,
                                     "needs an envs_mode, and finite numbers with lo not above hi");
    }
    return ENVS_OK;
}

// Everything that can be checked without the compiled model.
static envs_status envs__check_config(const envs_config *config, envs_error *error)
{
    // There must be exactly one model.
    if (config->xml && config->path)
        return ENVS__REFUSE(error, "give xml or path, not both");
    if (!config->path && (!config->xml || !config->xml[0]))
        return ENVS__REFUSE_FIELD(error, "xml", "must hold a model, or path must name one");

    // The counts come first, since the later checks loop over them.
    if (envs__check_numbers(config, error) || envs__check_worlds(config, error) ||
        envs__check_changes(config, error) || envs__check_draws(config, error) ||
        (config->motor && envs__check_motor(config->motor, error)))
        return ENVS_ERROR_ARGUMENT;
    if (config->callbacks.close && !config->callbacks.open)
        return ENVS__REFUSE_FIELD(error, "callbacks.close", "needs a callbacks.open");

    // The rules of reward and ending.
    if (config->min_distance != 0 && !config->forward_joint)
        return ENVS__REFUSE_FIELD(error, "min_distance", "needs a forward_joint");
    for (int i = 0; i < config->bound_count; i++) {
        envs_bound bound = config->bounds[i];
        if (!envs__is_finite(bound.lo) || !envs__is_finite(bound.hi) || bound.lo >= bound.hi ||
            !envs__is_finite(bound.bonus))
            return ENVS__REFUSE_PART(error, "bounds", i, NULL,
                                     "needs finite numbers, with lo below hi");
    }
    for (int i = 0; i < config->term_count; i++)
        if (!envs__is_finite(config->terms[i].linear) || !envs__is_finite(config->terms[i].square))
            return ENVS__REFUSE_PART(error, "terms", i, NULL, "needs finite weights");

    // The controls' ranges.
    for (const envs_range *r = config->ranges; r < config->ranges + config->range_count; r++)
        if (!envs__is_finite(r->lo) || !envs__is_finite(r->hi) || r->lo >= r->hi)
            return ENVS__REFUSE_PART(error, "ranges", (int)(r - config->ranges),
                                     "ranges: ", "\"%.64s\" needs finite numbers, with lo below hi",
                                     r->control ? r->control : "");
    return ENVS_OK;
}

// What can be checked only once the model is compiled.
static envs_status envs__check_model(envs_task *task, envs_error *error)
{
    const envs_config *config = &task->config;
    const mjModel *model = task->nominal;
    const char *field = config->xml ? "xml" : "path", *heading = config->xml ? "xml: " : "";

    // The model must be able to move.
    if (model->nv == 0)
        return ENVS__REFUSE_PART(error, field, -1, heading, "the model has no joint");
    if (!envs__is_finite(model->opt.timestep) || model->opt.timestep <= 0)
        return ENVS__REFUSE_PART(error, field, -1, heading,
                                 "the model's timestep must be positive");

    // The config must not ask for more than the model has.
    if (config->unobserved_positions > model->nq)
        return ENVS__REFUSE_FIELD(error, "unobserved_positions", "is %d, but the model has only %d",
                                  config->unobserved_positions, (int)model->nq);
    if (config->keyframe >= model->nkey)
        return ENVS__REFUSE_FIELD(error, "keyframe", "is %d, but the model has %d",
                                  config->keyframe, (int)model->nkey);
    return ENVS_OK;
}

/* ==== [versions] What differs between versions of MuJoCo ===================================== */

// These functions give one answer on every version, so that most of the header need not ask.

// Whether MuJoCo is at least this version. They were numbered 222 to 340, and then from 3005000.
#define ENVS__SINCE(major, minor, patch)                                                           \
    (mjVERSION_HEADER >= (mjVERSION_HEADER < 1000 ? 100 * (major) + 10 * (minor) + (patch)         \
                                                  : 1000000 * (major) + 1000 * (minor) + (patch)))

// What a step can do without is known from MuJoCo's source, and not from its manual. So [trim] is
// only for the versions whose source it has been checked against.
#define ENVS__CAN_TRIM (ENVS__SINCE(3, 12, 0) && !ENVS__SINCE(3, 13, 0))

// An actuator's first control, its number of controls, and its first force output. Before 3.11 it
// had one of each, so all three were numbered alike.
typedef struct {
    int control, controls, output;
} envs__actuator_slots;

// Where an actuator's controls and output are in the model's arrays.
static envs__actuator_slots envs__slots_of(const mjModel *model, int actuator)
{
    envs__actuator_slots slots = {actuator, 1, actuator};
#if ENVS__SINCE(3, 11, 0)
    slots.control = model->actuator_ctrladr[actuator];
    slots.controls = model->actuator_ctrlnum[actuator];
    slots.output = model->actuator_outadr[actuator];
#endif
    (void)model;
    return slots;
}

// The number of actuators, which since 3.11 may be less than that of the controls.
static int envs__actuator_count(const mjModel *model)
{
#if ENVS__SINCE(3, 11, 0)
    return (int)model->nactuator;
#else
    return (int)model->nu;
#endif
}

// What can be touched: the geoms and then, since 3.0, the flexes.
static int envs__surface_count(const mjModel *model)
{
#if ENVS__SINCE(3, 0, 0)
    return (int)(model->ngeom + model->nflex);
#else
    return model->ngeom;
#endif
}

// The actuator that a control belongs to.
static int envs__actuator_of(const mjModel *model, int control)
{
    // Controls are in their actuators' order, so it is the first that ends past this one.
    for (int actuator = 0;; actuator++) {
        envs__actuator_slots slots = envs__slots_of(model, actuator);
        if (control < slots.control + slots.controls)
            return actuator;
    }
}

// What a control is to its actuator: "pos", "vel", "ff", "voltage", "rx", "qw" and so on; or "".
static const char *envs__control_input_name(const mjModel *model, int control)
{
    const char *name = NULL;
#if ENVS__SINCE(3, 11, 0)
    int actuator = envs__actuator_of(model, control);
    name = mj_actuatorInputName(model, actuator, control - model->actuator_ctrladr[actuator]);
#endif
    (void)model, (void)control;
    return name ? name : "";
}

// Whether an actuator is an <orientation> servo, which turns a ball joint or a site about all axes.
static int envs__is_orientation_servo(const mjModel *model, int actuator)
{
#if ENVS__SINCE(3, 11, 0)
    return model->actuator_trntype[actuator] == mjTRN_SO3;
#else
    (void)model, (void)actuator;
    return 0;
#endif
}

// The instance of a plugin that works out an actuator's force, or -1.
static int envs__plugin_of(const mjModel *model, int actuator)
{
#if ENVS__SINCE(3, 0, 0)
    return model->actuator_plugin[actuator];
#else
    (void)model, (void)actuator;
    return -1;
#endif
}

// Whether that is MuJoCo's own PID plugin, a position servo.
static int envs__is_pid_plugin(const mjModel *model, int actuator)
{
    int instance = envs__plugin_of(model, actuator);
#if ENVS__SINCE(3, 0, 0)
    if (instance >= 0)
        return strcmp(mjp_getPluginAtSlot(model->plugin[instance])->name, "mujoco.pid") == 0;
#endif
    (void)instance;
    return 0;
}

// The limits on all the actuators' force at a joint or a tendon, or NULL if none are stated.
static mjtNum *envs__force_limit(const mjModel *model, mjtObj type, int id)
{
#if ENVS__SINCE(2, 3, 7)
    // A range with no width means no limit. Older versions have none at all.
    if (type == mjOBJ_JOINT && model->jnt_actfrcrange[2 * id] < model->jnt_actfrcrange[2 * id + 1])
        return model->jnt_actfrcrange + 2 * id;
#endif
#if ENVS__SINCE(3, 3, 1)
    if (type == mjOBJ_TENDON &&
        model->tendon_actfrcrange[2 * id] < model->tendon_actfrcrange[2 * id + 1])
        return model->tendon_actfrcrange + 2 * id;
#endif
    (void)model, (void)type, (void)id;
    return NULL;
}

// The number by which MuJoCo sorts pairs of bodies. The first has the lower index.
static int envs__body_pair_key(int one, int other)
{
    unsigned base = ENVS__SINCE(3, 0, 0) ? 0 : 1;
    return (int)((((unsigned)one + base) << 16) + (unsigned)other + base);
}

// Two geoms' margins or gaps, as their contact has them.
static double envs__mix_distances(double one, double other)
{
    return ENVS__SINCE(3, 5, 0) ? one + other : fmax(one, other);
}

/* ==== [names] The names of things in a model ================================================= */

// A label is the name that is shown for a thing. Every label that is shown can also be looked up.

#define ENVS__NAME 128  // bytes of a name that are compared or shown
#define ENVS__NEAREST 6 // names that are offered

// Where a name is looked for: in one type of object and then, unless it is mjOBJ_UNKNOWN, another.
typedef struct {
    mjtObj first, second;
} envs__name_scope;

// How many things of a type the model has. Types that cannot be named here have none.
static int envs__object_count(const mjModel *model, mjtObj type)
{
    switch (type) {
    case mjOBJ_BODY: return (int)model->nbody;
    case mjOBJ_JOINT: return (int)model->njnt;
    case mjOBJ_GEOM: return (int)model->ngeom;
    case mjOBJ_SITE: return (int)model->nsite;
    case mjOBJ_TENDON: return (int)model->ntendon;
    case mjOBJ_ACTUATOR: return envs__actuator_count(model);
    case mjOBJ_SENSOR: return (int)model->nsensor;
    case mjOBJ_KEY: return (int)model->nkey;
    default: return 0;
    }
}

// The index of the joint or the tendon that an actuator is fixed to, or -1.
static int envs__driven_id(const mjModel *model, int actuator, mjtObj type)
{
    // An orientation servo is on a joint unless it has a second site to turn against.
    int drive = model->actuator_trntype[actuator];
    int on_joint = drive == mjTRN_JOINT || drive == mjTRN_JOINTINPARENT ||
                   (envs__is_orientation_servo(model, actuator) &&
                    model->actuator_trnid[2 * actuator + 1] < 0);
    int on_type = type == mjOBJ_JOINT ? on_joint : drive == mjTRN_TENDON;
    return on_type ? model->actuator_trnid[2 * actuator] : -1;
}

// Whether an actuator is fixed to a joint or a tendon.
static int envs__is_driven(const mjModel *model, mjtObj type, int id)
{
    for (int actuator = 0; actuator < envs__actuator_count(model); actuator++)
        if (envs__driven_id(model, actuator, type) == id)
            return 1;
    return 0;
}

// The name that the model's file gives to a thing, or NULL.
static const char *envs__given_name(const mjModel *model, mjtObj type, int id)
{
    const char *name = id < 0 ? NULL : mj_id2name(model, type, id);
    return name && name[0] ? name : NULL;
}

// A label that says nothing but "TYPE#INDEX", or the name if there is one.
static envs_label envs__plain_label(const char *name, const char *type, int id)
{
    envs_label label = {"", 0, 0, -1, 0, {0, 0, 0, 0}, 0, 0, NULL};
    if (name)
        snprintf(label.name, sizeof label.name, "%.100s", name);
    else
        snprintf(label.name, sizeof label.name, "%s#%d", type, id);
    return label;
}

// What an unnamed actuator would be called after its joint or tendon. Empty for any other.
static envs_label envs__borrowed_label(const mjModel *model, int actuator)
{
    mjtObj type = model->actuator_trntype[actuator] == mjTRN_TENDON ? mjOBJ_TENDON : mjOBJ_JOINT;
    int id = envs__driven_id(model, actuator, type);
    int borrows = id >= 0 && !envs__given_name(model, mjOBJ_ACTUATOR, actuator);
    return envs__plain_label(borrows ? envs__given_name(model, type, id) : "", mju_type2Str(type),
                             id);
}

// The name to show for a thing: its own, or one borrowed from its joint, or "TYPE#INDEX".
static envs_label envs__label(const mjModel *model, mjtObj type, int id)
{
    // An actuator borrows a name only if no other has it, or would borrow it too.
    if (type == mjOBJ_ACTUATOR) {
        envs_label borrowed = envs__borrowed_label(model, id);
        int unique = borrowed.name[0] && mj_name2id(model, type, borrowed.name) < 0;
        for (int i = 0; unique && i < envs__actuator_count(model); i++)
            unique = i == id || strcmp(envs__borrowed_label(model, i).name, borrowed.name) != 0;
        if (unique)
            return borrowed;
    }
    return envs__plain_label(envs__given_name(model, type, id), mju_type2Str(type), id);
}

// A label with more text at its end, as far as there is room.
static envs_label envs__append(envs_label label, const char *ending)
{
    size_t used = strlen(label.name);
    snprintf(label.name + used, sizeof label.name - used, "%s", ending);
    return label;
}

// A control goes by its actuator's label, with ".INPUT" added if that has several.
static envs_label envs__control_label(const mjModel *model, int control)
{
    int actuator = envs__actuator_of(model, control);
    envs_label label = envs__label(model, mjOBJ_ACTUATOR, actuator);
    if (envs__slots_of(model, actuator).controls > 1)
        label = envs__append(envs__append(label, "."), envs__control_input_name(model, control));
    label.actuator = actuator;
    return label;
}

// The control that has this label, or is "control#INDEX". Otherwise -1.
static int envs__look_up_control(const mjModel *model, const char *name)
{
    for (int i = 0; i < model->nu; i++)
        if (strcmp(name, envs__control_label(model, i).name) == 0 ||
            strcmp(name, envs__plain_label(NULL, "control", i).name) == 0)
            return i;
    return -1;
}

// The object that has this name, or this label, or is "TYPE#INDEX". Otherwise -1.
static int envs__look_up(const mjModel *model, mjtObj type, const char *name)
{
    // Try MuJoCo's own table first, and then the names that this header makes up or cuts short.
    int count = name[0] ? envs__object_count(model, type) : 0;
    int found = count > 0 ? mj_name2id(model, type, name) : -1;
    int may_be_made_up = type == mjOBJ_ACTUATOR || strchr(name, '#') || strlen(name) == 100;
    for (int id = 0; found < 0 && may_be_made_up && id < count; id++)
        if (strcmp(name, envs__label(model, type, id).name) == 0 ||
            strcmp(name, envs__plain_label(NULL, mju_type2Str(type), id).name) == 0)
            found = id;

    // An actuator also answers to any of its controls.
    int control = found < 0 && type == mjOBJ_ACTUATOR ? envs__look_up_control(model, name) : -1;
    return control < 0 ? found : envs__actuator_of(model, control);
}

/* ==== [suggestions] Finding a name, or what a wrong one may have meant ======================= */

// A search that fails words its reason in `fault`, and its caller adds which field was being read.
#define ENVS__EXPLAIN(fault, ...) snprintf(fault, ENVS__MESSAGE_SIZE, __VA_ARGS__)

// How many letters must be added, dropped or swapped to turn one name into another, in either case
// (Levenshtein's distance).
static int envs__edit_distance(const char *a, const char *b)
{
    // row[j] is the distance from the letters of `a` so far to the first j letters of `b`.
    int row[ENVS__NAME + 1], length = (int)mjMIN(strlen(b), ENVS__NAME);
    for (int j = 0; j <= length; j++)
        row[j] = j;

    // Take in one more letter of `a`. Setting bit 32 makes a letter lower case.
    for (int i = 0; a[i] && i < ENVS__NAME; i++) {
        int diagonal = row[0]++;
        for (int j = 0; j < length; j++) {
            int swap = diagonal + ((a[i] | 32) != (b[j] | 32));
            diagonal = row[j + 1];
            row[j + 1] = mjMIN(swap, mjMIN(diagonal, row[j]) + 1);
        }
    }

    // A name that holds the other counts as one slip at most.
    return strstr(a, b) || strstr(b, a) ? mjMIN(row[length], 1) : row[length];
}

// The names that may be offered: the labels of some types of object, and then some other words.
typedef struct {
    mjtObj types[3]; // or mjOBJ_UNKNOWN
    const char *const *words;
    int word_count;
} envs__choices;

// One of them by its index; or past the last, an empty one.
static envs_label envs__choice(const mjModel *model, const envs__choices *choices, int index)
{
    for (int t = 0; t < 3; index -= envs__object_count(model, choices->types[t++]))
        if (index < envs__object_count(model, choices->types[t]))
            return envs__label(model, choices->types[t], index);
    return envs__plain_label(
        choices->words && index < choices->word_count ? choices->words[index] : "", NULL, 0);
}

// Adds the nearest names to a message, nearest first.
static void envs__suggest(const mjModel *model, const envs__choices *choices, const char *wrong,
                          char *fault)
{
    envs_label offered[ENVS__NEAREST];
    int total = choices->word_count;
    for (int t = 0; t < 3; t++)
        total += envs__object_count(model, choices->types[t]);
    for (int count = 0, nearest = 0; count < ENVS__NEAREST; count++) {
        // Find the nearest that has not been offered yet.
        const int none = 2 * ENVS__NAME;
        int least = none;
        for (int i = 0; i < total; i++) {
            envs_label label = envs__choice(model, choices, i);
            int distance = envs__edit_distance(wrong, label.name);
            for (int j = 0; j < count; j++)
                distance = strcmp(label.name, offered[j].name) == 0 ? none : distance;
            if (distance < least)
                least = distance, offered[count] = label;
        }

        // Stop when the names run out, or when there was a close match and this one is far.
        nearest = count == 0 ? least : nearest;
        if (least == none || (nearest <= 2 && least > 3))
            break;

        // Add it to the message.
        size_t used = strlen(fault);
        snprintf(fault + used, ENVS__MESSAGE_SIZE - used, "%s%.40s",
                 count ? ", " : "; nearest: ", offered[count].name);
    }
}

// The object's index, with its type in *type. Or -1, with the reason in `fault`.
static int envs__find(const mjModel *model, envs__name_scope scope, const char *name, mjtObj *type,
                      char fault[ENVS__MESSAGE_SIZE])
{
    // Look among the first type, and then the second.
    int id = envs__look_up(model, *type = scope.first, name);
    if (id < 0)
        id = envs__look_up(model, *type = scope.second, name);
    if (id >= 0)
        return id;

    // Say what was looked for, and offer the nearest names.
    int has_second = envs__object_count(model, scope.second) > 0;
    ENVS__EXPLAIN(fault, "the model has no %s%s%s \"%.64s\"", mju_type2Str(scope.first),
                  has_second ? " or " : "", has_second ? mju_type2Str(scope.second) : "", name);
    envs__choices choices = {{scope.first, scope.second, mjOBJ_UNKNOWN}, NULL, 0};
    envs__suggest(model, &choices, name, fault);
    return -1;
}

// The controls that a name stands for: one by its label or "control#INDEX", or all of an
// actuator's. If there are none, `fault` says why.
static envs__actuator_slots envs__find_controls(const mjModel *model, const char *name,
                                                char fault[ENVS__MESSAGE_SIZE])
{
    // The name may be of a single control.
    int control = envs__look_up_control(model, name);
    envs__actuator_slots found = {mjMAX(control, 0), control >= 0, 0};
    if (control >= 0)
        return found;

    // Otherwise it must be of an actuator that has some.
    envs__name_scope scope = {mjOBJ_ACTUATOR, mjOBJ_UNKNOWN};
    mjtObj type;
    int actuator = envs__find(model, scope, name, &type, fault);
    if (actuator >= 0 && (found = envs__slots_of(model, actuator)).controls == 0)
        ENVS__EXPLAIN(fault, "actuator \"%.64s\" has no control", name);
    return found;
}

/* ==== [readings] Numbers that are read from the simulation =================================== */

// Observations, rewards and bounds are all made of readings; the manual lists their names. A name
// is parsed once, when the task is made, so that a step only copies numbers.

// How a name ends, for each envs_source that is of the model. Then the names of the next three.
static const char *const envs__suffixes[] = {
    "",     ".position", ".speed",   ".attitude", ".upright",  ".control", ".force",      ".pos",
    ".vel", ".spin",     ".gravity", ".touching", ".air_time", "action",   "last_action", "time"};

// Whether a source is of a part: a body, a site or a geom.
static int envs__is_of_a_part(envs_source source)
{
    return source >= ENVS_POS && source <= ENVS_AIR_TIME;
}

// Whether a source is of the model, so that a robot would need a sensor for it.
static int envs__is_measured(envs_source source)
{
    return source < ENVS_ACTION;
}

// The type of object that a source of readings belongs to, if it is always the same.
static mjtObj envs__source_type(envs_source source)
{
    return source == ENVS_SENSOR    ? mjOBJ_SENSOR
           : source == ENVS_CONTROL ? mjOBJ_ACTUATOR
           : source <= ENVS_FORCE   ? mjOBJ_JOINT
                                    : mjOBJ_UNKNOWN;
}

// A part that is read.
struct envs__part {
    int index; // among all the parts
    mjtObj type;
    int id, body;
    unsigned sources; // a bit for each envs_source that is read of it
    int is_observed;
};

// A part's readings, in the order of envs_source.
struct envs__part_state {
    double vectors[4][3], touching, air_time;
};

// The part that has an index. The bodies come first, then the sites, and then the geoms.
static envs__part envs__part_at(const mjModel *model, int index)
{
    int site = index - (int)model->nbody, geom = site - (int)model->nsite;
    envs__part part = {index, mjOBJ_BODY, index, index, 0, 0};
    if (geom >= 0)
        part.type = mjOBJ_GEOM, part.id = geom, part.body = model->geom_bodyid[geom];
    else if (site >= 0)
        part.type = mjOBJ_SITE, part.id = site, part.body = model->site_bodyid[site];
    return part;
}

// The index of the part that has a name, or -1. A body comes first. A site comes before a geom,
// except for contacts, which a site has only through its body.
static int envs__look_up_part(const mjModel *model, const char *name, envs_source source)
{
    int body = envs__look_up(model, mjOBJ_BODY, name),
        site = envs__look_up(model, mjOBJ_SITE, name);
    int geom = envs__look_up(model, mjOBJ_GEOM, name);
    if (body >= 0)
        return body;
    if (geom >= 0 && (site < 0 || source >= ENVS_TOUCHING))
        return (int)(model->nbody + model->nsite) + geom;
    return site < 0 ? -1 : (int)model->nbody + site;
}

// A reading of all the numbers that a source gives for one thing. A command's count is not known
// here, and is left at 1.
static envs_reading envs__whole_reading(const mjModel *model, envs_source source, int id)
{
    // A free joint has three numbers for its place, and like a ball joint a quaternion for its
    // turn. That turn's speed is three numbers.
    int type = envs__source_type(source) == mjOBJ_JOINT ? model->jnt_type[id] : (int)mjJNT_HINGE;
    int turns = type == mjJNT_FREE || type == mjJNT_BALL, shifts = type == mjJNT_FREE ? 3 : 0;
    envs_reading reading = {source, id, 0, 1};
    switch (source) {
    case ENVS_SENSOR: reading.count = model->sensor_dim[id]; break;
    case ENVS_POSITION: reading.count = turns ? shifts + 4 : 1; break;
    case ENVS_FORCE:
    case ENVS_SPEED: reading.count = turns ? shifts + 3 : 1; break;
    case ENVS_ATTITUDE: reading.count = turns ? 4 : 0; break;
    case ENVS_UPRIGHT: reading.count = turns; break;
    case ENVS_CONTROL: reading.count = envs__slots_of(model, id).controls; break;
    case ENVS_ACTION:
    case ENVS_LAST_ACTION: reading.count = (int)model->nu; break;
    default: reading.count = source <= ENVS_GRAVITY ? 3 : 1; break;
    }
    return reading;
}

// Cuts "[12]" off the end of a name, and returns the 12; or -1 if there is no such thing.
static int envs__cut_index(char *name)
{
    // It must be 1 to 9 digits in brackets, with nothing after them.
    char *open = strrchr(name, '[');
    size_t digits = open ? strspn(open + 1, "0123456789") : 0;
    if (digits == 0 || digits > 9 || strcmp(open + 1 + digits, "]") != 0)
        return -1;
    *open = '\0';
    return (int)strtol(open + 1, NULL, 10);
}

// Cuts ".speed" or the like off a name, and returns its source. A bare name gives ENVS_SENSOR.
static envs_source envs__cut_suffix(char *name)
{
    char *dot = strrchr(name, '.');
    for (int source = ENVS_POSITION; dot && source <= ENVS_AIR_TIME; source++)
        if (strcmp(dot, envs__suffixes[source]) == 0) {
            *dot = '\0';
            return (envs_source)source;
        }
    return ENVS_SENSOR;
}

// Whether a name, just as it is, is that of a sensor or a joint.
static int envs__names_a_reading(const mjModel *model, const char *name)
{
    return envs__look_up(model, mjOBJ_SENSOR, name) >= 0 ||
           envs__look_up(model, mjOBJ_JOINT, name) >= 0;
}

// Understands NAME[.SUFFIX], or returns 0. The count is 0 if the thing has no such numbers.
static int envs__look_up_reading(const mjModel *model, const char *text, envs_reading *out)
{
    // Cut off the suffix, unless the model has a name that looks just so.
    char name[2 * ENVS__NAME];
    snprintf(name, sizeof name, "%s", text);
    envs_source source = envs__names_a_reading(model, name) ? ENVS_SENSOR : envs__cut_suffix(name);

    // Find the object. A bare name is a sensor's, or else stands for a joint's position.
    int id = envs__is_of_a_part(source) ? envs__look_up_part(model, name, source)
                                        : envs__look_up(model, envs__source_type(source), name);
    if (id < 0 && source == ENVS_SENSOR)
        source = ENVS_POSITION, id = envs__look_up(model, mjOBJ_JOINT, name);
    if (id < 0)
        return 0;
    *out = envs__whole_reading(model, source, id);

    // The name may be of one control, and not of its whole actuator.
    int control = source == ENVS_CONTROL ? envs__look_up_control(model, name) : -1;
    if (control >= 0) {
        out->first = control - envs__slots_of(model, id).control;
        out->count = 1;
    }
    return 1;
}

// Understands NAME[.SUFFIX][[INDEX]], or returns 0.
static int envs__parse_reading(const mjModel *model, const char *text, envs_reading *out)
{
    // Cut off the index, unless the model has a name that looks just so.
    char name[2 * ENVS__NAME];
    if (!text || strlen(text) >= sizeof name)
        return 0;
    snprintf(name, sizeof name, "%s", text);
    int index = envs__names_a_reading(model, name) ? -1 : envs__cut_index(name);

    // Check the index, and keep that number alone.
    if (!envs__look_up_reading(model, name, out) || out->count == 0 || index >= out->count)
        return 0;
    out->first += mjMAX(index, 0);
    out->count = index < 0 ? out->count : 1;
    return 1;
}

// Whether two readings start at the same number.
static int envs__same_number(envs_reading one, envs_reading other)
{
    return one.source == other.source && one.id == other.id && one.first == other.first;
}

// Whether the first number of a reading is the w of a quaternion.
static int envs__starts_a_quaternion(const mjModel *model, envs_reading reading)
{
    if (reading.source == ENVS_SENSOR)
        return reading.first == 0 && model->sensor_datatype[reading.id] == mjDATATYPE_QUATERNION;
    int ends_in_a_quaternion = reading.source == ENVS_POSITION || reading.source == ENVS_ATTITUDE;
    return ends_in_a_quaternion &&
           reading.first == envs__whole_reading(model, reading.source, reading.id).count - 4;
}

// Whether a reading comes from a pose that MuJoCo works out from the joints.
static int envs__reads_a_frame(const mjModel *model, envs_reading reading, int revision)
{
    if (reading.source == ENVS_ATTITUDE || reading.source == ENVS_UPRIGHT)
        return model->jnt_type[reading.id] == mjJNT_BALL && revision > 1;
    return reading.source >= ENVS_POS && reading.source <= ENVS_GRAVITY;
}

// The seconds since the reset.
static double envs__time(const envs__instance *instance)
{
    int64_t steps = instance->tick / instance->task->config.frame_skip;
    return (double)steps * envs_step_seconds(instance->task);
}

// The quaternion that turns the ground's axes, which the simulation works in, into those of the
// level world.
static void envs__slope_rotation(const envs__instance *instance, mjtNum turn[4])
{
    turn[0] = cos(instance->slope / 2);
    turn[2] = -sin(instance->slope / 2);
    turn[1] = turn[3] = 0;
}

// Whether a sensor gives vectors or a quaternion in the world's axes.
static int envs__is_in_world_axes(const mjModel *model, int sensor)
{
    int type = model->sensor_type[sensor];
#if ENVS__SINCE(3, 1, 6)
    if (type == mjSENS_GEOMNORMAL || type == mjSENS_GEOMFROMTO)
        return 1;
#endif
    // The frame sensors, and then those of subtrees, unless they have a frame of reference.
    return type >= mjSENS_FRAMEPOS && type <= mjSENS_SUBTREEANGMOM &&
           model->sensor_refid[sensor] < 0;
}

// One number of a sensor, as it would be on ground that really sloped.
static double envs__read_sensor(const envs__instance *instance, int sensor, int i)
{
    // Most sensors need no correction.
    const mjModel *model = instance->model;
    const mjtNum *values = instance->data->sensordata + model->sensor_adr[sensor];
    if (instance->slope == 0 || instance->task->config.revision == 1 ||
        !envs__is_in_world_axes(model, sensor))
        return values[i];

    // The others are turned into the level world: a quaternion, or else the vector that holds i.
    mjtNum ground[4], level[4];
    envs__slope_rotation(instance, ground);
    if (model->sensor_type[sensor] == mjSENS_FRAMEQUAT) {
        mju_mulQuat(level, ground, values);
        return level[i];
    }
    mju_rotVecQuat(level, values + i / 3 * 3, ground);
    return level[i % 3];
}

// Where an instance keeps the first number of a reading; or NULL if that must be worked out.
static const double *envs__address(const envs__instance *instance, envs_reading reading)
{
    const mjModel *model = instance->model;
    const mjData *data = instance->data;
    int id = reading.id, i = reading.first;
    switch (reading.source) {
    case ENVS_SENSOR:
        return envs__uses(instance->task, ENVS_SLOPE)
                   ? NULL
                   : data->sensordata + model->sensor_adr[id] + i;
    case ENVS_POSITION: return data->qpos + model->jnt_qposadr[id] + i;
    case ENVS_SPEED: return data->qvel + model->jnt_dofadr[id] + i;
    case ENVS_CONTROL: return instance->reported + envs__slots_of(model, id).control + i;
    case ENVS_FORCE: return instance->forces + model->jnt_dofadr[id] + i;
    case ENVS_POS:
    case ENVS_VEL:
    case ENVS_SPIN:
    case ENVS_GRAVITY: return instance->parts[id].vectors[reading.source - ENVS_POS] + i;
    case ENVS_TOUCHING: return &instance->parts[id].touching;
    case ENVS_AIR_TIME: return &instance->parts[id].air_time;
    case ENVS_ACTION: return instance->action + i;
    case ENVS_LAST_ACTION: return instance->last_action + i;
    case ENVS_COMMAND: return instance->commands[id].values + i;
    default: return NULL;
    }
}

// One number of a sensor, the time, or a joint's attitude or uprightness.
static double envs__work_out(const envs__instance *instance, envs_reading reading)
{
    const mjModel *model = instance->model;
    const mjData *data = instance->data;
    int id = reading.id, i = reading.first;
    if (reading.source == ENVS_SENSOR)
        return envs__read_sensor(instance, id, i);
    if (reading.source == ENVS_TIME)
        return envs__time(instance);

    // The body's quaternion (w, x, y, z), relative to the ground. A free joint holds just that.
    const mjtNum *q = data->qpos + model->jnt_qposadr[id] + (model->jnt_type[id] == mjJNT_FREE) * 3;
    if (envs__reads_a_frame(model, reading, instance->task->config.revision))
        q = data->xquat + 4 * model->jnt_bodyid[id];

    // The cosine of the tilt is the z of the body's own z axis.
    if (reading.source == ENVS_UPRIGHT)
        return 1 - 2 * (q[1] * q[1] + q[2] * q[2]);

    // The attitude is in the level world, since an inertial sensor feels the slope too.
    mjtNum ground[4], felt[4];
    envs__slope_rotation(instance, ground);
    mju_mulQuat(felt, ground, q);
    return felt[i];
}

// One number of a reading, as it truly is now.
static double envs__read(const envs__instance *instance, envs_reading reading, int index)
{
    reading.first += index;
    int is_worked_out = reading.source == ENVS_SENSOR || reading.source == ENVS_ATTITUDE ||
                        reading.source == ENVS_UPRIGHT || reading.source == ENVS_TIME;
    return is_worked_out ? envs__work_out(instance, reading) : *envs__address(instance, reading);
}

// The same for a channel, whose address the instance has kept.
static inline double envs__read_channel(const envs__instance *instance, int channel)
{
    const double *address = instance->channel_addresses[channel];
    return address ? *address : envs__work_out(instance, instance->task->channels[channel].reading);
}

/* ==== [parts] Where bodies, sites and geoms are, and what they touch ========================== */

// Each part that is read is worked out once here, however many expressions use it.

// Works out the parts' poses and velocities from MuJoCo's, as they were last brought up to date.
static void envs__locate_parts(envs__instance *instance, int only_observed)
{
    const mjModel *model = instance->model;
    const mjData *data = instance->data;
    const envs_task *task = instance->task;
    for (const envs__part *part = task->parts; part < task->parts + task->part_count; part++) {
        if (only_observed && !part->is_observed)
            continue;

        // Find its place and its axes.
        double(*vectors)[3] = instance->parts[part->index].vectors;
        int is_body = part->type == mjOBJ_BODY, is_site = part->type == mjOBJ_SITE;
        const mjtNum *place = is_body ? data->xpos : is_site ? data->site_xpos : data->geom_xpos;
        const mjtNum *axes = is_body ? data->xmat : is_site ? data->site_xmat : data->geom_xmat;
        mju_copy3(vectors[0], place + 3 * part->id);

        // MuJoCo gives the turning rate first. Its XBODY is a body's own frame, not its inertia's.
        if (part->sources & (1u << ENVS_VEL | 1u << ENVS_SPIN)) {
            mjtNum motion[6];
            mj_objectVelocity(model, data, is_body ? mjOBJ_XBODY : part->type, part->id, motion, 1);
            mju_copy3(vectors[ENVS_SPIN - ENVS_POS], motion);
            mju_copy3(vectors[ENVS_VEL - ENVS_POS], motion + 3);
        }

        // Down is where gravity pulls, which a slope turns. With no gravity it is along -z.
        if (part->sources & 1u << ENVS_GRAVITY) {
            mjtNum down[3] = {0, 0, -1};
            if (mju_norm3(model->opt.gravity) > 0)
                mju_scl3(down, model->opt.gravity, 1 / mju_norm3(model->opt.gravity));
            mju_mulMatTVec(vectors[ENVS_GRAVITY - ENVS_POS], axes + 9 * part->id, down, 3, 3);
        }
    }
}

// Whether a part is this geom, or is of its body. A flex's contact has no geom, and gives -1.
static int envs__has_geom(const mjModel *model, const envs__part *part, int geom)
{
    return part->type == mjOBJ_GEOM ? geom == part->id
                                    : geom >= 0 && model->geom_bodyid[geom] == part->body;
}

// Notes which parts touch something, by the contacts that MuJoCo found for the last physics step.
static void envs__note_contacts(envs__instance *instance)
{
    const envs_task *task = instance->task;
    const mjData *data = instance->data;
    for (const envs__part *part = task->parts; part < task->parts + task->part_count; part++) {
        if (!(part->sources & (1u << ENVS_TOUCHING | 1u << ENVS_AIR_TIME)))
            continue;

        // A contact with no row in the solver is only near.
        int touching = 0;
        for (const mjContact *c = data->contact; !touching && c < data->contact + data->ncon; c++)
            touching = c->efc_address >= 0 && (envs__has_geom(task->nominal, part, c->geom1) ||
                                               envs__has_geom(task->nominal, part, c->geom2));

        // The time in the air counts from the reset at the earliest.
        envs__part_state *state = &instance->parts[part->index];
        state->touching = touching;
        state->air_time =
            touching || instance->tick == 0 ? 0 : state->air_time + task->nominal->opt.timestep;
    }
}

/* ==== [programs] Running compiled expressions ================================================= */

// An expression is compiled into operations on single numbers, in a straight line. So a step needs
// no stack, no lengths and no memory but one value for each operation.

// One operation. Those that could turn a NaN into a number give it back instead.
static inline double envs__operate(envs_operator op, double a, double b)
{
    switch (op) {
    case ENVS_OP_ADD: return a + b;
    case ENVS_OP_SUBTRACT: return a - b;
    case ENVS_OP_MULTIPLY: return a * b;
    case ENVS_OP_DIVIDE: return a / b;
    case ENVS_OP_NEGATE: return -a;
    case ENVS_OP_ABS: return fabs(a);
    case ENVS_OP_SQRT: return sqrt(a);
    case ENVS_OP_EXP: return exp(a);
    case ENVS_OP_SIN: return sin(a);
    case ENVS_OP_COS: return cos(a);
    default: break;
    }
    if (envs__is_nan(a) || envs__is_nan(b))
        return envs__is_nan(a) ? a : b;
    switch (op) {
    case ENVS_OP_POWER: return pow(a, b);
    case ENVS_OP_LESS: return a < b;
    case ENVS_OP_AT_MOST: return a <= b;
    case ENVS_OP_EQUAL: return a == b;
    case ENVS_OP_UNEQUAL: return a != b;
    case ENVS_OP_MIN: return a < b ? a : b;
    case ENVS_OP_MAX: return a > b ? a : b;
    default: return a;
    }
}

// Works out a program's values from its inputs and constants. At a reset, previous(x) is x.
static void envs__run(const envs__program *program, double *values, int is_reset)
{
    for (int i = program->first_computed; i < program->count; i++) {
        const envs_operation *o = &program->operations[i];
        if (o->op != ENVS_OP_PREVIOUS || is_reset)
            values[i] = envs__operate(o->op, values[o->a], values[o->b]);
    }
}

// Writes a program's constants among its values.
static void envs__load_constants(const envs__program *program, double *values)
{
    for (int i = program->input_count; i < program->first_computed; i++)
        values[i] = program->operations[i].value;
}

// Gives a new instance both programs' constants, and finds where their inputs are kept.
static void envs__prepare_programs(envs__instance *instance)
{
    const envs_task *task = instance->task;
    envs__load_constants(&task->rules, instance->judged);
    envs__load_constants(&task->observation, instance->seen);
    for (int i = 0; i < task->rules.input_count; i++)
        instance->rule_addresses[i] = envs__address(instance, task->rules.inputs[i]);
    for (int i = 0; i < task->channel_count; i++)
        instance->channel_addresses[i] = envs__address(instance, task->channels[i].reading);
}

// Works out the terms, the bounds and the measures from the true state.
static void envs__judge(envs__instance *instance, int is_reset)
{
    const envs__program *rules = &instance->task->rules;
    for (int i = 0; i < rules->input_count; i++) {
        const double *address = instance->rule_addresses[i];
        instance->judged[i] = address ? *address : envs__work_out(instance, rules->inputs[i]);
    }
    envs__run(rules, instance->judged, is_reset);
}

// Before a step, gives each previous(x) the present x. It goes backwards, since x may hold another.
static void envs__keep_previous(envs__instance *instance)
{
    const envs__program *rules = &instance->task->rules;
    for (int i = rules->count - 1; i >= rules->first_computed; i--) {
        if (rules->operations[i].op != ENVS_OP_PREVIOUS)
            continue;

        // A position is read afresh, so that a robot which the caller has moved is not paid for it.
        int x = rules->operations[i].a;
        int is_position = x < rules->input_count && rules->inputs[x].source == ENVS_POSITION;
        instance->judged[i] = is_position ? *instance->rule_addresses[x] : instance->judged[x];
    }
}

// Makes the episode diverge, since an expression's value is not finite.
static void envs__fail_on(envs__instance *instance, const char *what, const char *text)
{
    if (instance->failure)
        return;
    snprintf(instance->message, sizeof instance->message, "%s is not finite, in \"%.200s\"", what,
             text);
    instance->failure = instance->message;
}

/* ==== [changes] How parameters and settings combine ========================================== */

// Each kind of change has items that it can apply to: bodies, geoms and then flexes, joints and
// then tendons, actuators, controls, bodies' axes, or the observation's channels and then outputs.

// The types of object that a kind of change can name as its target.
static envs__name_scope envs__target_scope(envs_kind kind)
{
    // Most are of an actuator. The observation's delay and noise, and the slope, never ask.
    envs__name_scope scope = {mjOBJ_ACTUATOR, mjOBJ_UNKNOWN};
    if (kind == ENVS_MASS || kind == ENVS_INERTIA || kind == ENVS_COM || kind == ENVS_PUSH)
        scope.first = mjOBJ_BODY;
    if (kind == ENVS_ENCODER_OFFSET)
        scope.first = mjOBJ_JOINT;
    if (kind == ENVS_FRICTION || kind == ENVS_RESTITUTION)
        scope.first = mjOBJ_GEOM, scope.second = mjOBJ_BODY;
    if (kind >= ENVS_DAMPING && kind <= ENVS_FRICTIONLOSS)
        scope.first = mjOBJ_JOINT,
        scope.second = kind == ENVS_ARMATURE ? mjOBJ_UNKNOWN : mjOBJ_TENDON;
    return scope;
}

// A parameter, a setting or one draw of the varied physics, with its targets found.
struct envs__change {
    envs_param param;
    int listed; // its index among the config's changes, which several draws may share
    int is_setting, is_varied, is_named;
    int is_match;    // it is one of the draws that a * stands for
    int is_absolute; // its mode was ENVS_SET, even if it multiplies
    int count;       // of the items that its target stands for
    char *covers;    // [items]: those of them where no other change overrides it
    int replaced_by; // the last setting that took one of them, as an index; or 0
};

static const envs_param *envs__param_of(const envs_task *task, int change)
{
    return &task->changes[change].param;
}

// Gives an instance the values of one world: the parameters', and then the effects'.
static void envs__enter_world(envs__instance *instance, const double *world)
{
    const envs_task *task = instance->task;
    int params = task->config.param_count;
    for (int i = 0; i < task->config.worlds.width; i++)
        instance->physics.values[i < params ? i : task->first_effect + i - params] = world[i];
}

// Whether a change is one of those that envs_hold_varied has been given.
static int envs__is_held(const envs__instance *instance, int change)
{
    return instance->task->changes[change].listed == instance->held_change;
}

// The physics with every change at the bottom of its range, or at the top.
static void envs__extreme_physics(const envs_task *task, int at_top, envs__physics *physics)
{
    physics->changes = task->changes;
    physics->count = task->change_count;
    for (int i = 0; i < task->change_count; i++)
        physics->values[i] = at_top ? task->changes[i].param.hi : task->changes[i].param.lo;
}

// What the changes do to a quantity: it becomes factor * the model's own + offset.
typedef struct {
    int applies, is_absolute;
    double factor, offset;
} envs__effect;

// Combines the changes of one kind that cover either of two items, such as a contact's geoms: the
// result is the value that is set, or else the model's, times each scale, plus each addition.
static envs__effect envs__effect_on_either(const envs__physics *physics, envs_kind kind, int one,
                                           int other)
{
    // Go through the changes that apply, gathering the scales, the additions and one set value.
    envs__effect effect = {0, 0, 1, 0};
    double set_to = 0;
    int set_by = -1;
    for (int i = 0; i < physics->count; i++) {
        const envs__change *change = &physics->changes[i];
        double value = physics->values[i];
        if (change->param.kind != kind || !(change->covers[one] || change->covers[other]))
            continue;
        effect.applies = 1;
        effect.is_absolute |= change->is_absolute;

        // Where the two items are set to different values, a setting outranks a parameter, and a
        // named target outranks all of them together. Between equals, the larger value wins.
        int rank = 2 * change->is_setting + change->is_named;
        if (change->param.mode == ENVS_SCALE)
            effect.factor *= value;
        else if (change->param.mode == ENVS_ADD)
            effect.offset += value;
        else if (rank > set_by || (rank == set_by && value > set_to))
            set_by = rank, set_to = value;
    }

    // A value that is set takes the place of the model's own.
    if (set_by >= 0) {
        effect.offset += effect.factor * set_to;
        effect.factor = 0;
    }
    return effect;
}

// The same for a single item.
static envs__effect envs__effect_on(const envs__physics *physics, envs_kind kind, int item)
{
    return envs__effect_on_either(physics, kind, item, item);
}

// A quantity's value in the episode, given the model's own.
static double envs__apply(envs__effect effect, double own)
{
    return effect.factor * own + effect.offset;
}

// Both steps at once: one item's value of one kind.
static double envs__changed(const envs__physics *physics, envs_kind kind, int item, double own)
{
    return envs__apply(envs__effect_on(physics, kind, item), own);
}

// Writes some numbers of the instance's model from the nominal one's, so that no change compounds.
// What no change applies to is left as it is.
static void envs__write_changed(envs__effect effect, mjtNum *values, const mjtNum *own, int first,
                                int count)
{
    for (int i = first; effect.applies && i < first + count; i++)
        values[i] = envs__apply(effect, own[i]);
}

/* ==== [signals] Delay and noise, between the robot and its policy ============================ */

// MuJoCo can delay sensors and controls, and could once add noise. But rewards would see both, its
// buffers are sized for the file's own time step, and its noise comes from rand(). So an instance
// switches those off, and does the same here. Only revision 1 leaves the delays to MuJoCo.

// How one number travels.
struct envs__signal_path {
    double delay, noise;  // seconds, and a standard deviation
    double period, phase; // it is sampled at phase + n period seconds; with no period, at each step
    int holds;            // between samples it keeps the last one, and does not interpolate
    double offset;        // of an encoder
};

// The delay, sampling and noise that the model itself gives to a reading.
static envs__signal_path envs__own_sensor_path(const mjModel *model, envs_reading reading,
                                               int revision)
{
    envs__signal_path path = {0, 0, 0, 0, 0, 0};
    if (reading.source != ENVS_SENSOR)
        return path;
#if ENVS__SINCE(3, 5, 0)
    // Since 3.5 a sensor can have a delay and a sampling interval.
    if (revision == 1)
        return path;
    path.delay = model->sensor_delay[reading.id];
    path.period = model->sensor_interval[2 * reading.id];
    path.phase = model->sensor_interval[2 * reading.id + 1];
    path.holds =
        model->sensor_history[2 * reading.id] > 0 && !model->sensor_history[2 * reading.id + 1];
#elif !ENVS__SINCE(3, 1, 4)
    // Before 3.1.4 MuJoCo added a sensor's noise, if a flag asked for that.
    if (model->opt.enableflags & mjENBL_SENSORNOISE)
        path.noise = model->sensor_noise[reading.id];
#endif
    (void)model, (void)revision;
    return path;
}

// The same for a control.
static envs__signal_path envs__own_control_path(const mjModel *model, int control, int revision)
{
    envs__signal_path path = {0, 0, 0, 0, 0, 0};
#if ENVS__SINCE(3, 5, 0)
    // Since 3.5 an actuator can have a delay, and may hold its samples.
    if (revision == 1)
        return path;
    int actuator = envs__actuator_of(model, control);
    path.delay = model->actuator_delay[actuator];
    path.holds =
        model->actuator_history[2 * actuator] > 0 && !model->actuator_history[2 * actuator + 1];
#endif
    (void)model, (void)control, (void)revision;
    return path;
}

// Leaves an instance's model with true sensors and prompt actuators.
static void envs__disable_own_delays(mjModel *model, int revision)
{
#if ENVS__SINCE(3, 5, 0)
    // Their delays and intervals are applied here instead, except in revision 1.
    if (revision == 1)
        return;
    mju_zero(model->sensor_delay, (int)model->nsensor);
    mju_zero(model->sensor_interval, 2 * (int)model->nsensor);
    mju_zero(model->actuator_delay, envs__actuator_count(model));
#elif !ENVS__SINCE(3, 1, 4)
    // So is their noise.
    model->opt.enableflags &= ~mjENBL_SENSORNOISE;
#endif
    (void)model, (void)revision;
}

// The row of a history that holds a physics step. All steps before the episode share row 0.
static double *envs__history_row(const envs__signals *signals, int64_t tick)
{
    return signals->history + (size_t)(mjMAX(tick, 0) % signals->rows) * signals->width;
}

// One number as it was at the tick `when`, which may be a fraction, if it is sampled at intervals
// or held between steps.
static double envs__sampled_value(const envs__signals *signals, int i, double when, int64_t now,
                                  double timestep)
{
    // A sample is taken at the first step that is not before its time. The slack is for rounding.
    const envs__signal_path *path = &signals->paths[i];
    double period = fmax(path->period / timestep, 1), slack = 1e-6;
    double phase = period > 1 ? path->phase / timestep : 0;

    // Find the steps of the samples on either side of `when`.
    double due = phase + period * floor((floor(when + slack) - phase + slack) / period);
    int64_t last = (int64_t)ceil(due - slack), next = (int64_t)ceil(due + period - slack);

    // Keep the earlier sample if the signal holds, or the later one has yet to be taken. Otherwise
    // go straight from one to the other.
    double value = envs__history_row(signals, last)[i];
    if (path->holds || next > now)
        return value;
    return value + (envs__history_row(signals, next)[i] - value) * (when - (double)last) /
                       (double)(next - last);
}

// One number as it was a delay before `tick`, which may be between two steps. Tick 0 stands for all
// the time before the episode.
static double envs__delayed_value(const envs__signals *signals, int i, int64_t tick,
                                  double timestep)
{
    // Put the delay in physics steps: a whole number, and the fraction `older`.
    double lag = signals->paths[i].delay / timestep, older = lag - floor(lag);
    if (signals->paths[i].holds || signals->paths[i].period > 0)
        return envs__sampled_value(signals, i, (double)tick - lag, tick, timestep);

    // Interpolate between the two steps on either side.
    tick -= (int64_t)lag;
    return (1 - older) * envs__history_row(signals, tick)[i] +
           older * envs__history_row(signals, tick - 1)[i];
}

// A normal draw with this standard deviation, by the Box-Muller method.
static double envs__normal(double deviation, uint64_t *state)
{
    double radius = sqrt(-2 * log((1 - envs__uniform(state)) / 2));
    return deviation * radius * cos(ENVS__PI * envs__uniform(state));
}

// A draw of one number's noise. One that has none uses up no random numbers.
static inline double envs__draw_noise(const envs__signals *signals, int i, uint64_t *state)
{
    return signals->paths[i].noise == 0 ? 0 : envs__normal(signals->paths[i].noise, state);
}

// Writes each channel as its sensor gives it. What needs no sensor is never late.
static void envs__sense_channels(envs__instance *instance, double *values)
{
    const envs_task *task = instance->task;
    const envs__signals *sensed = &instance->sensed;
    for (int i = 0; i < task->channel_count; i++) {
        int is_late = sensed->rows > 1 && envs__is_measured(task->channels[i].reading.source);
        double value =
            is_late ? envs__delayed_value(sensed, i, instance->tick, task->nominal->opt.timestep)
                    : envs__read_channel(instance, i);
        values[i] =
            value + sensed->paths[i].offset + envs__draw_noise(sensed, i, &instance->random);
    }
}

// The joint whose encoder gives a reading, or -1.
static int envs__encoder_of(const mjModel *model, envs_reading reading)
{
    if (reading.source == ENVS_SENSOR && model->sensor_type[reading.id] == mjSENS_JOINTPOS)
        return model->sensor_objid[reading.id];
    return reading.source == ENVS_POSITION ? reading.id : -1;
}

// One of the model's own paths, with an episode's delay and noise.
static envs__signal_path envs__changed_path(envs__signal_path path, const envs__physics *physics,
                                            envs_kind delay_kind, int item)
{
    envs_kind noise_kind = delay_kind == ENVS_DELAY ? ENVS_NOISE : ENVS_ACTION_NOISE;
    path.delay = envs__changed(physics, delay_kind, item, path.delay);
    path.noise = envs__changed(physics, noise_kind, item, path.noise);
    return path;
}

// Gives each observed number and each control its delay and noise.
static void envs__set_paths(envs__instance *instance)
{
    // The channels. Note whether a late one is a force, which depends on the controls, or a pose.
    const envs_task *task = instance->task;
    const mjModel *own = task->nominal;
    int revision = task->config.revision, late_force = 0, late_frame = 0, late_control = 0;
    for (int i = 0; i < task->channel_count; i++) {
        envs_reading reading = task->channels[i].reading;
        envs__signal_path path = instance->sensed.paths[i] = envs__changed_path(
            envs__own_sensor_path(own, reading, revision), &instance->physics, ENVS_DELAY, i);
        late_force |= path.delay + path.period > 0 && reading.source == ENVS_SENSOR &&
                      own->sensor_needstage[reading.id] == mjSTAGE_ACC;
        late_frame |= path.delay > 0 && envs__reads_a_frame(own, reading, revision);
        int joint = envs__uses(task, ENVS_ENCODER_OFFSET) ? envs__encoder_of(own, reading) : -1;
        if (joint >= 0)
            instance->sensed.paths[i].offset =
                envs__changed(&instance->physics, ENVS_ENCODER_OFFSET, joint, 0);
    }

    // The noise of observed expressions.
    for (int k = 0; envs__uses(task, ENVS_NOISE) && k < task->observation.output_count; k++)
        instance->computed.paths[k].noise =
            envs__changed(&instance->physics, ENVS_NOISE, task->channel_count + k, 0);

    // The controls.
    for (int i = 0; i < own->nu; i++) {
        instance->sent.paths[i] = envs__changed_path(envs__own_control_path(own, i, revision),
                                                     &instance->physics, ENVS_ACTION_DELAY, i);
        late_control |=
            instance->sent.paths[i].delay > 0 ||
            (envs__uses(task, ENVS_LAG) && envs__changed(&instance->physics, ENVS_LAG, i, 0) > 0);
    }

    // With both late, the forces must be worked out afresh after each physics step. So must late
    // poses under RK4, which leaves them as they were in the midst of a step.
    instance->senses_each_step = (late_force && late_control && revision > 1) ||
                                 (late_frame && own->opt.integrator == mjINT_RK4);
}

// Lengthens a history so that it holds one number's longest delay, with a row to spare on each
// side.
static envs_status envs__fit_delay(const envs_task *task, envs__signal_path path, envs_kind kind,
                                   int item, int *rows, envs_error *error)
{
    // The delay is longest with every parameter at the top of its range.
    envs__physics slowest;
    envs__extreme_physics(task, 1, &slowest);
    path = envs__changed_path(path, &slowest, kind, item);
    double steps = (path.delay + path.period) / task->nominal->opt.timestep;
    if (steps <= ENVS_MAX_DELAY) {
        *rows = mjMAX(*rows, steps > 0 ? (int)steps + 3 : 1);
        return ENVS_OK;
    }

    // It is too long. Name the parameter or setting that makes it so, if there is one.
    char fault[96];
    snprintf(fault, sizeof fault, "a delay is in seconds, and at most %d physics steps",
             ENVS_MAX_DELAY);
    for (int c = 0; c < task->change_count; c++)
        if (task->changes[c].param.kind == kind && task->changes[c].covers[item])
            return envs__refuse_change(&task->config, task->changes[c].listed, fault, error);
    return ENVS__REFUSE(error, "the model's own delay is too long: %s", fault);
}

// Works out how many rows the observation's history needs, and the controls'.
static envs_status envs__size_histories(envs_task *task, envs_error *error)
{
    const mjModel *model = task->nominal;
    int revision = task->config.revision;
    envs_status status = ENVS_OK;

    // Start with one row for the present, and lengthen each history for each of its numbers.
    task->sensed_rows = task->sent_rows = 1;
    for (int i = 0; i < task->channel_count && !status; i++)
        status =
            envs__fit_delay(task, envs__own_sensor_path(model, task->channels[i].reading, revision),
                            ENVS_DELAY, i, &task->sensed_rows, error);
    for (int i = 0; i < model->nu && !status; i++)
        status = envs__fit_delay(task, envs__own_control_path(model, i, revision),
                                 ENVS_ACTION_DELAY, i, &task->sent_rows, error);
    return status;
}

/* ==== [thrift] Doing no physics twice ======================================================== */

// To read poses and sensors after a step, MuJoCo must work out what follows from the new positions
// and speeds. The next step would begin by doing so again, so it goes on from there instead. Nor
// does it run sensors that nothing reads. Neither changes one bit of the motion.
//
// An instance is "watched" once its model or data have been handed to the caller, who may then read
// or change anything at any time. It saves nothing from then on.

// From [coarse]: forces that stand in for the joints' damping and friction; and how many seconds
// ahead of the positions a step takes its forces.
static void envs__apply_drag(envs__instance *instance);
static double envs__lead_of(const envs_task *task);

// Whether any of the user's own code is given the model or the data.
static int envs__has_callbacks(const envs_task *task)
{
    const envs_callbacks *hooks = &task->config.callbacks;
    return hooks->reset || hooks->observe || hooks->reward || hooks->substep;
}

// Whether a step may be begun before its controls are known. A motor or a hook may change the model
// or the forces in between, and only a whole step knows which bodies have fallen asleep.
static int envs__may_begin_early(const envs__instance *instance)
{
    const envs_task *task = instance->task;
    int may = !instance->is_watched && !task->has_motor && !task->config.callbacks.substep &&
              !mjcb_control && !mjcb_passive && envs__lead_of(task) == 0;
#if ENVS__SINCE(3, 4, 0)
    may &= !(task->nominal->opt.enableflags & mjENBL_SLEEP);
#endif
    return may;
}

// The part of a step that depends only on the positions and speeds.
static void envs__begin_step(const mjModel *model, mjData *data)
{
    mj_fwdPosition(model, data);
    mj_sensorPos(model, data);
    mj_fwdVelocity(model, data);
    mj_sensorVel(model, data);
}

// The rest of it. mj_step2 is that, except under RK4.
static void envs__finish_step(const mjModel *model, mjData *data)
{
    if (model->opt.integrator != mjINT_RK4) {
        mj_step2(model, data);
        return;
    }
    mj_forwardSkip(model, data, mjSTAGE_VEL, 0);
    mj_checkAcc(model, data);
    mj_RungeKutta(model, data, 4);
}

// Whether to keep MuJoCo from splitting the constraints into islands, when there can be only one.
static int envs__skips_islands(const envs__instance *instance)
{
#if ENVS__CAN_TRIM
    const mjModel *model = instance->model;
    return instance->is_trimmed && model->ntree == 1 && model->opt.solver == mjSOL_NEWTON &&
           model->opt.noslip_iterations == 0 && !(model->opt.disableflags & mjDSBL_ISLAND) &&
           !mj_isSparse(model) && !mjcb_control;
#else
    (void)instance;
    return 0;
#endif
}

// Begins a step. On an island the solver scales its tolerance by the present inertia, and otherwise
// by the model's mean. With no islands it is given the former, and so comes to the same answer.
static void envs__begin(envs__instance *instance)
{
#if ENVS__CAN_TRIM
    if (envs__skips_islands(instance)) {
        mjModel *model = instance->model;
        model->opt.disableflags |= mjDSBL_ISLAND, instance->muted |= mjDSBL_ISLAND;
        envs__call_engine(instance, envs__begin_step);
        model->opt.disableflags &= ~mjDSBL_ISLAND, instance->muted &= ~mjDSBL_ISLAND;

        // A row of the inertia matrix ends on its diagonal.
        double sum = 0;
        for (int i = 0; i < model->nv; i++)
            sum += instance->data->M[model->M_rowadr[i] + model->M_rownnz[i] - 1];
        model->stat.meaninertia = sum / (double)model->nv;
        return;
    }
#endif
    envs__call_engine(instance, envs__begin_step);
}

// Notes that a step has been begun from the present state.
static void envs__note_begun(envs__instance *instance)
{
    const mjModel *model = instance->model;
    mju_copy(instance->begun_state, instance->data->qpos, (int)model->nq);
    mju_copy(instance->begun_state + model->nq, instance->data->qvel, (int)model->nv);
    instance->has_begun = 1;
}

// Whether that still holds. MuJoCo's checks reset a state that is bad, and then it does not.
static int envs__is_begun(const envs__instance *instance)
{
    if (!instance->has_begun || !envs__may_begin_early(instance))
        return 0;
    mjData *data = instance->data;
    size_t positions = (size_t)instance->model->nq, speeds = (size_t)instance->model->nv;
    mj_checkPos(instance->model, data);
    mj_checkVel(instance->model, data);
    return memcmp(instance->begun_state, data->qpos, positions * sizeof(mjtNum)) == 0 &&
           memcmp(instance->begun_state + positions, data->qvel, speeds * sizeof(mjtNum)) == 0;
}

// Leaves no step begun, and nothing off. A reset does so too, as an error may cut a step short.
static void envs__end_step(envs__instance *instance)
{
    instance->model->opt.disableflags &= ~instance->muted;
    instance->has_begun = instance->muted = 0;
}

// Takes one physics step.
static void envs__integrate(envs__instance *instance)
{
    // Only a delay needs what the sensors say in the midst of an action.
    const envs_task *task = instance->task;
    mjOption *options = &instance->model->opt;
    int is_quiet = !instance->is_watched && !task->config.callbacks.substep &&
                   task->sensed_rows == 1 && task->config.revision > 1;
    instance->muted = is_quiet ? mjDSBL_SENSOR & ~options->disableflags : 0;
    options->disableflags |= instance->muted;

    // A coarse step may have forces of its own, and may take all its forces a little way ahead.
    mjData *data = instance->data;
    double lead = envs__lead_of(task);
    envs__apply_drag(instance);
    if (lead > 0)
        mj_integratePos(instance->model, data->qpos, data->qvel, lead);

    // Go on from where the step was begun, if it was.
    int is_begun = envs__is_begun(instance);
    if (!is_begun && envs__skips_islands(instance)) {
        mj_checkPos(instance->model, data);
        mj_checkVel(instance->model, data);
        envs__begin(instance);
        is_begun = 1;
    }
    envs__call_engine(instance, is_begun ? envs__finish_step : mj_step);
    if (lead > 0)
        mj_integratePos(instance->model, data->qpos, data->qvel, -lead);
    envs__end_step(instance);
}

// Whether a program reads a sensor.
static int envs__reads_sensor(const envs__program *program, int sensor)
{
    for (int i = 0; i < program->input_count; i++)
        if (program->inputs[i].source == ENVS_SENSOR && program->inputs[i].id == sensor)
            return 1;
    return 0;
}

// Puts each sensor that nothing reads into no stage, so that it never runs. A callback may read any.
static void envs__choose_sensors(envs__instance *instance)
{
    const envs_task *task = instance->task;
    int reads_all = instance->is_watched || envs__has_callbacks(task);
    for (int sensor = 0; sensor < task->nominal->nsensor; sensor++) {
        int is_read = reads_all || envs__reads_sensor(&task->observation, sensor) ||
                      envs__reads_sensor(&task->rules, sensor);
        instance->model->sensor_needstage[sensor] =
            is_read ? task->nominal->sensor_needstage[sensor] : (int)mjSTAGE_NONE;
    }
}

// The instance, which is watched from now on.
static envs__instance *envs__watch(void *handle)
{
    envs__instance *instance = (envs__instance *)handle;
    if (!instance->is_watched) {
        instance->is_watched = 1;
        envs__choose_sensors(instance);
        envs__untrim(instance);
    }
    return instance;
}

/* ==== [sensing] Recording what is observed =================================================== */

// An observation may be late, so each observed number is written into a history as physics steps
// pass. What MuJoCo derives from the joints, its sensors and poses, is kept apart from the rest,
// because it is ready at other moments of a step.

// Writes into the history of the observation: either the derived numbers, or the others.
static void envs__record_readings(envs__instance *instance, int64_t tick, int derived)
{
    // With no delay there is no need for one.
    const envs_task *task = instance->task;
    if (task->sensed_rows == 1)
        return;
    double *row = envs__history_row(&instance->sensed, tick);
    for (int i = 0; i < task->channel_count; i++)
        if (task->channels[i].is_derived == derived)
            row[i] = envs__read_channel(instance, i);
}

// Has MuJoCo derive what is read from the joints as they are now. Forces take all of mj_forward.
// Anything less is free where it can begin the next step, and costs a tenth of one where it cannot.
static void envs__derive(envs__instance *instance)
{
    // After a reset, sensors that are not read must not be run on data that were never filled in.
    envs__needs needs = instance->task->needs;
    if (needs == ENVS__NEEDS_FORWARD || (needs == ENVS__NEEDS_SENSORS && instance->tick == 0)) {
        envs__apply_drag(instance);
        envs__call_engine(instance, mj_forward);
        envs__note_begun(instance);
        return;
    }
    if (envs__may_begin_early(instance)) {
        envs__begin(instance);
        envs__note_begun(instance);
        return;
    }

    // Run only the stages that are needed.
    mj_kinematics(instance->model, instance->data);
    if (needs >= ENVS__NEEDS_VELOCITIES) {
        mj_comPos(instance->model, instance->data);
        mj_comVel(instance->model, instance->data);
    }
    if (needs >= ENVS__NEEDS_SENSORS) {
        mj_sensorPos(instance->model, instance->data);
        mj_sensorVel(instance->model, instance->data);
    }
}

// Brings every reading up to date, and records the observed ones. The joints need nothing.
static void envs__sense(envs__instance *instance)
{
    if (instance->task->needs != ENVS__NEEDS_NOTHING) {
        envs__derive(instance);
        envs__locate_parts(instance, 0);
        envs__record_readings(instance, instance->tick, 1);
    }
    envs__record_readings(instance, instance->tick, 0);
}

// Gives the first readings of an episode. No step has yet found contacts or applied forces.
static void envs__start_sensing(envs__instance *instance)
{
    if (instance->task->reads_contacts) {
        envs__call_engine(instance, mj_fwdPosition);
        envs__note_contacts(instance);
    }
    mju_zero(instance->forces, (int)instance->model->nv);
    envs__sense(instance);
}

// Records the readings after physics step number `step` of an action, counting from 1.
static void envs__sense_after_step(envs__instance *instance, int step)
{
    // Keep the contacts and forces that the step was taken with.
    const envs_task *task = instance->task;
    if (task->reads_contacts)
        envs__note_contacts(instance);
    if (task->reads_forces)
        mju_copy(instance->forces, instance->data->qfrc_actuator, (int)instance->model->nv);

    // mj_step leaves what it derived as it was before it moved the joints, but under the new
    // control. That is the last tick's reading only if the control has not changed since. So it
    // will not do for an action's first step, nor for a force when controls arrive late.
    int keeps_history = task->sensed_rows > 1;
    if (keeps_history && task->needs != ENVS__NEEDS_NOTHING &&
        (step > 1 || task->config.revision == 1) && !instance->senses_each_step) {
        envs__locate_parts(instance, 1);
        envs__record_readings(instance, instance->tick - 1, 1);
    }

    // The last step is observed, so it needs everything. Before that, only a delay needs the
    // joints.
    if (step == task->config.frame_skip || instance->senses_each_step)
        envs__sense(instance);
    else if (keeps_history)
        envs__record_readings(instance, instance->tick, 0);
}

/* ==== [transmissions] How an actuator pulls on the joints ==================================== */

// An actuator's six gears. On a hinge or a slide only the first counts.
static const mjtNum *envs__gear(const mjModel *model, int actuator)
{
    return model->actuator_gear + 6 * envs__slots_of(model, actuator).output;
}

// An actuator's length for each unit of a joint's position, whether it is on the joint or on a
// fixed tendon over it. Otherwise 0.
static double envs__lever_arm(const mjModel *model, int actuator, int joint)
{
    // On the joint itself, that is its gear.
    const mjtNum *gear = envs__gear(model, actuator);
    if (envs__driven_id(model, actuator, mjOBJ_JOINT) == joint) {
        int is_ball = model->jnt_type[joint] == mjJNT_BALL;
        return envs__is_orientation_servo(model, actuator) ? 1
               : is_ball                                   ? mju_norm3(gear)
                                                           : gear[0];
    }

    // On a fixed tendon, it is the gear times the joint's share of the tendon's length.
    double lever = 0;
    int tendon = envs__driven_id(model, actuator, mjOBJ_TENDON);
    for (int i = 0; tendon >= 0 && i < model->tendon_num[tendon]; i++) {
        int wrap = model->tendon_adr[tendon] + i;
        if (model->wrap_type[wrap] == mjWRAP_JOINT && model->wrap_objid[wrap] == joint)
            lever += gear[0] * model->wrap_prm[wrap];
    }
    return lever;
}

/* ==== [ranges] The controls that an action spans ============================================= */

// An action from -1 to 1 becomes a control in its range. Where the model gives no ctrlrange, one is
// worked out in the control's own units, from what limits the actuator's travel or its force.
// A span with no width stands for an unknown one, and stays so through each function here.

// The span between two numbers, in either order.
static envs__span envs__between(double one, double other)
{
    envs__span span = {fmin(one, other), fmax(one, other)};
    return span;
}

// The span from -most to most. So envs__within(0) is the unknown one.
static envs__span envs__within(double most)
{
    return envs__between(-most, most);
}

// Whether a span has any width.
static int envs__is_known(envs__span span)
{
    return span.lo < span.hi;
}

// One of the model's ranges, times a factor.
static envs__span envs__scaled(const mjtNum range[2], double factor)
{
    return range[0] < range[1] ? envs__between(factor * range[0], factor * range[1])
                               : envs__within(0);
}

// What two limits both allow.
static envs__span envs__narrowed(envs__span one, envs__span other)
{
    envs__span both = {fmax(one.lo, other.lo), fmin(one.hi, other.hi)};
    return !envs__is_known(one) ? other : !envs__is_known(other) ? one : both;
}

// The speeds, each way, that cross a span within a second.
static envs__span envs__speeds_to_cross(envs__span span)
{
    return envs__within(span.hi - span.lo);
}

// The lengths that an actuator can take. What turns without stops gets `turn` radians each way.
static envs__span envs__length_span(const mjModel *model, int actuator, double turn)
{
    // A tendon may have stops of its own.
    const mjtNum *gear = envs__gear(model, actuator);
    int tendon = envs__driven_id(model, actuator, mjOBJ_TENDON);
    if (tendon >= 0 && envs__is_known(envs__scaled(model->tendon_range + 2 * tendon, gear[0])))
        return envs__scaled(model->tendon_range + 2 * tendon, gear[0]);

    // Otherwise add up the joints. A ball joint's range is its greatest angle about any axis.
    envs__span sum = {0, 0};
    int known = 1;
    for (int joint = 0; joint < model->njnt; joint++) {
        double lever = envs__lever_arm(model, actuator, joint);
        const mjtNum *range = model->jnt_range + 2 * joint;
        int type = model->jnt_type[joint], turns = type == mjJNT_HINGE || type == mjJNT_BALL;
        envs__span part = !model->jnt_limited[joint] ? envs__within(lever * turn * turns)
                          : type == mjJNT_BALL       ? envs__within(lever * range[1])
                                                     : envs__scaled(range, lever);
        known &= lever == 0 || envs__is_known(part);
        sum.lo += part.lo;
        sum.hi += part.hi;
    }
    if (known && envs__is_known(sum))
        return sum;

    // Failing that, the model may state the lengths. Or the actuator may only turn one site against
    // another, without stops.
    envs__span stated =
        envs__scaled(model->actuator_lengthrange + 2 * envs__slots_of(model, actuator).output, 1);
    int turns_a_site = model->actuator_trntype[actuator] == mjTRN_SITE &&
                       model->actuator_trnid[2 * actuator + 1] >= 0 && mju_norm3(gear) == 0;
    double lever = envs__is_orientation_servo(model, actuator) ? 1
                   : turns_a_site                              ? mju_norm3(gear + 3)
                                                               : 0;
    return envs__is_known(stated) ? stated : envs__within(lever * turn);
}

// The forces that an actuator can deliver, within its own limit, its tendon's and its joints'.
static envs__span envs__force_span(const mjModel *model, int actuator)
{
    // Start from the actuator's own limit, and narrow it by its tendon's.
    envs__span forces = envs__scaled(model->actuator_forcerange + 2 * actuator, 1);
    int tendon = envs__driven_id(model, actuator, mjOBJ_TENDON);
    const mjtNum *limit = tendon < 0 ? NULL : envs__force_limit(model, mjOBJ_TENDON, tendon);
    if (limit)
        forces = envs__narrowed(forces, envs__scaled(limit, 1));

    // A joint's limit is on a torque, which the lever arm turns into the actuator's force.
    for (int joint = 0; joint < model->njnt; joint++) {
        double lever = envs__lever_arm(model, actuator, joint);
        limit = envs__force_limit(model, mjOBJ_JOINT, joint);
        if (limit && lever != 0)
            forces = envs__narrowed(forces, envs__scaled(limit, 1 / lever));
    }
    return forces;
}

// The inputs for which force = gain * input + bias[0] + bias[1] * length + bias[2] * speed is of
// use.
static envs__span envs__affine_inputs(const mjModel *model, int actuator, double turn)
{
    // Only a fixed gain, with an affine bias or none, can be solved for its input.
    static const mjtNum no_bias[3] = {0, 0, 0};
    int type = model->actuator_biastype[actuator];
    double gain = model->actuator_gainprm[mjNGAIN * actuator];
    const mjtNum *bias =
        type == mjBIAS_AFFINE ? model->actuator_biasprm + mjNBIAS * actuator : no_bias;
    if (model->actuator_gaintype[actuator] != mjGAIN_FIXED || gain == 0 ||
        (type != mjBIAS_AFFINE && type != mjBIAS_NONE))
        return envs__within(0);

    // A position servo spans its lengths, a velocity servo its speeds, and the rest their forces.
    envs__span span = bias[1] != 0   ? envs__length_span(model, actuator, turn)
                      : bias[2] != 0 ? envs__speeds_to_cross(envs__length_span(model, actuator, 0))
                                     : envs__force_span(model, actuator);

    // Solve for the inputs that balance at those lengths or speeds, or that give those forces.
    double per_unit = (bias[1] != 0 ? -bias[1] : bias[2] != 0 ? -bias[2] : 1) / gain;
    return envs__between(per_unit * span.lo - bias[0] / gain, per_unit * span.hi - bias[0] / gain);
}

// The values of a control that are of use to its actuator, after any filter or integrator.
static envs__span envs__useful_inputs(const mjModel *model, int control, double turn)
{
    // A stated range of the activation settles it.
    int actuator = envs__actuator_of(model, control);
    const char *input = envs__control_input_name(model, control);
    if (model->actuator_actlimited[actuator] && envs__plugin_of(model, actuator) < 0)
        return envs__scaled(model->actuator_actrange + 2 * actuator, 1);

    // Some actuators say what each control is: a turn, a position, a speed, a force or a voltage.
    if (envs__is_orientation_servo(model, actuator))
        return input[0] == 'q' ? envs__within(1) : envs__length_span(model, actuator, turn);
    if (strcmp(input, "pos") == 0 || envs__is_pid_plugin(model, actuator))
        return envs__length_span(model, actuator, turn);
    if (strcmp(input, "vel") == 0)
        return envs__speeds_to_cross(envs__length_span(model, actuator, 0));
    if (strcmp(input, "ff") == 0)
        return envs__force_span(model, actuator);
    if (strcmp(input, "voltage") == 0) // a DC motor's supply, if it states one
        return envs__within(model->actuator_gainprm[mjNGAIN * actuator + 7]);

    // Of any other plugin nothing is known. The rest follow MuJoCo's general formula.
    if (envs__plugin_of(model, actuator) >= 0)
        return envs__within(0);
    return envs__affine_inputs(model, actuator, turn);
}

// A control's range, as far as the model tells it.
static envs__span envs__control_range(const mjModel *model, int control)
{
    // A muscle's excitation is from 0 to 1, and a user's own dynamics tell nothing.
    int actuator = envs__actuator_of(model, control), dynamics = model->actuator_dyntype[actuator];
    if (dynamics == mjDYN_MUSCLE || model->actuator_gaintype[actuator] == mjGAIN_MUSCLE)
        return envs__between(0, 1);
    if (dynamics == mjDYN_USER)
        return envs__within(0);

    // An integrator's control is the rate at which its input changes.
    if (dynamics == mjDYN_INTEGRATOR)
        return envs__speeds_to_cross(envs__useful_inputs(model, control, 0));
    return envs__useful_inputs(model, control, ENVS__PI);
}

// By MuJoCo's custom, a motor that nothing limits has its full force as its gear or gain. Its
// control is then from -1 to 1, or from 0 if all that it does is stick.
static envs__span envs__customary_range(const mjModel *model, int actuator)
{
    // A plain motor's force is a fixed multiple of its control, or of a filtered one.
    int dynamics = model->actuator_dyntype[actuator];
    int is_motor = model->actuator_gaintype[actuator] == mjGAIN_FIXED &&
                   model->actuator_biastype[actuator] == mjBIAS_NONE && dynamics != mjDYN_USER &&
                   dynamics != mjDYN_INTEGRATOR && envs__plugin_of(model, actuator) < 0;

    // An actuator that is attached to a body is an adhesion pad.
    int sticks = model->actuator_trntype[actuator] == mjTRN_BODY;
    return is_motor ? envs__between(sticks ? 0 : -1, 1) : envs__within(0);
}

// Takes the ranges that the config states: by name, or as the fallback.
static envs_status envs__take_stated_ranges(envs_task *task, envs__span *fallback,
                                            envs_error *error)
{
    const mjModel *model = task->nominal;
    for (int r = 0; r < task->config.range_count; r++) {
        envs_range range = task->config.ranges[r];
        char fault[ENVS__MESSAGE_SIZE];

        // A range with no name is the fallback.
        if (!range.control) {
            *fallback = envs__between(range.lo, range.hi);
            continue;
        }

        // Find the controls that it names.
        envs__actuator_slots slots = envs__find_controls(model, range.control, fault);
        if (slots.controls == 0)
            return ENVS__REFUSE_PART(error, "ranges", r, "ranges: ", "%s", fault);

        // Give it to each, unless it passes the model's limit, where MuJoCo would cut it short.
        for (int i = slots.control; i < slots.control + slots.controls; i++) {
            const mjtNum *limit = model->actuator_ctrlrange + 2 * i;
            double slack = 1e-6 * (limit[1] - limit[0]);
            if (model->actuator_ctrllimited[i] &&
                (range.lo < limit[0] - slack || range.hi > limit[1] + slack))
                return ENVS__REFUSE_PART(error, "ranges", r,
                                         "ranges: ", "that of \"%s\" passes the model's ctrlrange",
                                         envs__control_label(model, i).name);
            task->ranges[i] = envs__between(range.lo, range.hi);
        }
    }
    return ENVS_OK;
}

// Each control takes the first range that is known: the config's, the model's, one that is worked
// out, the customary one, or the config's fallback. A URDF follows no custom.
static envs_status envs__bind_ranges(envs_task *task, envs_error *error)
{
    // Start with what the config states.
    const mjModel *model = task->nominal;
    task->ranges = ENVS__NEW(envs__span, model->nu);
    task->limits = ENVS__NEW(envs__span, model->nu);
    if (!task->ranges || !task->limits)
        return ENVS__NO_MEMORY(error);
    envs__span fallback = {0, 0};
    if (envs__take_stated_ranges(task, &fallback, error))
        return ENVS_ERROR_ARGUMENT;

    // Fill in the rest from the first choice that is known.
    for (int i = 0; i < model->nu; i++) {
        int actuator = envs__actuator_of(model, i);
        const envs__span choices[] = {
            task->ranges[i], envs__scaled(model->actuator_ctrlrange + 2 * i, 1),
            task->has_motor ? envs__length_span(model, actuator, ENVS__PI)
                            : envs__control_range(model, i),
            task->is_urdf ? fallback : envs__customary_range(model, actuator), fallback};
        for (int k = 0; k < ENVS__COUNT(choices) && !envs__is_known(task->ranges[i]); k++)
            task->ranges[i] = choices[k];
        task->limits[i] = envs__within(ENVS_UNBOUNDED);

        // A guess could drive a real robot too hard, so ask.
        if (!envs__is_known(task->ranges[i]))
            return ENVS__REFUSE_PART(
                error, "ranges", -1, "ranges: ",
                "nothing in the model tells how far the control \"%s\" may go; "
                "state its range, or give %s",
                envs__control_label(model, i).name,
                task->is_urdf ? "its joint an effort"
                              : "its actuator a ctrlrange (for a <pid>'s other inputs, a velrange "
                                "or ffrange)");
    }
    return ENVS_OK;
}

/* ==== [servos] Home poses, and what a real actuator's limits do =============================== */

// One control's drive, in one episode.
struct envs__drive {
    double shift;             // of a servo's target, by its encoders' offsets
    double lag_keeps;         // the share of its distance from the control that `lagged` keeps
    double lag_shows;         // that share, as the actuator feels it over the whole step
    double lagged;            // the control, after a first-order lag
    double top_speed;         // or 0 for none
    envs__span force, torque; // at rest: the actuator's own limit, and its joint's
};

// The positions that an episode starts from, before any noise.
static const mjtNum *envs__home(const envs_task *task)
{
    const mjModel *model = task->nominal;
    int key = task->config.keyframe;
    return key < 0 ? model->qpos0 : model->key_qpos + (size_t)key * model->nq;
}

// Whether a joint has one degree of freedom.
static int envs__is_hinge_or_slide(const mjModel *model, int joint)
{
    return model->jnt_type[joint] == mjJNT_HINGE || model->jnt_type[joint] == mjJNT_SLIDE;
}

// Whether an actuator has a kp and a kd that can be changed: those of an envs_motor, or the two
// numbers in force = ... - kp length - kd speed.
static int envs__has_servo_gains(const envs_task *task, int actuator)
{
    const mjModel *model = task->nominal;
    return task->has_motor || (model->actuator_biastype[actuator] == mjBIAS_AFFINE &&
                               model->actuator_biasprm[mjNBIAS * actuator + 1] < 0);
}

// A control that is a position servo's target holds a length at control = slope * length + base.
// For any other control the slope is 0.
typedef struct {
    double slope, base;
} envs__set_point;

static envs__set_point envs__set_point_of(const envs_task *task, int control)
{
    // Some say that they are a position.
    const mjModel *model = task->nominal;
    int actuator = envs__actuator_of(model, control), dynamics = model->actuator_dyntype[actuator];
    envs__set_point point = {task->has_motor || envs__is_pid_plugin(model, actuator) ||
                                     strcmp(envs__control_input_name(model, control), "pos") == 0
                                 ? 1.0
                                 : 0.0,
                             0};

    // The rest balance where gain * control + bias[0] + bias[1] * length = 0.
    const mjtNum *bias = model->actuator_biasprm + mjNBIAS * actuator;
    double gain = model->actuator_gainprm[mjNGAIN * actuator];
    if (point.slope == 0 && envs__has_servo_gains(task, actuator) && gain != 0 &&
        model->actuator_gaintype[actuator] == mjGAIN_FIXED && dynamics != mjDYN_INTEGRATOR &&
        dynamics != mjDYN_USER)
        point.slope = -bias[1] / gain, point.base = -bias[0] / gain;
    return point;
}

// Gives each control that is a servo's target a range about its home, if the config asks for that.
// `data` has the starting pose.
static envs_status envs__centre_ranges(envs_task *task, const mjData *data, envs_error *error)
{
    const mjModel *model = task->nominal;
    double scale = task->config.action_scale;
    int servos = 0;
    for (int i = 0; i < model->nu; i++) {
        envs__set_point point = envs__set_point_of(task, i);
        if (point.slope == 0)
            continue;
        servos++;

        // The range that it had becomes its limit.
        int output = envs__slots_of(model, envs__actuator_of(model, i)).output;
        double home = point.slope * data->actuator_length[output] + point.base;
        task->limits[i] = task->ranges[i];
        task->ranges[i] = envs__between(home - scale, home + scale);
        if (!envs__is_known(envs__narrowed(task->ranges[i], task->limits[i])))
            return ENVS__REFUSE_FIELD(error, "action_scale",
                                      "leaves \"%s\" no room: its home is "
                                      "outside its range, so start from a keyframe that is inside",
                                      envs__control_label(model, i).name);
    }
    if (servos == 0)
        return ENVS__REFUSE_FIELD(error, "action_scale",
                                  "needs a position servo, and the model has none");
    return ENVS_OK;
}

// Gives a servo its kp and kd, times its gain. Its set point stays where it is.
static void envs__set_servo(envs__instance *instance, int actuator, double gain)
{
    const mjModel *own = instance->task->nominal;
    mjModel *model = instance->model;
    int biases = mjNBIAS * actuator, gains = mjNGAIN * actuator;
    envs__effect kp = envs__effect_on(&instance->physics, ENVS_KP, actuator);
    envs__effect kd = envs__effect_on(&instance->physics, ENVS_KD, actuator);
    if (kd.applies)
        model->actuator_biasprm[biases + 2] =
            -gain * envs__apply(kd, -own->actuator_biasprm[biases + 2]);
    if (!kp.applies)
        return;

    // The pull of the control grows with that of the length. A <pid> has one number for both.
    double own_kp = -own->actuator_biasprm[biases + 1],
           factor = gain * (envs__apply(kp, own_kp) / own_kp);
    mju_scl(model->actuator_biasprm + biases, own->actuator_biasprm + biases, factor, 2);
    if (model->actuator_gaintype[actuator] == mjGAIN_FIXED)
        model->actuator_gainprm[gains] = factor * own->actuator_gainprm[gains];
}

// The forces that an actuator gives at most: within its own limit, and for a plain motor at the
// ends of its control's range.
static envs__span envs__own_force_limit(const envs_task *task, int actuator)
{
    const mjModel *model = task->nominal;
    envs__span limit = envs__scaled(model->actuator_forcerange + 2 * actuator, 1);
    if (task->has_motor || !envs__is_known(envs__customary_range(model, actuator)))
        return limit;
    envs__span range = task->ranges[envs__slots_of(model, actuator).control];
    double gain = model->actuator_gainprm[mjNGAIN * actuator];
    return envs__narrowed(limit, envs__between(gain * range.lo, gain * range.hi));
}

// In one model, the limit that an actuator's joint puts on its torque; or NULL.
static mjtNum *envs__joint_limit(const mjModel *model, const mjModel *own, int actuator)
{
    int joint = envs__driven_id(own, actuator, mjOBJ_JOINT);
    mjtNum *limit = joint < 0 ? NULL : envs__force_limit(own, mjOBJ_JOINT, joint);
#if ENVS__SINCE(2, 3, 7)
    if (limit)
        return model->jnt_actfrcrange + 2 * joint;
#endif
    (void)model;
    return limit;
}

// Writes an actuator's limits into the model, with a share of each left: of the torque that turns
// its joint backwards, and of that which turns it forwards.
static void envs__write_limits(envs__instance *instance, int actuator, double backwards,
                               double forwards)
{
    const mjModel *own = instance->task->nominal;
    mjModel *model = instance->model;
    const envs__drive *drive = &instance->drives[envs__slots_of(own, actuator).control];
    mjtNum *joint_limit = envs__joint_limit(model, own, actuator);
    if (joint_limit) {
        joint_limit[0] = backwards * drive->torque.lo;
        joint_limit[1] = forwards * drive->torque.hi;
    }

    // A negative gear swaps the two ways. An actuator that only its joint limits stays so.
    int is_reversed = envs__gear(own, actuator)[0] < 0;
    if (joint_limit && !envs__is_known(envs__own_force_limit(instance->task, actuator)))
        return;
    model->actuator_forcelimited[actuator] = 1;
    model->actuator_forcerange[2 * actuator] =
        (is_reversed ? forwards : backwards) * drive->force.lo;
    model->actuator_forcerange[2 * actuator + 1] =
        (is_reversed ? backwards : forwards) * drive->force.hi;
}

// A limit as the episode has it. One unit of it is `lever` units of torque.
static envs__span envs__changed_limit(envs__effect effect, envs__span own, double lever,
                                      double gain)
{
    envs__span limit = {gain * (effect.factor * own.lo - effect.offset / lever),
                        gain * (effect.factor * own.hi + effect.offset / lever)};
    return limit;
}

// The gear that turns an actuator's force into a torque. On a site it has three for forces, and
// then three for torques.
static double envs__torque_per_force(const mjModel *model, int actuator)
{
    const mjtNum *gear = envs__gear(model, actuator);
    return fmax(mju_norm3(gear) > 0 ? mju_norm3(gear) : mju_norm3(gear + 3), mjMINVAL);
}

// Gives an actuator its torque limit, times its gain, and its top speed.
static void envs__set_limit(envs__instance *instance, int actuator, double gain)
{
    const mjModel *own = instance->task->nominal;
    envs__effect limit = envs__effect_on(&instance->physics, ENVS_TORQUE_LIMIT, actuator);
    envs__effect top_speed = envs__effect_on(&instance->physics, ENVS_TOP_SPEED, actuator);
    if (!limit.applies && !top_speed.applies)
        return;

    // Both the actuator and its joint may have a limit.
    const mjtNum *joint_limit = envs__joint_limit(own, own, actuator);
    double lever = envs__torque_per_force(own, actuator);
    envs__drive *drive = &instance->drives[envs__slots_of(own, actuator).control];
    drive->force =
        envs__changed_limit(limit, envs__own_force_limit(instance->task, actuator), lever, gain);
    if (joint_limit)
        drive->torque = envs__changed_limit(limit, envs__scaled(joint_limit, 1), 1, gain);
    drive->top_speed = envs__apply(top_speed, 0);
    envs__write_limits(instance, actuator, 1, 1);
}

// Gives a control its lag. A servo that reads its joints too high by some offsets stops short by as
// much, so its target is shifted, and the limits on that with it.
static void envs__set_drive(envs__instance *instance, int control)
{
    const envs_task *task = instance->task;
    const mjModel *own = task->nominal;
    envs__drive *drive = &instance->drives[control];
    double lag = envs__changed(&instance->physics, ENVS_LAG, control, 0);
    drive->lag_shows = drive->lag_keeps = lag > 0 ? exp(-own->opt.timestep / lag) : 0;

    // A coarse step gives the mean of what the true steps within it would.
    double steps = own->opt.timestep / task->exact->nominal->opt.timestep;
    if (lag > 0 && steps > 1)
        drive->lag_shows =
            (1 - drive->lag_keeps) / (steps * expm1(own->opt.timestep / steps / lag));

    double slope = envs__set_point_of(task, control).slope;
    if (slope == 0 || !envs__uses(task, ENVS_ENCODER_OFFSET))
        return;
    drive->shift = 0;
    for (int joint = 0; joint < own->njnt; joint++) {
        double lever = envs__lever_arm(own, envs__actuator_of(own, control), joint);
        if (lever != 0)
            drive->shift -=
                slope * lever * envs__changed(&instance->physics, ENVS_ENCODER_OFFSET, joint, 0);
    }
    for (int i = 2 * control; i < 2 * control + 2; i++)
        instance->model->actuator_ctrlrange[i] = own->actuator_ctrlrange[i] + drive->shift;
}

// The kinds of change that this section applies.
#define ENVS__SERVO_KINDS                                                                          \
    (1u << ENVS_ENCODER_OFFSET | 1u << ENVS_KP | 1u << ENVS_KD | 1u << ENVS_TORQUE_LIMIT |         \
     1u << ENVS_LAG | 1u << ENVS_TOP_SPEED)

// Applies them all, after the gains. An envs_motor takes its kp and kd in [drives].
static void envs__set_servos(envs__instance *instance)
{
    const envs_task *task = instance->task;
    if (!(task->kinds & ENVS__SERVO_KINDS))
        return;
    for (int actuator = 0; actuator < envs__actuator_count(task->nominal); actuator++) {
        double gain = envs__changed(&instance->physics, ENVS_GAIN, actuator, 1);
        if (!task->has_motor)
            envs__set_servo(instance, actuator, gain);
        envs__set_limit(instance, actuator, gain);
    }
    for (int control = 0; control < task->nominal->nu; control++)
        envs__set_drive(instance, control);
}

// What a control comes to in one physics step, after its lag and its shift:
//     d lagged / dt = (control - lagged) / lag
// Its actuator's torque limit also falls in a straight line, to 0 at the top speed, on the side
// that would make the joint faster.
static double envs__drive_control(envs__instance *instance, int control, double value)
{
    const mjModel *own = instance->task->nominal;
    envs__drive *drive = &instance->drives[control];
    if (drive->top_speed > 0) {
        int actuator = envs__actuator_of(own, control);
        int dof = own->jnt_dofadr[envs__driven_id(own, actuator, mjOBJ_JOINT)];
        double share = instance->data->qvel[dof] / drive->top_speed;
        envs__write_limits(instance, actuator, envs__clamp(1 + share, 0, 1),
                           envs__clamp(1 - share, 0, 1));
    }
    double behind = drive->lagged - value;
    drive->lagged = value + drive->lag_keeps * behind;
    return value + drive->lag_shows * behind + drive->shift;
}

/* ==== [motor] A DC motor under a position loop =============================================== */

// With an envs_motor a control is a target angle, and a model of the motor turns it into a torque
// at each physics step.

// One DC motor, in one episode.
struct envs__motor_state {
    double voltage, back_emf, kp, kd;
    double armature, inertia; // its joint's own: the rotor's, and that with all that it turns
    double hot_seconds;       // without a break
};

// The torque at a current, interpolated in the motor's table. The iron saturates, so each further
// ampere gives less torque than the last.
static double envs__torque_at(const envs_motor *motor, double current)
{
    double at = fmin(fabs(current) / motor->amps, 6);
    int below = (int)fmin(at, 5);
    const double *torque = motor->torques + below;
    return copysign(torque[0] + (at - below) * (torque[1] - torque[0]), current);
}

// Runs a motor's position loop for one physics step.
static void envs__run_motor(envs__instance *instance, int actuator, double target)
{
    // Find the motor, and read the joint that it turns.
    const envs_motor *motor = &instance->task->motor;
    envs__motor_state *state = &instance->motor_states[actuator];
    mjModel *model = instance->model;
    int joint = model->actuator_trnid[2 * actuator], dof = model->jnt_dofadr[joint];
    double angle = instance->data->qpos[model->jnt_qposadr[joint]];
    double speed = instance->data->qvel[dof];
    double h = model->opt.timestep, strength = model->actuator_gainprm[mjNGAIN * actuator];

    // The loop sets a duty, and the current is I = (duty V - back-EMF) / R.
    double duty = envs__clamp(state->kp * (target - angle) - state->kd * speed, -1, 1);
    double emf = motor->torque_constant + state->back_emf;
    double current = (duty * state->voltage - emf * speed) / motor->resistance;
    double torque = envs__torque_at(motor, current);

    // The drive reports the torque that it asks for, as if the motor stood still.
    instance->reported[actuator] =
        envs__clamp(motor->torque_constant * duty * state->voltage / motor->resistance,
                    -motor->reported_limit, motor->reported_limit);

    // Count the time at a high torque. A motor that has overheated stays off.
    if (state->hot_seconds <= motor->hot_seconds)
        state->hot_seconds = fabs(torque) > motor->hot_torque ? state->hot_seconds + h : 0;
    if (state->hot_seconds > motor->hot_seconds)
        torque = 0;
    instance->data->ctrl[actuator] = torque;

    // The torque falls as the joint speeds up, too quickly for a long step to follow. Taking it at
    // the step's middle is the same as adding h/2 damping + h^2/4 stiffness to the joint's inertia,
    // and is stable at any step.
    double per_volt = strength * (current != 0 ? torque / current : 0) / motor->resistance;
    double loop = fabs(duty) < 1 ? state->voltage : 0;
    double damping = per_volt * (emf + loop * state->kd), stiffness = per_volt * loop * state->kp;
    model->dof_armature[dof] = state->armature + h / 2 * damping + h * h / 4 * stiffness;

    // Where a body's mass is on its joint's axis, MuJoCo reads the whole inertia from here instead.
    model->dof_M0[dof] = state->inertia + (model->dof_armature[dof] - state->armature);
}

/* ==== [drives] Handing controls to the actuators ============================================= */

// The controls go into a history too. What comes out of that, one delay later, is given to the
// actuator, or to the model of its motor.

// Copies the config's mixing and its motor into the task.
static envs_status envs__bind_drives(envs_task *task, envs_error *error)
{
    // The mixing is a square matrix, with a row for each control.
    const envs_config *config = &task->config;
    const mjModel *model = task->nominal;
    size_t count = (size_t)model->nu;
    task->mixing = config->mixing ? ENVS__NEW(double, count *count) : NULL;
    if (config->mixing && !task->mixing)
        return ENVS__NO_MEMORY(error);
    for (size_t i = 0; config->mixing && i < count * count; i++)
        if (!envs__is_finite(task->mixing[i] = config->mixing[i]))
            return ENVS__REFUSE_FIELD(error, "mixing", "must be finite");

    // The motor's torque goes straight to a hinge, so the actuator must not gear it or clip it.
    task->has_motor = config->motor != NULL;
    if (config->motor)
        task->motor = *config->motor;
    for (int i = 0; config->motor && i < envs__actuator_count(model); i++)
        if (!envs__is_known(envs__customary_range(model, i)) ||
            model->actuator_trntype[i] != mjTRN_JOINT ||
            model->jnt_type[model->actuator_trnid[2 * i]] != mjJNT_HINGE ||
            model->actuator_gear[6 * i] != 1 || model->actuator_ctrllimited[i])
            return ENVS__REFUSE_PART(error, "motor", -1, "motor: ",
                                     "each actuator must be a <motor> that turns a hinge, "
                                     "with a gear of 1 and ctrllimited off");
    return ENVS_OK;
}

// Until the first action arrives, an actuator keeps its control, and a motor holds its angle.
static void envs__start_drives(envs__instance *instance)
{
    const envs_task *task = instance->task;
    const mjModel *model = instance->model;
    mjData *data = instance->data;
    for (int i = 0; i < model->nu; i++) {
        // The history starts with the keyframe's control; or under action_scale, a servo's home.
        if (task->limits[i].hi < ENVS_UNBOUNDED && !task->has_motor)
            data->ctrl[i] = (task->ranges[i].lo + task->ranges[i].hi) / 2;
        instance->sent.history[i] = instance->reported[i] = instance->drives[i].lagged =
            data->ctrl[i];
        data->ctrl[i] *= instance->control_gains[i];
        if (!task->has_motor)
            continue;

        // A motor starts cold, with the episode's voltage and back-EMF, and with its target where
        // it is.
        int joint = model->actuator_trnid[2 * i], dof = model->jnt_dofadr[joint];
        envs__motor_state cold = {
            envs__changed(&instance->physics, ENVS_VOLTAGE, i, task->motor.voltage),
            envs__changed(&instance->physics, ENVS_BACK_EMF, i, 0),
            envs__changed(&instance->physics, ENVS_KP, i, task->motor.kp),
            envs__changed(&instance->physics, ENVS_KD, i, task->motor.kd),
            model->dof_armature[dof],
            model->dof_M0[dof],
            0};
        instance->motor_states[i] = cold;
        instance->sent.history[i] = instance->drives[i].lagged =
            data->qpos[model->jnt_qposadr[joint]] - instance->drives[i].shift;
    }
}

// Hands the actuators what has reached them by this physics step.
static void envs__deliver_controls(envs__instance *instance)
{
    // Put the present controls into the history, if any of them can be late.
    const envs_task *task = instance->task;
    envs__signals *sent = &instance->sent;
    if (sent->rows > 1)
        mju_copy(envs__history_row(sent, instance->tick), instance->controls, sent->width);

    // Take out what was sent one delay ago. A motor turns that into a torque.
    for (int i = 0; i < sent->width; i++) {
        double control = sent->rows == 1 ? instance->controls[i]
                                         : envs__delayed_value(sent, i, instance->tick,
                                                               instance->model->opt.timestep);
        instance->reported[i] = control;
        if (task->kinds & ENVS__SERVO_KINDS)
            control = envs__drive_control(instance, i, control);
        if (task->has_motor)
            envs__run_motor(instance, i, control);
        else
            instance->data->ctrl[i] = control * instance->control_gains[i];
    }
}

/* ==== [pushes] Shoving the robot now and then ================================================= */

// After a wait of 1 to 3 seconds, a level force in a random direction acts on a body for a tenth of
// a second. It is as large as would change the whole robot's velocity by the push's value.

// One body's pushes, in one episode.
struct envs__push {
    double speed;
    int64_t begins; // the physics step at which the next one does, or this one did
};

// The physics step at which the next push begins.
static int64_t envs__next_push(envs__instance *instance)
{
    double wait = envs__draw(1, 3, &instance->push_random);
    return instance->tick + 1 + (int64_t)(wait / instance->model->opt.timestep);
}

// Gives each body the episode's size of push, and the time of its first.
static void envs__set_pushes(envs__instance *instance)
{
    instance->push_random = envs__stream(instance->seed, ENVS__PUSH_STREAM);
    for (int body = 0; envs__uses(instance->task, ENVS_PUSH) && body < instance->model->nbody;
         body++) {
        instance->pushes[body].speed = envs__changed(&instance->physics, ENVS_PUSH, body, 0);
        instance->pushes[body].begins = envs__next_push(instance);
    }
}

// Begins or ends each push that is due in this physics step.
static void envs__push_bodies(envs__instance *instance)
{
    const mjModel *model = instance->model;
    double timestep = model->opt.timestep, steps = fmax(1, floor(0.1 / timestep + 0.5));
    for (int body = 0; body < model->nbody; body++) {
        envs__push *push = &instance->pushes[body];
        mjtNum *applied = instance->data->xfrc_applied + 6 * body;
        if (push->speed > 0 && instance->tick == push->begins) {
            double force = model->body_subtreemass[model->body_rootid[body]] * push->speed /
                           (steps * timestep);
            double heading = envs__draw(0, 2 * ENVS__PI, &instance->push_random);
            applied[0] = force * cos(heading);
            applied[1] = force * sin(heading);
        } else if (push->speed > 0 && instance->tick == push->begins + (int64_t)steps) {
            applied[0] = applied[1] = 0;
            push->begins = envs__next_push(instance);
        }
    }
}

/* ==== [gains] Making an actuator stronger or weaker ========================================== */

// A gain multiplies an actuator's force in every state. So a servo keeps its set point, a DC motor
// keeps its top speed, and each limit on the force moves with it.

#define ENVS__LEAST_GAIN 1e-12 // for where 0 would divide, or switch a part off

// Writes some numbers of the instance's model as a multiple of the nominal one's.
static void envs__write_scaled(mjtNum *values, const mjtNum *own, int first, int count,
                               double factor)
{
    mju_scl(values + first, own + first, factor, count);
}

#if ENVS__SINCE(3, 0, 0)
// The PID plugin reads its gains once, from text in the model. So it is started again on other
// text.
static void envs__scale_pid_plugin(envs__instance *instance, int id, double gain)
{
    // Write each attribute in turn, ended by a zero byte. All but the slew rate scale with the
    // force. A number in hexadecimal with no point is read exactly, in any locale.
    mjModel *model = instance->model;
    const mjpPlugin *plugin = mjp_getPluginAtSlot(model->plugin[id]);
    char text[16 * 32] = "", *end = text;
    for (int i = 0; i < plugin->nattribute && i < 16; i++, end++) {
        const char *own = mj_getPluginConfig(model, id, plugin->attributes[i]);
        double value =
            envs__parse_decimal(own) * (strcmp(plugin->attributes[i], "slewmax") ? gain : 1);
        int power = 0;
        double fraction = frexp(value, &power);
        if (own[0])
            end += snprintf(end, 32, "%s0x%llxp%d", value < 0 ? "-" : "",
                            (unsigned long long)ldexp(fabs(fraction), 53), power - 53);
    }

    // Restart the plugin on a shallow copy of the model, whose attributes are that text.
    mjModel reworded = *model;
    int own_start = model->plugin_attradr[id];
    reworded.plugin_attr = text;
    model->plugin_attradr[id] = 0;
    plugin->destroy(instance->data, id);
    int failed = plugin->init(&reworded, instance->data, id);
    model->plugin_attradr[id] = own_start;
    if (failed)
        mju_error("the PID plugin refuses its scaled gains");
}
#endif

// Scales the numbers that an actuator's force is proportional to.
static void envs__scale_force(envs__instance *instance, const mjModel *own, int actuator,
                              double gain)
{
    mjModel *model = instance->model;
    int gains = mjNGAIN * actuator, biases = mjNBIAS * actuator;
#if ENVS__SINCE(3, 0, 0)
    // The PID plugin keeps its gains outside the model's numbers.
    if (envs__is_pid_plugin(own, actuator)) {
        envs__scale_pid_plugin(instance, envs__plugin_of(own, actuator),
                               fmax(gain, ENVS__LEAST_GAIN));
        return;
    }
#endif
#if ENVS__SINCE(3, 7, 0)
    // torque = K (V - K speed) / R, so the resistance is divided. The limit on the current's rate
    // follows, and so do the controller's gains, which since 3.12 give a torque.
    if (own->actuator_gaintype[actuator] == mjGAIN_DCMOTOR) {
        gain = fmax(gain, ENVS__LEAST_GAIN);
        envs__write_scaled(model->actuator_gainprm, own->actuator_gainprm, gains, 1, 1 / gain);
        envs__write_scaled(model->actuator_dynprm, own->actuator_dynprm, mjNDYN * actuator + 1, 1,
                           gain);
        if (ENVS__SINCE(3, 12, 0))
            envs__write_scaled(model->actuator_gainprm, own->actuator_gainprm, gains + 4, 3, gain);
        return;
    }
#endif

    // force = gain * input + bias. Each has three coefficients; a muscle's are its third and
    // fourth.
    int muscle = own->actuator_gaintype[actuator] == mjGAIN_MUSCLE;
    envs__write_scaled(model->actuator_gainprm, own->actuator_gainprm, gains + 2 * muscle,
                       3 - muscle, gain);
    muscle = own->actuator_biastype[actuator] == mjBIAS_MUSCLE;
    envs__write_scaled(model->actuator_biasprm, own->actuator_biasprm, biases + 2 * muscle,
                       3 - muscle, gain);
}

// Why a gain cannot be given to one of the actuators that it covers, or NULL.
static const char *envs__gain_fault(const mjModel *model, const char *covers)
{
    for (int i = 0; i < envs__actuator_count(model); i++) {
        // The formula of a callback's force, or another plugin's, is not known here.
        int plugin = envs__plugin_of(model, i);
        if (covers[i] && (model->actuator_gaintype[i] == mjGAIN_USER ||
                          model->actuator_biastype[i] == mjBIAS_USER ||
                          (plugin >= 0 && !envs__is_pid_plugin(model, i))))
            return "a gain cannot scale a force that comes from your own callback or plugin";

        // An instance of the PID plugin has one set of gains for all its actuators.
        for (int j = 0; covers[i] && plugin >= 0 && j < envs__actuator_count(model); j++)
            if (!covers[j] && envs__plugin_of(model, j) == plugin)
                return "actuators that share an instance of a plugin must share their gain";
    }
    return NULL;
}

// The limit on a joint's or a tendon's force moves with the mean gain of the actuators that are
// fixed to it.
static void envs__scale_limit(mjModel *model, const mjModel *own, const envs__physics *physics,
                              mjtObj type, int id)
{
    // Add up the gains of those that pull on it, and of all.
    double sum = 0, total = 0;
    int count = 0, changed = 0;
    for (int i = 0; envs__force_limit(own, type, id) && i < envs__actuator_count(own); i++) {
        envs__effect gain = envs__effect_on(physics, ENVS_GAIN, i);
        int pulls = envs__driven_id(own, i, type) == id ||
                    (type == mjOBJ_JOINT && envs__lever_arm(own, i, id) != 0);
        changed |= gain.applies;
        count += pulls;
        sum += pulls * envs__apply(gain, 1);
        total += envs__apply(gain, 1);
    }

    // If none is fixed to it, any of them may be pulling, so take the mean of all.
    if (changed)
        envs__write_scaled(envs__force_limit(model, type, id), envs__force_limit(own, type, id), 0,
                           2, count > 0 ? sum / count : total / envs__actuator_count(own));
}

// Gives each actuator its gain. A feedforward control is itself a force, which no number in the
// model scales, so each control gets a factor in `control_gains`.
static void envs__set_gains(envs__instance *instance, const mjModel *own)
{
    mjModel *model = instance->model;
    const envs__physics *physics = &instance->physics;
    for (int actuator = 0; actuator < envs__actuator_count(own); actuator++) {
        envs__effect effect = envs__effect_on(physics, ENVS_GAIN, actuator);
        double gain = envs__apply(effect, 1);

        // Scale any control that is itself a force, and its limit.
        envs__actuator_slots slots = envs__slots_of(own, actuator);
        for (int i = slots.control; i < slots.control + slots.controls; i++) {
            int is_force = effect.applies && strcmp(envs__control_input_name(own, i), "ff") == 0;
            instance->control_gains[i] = is_force ? gain : 1;
            if (is_force)
                envs__write_scaled(model->actuator_ctrlrange, own->actuator_ctrlrange, 2 * i, 2,
                                   gain);
        }

        // Scale the actuator's force, and its own limit on that.
        if (!effect.applies)
            continue;
        envs__scale_force(instance, own, actuator, gain);
        envs__write_scaled(model->actuator_forcerange, own->actuator_forcerange, 2 * actuator, 2,
                           gain);
    }

    // Move the limits that joints and tendons put on the actuators' force.
    for (int joint = 0; joint < own->njnt; joint++)
        envs__scale_limit(model, own, physics, mjOBJ_JOINT, joint);
    for (int tendon = 0; tendon < own->ntendon; tendon++)
        envs__scale_limit(model, own, physics, mjOBJ_TENDON, tendon);
}

/* ==== [contacts] Friction and restitution ==================================================== */

// Friction is one of MuJoCo's own numbers. Restitution is not, and is turned into the damping of a
// contact's spring.

// A contact is a spring and damper that cannot pull. With a damping ratio z below 1, it rebounds at
// e = exp(-2 z acos(z) / sqrt(1 - z^2)). This finds z from e.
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

// A contact's natural frequency, in rad/s, and its damping ratio.
typedef struct {
    double frequency, ratio;
} envs__spring;

// The spring that MuJoCo makes of a contact's solref.
static envs__spring envs__spring_of(const mjModel *model, const mjtNum solref[2])
{
    envs__spring spring;

    // A positive solref is (time constant, ratio), and MuJoCo keeps that time above two steps. Any
    // other is (-stiffness, -damping).
    if (solref[0] > 0) {
        double least = model->opt.disableflags & mjDSBL_REFSAFE ? 0 : 2 * model->opt.timestep;
        spring.ratio = fmax(solref[1], mjMINVAL);
        spring.frequency = 1 / (fmax(solref[0], least) * spring.ratio);
    } else {
        spring.frequency = fmax(sqrt(-solref[0]), mjMINVAL);
        spring.ratio = -solref[1] / (2 * spring.frequency);
    }
    return spring;
}

// Whether two springs differ only by rounding.
static int envs__same_spring(envs__spring a, envs__spring b)
{
    return fabs(a.frequency / b.frequency - 1) + fabs(a.ratio - b.ratio) < 1e-9;
}

// Writes the solref that gives a restitution, in place of the model's own, if any change applies.
static void envs__write_restitution(envs__effect restitution, const mjModel *model,
                                    mjtNum solref[2], const mjtNum own_solref[2],
                                    int as_time_constant)
{
    // Change the spring's damping, and keep its stiffness.
    if (!restitution.applies)
        return;
    envs__spring own = envs__spring_of(model, own_solref);
    double ratio = envs__damping_ratio(envs__apply(restitution, 0));

    // But if a step is over a quarter of a radian of its swing, a bounce can add energy. Soften
    // such a spring, by degrees as its damping leaves the model's own.
    double excess = fmax(0, own.frequency - 0.25 / model->opt.timestep);
    double frequency = own.frequency - excess * fmin(1, 5 * fabs(own.ratio / ratio - 1));

    // Write it in one of solref's two forms.
    solref[0] = as_time_constant ? 1 / (frequency * ratio) : -frequency * frequency;
    solref[1] = as_time_constant ? ratio : -2 * ratio * frequency;
}

// Gives a geom or a flex its friction and restitution.
static void envs__set_surface(mjModel *model, const mjModel *own, const envs__physics *physics,
                              int item)
{
    // Find its arrays. As items, the flexes are numbered after the geoms.
    mjtNum *friction = model->geom_friction, *solref = model->geom_solref;
    const mjtNum *own_friction = own->geom_friction, *own_solref = own->geom_solref;
    int id = item;
#if ENVS__SINCE(3, 0, 0)
    if (item >= own->ngeom) {
        friction = model->flex_friction, solref = model->flex_solref;
        own_friction = own->flex_friction, own_solref = own->flex_solref;
        id -= (int)own->ngeom;
    }
#endif

    // Of the three frictions, only the sliding one changes.
    envs__write_changed(envs__effect_on(physics, ENVS_FRICTION, item), friction, own_friction,
                        3 * id, 1);

    // The solref keeps its form, which decides how it mixes with another geom's.
    own_solref += mjNREF * id;
    envs__write_restitution(envs__effect_on(physics, ENVS_RESTITUTION, item), own,
                            solref + mjNREF * id, own_solref, own_solref[0] > 0);
}

// Gives a pair its friction and restitution, from what they are in `own`, which may be the same
// list.
static void envs__set_pair(mjModel *pairs, const mjModel *own, const envs__physics *physics,
                           int pair)
{
    // A pair has two sliding frictions, and takes a change of either of its geoms.
    int a = own->pair_geom1[pair], b = own->pair_geom2[pair];
    envs__effect friction = envs__effect_on_either(physics, ENVS_FRICTION, a, b);
    for (int i = 5 * pair; friction.applies && i < 5 * pair + 2; i++)
        pairs->pair_friction[i] = fmax(mjMINMU, envs__apply(friction, own->pair_friction[i]));

    // Its spring is written as a stiffness and a damping.
    envs__write_restitution(envs__effect_on_either(physics, ENVS_RESTITUTION, a, b), own,
                            pairs->pair_solref + mjNREF * pair, own->pair_solref + mjNREF * pair,
                            0);
}

/* ==== [pairs] Contacts that need properties of their own ===================================== */

// A change of a geom's friction or restitution is a change of that one property in its contacts.
// Writing it into the geom is not enough, since MuJoCo mixes a contact from two geoms and the other
// may prevail; and raising the geom's priority would bring all its other properties along. So each
// contact that would come out wrong is listed as a pair, which has properties of its own.

// Whether MuJoCo would look for contacts between two geoms. The first has the lower index.
static int envs__may_touch(const mjModel *model, int a, int b)
{
    // Bodies that are welded together count as one, and a parent does not touch its child.
    int one = model->body_weldid[model->geom_bodyid[a]];
    int other = model->body_weldid[model->geom_bodyid[b]];
    int related = (model->body_weldid[model->body_parentid[one]] == other ||
                   model->body_weldid[model->body_parentid[other]] == one) &&
                  one != 0 && other != 0 && !(model->opt.disableflags & mjDSBL_FILTERPARENT);

    // One geom's type must match the other's affinity, and one of them must be able to move.
    int types = (model->geom_contype[a] & model->geom_conaffinity[b]) |
                (model->geom_contype[b] & model->geom_conaffinity[a]);
    int may = types && one != other && !related &&
              model->body_dofnum[one] + model->body_dofnum[other] > 0;

    // The model may also exclude the two bodies by name.
    for (int i = 0; may && i < model->nexclude; i++)
        may = model->exclude_signature[i] !=
              envs__body_pair_key(model->geom_bodyid[a], model->geom_bodyid[b]);
    return may;
}

// Gives a pair the properties that MuJoCo would take from its geoms in `model`.
static void envs__mix_pair(mjModel *pairs, const mjModel *model, int pair)
{
    // Distances come from both geoms, and all else from the one with the higher priority.
    int a = pairs->pair_geom1[pair], b = pairs->pair_geom2[pair];
    pairs->pair_gap[pair] = envs__mix_distances(model->geom_gap[a], model->geom_gap[b]);
    pairs->pair_margin[pair] = envs__mix_distances(model->geom_margin[a], model->geom_margin[b]);
    if (model->geom_priority[a] != model->geom_priority[b])
        a = b = model->geom_priority[a] > model->geom_priority[b] ? a : b;
#if ENVS__SINCE(3, 11, 0)
    pairs->pair_adhesion[pair] = model->geom_adhesion[a] + (a == b ? 0 : model->geom_adhesion[b]);
#endif
#if ENVS__SINCE(2, 3, 6)
    mju_zero(pairs->pair_solreffriction + mjNREF * pair, mjNREF);
#endif

    // A geom has three frictions, and a pair five: sliding twice, spinning, rolling twice.
    static const int kinds[5] = {0, 0, 1, 2, 2};
    pairs->pair_dim[pair] = mjMAX(model->geom_condim[a], model->geom_condim[b]);
    for (int i = 0; i < 5; i++)
        pairs->pair_friction[5 * pair + i] =
            fmax(mjMINMU, fmax(model->geom_friction[3 * a + kinds[i]],
                               model->geom_friction[3 * b + kinds[i]]));

    // Softness is a mean, weighted by solmix, except that a stated stiffness prevails.
    double weights = model->geom_solmix[a] + model->geom_solmix[b];
    double share = weights < mjMINVAL ? 0.5 : model->geom_solmix[a] / weights;
    const mjtNum *x = model->geom_solref + mjNREF * a, *y = model->geom_solref + mjNREF * b;
    for (int i = 0; i < mjNREF; i++)
        pairs->pair_solref[mjNREF * pair + i] =
            x[0] > 0 && y[0] > 0 ? share * x[i] + (1 - share) * y[i] : fmin(x[i], y[i]);
    x = model->geom_solimp + mjNIMP * a, y = model->geom_solimp + mjNIMP * b;
    for (int i = 0; i < mjNIMP; i++)
        pairs->pair_solimp[mjNIMP * pair + i] = share * x[i] + (1 - share) * y[i];
}

// A compiled model has no room for more pairs. So an instance keeps a longer list, in an mjModel of
// which only the options and the arrays below are its own. X takes an array's type, name and width.
#if ENVS__SINCE(3, 11, 0)
#define ENVS__NEWER_PAIR_ARRAYS(X)                                                                 \
    X(mjtNum, pair_solreffriction, mjNREF) X(mjtNum, pair_adhesion, 1)
#elif ENVS__SINCE(2, 3, 6)
#define ENVS__NEWER_PAIR_ARRAYS(X) X(mjtNum, pair_solreffriction, mjNREF)
#else
#define ENVS__NEWER_PAIR_ARRAYS(X)
#endif
// clang-format off
#define ENVS__PAIR_ARRAYS(X)                                                                       \
    ENVS__NEWER_PAIR_ARRAYS(X)                                                                     \
    X(mjtNum, pair_solref, mjNREF) X(mjtNum, pair_solimp, mjNIMP) X(mjtNum, pair_friction, 5)      \
    X(mjtNum, pair_margin, 1) X(mjtNum, pair_gap, 1)                                               \
    X(int, pair_dim, 1) X(int, pair_geom1, 1) X(int, pair_geom2, 1) X(int, pair_signature, 1)
// clang-format on

// Two geoms that such a list may hold: as one of the model's own pairs, or else with a `pair` of
// -1.
struct envs__pair_candidate {
    int signature, pair, geom1, geom2;
};

// Since 2.3.1, MuJoCo finds names in a table that has two slots for each object, type after type.
// The slots for pairs must grow with the list, or a callback's mj_name2id would go astray.
static void envs__widen_name_table(mjModel *pairs, const mjModel *model)
{
#if ENVS__SINCE(2, 3, 1)
    // Count the slots that come before the pairs', and after them.
    size_t after = 2 * (size_t)(model->nexclude + model->neq + model->ntendon +
                                envs__actuator_count(model) + model->nsensor + model->nnumeric +
                                model->ntext + model->ntuple + model->nkey + model->nplugin);
    size_t slots = 2 * (size_t)pairs->npair,
           before = (size_t)(model->nnames_map - 2 * model->npair) - after;

    // Copy those, and leave empty slots between for the pairs.
    memcpy(pairs->names_map, model->names_map, before * sizeof(int));
    memset(pairs->names_map + before, -1, slots * sizeof(int));
    memcpy(pairs->names_map + before + slots, model->names_map + model->nnames_map - after,
           after * sizeof(int));
#endif
    (void)pairs, (void)model;
}

// Fills the list with the model's own pairs, and with each contact that its geoms would get wrong.
static void envs__fill_pair_list(mjModel *pairs, const mjModel *model, const mjModel *own,
                                 const envs__physics *physics,
                                 const envs__pair_candidate *candidates, int count)
{
    int row = 0;
    pairs->opt = own->opt;
    for (const envs__pair_candidate *candidate = candidates; candidate < candidates + count;
         candidate++, row++) {
        // One of the model's own pairs is copied as it is.
        if (candidate->pair >= 0) {
#define ENVS__COPY(type, name, width)                                                              \
    memcpy(pairs->name + row * (width), model->name + candidate->pair * (width),                   \
           (width) * sizeof(type));
            ENVS__PAIR_ARRAYS(ENVS__COPY)
            continue;
        }

        // Any other is tried in the next row.
        pairs->pair_signature[row] = candidate->signature;
        pairs->pair_geom1[row] = candidate->geom1;
        pairs->pair_geom2[row] = candidate->geom2;

        // First see what MuJoCo would make of the changed geoms.
        envs__mix_pair(pairs, model, row);
        double friction = pairs->pair_friction[5 * row];
        envs__spring spring = envs__spring_of(pairs, pairs->pair_solref + mjNREF * row);

        // Then write what is wanted: the model's own contact, changed.
        envs__mix_pair(pairs, own, row);
        envs__set_pair(pairs, pairs, physics, row);

        // If the two agree, the pair is not needed, and its row is used again.
        row -= friction == pairs->pair_friction[5 * row] &&
               envs__same_spring(spring, envs__spring_of(pairs, pairs->pair_solref + mjNREF * row));
    }
    pairs->npair = row;
    envs__widen_name_table(pairs, model);
}

// Calls mj_step or mj_forward, with all of the episode's pairs.
static void envs__call_engine(envs__instance *instance, void (*stage)(const mjModel *, mjData *))
{
    // Most episodes need no more pairs than the model has.
    const mjModel *model = instance->model, *pairs = &instance->pairs;
    if (pairs->npair <= model->npair) {
        stage(model, instance->data);
        return;
    }

    // Otherwise simulate a shallow copy of the model, which points at the longer list.
    mjModel view = *model;
    view.npair = pairs->npair;
#define ENVS__BORROW(type, name, width) view.name = pairs->name;
    ENVS__PAIR_ARRAYS(ENVS__BORROW)
#if ENVS__SINCE(2, 3, 1)
    view.names_map = pairs->names_map;
    view.nnames_map += 2 * (pairs->npair - model->npair);
#endif
    stage(&view, instance->data);
}

// Whether a friction or a restitution is changed for this geom in particular.
static int envs__is_singled_out(const envs_task *task, int geom)
{
    for (const envs__change *c = task->changes; c < task->changes + task->change_count; c++)
        if (envs__target_scope(c->param.kind).first == mjOBJ_GEOM && c->is_named && c->covers[geom])
            return 1;
    return 0;
}

// Lists the contacts of such geoms that are not among the model's own pairs. With no array, it only
// counts them.
static int envs__list_candidates(const envs_task *task, envs__pair_candidate *candidates)
{
    const mjModel *model = task->nominal;
    int count = 0;
    for (int geom = 0; geom < model->ngeom; geom++) {
        for (int other = 0; envs__is_singled_out(task, geom) && other < model->ngeom; other++) {
            // Take each two that may touch, once, even if both are singled out.
            int a = mjMIN(geom, other), b = mjMAX(geom, other);
            int wanted = envs__may_touch(model, a, b) &&
                         !(other < geom && envs__is_singled_out(task, other));

            // Leave them out if the model has them as a pair already.
            for (int pair = 0; wanted && pair < model->npair; pair++)
                wanted = mjMIN(model->pair_geom1[pair], model->pair_geom2[pair]) != a ||
                         mjMAX(model->pair_geom1[pair], model->pair_geom2[pair]) != b;

            // Count them, and note them if there is an array.
            envs__pair_candidate candidate = {
                envs__body_pair_key(model->geom_bodyid[a], model->geom_bodyid[b]), -1, a, b};
            if (wanted && candidates)
                candidates[count] = candidate;
            count += wanted;
        }
    }
    return count;
}

// For qsort: by their bodies, as MuJoCo sorts pairs, and then by anything that fixes the order.
static int envs__compare_candidates(const void *one, const void *other)
{
    const envs__pair_candidate *a = (const envs__pair_candidate *)one,
                               *b = (const envs__pair_candidate *)other;
    if (a->signature != b->signature)
        return (unsigned)a->signature < (unsigned)b->signature ? -1 : 1;
    return a->pair != b->pair     ? a->pair - b->pair
           : a->geom1 != b->geom1 ? a->geom1 - b->geom1
                                  : a->geom2 - b->geom2;
}

// Finds every pair that an instance's list may need.
static envs_status envs__find_pair_candidates(envs_task *task, envs_error *error)
{
    // Count those that the model lacks. Without any, its own list will do.
    const mjModel *model = task->nominal;
    int count = envs__list_candidates(task, NULL);
#if !ENVS__SINCE(3, 0, 0)
    count *= model->opt.collision != mjCOL_PAIR;
#endif
    if (count == 0)
        return ENVS_OK;

    // List them, and then the model's own.
    task->candidate_count = count + (int)model->npair;
    task->candidates = ENVS__NEW(envs__pair_candidate, task->candidate_count);
    if (!task->candidates)
        return ENVS__NO_MEMORY(error);
    envs__list_candidates(task, task->candidates);
    for (int pair = 0; pair < model->npair; pair++) {
        envs__pair_candidate own = {model->pair_signature[pair], pair, 0, 0};
        task->candidates[count + pair] = own;
    }

    // MuJoCo expects them in order.
    qsort(task->candidates, (size_t)task->candidate_count, sizeof *task->candidates,
          envs__compare_candidates);
    return ENVS_OK;
}

/* ==== [physics] Writing an episode's parameters into its model =============================== */

// Each function here writes one part of the instance's `model`, from the nominal model, `own`, and
// the episode's changes.

// Gives a body its mass and inertia.
static void envs__set_body(mjModel *model, const mjModel *own, const envs__physics *physics,
                           int body)
{
    envs__effect mass = envs__effect_on(physics, ENVS_MASS, body);
    envs__effect inertia = envs__effect_on(physics, ENVS_INERTIA, body);
    envs__write_changed(mass, model->body_mass, own->body_mass, body, 1);

    // A body keeps its shape, so its inertia scales with its mass, unless the inertia is set. One
    // that had no mass is a point.
    double factor = envs__apply(inertia, 1);
    if (mass.applies && !inertia.is_absolute && own->body_mass[body] > 0)
        factor *= model->body_mass[body] / own->body_mass[body];
    if (mass.applies || inertia.applies)
        envs__write_scaled(model->body_inertia, own->body_inertia, 3 * body, 3, factor);
}

// Moves a body's centre of mass along its own axes. As items, each body has three axes.
static void envs__set_centre(mjModel *model, const mjModel *own, const envs__physics *physics,
                             int body)
{
    mjtNum shift[3];
    for (int axis = 0; axis < 3; axis++)
        shift[axis] = envs__changed(physics, ENVS_COM, 3 * body + axis, 0);
    mju_add3(model->body_ipos + 3 * body, own->body_ipos + 3 * body, shift);
}

// Writes what the changes of one kind do to an item into some numbers of an array of the model.
#define ENVS__WRITE(kind, item, array, first, count)                                               \
    envs__write_changed(envs__effect_on(physics, kind, item), model->array, own->array, first,     \
                        count)

// Gives a joint its damping, rotor inertia, dry friction and stiffness. MuJoCo keeps all but the
// last for each degree of freedom: three for a ball joint, say.
static void envs__set_joint(mjModel *model, const mjModel *own, const envs__physics *physics,
                            int joint)
{
    int first = own->jnt_dofadr[joint], dofs = envs__whole_reading(own, ENVS_SPEED, joint).count;
    ENVS__WRITE(ENVS_DAMPING, joint, dof_damping, first, dofs);
    ENVS__WRITE(ENVS_ARMATURE, joint, dof_armature, first, dofs);
    ENVS__WRITE(ENVS_FRICTIONLOSS, joint, dof_frictionloss, first, dofs);
    ENVS__WRITE(ENVS_STIFFNESS, joint, jnt_stiffness, joint, 1);
}

// The same for a tendon, which has no rotor. As items, the tendons are numbered after the joints.
static void envs__set_tendon(mjModel *model, const mjModel *own, const envs__physics *physics,
                             int tendon)
{
    int item = (int)own->njnt + tendon;
    ENVS__WRITE(ENVS_DAMPING, item, tendon_damping, tendon, 1);
    ENVS__WRITE(ENVS_FRICTIONLOSS, item, tendon_frictionloss, tendon, 1);
    ENVS__WRITE(ENVS_STIFFNESS, item, tendon_stiffness, tendon, 1);
}

// Tilts the world. The ground stays level and gravity turns, so the joints' heights and distances
// are measured along the slope.
static void envs__set_slope(envs__instance *instance, const mjModel *own)
{
    envs__effect degrees = envs__effect_on(&instance->physics, ENVS_SLOPE, 0);
    if (!degrees.applies)
        return;
    instance->slope = envs__apply(degrees, 0) * ENVS__PI / 180;

    // Turn what is fixed in the level world into the ground's axes, by the inverse rotation.
    mjtNum turn[4];
    envs__slope_rotation(instance, turn);
    turn[2] = -turn[2];
    mju_rotVecQuat(instance->model->opt.gravity, own->opt.gravity, turn);
    if (instance->task->config.revision > 1) {
        mju_rotVecQuat(instance->model->opt.magnetic, own->opt.magnetic, turn);
        mju_rotVecQuat(instance->model->opt.wind, own->opt.wind, turn);
    }
}

// mj_setConst. Since 3.12 that also goes through every vertex of every mesh, to find two numbers
// which no episode changes. So it is shown none.
static void envs__set_constants(mjModel *model, mjData *data)
{
#if ENVS__SINCE(3, 12, 0)
    mjModel view = *model;
    view.nmeshvert = view.nmeshpoly = 0;
    mj_setConst(&view, data);
    view.nmeshvert = model->nmeshvert, view.nmeshpoly = model->nmeshpoly;
    view.npolygonmax = model->npolygonmax, view.nmeshdegmax = model->nmeshdegmax;
    *model = view;
#else
    mj_setConst(model, data);
#endif
}

// Has MuJoCo work out the solver's constants again, since they depend on the masses.
static void envs__derive_constants(envs__instance *instance)
{
    // mj_setConst would skip whatever starts asleep.
    mjModel *model = instance->model;
    int flags = model->opt.enableflags;
#if ENVS__SINCE(3, 4, 0)
    model->opt.enableflags &= ~mjENBL_SLEEP;
#endif

    // It uses the data as scratch space, so clear the last episode from those first.
    envs__reset_data(instance);
    envs__set_constants(model, instance->data);
    model->opt.enableflags = flags;

    // A muscle with no stated force takes one from this constant, and would grow with its load.
    for (int actuator = 0; actuator < envs__actuator_count(model); actuator++) {
        int output = envs__slots_of(model, actuator).output;
        model->actuator_acc0[output] = instance->task->nominal->actuator_acc0[output];
    }
}

static void envs__suit_level(envs__instance *instance); // from [coarse]

// Writes the episode's physics into the instance's model.
static void envs__set_physics(envs__instance *instance)
{
    const envs_task *task = instance->task;
    const envs__physics *physics = &instance->physics;
    const mjModel *own = task->exact->nominal;
    mjModel *model = instance->model;

    // Delays, noise and pushes are kept beside the model.
    envs__set_paths(instance);
    envs__set_pushes(instance);

    // Take back what the motors, or a coarse model, did to the joints in the last episode.
    if (task->has_motor || task != task->exact)
        mju_copy(model->dof_armature, own->dof_armature, (int)model->nv);
    if (instance->drag_count > 0) {
        mju_copy(model->dof_damping, own->dof_damping, (int)model->nv);
        mju_copy(model->dof_frictionloss, own->dof_frictionloss, (int)model->nv);
    }

    // Bodies, joints and tendons; then actuators and the slope.
    for (int body = 0; body < own->nbody; body++)
        envs__set_body(model, own, physics, body);
    for (int body = 1; envs__uses(task, ENVS_COM) && body < own->nbody; body++)
        envs__set_centre(model, own, physics, body);
    for (int joint = 0; joint < own->njnt; joint++)
        envs__set_joint(model, own, physics, joint);
    for (int tendon = 0; tendon < own->ntendon; tendon++)
        envs__set_tendon(model, own, physics, tendon);
    envs__set_gains(instance, own);
    envs__set_servos(instance);
    envs__set_slope(instance, own);

    // Contacts: the surfaces, the model's pairs, and the exceptions that need pairs too.
    for (int surface = 0; surface < envs__surface_count(own); surface++)
        envs__set_surface(model, own, physics, surface);
    for (int pair = 0; pair < own->npair; pair++) {
        if (task->listed_pairs)
            envs__mix_pair(model, model, pair);
        envs__set_pair(model, own, physics, pair);
    }
    if (task->candidate_count > 0)
        envs__fill_pair_list(&instance->pairs, model, own, physics, task->candidates,
                             task->candidate_count);

    if (task != task->exact)
        envs__suit_level(instance);

    // Last, the solver's constants, which depend on all of those.
    envs__derive_constants(instance);
}

/* ==== [guard] Catching MuJoCo's errors and warnings ========================================== */

// MuJoCo reports an error by calling a hook that must not return. Ours jumps back to the call that
// began the work, which then reports a failure.

// A call into MuJoCo that is under way on this thread.
typedef struct {
    jmp_buf escape;
    char *message;
} envs__guard;

static __thread envs__guard *envs__active_guard; // NULL outside such a call

// One of MuJoCo's two process-wide hooks, and what the host program had there.
typedef void (*envs__handler)(const char *message);
typedef struct {
    envs__handler host;
    int installed;
} envs__hook;

// The hooks are ours while any task lives. The lock is for these three.
static envs__hook envs__error_hook, envs__warning_hook;
static int envs__live_tasks;
static char envs__hooks_locked;

// A warning inside our calls is dropped, since MuJoCo also counts it. The host's are passed on.
static void envs__on_warning(const char *message)
{
    if (!envs__active_guard && envs__warning_hook.host)
        envs__warning_hook.host(message);
}

// Takes each of MuJoCo's errors, on any thread.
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

    // With no hook of the host's, raise it again for MuJoCo's default handling.
    mju_user_error = NULL;
#if ENVS__SINCE(3, 0, 0)
    mju_error("%s", message);
#else
    mju_error(message);
#endif
}

// Puts our handler into one of MuJoCo's slots while tasks live, and takes it out when none does.
static void envs__update_hook(envs__hook *hook, envs__handler *slot, envs__handler ours)
{
    // A handler that was set over ours may call ours. Going on top of it again could make a loop,
    // so that one is left in place.
    if (envs__live_tasks > 0 && *slot != ours && (!hook->installed || !*slot)) {
        hook->host = *slot;
        hook->installed = 1;
        *slot = ours;
    } else if (envs__live_tasks == 0 && *slot == ours) {
        hook->installed = 0;
        *slot = hook->host;
    }
}

// Waits for a lock by spinning, which needs no library of threads.
static void envs__lock(char *locked) // NOLINT(readability-non-const-parameter): it is written
{
    while (__atomic_test_and_set(locked, __ATOMIC_ACQUIRE))
        continue;
}

// The first task installs the hooks, and the last one gives them back.
static void envs__count_tasks(int added)
{
    envs__lock(&envs__hooks_locked);
    envs__live_tasks += added;
    envs__update_hook(&envs__error_hook, &mju_user_error, envs__on_error);
    envs__update_hook(&envs__warning_hook, &mju_user_warning, envs__on_warning);
    __atomic_clear(&envs__hooks_locked, __ATOMIC_RELEASE);
}

// Declares a function of another library under a name of ours, so that it needs no header or
// feature macro. Its address is NULL if the program is linked without it.
#define ENVS__QUOTE(text) #text
#define ENVS__SYMBOL(prefix, name) ENVS__QUOTE(prefix) name
#define ENVS__IMPORT(name) __asm__(ENVS__SYMBOL(__USER_LABEL_PREFIX__, name)) __attribute__((weak))

#if ENVS__SINCE(3, 10, 0)
// A host's log handler takes the place of both hooks. But a thread can have a handler of its own,
// which comes first; MuJoCo exports this for its Python bindings.
extern mjfLogHandler envs__set_thread_handler(mjfLogHandler)
    ENVS__IMPORT("_mjPRIVATE_setTlsLogHandler");

// The same as the two hooks, for this thread alone.
static void envs__on_log(const mjLogMessage *message)
{
    if (message->level == mjLOG_ERROR)
        envs__on_error(message->subject);
}
#endif

// Runs the work, and returns 0 if an error jumps out of it. It is a function of its own so that the
// jump can spoil none of the caller's variables.
static int envs__run_until_error(envs__guard *guard, void (*work)(void *), void *argument)
{
    if (setjmp(guard->escape))
        return 0;
    work(argument);
    return 1;
}

// Runs work(argument). If an error cuts it short, returns 0 and puts the reason in `message`.
static int envs__guarded(void (*work)(void *), void *argument, char message[ENVS__MESSAGE_SIZE])
{
    // Make this the thread's guard. Guards may nest, as when a callback runs another task.
    envs__guard guard, *const outer = envs__active_guard;
    guard.message = message;
    envs__active_guard = &guard;
#if ENVS__SINCE(3, 10, 0)
    mjfLogHandler handler =
        envs__set_thread_handler ? envs__set_thread_handler(envs__on_log) : NULL;
#endif

    // Do the work, and then put back whatever was there before.
    int finished = envs__run_until_error(&guard, work, argument);
#if ENVS__SINCE(3, 10, 0)
    if (envs__set_thread_handler)
        envs__set_thread_handler(handler);
#endif
    envs__active_guard = outer;
    return finished;
}

/* ==== [divergence] Noticing that a simulation has broken down ================================ */

static const char envs__too_fast[] = "a joint is faster than max_speed";
static const char envs__unstarted[] = "no episode has been started";

// Puts the state back to the keyframe, at time 0.
static void envs__reset_data(envs__instance *instance)
{
    mjData *data = instance->data;
    envs__end_step(instance);
    mj_resetDataKeyframe(instance->model, data, instance->task->config.keyframe);
    data->time = 0;

    // MuJoCo words a warning only when its count is 0, and version 2 does so in a buffer that all
    // threads share. So the counts start at 1.
    for (int i = 0; i < mjNWARNING; i++)
        data->warning[i].number = 1;
}

// One of MuJoCo's warnings in plain words.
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
static const char *envs__divergence_cause(envs__instance *instance)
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

    // MuJoCo checks speeds only at the start of a step, and objects only at 1e10, which is far too
    // late for a reward.
    for (int i = 0; i < instance->task->nominal->nv; i++)
        if (!envs__is_finite(data->qvel[i]) ||
            fabs(data->qvel[i]) > instance->task->config.max_speed)
            return envs__too_fast;
    return NULL;
}

// Runs part of an episode, unless it has already failed. It fails now if MuJoCo raises an error, or
// if the state that is left cannot be trusted.
static void envs__simulate_guarded(envs__instance *instance, void (*work)(void *))
{
    if (instance->failure)
        return;
    int finished = envs__guarded(work, instance, instance->message);
    instance->failure = finished ? envs__divergence_cause(instance) : instance->message;
}

ENVS_API const char *envs_failure(const void *instance)
{
    return instance ? ((const envs__instance *)instance)->failure : "the instance is NULL";
}

ENVS_API int envs_is_too_fast(const void *instance)
{
    return envs_failure(instance) == envs__too_fast;
}

/* ==== [sharing] Copies of a model that share its meshes ====================================== */

// Each instance needs a model of its own, to hold its episode's physics. But nearly all of a large
// model is meshes, textures and the boxes around them, which no episode changes. So a copy has its
// own small arrays, and points at the original's large ones.

// Where an mjModel keeps each of its arrays. They lie in its buffer in this order.
typedef struct {
    const char *name;
    size_t offset;
} envs__model_array;

#pragma push_macro("X")
#undef X
#define X(type, name, rows, columns) {#name, offsetof(mjModel, name)},
static const envs__model_array envs__model_arrays[] = {MJMODEL_POINTERS};
#pragma pop_macro("X")

// Where one of those arrays starts; or past the last, where the buffer ends.
static const char *envs__array_start(const mjModel *model, int index)
{
    const char *start = (const char *)model->buffer + model->nbuffer;
    if (index < ENVS__COUNT(envs__model_arrays))
        memcpy((void *)&start, (const char *)model + envs__model_arrays[index].offset,
               sizeof start);
    return start;
}

// Whether copies share an array.
static int envs__is_shared(const char *name)
{
    static const char *const prefixes[] = {"mesh_", "tex_", "skin_", "bvh_", "oct_"};
    for (int i = 0; i < ENVS__COUNT(prefixes); i++)
        if (strncmp(name, prefixes[i], strlen(prefixes[i])) == 0)
            return 1;
    return 0;
}

// Writes a copy of a compiled model into a block: the struct, and then its own arrays. It returns
// their size, and with no block does only that.
static size_t envs__copy_model(const mjModel *model, char *block)
{
    size_t used = sizeof *model;
    if (block)
        memcpy(block, model, sizeof *model);
    for (int i = 0; i < ENVS__COUNT(envs__model_arrays); i++) {
        if (envs__is_shared(envs__model_arrays[i].name))
            continue;

        // An array reaches to where the next one starts.
        const char *start = envs__array_start(model, i);
        size_t size = (size_t)(envs__array_start(model, i + 1) - start);
        if (block) {
            void *own = memcpy(block + used, start, size);
            memcpy(block + envs__model_arrays[i].offset, (const void *)&own, sizeof own);
        }
        used += (size + 7) / 8 * 8;
    }
    return used;
}

// The boxes that find a body's contacts are placed from its centre of mass, and are shared. So where
// that centre can move, they grow by as much. MuJoCo also stops marking the boxes for a viewer.
static envs_status envs__prepare_boxes(envs_task *task, envs_error *error)
{
#if ENVS__SINCE(3, 0, 0)
    mjModel *model = task->nominal;
    for (const envs__change *c = task->changes; c < task->changes + task->change_count; c++)
        for (int axis = 0; c->param.kind == ENVS_COM && axis < 3 * model->nbody; axis++)
            for (int i = 0; c->covers[axis] && i < model->body_bvhnum[axis / 3]; i++) {
                mjtNum *half_sizes = model->bvh_aabb + 6 * (model->body_bvhadr[axis / 3] + i) + 3;
                for (int k = 0; k < 3; k++)
                    half_sizes[k] += fmax(-c->param.lo, c->param.hi);
            }
#endif
#if ENVS__SINCE(3, 1, 2)
    model->vis.global.bvactive = 0;
#endif
    (void)task, (void)error;
    return ENVS_OK;
}

/* ==== [instances] Opening and closing a simulated robot ====================================== */

// An instance allocates all that it needs when it is opened, so that a step allocates nothing.

ENVS_API mjModel *envs_model(void *instance)
{
    return envs__watch(instance)->model;
}

ENVS_API mjData *envs_data(void *instance)
{
    return envs__watch(instance)->data;
}

// Frees an instance, even one that is only half made.
static void envs__close(void *handle)
{
    if (!handle)
        return;
    const envs__instance *instance = (const envs__instance *)handle;
    if (instance->user && instance->task->config.callbacks.close)
        instance->task->config.callbacks.close(instance->user);
    mj_deleteData(instance->data);
    ENVS_FREE(handle);
}

// Makes an instance's model a copy of its task's. The copy's sensors and actuators act at once,
// since [signals] delays them.
static void envs__take_model(envs__instance *instance)
{
    envs__copy_model(instance->task->exact->nominal, (char *)instance->model);
    instance->model->opt = instance->task->nominal->opt;
    envs__disable_own_delays(instance->model, instance->task->config.revision);
    envs__choose_sensors(instance);
}

// Gives an instance its data. It runs under a guard.
static void envs__make_data(void *handle)
{
    envs__instance *instance = (envs__instance *)handle;
    instance->data = mj_makeData(instance->model);
}

// Takes room for an array from a block of memory, on a boundary of 8 bytes. With no block it only
// adds to `used`, which measures the block that will be needed.
static void *envs__carve_array(char *block, size_t *used, size_t count, size_t size)
{
    void *array = block ? block + *used : NULL;
    *used += (count * size + 7) / 8 * 8;
    return array;
}

#define ENVS__CARVE(type, used, count) ((type *)envs__carve_array(block, used, count, sizeof(type)))

// One degree of freedom's damping and dry friction, where a [coarse] model applies them itself.
struct envs__drag {
    int dof;
    double damping, friction;
};

// Takes room for a history and its paths.
static envs__signals envs__carve_signals(char *block, size_t *used, int width, int rows)
{
    envs__signals signals = {width, rows, NULL, NULL};
    signals.history = ENVS__CARVE(double, used, (size_t)rows *width);
    signals.paths = ENVS__CARVE(envs__signal_path, used, (size_t)width);
    return signals;
}

// An instance is one block: the struct, and then its arrays. This places those, and gives its size.
static size_t envs__place_arrays(const envs_task *task, envs__instance *instance, char *block)
{
    // The struct, the two histories, and the arrays that have an element for each control.
    size_t used = 0, controls = (size_t)task->nominal->nu, pairs = (size_t)task->candidate_count;
    envs__carve_array(block, &used, 1, sizeof *instance);
    instance->sensed = envs__carve_signals(block, &used, task->channel_count, task->sensed_rows);
    instance->sent = envs__carve_signals(block, &used, (int)controls, task->sent_rows);
    instance->motor_states = ENVS__CARVE(envs__motor_state, &used, controls);
    instance->controls = ENVS__CARVE(double, &used, controls);
    instance->control_gains = ENVS__CARVE(double, &used, controls);
    instance->reported = ENVS__CARVE(double, &used, controls);
    instance->drives = ENVS__CARVE(envs__drive, &used, controls);
    instance->action = ENVS__CARVE(double, &used, controls);
    instance->last_action = ENVS__CARVE(double, &used, controls);

    // What expressions read, and what they work out.
    const mjModel *model = task->nominal;
    size_t parts = task->part_count ? (size_t)(model->nbody + model->nsite + model->ngeom) : 0;
    instance->parts = ENVS__CARVE(envs__part_state, &used, parts);
    instance->forces = ENVS__CARVE(double, &used, (size_t)model->nv);
    instance->commands =
        ENVS__CARVE(envs__command_state, &used, (size_t)task->config.command_count);
    instance->judged = ENVS__CARVE(double, &used, (size_t)task->rules.count);
    instance->seen = ENVS__CARVE(double, &used, (size_t)task->observation.count);
    instance->computed = envs__carve_signals(block, &used, task->observation.output_count, 0);
    instance->stack =
        ENVS__CARVE(float, &used, task->config.history ? (size_t)envs__obs_dim(task) : 0);
    instance->channel_addresses = ENVS__CARVE(const double *, &used, (size_t)task->channel_count);
    instance->rule_addresses = ENVS__CARVE(const double *, &used, (size_t)task->rules.input_count);
    instance->pushes = ENVS__CARVE(envs__push, &used, (size_t)model->nbody);

    // Its own model, and a state of that.
    instance->model = (mjModel *)envs__carve_array(block, &used, 1, envs__copy_model(model, NULL));
    instance->begun_state = ENVS__CARVE(mjtNum, &used, (size_t)(model->nq + model->nv));
    instance->drags = ENVS__CARVE(envs__drag, &used, (size_t)model->nv);

    // The longer list of [pairs], and its table of names.
#define ENVS__PLACE(type, name, width)                                                             \
    instance->pairs.name = ENVS__CARVE(type, &used, pairs * (width));
    ENVS__PAIR_ARRAYS(ENVS__PLACE)
#if ENVS__SINCE(2, 3, 1)
    size_t slots = pairs ? (size_t)task->nominal->nnames_map + 2 * pairs : 0;
    instance->pairs.names_map = ENVS__CARVE(int, &used, slots);
#endif
    return used;
}

// Makes an instance of a task, or returns NULL if there is no memory.
static void *envs__open(void *user)
{
    // Measure its block of memory, allocate that, and place the arrays in it.
    const envs_task *task = (const envs_task *)user;
    envs__instance measured;
    char *block =
        task ? (char *)envs__allocate_zeroed(1, envs__place_arrays(task, &measured, NULL)) : NULL;
    if (!block)
        return NULL;
    envs__instance *instance = (envs__instance *)(void *)block;
    envs__place_arrays(task, instance, block);

    // It counts as failed until its first reset.
    instance->task = task;
    instance->physics.changes = task->changes;
    instance->physics.count = task->change_count;
    instance->held_change = -1;
    instance->failure = envs__unstarted;

    // MuJoCo allocates the data, and raises an error if it cannot.
    envs__take_model(instance);
    if (!envs__guarded(envs__make_data, instance, instance->message) || !instance->data) {
        envs__close(instance);
        return NULL;
    }
    envs__prepare_programs(instance);

    // The callbacks may want state of their own.
    const envs_callbacks *callbacks = &task->config.callbacks;
    instance->user = callbacks->open ? callbacks->open(callbacks->user) : callbacks->user;
    if (callbacks->open && !instance->user) {
        envs__close(instance);
        return NULL;
    }
    return instance;
}

// Hands out the story's reset and step, with the sizes that a learner needs.
ENVS_API simprior_env envs_episodic(envs_task *task)
{
    simprior_env env;
    env.obs_dim = task ? envs__obs_dim(task) : 0;
    env.action_dim = task ? (int)task->nominal->nu : 0;
    env.theta_dim = task ? task->config.param_count : 0;
    env.max_steps = task ? task->config.max_steps : 0;
    env.user = task;
    env.open = envs__open;
    env.close = envs__close;
    env.reset = envs__reset;
    env.step = envs__step;
    return env;
}

/* ==== [compiler] Handing a file or text to MuJoCo's compiler ================================= */

#define ENVS__PATH 4096 // the most that realpath writes

// A model on its way in. All that it holds is released by its owner, even after an error.
typedef struct {
    const char *name; // of the file
    const char *xml;  // the text to use in place of the file's, or NULL
    const char *save; // the config's save_path
    mjVFS files;      // 2 MB in MuJoCo 2, so not for the stack
    mjModel *model;
    int is_urdf;
    int moves_centres;        // of mass, so that no body may be compiled as "simple"
    char *source, *converted; // the file's text, and that of a URDF as MJCF
    FILE *scratch;
#if ENVS__SINCE(3, 2, 0)
    mjSpec *spec;
#endif
    char message[ENVS__MESSAGE_SIZE];
} envs__compile_job;

// Compiles the job's file or text. If that fails, its model is NULL and its message says why.
static void envs__compile(envs__compile_job *job)
{
    // MuJoCo reads only files, so text goes into its virtual file system.
    mj_deleteVFS(&job->files);
    mj_defaultVFS(&job->files);
    if (job->xml) {
        int size = (int)strlen(job->xml);
#if ENVS__SINCE(3, 1, 3)
        mj_addBufferVFS(&job->files, job->name, job->xml, size);
#else
        if (mj_makeEmptyFileVFS(&job->files, job->name, size) == 0)
            memcpy(job->files.filedata[0], job->xml, (size_t)size);
#endif
    }
    job->model = mj_loadXML(job->name, &job->files, job->message, ENVS__MESSAGE_SIZE);
}

/* ==== [plugins] Loading MuJoCo's plugins ===================================================== */

#if ENVS__SINCE(3, 0, 0)
// What dladdr tells of an address.
typedef struct {
    const char *file;
    void *base;
    const char *symbol;
    void *address;
} envs__dl_info;

extern int envs__dladdr(const void *, envs__dl_info *) ENVS__IMPORT("dladdr");
extern char *envs__realpath(const char *, char *) ENVS__IMPORT("realpath");
#endif

// Loads the plugins that came with the library in use, once. Returns whether it has just done so.
static int envs__load_plugins(void)
{
#if ENVS__SINCE(3, 0, 0)
    // Find the library's own file, from the address of some text that lies in it.
    static int tried;
    envs__dl_info origin;
    char folder[ENVS__PATH + 32];
    if (tried++ || mjp_getPlugin("mujoco.pid", NULL) || !envs__dladdr || !envs__realpath ||
        !envs__dladdr(mj_versionString(), &origin) || !envs__realpath(origin.file, folder))
        return 0;

    // Python's package keeps them beside the library; conda and the makers' release, under bin.
    static const char *const places[] = {"/plugin", "/../bin/mujoco_plugin"};
    char *end = strrchr(folder, '/');
    for (int i = 0; end && i < ENVS__COUNT(places); i++) {
        snprintf(end, 32, "%s", places[i]);
        mj_loadAllPluginLibraries(folder, NULL);
    }
    return 1;
#else
    return 0;
#endif
}

/* ==== [urdf] Giving motors to a URDF ========================================================= */

// A URDF has no actuators, only an `effort` for each joint. Each revolute, continuous or prismatic
// joint gets a motor of its own name, within that effort.

// The whole of an open file, or NULL.
static char *envs__read_text(FILE *file)
{
    long size = fseek(file, 0, SEEK_END) == 0 ? ftell(file) : -1;
    char *text = size < 0 || fseek(file, 0, SEEK_SET) != 0 ? NULL : ENVS__NEW(char, size);
    if (text && fread(text, 1, (size_t)size, file) != (size_t)size)
        text[0] = '\0';
    return text;
}

// The name in the next tag of some XML, past any comments and declarations; or NULL.
static const char *envs__next_tag(const char *text)
{
    while (text && (text = strchr(text, '<')) != NULL) {
        // "<!" and "<?" open no element, so skip to where they end.
        if (text[1] != '!' && text[1] != '?')
            return text + 1;
        text = strstr(text, strncmp(text, "<!--", 4) == 0 ? "-->" : ">");
    }
    return NULL;
}

// Whether some text starts with a word of XML.
static int envs__is_word(const char *text, const char *word)
{
    size_t length = strlen(word);
    return text && strncmp(text, word, length) == 0 && strchr(" \t\r\n/>=", text[length]);
}

// Whether a joint gets a motor: a hinge or a slide that is alone on its body. A planar joint is
// three of MuJoCo's on one body, and like a floating one is not driven.
static int envs__takes_motor(const mjModel *model, int joint)
{
    return (model->jnt_type[joint] == mjJNT_HINGE || model->jnt_type[joint] == mjJNT_SLIDE) &&
           model->body_jntnum[model->jnt_bodyid[joint]] == 1;
}

// Whether `body` is a solid part of a fixed base that `joint` hangs from. Linked bodies never
// collide, but MuJoCo makes an exception of such a base, which could then jam the joint.
static int envs__could_jam(const mjModel *model, int joint, int body)
{
    return model->body_weldid[model->body_parentid[model->jnt_bodyid[joint]]] == 0 &&
           model->body_weldid[body] == 0 && model->body_geomnum[body] > 0;
}

#if ENVS__SINCE(3, 2, 0)

// Compiles the spec in place of the job's model, if it can be compiled.
static int envs__recompile(envs__compile_job *job)
{
    // The old model is kept until there is a new one.
    mjModel *model = mj_compile(job->spec, &job->files);
    if (model) {
        mj_deleteModel(job->model);
        job->model = model;
    }
    return model != NULL;
}

// A URDF names a mesh as in "package://robot/meshes/arm.stl", which MuJoCo does not follow. This
// tries ever shorter endings of that, from the URDF's folder, the three above it, and a "meshes"
// in any of those.
static void envs__find_mesh(const char *urdf, mjsMesh *mesh)
{
    const char *slash = strrchr(urdf, '/');
    int folder = slash ? (int)(slash - urdf) + 1 : 0;
    char guess[ENVS__PATH], found[ENVS__PATH];
    for (const char *ending = mjs_getString(mesh->file); envs__realpath && ending;) {
        // Try this ending in four folders, each without "meshes" and with it.
        for (int i = 0; i < 8; i++) {
            snprintf(guess, sizeof guess, "%.*s%.*s%s%s", folder, urdf, 3 * (i / 2), "../../../",
                     i % 2 ? "meshes/" : "", ending);
            if (envs__realpath(ending[0] == '/' && i == 0 ? ending : guess, found)) {
                mjs_setString(mesh->file, found);
                return;
            }
        }

        // Drop its first folder, and try again.
        slash = strchr(ending, '/');
        ending = slash ? slash + strspn(slash, "/") : NULL;
    }
}

// Adds the motors, on a MuJoCo that can edit a model. It has already made each effort its joint's
// limit.
static int envs__add_motors(envs__compile_job *job, const char *urdf)
{
    // Parse the URDF into a form that can be edited. Fixed links stay bodies, so that they can be
    // named.
    (void)urdf;
    job->spec = mj_parseXML(job->name, &job->files, job->message, ENVS__MESSAGE_SIZE);
    if (!job->spec)
        return 0;
#if ENVS__SINCE(3, 2, 5)
    job->spec->compiler.fusestatic = 0;
#else
    job->spec->fusestatic = 0;
#endif

    // If MuJoCo could not load it alone, the likely cause is its meshes' paths.
    mjsElement *mesh = job->model ? NULL : mjs_firstElement(job->spec, mjOBJ_MESH);
    for (; mesh; mesh = mjs_nextElement(job->spec, mesh)) {
        job->spec->strippath = 0;
        envs__find_mesh(job->name, mjs_asMesh(mesh));
    }

    // Compile it to learn its joints, and give each a motor of the same name.
    const mjModel *model = envs__recompile(job) ? job->model : NULL;
    for (int joint = 0; model && joint < model->njnt; joint++) {
        if (!envs__takes_motor(model, joint))
            continue;
        mjsActuator *motor = mjs_addActuator(job->spec, NULL);
        motor->trntype = mjTRN_JOINT;
        mjs_setString(motor->target, mj_id2name(model, mjOBJ_JOINT, joint));
#if ENVS__SINCE(3, 3, 4)
        mjs_setName(motor->element, mj_id2name(model, mjOBJ_JOINT, joint));
#else
        mjs_setString(motor->name, mj_id2name(model, mjOBJ_JOINT, joint));
#endif

        // Keep a fixed base from colliding with the link.
        for (int body = 0; body < model->nbody; body++) {
            if (!envs__could_jam(model, joint, body))
                continue;
            mjsExclude *exclude = mjs_addExclude(job->spec);
            mjs_setString(exclude->bodyname1, mj_id2name(model, mjOBJ_BODY, body));
            mjs_setString(exclude->bodyname2,
                          mj_id2name(model, mjOBJ_BODY, model->jnt_bodyid[joint]));
        }
    }

    // Compile it again, with the motors.
    if (model && envs__recompile(job))
        return 1;
    snprintf(job->message, ENVS__MESSAGE_SIZE, "%s", mjs_getError(job->spec));
    return 0;
}

#else

extern int envs__fileno(FILE *) ENVS__IMPORT("fileno");

// The text of a tag's attribute, with its length in *length; which is 0 if there is none.
static const char *envs__attribute(const char *tag, const char *name, int *length)
{
    // Go from one quoted value to the next, until the word before it is the name.
    const char *key = tag + strcspn(tag, " \t\r\n>");
    for (const char *open; *(open = key + strcspn(key, "\"'>")) == '"' || *open == '\'';) {
        const char *close = strchr(open + 1, *open);
        if (!close)
            break;
        *length = (int)(close - open - 1);
        if (envs__is_word(key + strspn(key, " \t\r\n"), name))
            return open + 1;
        key = close + 1;
    }
    *length = 0;
    return "";
}

// Writes a joint's motor as MJCF.
static void envs__write_motor(FILE *out, const char *urdf, const char *joint)
{
    // Find the <limit> inside the <joint> of that name, and its effort.
    const char *effort = "";
    int inside = 0, digits = 0, length;
    for (const char *tag = urdf; digits == 0 && (tag = envs__next_tag(tag)) != NULL;) {
        const char *name = envs__attribute(tag, "name", &length);
        if (envs__is_word(tag, "joint") || envs__is_word(tag, "/joint"))
            inside = (size_t)length == strlen(joint) && strncmp(name, joint, (size_t)length) == 0;
        else if (inside && envs__is_word(tag, "limit"))
            effort = envs__attribute(tag, "effort", &digits);
    }

    // Copy the effort as text, less any sign. One of zero, or none, sets no limit.
    int sign = (int)strspn(effort, " +-");
    effort += sign;
    digits -= sign;
    fprintf(out, "<actuator><motor name=\"%s\" joint=\"%s\"", joint, joint);
    if (digits > 0 && strchr("123456789", effort[strspn(effort, "0.")]))
        fprintf(out, " forcelimited='true' forcerange='-%.*s %.*s'", digits, effort, digits,
                effort);
    fprintf(out, "/></actuator>");
}

// Adds the motors, on a MuJoCo that can only write a model out as MJCF, to a file.
static int envs__add_motors(envs__compile_job *job, const char *urdf)
{
    if (!job->model)
        return 0;

    // Save it in a temporary file, and go to its last tag.
    char path[32], *end = NULL;
    FILE *out = job->scratch = envs__fileno ? tmpfile() : NULL;
    snprintf(path, sizeof path, "/dev/fd/%d", out ? envs__fileno(out) : -1);
    if (out && mj_saveLastXML(path, job->model, job->message, ENVS__MESSAGE_SIZE) &&
        (job->converted = envs__read_text(out)) != NULL)
        end = strstr(job->converted, "</mujoco>");
    snprintf(job->message, ENVS__MESSAGE_SIZE,
             "a URDF needs a temporary file, and none can be written");
    if (!end || fseek(out, (long)(end - job->converted), SEEK_SET) != 0)
        return 0;

    // Write over that tag: the motors, and what keeps a fixed base from colliding with its links.
    const mjModel *model = job->model;
    for (int joint = 0; joint < model->njnt; joint++) {
        if (!envs__takes_motor(model, joint))
            continue;
        envs__write_motor(out, urdf, mj_id2name(model, mjOBJ_JOINT, joint));
        for (int body = 0; body < model->nbody; body++)
            if (envs__could_jam(model, joint, body))
                fprintf(out, "<contact><exclude body1=\"%s\" body2=\"%s\"/></contact>",
                        mj_id2name(model, mjOBJ_BODY, body),
                        mj_id2name(model, mjOBJ_BODY, model->jnt_bodyid[joint]));
    }
    fprintf(out, "</mujoco>\n");

    // It is compiled under the URDF's name, so that its meshes are found.
    envs__release(job->converted);
    job->xml = job->converted = envs__read_text(out);
    if (!job->xml)
        return 0;
    mj_deleteModel(job->model);
    job->model = NULL;
    envs__compile(job);
    return job->model != NULL;
}

#endif

// If the job is a URDF, compiles it with motors. Returns 0 if that fails.
static int envs__complete_urdf(envs__compile_job *job)
{
    // Get its text.
    FILE *file = job->xml ? NULL : fopen(job->name, "rb");
    if (file) {
        job->source = envs__read_text(file);
        fclose(file);
    }

    // A URDF's first element is <robot>.
    const char *text = job->xml ? job->xml : job->source;
    job->is_urdf = envs__is_word(envs__next_tag(text), "robot");
    return !job->is_urdf || envs__add_motors(job, text);
}

/* ==== [loading] From a config's file or text to its model ==================================== */

// Passes on MuJoCo's complaint about the config's "xml" or "path", with advice if a newer version
// might not have made it.
static void envs__refuse_model(const char *field, char *complaint, envs_error *error)
{
    // Drop the newlines at its end.
    for (size_t end = strlen(complaint); end > 0 && complaint[end - 1] == '\n'; end--)
        complaint[end - 1] = '\0';

    // An unknown word may be a newer version's. Under MuJoCo 2, so may any fault in sound XML.
    int maybe_newer = strstr(complaint, "nrecognized") || strstr(complaint, "invalid keyword");
    if (!ENVS__SINCE(3, 0, 0))
        maybe_newer = !strstr(complaint, "XML parse error");
    const char *heading = strcmp(field, "xml") == 0 ? "xml " : "the model ";
    if (!maybe_newer)
        envs__report(error, ENVS_ERROR_MODEL, field, -1, heading, "does not compile: %s",
                     complaint);
    else
        envs__report(
            error, ENVS_ERROR_MODEL, field, -1, heading,
            "does not compile: %.280s\nThis is MuJoCo %s. If the model is for a newer one, "
            "build with that: in simprior, `make mujoco` installs one, or MUJOCO_DIR names one; "
            "elsewhere, see conda-forge's libmujoco.",
            complaint, mj_versionString());
}

// MuJoCo takes shortcuts for a "simple" body, a lone one whose mass is at its origin, and for
// frames that coincide. Neither holds once a centre of mass moves, so this undoes what it can.
static void envs__drop_shortcuts(envs__compile_job *job)
{
#if ENVS__SINCE(3, 11, 0)
    // The layout of the inertia matrix depends on which bodies are simple, so if any but the world
    // is, compile again.
    int has_simple = 0;
    for (int body = 1; body < job->model->nbody; body++)
        has_simple |= job->model->body_simple[body];
    if (has_simple && !job->spec)
        job->spec = mj_parseXML(job->name, &job->files, job->message, ENVS__MESSAGE_SIZE);
    mjsElement *body = has_simple && job->spec ? mjs_firstElement(job->spec, mjOBJ_BODY) : NULL;
    for (; body; body = mjs_nextElement(job->spec, body))
        mjs_asBody(body)->simple = 0;
    if (has_simple && (!job->spec || !envs__recompile(job)))
        return;
#elif !ENVS__SINCE(3, 0, 0)
    // In MuJoCo 2 they are only flags.
    memset(job->model->body_simple, 0, (size_t)job->model->nbody);
    memset(job->model->dof_simplenum, 0, (size_t)job->model->nv * sizeof(int));
#endif
    memset(job->model->body_sameframe, 0, (size_t)job->model->nbody);
    memset(job->model->geom_sameframe, 0, (size_t)job->model->ngeom);
    memset(job->model->site_sameframe, 0, (size_t)job->model->nsite);
}

// Writes the job's model as MJCF.
static void envs__save_model(envs__compile_job *job)
{
#if ENVS__SINCE(3, 2, 0)
    if (job->spec) {
        mj_saveXML(job->spec, job->save, job->message, ENVS__MESSAGE_SIZE);
        return;
    }
#endif
    mj_saveLastXML(job->save, NULL, job->message, ENVS__MESSAGE_SIZE);
}

// Compiles the job's model, by whatever that takes. It runs under a guard.
static void envs__load(void *argument)
{
    // Plugins are loaded only for a model that fails without them.
    envs__compile_job *job = (envs__compile_job *)argument;
    envs__compile(job);
    if (!job->model && envs__load_plugins())
        envs__compile(job);

    // One that still fails, or has no actuator, may be a URDF.
    if ((!job->model || envs__actuator_count(job->model) == 0) && !envs__complete_urdf(job)) {
        mj_deleteModel(job->model);
        job->model = NULL;
    }
    if (job->model && job->save)
        envs__save_model(job);
    if (job->model && job->moves_centres)
        envs__drop_shortcuts(job);
}

// Gives the task its nominal model, from this text, or if that is NULL from the config's path.
static envs_status envs__load_model(envs_task *task, const char *xml, envs_error *error)
{
    envs__compile_job *job = ENVS__NEW(envs__compile_job, 1);
    if (!job)
        return ENVS__NO_MEMORY(error);
    job->xml = xml;
    job->save = task->config.save_path;
    job->name = xml ? "envs_model.xml" : task->config.path;
    for (int i = 0; i < envs__listed_changes(&task->config); i++)
        job->moves_centres |= envs__change_at(&task->config, i).kind == ENVS_COM;

    // Load one model at a time: MuJoCo's plugins and its memory of the last one are process-wide.
    // That memory is larger than the model, and is not needed again.
    static char locked;
    envs__lock(&locked);
    int loaded = envs__guarded(envs__load, job, job->message) && job->model;
    mj_freeLastXML();
    __atomic_clear(&locked, __ATOMIC_RELEASE);

    // Keep the model, with its time step shortened if the config asks, or else say what went wrong.
    task->nominal = job->model;
    task->is_urdf = job->is_urdf;
    if (loaded)
        job->model->opt.timestep = fmin(job->model->opt.timestep, task->config.max_timestep);
    else
        envs__refuse_model(xml ? "xml" : "path", job->message, error);

    // Free whatever the job came to hold.
    if (job->scratch)
        fclose(job->scratch);
#if ENVS__SINCE(3, 2, 0)
    if (job->spec)
        mj_deleteSpec(job->spec);
#endif
    mj_deleteVFS(&job->files);
    envs__release(job->source);
    envs__release(job->converted);
    ENVS_FREE(job);
    return loaded ? ENVS_OK : ENVS_ERROR_MODEL;
}

/* ==== [lean] Faster physics for small robots ================================================= */

// Two of MuJoCo's economies cost a small robot more than they save: sorting the geoms to find which
// might touch, and warm-starting a solver that needs one or two iterations anyway. A lean model
// does neither. It lists every pair of geoms that MuJoCo could have chosen, so its motion differs
// only by rounding.

#define ENVS__LEAN_GEOMS 12
#define ENVS__LEAN_NAME 32
#define ENVS__LEAN_TEXT (ENVS__LEAN_GEOMS * ENVS__LEAN_GEOMS * (ENVS__LEAN_NAME + 16))

// Whether a model is small, has no pairs yet, and names each geom in a way that is safe in XML.
static int envs__can_list_pairs(const mjModel *model)
{
    int can = model->ngeom <= ENVS__LEAN_GEOMS && model->npair == 0;
    for (int geom = 0; can && geom < model->ngeom; geom++) {
        const char *name = envs__given_name(model, mjOBJ_GEOM, geom);
        can = name && strlen(name) <= ENVS__LEAN_NAME && !strpbrk(name, "<>&'");
    }
    return can;
}

// Copies the model's text, with the pairs added at the end. `out` has ENVS__LEAN_TEXT to spare.
static void envs__list_pairs(const mjModel *model, const char *xml, const char *end, char *out)
{
    // Write all but the closing tag, then a pair for each two geoms that may touch, then that tag.
    out += sprintf(out, "%.*s<contact>", (int)(end - xml), xml);
    for (int a = 0; a < model->ngeom; a++)
        for (int b = a + 1; b < model->ngeom; b++)
            if (envs__may_touch(model, a, b))
                out += sprintf(out, "<pair geom1='%s' geom2='%s'/>",
                               mj_id2name(model, mjOBJ_GEOM, a), mj_id2name(model, mjOBJ_GEOM, b));
    sprintf(out, "</contact>%s", end);
}

// Stops MuJoCo from looking for any contact but those of the listed pairs.
static void envs__use_pairs_only(mjModel *model)
{
#if !ENVS__SINCE(3, 0, 0)
    model->opt.collision = mjCOL_PAIR;
#else
    // MuJoCo 3 has no switch for that, but a geom with no type or affinity matches nothing.
    for (int geom = 0; geom < model->ngeom; geom++)
        model->geom_contype[geom] = model->geom_conaffinity[geom] = 0;
    for (int body = 0; body < model->nbody; body++)
        model->body_contype[body] = model->body_conaffinity[body] = 0;
#endif
}

// Makes the task's model lean, if the config asks for that.
static envs_status envs__make_lean(envs_task *task, envs_error *error)
{
    if (!task->config.lean)
        return ENVS_OK;

    // Listing the pairs takes a compiled model, so the text is compiled again with them added.
    const char *xml = task->config.xml, *end = xml ? strstr(xml, "</mujoco>") : NULL;
    if (end && !strstr(end + 1, "</mujoco>") && !task->is_urdf &&
        envs__can_list_pairs(task->nominal)) {
        char *text = (char *)ENVS_MALLOC(strlen(xml) + (size_t)ENVS__LEAN_TEXT);
        if (!text)
            return ENVS__NO_MEMORY(error);
        envs__list_pairs(task->nominal, xml, end, text);
        mj_deleteModel(task->nominal);
        task->nominal = NULL;
        envs_status status = envs__load_model(task, text, error);
        ENVS_FREE(text);
        if (status)
            return status;

        // Each pair gets the properties that its two geoms would have given.
        task->listed_pairs = 1;
        for (int pair = 0; pair < task->nominal->npair; pair++)
            envs__mix_pair(task->nominal, task->nominal, pair);
    }

    // Stop the search for contacts, also for a model that had listed all its own, and start the
    // solver cold.
    int any_solid = 0;
    for (int geom = 0; geom < task->nominal->ngeom; geom++)
        any_solid |= task->nominal->geom_contype[geom];
    if (task->listed_pairs || !any_solid)
        envs__use_pairs_only(task->nominal);
    task->nominal->opt.disableflags |= mjDSBL_WARMSTART;
    return ENVS_OK;
}

// Lets the user's own code change the model, before anything else here has looked at it.
static envs_status envs__edit_model(envs_task *task, envs_error *error)
{
    if (task->config.callbacks.edit)
        task->config.callbacks.edit(task->config.callbacks.user, task->nominal);
    (void)error;
    return ENVS_OK;
}

/* ==== [graph] All of a task's expressions, as operations on single numbers ==================== */

// While a task is made, each number of each expression is a node in one graph. A vector is only a
// list of nodes, so slices cost a step nothing. Equal nodes are made once, so neither does a let
// name or a reading that is used twice. At the end, programs are cut from the graph.
//
// After the first error every function here does nothing, and gives node 0 or an empty vector.

#define ENVS__BUCKETS 16384

typedef struct {
    envs_operation operation;
    envs_reading reading; // an input's
    int next;             // in its bucket, or 0
    int is_live;          // see envs__mark_live
    int is_output;        // of the observation, just as it is
    int place;            // among the values of the last program that was cut
} envs__node;

// Some entries in a row of the graph's `lists`.
typedef struct {
    int first, count;
} envs__vector;

// A text that is being read, and which element of the config it is.
typedef struct {
    const char *text, *at;
    const char *field, *heading;
    int index;
} envs__source_text;

struct envs__graph {
    envs_task *task;
    envs__node *nodes; // each after its operands; the first is the constant 0
    int *lists;
    int node_count, node_room, list_count, list_room;
    int buckets[ENVS__BUCKETS];

    envs__vector lets[ENVS_MAX_LETS]; // with a count of 0 until it is read, and -1 meanwhile
    envs__vector observed;            // a frame's nodes
    envs__source_text source;
    int depth;
    envs_status status;
    envs_error *error;
};

// Refuses the text that is being read. Unless `at` is NULL, the message shows that place in it.
__attribute__((format(printf, 3, 4))) static void
envs__refuse_text(envs__graph *graph, const char *at, const char *format, ...)
{
    if (graph->status)
        return;
    char fault[ENVS__MESSAGE_SIZE], place[128] = "";
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(fault, sizeof fault, format, arguments);
    va_end(arguments);

    // Of a long text, show the part about that place. Cut it only between characters of UTF-8.
    const envs__source_text *source = &graph->source;
    int column = at ? (int)(at - source->text) + 1 : 0;
    if (at) {
        const char *from = column > 48 ? at - 24 : source->text,
                   *to = from + mjMIN(strlen(from), 64);
        while (from < at && (*from & 0xc0) == 0x80)
            from++;
        while (to > from && (*to & 0xc0) == 0x80)
            to--;
        snprintf(place, sizeof place, "at character %d of \"%s%.*s%s\": ", column,
                 from > source->text ? "..." : "", (int)(to - from), from, *to ? "..." : "");
    }
    graph->status = ENVS__REFUSE_PART(graph->error, source->field, source->index, source->heading,
                                      "%s%s", place, fault);
    if (graph->error)
        graph->error->column = column;
}

// An array of the graph's, with room for `more` after the `count` that it has. After an error it is
// the same array.
static void *envs__make_room(envs__graph *graph, void *array, size_t size, int count, int more,
                             int *room)
{
    if (more > ENVS_MAX_NUMBERS - count)
        envs__refuse_text(graph, NULL, "the expressions have over %d numbers in all",
                          ENVS_MAX_NUMBERS);
    if (graph->status || count + more <= *room)
        return array;

    // Move it to one that is twice as large as it need be.
    void *larger = envs__allocate_zeroed(2 * (size_t)(count + more) + 256, size);
    if (!larger) {
        graph->status = ENVS__NO_MEMORY(graph->error);
        return array;
    }
    if (array)
        memcpy(larger, array, (size_t)count * size);
    envs__release(array);
    *room = 2 * (count + more) + 256;
    return larger;
}

// Adds a node, even if there is an equal one.
static int envs__add_node(envs__graph *graph, envs__node node)
{
    graph->nodes = (envs__node *)envs__make_room(graph, graph->nodes, sizeof node,
                                                 graph->node_count, 1, &graph->node_room);
    if (graph->status)
        return 0;
    graph->nodes[graph->node_count] = node;
    return graph->node_count++;
}

// The node that has these contents, which is added if it is new.
static int envs__node_for(envs__graph *graph, envs_operation operation, envs_reading reading)
{
    // Hash all that it holds.
    uint64_t bits;
    memcpy(&bits, &operation.value, sizeof bits);
    const int parts[] = {(int)operation.op,   operation.a, operation.b,
                         (int)reading.source, reading.id,  reading.first};
    uint64_t hash = bits;
    for (int i = 0; i < ENVS__COUNT(parts); i++)
        hash = (hash + (uint64_t)parts[i]) * 0x9e3779b97f4a7c15u;
    int *bucket = &graph->buckets[(hash >> 32) % ENVS__BUCKETS];

    // Look through that bucket. Constants go by their bits, since 0 is not -0.
    for (int id = *bucket; id && !graph->status; id = graph->nodes[id].next) {
        const envs_operation *has = &graph->nodes[id].operation;
        uint64_t has_bits;
        memcpy(&has_bits, &has->value, sizeof has_bits);
        if (has->op == operation.op && has->a == operation.a && has->b == operation.b &&
            has_bits == bits && envs__same_number(graph->nodes[id].reading, reading))
            return id;
    }
    envs__node node = {operation, reading, *bucket, 0, 0, 0};
    return *bucket = envs__add_node(graph, node);
}

static const envs_reading envs__no_reading = {ENVS_SENSOR, -1, 0, 0};

// The node of a constant.
static int envs__constant(envs__graph *graph, double value)
{
    if (!envs__is_finite(value))
        envs__refuse_text(graph, graph->source.at, "what ends here is never a finite number");
    envs_operation operation = {ENVS_OP_CONSTANT, 0, 0, value};
    return envs__node_for(graph, operation, envs__no_reading);
}

// The node of one number of a reading.
static int envs__input(envs__graph *graph, envs_reading reading, int index)
{
    envs_operation operation = {ENVS_OP_INPUT, 0, 0, 0};
    envs_reading number = {reading.source, reading.id, reading.first + index, 1};
    return envs__node_for(graph, operation, number);
}

// Whether a node is this constant.
static int envs__is_constant(const envs__graph *graph, int node, double value)
{
    const envs_operation *operation = &graph->nodes[node].operation;
    return operation->op == ENVS_OP_CONSTANT && operation->value == value;
}

// The node of an operation. One that has a single operand is given that twice.
static int envs__operation(envs__graph *graph, envs_operator op, int a, int b)
{
    // What is known now is worked out now.
    envs_operation one = graph->nodes[a].operation, other = graph->nodes[b].operation;
    if (one.op == ENVS_OP_CONSTANT && other.op == ENVS_OP_CONSTANT)
        return envs__constant(graph, envs__operate(op, one.value, other.value));

    // A square is quicker as a product, and a factor of 1 does nothing.
    if (op == ENVS_OP_POWER && envs__is_constant(graph, b, 2))
        op = ENVS_OP_MULTIPLY, b = a;
    if (op == ENVS_OP_MULTIPLY && envs__is_constant(graph, a, 1))
        return b;
    envs_operation operation = {op, a, b, 0};
    return envs__node_for(graph, operation, envs__no_reading);
}

// A vector whose entries are yet to be written.
static envs__vector envs__new_vector(envs__graph *graph, int count)
{
    graph->lists = (int *)envs__make_room(graph, graph->lists, sizeof(int), graph->list_count,
                                          count, &graph->list_room);
    envs__vector vector = {graph->list_count, graph->status ? 0 : count};
    graph->list_count += vector.count;
    return vector;
}

// One node of a vector. A single number stands for any.
static int envs__entry(const envs__graph *graph, envs__vector vector, int index)
{
    return vector.count == 0 ? 0 : graph->lists[vector.first + (vector.count == 1 ? 0 : index)];
}

// Adds a node at the end of a vector, which first moves if it is not the last in `lists`.
static void envs__extend(envs__graph *graph, envs__vector *vector, int node)
{
    if (vector->first + vector->count != graph->list_count) {
        envs__vector moved = envs__new_vector(graph, vector->count);
        for (int i = 0; i < moved.count; i++)
            graph->lists[moved.first + i] = graph->lists[vector->first + i];
        *vector = moved;
    }
    if (envs__new_vector(graph, 1).count > 0)
        graph->lists[vector->first + vector->count++] = node;
}

// One vector and then another.
static envs__vector envs__joined(envs__graph *graph, envs__vector one, envs__vector other)
{
    for (int i = 0; i < other.count; i++)
        envs__extend(graph, &one, envs__entry(graph, other, i));
    return one;
}

// A vector of one node; of one constant; and of a reading's numbers.
static envs__vector envs__single(envs__graph *graph, int node)
{
    envs__vector vector = {0, 0};
    envs__extend(graph, &vector, node);
    return vector;
}

static envs__vector envs__number(envs__graph *graph, double value)
{
    return envs__single(graph, envs__constant(graph, value));
}

static envs__vector envs__inputs(envs__graph *graph, envs_reading reading)
{
    // In revision 1, an actuator's control is the one that has its index.
    const mjModel *model = graph->task->nominal;
    if (graph->task->config.revision == 1 && reading.source == ENVS_CONTROL &&
        reading.id < model->nu) {
        int control = reading.id;
        reading.id = envs__actuator_of(model, control);
        reading.first = control - envs__slots_of(model, reading.id).control;
        reading.count = 1;
    }
    envs__vector vector = envs__new_vector(graph, reading.count);
    for (int i = 0; i < vector.count; i++)
        graph->lists[vector.first + i] = envs__input(graph, reading, i);
    return vector;
}

// An operation on each pair of two vectors' numbers. If their lengths differ, `at` is blamed.
static envs__vector envs__each(envs__graph *graph, envs_operator op, envs__vector a, envs__vector b,
                               const char *at)
{
    if (a.count != b.count && a.count != 1 && b.count != 1)
        envs__refuse_text(graph, at, "one side has %d numbers and the other has %d", a.count,
                          b.count);
    envs__vector result = envs__new_vector(graph, mjMAX(a.count, b.count));
    for (int i = 0; i < result.count; i++)
        graph->lists[result.first + i] =
            envs__operation(graph, op, envs__entry(graph, a, i), envs__entry(graph, b, i));
    return result;
}

// The same with a constant on the right.
static envs__vector envs__each_with(envs__graph *graph, envs_operator op, envs__vector a, double b)
{
    return envs__each(graph, op, a, envs__number(graph, b), NULL);
}

// A vector's numbers combined into one, from the left: their sum, say.
static envs__vector envs__reduce(envs__graph *graph, envs_operator op, envs__vector vector)
{
    int node = envs__entry(graph, vector, 0);
    for (int i = 1; i < vector.count; i++)
        node = envs__operation(graph, op, node, envs__entry(graph, vector, i));
    return envs__single(graph, node);
}

// Marks the nodes that a vector is worked out from, and no others.
static void envs__mark_live(envs__graph *graph, envs__vector vector)
{
    for (int id = 0; id < graph->node_count; id++)
        graph->nodes[id].is_live = 0;
    for (int i = 0; i < vector.count; i++)
        graph->nodes[envs__entry(graph, vector, i)].is_live = 1;

    // Operands come before their operations, so one sweep backwards finds them all.
    for (int id = graph->node_count - 1; id > 0; id--) {
        const envs_operation *operation = &graph->nodes[id].operation;
        if (graph->nodes[id].is_live && operation->op > ENVS_OP_CONSTANT)
            graph->nodes[operation->a].is_live = graph->nodes[operation->b].is_live = 1;
    }
}

// Whether a marked node is an input.
static int envs__is_live_input(const envs__graph *graph, int id)
{
    return graph->nodes[id].is_live && graph->nodes[id].operation.op == ENVS_OP_INPUT;
}

// Whether a marked node reads from a source, of the thing that has this id.
static int envs__reads_live(const envs__graph *graph, envs_source source, int id)
{
    for (int i = 0; i < graph->node_count; i++)
        if (envs__is_live_input(graph, i) && graph->nodes[i].reading.source == source &&
            graph->nodes[i].reading.id == id)
            return 1;
    return 0;
}

// Cuts from the graph the program that works out a vector.
static void envs__cut_program(envs__graph *graph, envs__vector outputs, envs__program *program)
{
    // Make room for the nodes that it needs.
    envs__mark_live(graph, outputs);
    int count = 0;
    for (int id = 0; id < graph->node_count; id++)
        count += graph->nodes[id].is_live;
    program->inputs = ENVS__NEW(envs_reading, count);
    program->operations = ENVS__NEW(envs_operation, count);
    program->outputs = ENVS__NEW(int, outputs.count);
    if (!graph->status && (!program->inputs || !program->operations || !program->outputs))
        graph->status = ENVS__NO_MEMORY(graph->error);
    if (graph->status)
        return;

    // Copy them in three passes: the inputs, the constants, and the rest.
    for (int pass = ENVS_OP_INPUT; pass <= ENVS_OP_ADD; pass++) {
        program->first_computed = program->count;
        for (envs__node *node = graph->nodes; node < graph->nodes + graph->node_count; node++) {
            envs_operation operation = node->operation;
            if (!node->is_live || mjMIN((int)operation.op, (int)ENVS_OP_ADD) != pass)
                continue;
            if (pass == ENVS_OP_INPUT)
                program->inputs[program->input_count++] = node->reading;
            if (pass == ENVS_OP_ADD)
                operation.a = graph->nodes[operation.a].place,
                operation.b = graph->nodes[operation.b].place;
            node->place = program->count;
            program->operations[program->count++] = operation;
        }
    }
    for (; program->output_count < outputs.count; program->output_count++)
        program->outputs[program->output_count] =
            graph->nodes[envs__entry(graph, outputs, program->output_count)].place;
}

// Gives a task an empty graph.
static envs_status envs__open_graph(envs_task *task, envs_error *error)
{
    envs__graph *graph = task->graph = ENVS__NEW(envs__graph, 1);
    if (!graph)
        return ENVS__NO_MEMORY(error);
    graph->task = task;
    graph->error = error;
    envs__constant(graph, 0);
    return graph->status;
}

// Frees it, once the task has all that it needs from it.
static void envs__close_graph(envs_task *task)
{
    if (task->graph) {
        envs__release(task->graph->nodes);
        envs__release(task->graph->lists);
    }
    envs__release(task->graph);
    task->graph = NULL;
}

/* ==== [words] What a name in an expression stands for ========================================= */

// A model's names may hold any character, such as the - of "left-hip". So a name in an expression
// is the longest that the model or the config has at that place.

static envs__vector envs__value_of(envs__graph *graph, const char *text, const char *field,
                                   int index, const char *heading);

// The names that every task has, unless its model has taken them.
enum {
    ENVS__ANGLES,
    ENVS__SPEEDS,
    ENVS__HOME,
    ENVS__FORCES,
    ENVS__ACTION,
    ENVS__LAST_ACTION,
    ENVS__TIME,
    ENVS__DT,
    ENVS__PI_WORD,
    ENVS__FIRST_LET
};
static const char *const envs__own_words[] = {"angles",      "speeds", "home", "forces", "action",
                                              "last_action", "time",   "dt",   "pi"};

// A task's words are those, then its let names, and then its commands. This gives one by its index,
// or NULL past the last.
static const char *envs__word(const envs_config *config, int index)
{
    int let = index - ENVS__FIRST_LET, command = let - config->let_count;
    return let < 0                           ? envs__own_words[index]
           : command < 0                     ? config->lets[let].name
           : command < config->command_count ? config->commands[command].name
                                             : NULL;
}

// The index of the first word that is this name, or -1.
static int envs__look_up_word(const envs_config *config, const char *name)
{
    for (int i = 0; envs__word(config, i); i++)
        if (strcmp(name, envs__word(config, i)) == 0)
            return i;
    return -1;
}

// Whether a byte can be part of a plain name. Those of UTF-8 can.
static int envs__is_letter(char c)
{
    return ((c | 32) >= 'a' && (c | 32) <= 'z') || (c >= '0' && c <= '9') || c == '_' || c == '#' ||
           (c & 0x80);
}

// How many such bytes a text starts with; with `dots`, those count too.
static size_t envs__plain_length(const char *text, int dots)
{
    size_t length = 0;
    while (envs__is_letter(text[length]) || (dots && text[length] == '.'))
        length++;
    return length;
}

// Checks that each let and each command has a plain name, which means nothing else.
static envs_status envs__check_words(envs_task *task, envs_error *error)
{
    const envs_config *config = &task->config;
    for (int i = 0; i < config->let_count + config->command_count; i++) {
        const char *name = envs__word(config, ENVS__FIRST_LET + i),
                   *field = i < config->let_count ? "lets" : "commands";
        int index = i < config->let_count ? i : i - config->let_count;
        if (!name || !name[0] || (name[0] >= '0' && name[0] <= '9') || strlen(name) > 64 ||
            name[envs__plain_length(name, 0)])
            return ENVS__REFUSE_PART(error, field, index, NULL,
                                     "needs a name of up to 64 letters, digits and _, "
                                     "with no digit first, not \"%.64s\"",
                                     name ? name : "");
        if (envs__look_up_word(config, name) != ENVS__FIRST_LET + i ||
            envs__names_a_reading(task->nominal, name))
            return ENVS__REFUSE_PART(error, field, index, NULL,
                                     "is called \"%s\", which already means something else", name);
    }
    return ENVS_OK;
}

// One number for each hinge or slide that an actuator pulls on, in the actuators' order: its
// reading from a source, or with `is_home` its position at the keyframe.
static envs__vector envs__over_actuated(envs__graph *graph, envs_source source, int is_home)
{
    const mjModel *model = graph->task->nominal;
    envs__vector vector = {0, 0};
    for (int actuator = 0; actuator < envs__actuator_count(model); actuator++) {
        for (int joint = 0; joint < model->njnt; joint++) {
            // A joint that has several actuators counts once.
            int counts = envs__is_hinge_or_slide(model, joint) &&
                         envs__lever_arm(model, actuator, joint) != 0;
            for (int earlier = 0; counts && earlier < actuator; earlier++)
                counts = envs__lever_arm(model, earlier, joint) == 0;
            if (counts)
                envs__extend(
                    graph, &vector,
                    is_home
                        ? envs__constant(graph, envs__home(graph->task)[model->jnt_qposadr[joint]])
                        : envs__input(graph, envs__whole_reading(model, source, joint), 0));
        }
    }
    return vector;
}

// What a let name stands for. Its text is read when it is first used.
static envs__vector envs__let_value(envs__graph *graph, int index, const char *at)
{
    const envs_let *let = &graph->task->config.lets[index];
    if (graph->lets[index].count < 0)
        envs__refuse_text(graph, at, "\"%s\" is defined by way of itself", let->name);
    if (graph->status)
        return envs__new_vector(graph, 0);
    if (graph->lets[index].count == 0) {
        char heading[96];
        snprintf(heading, sizeof heading, "let \"%s\": ", let->name);
        graph->lets[index].count = -1;
        graph->lets[index] = envs__value_of(graph, let->expression, "lets", index, heading);
    }
    return graph->lets[index];
}

// What one of the task's words stands for.
static envs__vector envs__word_value(envs__graph *graph, int word, const char *at)
{
    const envs_task *task = graph->task;
    switch (word) {
    case ENVS__ANGLES: return envs__over_actuated(graph, ENVS_POSITION, 0);
    case ENVS__SPEEDS: return envs__over_actuated(graph, ENVS_SPEED, 0);
    case ENVS__HOME: return envs__over_actuated(graph, ENVS_POSITION, 1);
    case ENVS__FORCES: return envs__over_actuated(graph, ENVS_FORCE, 0);
    case ENVS__ACTION:
        return envs__inputs(graph, envs__whole_reading(task->nominal, ENVS_ACTION, 0));
    case ENVS__LAST_ACTION:
        return envs__inputs(graph, envs__whole_reading(task->nominal, ENVS_LAST_ACTION, 0));
    case ENVS__TIME: return envs__inputs(graph, envs__whole_reading(task->nominal, ENVS_TIME, 0));
    case ENVS__DT: return envs__number(graph, envs_step_seconds(task));
    case ENVS__PI_WORD: return envs__number(graph, ENVS__PI);
    default: break;
    }

    // The rest are the config's own.
    int let = word - ENVS__FIRST_LET, command = let - task->config.let_count;
    if (command < 0)
        return envs__let_value(graph, let, at);
    envs_reading reading = {ENVS_COMMAND, command, 0, task->config.commands[command].count};
    return envs__inputs(graph, reading);
}

// The length of the longest name that a text starts with, or 0.
static size_t envs__longest_name(const envs__graph *graph, const char *text)
{
    char name[2 * ENVS__NAME];
    snprintf(name, sizeof name, "%s", text);
    for (size_t length = strlen(name); length > 0; length--) {
        // It cannot end in the middle of a word, or before a suffix.
        name[length] = '\0';
        envs_reading reading;
        if (text[length] != '.' &&
            !(envs__is_letter(text[length - 1]) && envs__is_letter(text[length])) &&
            (envs__look_up_word(&graph->task->config, name) >= 0 ||
             envs__look_up_reading(graph->task->nominal, name, &reading)))
            return length;
    }
    return 0;
}

// Says that nothing has a name, and what may have been meant.
static void envs__explain_name(const envs_task *task, const char *wrong,
                               char fault[ENVS__MESSAGE_SIZE])
{
    // With a suffix that is known, it is the thing before it that is missing.
    const mjModel *model = task->nominal;
    char stem[2 * ENVS__NAME];
    snprintf(stem, sizeof stem, "%s", wrong);
    envs_source source = envs__cut_suffix(stem);
    envs__choices parts = {{mjOBJ_BODY, mjOBJ_SITE, mjOBJ_GEOM}, NULL, 0};
    envs__name_scope scope = {envs__source_type(source), mjOBJ_UNKNOWN};
    if (envs__is_of_a_part(source)) {
        ENVS__EXPLAIN(fault, "the model has no body, site or geom \"%.64s\"", stem);
        envs__suggest(model, &parts, stem, fault);
    } else if (source != ENVS_SENSOR) {
        envs__find(model, scope, stem, &scope.first, fault);
    }

    // Otherwise the thing may be there, with the wrong suffix or none. Offer those that it has.
    if (source == ENVS_SENSOR) {
        ENVS__EXPLAIN(fault, "the model has no sensor or joint \"%.64s\"", wrong);
        if (strrchr(stem, '.'))
            *strrchr(stem, '.') = '\0';
    }
    int offered = 0;
    for (int other = ENVS_POSITION; other <= ENVS_AIR_TIME; other++) {
        envs_reading reading;
        envs_label name = envs__append(envs__plain_label(stem, NULL, 0), envs__suffixes[other]);
        size_t used = strlen(fault);
        if (envs__look_up_reading(model, name.name, &reading) && reading.count > 0)
            snprintf(fault + used, ENVS__MESSAGE_SIZE - used, "%s%.48s",
                     offered++ ? ", " : "; there is ", name.name);
    }

    // Failing that, offer the nearest bare names.
    const char *words[ENVS__FIRST_LET + ENVS_MAX_LETS + ENVS_MAX_COMMANDS];
    envs__choices bare = {{mjOBJ_SENSOR, mjOBJ_JOINT, mjOBJ_UNKNOWN}, words, 0};
    for (; envs__word(&task->config, bare.word_count); bare.word_count++)
        words[bare.word_count] = envs__word(&task->config, bare.word_count);
    if (source == ENVS_SENSOR && offered == 0)
        envs__suggest(model, &bare, wrong, fault);
}

// What a name stands for. The model's own names come before the task's words.
static envs__vector envs__name_value(envs__graph *graph, const char *name, const char *at)
{
    const envs_task *task = graph->task;
    envs_reading reading = envs__no_reading;
    int word = envs__look_up_word(&task->config, name);
    int is_reading = envs__look_up_reading(task->nominal, name, &reading);
    envs__vector vector =
        is_reading || word < 0 ? envs__inputs(graph, reading) : envs__word_value(graph, word, at);
    if (vector.count > 0 || graph->status)
        return vector;

    // It is wrong, or has no numbers in this model. A name that is all the text needs no place.
    char fault[ENVS__MESSAGE_SIZE];
    if (is_reading || word >= 0)
        ENVS__EXPLAIN(fault, "\"%.64s\" needs %s", name,
                      !is_reading && word < ENVS__ACTION ? "an actuator on a hinge or a slide"
                      : !is_reading || reading.source == ENVS_CONTROL
                          ? "an actuator that has a control"
                          : "a free or ball joint");
    else
        envs__explain_name(task, name, fault);
    envs__refuse_text(graph, strcmp(name, graph->source.text) == 0 ? NULL : at, "%s", fault);
    return vector;
}

/* ==== [parser] From the text of an expression to its nodes ==================================== */

// There is one function for each line of the grammar. It reads from where the last one stopped.
//
//     comparison = sum [("<" | "<=" | ">" | ">=" | "==" | "!=") sum]
//     sum        = product {("+" | "-") product}
//     product    = signed {("*" | "/") signed}
//     signed     = ("-" | "+") signed | indexed ["^" signed]
//     indexed    = atom {"[" index "]" | "[" [from] ":" [to] [":" [step]] "]"}
//     atom       = number | name | function "(" list ")" | "(" comparison ")" | "[" list "]"

static envs__vector envs__parse_comparison(envs__graph *graph);

// Passes any white space, and gives the place that it comes to.
static const char *envs__next(envs__graph *graph)
{
    return graph->source.at += strspn(graph->source.at, " \t\r\n");
}

// Passes a symbol, if it comes next.
static int envs__accept(envs__graph *graph, const char *symbol)
{
    if (graph->status || strncmp(envs__next(graph), symbol, strlen(symbol)) != 0)
        return 0;
    graph->source.at += strlen(symbol);
    return 1;
}

// Passes a symbol that must come next.
static void envs__expect(envs__graph *graph, const char *symbol)
{
    if (!envs__accept(graph, symbol))
        envs__refuse_text(graph, graph->source.at, "expected \"%s\"", symbol);
}

// The length of the decimal number that a text starts with, or 0.
static size_t envs__number_length(const char *text)
{
    // Digits, with a point among them or not.
    const char *digits = "0123456789";
    size_t whole = strspn(text, digits), length = whole;
    if (text[length] == '.')
        length += 1 + strspn(text + length + 1, digits);
    if (length == 0 || (whole == 0 && length == 1))
        return 0;

    // An exponent counts only if it has digits.
    if ((text[length] | 32) != 'e')
        return length;
    size_t sign = text[length + 1] == '-' || text[length + 1] == '+';
    size_t exponent = strspn(text + length + 1 + sign, digits);
    return exponent > 0 ? length + 1 + sign + exponent : length;
}

// The functions, each with its operation and the numbers of arguments that it takes.
static const struct {
    const char *name;
    envs_operator op;
    int least, most;
    const char *takes;
} envs__functions[] = {
    {"sum", ENVS_OP_ADD, 1, 1, "one argument"},
    {"norm", ENVS_OP_SQRT, 1, 1, "one argument"},
    {"abs", ENVS_OP_ABS, 1, 1, "one argument"},
    {"sqrt", ENVS_OP_SQRT, 1, 1, "one argument"},
    {"exp", ENVS_OP_EXP, 1, 1, "one argument"},
    {"sin", ENVS_OP_SIN, 1, 1, "one argument"},
    {"cos", ENVS_OP_COS, 1, 1, "one argument"},
    {"min", ENVS_OP_MIN, 1, 2, "one argument or two"},
    {"max", ENVS_OP_MAX, 1, 2, "one argument or two"},
    {"clip", ENVS_OP_MAX, 3, 3, "three arguments: x, lo and hi"},
    {"previous", ENVS_OP_PREVIOUS, 1, 1, "one argument"},
    {NULL, ENVS_OP_INPUT, 0, 0, NULL},
};

// A call, from just after its opening bracket. The function's name is at `at`.
static envs__vector envs__parse_call(envs__graph *graph, const char *name, const char *at)
{
    envs_error unknown;
    int function = ENVS__FIND_NAME(name, envs__functions, "function", &unknown), count = 0;
    if (function < 0) {
        envs__refuse_text(graph, at, "%.300s", unknown.message);
        return envs__new_vector(graph, 0);
    }

    // Read the arguments.
    envs__vector x[3] = {{0, 0}, {0, 0}, {0, 0}};
    do
        x[mjMIN(count, 2)] = envs__parse_comparison(graph), count++;
    while (envs__accept(graph, ","));
    envs__expect(graph, ")");
    if (count < envs__functions[function].least || count > envs__functions[function].most)
        envs__refuse_text(graph, at, "%s takes %s", name, envs__functions[function].takes);

    // norm and clip are made of others. A function of two numbers reduces a lone vector to one.
    envs_operator op = envs__functions[function].op;
    if (strcmp(name, "norm") == 0)
        x[0] =
            envs__reduce(graph, ENVS_OP_ADD, envs__each(graph, ENVS_OP_MULTIPLY, x[0], x[0], at));
    if (count == 1)
        return op < ENVS_OP_NEGATE ? envs__reduce(graph, op, x[0])
                                   : envs__each(graph, op, x[0], x[0], at);
    envs__vector result = envs__each(graph, op, x[0], x[1], at);
    return count == 2 ? result : envs__each(graph, ENVS_OP_MIN, result, x[2], at);
}

// A name in quotes, and any suffix after them.
static envs__vector envs__parse_quoted(envs__graph *graph)
{
    const char *at = graph->source.at, *end = strchr(at + 1, *at);
    if (!end) {
        envs__refuse_text(graph, at, "this quote is not closed");
        return envs__new_vector(graph, 0);
    }
    char name[2 * ENVS__NAME];
    int suffix = end[1] == '.' ? (int)envs__plain_length(end + 1, 1) : 0;
    snprintf(name, sizeof name, "%.*s%.*s", (int)(end - at - 1), at + 1, suffix, end + 1);
    graph->source.at = end + 1 + suffix;
    return envs__name_value(graph, name, at);
}

static envs__vector envs__parse_atom(envs__graph *graph)
{
    // Brackets group, or join vectors into one.
    envs__vector vector = {0, 0};
    const char *at = envs__next(graph);
    if (envs__accept(graph, "(") || envs__accept(graph, "[")) {
        vector = envs__parse_comparison(graph);
        while (*at == '[' && envs__accept(graph, ","))
            vector = envs__joined(graph, vector, envs__parse_comparison(graph));
        envs__expect(graph, *at == '[' ? "]" : ")");
        return vector;
    }
    if (graph->status)
        return vector;
    if (*at == '\'' || *at == '"')
        return envs__parse_quoted(graph);

    // It is a number, unless a longer name starts with the same digits.
    size_t known = envs__longest_name(graph, at), digits = envs__number_length(at);
    if (digits > 0 && digits >= known) {
        graph->source.at += digits;
        return envs__number(graph, envs__parse_decimal(at));
    }

    // Otherwise it is a function or a name. One that is not known goes as far as a plain one would.
    char name[2 * ENVS__NAME];
    size_t length = known > 0 ? known : envs__plain_length(at, 1);
    snprintf(name, sizeof name, "%.*s", (int)length, at);
    graph->source.at += length;
    if (length == 0)
        envs__refuse_text(graph, at, "expected a number, a name or a bracket");
    if (envs__accept(graph, "("))
        return envs__parse_call(graph, name, at);
    return envs__name_value(graph, name, at);
}

// Reads a whole number into *value, if one comes next.
static int envs__parse_integer(envs__graph *graph, int *value)
{
    const char *at = envs__next(graph);
    size_t sign = *at == '-', digits = strspn(at + sign, "0123456789");
    if (digits == 0 || digits > 9)
        return 0;
    *value = (int)strtol(at, NULL, 10);
    graph->source.at += sign + digits;
    return 1;
}

// An index or a slice, from just after its opening bracket. The vector's own text is at `whole`.
static envs__vector envs__parse_slice(envs__graph *graph, envs__vector vector, const char *whole)
{
    // Read what is given of from:to:step.
    const char *at = graph->source.at - 1;
    int from = 0, to = vector.count, step = 1;
    int has_from = envs__parse_integer(graph, &from), is_slice = envs__accept(graph, ":");
    if (is_slice)
        envs__parse_integer(graph, &to);
    if (is_slice && envs__accept(graph, ":"))
        envs__parse_integer(graph, &step);
    if ((!has_from && !is_slice) || step < 1 || !envs__accept(graph, "]"))
        envs__refuse_text(
            graph, at,
            "expected [i], [from:to] or [from:to:step], in whole numbers and with a positive step");

    // As in Python, a negative one counts from the end. But none may lie outside.
    from += from < 0 ? vector.count : 0;
    to = !is_slice ? from + 1 : to < 0 ? to + vector.count : to;
    int is_all = whole == graph->source.text && !*graph->source.at; // and so needs no place
    if (from < 0 || to > vector.count || from >= to)
        envs__refuse_text(graph, is_all ? NULL : at,
                          "the last index of \"%.*s\" is %d, so it has no %.*s",
                          (int)mjMIN(at - whole, 64), whole, vector.count - 1,
                          (int)mjMIN(graph->source.at - at, 64), at);
    envs__vector slice = {0, 0};
    for (int i = from; i < to && !graph->status; i += step)
        envs__extend(graph, &slice, envs__entry(graph, vector, i));
    return slice;
}

static envs__vector envs__parse_indexed(envs__graph *graph)
{
    const char *whole = envs__next(graph);
    envs__vector vector = envs__parse_atom(graph);
    while (envs__accept(graph, "["))
        vector = envs__parse_slice(graph, vector, whole);
    return vector;
}

// Every way to nest passes through here, so this is where the depth is counted.
static envs__vector envs__parse_signed(envs__graph *graph)
{
    envs__vector vector = {0, 0};
    const char *at = envs__next(graph);
    if (graph->depth > ENVS_MAX_DEPTH)
        envs__refuse_text(graph, at, "an expression may be nested at most %d deep", ENVS_MAX_DEPTH);
    if (graph->status)
        return vector;

    // A power binds more tightly than a sign on its left, so -x^2 is never positive.
    graph->depth++;
    if (envs__accept(graph, "-") || envs__accept(graph, "+")) {
        vector = envs__parse_signed(graph);
        vector = *at == '-' ? envs__each(graph, ENVS_OP_NEGATE, vector, vector, at) : vector;
    } else {
        vector = envs__parse_indexed(graph);
        at = envs__next(graph);
        if (envs__accept(graph, "^"))
            vector = envs__each(graph, ENVS_OP_POWER, vector, envs__parse_signed(graph), at);
    }
    graph->depth--;
    return vector;
}

static envs__vector envs__parse_product(envs__graph *graph)
{
    envs__vector vector = envs__parse_signed(graph);
    for (const char *at = envs__next(graph); envs__accept(graph, "*") || envs__accept(graph, "/");
         at = envs__next(graph)) {
        if (*at == '*' && at[1] == '*')
            envs__refuse_text(graph, at, "a power is written with ^");
        vector = envs__each(graph, *at == '*' ? ENVS_OP_MULTIPLY : ENVS_OP_DIVIDE, vector,
                            envs__parse_signed(graph), at);
    }
    return vector;
}

static envs__vector envs__parse_sum(envs__graph *graph)
{
    envs__vector vector = envs__parse_product(graph);
    for (const char *at = envs__next(graph); envs__accept(graph, "+") || envs__accept(graph, "-");
         at = envs__next(graph))
        vector = envs__each(graph, *at == '+' ? ENVS_OP_ADD : ENVS_OP_SUBTRACT, vector,
                            envs__parse_product(graph), at);
    return vector;
}

static envs__vector envs__parse_comparison(envs__graph *graph)
{
    static const struct {
        const char *symbol;
        envs_operator op;
    } comparisons[] = {{"<=", ENVS_OP_AT_MOST}, {">=", ENVS_OP_AT_MOST}, {"<", ENVS_OP_LESS},
                       {">", ENVS_OP_LESS},     {"==", ENVS_OP_EQUAL},   {"!=", ENVS_OP_UNEQUAL}};
    envs__vector left = envs__parse_sum(graph);
    const char *at = envs__next(graph);
    for (int i = 0; i < ENVS__COUNT(comparisons); i++) {
        if (!envs__accept(graph, comparisons[i].symbol))
            continue;

        // a < b < c would mean one thing in C and another in Python. a > b is b < a.
        envs__vector right = envs__parse_sum(graph);
        if (*envs__next(graph) == '<' || *graph->source.at == '>')
            envs__refuse_text(graph, graph->source.at,
                              "comparisons do not chain: write (a < b) * (b < c)");
        return *at == '>' ? envs__each(graph, comparisons[i].op, right, left, at)
                          : envs__each(graph, comparisons[i].op, left, right, at);
    }
    return left;
}

// Says which element of the config is at fault for any error from now on.
static void envs__blame(envs__graph *graph, const char *field, int index, const char *heading)
{
    envs__source_text source = {"", NULL, field, heading, index};
    graph->source = source;
}

// The value of a text from element `index` of one of the config's fields.
static envs__vector envs__value_of(envs__graph *graph, const char *text, const char *field,
                                   int index, const char *heading)
{
    // It may be a let's, in the midst of another text.
    envs__source_text outer = graph->source;
    envs__blame(graph, field, index, heading);
    graph->source.text = graph->source.at = text = text ? text : "";
    if (strlen(text) > ENVS_MAX_EXPRESSION)
        envs__refuse_text(
            graph, NULL,
            "an expression may be at most %d bytes long; give its parts names with let",
            ENVS_MAX_EXPRESSION);

    // A text that is all one reading is that, whatever else it may look like.
    envs_reading reading;
    int is_reading = envs__parse_reading(graph->task->nominal, text, &reading);
    envs__vector vector = is_reading ? envs__inputs(graph, reading) : envs__parse_comparison(graph);
    if (!is_reading && *envs__next(graph))
        envs__refuse_text(graph, graph->source.at, "expected an operator or the end");
    graph->source = outer;
    return graph->status ? envs__new_vector(graph, 0) : vector;
}

/* ==== [rules] Tying the observation, reward and ending to the model =========================== */

// The config's texts and weights become two programs here, so that [reward], [ending] and
// [observation] only run those.

// A name that a task keeps. Its characters follow it in memory.
struct envs__text {
    envs__text *next;
};

// What a number of the observation is called, unless it is just a channel.
struct envs__output_name {
    const char *text;
    int index;                // among that text's numbers, or -1 if it is the only one
    const char *unmeasurable; // see [tracking]
};

// Gives the task its own copy of two texts, one after the other.
static const char *envs__keep_text(envs__graph *graph, const char *start, const char *text)
{
    size_t size = graph->status ? 0 : strlen(start) + strlen(text) + 1;
    envs__text *kept = size ? (envs__text *)envs__allocate_zeroed(1, sizeof *kept + size) : NULL;
    if (!kept) {
        graph->status = graph->status ? graph->status : ENVS__NO_MEMORY(graph->error);
        return "";
    }
    kept->next = graph->task->texts;
    graph->task->texts = kept;
    snprintf((char *)(kept + 1), size, "%s%s", start, text);
    return (const char *)(kept + 1);
}

// Adds a vector to the frame. A reading that is listed twice gets a second node, and so has two
// sensors, each with its own noise.
static void envs__observe_vector(envs__graph *graph, envs__vector vector)
{
    for (int i = 0; i < vector.count; i++) {
        int id = envs__entry(graph, vector, i);
        if (graph->nodes[id].is_output && graph->nodes[id].operation.op == ENVS_OP_INPUT)
            id = envs__add_node(graph, graph->nodes[id]);
        graph->nodes[id].is_output = 1;
        envs__extend(graph, &graph->observed, id);
    }
}

// Adds all the joints' positions, then their speeds, and then every sensor, as the config asks.
static void envs__observe_model(envs__graph *graph)
{
    const envs_config *config = &graph->task->config;
    const mjModel *model = graph->task->nominal;
    const envs_source sources[] = {ENVS_POSITION, ENVS_SPEED, ENVS_SENSOR};
    int skip = config->unobserved_positions;
    for (int s = 0; s < ENVS__COUNT(sources); s++) {
        int is_wanted =
            sources[s] == ENVS_SENSOR ? config->observe_sensors : config->observe_joints;
        for (int id = 0; is_wanted && id < envs__object_count(model, envs__source_type(sources[s]));
             id++) {
            // The first few positions are left out.
            envs_reading reading = envs__whole_reading(model, sources[s], id);
            reading.first = sources[s] == ENVS_POSITION ? mjMIN(skip, reading.count) : 0;
            skip -= reading.first;
            for (int i = 0; i < reading.count - reading.first; i++) {
                int node = envs__input(graph, reading, i);
                graph->nodes[node].is_output = 1;
                envs__extend(graph, &graph->observed, node);
            }
        }
    }
}

// Refuses what a robot could not work out from its sensors, commands and last action.
static void envs__check_observed(envs__graph *graph)
{
    envs__mark_live(graph, graph->observed);
    for (int id = 0; id < graph->node_count; id++)
        if (graph->nodes[id].is_live && graph->nodes[id].operation.op == ENVS_OP_PREVIOUS)
            envs__refuse_text(graph, NULL,
                              "previous() cannot be observed; a history shows earlier steps");
    if (envs__reads_live(graph, ENVS_ACTION, 0) && envs__reads_live(graph, ENVS_LAST_ACTION, 0))
        envs__refuse_text(graph, NULL,
                          "in an observation, action and last_action are both the one just "
                          "taken; a history shows earlier ones");
}

// Marks each quaternion whose four numbers are channels in a row.
static void envs__mark_quaternions(envs_task *task)
{
    for (int first = 0; first + 3 < task->channel_count; first++) {
        // It must start at a w, and the next three must be the same reading's x, y and z.
        envs__channel *w = &task->channels[first];
        w->quaternion = envs__starts_a_quaternion(task->nominal, w->reading);
        for (int i = 1; i < 4; i++)
            w->quaternion &= w[i].reading.source == w->reading.source &&
                             w[i].reading.id == w->reading.id &&
                             w[i].reading.first == w->reading.first + i;
    }
}

// Makes a channel of each of the observation's inputs.
static envs_status envs__list_channels(envs_task *task, envs_error *error)
{
    task->channels = ENVS__NEW(envs__channel, task->observation.input_count);
    if (!task->channels)
        return ENVS__NO_MEMORY(error);
    for (; task->channel_count < task->observation.input_count; task->channel_count++) {
        // To the policy, the last action is the one just taken.
        envs__channel *channel = &task->channels[task->channel_count];
        channel->reading = task->observation.inputs[task->channel_count];
        if (channel->reading.source == ENVS_LAST_ACTION)
            channel->reading.source = ENVS_ACTION;
        channel->is_derived =
            channel->reading.source == ENVS_SENSOR ||
            envs__reads_a_frame(task->nominal, channel->reading, task->config.revision);
    }
    envs__mark_quaternions(task);
    return ENVS_OK;
}

// Compiles the observation. It comes first, so that no rule can change the order of its inputs.
static envs_status envs__bind_observation(envs_task *task, envs_error *error)
{
    // Start with the model's own numbers, and go on with the listed expressions.
    const envs_config *config = &task->config;
    envs__graph *graph = task->graph;
    int starts[ENVS_MAX_OBSERVED + 1];
    envs__blame(graph, "observed", -1, "observed: ");
    envs__observe_model(graph);
    for (int i = 0; i < config->observed_count; i++) {
        starts[i] = graph->observed.count;
        envs__blame(graph, "observed", i, "observed: ");
        envs__observe_vector(
            graph, envs__value_of(graph, config->observed[i], "observed", i, "observed: "));
        envs__check_observed(graph);
    }
    starts[config->observed_count] = graph->observed.count;

    // A policy cannot follow a command that it does not see.
    envs__mark_live(graph, graph->observed);
    for (int c = 0; c < config->command_count; c++) {
        task->command_names[c] = envs__keep_text(graph, "", config->commands[c].name);
        if (!envs__reads_live(graph, ENVS_COMMAND, c))
            envs__observe_vector(
                graph, envs__word_value(graph, ENVS__FIRST_LET + config->let_count + c, NULL));
    }

    // Cut the program, and name its outputs.
    envs__cut_program(graph, graph->observed, &task->observation);
    task->output_names = ENVS__NEW(envs__output_name, graph->observed.count);
    if (graph->status || !task->output_names)
        return graph->status ? graph->status : ENVS__NO_MEMORY(error);
    for (int i = 0; i < config->observed_count; i++) {
        envs__output_name name = {envs__keep_text(graph, "", config->observed[i]), 0, NULL};
        for (int k = starts[i]; k < starts[i + 1]; k++) {
            name.index = starts[i + 1] - starts[i] > 1 ? k - starts[i] : -1;
            task->output_names[k] = name;
        }
    }

    // The history must leave the observation's size a small enough number.
    double record = (double)envs__frame_size(task) + (double)task->nominal->nu;
    if (config->history * record > ENVS_MAX_NUMBERS)
        return ENVS__REFUSE_FIELD(error, "history", "would hold over %d numbers", ENVS_MAX_NUMBERS);
    return graph->status ? graph->status : envs__list_channels(task, error);
}

// Adds a term to the reward: a weight times the sum of a vector.
static void envs__add_term(envs__graph *graph, envs__vector *terms, const char *name, double weight,
                           envs__vector vector)
{
    envs_task *task = graph->task;
    int sum = envs__entry(graph, envs__reduce(graph, ENVS_OP_ADD, vector), 0);
    envs__extend(graph, terms,
                 envs__operation(graph, ENVS_OP_MULTIPLY, envs__constant(graph, weight), sum));
    task->share_names[task->term_count++] = name;
}

// The terms that the config has fields for: moving forward, staying up, and effort.
static envs__vector envs__field_terms(envs__graph *graph)
{
    envs_task *task = graph->task;
    const envs_config *config = &task->config;
    const mjModel *model = task->nominal;
    envs__vector terms = {0, 0};

    // Find the forward joint's position. A free joint's first number is its x.
    envs__blame(graph, "forward_joint", -1, "forward_joint: ");
    int joint =
        config->forward_joint ? envs__look_up(model, mjOBJ_JOINT, config->forward_joint) : -1;
    if (config->forward_joint && (joint < 0 || model->jnt_type[joint] == mjJNT_BALL))
        envs__refuse_text(graph, NULL, "the model has no hinge, slide or free joint \"%.64s\"",
                          config->forward_joint);
    task->forward = joint < 0 ? -1 : model->jnt_qposadr[joint];

    // clip((x - previous(x)) / dt)
    if (joint >= 0) {
        int x = envs__input(graph, envs__whole_reading(model, ENVS_POSITION, joint), 0);
        int moved = envs__operation(graph, ENVS_OP_SUBTRACT, x,
                                    envs__operation(graph, ENVS_OP_PREVIOUS, x, x));
        envs__vector speed = envs__each_with(graph, ENVS_OP_DIVIDE, envs__single(graph, moved),
                                             envs_step_seconds(task));
        if (config->forward_limit < ENVS_UNBOUNDED) {
            speed = envs__each_with(graph, ENVS_OP_MAX, speed, -config->forward_limit);
            speed = envs__each_with(graph, ENVS_OP_MIN, speed, config->forward_limit);
        }
        envs__add_term(graph, &terms, "forward", config->forward_weight, speed);
    }

    // 1, and action^2
    if (config->alive_bonus != 0)
        envs__add_term(graph, &terms, "alive", config->alive_bonus, envs__number(graph, 1));
    if (config->control_cost != 0)
        envs__add_term(
            graph, &terms, "control", -config->control_cost,
            envs__each_with(graph, ENVS_OP_POWER, envs__word_value(graph, ENVS__ACTION, NULL), 2));
    return terms;
}

// Adds the config's listed terms: (linear + square x) x.
static void envs__add_listed_terms(envs__graph *graph, envs__vector *terms)
{
    const envs_config *config = &graph->task->config;
    for (int t = 0; t < config->term_count; t++) {
        const envs_term *term = &config->terms[t];
        envs__blame(graph, "terms", t, "reward: ");
        envs__vector x = envs__value_of(graph, term->reading, "terms", t, "reward: ");
        const char *name = envs__keep_text(graph, "", term->reading);
        if (term->square == 0) {
            envs__add_term(graph, terms, name, term->linear, x);
        } else if (term->linear == 0) {
            envs__add_term(graph, terms, name, term->square,
                           envs__each_with(graph, ENVS_OP_POWER, x, 2));
        } else {
            envs__vector slope = envs__each_with(
                graph, ENVS_OP_ADD, envs__each_with(graph, ENVS_OP_MULTIPLY, x, term->square),
                term->linear);
            envs__add_term(graph, terms, name, 1,
                           envs__each(graph, ENVS_OP_MULTIPLY, slope, x, NULL));
        }
    }
}

// Whether each bound holds: the product of (lo <= x) (x <= hi) over its numbers. That is also a
// term, if the bound has a bonus.
static envs__vector envs__bound_values(envs__graph *graph, envs__vector *terms)
{
    envs_task *task = graph->task;
    envs__vector bounds = {0, 0};
    for (int b = 0; b < task->config.bound_count; b++) {
        const envs_bound *bound = &task->config.bounds[b];
        envs__blame(graph, "bounds", b, "bounds: ");
        envs__vector x = envs__value_of(graph, bound->reading, "bounds", b, "bounds: ");
        envs__vector above =
            envs__each(graph, ENVS_OP_AT_MOST, envs__number(graph, bound->lo), x, NULL);
        envs__vector below = envs__each_with(graph, ENVS_OP_AT_MOST, x, bound->hi);
        envs__vector holds =
            envs__reduce(graph, ENVS_OP_MULTIPLY, envs__joined(graph, above, below));
        bounds = envs__joined(graph, bounds, holds);
        task->bound_names[b] = envs__keep_text(graph, "", bound->reading);
        if (bound->bonus != 0)
            envs__add_term(graph, terms, envs__keep_text(graph, "inside ", bound->reading),
                           bound->bonus, holds);
    }
    return bounds;
}

// Whether a rule can end an episode early, at a cost.
static int envs__may_forfeit(const envs_config *config)
{
    return config->forfeits && (config->bound_count > 0 || config->deadline < ENVS_UNBOUNDED);
}

static void envs__find_unseen(envs__graph *graph, envs__vector listed);

// Compiles the reward's terms, the bounds and the measures.
static envs_status envs__bind_rules(envs_task *task, envs_error *error)
{
    // The terms come first, and then the bounds. [critic] looks at what the listed ones read.
    const envs_config *config = &task->config;
    envs__graph *graph = task->graph;
    envs__vector outputs = envs__field_terms(graph);
    int field_terms = outputs.count;
    envs__add_listed_terms(graph, &outputs);
    envs__vector bounds = envs__bound_values(graph, &outputs);
    outputs = envs__joined(graph, outputs, bounds);
    if (graph->status)
        return graph->status;
    envs__vector listed = {outputs.first + field_terms, outputs.count - field_terms};
    envs__find_unseen(graph, listed);

    // Two more shares of the reward are not expressions.
    task->share_count = task->term_count;
    if (config->callbacks.reward)
        task->share_names[task->share_count++] = "callback";
    if (envs__may_forfeit(config))
        task->share_names[task->share_count++] = "forfeit";

    // Then the measures. A let that nothing uses must still be right.
    task->measure_starts[0] = outputs.count;
    for (int m = 0; m < config->measure_count; m++) {
        envs__blame(graph, "measures", m, "measures: ");
        outputs =
            envs__joined(graph, outputs,
                         envs__value_of(graph, config->measures[m], "measures", m, "measures: "));
        task->measure_starts[m + 1] = outputs.count;
    }
    for (int i = 0; i < config->let_count; i++)
        envs__let_value(graph, i, NULL);
    envs__cut_program(graph, outputs, &task->rules);
    (void)error;
    return graph->status;
}

/* ==== [needs] What a step must work out for all that is read ================================== */

// Whether a sensor depends only on the bodies' poses and velocities. A camera's pose takes more.
static int envs__is_kinematic_sensor(const mjModel *model, int sensor)
{
    int type = model->sensor_type[sensor];
    if (model->sensor_objtype[sensor] == mjOBJ_CAMERA ||
        model->sensor_reftype[sensor] == mjOBJ_CAMERA)
        return 0;
    return type == mjSENS_GYRO || type == mjSENS_VELOCIMETER || type == mjSENS_MAGNETOMETER ||
           type == mjSENS_JOINTPOS || type == mjSENS_JOINTVEL || type == mjSENS_BALLQUAT ||
           type == mjSENS_BALLANGVEL || (type >= mjSENS_FRAMEPOS && type <= mjSENS_FRAMEANGVEL);
}

// What one reading needs.
static envs__needs envs__needs_of(const envs_task *task, envs_reading reading)
{
    const mjModel *model = task->nominal;
    if (reading.source == ENVS_SENSOR)
        return envs__is_kinematic_sensor(model, reading.id) ? ENVS__NEEDS_SENSORS
                                                            : ENVS__NEEDS_FORWARD;
    if (reading.source == ENVS_VEL || reading.source == ENVS_SPIN)
        return ENVS__NEEDS_VELOCITIES;
    return envs__reads_a_frame(model, reading, task->config.revision) ? ENVS__NEEDS_POSES
                                                                      : ENVS__NEEDS_NOTHING;
}

// Notes what a program's inputs need, and which parts they are of.
static void envs__note_needs(envs_task *task, const envs__program *program)
{
    for (const envs_reading *r = program->inputs; r < program->inputs + program->input_count; r++) {
        envs__needs needs = envs__needs_of(task, *r);
        task->needs = needs > task->needs ? needs : task->needs;
        task->reads_contacts |= r->source == ENVS_TOUCHING || r->source == ENVS_AIR_TIME;
        task->reads_forces |= r->source == ENVS_FORCE;
        if (!envs__is_of_a_part(r->source))
            continue;

        // List each part once.
        int p = 0;
        while (p < task->part_count && task->parts[p].index != r->id)
            p++;
        if (p == task->part_count)
            task->parts[task->part_count++] = envs__part_at(task->nominal, r->id);
        task->parts[p].sources |= 1u << r->source;
        task->parts[p].is_observed |= program == &task->observation;
    }
}

// Finds what the two programs need.
static envs_status envs__find_needs(envs_task *task, envs_error *error)
{
    const mjModel *model = task->nominal;
    task->parts = ENVS__NEW(envs__part, model->nbody + model->nsite + model->ngeom);
    if (!task->parts)
        return ENVS__NO_MEMORY(error);
    envs__note_needs(task, &task->observation);
    envs__note_needs(task, &task->rules);

    // A callback may read anything. And only mj_forward knows which bodies have fallen asleep.
    int needs_forward = task->config.callbacks.observe || task->config.callbacks.reward;
#if ENVS__SINCE(3, 4, 0)
    needs_forward |= task->needs > ENVS__NEEDS_POSES && (model->opt.enableflags & mjENBL_SLEEP);
#endif
    if (needs_forward)
        task->needs = ENVS__NEEDS_FORWARD;
    return ENVS_OK;
}

/* ==== [trim] Hiding from MuJoCo what a step does not need ===================================== */

// At each step MuJoCo places every geom, and sorts them all to find which might touch. But many are
// only for show, and many a robot can touch nothing but the ground. So while no one else can look
// at an instance, its model lists fewer geoms. That changes no bit of the motion.

#if ENVS__CAN_TRIM
// Whether a step needs to know where a geom is.
static int envs__is_geom_used(const envs_task *task, int geom)
{
    // It may touch something, meet the air, have a tendon wrapped about it, or be read.
    const mjModel *model = task->nominal;
    int is_used = model->geom_contype[geom] || model->geom_conaffinity[geom] ||
                  model->geom_fluid[mjNFLUID * geom] > 0;
    for (int pair = 0; pair < model->npair; pair++)
        is_used |= model->pair_geom1[pair] == geom || model->pair_geom2[pair] == geom;
    for (int wrap = 0; wrap < model->nwrap; wrap++)
        is_used |= model->wrap_type[wrap] >= mjWRAP_SPHERE && model->wrap_objid[wrap] == geom;
    for (int p = 0; p < task->part_count; p++)
        is_used |= task->parts[p].type == mjOBJ_GEOM && task->parts[p].id == geom;
    return is_used;
}

// Whether anything besides may look at geoms, as a plugin or a rangefinder does.
static int envs__may_see_geoms(const envs_task *task)
{
    const mjModel *model = task->nominal;
    int may = envs__has_callbacks(task) || model->nplugin > 0 || model->nflex > 0 ||
              (model->opt.enableflags & mjENBL_SLEEP);
    for (int sensor = 0; sensor < model->nsensor; sensor++) {
        int type = model->sensor_type[sensor];
        if (envs__reads_sensor(&task->observation, sensor) ||
            envs__reads_sensor(&task->rules, sensor))
            may |= type == mjSENS_RANGEFINDER || type > mjSENS_SUBTREEANGMOM ||
                   model->sensor_objtype[sensor] == mjOBJ_GEOM ||
                   model->sensor_reftype[sensor] == mjOBJ_GEOM;
    }
    return may;
}
#endif

// Finds what a task's instances may hide.
static envs_status envs__find_unused(envs_task *task, envs_error *error)
{
#if ENVS__CAN_TRIM
    const mjModel *model = task->nominal;
    if (envs__may_see_geoms(task))
        return ENVS_OK;
    task->used_geoms = ENVS__NEW(int, 2 * model->nbody);
    if (!task->used_geoms)
        return ENVS__NO_MEMORY(error);

    // A body's geoms are in a row, so only those at its ends can go. Most models list them so.
    for (int body = 0; body < model->nbody; body++) {
        int first = model->body_geomadr[body], end = first + model->body_geomnum[body];
        int least = model->body_contype[body] || model->body_conaffinity[body];
        while (end - first > least && !envs__is_geom_used(task, first))
            first++;
        while (end - first > least && !envs__is_geom_used(task, end - 1))
            end--;
        task->used_geoms[body] = first;
        task->used_geoms[model->nbody + body] = end - first;
    }

    // Contacts with the world's own geoms, and those of listed pairs, are found without sorting.
    for (int a = model->body_geomnum[0]; a < model->ngeom; a++)
        for (int b = a + 1; !task->needs_sorting && b < model->ngeom; b++)
            task->needs_sorting = envs__may_touch(model, a, b);
#endif
    (void)task, (void)error;
    return ENVS_OK;
}

// Hides all that, until the next reset. Of a step's stages, only the sorting reads `ngeom`.
static void envs__trim(envs__instance *instance)
{
    const envs_task *task = instance->task;
    if (!task->used_geoms || instance->is_watched || mjcb_control || mjcb_passive ||
        mjcb_contactfilter)
        return;
    mjModel *model = instance->model;
    memcpy(model->body_geomadr, task->used_geoms, (size_t)model->nbody * sizeof(int));
    memcpy(model->body_geomnum, task->used_geoms + model->nbody,
           (size_t)model->nbody * sizeof(int));
    if (!task->needs_sorting)
        model->ngeom = 0;
    instance->is_trimmed = 1;
}

// Gives the model all its geoms back, and puts them where their bodies were last placed.
static void envs__untrim(envs__instance *instance)
{
    if (!instance->is_trimmed)
        return;
    const mjModel *own = instance->task->nominal;
    mjModel *model = instance->model;
    mjData *data = instance->data;
    memcpy(model->body_geomadr, own->body_geomadr, (size_t)own->nbody * sizeof(int));
    memcpy(model->body_geomnum, own->body_geomnum, (size_t)own->nbody * sizeof(int));
    model->ngeom = own->ngeom;
    instance->is_trimmed = 0;
    for (int geom = 0; instance->is_watched && geom < model->ngeom; geom++)
        mj_local2Global(data, data->geom_xpos + 3 * geom, data->geom_xmat + 9 * geom,
                        model->geom_pos + 3 * geom, model->geom_quat + 4 * geom,
                        model->geom_bodyid[geom], model->geom_sameframe[geom]);
}

/* ==== [starts] Where an episode starts ======================================================== */

// What a start is of.
typedef enum {
    ENVS__START_POSITION,
    ENVS__START_SPEED,
    ENVS__START_YAW,
    ENVS__START_TILT
} envs__start_type;

// One number that a reset draws.
struct envs__start {
    envs__start_type type;
    int joint, address; // in qpos or qvel; for a turn, that of the quaternion
    envs_start range;
};

// Whether a joint is a hinge or a slide that has stops.
static int envs__has_stops(const mjModel *model, int joint)
{
    return model->jnt_limited[joint] && envs__is_hinge_or_slide(model, joint);
}

// Draws each in turn.
static void envs__draw_starts(envs__instance *instance)
{
    const envs_task *task = instance->task;
    const mjModel *model = instance->model;
    mjData *data = instance->data;
    uint64_t random = envs__stream(instance->seed, ENVS__START_STREAM);
    for (const envs__start *s = task->starts; s < task->starts + task->start_count; s++) {
        double drawn = envs__draw(s->range.lo, s->range.hi, &random);
        mjtNum *x = (s->type == ENVS__START_SPEED ? data->qvel : data->qpos) + s->address;

        // A yaw turns about z, and a tilt about a level axis that is drawn too.
        if (s->type >= ENVS__START_YAW) {
            double side = envs__draw(0, 2 * ENVS__PI, &random);
            mjtNum up[3] = {0, 0, 1}, level[3] = {cos(side), sin(side), 0}, turn[4], before[4];
            mju_axisAngle2Quat(turn, s->type == ENVS__START_YAW ? up : level, drawn);
            mju_copy4(before, x);
            mju_mulQuat(x, turn, before);
            continue;
        }

        // Any other is a plain number, and a position stays between its joint's stops.
        *x = s->range.mode == ENVS_SET     ? drawn
             : s->range.mode == ENVS_SCALE ? *x * drawn
                                           : *x + drawn;
        if (s->type == ENVS__START_POSITION && envs__has_stops(model, s->joint))
            *x =
                envs__clamp(*x, model->jnt_range[2 * s->joint], model->jnt_range[2 * s->joint + 1]);
    }
}

// Understands JOINT.yaw and JOINT.tilt, and adds that start. Returns 0 for any other text.
static int envs__add_turn(envs__graph *graph, envs_start range)
{
    envs_task *task = graph->task;
    const mjModel *model = task->nominal;
    const char *dot = range.reading ? strrchr(range.reading, '.') : NULL;
    int is_yaw = dot && strcmp(dot, ".yaw") == 0, is_tilt = dot && strcmp(dot, ".tilt") == 0;
    if ((!is_yaw && !is_tilt) || envs__names_a_reading(model, range.reading))
        return 0;

    // Find the joint, and check that the angles are in radians.
    char name[2 * ENVS__NAME], fault[ENVS__MESSAGE_SIZE];
    snprintf(name, sizeof name, "%.*s", (int)(dot - range.reading), range.reading);
    envs__name_scope scope = {mjOBJ_JOINT, mjOBJ_UNKNOWN};
    int joint = envs__find(model, scope, name, &scope.first, fault);
    if (joint < 0)
        envs__refuse_text(graph, NULL, "%s", fault);
    else if (envs__is_hinge_or_slide(model, joint))
        envs__refuse_text(graph, NULL, "\"%.64s\" needs a free or ball joint", range.reading);
    else if (range.mode == ENVS_SCALE || fmax(-range.lo, range.hi) > (is_yaw ? 6.3 : 3.2))
        envs__refuse_text(graph, NULL, "\"%.64s\" is an angle in radians, of at most %s",
                          range.reading, is_yaw ? "2 pi" : "pi");
    if (graph->status)
        return 1;

    // A joint's quaternion is its last four numbers.
    int address =
        model->jnt_qposadr[joint] + envs__whole_reading(model, ENVS_POSITION, joint).count - 4;
    envs__start start = {is_yaw ? ENVS__START_YAW : ENVS__START_TILT, joint, address, range};
    task->starts[task->start_count++] = start;
    return 1;
}

// Adds the start of one node, which must be a number of a joint's position or speed.
static void envs__add_start(envs__graph *graph, const envs__node *node, envs_start range)
{
    envs_task *task = graph->task;
    const mjModel *model = task->nominal;
    int joint = node->reading.id, first = node->reading.first,
        is_speed = node->reading.source == ENVS_SPEED;
    if (!is_speed && node->reading.source != ENVS_POSITION) {
        envs__refuse_text(graph, NULL,
                          "\"%.64s\" is not JOINT.position or JOINT.speed, or a part of those",
                          range.reading);
        return;
    }

    // A quaternion's numbers cannot be drawn one by one, and a position cannot pass a stop.
    const mjtNum *stops = model->jnt_range + 2 * joint;
    double slack = 1e-2 * (stops[1] - stops[0]);
    if (!is_speed && !envs__is_hinge_or_slide(model, joint) &&
        first >= envs__whole_reading(model, ENVS_POSITION, joint).count - 4)
        envs__refuse_text(graph, NULL,
                          "\"%.64s\" holds a quaternion's numbers; start JOINT.yaw or JOINT.tilt "
                          "instead, and a free joint's place as JOINT[0:3]",
                          range.reading);
    if (!is_speed && range.mode == ENVS_SET && envs__has_stops(model, joint) &&
        (range.lo < stops[0] - slack || range.hi > stops[1] + slack))
        envs__refuse_text(graph, NULL,
                          "that passes the range of the joint \"%.64s\", in radians or metres",
                          envs__label(model, mjOBJ_JOINT, joint).name);
    envs__start start = {is_speed ? ENVS__START_SPEED : ENVS__START_POSITION, joint,
                         (is_speed ? model->jnt_dofadr : model->jnt_qposadr)[joint] + first, range};
    task->starts[task->start_count++] = start;
}

// Finds the numbers that each of the config's starts stands for.
static envs_status envs__bind_starts(envs_task *task, envs_error *error)
{
    const envs_config *config = &task->config;
    envs__graph *graph = task->graph;
    int most = (int)(task->nominal->nq + task->nominal->nv); // that one start can stand for
    task->starts = ENVS__NEW(envs__start, config->start_count * most);
    if (!task->starts)
        return ENVS__NO_MEMORY(error);
    for (int s = 0; s < config->start_count && !graph->status; s++) {
        envs__blame(graph, "starts", s, "starts: ");
        if (envs__add_turn(graph, config->starts[s]))
            continue;

        // A joint's name means the joint here, even where a sensor has it too.
        const char *text = config->starts[s].reading;
        int joint = text ? envs__look_up(task->nominal, mjOBJ_JOINT, text) : -1;
        envs__vector numbers =
            joint >= 0
                ? envs__inputs(graph, envs__whole_reading(task->nominal, ENVS_POSITION, joint))
                : envs__value_of(graph, text, "starts", s, "starts: ");
        if (numbers.count > most)
            envs__refuse_text(graph, NULL, "\"%.64s\" has more numbers than the joints do", text);
        for (int i = 0; i < numbers.count && !graph->status; i++)
            envs__add_start(graph, &graph->nodes[envs__entry(graph, numbers, i)],
                            config->starts[s]);
    }
    return graph->status;
}

/* ==== [critic] What a critic may see, and the policy may not ================================== */

// A critic is used only in training, so it may see the truth. It then need not guess why one
// episode went better than another, and its estimates are less noisy.

// Adds a number to the task's unseen ones, unless it is one of them or of the channels.
static void envs__add_unseen(envs_task *task, envs_reading number)
{
    // The next step's last action is the one just taken. A history shows that too.
    if (number.source == ENVS_LAST_ACTION)
        number.source = ENVS_ACTION;
    int is_seen = number.source == ENVS_ACTION && task->config.history > 0;
    for (int i = 0; i < task->channel_count; i++)
        is_seen |= envs__same_number(number, task->channels[i].reading);
    for (int i = 0; i < task->unseen_count; i++)
        is_seen |= envs__same_number(number, task->unseen[i]);
    if (!is_seen)
        task->unseen[task->unseen_count++] = number;
}

// Finds what the listed terms and the bounds read, and the policy does not.
static void envs__find_unseen(envs__graph *graph, envs__vector listed)
{
    envs_task *task = graph->task;
    task->unseen = ENVS__NEW(envs_reading, graph->node_count);
    if (!task->unseen) {
        graph->status = ENVS__NO_MEMORY(graph->error);
        return;
    }

    // An action is left out, since the next step's is not yet known.
    envs__mark_live(graph, listed);
    for (int id = 0; id < graph->node_count; id++)
        if (envs__is_live_input(graph, id) && graph->nodes[id].reading.source != ENVS_ACTION)
            envs__add_unseen(task, graph->nodes[id].reading);

    // Of the forward joint it is the speed that matters, and not how far it has come.
    for (int joint = 0; joint < task->nominal->njnt; joint++) {
        envs_reading speed = {ENVS_SPEED, joint, 0, 1};
        if (task->nominal->jnt_qposadr[joint] == task->forward)
            envs__add_unseen(task, speed);
    }
}

// Notes whether the observation can differ from the truth.
static envs_status envs__find_disturbance(envs_task *task, envs_error *error)
{
    task->is_disturbed = task->sensed_rows > 1 || envs__uses(task, ENVS_NOISE) ||
                         envs__uses(task, ENVS_ENCODER_OFFSET);
    for (int i = 0; i < task->channel_count; i++)
        task->is_disturbed |=
            envs__own_sensor_path(task->nominal, task->channels[i].reading, task->config.revision)
                .noise > 0;
    (void)error;
    return ENVS_OK;
}

ENVS_API int envs_critic_inputs(const envs_task *task)
{
    if (!task)
        return 0;
    return task->change_count - task->first_varied +
           task->is_disturbed * task->observation.output_count +
           envs__uses(task, ENVS_LAG) * (int)task->nominal->nu + task->unseen_count;
}

ENVS_API void envs_critic_observe(void *handle, float *values)
{
    // An episode that has diverged shows zeros.
    envs__instance *instance = (envs__instance *)handle;
    if (!instance || !values)
        return;
    const envs_task *task = instance->task;
    if (instance->failure) {
        memset(values, 0, (size_t)envs_critic_inputs(task) * sizeof *values);
        return;
    }

    // The varied physics, each by its place in its range.
    for (int i = task->first_varied; i < task->change_count; i++)
        *values++ =
            (float)(2 * envs_to_unit(envs__param_of(task, i), instance->physics.values[i]) - 1);

    // The observed expressions, of the true readings. Those may be where one has no value.
    if (task->is_disturbed) {
        for (int i = 0; i < task->channel_count; i++)
            instance->seen[i] = envs__read_channel(instance, i);
        envs__compute_observed(task, instance->seen);
        for (int k = 0; k < task->observation.output_count; k++) {
            float value = (float)instance->seen[task->observation.outputs[k]];
            *values++ = envs__is_finite(value) ? value : 0;
        }
    }

    // The controls after their lag, such as a rotor's thrust; and the unseen readings.
    for (int i = 0; envs__uses(task, ENVS_LAG) && i < task->nominal->nu; i++)
        *values++ = (float)instance->drives[i].lagged;
    for (int i = 0; i < task->unseen_count; i++)
        *values++ = (float)envs__read(instance, task->unseen[i], 0);
}

/* ==== [tracking] What no sensor on a robot can measure ======================================== */

// Whether a joint lets a robot roam, with no encoder to tell how far: a free joint, or a slide from
// the world that nothing drives.
static int envs__roams(const mjModel *model, int joint)
{
    int is_outermost = model->body_weldid[model->body_parentid[model->jnt_bodyid[joint]]] == 0;
    return model->jnt_type[joint] == mjJNT_FREE ||
           (model->jnt_type[joint] == mjJNT_SLIDE && is_outermost &&
            !envs__is_driven(model, mjOBJ_JOINT, joint));
}

// Whether such a joint carries a body.
static int envs__is_afloat(const mjModel *model, int body)
{
    for (; body > 0; body = model->body_parentid[body])
        for (int j = 0; j < model->body_jntnum[body]; j++)
            if (envs__roams(model, model->body_jntadr[body] + j))
                return 1;
    return 0;
}

// The body that a sensor is on, or 0.
static int envs__sensor_body(const mjModel *model, int sensor)
{
    int type = model->sensor_objtype[sensor], id = model->sensor_objid[sensor];
    return type == mjOBJ_SITE                          ? model->site_bodyid[id]
           : type == mjOBJ_GEOM                        ? model->geom_bodyid[id]
           : type == mjOBJ_CAMERA                      ? model->cam_bodyid[id]
           : type == mjOBJ_BODY || type == mjOBJ_XBODY ? id
                                                       : 0;
}

// Why no sensor on a robot gives a number, or NULL. On a fixed base, the encoders give them all.
static const char *envs__why_unmeasurable(const mjModel *model, envs_reading number)
{
    // Find whether it is a place or a velocity, and whether that is of something which roams.
    envs_source source = number.source;
    int is_place = source == ENVS_POSITION || source == ENVS_POS, roams = 0;
    if (source == ENVS_POSITION || source == ENVS_SPEED)
        roams = envs__roams(model, number.id) && number.first < 3;
    if (source == ENVS_POS || source == ENVS_VEL)
        roams = envs__is_afloat(model, envs__part_at(model, number.id).body);
    if (source == ENVS_SENSOR) {
        int type = model->sensor_type[number.id];
        is_place = type == mjSENS_FRAMEPOS || type == mjSENS_SUBTREECOM;
        int is_velocity = type == mjSENS_VELOCIMETER || type == mjSENS_FRAMELINVEL ||
                          type == mjSENS_SUBTREELINVEL;
        roams = (is_place || is_velocity) && model->sensor_refid[number.id] < 0 &&
                envs__is_afloat(model, envs__sensor_body(model, number.id));
    }
    return !roams     ? NULL
           : is_place ? "a place in the world takes tracking from outside"
                      : "a velocity over the ground takes an estimator, or tracking from outside";
}

// Finds why each of the observation's values cannot be measured: for the reason of an operand.
static envs_status envs__find_unmeasurable(envs_task *task, envs_error *error)
{
    const envs__program *program = &task->observation;
    const char **reasons = ENVS__NEW(const char *, program->count);
    if (!reasons)
        return ENVS__NO_MEMORY(error);
    for (int i = 0; i < program->input_count; i++)
        reasons[i] = envs__why_unmeasurable(task->nominal, program->inputs[i]);
    for (int i = program->first_computed; i < program->count; i++) {
        const envs_operation *operation = &program->operations[i];
        reasons[i] = reasons[operation->a] ? reasons[operation->a] : reasons[operation->b];
    }

    // Keep those of the outputs.
    for (int k = 0; k < program->output_count; k++)
        task->output_names[k].unmeasurable = reasons[program->outputs[k]];
    ENVS_FREE((void *)reasons);
    return ENVS_OK;
}

/* ==== [targets] Finding what each parameter changes ========================================== */

// A parameter names its target in words, or not at all. Here that becomes the items that it covers,
// which each reset hands to [physics].

// No kind of change has more items than this.
static int envs__most_items(const envs_task *task)
{
    const mjModel *model = task->nominal;
    return task->channel_count + task->observation.output_count + envs__actuator_count(model) +
           envs__surface_count(model) +
           (int)(3 * model->nbody + model->njnt + model->ntendon + model->nu);
}

// Adds some items to those that a change covers.
static void envs__cover(envs__change *change, int first, int count)
{
    for (int item = first; item < first + count; item++) {
        change->count += !change->covers[item];
        change->covers[item] = 1;
    }
}

// Whether a name matches a pattern, in which a * stands for any run of characters.
static int envs__matches(const char *pattern, const char *name)
{
    // On a mismatch, go back and let the last * take one character more.
    const char *after_star = NULL, *retry = name;
    while (*name) {
        if (*pattern == '*')
            after_star = ++pattern, retry = name;
        else if (*pattern == *name)
            pattern++, name++;
        else if (after_star)
            pattern = after_star, name = ++retry;
        else
            return 0;
    }
    return !pattern[strspn(pattern, "*")];
}

// Why a kind of change cannot be given to an object, or NULL.
static const char *envs__object_fault(const envs_task *task, const envs_param *param, mjtObj type,
                                      int id)
{
    const mjModel *model = task->nominal;
    envs_kind kind = param->kind;
    if (type == mjOBJ_BODY && id == 0 && kind != ENVS_PUSH &&
        envs__target_scope(kind).first == mjOBJ_BODY)
        return "the world has no mass or inertia to change";
    if (kind == ENVS_PUSH && model->body_weldid[id] == 0)
        return "a body that cannot move cannot be pushed";
    if (kind == ENVS_COM && model->body_simple[id] && ENVS__SINCE(3, 0, 0))
        return "before MuJoCo 3.11, the centre of mass of a lone body must be off its origin to be "
               "moved";
    if (kind == ENVS_ENCODER_OFFSET && !envs__is_hinge_or_slide(model, id))
        return "an encoder's offset needs a hinge or a slide";
    if ((kind == ENVS_KP || kind == ENVS_KD) && !envs__has_servo_gains(task, id))
        return "kp and kd need a <position> or <pid> servo, or an envs_motor";
    if (kind == ENVS_KD && param->mode == ENVS_SCALE && !task->has_motor &&
        model->actuator_biasprm[mjNBIAS * id + 2] == 0)
        return "the servo has no kd to scale; the model may give it as the joint's damping";
    if (kind != ENVS_TORQUE_LIMIT && kind != ENVS_TOP_SPEED)
        return NULL;

    // A limit that is scaled, added to, or lowered with speed must be there to begin with.
    int joint = envs__driven_id(model, id, mjOBJ_JOINT);
    int is_limited =
        envs__is_known(envs__own_force_limit(task, id)) || envs__joint_limit(model, model, id);
    if (envs__slots_of(model, id).controls == 0)
        return "a limit on torque needs an actuator that has a control";
    if (kind == ENVS_TOP_SPEED && (joint < 0 || !envs__is_hinge_or_slide(model, joint)))
        return "a top speed needs an actuator on a hinge or a slide";
    if (!is_limited && (kind == ENVS_TOP_SPEED || param->mode != ENVS_SET))
        return "the actuator has no limit on its torque to start from; give it a forcerange";
    return NULL;
}

// Covers one object. For a friction or a restitution, a body means its geoms. For a centre of mass
// it means its axis, or with -1 all three.
static void envs__cover_object(const mjModel *model, envs__change *change, mjtObj type, int id,
                               int axis)
{
    envs_kind kind = change->param.kind;
    if (kind == ENVS_COM)
        envs__cover(change, 3 * id + mjMAX(axis, 0), axis < 0 ? 3 : 1);
    else if (kind == ENVS_ACTION_DELAY || kind == ENVS_ACTION_NOISE || kind == ENVS_LAG)
        envs__cover(change, envs__slots_of(model, id).control, envs__slots_of(model, id).controls);
    else if (type == mjOBJ_BODY && envs__target_scope(kind).first == mjOBJ_GEOM)
        envs__cover(change, model->body_geomadr[id], model->body_geomnum[id]);
    else
        envs__cover(change, type == mjOBJ_TENDON ? (int)model->njnt + id : id, 1);
}

// Starts a change that covers nothing, from one of those that the config lists. Without memory, it
// gives NULL.
static envs__change *envs__add_change(envs_task *task, int listed)
{
    const envs_config *config = &task->config;
    envs__change *change = &task->changes[task->change_count++];
    change->param = envs__change_at(config, listed);
    change->listed = listed;
    change->is_varied = listed >= task->first_varied;
    change->is_setting = listed >= config->param_count && listed < task->first_effect;
    change->is_named = change->param.target != NULL;
    change->is_absolute = change->param.mode == ENVS_SET;
    change->covers = ENVS__NEW(char, envs__most_items(task));

    // A gain or an inertia is a factor however it is given, so two such parameters multiply.
    envs_kind kind = change->param.kind;
    if ((kind == ENVS_GAIN || kind == ENVS_INERTIA) && change->is_absolute && !change->is_setting)
        change->param.mode = ENVS_SCALE;
    task->kinds |= 1u << kind;
    return change->covers ? change : NULL;
}

// The change that is to cover the next thing that a target stands for. That is the latest one,
// unless each thing draws its own and the latest has its thing. After an error it is NULL.
static envs__change *envs__change_for_next(envs__graph *graph, int draws_its_own)
{
    envs_task *task = graph->task;
    envs__change *change = &task->changes[task->change_count - 1];
    if (draws_its_own && change->is_varied && change->count > 0 && !graph->status) {
        int still_listed = envs__listed_changes(&task->config) - 1 - change->listed;
        if (task->change_count - task->first_varied + still_listed >= ENVS_MAX_DRAWS)
            envs__refuse_text(graph, NULL, "the varied physics may make at most %d draws",
                              ENVS_MAX_DRAWS);
        else if ((change = envs__add_change(task, change->listed)) == NULL)
            graph->status = ENVS__NO_MEMORY(graph->error);
    }
    if (graph->status)
        return NULL;
    change->is_match = draws_its_own && change->is_varied;
    return change;
}

// Covers one object that a target stands for. Each axis of a centre of mass draws its own.
static void envs__target_object(envs__graph *graph, mjtObj type, int id, int axis, int is_match)
{
    const envs_task *task = graph->task;
    int is_centre = task->changes[task->change_count - 1].param.kind == ENVS_COM;
    for (int a = 0; a < (is_centre && axis < 0 ? 3 : 1); a++) {
        envs__change *change = envs__change_for_next(graph, is_match || is_centre);
        if (change)
            envs__cover_object(task->nominal, change, type, id, axis < 0 ? a : axis);
    }
}

// Covers the objects of one type that a pattern matches, or that a NULL one means. It passes over
// any that the change cannot be given to, and keeps the reason in *passed. Returns how many.
static int envs__target_several(envs__graph *graph, const envs_param *param, const char *pattern,
                                mjtObj type, int axis, const char **passed)
{
    const mjModel *model = graph->task->nominal;
    int found = 0, on_joints = type == mjOBJ_JOINT || type == mjOBJ_TENDON;
    for (int id = 0; id < envs__object_count(model, type); id++) {
        // No pattern means a free joint, or the world. NULL means the joints that are driven.
        int is_meant = pattern ? envs__matches(pattern, envs__label(model, type, id).name) &&
                                     !(type == mjOBJ_JOINT && model->jnt_type[id] == mjJNT_FREE)
                               : (!on_joints || envs__is_driven(model, type, id)) &&
                                     !(param->kind == ENVS_PUSH && found > 0);
        if (!is_meant || (type == mjOBJ_BODY && id == 0))
            continue;
        const char *fault = envs__object_fault(graph->task, param, type, id);
        if (fault)
            *passed = fault;
        else
            envs__target_object(graph, type, id, axis, pattern != NULL), found++;
    }
    return found;
}

// Covers the bodies, geoms, joints, tendons, actuators or controls that a change names. Like the
// next few, it works on the task's latest change, and any error goes to the graph.
static void envs__target_objects(envs__graph *graph, envs__change *change)
{
    // The name of a centre of mass may end in its axis.
    const mjModel *model = graph->task->nominal;
    envs_param param = change->param;
    envs__name_scope scope = envs__target_scope(param.kind);
    char name[2 * ENVS__NAME], fault[ENVS__MESSAGE_SIZE] = "";
    snprintf(name, sizeof name, "%s", param.target ? param.target : "");
    int axis = param.kind == ENVS_COM && envs__look_up(model, mjOBJ_BODY, name) < 0
                   ? envs__cut_index(name)
                   : -1;
    if (axis > 2)
        envs__refuse_text(graph, NULL, "an axis is [0], [1] or [2]");

    // It may be of one control, or of one object.
    int on_controls = param.kind == ENVS_ACTION_DELAY || param.kind == ENVS_ACTION_NOISE ||
                      param.kind == ENVS_LAG;
    if (on_controls && param.target && envs__look_up_control(model, name) >= 0) {
        envs__cover(change, envs__look_up_control(model, name), 1);
        return;
    }
    mjtObj type;
    int id = param.target ? envs__find(model, scope, name, &type, fault) : -1;
    const char *unfit = id < 0 ? NULL : envs__object_fault(graph->task, &param, type, id);
    if (id >= 0 && !unfit)
        envs__target_object(graph, type, id, axis, 0);

    // Or it is of several: of the scope's first type, or failing that its second. All the geoms
    // means the flexes too.
    const char *pattern = param.target ? name : NULL;
    if (!pattern && scope.first == mjOBJ_GEOM)
        envs__cover(change, 0, envs__surface_count(model));
    else if (id < 0 && (!pattern || strchr(pattern, '*')) &&
             !envs__target_several(graph, &param, pattern, scope.first, axis, &unfit))
        envs__target_several(graph, &param, pattern, scope.second, axis, &unfit);

    // Refuse a target that the change could not affect.
    if (change->count == 0 && (unfit || fault[0]))
        envs__refuse_text(graph, NULL, "%s", unfit ? unfit : fault);
    if (change->count == 0 && on_controls && id >= 0)
        envs__refuse_text(graph, NULL, "actuator \"%.64s\" has no control", name);
    if (change->count == 0)
        envs__refuse_text(graph, NULL, "the model has no %s that it applies to",
                          mju_type2Str(scope.first));
}

// Covers each measured channel that gives this number.
static void envs__cover_channels(const envs_task *task, envs__change *change, envs_reading number)
{
    for (int i = 0; i < task->channel_count; i++)
        if (envs__is_measured(number.source) &&
            envs__same_number(number, task->channels[i].reading))
            envs__cover(change, i, 1);
}

// Covers what a delay or a noise is of, given as an expression. Its numbers that are just readings
// mean their channels. Any other must be observed: noise is added to it, and a delay is of the
// readings in it.
static void envs__target_expression(envs__graph *graph, envs__change *change)
{
    const envs_task *task = graph->task;
    envs__source_text blamed = graph->source;
    envs__vector numbers =
        envs__value_of(graph, change->param.target, blamed.field, blamed.index, blamed.heading);
    envs__vector late = {0, 0};
    for (int i = 0; i < numbers.count; i++) {
        int id = envs__entry(graph, numbers, i),
            is_input = graph->nodes[id].operation.op == ENVS_OP_INPUT;
        if (is_input || (change->param.kind == ENVS_DELAY && graph->nodes[id].is_output))
            envs__extend(graph, &late, id);
        for (int k = 0; !is_input && change->param.kind == ENVS_NOISE && k < graph->observed.count;
             k++)
            if (envs__entry(graph, graph->observed, k) == id)
                envs__cover(change, task->channel_count + k, 1);
    }
    envs__mark_live(graph, late);
    for (int id = 0; id < graph->node_count; id++)
        if (envs__is_live_input(graph, id))
            envs__cover_channels(task, change, graph->nodes[id].reading);
}

static envs_label envs__reading_label(const envs_task *task, envs_reading reading);

// Covers the numbers of the observation that a delay or noise names, or all that are measured.
static void envs__target_channels(envs__graph *graph, envs__change *change)
{
    // A joint's bare name covers all that is observed of it: its speed, too.
    const envs_task *task = graph->task;
    const mjModel *model = task->nominal;
    const char *name = change->param.target;
    int joint = name && envs__look_up(model, mjOBJ_SENSOR, name) < 0
                    ? envs__look_up(model, mjOBJ_JOINT, name)
                    : -1;
    for (int i = 0; i < task->channel_count; i++) {
        envs_reading has = task->channels[i].reading;
        if (name ? envs__source_type(has.source) == mjOBJ_JOINT && has.id == joint
                 : envs__is_measured(has.source))
            envs__cover(change, i, 1);
    }

    // A * is a pattern if the name of a channel's reading matches it, and otherwise a product.
    envs__change *latest = change;
    for (int i = 0; name && joint < 0 && strchr(name, '*') && latest && i < task->channel_count;
         i++) {
        envs_reading has = task->channels[i].reading,
                     before = task->channels[mjMAX(i - 1, 0)].reading;
        if (!envs__is_measured(has.source) ||
            !envs__matches(name, envs__reading_label(task, has).name))
            continue;
        if (has.source != before.source || has.id != before.id || i == 0)
            latest = envs__change_for_next(graph, 1);
        if (latest)
            envs__cover(latest, i, 1);
    }
    if (name && joint < 0 && change->count == 0 && name[0] != '*' &&
        name[mjMAX(strlen(name), 1) - 1] != '*')
        envs__target_expression(graph, change);
    if (change->count == 0)
        envs__refuse_text(graph, NULL, "\"%.64s\" is not observed, or needs no sensor",
                          name ? name : "the state");
}

// Makes the task's changes from the config's parameters, settings and varied physics.
static envs_status envs__find_targets(envs_task *task, envs_error *error)
{
    const envs_config *config = &task->config;
    envs__graph *graph = task->graph;
    task->first_effect = config->param_count + config->setting_count;
    task->first_varied = task->first_effect + envs__effect_count(config);
    task->changes =
        ENVS__NEW(envs__change, task->first_varied + (config->varied_count ? ENVS_MAX_DRAWS : 0));
    if (!task->changes)
        return ENVS__NO_MEMORY(error);
    for (int i = 0; i < envs__listed_changes(config) && !graph->status; i++) {
        envs__change *change = envs__add_change(task, i);
        if (!change)
            return ENVS__NO_MEMORY(error);
        envs__change_place place = envs__place_of_change(config, i);
        envs__blame(graph, place.field, place.index, place.heading);

        // Find its items, of whichever sort its kind applies to. The slope is a single item.
        envs_kind kind = change->param.kind;
        if (kind == ENVS_SLOPE)
            envs__cover(change, 0, 1);
        else if (kind == ENVS_DELAY || kind == ENVS_NOISE)
            envs__target_channels(graph, change);
        else if ((kind == ENVS_VOLTAGE || kind == ENVS_BACK_EMF) && !task->has_motor)
            envs__refuse_text(graph, NULL, "it needs the config to have a motor");
        else
            envs__target_objects(graph, change);

        // Whether a gain can be given depends on all the actuators that share it.
        for (; kind == ENVS_GAIN && !graph->status && change < task->changes + task->change_count;
             change++)
            if (envs__gain_fault(task->nominal, change->covers))
                envs__refuse_text(graph, NULL, "%s",
                                  envs__gain_fault(task->nominal, change->covers));
        envs__blame(graph, NULL, -1, NULL);
    }
    return graph->status;
}

// Copies the values of the config's worlds into the task.
static envs_status envs__keep_worlds(envs_task *task, envs_error *error)
{
    const envs_worlds *worlds = &task->config.worlds;
    size_t values = (size_t)worlds->count * (size_t)worlds->width;
    if ((task->worlds = ENVS__NEW(double, values)) == NULL)
        return ENVS__NO_MEMORY(error);
    if (values > 0)
        memcpy(task->worlds, worlds->values, values * sizeof(double));
    return ENVS_OK;
}

/* ==== [remainders] Whether an addition can take away too much ================================= */

// A negative addition is sound so long as what it leaves is not negative. That is least with every
// change at the bottom of its range.

// The least torque that an actuator is limited to, either way.
static double envs__own_torque_limit(const envs_task *task, int actuator)
{
    const mjModel *model = task->nominal;
    const mjtNum *joint = envs__joint_limit(model, model, actuator);
    envs__span force = envs__own_force_limit(task, actuator);
    double least = joint ? fmin(-joint[0], joint[1]) : ENVS_UNBOUNDED;
    if (envs__is_known(force))
        least = fmin(least, envs__torque_per_force(model, actuator) * fmin(-force.lo, force.hi));
    return least;
}

// The model's own value of one kind, for one item. Friction is of two items, and is not here.
static double envs__own_value(const envs_task *task, envs_kind kind, int item)
{
    const mjModel *m = task->nominal;
    int tendon = item - (int)m->njnt, revision = task->config.revision;
    envs__signal_path path = {0, 0, 0, 0, 0, 0};
    if ((kind == ENVS_DELAY || kind == ENVS_NOISE) && item < task->channel_count)
        path = envs__own_sensor_path(m, task->channels[item].reading, revision);
    switch (kind) {
    case ENVS_MASS: return m->body_mass[item];
    case ENVS_DAMPING:
        return tendon < 0 ? m->dof_damping[m->jnt_dofadr[item]] : m->tendon_damping[tendon];
    case ENVS_ARMATURE: return m->dof_armature[m->jnt_dofadr[item]];
    case ENVS_STIFFNESS: return tendon < 0 ? m->jnt_stiffness[item] : m->tendon_stiffness[tendon];
    case ENVS_FRICTIONLOSS:
        return tendon < 0 ? m->dof_frictionloss[m->jnt_dofadr[item]]
                          : m->tendon_frictionloss[tendon];
    case ENVS_GAIN:
    case ENVS_INERTIA: return 1;
    case ENVS_DELAY: return path.delay;
    case ENVS_NOISE: return path.noise;
    case ENVS_ACTION_DELAY: return envs__own_control_path(m, item, revision).delay;
    case ENVS_VOLTAGE: return task->motor.voltage;
    case ENVS_KP:
        return task->has_motor ? task->motor.kp : -m->actuator_biasprm[mjNBIAS * item + 1];
    case ENVS_KD:
        return task->has_motor ? task->motor.kd : -m->actuator_biasprm[mjNBIAS * item + 2];
    case ENVS_TORQUE_LIMIT: return envs__own_torque_limit(task, item);
    default: return 0;
    }
}

// The least friction that is left in any contact of a geom or a flex.
static double envs__least_friction(const envs_task *task, const envs__physics *lowest, int item)
{
    const mjModel *model = task->nominal;
#if ENVS__SINCE(3, 0, 0)
    if (item >= model->ngeom)
        return envs__changed(lowest, ENVS_FRICTION, item,
                             model->flex_friction[3 * (item - model->ngeom)]);
#endif

    // A pair has a friction of its own.
    double least = ENVS_UNBOUNDED;
    for (int pair = 0; pair < model->npair; pair++) {
        int a = model->pair_geom1[pair], b = model->pair_geom2[pair];
        if ((a == item || b == item) && model->pair_dim[pair] > 1)
            least = fmin(least, envs__apply(envs__effect_on_either(lowest, ENVS_FRICTION, a, b),
                                            model->pair_friction[5 * pair]));
    }

    // Any other contact has that of the geom with the higher priority, or else the larger.
    for (int other = 0; other < model->ngeom; other++) {
        int lead = model->geom_priority[item] - model->geom_priority[other];
        int a = lead < 0 ? other : item, b = lead > 0 ? item : other;
        if (envs__may_touch(model, mjMIN(item, other), mjMAX(item, other)) &&
            mjMAX(model->geom_condim[a], model->geom_condim[b]) > 1)
            least = fmin(
                least, envs__apply(envs__effect_on_either(lowest, ENVS_FRICTION, item, other),
                                   fmax(model->geom_friction[3 * a], model->geom_friction[3 * b])));
    }
    return least;
}

// Refuses an addition that could leave less than nothing; or nothing, where that will not do.
static envs_status envs__check_remainders(envs_task *task, envs_error *error)
{
    envs__physics lowest;
    envs__extreme_physics(task, 0, &lowest);
    for (const envs__change *c = task->changes; c < task->changes + task->change_count; c++) {
        envs_kind kind = c->param.kind;
        int takes_away = c->param.lo < 0 && !envs__is_signed(kind);
        int needs_some = kind == ENVS_MASS || kind == ENVS_INERTIA || kind == ENVS_TOP_SPEED;
        for (int item = 0; takes_away && item < envs__most_items(task); item++) {
            if (!c->covers[item])
                continue;
            double left = kind == ENVS_FRICTION ? envs__least_friction(task, &lowest, item)
                                                : envs__changed(&lowest, kind, item,
                                                                envs__own_value(task, kind, item));
            if (left > 0 || (left == 0 && !needs_some))
                continue;
            char fault[96];
            snprintf(fault, sizeof fault, "it could leave %s%s",
                     kind == ENVS_MASS ? "a body with no "
                     : needs_some      ? "no "
                                       : "a negative ",
                     envs_describe_kind(kind).name);
            return envs__refuse_change(&task->config, c->listed, fault, error);
        }
    }
    return ENVS_OK;
}

/* ==== [overlaps] Which of two changes of one thing holds ===================================== */

// Two changes may cover the same item, such as a friction of all geoms and one of the foot. The one
// that gives way loses that item here, and [changes] combines those that are left.

// Whether one change takes the place of another, on the items that both cover. Changes are in the
// config's order, with the parameters first.
static int envs__overrides(const envs__change *winner, const envs__change *loser, int items)
{
    if (winner == loser || winner->param.kind != loser->param.kind)
        return 0;

    // Of two ranges that set a value, the one with fewer targets wins. Between equals, a parameter
    // beats what is varied, and a name beats a pattern; or else the later wins.
    int lead = (loser->is_varied + loser->is_match) - (winner->is_varied + winner->is_match);
    if (!winner->is_setting)
        return !loser->is_setting && winner->param.mode == ENVS_SET &&
               loser->param.mode == ENVS_SET &&
               (winner->count != loser->count ? winner->count < loser->count
                : lead != 0                   ? lead > 0
                                              : winner > loser);

    // A setting wins over ranges and earlier settings, if it sets a value or has the same targets.
    int same_targets = winner->count == loser->count;
    for (int item = 0; same_targets && item < items; item++)
        same_targets = winner->covers[item] || !loser->covers[item];
    return (winner > loser || loser->is_varied) && (winner->param.mode == ENVS_SET || same_targets);
}

// Whether a change has lost all its items to others.
static int envs__covers_nothing(const envs_task *task, int change)
{
    return !memchr(task->changes[change].covers, 1, (size_t)envs__most_items(task));
}

// Takes from each change the items where another overrides it.
static envs_status envs__settle_overlaps(envs_task *task, envs_error *error)
{
    // Try each change against each other one.
    int items = envs__most_items(task);
    for (int i = 0; i < task->change_count; i++) {
        const envs__change *winner = &task->changes[i];
        for (int j = 0; j < task->change_count; j++) {
            envs__change *loser = &task->changes[j];
            if (!envs__overrides(winner, loser, items) || envs__covers_nothing(task, j))
                continue;

            // The loser gives up the items that the two share.
            for (int item = 0; item < items; item++) {
                if (!loser->covers[item] || !winner->covers[item])
                    continue;
                loser->covers[item] = 0;
                loser->replaced_by = winner->is_setting ? i : 0;
            }

            // A parameter may give way to a setting altogether, as in a stand-in real world. To
            // give way to other parameters altogether is a mistake, though a policy of revision 1
            // may have been trained with it. One of a pattern's matches may give way to anything.
            if (winner->is_setting || loser->is_match || task->config.revision == 1 ||
                !envs__covers_nothing(task, j))
                continue;
            char fault[ENVS__MESSAGE_SIZE];
            snprintf(fault, sizeof fault,
                     "it would do nothing, since \"%.64s\" sets the same thing",
                     winner->is_varied ? envs__place_of_change(&task->config, winner->listed).field
                                       : winner->param.name);
            return envs__refuse_change(&task->config, loser->listed, fault, error);
        }
    }
    return ENVS_OK;
}

ENVS_API int envs_param_is_overridden(const envs_task *task, int index)
{
    return task && index >= 0 && index < task->config.param_count &&
           envs__covers_nothing(task, index);
}

ENVS_API double envs_param_value(const envs_task *task, int index, double unit)
{
    if (!task || index < 0 || index >= task->config.param_count)
        return 0;

    // The setting that took its place may itself have given way to a later one.
    int holder = index;
    while (task->changes[holder].replaced_by && envs__covers_nothing(task, holder))
        holder = task->changes[holder].replaced_by;

    // A value in another mode would be in other units.
    envs_param own = task->config.params[index], held = envs__change_at(&task->config, holder);
    return envs_to_physical(held.mode == own.mode ? &held : &own, envs__clamp(unit, 0, 1));
}

/* ==== [survey] What a new task learns by trying its model ==================================== */

// A task needs its quaternions' values and its servos' homes in the starting pose, and its worst
// reward, for [ending]. All are found on the model as written, with no change of its physics. So
// they are the same in a simulator and in its stand-in real worlds.

#define ENVS__SURVEY_STEPS 600

// Puts an instance at its keyframe, with no noise, and brings every reading up to date.
static void envs__set_starting_pose(void *handle)
{
    envs__instance *instance = (envs__instance *)handle;
    envs__reset_data(instance);
    mj_forward(instance->model, instance->data);
}

// Notes each quaternion in the starting pose. Rounding makes it the same on any version of MuJoCo.
static void envs__find_references(envs_task *task, envs__instance *instance)
{
    for (envs__channel *c = task->channels; c < task->channels + task->channel_count; c++)
        for (int i = 0; c->quaternion && i < 4; i++)
            c->reference[i] = (float)lround(1024 * envs__read(instance, c->reading, i)) / 1024;
}

// Draws the next of a run of random actions. Each control lasts about eight steps, and `reach` is
// the most that it may be.
static void envs__act_at_random(float *action, int count, int age, double reach, uint64_t *random)
{
    for (int i = 0; i < count; i++)
        if (age == 0 || envs__uniform(random) > 0.75)
            action[i] = (float)(reach * envs__uniform(random));
}

// The lowest reward of a step under random actions. `obs` has room for an observation and then an
// action.
static double envs__find_worst_reward(envs__instance *instance, float *obs)
{
    const envs_task *task = instance->task;
    float *action = obs + envs__obs_dim(task), reward = 0, worst = 0;
    uint64_t random = 0;
    for (int step = 0, age = 0; step < ENVS__SURVEY_STEPS; step++) {
        // Start again whenever an episode has ended.
        if (age == 0)
            envs__reset(instance, NULL, (uint64_t)step, obs);

        // A third of the controls are at an end of their range.
        envs__act_at_random(action, (int)task->nominal->nu, age, 1.5, &random);

        // Take the step, and keep the lowest reward.
        int running = envs__step(instance, action, obs, &reward) == SIMPRIOR_RUNNING;
        age = running ? (age + 1) % task->config.max_steps : 0;
        worst = fminf(worst, reward);
    }
    return worst;
}

// Finds whichever of them the task needs.
static envs_status envs__survey(envs_task *task, envs_error *error)
{
    // The worst reward matters only if an episode can forfeit, and the config does not give it.
    envs_config *config = &task->config;
    int wants_worst = envs__may_forfeit(config) && config->worst_reward >= ENVS_UNBOUNDED;
    int wants_homes = config->action_scale < ENVS_UNBOUNDED, wants_references = 0;
    for (int i = 0; i < task->channel_count; i++)
        wants_references |= task->channels[i].quaternion;
    if (!wants_worst && !wants_references && !wants_homes)
        return ENVS_OK;

    // Open an instance of the task as it would be with no changes and no forfeit.
    envs_task unchanged = *task;
    unchanged.change_count = unchanged.config.param_count = unchanged.config.forfeits = 0;
    unchanged.config.worlds.count = 0;
    unchanged.kinds = 0;
    unchanged.exact = &unchanged;
    envs__instance *instance = (envs__instance *)envs__open(&unchanged);
    float *obs = ENVS__NEW(float, envs__obs_dim(task) + task->nominal->nu);
    envs_status status =
        instance && obs ? ENVS_OK
        : config->callbacks.open
            ? ENVS__FAIL(error, ENVS_ERROR_MEMORY, "out of memory, or callbacks.open failed")
            : ENVS__NO_MEMORY(error);

    // Find what is wanted on that instance.
    if (status == ENVS_OK && (wants_references || wants_homes)) {
        envs__guarded(envs__set_starting_pose, instance, instance->message);
        envs__find_references(task, instance);
    }
    if (status == ENVS_OK && wants_homes)
        status = envs__centre_ranges(task, instance->data, error);
    if (status == ENVS_OK && wants_worst)
        config->worst_reward = envs__find_worst_reward(instance, obs);
    envs__release(obs);
    envs__close(instance);
    return status;
}

/* ==== [create] Making a task, stage by stage ================================================= */

ENVS_API envs_status envs_create(const envs_config *config, envs_task **out, envs_error *error)
{
    // Check all that can be checked before anything is allocated.
    if (out)
        *out = NULL;
    if (!config || !out)
        return ENVS__REFUSE(error, "%s is NULL", config ? "out" : "config");
    if (envs__check_config(config, error))
        return ENVS_ERROR_ARGUMENT;
    if (mj_version() != mjVERSION_HEADER)
        return ENVS__FAIL(error, ENVS_ERROR_MODEL, "compiled for MuJoCo %d, but linked with %d",
                          mjVERSION_HEADER, mj_version());

    // Start the task. From now on MuJoCo's errors come to [guard].
    envs_task *task = ENVS__NEW(envs_task, 1);
    if (!task)
        return ENVS__NO_MEMORY(error);
    task->config = *config;
    task->exact = task;
    envs__count_tasks(+1);

    // Load the model, and then run each stage, which builds on those before it.
    // clang-format off
    envs_status (*const stages[])(envs_task *, envs_error *) = {
        envs__make_lean, envs__edit_model, envs__check_model, envs__check_words,
        envs__bind_drives, envs__bind_ranges,
        envs__open_graph, envs__bind_observation, envs__bind_rules, envs__find_needs,
        envs__find_unused, envs__find_unmeasurable, envs__bind_starts,
        envs__find_targets, envs__keep_worlds, envs__settle_overlaps, envs__check_remainders,
        envs__size_histories, envs__find_disturbance, envs__find_pair_candidates,
        envs__prepare_boxes, envs__survey};
    // clang-format on
    envs_status status = envs__load_model(task, config->xml, error);
    for (int i = 0; i < ENVS__COUNT(stages) && status == ENVS_OK; i++)
        status = stages[i](task, error);
    envs__close_graph(task);

    // After an error, free whatever has been made.
    if (status) {
        envs_destroy(task);
        return status;
    }
    *out = task;
    return envs__succeed(error);
}

// Frees a program's arrays.
static void envs__free_program(envs__program *program)
{
    envs__release(program->inputs);
    envs__release(program->operations);
    envs__release(program->outputs);
}

// Frees a task, even one that is only half made.
ENVS_API void envs_destroy(envs_task *task)
{
    if (!task)
        return;
    for (int i = 0; i < task->change_count; i++)
        envs__release(task->changes[i].covers);
    envs__release(task->changes);
    envs__release(task->worlds);
    envs__release(task->levels);
    envs__release(task->candidates);
    envs__release(task->used_geoms);
    envs__release(task->channels);
    envs__release(task->mixing);
    envs__release(task->ranges);
    envs__release(task->limits);
    envs__release(task->starts);

    // What came of its expressions.
    envs__free_program(&task->observation);
    envs__free_program(&task->rules);
    envs__release(task->output_names);
    envs__release(task->parts);
    envs__release(task->unseen);
    while (task->texts) {
        envs__text *text = task->texts;
        task->texts = text->next;
        ENVS_FREE(text);
    }

    // The last task to go also gives MuJoCo's hooks back.
    mj_deleteModel(task->nominal);
    ENVS_FREE(task);
    envs__count_tasks(-1);
}

/* ==== [coarse] Cheaper models to train on ===================================================== */

// A level is the task over again with other options for MuJoCo, and fewer physics steps to an
// action. It shares all the task's arrays. Delays, lags, pushes and commands are all in seconds, so
// they keep their meaning.
struct envs__level {
    envs_task task;
    mjModel nominal;
    double error;
};

// Whether a force that falls with speed comes from more than a joint's damping, which is all that
// Euler's method keeps stable at any step.
static int envs__has_stiff_damping(const envs_task *task)
{
    const mjModel *model = task->nominal;
    int has = model->opt.density > 0 || model->opt.viscosity > 0 ||
              (envs__uses(task, ENVS_KD) && !task->has_motor);
    for (int i = 0; i < envs__actuator_count(model); i++)
        has |= model->actuator_biasprm[mjNBIAS * i + 2] != 0 ||
               model->actuator_gainprm[mjNGAIN * i + 2] != 0;
    for (int i = 0; i < model->ntendon; i++)
        has |= model->tendon_damping[i] > 0;
    return has;
}

// Makes a level of a task.
static void envs__make_level(envs__level *level, const envs_task *task, int frame_skip,
                             int shortcuts)
{
    level->task = *task;
    level->nominal = *task->nominal;
    level->task.nominal = &level->nominal;
    level->task.config.frame_skip = frame_skip;
    level->task.shortcuts = shortcuts;

    // An action lasts as long as it did. RK4 costs four steps, and may give way to a method of one.
    mjOption *options = &level->nominal.opt;
    int is_longer = frame_skip < task->config.frame_skip;
    if (is_longer)
        options->timestep = envs_step_seconds(task) / frame_skip;
    if ((shortcuts & ENVS__ONE_EVALUATION) || (is_longer && options->integrator == mjINT_EULER)) {
        int implicit = mjINT_IMPLICIT + ENVS__SINCE(2, 3, 3); // and since then, mjINT_IMPLICITFAST
        options->integrator = envs__has_stiff_damping(task) ? implicit : (int)mjINT_EULER;
    }

    // The solver stops sooner. Newton's method is faster from cold, if it has the iterations.
    if (shortcuts & ENVS__LIGHT_SOLVER) {
        options->tolerance = fmax(options->tolerance, 1e-3);
        if (options->solver == mjSOL_NEWTON && options->iterations >= 10)
            options->disableflags |= mjDSBL_WARMSTART;
#if ENVS__SINCE(3, 3, 6)
        if (task->nominal->ntree == 1)
            options->disableflags |= mjDSBL_ISLAND;
#endif
    }

    // An elliptic cone, and a second solver against slipping, can cost more than all the rest.
    if (shortcuts & ENVS__PLAIN_CONTACTS) {
        options->cone = mjCONE_PYRAMIDAL;
        options->noslip_iterations = 0;
    }
}

// Euler's method moves the positions at the step's last speed, so they run half a step ahead of
// RK4's. In its place, a step drifts for half its time, takes the forces there, and drifts for the
// other half. That is the leapfrog, and is Euler's step with a half step added before and taken off
// after.
static double envs__lead_of(const envs_task *task)
{
    return task->shortcuts & ENVS__ONE_EVALUATION ? task->nominal->opt.timestep / 2 : 0;
}

// Whether plain contacts would differ from a model's own.
static int envs__has_costly_contacts(const mjModel *model)
{
    int has = model->opt.cone == mjCONE_ELLIPTIC || model->opt.noslip_iterations > 0;
    for (int geom = 0; geom < model->ngeom; geom++)
        has |= model->geom_condim[geom] > 3;
    for (int pair = 0; pair < model->npair; pair++)
        has |= model->pair_dim[pair] > 3;
    return has;
}

// Whether any joint may have dry friction.
static int envs__has_dry_friction(const envs_task *task)
{
    int has = envs__uses(task, ENVS_FRICTIONLOSS);
    for (int dof = 0; dof < task->nominal->nv; dof++)
        has |= task->nominal->dof_frictionloss[dof] > 0;
    return has && !(task->nominal->opt.disableflags & (mjDSBL_FRICTIONLOSS | mjDSBL_CONSTRAINT));
}

// Holds some springs that are given as a stiffness and a damping to what a step can follow, which
// is `turn` radians of their swing. MuJoCo does as much for those given as a time constant.
static void envs__soften(mjtNum *solrefs, int count, double timestep, double turn)
{
    for (mjtNum *solref = solrefs; solref < solrefs + mjNREF * count; solref += mjNREF)
        if (solref[0] <= 0) {
            solref[0] = fmax(solref[0], -(turn / timestep) * (turn / timestep));
            solref[1] = fmax(solref[1], -1 / timestep);
        }
}

// Makes an episode's true physics suit a longer step.
static void envs__suit_long_step(envs__instance *instance)
{
    // What can only push would bounce if it undid a gap in one step. An equality may.
    mjModel *model = instance->model;
    const mjOption *own = &instance->task->exact->nominal->opt;
    double h = model->opt.timestep, true_h = own->integrator == mjINT_RK4 ? 0 : own->timestep;
    envs__soften(model->geom_solref, (int)model->ngeom, h, 0.5);
    envs__soften(model->pair_solref, (int)model->npair, h, 0.5);
    envs__soften(instance->pairs.pair_solref, (int)instance->pairs.npair, h, 0.5);
    envs__soften(model->jnt_solref, (int)model->njnt, h, 0.5);
    envs__soften(model->tendon_solref_lim, (int)model->ntendon, h, 0.5);
    envs__soften(model->eq_solref, (int)model->neq, h, 1);

    // Euler's method makes a spring swing too fast, as if its joint had h^2 / 12 times its stiffness
    // less inertia. Put back what the longer step takes, for springs and for servos.
    for (int joint = 0; model->opt.integrator != mjINT_RK4 && joint < model->njnt; joint++) {
        double stiffness = model->jnt_stiffness[joint];
        for (int i = 0; i < envs__actuator_count(model); i++)
            if (model->actuator_biastype[i] == mjBIAS_AFFINE)
                stiffness -= model->actuator_biasprm[mjNBIAS * i + 1] *
                             pow(envs__lever_arm(model, i, joint), 2);
        if (envs__is_hinge_or_slide(model, joint))
            model->dof_armature[model->jnt_dofadr[joint]] +=
                fmax(stiffness, 0) * (h * h - true_h * true_h) / 12;
    }
}

// Makes an episode's true physics into those of its level.
static void envs__suit_level(envs__instance *instance)
{
    const envs_task *task = instance->task;
    mjModel *model = instance->model;
    int is_long = task->config.frame_skip < task->exact->config.frame_skip ||
                  (task->shortcuts & ENVS__ONE_EVALUATION);
    if (is_long)
        envs__suit_long_step(instance);

    // MuJoCo solves for the contacts first, and takes a joint's damping b at the step's end only
    // after that. So in a long step a damped leg is too weak to hold its load. But the damping at
    // the end is that at the start, with h b more inertia, and this the contacts do see.
    int takes_damping = is_long && model->opt.integrator != mjINT_RK4 && !envs__has_callbacks(task);
#if ENVS__SINCE(3, 3, 6)
    takes_damping &= !(model->opt.disableflags & mjDSBL_DAMPER);
#else
    takes_damping &= !(model->opt.disableflags & mjDSBL_PASSIVE);
#endif
    instance->drag_count = 0;
    for (int dof = 0; dof < model->nv; dof++) {
        envs__drag drag = {dof, takes_damping ? model->dof_damping[dof] : 0,
                           task->shortcuts & ENVS__PLAIN_FRICTION ? model->dof_frictionloss[dof]
                                                                  : 0};
        model->dof_armature[dof] += model->opt.timestep * drag.damping;
        model->dof_damping[dof] -= drag.damping;
        model->dof_frictionloss[dof] -= drag.friction;
        if (drag.damping != 0 || drag.friction != 0)
            instance->drags[instance->drag_count++] = drag;
    }
}

// Applies the damping and the friction that were taken out of the model. The friction needs no
// solver: it is the force that would stop the joint alone in one step, up to its limit.
static void envs__apply_drag(envs__instance *instance)
{
    const mjModel *model = instance->model;
    for (const envs__drag *d = instance->drags; d < instance->drags + instance->drag_count; d++) {
        double speed = instance->data->qvel[d->dof];
        double stopping = speed / (model->opt.timestep * model->dof_invweight0[d->dof]);
        instance->data->qfrc_applied[d->dof] =
            -d->damping * speed - envs__clamp(stopping, -d->friction, d->friction);
    }
}

// Gives an instance the model of a level, or of the true task.
static void envs__enter_level(envs__instance *instance, const envs_task *task)
{
    instance->task = task;
    instance->failure = envs__unstarted;
    instance->has_begun = instance->muted = instance->is_trimmed = instance->drag_count = 0;
    envs__take_model(instance);

    // A plain contact has at most the two sliding frictions.
    mjModel *model = instance->model;
    int is_plain = task->shortcuts & ENVS__PLAIN_CONTACTS;
    for (int geom = 0; is_plain && geom < model->ngeom; geom++)
        model->geom_condim[geom] = mjMIN(model->geom_condim[geom], 3);
    for (int pair = 0; is_plain && pair < model->npair; pair++)
        model->pair_dim[pair] = mjMIN(model->pair_dim[pair], 3);
}

ENVS_API void envs_coarsen(void *handle, int level)
{
    envs__instance *instance = (envs__instance *)handle;
    if (!instance)
        return;
    const envs_task *exact = instance->task->exact;
    level = mjMIN(level, exact->level_count);
    const envs_task *task = level > 0 ? &exact->levels[level - 1].task : exact;
    if (task != instance->task)
        envs__enter_level(instance, task);
}

ENVS_API envs_level envs_describe_level(const envs_task *task, int index)
{
    envs_level words = {0, 0, "", 0, 0, 0, 0};
    if (!task || index < 0 || index > task->level_count)
        return words;
    if (index > 0) {
        words.error = task->levels[index - 1].error;
        task = &task->levels[index - 1].task;
    }

    // The integrators are in the order of mjtIntegrator.
    static const char *const integrators[] = {"Euler", "RK4", "implicit", "implicitfast", "other"};
    words.frame_skip = task->config.frame_skip;
    words.timestep = task->nominal->opt.timestep;
    words.integrator = integrators[mjMIN(task->nominal->opt.integrator, 4)];
    words.light_solver = (task->shortcuts & ENVS__LIGHT_SOLVER) != 0;
    words.plain_contacts = (task->shortcuts & ENVS__PLAIN_CONTACTS) != 0;
    words.plain_friction = (task->shortcuts & ENVS__PLAIN_FRICTION) != 0;
    return words;
}

/* ==== [ladder] Finding which coarse models are near enough ==================================== */

// A policy must already bear the differences between its worlds, and the noise in its own actions.
// A coarse model will do if its error is smaller than those. To see, the same random actions are
// played from the same starts three ways: in the true model, in the coarse one, and with a little
// noise in another of the true model's worlds.
//
//     error = distance(coarse, true) / distance(another world, true)
//
// A reset may give a jolt that no later step has, as when a joint starts beyond its stop. So after
// a lead-in all three are put into the true model's state, and the distances count from there.
//
// This cannot tell what a trained policy will come to exploit. The learner has to check that.

#define ENVS__LADDER_EPISODES 16
#define ENVS__LADDER_SECONDS 0.4 // of each, before chaos has made every difference alike
#define ENVS__LADDER_NOISE 0.1   // in the actions, as a standard deviation
#define ENVS__LADDER_ERROR 1.0   // the most that will do
#define ENVS__MAX_LEVELS 16

typedef struct {
    envs__instance *instance;
    int lead_in, steps;                  // the second includes the first
    int is_sound[ENVS__LADDER_EPISODES]; // in the true model
    double spread;                       // the distance to other worlds
    mjtNum *states;                      // [episodes][steps + 1][qpos, qvel]: the true motion
    mjtNum *gap;                         // [dofs]
    float *obs, *action, *noisy;
} envs__ladder;

typedef enum {
    ENVS__RECORD,
    ENVS__COMPARE,
    ENVS__COMPARE_ANOTHER_WORLD
} envs__ladder_play;

// Starts one of the episodes. Another world has other physics.
static void envs__start_rung(envs__ladder *ladder, int episode, int is_another)
{
    uint64_t seed = 2 * (uint64_t)episode + (uint64_t)is_another, random = ~seed;
    double theta[ENVS_MAX_PARAMS];
    for (int i = 0; i < ENVS_MAX_PARAMS; i++)
        theta[i] = envs__draw(0, 1, &random);
    envs__reset(ladder->instance, theta, seed, ladder->obs);
}

// Plays one episode. It returns the sum over its steps of the distance from the true positions, or
// -1 if it diverges. It goes on past a fall, as the physics do.
static double envs__play_rung(envs__ladder *ladder, int episode, envs__ladder_play play)
{
    envs__instance *instance = ladder->instance;
    const mjModel *model = instance->model;
    int width = (int)(model->nq + model->nv), is_another = play == ENVS__COMPARE_ANOTHER_WORLD;
    mjtNum *state = ladder->states + (size_t)episode * (ladder->steps + 1) * width;
    uint64_t random = (uint64_t)episode, noise = ~random;
    double distance = 0;
    envs__start_rung(ladder, episode, is_another);
    for (int step = 0; step <= ladder->steps && !instance->failure; step++, state += width) {
        // Keep the state, or take up the one that was kept, and then compare the two.
        if (play == ENVS__RECORD) {
            mju_copy(state, instance->data->qpos, (int)model->nq);
            mju_copy(state + model->nq, instance->data->qvel, (int)model->nv);
        } else if (step == 0 || step == ladder->lead_in) {
            mju_copy(instance->data->qpos, state, (int)model->nq);
            mju_copy(instance->data->qvel, state + model->nq, (int)model->nv);
        }
        mj_differentiatePos(model, ladder->gap, 1, state, instance->data->qpos);
        if (step > ladder->lead_in)
            distance += mju_norm(ladder->gap, (int)model->nv);

        // Take the next action.
        float reward;
        envs__act_at_random(ladder->action, (int)model->nu, step, 0.7, &random);
        for (int i = 0; i < model->nu; i++)
            ladder->noisy[i] =
                ladder->action[i] + (float)envs__normal(is_another * ENVS__LADDER_NOISE, &noise);
        envs__step(instance, ladder->noisy, ladder->obs, &reward);
    }
    // NOLINTNEXTLINE(clang-analyzer-unix.Malloc): the ladder's maker frees its states
    return instance->failure ? -1 : distance;
}

// Records the true motion, and returns its distance from that of other worlds. An episode that
// diverges in either is left out.
static double envs__measure_spread(envs__ladder *ladder)
{
    double spread = 0;
    for (int e = 0; e < ENVS__LADDER_EPISODES; e++) {
        double distance = envs__play_rung(ladder, e, ENVS__RECORD);
        if (distance >= 0)
            distance = envs__play_rung(ladder, e, ENVS__COMPARE_ANOTHER_WORLD);
        ladder->is_sound[e] = distance >= 0;
        spread += fmax(distance, 0);
    }
    return spread;
}

// Tries the last level that was kept with one more shortcut, or with fewer steps. It keeps that too
// if it is near enough and never diverges, and returns whether so.
static int envs__try_level(envs_task *task, envs__ladder *ladder, int shortcut, int most_steps)
{
    const envs_task *last = task->level_count ? &task->levels[task->level_count - 1].task : task;
    envs__level *level = &task->levels[task->level_count];
    envs__make_level(level, task, mjMIN(last->config.frame_skip, most_steps),
                     last->shortcuts | shortcut);
    envs__enter_level(ladder->instance, &level->task);
    level->error = 0;
    for (int e = 0; e < ENVS__LADDER_EPISODES && level->error <= ENVS__LADDER_ERROR; e++) {
        double distance = ladder->is_sound[e] ? envs__play_rung(ladder, e, ENVS__COMPARE) : 0;
        level->error += distance < 0 ? ENVS_UNBOUNDED : distance / ladder->spread;
    }
    task->level_count += level->error <= ENVS__LADDER_ERROR;
    return level->error <= ENVS__LADDER_ERROR;
}

// The longest step, in seconds, that is worth trying. Random actions barely load a robot, so they
// miss what a gait meets: contacts that a step of over 20 ms has made soft, or a closed chain that
// has come loose. Training there ends in a poorer policy, however long it goes on.
static double envs__longest_step(const mjModel *model)
{
    double longest = model->npair > 0 ? 0.02 : ENVS_UNBOUNDED;
    for (int geom = 0; geom < model->ngeom; geom++)
        longest = model->geom_contype[geom] ? 0.02 : longest;
    for (int i = 0; i < model->neq; i++) {
        const mjtNum *solref = model->eq_solref + mjNREF * i;
        if (model->eq_type[i] == mjEQ_CONNECT)
            longest = fmin(longest, solref[0] > 0 ? solref[0] / 2 : 1 / sqrt(mjMINVAL - solref[0]));
    }
    return longest;
}

// Tries each change that can save time on this model. One that fails is passed over.
static void envs__climb(envs_task *task, envs__ladder *ladder)
{
    // First come those that keep the step.
    int frame_skip = task->config.frame_skip;
    envs__try_level(task, ladder, ENVS__LIGHT_SOLVER, frame_skip);
    if (task->nominal->opt.integrator == mjINT_RK4)
        envs__try_level(task, ladder, ENVS__ONE_EVALUATION, frame_skip);
    if (envs__has_costly_contacts(task->nominal))
        envs__try_level(task, ladder, ENVS__PLAIN_CONTACTS, frame_skip);

    // Then ever fewer steps to an action, until they are too long. But code that runs at each step
    // may count on their length.
    static const int skips[] = {64, 32, 16, 12, 8, 6, 4, 3, 2, 1};
    int is_hooked = task->config.callbacks.substep || mjcb_control;
    double fewest = envs_step_seconds(task) / envs__longest_step(task->nominal) - 1e-6;
    for (int i = 0; !is_hooked && i < ENVS__COUNT(skips) && skips[i] >= fewest; i++)
        if (skips[i] <= 0.75 * frame_skip && !envs__try_level(task, ladder, 0, skips[i]))
            break;

    // Plain friction saves less than a longer step does, so it gets what error those have left.
    if (envs__has_dry_friction(task) && !envs__has_callbacks(task) && !is_hooked)
        envs__try_level(task, ladder, ENVS__PLAIN_FRICTION, frame_skip);
}

ENVS_API int envs_find_coarse(envs_task *task)
{
    if (!task || task->levels)
        return task ? task->level_count : 0;

    // Make room for the levels, and for the episodes that they are tried on.
    const mjModel *model = task->nominal;
    envs__ladder ladder;
    ladder.steps = (int)envs__clamp(ENVS__LADDER_SECONDS / envs_step_seconds(task), 4, 200);
    ladder.lead_in = ladder.steps / 4;
    ladder.steps += ladder.lead_in;
    ladder.instance = (envs__instance *)envs__open(task);
    size_t numbers = (size_t)ENVS__LADDER_EPISODES * (ladder.steps + 1) * (model->nq + model->nv);
    ladder.states = ENVS__NEW(mjtNum, numbers + model->nv);
    ladder.obs = ENVS__NEW(float, envs__obs_dim(task) + 2 * model->nu);
    if (ladder.instance && ladder.states && ladder.obs)
        task->levels = ENVS__NEW(envs__level, ENVS__MAX_LEVELS);

    if (task->levels) {
        ladder.gap = ladder.states + numbers;
        ladder.action = ladder.obs + envs__obs_dim(task);
        ladder.noisy = ladder.action + model->nu;
        ladder.spread = envs__measure_spread(&ladder);
        if (ladder.spread > 0)
            envs__climb(task, &ladder);
    }
    envs__close(ladder.instance);
    envs__release(ladder.states);
    envs__release(ladder.obs);
    return task->levels ? task->level_count : -1;
}

/* ==== [labels] What a task tells of itself ==================================================== */

ENVS_API double envs_step_seconds(const envs_task *task)
{
    return task->config.frame_skip * task->nominal->opt.timestep;
}

ENVS_API const mjModel *envs_nominal(const envs_task *task)
{
    return task->nominal;
}

ENVS_API double envs_worst_reward(const envs_task *task)
{
    return fmin(task->config.worst_reward, 0);
}

// The name of all the numbers that a reading is one of.
static envs_label envs__reading_label(const envs_task *task, envs_reading reading)
{
    // To the policy, the action that was just taken is the last one.
    const mjModel *model = task->nominal;
    envs_source source = reading.source == ENVS_ACTION ? ENVS_LAST_ACTION : reading.source;
    if (!envs__is_measured(source))
        return envs__plain_label(source == ENVS_COMMAND ? task->command_names[reading.id]
                                                        : envs__suffixes[source],
                                 NULL, 0);

    // A part whose name would mean another goes by its index.
    if (envs__is_of_a_part(source)) {
        envs__part part = envs__part_at(model, reading.id);
        envs_label label = envs__label(model, part.type, part.id);
        if (envs__look_up_part(model, label.name, source) != reading.id)
            label = envs__plain_label(NULL, mju_type2Str(part.type), part.id);
        return envs__append(label, envs__suffixes[source]);
    }

    // A joint's position needs its suffix only where the bare name would mean a sensor.
    envs_label label = envs__label(model, envs__source_type(source), reading.id);
    if (source != ENVS_POSITION ||
        (task->config.revision > 1 && envs__look_up(model, mjOBJ_SENSOR, label.name) >= 0))
        label = envs__append(label, envs__suffixes[source]);
    return label;
}

// A label with a number at its end, between two marks: "[2]", say.
static envs_label envs__numbered(envs_label label, const char *open, int number, const char *close)
{
    char ending[24];
    snprintf(ending, sizeof ending, "%s%d%s", open, number, close);
    return envs__append(label, ending);
}

// The label of one channel. A reading of several numbers also needs the index.
static envs_label envs__channel_label(const envs_task *task, int index)
{
    const envs__channel *channel = &task->channels[index];
    envs_reading number = channel->reading;
    envs_label label = envs__reading_label(task, number);
    int count = number.source == ENVS_COMMAND
                    ? task->config.commands[number.id].count
                    : envs__whole_reading(task->nominal, number.source, number.id).count;
    if (count > 1)
        label = envs__numbered(label, "[", number.first, "]");
    label.quaternion = channel->quaternion;
    memcpy(label.reference, channel->reference, sizeof label.reference);
    label.unmeasurable = envs__why_unmeasurable(task->nominal, number);
    return label;
}

// The label of one number of a frame.
static envs_label envs__frame_label(const envs_task *task, int index)
{
    // The numbers that a callback adds have no name but their place.
    const envs__program *program = &task->observation;
    if (index >= program->output_count)
        return envs__numbered(envs__plain_label("callback", NULL, 0), "[",
                              index - program->output_count, "]");

    // A channel that is shown as it is has its own. It starts a quaternion if the rest follow.
    int output = program->outputs[index];
    if (output < program->input_count) {
        envs_label label = envs__channel_label(task, output);
        for (int i = 1; i < 4 && label.quaternion; i++)
            label.quaternion =
                index + i < program->output_count && program->outputs[index + i] == output + i;
        return label;
    }

    // Any other goes by its text, in brackets if that is more than a name and needs an index.
    envs__output_name name = task->output_names[index];
    int is_bare = name.index < 0 || !name.text[envs__plain_length(name.text, 1)];
    envs_label label = envs__plain_label("", NULL, 0);
    snprintf(label.name, sizeof label.name, is_bare ? "%.96s" : "(%.96s)", name.text);
    if (name.index >= 0)
        label = envs__numbered(label, "[", name.index, "]");
    label.unmeasurable = task->output_names[index].unmeasurable;
    return label;
}

ENVS_API envs_label envs_observation_label(const envs_task *task, int index)
{
    if (!task || index < 0 || index >= envs__obs_dim(task))
        return envs__plain_label("", NULL, 0);
    int frame = envs__frame_size(task), record = frame + (int)task->nominal->nu;
    if (index < frame)
        return envs__frame_label(task, index);

    // The history's numbers also tell their age in steps.
    int age = (index - frame) / record + 1, place = (index - frame) % record;
    envs_label label = place < frame ? envs__frame_label(task, place)
                                     : envs__numbered(envs__plain_label("action", NULL, 0), "[",
                                                      place - frame, "]");
    return envs__numbered(label, "(t-", age, ")");
}

ENVS_API envs_program envs_observation_program(const envs_task *task)
{
    const envs__program *own = &task->observation;
    envs_program program = {own->input_count,     own->count,      own->output_count,
                            task->config.history, own->operations, own->outputs};
    return program;
}

ENVS_API envs_input envs_observation_input(const envs_task *task, int index)
{
    envs_input input = {envs__plain_label("", NULL, 0), ENVS_ROLE_MEASURED, 0, ENVS_UNBOUNDED};
    if (!task || index < 0 || index >= task->channel_count)
        return input;
    envs_reading number = task->channels[index].reading;
    input.label = envs__channel_label(task, index);
    input.role = number.source == ENVS_COMMAND  ? ENVS_ROLE_COMMAND
                 : number.source == ENVS_TIME   ? ENVS_ROLE_TIME
                 : number.source == ENVS_ACTION ? ENVS_ROLE_LAST_ACTION
                                                : ENVS_ROLE_MEASURED;
    input.index = number.first;
    if (number.source == ENVS_SPEED)
        input.clip = task->config.speed_clip;
    return input;
}

ENVS_API envs_label envs_action_label(const envs_task *task, int index)
{
    if (!task || index < 0 || index >= task->nominal->nu)
        return envs__plain_label("", NULL, 0);

    // A mixed action stands for no one control, so it has only its index.
    envs_label label = task->mixing ? envs__plain_label(NULL, "action", index)
                                    : envs__control_label(task->nominal, index);
    label.lo = task->mixing ? -1 : task->ranges[index].lo;
    label.hi = task->mixing ? 1 : task->ranges[index].hi;
    label.least = task->mixing ? -1 : fmax(label.lo, task->limits[index].lo);
    label.most = task->mixing ? 1 : fmin(label.hi, task->limits[index].hi);
    return label;
}

ENVS_API envs_label envs_name(const envs_task *task, int type, int index)
{
    if (!task || index < 0 || index >= envs__object_count(task->nominal, (mjtObj)type))
        return envs__plain_label("", NULL, 0);
    return envs__label(task->nominal, (mjtObj)type, index);
}

ENVS_API int envs_find(const envs_task *task, int type, const char *name)
{
    return task && name ? envs__look_up(task->nominal, (mjtObj)type, name) : -1;
}

ENVS_API envs_reading envs_find_reading(const envs_task *task, const char *name)
{
    envs_reading reading;
    return task && envs__parse_reading(task->nominal, name, &reading) ? reading : envs__no_reading;
}

/* ==== [accounts] An instance's commands, and what its last step came to ======================= */

ENVS_API int envs_set_command(void *handle, const char *name, const double *values)
{
    envs__instance *instance = (envs__instance *)handle;
    for (int c = 0; instance && name && c < instance->task->config.command_count; c++) {
        if (strcmp(name, instance->task->command_names[c]) != 0)
            continue;

        // Change nothing unless every value is finite.
        int count = instance->task->config.commands[c].count;
        for (int i = 0; values && i < count; i++)
            if (!envs__is_finite(values[i]))
                return 0;
        instance->commands[c].is_held = values != NULL;
        if (values)
            mju_copy(instance->commands[c].values, values, count);
        return count;
    }
    return 0;
}

ENVS_API void envs_hold_varied(void *handle, int index, double unit)
{
    envs__instance *instance = (envs__instance *)handle;
    if (instance) {
        instance->held_change = index < 0 ? -1 : instance->task->first_varied + index;
        instance->held_unit = unit;
    }
}

ENVS_API int envs_share_count(const envs_task *task)
{
    return task ? task->share_count : 0;
}

ENVS_API const char *envs_share_name(const envs_task *task, int index)
{
    return index >= 0 && index < envs_share_count(task) ? task->share_names[index] : NULL;
}

ENVS_API double envs_share(const void *handle, int index)
{
    // A reset earns nothing, and nor does a step that diverges.
    const envs__instance *instance = (const envs__instance *)handle;
    if (envs_failure(instance) || instance->tick == 0 || !envs_share_name(instance->task, index))
        return 0;
    const envs_task *task = instance->task;
    if (index < task->term_count)
        return instance->judged[task->rules.outputs[index]];
    return index == task->term_count && task->config.callbacks.reward ? instance->callback_reward
                                                                      : instance->forfeit;
}

ENVS_API double envs_forfeit(const void *instance)
{
    return envs_ending(instance) ? ((const envs__instance *)instance)->forfeit : 0;
}

ENVS_API const mjModel *envs_episode_pairs(const void *handle)
{
    const envs__instance *instance = (const envs__instance *)handle;
    return instance->pairs.npair > instance->model->npair ? &instance->pairs : instance->model;
}

ENVS_API double envs_episode_lateness(const void *handle, envs_kind kind, int control)
{
    const envs__instance *instance = (const envs__instance *)handle;
    const envs_task *task = instance->task;
    if (control < 0 || control >= task->nominal->nu)
        return 0;
    if (kind == ENVS_LAG)
        return envs__changed(&instance->physics, ENVS_LAG, control, 0);
    double own = envs__own_control_path(task->nominal, control, task->config.revision).delay;
    return kind == ENVS_ACTION_DELAY ? instance->sent.paths[control].delay - own : 0;
}

ENVS_API const char *envs_ending(const void *instance)
{
    return envs_failure(instance) ? NULL : ((const envs__instance *)instance)->ending;
}

ENVS_API int envs_measure_size(const envs_task *task, int index)
{
    if (!task || index < 0 || index >= task->config.measure_count)
        return 0;
    return task->measure_starts[index + 1] - task->measure_starts[index];
}

ENVS_API int envs_measure(const void *handle, int index, double *values, int capacity)
{
    const envs__instance *instance = (const envs__instance *)handle;
    int count = instance ? envs_measure_size(instance->task, index) : 0;
    for (int i = 0; values && i < count && i < capacity; i++) {
        const envs_task *task = instance->task;
        values[i] = instance->failure
                        ? 0
                        : instance->judged[task->rules.outputs[task->measure_starts[index] + i]];
    }
    return count;
}

/* ==== [drawing] An instance's geoms as plain numbers ========================================= */

// One geom as a capsule, which is exact for spheres and capsules.
static envs_capsule envs__geom_capsule(const mjModel *model, const mjData *data, int geom)
{
    // A capsule or a cylinder lies along its own z axis. Other shapes have three half sizes, and
    // are drawn along the longest.
    const mjtNum *size = model->geom_size + 3 * geom;
    int type = model->geom_type[geom], along = 2;
    double half_length = type == mjGEOM_SPHERE ? 0 : size[1];
    envs_capsule capsule;
    capsule.radius = size[0];
    if (type == mjGEOM_CYLINDER) {
        half_length = fmax(size[1] - size[0], 0);
    } else if (type != mjGEOM_SPHERE && type != mjGEOM_CAPSULE) {
        along = size[0] >= fmax(size[1], size[2]) ? 0 : size[1] >= size[2] ? 1 : 2;
        capsule.radius = fmin(size[(along + 1) % 3], size[(along + 2) % 3]);
        half_length = size[along] - capsule.radius;
    }

    // That axis, in the world, is a column of the geom's rotation matrix.
    for (int axis = 0; axis < 3; axis++) {
        double offset = half_length * data->geom_xmat[9 * geom + 3 * axis + along];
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

    // Count every geom but the planes, and write as many as there is room for.
    int count = 0;
    for (int geom = 0; geom < model->ngeom; geom++) {
        if (model->geom_type[geom] == mjGEOM_PLANE)
            continue;
        if (count < capacity)
            capsules[count] = envs__geom_capsule(model, data, geom);
        count++;
    }
    return count;
}

#endif /* ENVS_NO_MUJOCO */

#ifndef ENVS_NO_MUJOCO

/* ==== [fit] Fitting the simulator to logs ==================================================== */

// A log holds readings y_t and controls. The unknowns u are the task's parameters and some extra
// effects, each in units of its prior sd. The fit makes the readings as predictable as it can:
//
//     loss(u) = 1/2 sum over t of |z_t(u)|^2 + 1/2 |u|^2
//
// z_t is the error of predicting y_t from all earlier readings, in units of its own sd. A Kalman
// filter makes those predictions, and so estimates what no sensor tells: [filter]. Copies of that
// filter, each with one unknown moved a little, give J = dz/du: [slopes]. Each stretch of the log
// then leaves a quadratic in u, and their sum gives the best u, the effects that are needed, and
// the covariance: [posterior]. This is the prediction-error method, solved by Gauss-Newton.

#define ENVS__WINDOW 32        // frames, at most, between two updates of the unknowns
#define ENVS__LEAST_NOISE 1e-3 // of a reading's own sd, or of the forces at work
#define ENVS__BLOCKS 48        // quadratics that are kept, about

// What an unknown is. They come in this order.
typedef enum {
    ENVS__PARAMETER, // one of the task's
    ENVS__SHARED,    // an effect on the whole robot
    ENVS__SINGLE,    // an effect on one joint, actuator, body or sensor
    ENVS__VARIED     // one of the task's varied physics, which each log has its own value of
} envs__unknown_role;

typedef struct {
    envs__unknown_role role;
    envs_param param;
    char name[2 * ENVS__NAME], target[2 * ENVS__NAME];
    int change;           // its index among the task's changes
    int object;           // the joint, actuator or body of a single effect; or -1
    double centre, scale; // its value is centre + scale u
    double least, most;   // the limits of u
    double step;          // in u, for finding its slopes
    int is_free;          // it may leave u = 0
    int is_tried;         // its slopes are being found
    int is_idle;          // it is not worth trying: nothing depends on it, or another does its job
    int is_inherited;     // an earlier fit gives its prior
} envs__unknown;

// One of a log's readings.
typedef struct {
    int channel;
    int is_angle;     // it may wrap
    int is_of_a_step; // it is known only after a physics step, as a force is
    int is_logged;
    double spread, roughness; // its sd in the logs, and that of what may be noise
} envs__column;

// An unbroken stretch of a log, on the simulator's clock: times are in physics steps from its
// start. It is cut into frames, and the filter takes one reading of each column in each frame.
typedef struct {
    int log, rows, steps, frames;
    int first_frame;  // among all the frames of its log
    int first_row;    // in its log
    double *time;     // [rows]
    double *readings; // [rows][columns]
    double *controls; // [steps][controls], each the mean over its step
    char *is_guessed; // [steps]: a row was dropped here, and its controls with it
    double *start;    // the state at time 0, as far as it is known
    int has_start;
} envs__track;

// What the filter did in one frame. Below, m counts the columns, n the numbers of a change of
// state, and d the draws: the n of the state's error, and a random force on each degree of freedom.
typedef struct {
    int from, steps;       // the physics steps that it covers; none if the filter starts here
    double *sample, *when; // [m]: the readings, with NaN for none, and their times
    double *root;          // [n][n]: the Cholesky factor of the state's covariance before it
    double *seen, *moved;  // [m][d], [n][d]: what each draw does to the readings and the state
    double *error_root;    // [m][m]: the Cholesky factor of the prediction's covariance
    double *error, *gain;  // [m], [n][m]: z, and how it corrects the state
    double *forces;        // [dofs]: the sd of each random force
    double shock;          // how many times its usual variance that force was given
    double excess;         // and how many times all variances were then too small still
    int has_impact;        // a contact or a stop may begin in it
    int is_doubted;        // the controls are not known for sure
} envs__frame;

// What some frames tell of the unknowns: the loss is 1/2 u' H u - b' u, plus a constant.
typedef struct {
    int log, pass;
    double *terms; // [unknowns + 1][unknowns + 1]: H, with b as its last row and column
} envs__block;

// One thread's simulator, and its scratch space.
typedef struct {
    envs__instance *instance;
    double *late, *waits; // [m], [controls]: physics steps by which readings and controls are late
    double state_delay;   // and by which its state is
    double *state, *change, *error; // [state_size], [n], [m]
    double *at;                     // [m]: when in a frame each reading is taken
    double *readings;               // [frame's steps + 1][m]
    char *senses;                   // [frame's steps + 1]: whether those are wanted
    int64_t steps;                  // taken in all
    int constraints;                // MuJoCo's rows, in the latest step
    int has_impact;                 // their number has risen
} envs__lane;

struct envs_fit {
    envs_fit_config options;
    envs_task *task; // with every effect that may be tried, and no reward or ending
    envs__lane *lanes;
    int lane_count;

    // The logs.
    envs__column *columns;
    envs__track *tracks;
    int column_count, track_count, log_count, frame_steps;

    // The unknowns.
    envs__unknown *unknowns;
    int count, first_varied;
    double *u;
    double *varied;  // [logs][count]: each log's own u, of which the varied ones matter
    double *earlier; // the quadratic of the prior, in the layout of a block's
    int log;         // the one whose varied physics are in u
    uint64_t marks[ENVS_MAX_LOGS]; // by which to know the logs again

    // The filter. A state is positions, speeds, and then what the controls alone decide.
    int dofs, state_size;
    double *state, *root; // its estimate, and the Cholesky factor of the estimate's covariance
    double state_delay;   // physics steps by which the state is late, or -1 for each lane's own
    int confusion;        // frames in a row whose errors nothing explained
    int constraints_before, constraints_after; // MuJoCo's rows, at each end of the latest frame
    double *outcomes;                          // [d + 1][state_size + m + 1]: see envs__try_draws

    // Its latest window: frames of one track, and the state before them.
    const envs__track *track;
    envs__frame frames[ENVS__WINDOW];
    int frame_count;
    double *window_start;

    // The noise, which is learned.
    double *force_noise, *sensor_noise; // [dofs], [m]: sds
    double impact_noise;                // how many times larger the random forces are at an impact
    double *usual_force, *drive_force; // [dofs]: the scale of all forces at work; of the actuators'

    // How the filter's state, and its errors in this window, change with each unknown.
    double *state_slopes, *error_slopes; // [count][state_size], [count][ENVS__WINDOW * m]

    // What has been learned.
    envs__block *blocks;
    int block_count, block_frames, first_block[ENVS_MAX_LOGS], pass;
    double *table, *table_scratch; // see [posterior]
    double dispersion;             // how many times more the blocks disagree than noise explains
    double unexplained,
        judged; // the sum of the logs of the random forces found in this pass, and their count

    envs_fit_result result;
    double *scratch;
    void **owned; // a list of all that was allocated
    int has_no_memory;
};

// [tracks], [effects]: preparing the logs and the unknowns.
static envs_status envs__prepare_fit(envs_fit *fit, const envs_config *config, const envs_log *logs,
                                     envs_error *error);

// [lanes]: choosing how late the filter's state is.
static void envs__hold_state_delay(envs_fit *fit, const double *u);

// [filter]: running it over a window of frames; learning the noise from those, or from a failure.
static int envs__filter_window(envs_fit *fit, envs__track *track, int first, int count, int starts);
static void envs__learn_noise(envs_fit *fit, envs__track *track);
static void envs__expect_more_noise(envs_fit *fit);

// [slopes]: adding that window's quadratic to its block; moving the filter with the unknowns; and a
// first guess at the delays.
static void envs__find_slopes(envs_fit *fit, const envs__track *track, int first);
static void envs__move_unknowns(envs_fit *fit, const double *best);
static void envs__scan_delays(envs_fit *fit);

// [posterior]: the best u, with the effects chosen afresh or not; giving up on varied physics and
// on effects that do not matter; how far the blocks disagree; and the final worlds.
static const double *envs__solve(envs_fit *fit, int chooses);
static void envs__rest_idle_unknowns(envs_fit *fit, double share);
static void envs__rest_unlikely_effects(envs_fit *fit);
static void envs__measure_dispersion(envs_fit *fit);
static void envs__draw_worlds(envs_fit *fit);

// Makes one log's varied physics the present ones.
static void envs__turn_to_log(envs_fit *fit, int log)
{
    int first = fit->first_varied, varied = fit->count - first;
    mju_copy(fit->varied + (size_t)fit->log * fit->count + first, fit->u + first, varied);
    mju_copy(fit->u + first, fit->varied + (size_t)log * fit->count + first, varied);
    fit->log = log;
}

// Goes through a share of each track, and improves the unknowns after each window of frames. A
// window's quadratic replaces the one from the last pass, which was found at a worse u.
static void envs__fit_pass(envs_fit *fit, double share, int window, int chooses)
{
    fit->pass++;
    fit->unexplained = fit->judged = 0;
    for (envs__track *track = fit->tracks; track < fit->tracks + fit->track_count; track++) {
        envs__turn_to_log(fit, track->log);
        if (fit->pass > 2) // by now the delays are near
            envs__hold_state_delay(fit, fit->u);
        int end = (int)fmin(track->frames, fmax(share * track->frames, window)), starts = 1;
        for (int first = 0; first < end; first += window) {
            // If the simulation breaks down, the filter starts again at the next window.
            starts = !envs__filter_window(fit, track, first, mjMIN(window, end - first), starts);
            if (starts) {
                envs__expect_more_noise(fit);
                continue;
            }
            envs__find_slopes(fit, track, first);
            envs__learn_noise(fit, track);
            envs__move_unknowns(fit, envs__solve(fit, chooses));
        }
    }
    envs__measure_dispersion(fit);
}

// Tries the parameters, the shared effects, the varied physics, and either all the single effects
// that are not idle or only those that are free. Returns how many times a pass then simulates the logs.
static double envs__choose_tried(envs_fit *fit, int all)
{
    int cost = 3 * fit->dofs + 1;
    for (envs__unknown *x = fit->unknowns; x < fit->unknowns + fit->count; x++) {
        x->is_tried = !x->is_idle && (x->role != ENVS__SINGLE || x->is_free || all);
        cost += x->is_tried;
    }
    return cost;
}

// Weakens the quadratics so far, which know nothing of the effects that are about to be tried.
static void envs__discount_blocks(envs_fit *fit)
{
    for (envs__block *block = fit->blocks; block < fit->blocks + fit->block_count; block++)
        mju_scl(block->terms, block->terms, 0.1, (fit->count + 1) * (fit->count + 1));
}

// The whole method. The effort is shared between three stages, and some is kept for the algebra.
static void envs__run_fit(envs_fit *fit)
{
    // Come near, in short windows, with every shared effect free. Early on, a little of the log
    // tells as much as all of it.
    double effort = 0.7 * fit->options.effort, left = effort, share = 0;
    int window = fit->block_count > 8   ? ENVS__WINDOW
                 : fit->block_count > 2 ? ENVS__WINDOW / 2
                                        : ENVS__WINDOW / 4;
    envs__scan_delays(fit);
    for (int i = 1; i <= 3; i++) {
        double cost = envs__choose_tried(fit, 0);
        share = fmin(1, effort * 0.35 * i / 6 / cost);
        envs__fit_pass(fit, share, mjMIN(window, ENVS__WINDOW / 2), 0);
        envs__rest_idle_unknowns(fit, share);
        left -= share * cost;
    }

    // Try every effect, joint by joint, and keep those that the logs insist on.
    if (fit->options.effects) {
        double cost = envs__choose_tried(fit, 1);
        share = fmin(1, effort * 0.3 / cost);
        envs__discount_blocks(fit);
        envs__fit_pass(fit, share, window, 1);
        envs__rest_unlikely_effects(fit);
        left -= share * cost;
    }

    // Settle those. The last pass is over the whole of the logs, so it replaces every quadratic.
    double passes = envs__clamp(left / envs__choose_tried(fit, 1), 1, 4);
    for (int left_over = (int)ceil(passes) - 1; left_over >= 0; left_over--)
        envs__fit_pass(fit, fmin(1, passes - left_over), window, 1);
    envs__draw_worlds(fit);
}

/* ==== [algebra] Small dense matrices ========================================================= */

// Replaces a covariance's lower triangle with its Cholesky factor, and clears the upper one. A
// direction that rounding has left with no variance gets a little.
static void envs__factor(double *a, int n)
{
    for (int j = 0; j < n; j++) {
        double *row = a + j * n, least = 1e-10 * fabs(row[j]) + 1e-20;
        double pivot = row[j] - mju_dot(row, row, j);
        row[j] = sqrt(fmax(pivot, least));
        for (int i = j + 1; i < n; i++) {
            a[i * n + j] = pivot > least ? (a[i * n + j] - mju_dot(a + i * n, row, j)) / row[j] : 0;
            row[i] = 0;
        }
    }
}

// Solves L x = b in place, for a lower triangular L.
static void envs__solve_lower(const double *lower, double *b, int n)
{
    for (int i = 0; i < n; i++)
        b[i] = (b[i] - mju_dot(lower + i * n, b, i)) / lower[i * n + i];
}

// Solves L' x = b in place.
static void envs__solve_upper(const double *lower, double *b, int n)
{
    for (int i = n - 1; i >= 0; i--) {
        b[i] /= lower[i * n + i];
        mju_addToScl(b, lower + i * n, -b[i], i);
    }
}

// Adds weight A A' to the lower triangle of out[rows][rows]. A's rows are `stride` apart.
static void envs__add_square(double *out, const double *a, int rows, int columns, int stride,
                             double weight)
{
    for (int i = 0; i < rows; i++)
        for (int j = 0; j <= i; j++)
            out[i * rows + j] += weight * mju_dot(a + i * stride, a + j * stride, columns);
}

// The sweep operator, on a symmetric matrix. Sweeping some unknowns of [H b] leaves minus their
// covariance in their part of H, and their best values in b. For each of the others it leaves the
// curvature and the pull that remain. Sweeping an unknown again takes it back out.
static void envs__sweep(double *a, int n, int k)
{
    double *row = a + k * n, pivot = row[k];
    for (int i = 0; i < n; i++)
        if (i != k && row[i] != 0)
            mju_addToScl(a + i * n, row, -row[i] / pivot, n);
    for (int i = 0; i < n; i++)
        a[i * n + k] = row[i] /= fabs(pivot);
    row[k] = -1 / pivot;
}

/* ==== [lanes] Simulating a piece of a log ==================================================== */

// A lane is one thread's simulator. It is given the physics of some unknowns and a state, replays
// the logged controls from there, and compares its readings with the logged ones.

// NaN, made from its bits, since -ffast-math may fold NAN away.
static double envs__empty(void)
{
    const uint64_t bits = 0x7ff8000000000000u;
    double x;
    memcpy(&x, &bits, sizeof x);
    return x;
}

// An unknown's value in physical units. Two effects are fitted by a stand-in that acts in
// proportion when it is small: a top speed by its inverse, and a lag by the mean delay that it adds.
static double envs__physical(const envs_fit *fit, const envs__unknown *x, double u)
{
    double value = x->centre + x->scale * u, step = fit->task->nominal->opt.timestep;
    int is_effect = x->role == ENVS__SHARED || x->role == ENVS__SINGLE;
    if (is_effect && x->param.kind == ENVS_TOP_SPEED)
        return value > 0 ? 1 / value : ENVS_UNBOUNDED;
    if (is_effect && x->param.kind == ENVS_LAG)
        return value > 0 ? step / log1p(step / value) : 0;
    return value;
}

// Gives a lane the physics of u, or of all zeros for NULL, with one unknown moved by a step.
static void envs__set_lane(const envs_fit *fit, envs__lane *lane, const double *u, int moved,
                           double step)
{
    envs__instance *instance = lane->instance;
    for (int i = 0; i < fit->count; i++)
        instance->physics.values[fit->unknowns[i].change] =
            envs__physical(fit, &fit->unknowns[i], (u ? u[i] : 0) + (i == moved ? step : 0));
    instance->failure = NULL;
    instance->tick = 0;
    instance->random = instance->seed = 0;
    envs__simulate_guarded(instance, envs__start_episode);
    instance->is_watched = 1; // its state is changed between steps, so none is begun early

    // If all readings are late, that is the same as if the controls were. So the state is taken to
    // be as late as the promptest reading, and no reading needs a history.
    double timestep = fit->task->nominal->opt.timestep, least = ENVS_UNBOUNDED;
    for (int c = 0; c < fit->column_count; c++) {
        const envs__signal_path *path = &instance->sensed.paths[fit->columns[c].channel];
        lane->late[c] = (path->delay + path->period / 2) / timestep;
        least = fit->columns[c].is_logged ? fmin(least, lane->late[c]) : least;
    }
    lane->state_delay = fit->state_delay < 0 ? least : fit->state_delay;
    for (int c = 0; c < fit->column_count; c++)
        lane->late[c] -= lane->state_delay;
    for (int i = 0; i < instance->sent.width; i++)
        lane->waits[i] = instance->sent.paths[i].delay / timestep + lane->state_delay;
}

// That is exact only for whole steps. So once u is near, the state's delay is held at the whole
// steps of u's, and the rest is left with the readings.
static void envs__hold_state_delay(envs_fit *fit, const double *u)
{
    fit->state_delay = -1;
    envs__set_lane(fit, fit->lanes, u, -1, 0);
    fit->state_delay = floor(fit->lanes->state_delay + 0.1);
}

// Copies a state to a lane's simulator, or back. After the positions and speeds come the
// activations, the solver's first guess, and the controls after their lag.
static void envs__exchange_state(envs__lane *lane, double *state, int loads)
{
    const mjModel *model = lane->instance->model;
    mjData *data = lane->instance->data;
    double *const parts[] = {data->qpos, data->qvel, data->act, data->qacc_warmstart};
    const int sizes[] = {(int)model->nq, (int)model->nv, (int)model->na, (int)model->nv};
    for (int p = 0; p < ENVS__COUNT(parts); state += sizes[p++])
        if (sizes[p] > 0)
            mju_copy(loads ? parts[p] : state, loads ? state : parts[p], sizes[p]);
    for (int i = 0; i < model->nu; i++) {
        double *lagged = &lane->instance->drives[i].lagged;
        *(loads ? lagged : state + i) = loads ? state[i] : *lagged;
    }
}

// Moves a state by a multiple of a change of its positions and speeds.
static void envs__move_state(const mjModel *model, double *state, const double *change,
                             double times)
{
    mj_integratePos(model, state, change, times);
    mju_addToScl(state + model->nq, change + model->nv, times, (int)model->nv);
}

// The change of positions and speeds that leads from one state to another.
static void envs__difference(const mjModel *model, double *change, const double *from,
                             const double *to)
{
    mj_differentiatePos(model, change, 1, from, to);
    mju_sub(change + model->nv, to + model->nq, from + model->nq, (int)model->nv);
}

// Gives a lane the controls that reach its robot in the physics step that begins at a time.
static void envs__play_controls(envs__lane *lane, const envs__track *track, double time)
{
    int count = lane->instance->sent.width;
    for (int i = 0; i < count; i++) {
        double sent = envs__clamp(time - lane->waits[i], 0, track->steps - 1);
        const double *control = track->controls + (size_t)sent * count + i;
        double newer = sent - floor(sent);
        lane->instance->controls[i] =
            *control + (newer > 0 ? newer * (control[count] - *control) : 0);
    }
}

// Some physics steps under a track's controls, and a force on one degree of freedom.
typedef struct {
    const envs_fit *fit;
    envs__lane *lane;
    const envs__track *track;
    double from;
    int steps, dof;
    double force;
    const char *senses; // [steps + 1]: when to take readings; or NULL for always
    double *readings;   // [steps + 1][m]
} envs__replay;

// The part of a replay that calls MuJoCo.
static void envs__replay_steps(void *handle)
{
    const envs__replay *replay = (const envs__replay *)handle;
    const envs_fit *fit = replay->fit;
    envs__instance *instance = replay->lane->instance;
    const envs_config *config = &fit->task->config;
    instance->data->time = replay->from * instance->model->opt.timestep;
    for (int step = 0; step <= replay->steps; step++) {
        int senses = !replay->senses || replay->senses[step];
        instance->tick = step + 1;
        if (step > 0) {
            // A motor is kept from overheating, since the filter could not take that back.
            envs__play_controls(replay->lane, replay->track, replay->from + step - 1);
            for (int i = 0; fit->task->has_motor && i < instance->sent.width; i++)
                instance->motor_states[i].hot_seconds = 0;
            envs__deliver_controls(instance);
            mju_zero(instance->data->qfrc_applied, fit->dofs);
            instance->data->qfrc_applied[replay->dof] = replay->force;
            if (config->callbacks.substep)
                config->callbacks.substep(instance->user, instance->model, instance->data);
            envs__integrate(instance);
            replay->lane->has_impact |= instance->data->nefc > replay->lane->constraints;
            replay->lane->constraints = instance->data->nefc;
        }
        if (!senses)
            continue;
        envs__sense_after_step(instance, config->frame_skip);
        for (int c = 0; c < fit->column_count; c++)
            replay->readings[step * fit->column_count + c] =
                envs__read_channel(instance, fit->columns[c].channel) +
                instance->sensed.paths[fit->columns[c].channel].offset;
    }
}

// Runs a replay from a state, which it updates. Returns 0 if the simulation breaks down.
static int envs__run_replay(envs__replay *replay, double *state)
{
    envs__instance *instance = replay->lane->instance;
    envs__exchange_state(replay->lane, state, 1);
    envs__end_step(instance);
    replay->lane->steps += replay->steps;
    if (!envs__guarded(envs__replay_steps, replay, instance->message) ||
        envs__divergence_cause(instance)) {
        envs__guarded(envs__set_starting_pose, instance, instance->message);
        return 0;
    }
    envs__exchange_state(replay->lane, state, 0);
    return 1;
}

// The first of the two steps of a replay whose readings give column c's at a time, and the share of
// the second.
static int envs__step_before(const envs_fit *fit, int c, int steps, double time, double *share)
{
    int first = mjMIN(fit->columns[c].is_of_a_step, steps);
    int step = (int)envs__clamp(floor(time + 1e-3), first, steps);
    if (step == steps && step > first && time > steps + 1e-3)
        step--;
    *share = step == steps || fabs(time - step) < 1e-3 ? 0 : envs__clamp(time - step, -1, 2);
    return step;
}

// Column c of a replay's readings, at a time since its start.
static double envs__replayed_reading(const envs__replay *replay, int c, double time)
{
    double share;
    int m = replay->fit->column_count;
    const double *reading =
        replay->readings +
        (size_t)envs__step_before(replay->fit, c, replay->steps, time, &share) * m + c;
    return *reading + (share != 0 ? share * (reading[m] - *reading) : 0);
}

// Brings predicted readings into the form of the logged ones: an angle to the nearest turn, and a
// quaternion to the nearer sign.
static void envs__match_form(const envs_fit *fit, const double *logged, double *predicted)
{
    for (int c = 0; c < fit->column_count; c++) {
        if (fit->columns[c].is_angle && fabs(logged[c] - predicted[c]) > ENVS__PI &&
            !envs__is_nan(logged[c]))
            predicted[c] = logged[c] - remainder(logged[c] - predicted[c], 2 * ENVS__PI);
        double side = 0;
        for (int i = c; fit->task->channels[fit->columns[c].channel].quaternion && i < c + 4; i++)
            side += envs__is_nan(logged[i]) ? 0 : logged[i] * predicted[i];
        if (side < 0)
            mju_scl(predicted + c, predicted + c, -1, 4);
    }
}

// Simulates a frame from a state, which it updates, and writes the errors of the predicted readings.
// Where there is no sample the error is 0. Returns 0 if the simulation breaks down.
static int envs__predict(const envs_fit *fit, envs__lane *lane, const envs__frame *frame,
                         double *state, int dof, double force, double *error)
{
    // Take readings only at the steps on either side of a sample.
    int m = fit->column_count;
    memset(lane->senses, 0, (size_t)frame->steps + 1);
    for (int c = 0; c < m; c++) {
        double share;
        lane->at[c] = frame->when[c] - lane->late[c] - frame->from;
        int step = envs__step_before(fit, c, frame->steps, lane->at[c], &share);
        if (!envs__is_nan(frame->sample[c]))
            lane->senses[step] = lane->senses[step + (share != 0)] = 1;
    }
    envs__replay replay = {fit, lane,  fit->track,   (double)frame->from, frame->steps,
                           dof, force, lane->senses, lane->readings};
    if (!envs__run_replay(&replay, state))
        return 0;

    // Compare.
    for (int c = 0; c < m; c++)
        error[c] =
            envs__is_nan(frame->sample[c]) ? 0 : envs__replayed_reading(&replay, c, lane->at[c]);
    envs__match_form(fit, frame->sample, error);
    for (int c = 0; c < m; c++)
        error[c] = envs__is_nan(frame->sample[c]) ? 0 : frame->sample[c] - error[c];
    return envs__is_finite(mju_dot(error, error, m));
}

// Calls job(fit, lane, NULL) for each lane. Each takes its own share of some work.
static void envs__on_each_lane(envs_fit *fit, void (*job)(void *, int, void *))
{
    int is_parallel = fit->lane_count > 1 && fit->options.parallel;
    if (is_parallel)
        fit->options.parallel(fit->options.user, job, fit, fit->lane_count);
    for (int i = 0; i < fit->lane_count && !is_parallel; i++)
        job(fit, i, NULL);
}

/* ==== [filter] Following a log with a Kalman filter ========================================== */

// The robot is taken to be the model, plus a random force on each degree of freedom, seen through
// noisy sensors. With L L' the covariance of the state x, the draws w standard normal, and X and Y
// what each draw does to the next state and to the readings:
//
//     C C' = Y Y' + R          z = C^-1 (y - predicted y)
//     K = X (C^-1 Y)'          x <- predicted x + K z          L L' <- X X' - K K'
//
// X and Y come from simulating each draw, so no derivative of the physics is needed.

// The last row of a track that is not after a time, or -1.
static int envs__row_at(const envs__track *track, double time)
{
    int lo = -1, hi = track->rows;
    while (hi - lo > 1)
        *(track->time[(lo + hi) / 2] <= time ? &lo : &hi) = (lo + hi) / 2;
    return lo;
}

// Gives a frame the latest sample of each column that falls within it.
static void envs__take_samples(const envs_fit *fit, const envs__track *track, envs__frame *frame)
{
    int m = fit->column_count;
    for (int c = 0; c < m; c++) {
        double end = frame->from + frame->steps + 0.5 + fit->lanes->late[c];
        frame->sample[c] = envs__empty();
        frame->when[c] = 0;
        for (int row = envs__row_at(track, end);
             row >= 0 && track->time[row] > end - fit->frame_steps &&
             envs__is_nan(frame->sample[c]) &&
             !(fit->columns[c].is_of_a_step && (frame->steps == 0 || frame->is_doubted));
             row--) {
            frame->sample[c] = track->readings[(size_t)row * m + c];
            frame->when[c] = track->time[row];
        }
    }
}

// Gives a frame its random forces. They are large while controls that are not in the log may still
// be acting: those of dropped rows, and those from before the start.
static void envs__expect_forces(const envs_fit *fit, const envs__track *track, envs__frame *frame)
{
    double doubt = 0;
    const envs__lane *lane = fit->lanes;
    for (int i = 0; i < lane->instance->sent.width; i++) {
        // Go back through the steps whose controls arrive in this frame, and then through earlier
        // ones for as long as a lag leaves something of them.
        int last = (int)ceil(frame->from + frame->steps - lane->waits[i]) - 1;
        int first = last - frame->steps + (lane->waits[i] == 0);
        double left = 1;
        for (int step = last; left > fmax(doubt, 0.02); step--) {
            left *= step < first ? lane->instance->drives[i].lag_keeps : 1;
            if (step < 0 || track->is_guessed[mjMIN(step, track->steps - 1)])
                doubt = fmax(left, doubt);
        }
    }
    frame->is_doubted = doubt > 0.02;
    for (int i = 0; i < fit->dofs; i++)
        frame->forces[i] = hypot(fit->force_noise[i], doubt * fit->drive_force[i]);
}

// One lane's share of the latest frame's simulations: one for each draw, and last one with none.
// Each outcome is a state, the errors of its readings, and what scales those to a whole sd, which is
// 0 if it broke down.
static void envs__try_draws(void *context, int index, void *result)
{
    envs_fit *fit = (envs_fit *)context;
    envs__lane *lane = &fit->lanes[index];
    const envs__frame *frame = &fit->frames[fit->frame_count];
    int n = 2 * fit->dofs, draws = n + fit->dofs, size = fit->state_size + fit->column_count + 1;
    lane->has_impact = 0;
    for (int d = index; d <= draws; d += fit->lane_count) {
        // A draw goes half of its sd, up and down by turns. A force stays small, however large its sd.
        double *outcome = fit->outcomes + (size_t)d * size, force = 0;
        double reach = (d + frame->from / fit->frame_steps) % 2 ? -0.5 : 0.5;
        int dof = d >= n && d < draws ? d - n : 0;
        mju_copy(outcome, fit->state, fit->state_size);
        if (d < n) {
            for (int i = 0; i < n; i++)
                lane->change[i] = frame->root[i * n + d];
            envs__move_state(fit->task->nominal, outcome, lane->change, reach);
        } else if (d < draws) {
            reach *= fmin(1, 0.05 * fit->usual_force[dof] / frame->forces[dof]);
            force = reach * frame->forces[dof];
        }

        // Simulate it, and watch for new constraints.
        lane->constraints = fit->constraints_before;
        int is_sound =
            envs__predict(fit, lane, frame, outcome, dof, force, outcome + fit->state_size);
        outcome[size - 1] = is_sound ? 1 / reach : 0;
        if (d == draws)
            fit->constraints_after = lane->constraints;
    }
    (void)result;
}

// Simulates the latest frame, and fills in X, Y and the errors. Returns 0 if that breaks down.
static int envs__spread_draws(envs_fit *fit, envs__frame *frame)
{
    int m = fit->column_count, n = 2 * fit->dofs, draws = n + fit->dofs;
    int size = fit->state_size + m + 1;
    envs__on_each_lane(fit, envs__try_draws);
    const double *plain = fit->outcomes + (size_t)draws * size;
    if (plain[size - 1] == 0)
        return 0;
    mju_copy(fit->state, plain, fit->state_size);
    mju_copy(frame->error, plain + fit->state_size, m);

    // An impact is likely if any draw met a new constraint.
    fit->constraints_before = fit->constraints_after;
    frame->has_impact = 0;
    for (int i = 0; i < fit->lane_count; i++)
        frame->has_impact |= fit->lanes[i].has_impact;

    // A draw that broke down tells nothing.
    double *change = fit->lanes->change;
    for (int d = 0; d < draws; d++) {
        const double *outcome = fit->outcomes + (size_t)d * size;
        double weight = outcome[size - 1];
        outcome = weight != 0 ? outcome : plain;
        envs__difference(fit->task->nominal, change, plain, outcome);
        for (int i = 0; i < n; i++)
            frame->moved[i * draws + d] = weight * change[i];
        for (int c = 0; c < m; c++)
            frame->seen[c * draws + d] = weight * (frame->error[c] - outcome[fit->state_size + c]);
    }
    return 1;
}

// Finds C and z for a frame's errors, and returns |z|^2.
static double envs__weigh_errors(const envs_fit *fit, envs__frame *frame, double *z)
{
    int m = fit->column_count, draws = 3 * fit->dofs;
    mju_zero(frame->error_root, m * m);
    envs__add_square(frame->error_root, frame->seen, m, draws, draws, 1);
    for (int c = 0; c < m; c++)
        frame->error_root[c * m + c] += fit->sensor_noise[c] * fit->sensor_noise[c];
    envs__factor(frame->error_root, m);
    mju_copy(z, frame->error, m);
    envs__solve_lower(frame->error_root, z, m);
    return mju_dot(z, z, m);
}

// The column whose sample is a glitch, or -1: it is wild, and without it the others are in order.
// Two in a row are taken to be real.
static int envs__find_glitch(const envs_fit *fit, const envs__frame *frame, const double *z,
                             double excess)
{
    int m = fit->column_count;
    double *unit = fit->lanes->error;
    for (int c = 0; c < m && excess > 100; c++) {
        mju_zero(unit, m);
        unit[c] = 1;
        envs__solve_lower(frame->error_root, unit, m);
        double along = mju_dot(unit, z, m);
        if (along * along > excess * mju_dot(unit, unit, m) && frame > fit->frames &&
            frame[-1].when[c] >= 0)
            return c;
    }
    return -1;
}

// Multiplies a frame's random forces, and what they do.
static void envs__scale_forces(const envs_fit *fit, envs__frame *frame, double times)
{
    int dofs = fit->dofs, m = fit->column_count;
    for (int i = 0; i < m + 2 * dofs; i++) {
        double *row = i < m ? frame->seen + i * 3 * dofs : frame->moved + (i - m) * 3 * dofs;
        mju_scl(row + 2 * dofs, row + 2 * dofs, times, dofs);
    }
    mju_scl(frame->forces, frame->forces, times, dofs);
}

// Twice the negative log likelihood of a frame's errors, if any surprise past `limit` is put down
// to a larger noise in all of them.
static double envs__frame_cost(const envs_fit *fit, const envs__frame *frame, double surprise,
                               double limit)
{
    double cost = surprise > limit ? limit * (1 + log(surprise / limit)) : surprise;
    for (int c = 0; c < fit->column_count; c++)
        cost += 2 * log(frame->error_root[c * fit->column_count + c]);
    return cost;
}

// Gives a frame the likeliest size of random force, from its usual one up to the forces at work.
// Returns |z|^2 with that.
static double envs__find_shock(envs_fit *fit, envs__frame *frame, double surprise, double limit)
{
    double size = 0, times = 1, best = 1, least = envs__frame_cost(fit, frame, surprise, limit);
    for (int i = 0; i < fit->dofs; i++)
        size += log(frame->forces[i] / fit->usual_force[i]) / fit->dofs;
    while (surprise > limit && size + log(times) < log(0.2)) {
        envs__scale_forces(fit, frame, 3);
        times *= 3;
        surprise = envs__weigh_errors(fit, frame, fit->scratch);
        double cost = envs__frame_cost(fit, frame, surprise, limit) + 2 * log(times);
        if (cost < least)
            least = cost, best = times;
    }
    frame->shock = best * best;
    if (best == times)
        return surprise;
    envs__scale_forces(fit, frame, best / times);
    return envs__weigh_errors(fit, frame, fit->scratch);
}

// Puts a frame's errors in units of their sd. Errors too large for the usual noise come from a
// glitch, or else from a shock: a push, or an impact that the model has a moment early or late. So
// the random forces grow to explain those, and the frame then counts for little.
static void envs__explain_errors(envs_fit *fit, envs__frame *frame)
{
    int m = fit->column_count, samples = 0;
    for (int c = 0; c < m; c++)
        samples += !envs__is_nan(frame->sample[c]);
    double *z = fit->scratch, limit = samples + 3 * sqrt(2.0 * samples) + 2;
    double surprise = envs__weigh_errors(fit, frame, z);

    // Leave out a glitch.
    int glitch = envs__find_glitch(fit, frame, z, surprise - limit);
    if (glitch >= 0) {
        frame->sample[glitch] = envs__empty();
        frame->when[glitch] = -1;
        frame->error[glitch] = 0;
        mju_zero(frame->seen + glitch * 3 * fit->dofs, 3 * fit->dofs);
        surprise = envs__weigh_errors(fit, frame, z);
    }

    // What no shock explains is scaled down.
    surprise = envs__find_shock(fit, frame, surprise, limit);
    double times = surprise > limit ? sqrt(surprise / limit) : 1;
    mju_scl(frame->error_root, frame->error_root, times, m * m);
    mju_scl(frame->error, z, 1 / times, m);
    frame->excess = times * times;
    if (samples > 0)
        fit->confusion = frame->excess > 3 ? fit->confusion + 1 : 0;
}

// How far off one number of the state may be with nothing to go on: so many radians, or that part
// of a body's size, in a position; and in a speed, as much again within a moment.
static double envs__doubt_of(const envs_fit *fit, int i, double radians)
{
    const mjModel *model = fit->task->nominal;
    int dof = i % fit->dofs, joint = model->dof_jntid[dof];
    int slides = model->jnt_type[joint] == mjJNT_SLIDE ||
                 (model->jnt_type[joint] == mjJNT_FREE && dof < model->jnt_dofadr[joint] + 3);
    if (i < fit->dofs)
        return radians * (slides ? envs__clamp(model->stat.meansize, 0.01, 1) : 1);
    return radians * (slides ? 5 : 20);
}

// Takes the filter through the next frame of its window. Returns 0 if the simulation breaks down.
static int envs__filter_frame(envs_fit *fit, int from, int steps)
{
    // Predict.
    int m = fit->column_count, n = 2 * fit->dofs, draws = n + fit->dofs;
    envs__frame *frame = &fit->frames[fit->frame_count];
    frame->from = from;
    frame->steps = steps;
    mju_copy(frame->root, fit->root, n * n);
    envs__expect_forces(fit, fit->track, frame);
    envs__take_samples(fit, fit->track, frame);
    if (!envs__spread_draws(fit, frame))
        return 0;

    // Contacts begin on whole steps, so the model is least sure of itself at an impact.
    if (frame->has_impact)
        envs__scale_forces(fit, frame, fit->impact_noise);
    envs__explain_errors(fit, frame);

    // Replace Y with C^-1 Y, and find K.
    for (int c = 0; c < m; c++) {
        double *row = frame->seen + c * draws;
        for (int k = 0; k < c; k++)
            mju_addToScl(row, frame->seen + k * draws, -frame->error_root[c * m + k], draws);
        mju_scl(row, row, 1 / frame->error_root[c * m + c], draws);
    }
    mju_mulMatMatT(frame->gain, frame->moved, frame->seen, n, draws, m);

    // Correct the state, and narrow its covariance.
    mju_mulMatVec(fit->lanes->change, frame->gain, frame->error, n, m);
    envs__move_state(fit->task->nominal, fit->state, fit->lanes->change, 1);
    mju_zero(fit->root, n * n);
    envs__add_square(fit->root, frame->moved, n, draws, draws, 1);
    envs__add_square(fit->root, frame->gain, n, m, m, -1);
    envs__factor(fit->root, n);

    // What no sensor tells would grow ever less sure, until its draws made no sense.
    for (int i = 0; i < n; i++) {
        double *row = fit->root + i * n, most = envs__doubt_of(fit, i, 0.6);
        mju_scl(row, row, fmin(1, most / mju_norm(row, n)), n);
    }
    return fit->confusion < 6;
}

// Writes into a state each position and speed that a row of readings gives outright.
static void envs__take_logged_state(const envs_fit *fit, const envs__lane *lane, const double *row,
                                    double *state)
{
    const mjModel *model = fit->task->nominal;
    for (int c = 0; c < fit->column_count; c++) {
        int channel = fit->columns[c].channel;
        envs_reading reading = fit->task->channels[channel].reading;
        int joint = envs__encoder_of(model, reading);
        double value = row[c] - lane->instance->sensed.paths[channel].offset;
        if (envs__is_nan(row[c]))
            continue;

        // An angle that has stops is put on the turn that is nearest to them.
        if (fit->columns[c].is_angle && model->jnt_limited[joint]) {
            double middle = (model->jnt_range[2 * joint] + model->jnt_range[2 * joint + 1]) / 2;
            double reach = model->jnt_range[2 * joint + 1] - middle;
            value = reach < ENVS__PI ? middle + remainder(value - middle, 2 * ENVS__PI) : value;
        }
        if (joint >= 0)
            state[model->jnt_qposadr[joint] + reading.first] = value;
        else if (reading.source == ENVS_SPEED)
            state[model->nq + model->jnt_dofadr[reading.id] + reading.first] = value;
        else if (reading.source == ENVS_SENSOR && model->sensor_type[reading.id] == mjSENS_JOINTVEL)
            state[model->nq + model->jnt_dofadr[model->sensor_objid[reading.id]]] = value;
    }
    mj_normalizeQuat(model, state);
}

// Gives the filter a wide covariance.
static void envs__doubt_state(envs_fit *fit, double radians)
{
    int n = 2 * fit->dofs;
    mju_zero(fit->root, n * n);
    for (int i = 0; i < n; i++)
        fit->root[i * n + i] = envs__doubt_of(fit, i, radians);
}

// Finds a state to start from at a time: the keyframe, moved to agree with the readings there.
static void envs__start_filter(envs_fit *fit, envs__track *track, int time)
{
    envs__lane *lane = fit->lanes;
    const mjModel *model = fit->task->nominal;
    if (time == 0 && track->has_start) {
        mju_copy(fit->state, track->start, fit->state_size);
    } else {
        mju_zero(fit->state, fit->state_size);
        mju_copy(fit->state, envs__home(fit->task), (int)model->nq);
        mju_copy(fit->state + fit->state_size - model->nu,
                 track->controls + (size_t)mjMIN(time, track->steps - 1) * model->nu,
                 (int)model->nu);
        size_t row = (size_t)mjMAX(envs__row_at(track, time + 0.5), 0);
        envs__take_logged_state(fit, lane, track->readings + row * fit->column_count, fit->state);

        // Readings such as an IMU's are met by a few steps of Gauss-Newton.
        for (int i = 0; i < 8; i++) {
            envs__doubt_state(fit, 0.3);
            envs__filter_frame(fit, time, 0);
        }
    }
    envs__doubt_state(fit, 0.1);
    mju_zero(fit->state_slopes, fit->count * fit->state_size);
    fit->confusion = fit->constraints_before = 0;
}

// Gives one lane the present unknowns.
static void envs__set_best_physics(void *context, int index, void *result)
{
    envs_fit *fit = (envs_fit *)context;
    envs__set_lane(fit, &fit->lanes[index], fit->u, -1, 0);
    (void)result;
}

// Takes the filter through a window of a track's frames. Frame k ends after k frames' steps, and
// one that the filter starts at has no steps. Returns 0 if the simulation breaks down.
static int envs__filter_window(envs_fit *fit, envs__track *track, int first, int count, int starts)
{
    fit->track = track;
    fit->frame_count = 0;
    envs__on_each_lane(fit, envs__set_best_physics);
    if (starts)
        envs__start_filter(fit, track, first * fit->frame_steps);
    mju_copy(fit->window_start, fit->state, fit->state_size);
    for (; fit->frame_count < count; fit->frame_count++) {
        int steps = starts && fit->frame_count == 0 ? 0 : fit->frame_steps;
        if (!envs__filter_frame(fit, (first + fit->frame_count) * fit->frame_steps - steps,
                                steps)) {
            track->has_start &= first > 0;
            return 0;
        }
    }
    return 1;
}

/* ==== [noise] Learning how noisy the sensors are, and how large the random forces ============ */

// Going backwards through a window gives each draw's best estimate from all of its readings. If the
// sds are right, those estimates are as large as they would be from errors that are pure chance.
// So each variance is multiplied by the ratio of the two, which climbs the likelihood (MacKay's
// rule). With r the pull of later frames on the state:
//
//     a = z - K' r       w = (C^-1 Y)' a + X' r       sensor noise = R C'^-1 a       r <- L'^-1 w

// Adds the squares of the estimates to sums[dofs + m + 2]: those of each force, of each sensor, and of all forces in calm frames and at impacts. With `random` it uses chance errors, and otherwise the window's own. Leaves r in `pull`.
static void envs__smooth(envs_fit *fit, uint64_t *random, double weight, double *sums, double *pull)
{
    int m = fit->column_count, n = 2 * fit->dofs, draws = n + fit->dofs;
    double *a = pull + n, *w = a + m, *more = w + draws;
    mju_zero(pull, n);
    for (const envs__frame *frame = fit->frames + fit->frame_count; frame-- > fit->frames;) {
        mju_mulMatTVec(a, frame->gain, pull, n, m);
        for (int c = 0; c < m; c++) {
            double z = !random ? frame->error[c] : envs__uniform(random) < 0 ? -1 : 1;
            a[c] = envs__is_nan(frame->sample[c]) ? 0 : z - a[c];
        }
        mju_mulMatTVec(w, frame->seen, a, m, draws);
        mju_mulMatTVec(more, frame->moved, pull, n, draws);
        mju_addTo(w, more, draws);
        envs__solve_upper(frame->error_root, a, m);
        mju_copy(pull, w, n);
        envs__solve_upper(frame->root, pull, n);

        // No draw is far past its own sd, unless the frames since were too wild for this algebra.
        if (!(mju_dot(w, w, draws) < 9 * draws) || frame->excess > 3) {
            mju_zero(pull, n);
            continue;
        }

        // Add up the squares. The forces that were found are also what the model fails to explain.
        double unexplained = 0;
        for (int c = 0; c < m; c++)
            sums[fit->dofs + c] += weight * fmin(pow(a[c] * fit->sensor_noise[c], 2), 25);
        for (int i = 0; i < fit->dofs && !frame->is_doubted; i++) {
            sums[i] += weight * w[n + i] * w[n + i];
            sums[fit->dofs + m + frame->has_impact] += weight * w[n + i] * w[n + i];
            unexplained += pow(w[n + i] * frame->forces[i] / fit->usual_force[i], 2) / fit->dofs;
        }
        if (!random && !frame->is_doubted && frame->steps > 0) {
            fit->unexplained += log(unexplained + 1e-8) / 2;
            fit->judged++;
        }
    }
}

// Moves each sd most of the way to what its ratio asks. A small number is added above and below, so
// that an sd which the window says little of stays as it is.
static void envs__update_noise(envs_fit *fit, const double *found, const double *chance)
{
    // A shock hides its errors from the ratios, so the shocks' own mean is put back: for calm frames,
    // and for those with an impact. So is what no shock explained.
    int dofs = fit->dofs, count = dofs + fit->column_count;
    double shocks[2] = {0, 0}, frames[2] = {2, 2}, ratios[2], excess = 0;
    for (const envs__frame *frame = fit->frames; frame < fit->frames + fit->frame_count; frame++) {
        excess += log(frame->excess) / fit->frame_count;
        shocks[frame->has_impact] += 0.5 * log(frame->shock);
        frames[frame->has_impact]++;
    }

    // The forces at impacts, against the calm ones.
    for (int i = 0; i < 2; i++)
        ratios[i] = (found[count + i] + 2) / (chance[count + i] + 2) * exp(shocks[i] / frames[i]);
    if (frames[1] > 2)
        fit->impact_noise =
            envs__clamp(fit->impact_noise * pow(ratios[1] / ratios[0], 0.25), 1, 30);

    // Each force and each sensor. With much larger forces, the filter would no longer feel the ground.
    for (int i = 0; i < count; i++) {
        double hidden = exp(i < dofs ? shocks[0] / frames[0] : excess);
        double times =
            pow(envs__clamp((found[i] + 0.5) / (chance[i] + 0.5) * hidden, 0.05, 20), 0.45);
        if (i < dofs) {
            double share = times * fit->force_noise[i] / fit->usual_force[i];
            fit->force_noise[i] = fit->usual_force[i] * envs__clamp(share, ENVS__LEAST_NOISE, 0.1);
        } else {
            double least = ENVS__LEAST_NOISE * fit->columns[i - dofs].spread;
            fit->sensor_noise[i - dofs] = fmax(times * fit->sensor_noise[i - dofs], least);
        }
    }
}

// Learns the noise from the latest window. A track's first window also improves its start.
static void envs__learn_noise(envs_fit *fit, envs__track *track)
{
    // Smooth four sets of chance errors, and then the real ones.
    int n = 2 * fit->dofs, sums = fit->dofs + fit->column_count + 2;
    double *found = fit->scratch, *chance = found + sums, *pull = chance + sums;
    uint64_t random = envs__stream((uint64_t)fit->frames->from, fit->pass);
    mju_zero(found, 2 * sums);
    for (int i = 0; i < 4; i++)
        envs__smooth(fit, &random, 0.25, chance, pull);
    envs__smooth(fit, NULL, 1, found, pull);
    envs__update_noise(fit, found, chance);

    // The best start is x + L L' r.
    if (fit->frames->from == 0 && fit->frames->steps == 0) {
        mju_mulMatTVec(pull + n, fit->frames->root, pull, n, n);
        mju_mulMatVec(pull, fit->frames->root, pull + n, n, n);
        mju_copy(track->start, fit->window_start, fit->state_size);
        envs__move_state(fit->task->nominal, track->start, pull, 1);
        track->has_start = 1;
    }
}

// After the filter has lost its way, makes it less sure of itself. Such frames count as unexplained.
static void envs__expect_more_noise(envs_fit *fit)
{
    for (int i = 0; i < fit->dofs; i++)
        fit->force_noise[i] =
            fmax(fit->force_noise[i], fmin(1.5 * fit->force_noise[i], 0.03 * fit->usual_force[i]));
    for (int c = 0; c < fit->column_count; c++)
        fit->sensor_noise[c] =
            fmin(1.3 * fit->sensor_noise[c], fmax(fit->sensor_noise[c], fit->columns[c].spread));
    fit->judged += fit->frame_count + 1;
}

/* ==== [slopes] How the filter's errors change with each unknown ============================== */

// For each unknown, a copy of the filter goes through the same window with that unknown moved by a
// step. It uses the first filter's C and K, so it costs one simulation. A state's slopes are those
// of its positions and speeds, and then of what the controls alone decide.

// Moves a state as a step of one unknown would.
static void envs__follow_slopes(const envs_fit *fit, double *state, int unknown, double step)
{
    const mjModel *model = fit->task->nominal;
    const double *slopes = fit->state_slopes + (size_t)unknown * fit->state_size;
    int rest = (int)(model->nq + model->nv);
    envs__move_state(model, state, slopes, step);
    mju_addToScl(state + rest, slopes + rest, step, fit->state_size - rest);
}

// Takes a lane's copy of the filter through a frame, and leaves its z in the lane. Returns 0 if the
// simulation breaks down.
static int envs__copy_frame(const envs_fit *fit, envs__lane *lane, const envs__frame *frame)
{
    if (!envs__predict(fit, lane, frame, lane->state, 0, 0, lane->error))
        return 0;
    envs__solve_lower(frame->error_root, lane->error, fit->column_count);
    mju_mulMatVec(lane->change, frame->gain, lane->error, 2 * fit->dofs, fit->column_count);
    envs__move_state(fit->task->nominal, lane->state, lane->change, 1);
    return 1;
}

// Runs the copy of the filter for one unknown, and writes its slopes.
static void envs__try_unknown(envs_fit *fit, envs__lane *lane, int unknown)
{
    // Step up and down by turns, where there is room.
    const mjModel *model = fit->task->nominal;
    envs__unknown *x = &fit->unknowns[unknown];
    int m = fit->column_count, rest = (int)(model->nq + model->nv);
    int goes_down = (fit->frames->from / fit->frame_steps / fit->frame_count + fit->pass) % 2;
    goes_down =
        fit->u[unknown] + x->step > x->most || (goes_down && fit->u[unknown] - x->step >= x->least);
    double step = goes_down ? -x->step : x->step;
    double *errors = fit->error_slopes + (size_t)unknown * ENVS__WINDOW * m;
    double *slopes = fit->state_slopes + (size_t)unknown * fit->state_size;
    envs__set_lane(fit, lane, fit->u, unknown, step);
    mju_copy(lane->state, fit->window_start, fit->state_size);
    envs__follow_slopes(fit, lane->state, unknown, step);
    mju_zero(errors, ENVS__WINDOW * m);
    mju_zero(slopes, fit->state_size);

    double size = 0;
    for (int f = 0; f < fit->frame_count; f++) {
        const envs__frame *frame = &fit->frames[f];
        if (!envs__copy_frame(fit, lane, frame))
            return;

        // A leap, as when a contact begins one step sooner, is no slope.
        mju_subFrom(lane->error, frame->error, m);
        double leap = mju_norm(lane->error, m), kept = 1 / (1 + pow(leap / 0.3, 2));
        mju_scl(errors + f * m, lane->error, kept / step, m);
        size += fmin(leap, 0.3) / fit->frame_count;
    }
    envs__difference(model, slopes, fit->state, lane->state);
    mju_sub(slopes + rest, lane->state + rest, fit->state + rest, fit->state_size - rest);
    mju_scl(slopes, slopes, 1 / step, fit->state_size);

    // The next step should change the errors by about a thirtieth of their sd. A longer one leaps
    // too often, and a shorter one is lost in the solver's tolerance.
    x->step = envs__clamp(x->step * envs__clamp(0.03 / (size + 1e-9), 0.3, 2), 1e-6, 0.1);
}

// One lane's share of the unknowns.
static void envs__try_unknowns(void *context, int index, void *result)
{
    envs_fit *fit = (envs_fit *)context;
    for (int i = 0, tried = 0; i < fit->count; i++)
        if (fit->unknowns[i].is_tried && tried++ % fit->lane_count == index)
            envs__try_unknown(fit, &fit->lanes[index], i);
    (void)result;
}

// Adds the latest window to its block. Near the present u0 the errors are z + J (u - u0), so
//     H += J' J          b += J' (J u0 - z)
static void envs__find_slopes(envs_fit *fit, const envs__track *track, int first)
{
    envs__on_each_lane(fit, envs__try_unknowns);
    int m = fit->column_count, size = fit->count + 1, length = fit->frame_count * m;
    size_t stride = (size_t)ENVS__WINDOW * m;
    double *target = fit->error_slopes + fit->count * stride;
    for (int f = 0; f < fit->frame_count; f++)
        mju_scl(target + f * m, fit->frames[f].error, -1, m);
    for (int i = 0; i < fit->count; i++)
        if (fit->unknowns[i].is_tried)
            mju_addToScl(target, fit->error_slopes + i * stride, fit->u[i], length);

    // A block's first window in a pass clears it.
    envs__block *block = &fit->blocks[fit->first_block[track->log] +
                                      (track->first_frame + first) / fit->block_frames];
    if (block->pass != fit->pass)
        mju_zero(block->terms, size * size);
    block->pass = fit->pass;
    for (int i = 0; i < size; i++)
        for (int j = 0; j <= i && (i == fit->count || fit->unknowns[i].is_tried); j++)
            if (j < fit->count && fit->unknowns[j].is_tried)
                block->terms[j * size + i] = block->terms[i * size + j] +=
                    mju_dot(fit->error_slopes + i * stride, fit->error_slopes + j * stride, length);
}

// The mean log of |z|^2 over the latest window, with one unknown moved by a step of any length.
static double envs__surprise_at(envs_fit *fit, int unknown, double step)
{
    envs__lane *lane = fit->lanes;
    double sum = 0;
    envs__set_lane(fit, lane, fit->u, unknown, step);
    mju_copy(lane->state, fit->window_start, fit->state_size);
    for (int f = 0; f < fit->frame_count; f++) {
        if (!envs__copy_frame(fit, lane, &fit->frames[f]))
            return ENVS_UNBOUNDED;
        sum += log1p(mju_dot(lane->error, lane->error, fit->column_count));
    }
    return sum / fit->frame_count;
}

// A delay that is far off has no slope to follow. So each delay of the whole robot starts at the
// best of a grid; but an effect only if that halves the errors.
static void envs__scan_delays(envs_fit *fit)
{
    for (int k = 0; k < fit->first_varied; k++) {
        const envs__unknown *x = &fit->unknowns[k];
        if ((x->param.kind != ENVS_DELAY && x->param.kind != ENVS_ACTION_DELAY) || !x->is_free ||
            x->is_idle || x->is_inherited)
            continue;
        envs__filter_window(fit, fit->tracks, 0, mjMIN(fit->tracks->frames, ENVS__WINDOW), 1);
        if (fit->frame_count < 8)
            continue;
        int is_effect = x->role != ENVS__PARAMETER;
        double best = fit->u[k], least = envs__surprise_at(fit, k, 0) - is_effect * log(4.0);
        for (int i = 0; i <= 16; i++) {
            double u = is_effect ? x->least + i * 0.5 : sqrt(3.0) * (i / 8.0 - 1);
            double surprise = envs__surprise_at(fit, k, u - fit->u[k]);
            if (surprise < least)
                least = surprise, best = u;
        }
        fit->u[k] = best;
    }
}

// Moves the unknowns towards their best values, and the filter's state with them. The quadratics
// hold only nearby, so a long step is cut short.
static void envs__move_unknowns(envs_fit *fit, const double *best)
{
    double longest = 0;
    for (int i = 0; i < fit->count; i++)
        longest = fmax(longest, fabs(best[i] - fit->u[i]));
    if (!envs__is_finite(mju_dot(best, best, fit->count)))
        return;
    for (int i = 0; i < fit->count; i++) {
        double step = (best[i] - fit->u[i]) * fmin(1, 0.7 / (longest + 1e-30));
        fit->u[i] = envs__clamp(fit->u[i] + step, fit->unknowns[i].least, fit->unknowns[i].most);
        if (fit->unknowns[i].is_tried)
            envs__follow_slopes(fit, fit->state, i, step);
    }
}

/* ==== [posterior] The best unknowns, the effects that are needed, and the worlds ============= */

// The blocks and the prior add up to one quadratic, in `table`, and envs__sweep does the rest.
// Where the model is not exact, the blocks disagree more than their own H allows. So they are
// divided by that dispersion, which makes the sds wider and the effects harder to get.

#define ENVS__NEAR 25.0 // the prior's added curvature, for a shared effect that was not needed

// Adds up the quadratics. Another log's varied physics are swept in
// that log's own sum, which leaves what it tells of the rest whatever they were.
static void envs__fill_table(envs_fit *fit, double dispersion)
{
    int size = fit->count + 1;
    double *sum = fit->table_scratch;
    mju_copy(fit->table, fit->earlier, size * size);
    for (int log = 0; log < fit->log_count; log++) {
        mju_zero(sum, size * size);
        for (const envs__block *b = fit->blocks; b < fit->blocks + fit->block_count; b++)
            if (b->log == log && b->pass > 0)
                mju_addToScl(sum, b->terms, 1 / dispersion, size * size);
        for (int k = fit->first_varied; log != fit->log && k < fit->count; k++) {
            sum[k * size + k] += 1;
            envs__sweep(sum, size, k);
            for (int i = 0; i < size; i++)
                sum[i * size + k] = sum[k * size + i] = 0;
        }
        mju_addTo(fit->table, sum, size * size);
    }
}

// Slopes have errors of their own, which look like knowledge. So where the logs tell of an unknown
// only a tiny part of what they would if the others were known, that part is taken out of H. This
// is the case with a robot that is heavier and stronger alike. It works on Cholesky's factors.
static void envs__drop_false_knowledge(envs_fit *fit, double part)
{
    int size = fit->count + 1;
    double *left = fit->table_scratch, *column = fit->scratch, *whole = column + size;
    mju_sub(left, fit->table, fit->earlier, size * size);
    for (int k = 0; k < fit->count; k++)
        whole[k] = left[k * size + k];
    for (int k = fit->count - 1; k >= 0; k--) {
        double pivot = left[k * size + k];
        if (!fit->unknowns[k].is_free || pivot <= 1e-12 * whole[k])
            continue;
        double dropped = 1 / (1 + pow(pivot / (part * whole[k]), 4));
        mju_copy(column, left + k * size, size);
        for (int i = 0; i < size; i++) {
            mju_addToScl(left + i * size, column, -column[i] / pivot, size);
            mju_addToScl(fit->table + i * size, column, -dropped * column[i] / pivot, size);
        }
    }
}

// Solves for the unknowns that are free.
static void envs__sweep_free_unknowns(envs_fit *fit)
{
    for (int k = 0; k < fit->count; k++)
        if (fit->unknowns[k].is_free)
            envs__sweep(fit->table, fit->count + 1, k);
}

// The log of the odds that an effect is there, whether it is swept at present or not. With a its
// curvature and v its best value, the evidence for it is a v^2 / 2 - log(a) / 2. There are many
// single effects, so each is less likely beforehand.
static double envs__odds_of_effect(const envs_fit *fit, int k)
{
    const envs__unknown *x = &fit->unknowns[k];
    const double *row = fit->table + k * (fit->count + 1);
    double curvature = fmax(1, x->is_free ? -1 / row[k] : row[k]);
    double best = x->is_free ? row[fit->count] : row[fit->count] / curvature;
    double allowed = x->least == 0 ? fmax(best, 0) : best;
    return curvature * allowed * allowed / 2 - log(curvature) / 2 -
           (x->role == ENVS__SINGLE ? 6 : 2);
}

// Whether an unknown is an effect that may be freed or fixed at present.
static int envs__is_optional(const envs__unknown *x)
{
    return (x->role == ENVS__SHARED || x->role == ENVS__SINGLE) && x->is_tried && !x->is_inherited;
}

// Frees an effect that is fixed, or fixes one that is free. Returns the log odds that this gains.
static double envs__toggle_effect(envs_fit *fit, int k)
{
    double gain = (fit->unknowns[k].is_free ? -1 : 1) * envs__odds_of_effect(fit, k);
    envs__sweep(fit->table, fit->count + 1, k);
    fit->unknowns[k].is_free ^= 1;
    return gain;
}

// Toggles one effect at a time, whichever gains the most, until none gains. Returns the total.
static double envs__climb_effects(envs_fit *fit)
{
    double total = 0;
    for (int tries = 0; tries < 2 * fit->count; tries++) {
        int best = -1;
        double most = 1e-6;
        for (int k = 0; k < fit->count; k++) {
            const envs__unknown *x = &fit->unknowns[k];
            double gain =
                envs__is_optional(x) ? (x->is_free ? -1 : 1) * envs__odds_of_effect(fit, k) : 0;
            if (gain > most)
                best = k, most = gain;
        }
        if (best < 0)
            break;
        total += envs__toggle_effect(fit, best);
    }
    return total;
}

// Chooses the effects. Several can stand in for one, and then none of them can go alone. So this
// climbs both from the present ones and from none, and keeps the likelier.
static void envs__choose_effects(envs_fit *fit)
{
    double gain = 0, *was_free = fit->scratch;
    envs__climb_effects(fit);
    for (int k = 0; k < fit->count; k++) {
        was_free[k] = fit->unknowns[k].is_free;
        if (envs__is_optional(&fit->unknowns[k]) && fit->unknowns[k].is_free)
            gain += envs__toggle_effect(fit, k);
    }
    gain += envs__climb_effects(fit);
    for (int k = 0; k < fit->count && !(gain > 0); k++)
        if (fit->unknowns[k].is_free != was_free[k])
            envs__toggle_effect(fit, k);
}

// Reads the best u from the table. An unknown that would pass a limit is held at it, and so is no
// longer swept.
static void envs__read_best(envs_fit *fit, double *best)
{
    int size = fit->count + 1;
    double *table = fit->table_scratch;
    mju_copy(table, fit->table, size * size);
    mju_zero(best, fit->count);
    for (;;) {
        // Find the swept unknown that is farthest past a limit, in its own sds.
        int worst = -1;
        double most = 0;
        for (int k = 0; k < fit->count; k++) {
            const double *row = table + k * size;
            if (row[k] >= 0)
                continue;
            best[k] = envs__clamp(row[fit->count], fit->unknowns[k].least, fit->unknowns[k].most);
            double past = fabs(row[fit->count] - best[k]) / sqrt(-row[k]);
            if (past > most)
                worst = k, most = past;
        }
        if (worst < 0)
            return;
        envs__sweep(table, size, worst);
        for (int i = 0; i < fit->count; i++)
            table[i * size + fit->count] = table[fit->count * size + i] -=
                best[worst] * table[i * size + worst];
    }
}

// x' S y, with S the covariance of the first `count` unknowns.
static double envs__through_covariance(const envs_fit *fit, const double *x, const double *y,
                                       int count)
{
    double sum = 0;
    for (int i = 0; i < count; i++)
        for (int j = 0; j < count && fit->unknowns[i].is_free; j++)
            sum -=
                fit->unknowns[j].is_free ? x[i] * fit->table[i * (fit->count + 1) + j] * y[j] : 0;
    return sum;
}

// Measures the dispersion, on the latest pass. With g a block's gradient at the best u, chance alone
// would make g' S g about trace(S H). What all the blocks agree on is taken off both.
static void envs__measure_dispersion(envs_fit *fit)
{
    int size = fit->count + 1, shared = fit->first_varied;
    const double *best = envs__solve(fit, 0);
    double *gradient = fit->scratch + size, *u = gradient + size, *total = u + size;
    double found = 0, expected = 1e-30, squares = 0;
    mju_zero(total, size);
    for (const envs__block *b = fit->blocks; b < fit->blocks + fit->block_count; b++) {
        if (b->pass < fit->pass)
            continue;
        int count = b->log == fit->log ? fit->count : shared;
        mju_copy(u, fit->varied + (size_t)b->log * fit->count, fit->count);
        mju_copy(u, best, count);
        u[fit->count] = -1;
        mju_mulMatVec(gradient, b->terms, u, count, size);
        mju_addTo(total, gradient, count);
        found += envs__through_covariance(fit, gradient, gradient, count);
        double trace = 0;
        for (int i = 0; i < count; i++)
            for (int j = 0; j < count && fit->unknowns[i].is_free; j++)
                trace -=
                    fit->unknowns[j].is_free * fit->table[i * size + j] * b->terms[i * size + j];
        expected += trace;
        squares += trace * trace;
    }
    double agreed = squares / (expected * expected), lean = fit->dispersion;
    found -= agreed * envs__through_covariance(fit, total, total, fit->count);

    // Few blocks say little, so it leans on its last value.
    double ratio = (found + lean * fit->dispersion) / (expected * (1 - agreed) + lean);
    if (envs__is_finite(ratio))
        fit->dispersion = envs__clamp(ratio, 1, 100);
}

// The best u by the blocks so far, in the fit's scratch space.
static const double *envs__solve(envs_fit *fit, int chooses)
{
    envs__fill_table(fit, fit->dispersion);
    if (chooses)
        envs__drop_false_knowledge(fit, 5e-4);
    envs__sweep_free_unknowns(fit);
    if (chooses)
        envs__choose_effects(fit);
    envs__read_best(fit, fit->scratch);
    return fit->scratch;
}

// Stops trying the single effects that are far from being needed.
static void envs__rest_unlikely_effects(envs_fit *fit)
{
    envs__solve(fit, 0);
    for (int k = 0; k < fit->count; k++)
        if (fit->unknowns[k].role == ENVS__SINGLE && !fit->unknowns[k].is_free && fit->u[k] == 0)
            fit->unknowns[k].is_idle |= envs__odds_of_effect(fit, k) < -3;
}

// Stops trying the varied physics that, going by a share of the logs, all of them could not tell.
static void envs__rest_idle_unknowns(envs_fit *fit, double share)
{
    for (int k = fit->first_varied; k < fit->count; k++) {
        double curvature = 0;
        for (const envs__block *b = fit->blocks; b < fit->blocks + fit->block_count; b++)
            curvature += b->terms[k * (fit->count + 1) + k];
        fit->unknowns[k].is_idle |= curvature < 1 * share * fit->log_count && fit->pass > 1;
    }
}

// Allocates zeroed memory that lasts as long as the fit. After a failure it notes that.
static void *envs__own(envs_fit *fit, size_t count, size_t size)
{
    void **link = fit->has_no_memory ? NULL : (void **)envs__allocate_zeroed(1, 16 + count * size);
    fit->has_no_memory = !link;
    if (!link)
        return NULL;
    *link = (void *)fit->owned;
    fit->owned = link;
    return (char *)link + 16;
}

#define ENVS__OWN(type, count) ((type *)envs__own(fit, (size_t)(count), sizeof(type)))

// Whether an unknown is a parameter, or an effect that is needed.
static int envs__is_fitted(const envs__unknown *x)
{
    return x->role == ENVS__PARAMETER || (x->role != ENVS__VARIED && x->is_free);
}

// Whether the robot roams, and no log tells where it is or how fast it goes.
static int envs__is_untracked(const envs_fit *fit)
{
    const mjModel *model = fit->task->nominal;
    for (const envs__column *c = fit->columns; c < fit->columns + fit->column_count; c++)
        if (c->is_logged && envs__why_unmeasurable(model, fit->task->channels[c->channel].reading))
            return 0;
    for (int joint = 0; joint < model->njnt; joint++)
        if (envs__roams(model, joint))
            return 1;
    return 0;
}

// Leaves the final covariance in the table. The filter is only roughly linear, so its sds are
// doubled. Untracked, it must also guess when each foot lands, and they are five times as large.
// The shared effects that were not needed are only known to be small, within a fifth of their prior
// sd, and that doubt is passed on to the rest.
static void envs__find_covariance(envs_fit *fit)
{
    int size = fit->count + 1;
    double doubt = (envs__is_untracked(fit) ? 5 : 2) * fit->result.widening;
    envs__fill_table(fit, fit->dispersion * doubt * doubt);
    envs__drop_false_knowledge(fit, 5e-3);
    envs__sweep_free_unknowns(fit);
    for (int k = 0; k < fit->first_varied; k++) {
        if (fit->unknowns[k].role != ENVS__SHARED || fit->unknowns[k].is_free)
            continue;
        fit->table[k * size + k] = fmax(fit->table[k * size + k], 1) + ENVS__NEAR;
        envs__sweep(fit->table, size, k);
    }

    // Nothing is known better than the slopes' own grain allows.
    for (int k = 0; k < fit->first_varied; k++)
        fit->table[k * size + k] -= pow(0.03, 2);
}

// What the model lacks does not average out, as noise does: however long the log, it can pull an
// unknown astray. This is the sd of that, in u. With the rest it is no more than the prior's.
static double envs__stray(const envs_fit *fit, int k)
{
    double variance = -fit->table[k * (fit->count + 1) + k];
    double most = fit->unknowns[k].role == ENVS__PARAMETER ? 1 : 0.2;
    return fmin(5 * fit->result.misfit, most) * sqrt(fmax(0, 1 - variance));
}

// Describes one unknown by its best value and its sd.
static envs_estimate envs__estimate(const envs_fit *fit, int k)
{
    const envs__unknown *x = &fit->unknowns[k];
    double variance = fmax(0, -fit->table[k * (fit->count + 1) + k]);
    double sd = sqrt(variance + pow(envs__stray(fit, k), 2)), u = fit->u[k];
    envs_estimate estimate;
    estimate.param = x->param;
    estimate.is_effect = x->role != ENVS__PARAMETER;
    estimate.is_needed = estimate.is_effect && x->is_free;
    estimate.is_told =
        sd < (estimate.is_effect && !x->is_free ? 0.5 / sqrt(1 + ENVS__NEAR) : 0.5) && x->scale > 0;
    estimate.mean = envs__physical(fit, x, u);
    estimate.prior_mean = envs__physical(fit, x, 0);
    estimate.prior_sd = x->scale;
    estimate.sd = x->scale * sd;
    if (!estimate.is_effect)
        return estimate;

    // An effect was plausible within two sds of none. A top speed was fitted by its inverse.
    double ends[2] = {envs__physical(fit, x, fmax(x->least, -2)), envs__physical(fit, x, 2)};
    estimate.param.lo = fmin(ends[0], ends[1]);
    estimate.param.hi = fmax(ends[0], ends[1]);
    if (x->param.kind == ENVS_TOP_SPEED) {
        estimate.sd *= u > 0 ? estimate.mean * estimate.mean : 0;
        estimate.prior_sd = 1 / x->scale;
        estimate.param.hi = fmax(10 * estimate.param.lo, u > 0 ? 2 * estimate.mean : 0);
    }
    return estimate;
}

// The values of u that a world may have. A parameter leaves its range only if the logs take it out.
static envs__span envs__plausible(const envs_fit *fit, int k)
{
    const envs__unknown *x = &fit->unknowns[k];
    if (x->role == ENVS__PARAMETER && fabs(fit->u[k]) <= sqrt(3.0))
        return envs__within(sqrt(3.0));
    return envs__between(x->least, x->most);
}

// Draws worlds[count][width] about the best u, which is the first. `listed` gives their columns.
static void envs__sample_worlds(envs_fit *fit, const int *listed, int width, double *worlds)
{
    double *root = fit->table_scratch, *draw = fit->scratch;
    for (int i = 0; i < width; i++)
        for (int j = 0; j < width; j++)
            root[i * width + j] = -fit->table[listed[i] * (fit->count + 1) + listed[j]];
    envs__factor(root, width);

    // A draw that passes a limit is made again, since to move one value would part it from those
    // that go with it. In the end it is moved, as an effect that was not needed is at once.
    uint64_t random = envs__stream(fit->options.seed, ENVS__PHYSICS_STREAM);
    for (int w = 0, tries = 0; w < fit->options.worlds;) {
        // Some worlds stray little, and some far. The mean square of this factor is 1.
        double astray = w == 0 ? 0 : sqrt(3.0) * fabs(envs__uniform(&random));
        int is_inside = 1;
        for (int i = 0; i < width; i++) {
            draw[i] = w == 0 ? 0 : envs__normal(1, &random);
            envs__span limits = envs__plausible(fit, listed[i]);
            double u = fit->u[listed[i]] + mju_dot(root + i * width, draw, i + 1);
            is_inside &= !fit->unknowns[listed[i]].is_free || limits.lo == limits.hi ||
                         (u >= limits.lo && u <= limits.hi);
            u += astray * envs__stray(fit, listed[i]) * envs__normal(1, &random);
            worlds[(size_t)w * width + i] = envs__physical(fit, &fit->unknowns[listed[i]],
                                                           envs__clamp(u, limits.lo, limits.hi));
        }
        if (is_inside || ++tries == 100)
            w++, tries = 0;
    }
}

// What the best world leaves unexplained: the typical random force, as a share of those at work. Or
// if it is more, the share of some reading that was put down to noise, yet is too smooth to be that.
static double envs__misfit(const envs_fit *fit)
{
    double misfit = fit->judged > 0 ? exp(fit->unexplained / fit->judged) : 1;
    for (int c = 0; c < fit->column_count; c++) {
        const envs__column *column = &fit->columns[c];
        if (column->is_logged)
            misfit = fmax(misfit, (fit->sensor_noise[c] - 3 * column->roughness) / column->spread);
    }
    return misfit;
}

// Fills in the result.
static void envs__draw_worlds(envs_fit *fit)
{
    // Take the last step in full, and judge what is left unexplained.
    envs_fit_result *result = &fit->result;
    mju_copy(fit->u, envs__solve(fit, 1), fit->count);
    envs__turn_to_log(fit, fit->log);
    result->misfit = envs__misfit(fit);
    result->is_explained = result->misfit <= ENVS_MISFIT_LIMIT;
    result->widening = fmax(1, sqrt(result->misfit / ENVS_MISFIT_LIMIT));
    envs__find_covariance(fit);

    // List what was fitted, and then the shared effects that were not needed.
    int *listed = ENVS__OWN(int, fit->count), count = 0;
    envs_estimate *estimates = ENVS__OWN(envs_estimate, fit->count);
    envs_param *params = ENVS__OWN(envs_param, fit->count);
    double *noise = ENVS__OWN(double, fit->column_count);
    for (int k = 0; k < fit->count && !fit->has_no_memory; k++)
        if (envs__is_fitted(&fit->unknowns[k]))
            listed[count++] = k;
    int fitted = count;
    for (int k = 0; k < fit->count && !fit->has_no_memory; k++)
        if (fit->unknowns[k].role == ENVS__SHARED && !fit->unknowns[k].is_free &&
            !fit->unknowns[k].is_idle)
            listed[count++] = k;

    // If the model clearly lacks something, the worlds have a little of those too.
    int width = result->misfit > ENVS_MISFIT_SLIGHT ? count : fitted;
    double *worlds = ENVS__OWN(double, (size_t)fit->options.worlds *width);
    if (fit->has_no_memory)
        return;
    for (int i = 0; i < count; i++) {
        estimates[i] = envs__estimate(fit, listed[i]);
        params[i] = estimates[i].param;
    }
    envs__sample_worlds(fit, listed, width, worlds);
    envs_worlds drawn = {fit->options.worlds, width, params, worlds};
    result->worlds = drawn;
    result->estimates = estimates;
    result->estimate_count = count;

    // The sensors' noise, and the cost.
    double taken = 0, logged = 0;
    for (int c = 0; c < fit->column_count; c++)
        noise[c] = fit->columns[c].is_logged ? fit->sensor_noise[c] : envs__empty();
    for (int i = 0; i < fit->lane_count; i++)
        taken += (double)fit->lanes[i].steps;
    for (int t = 0; t < fit->track_count; t++)
        logged += fit->tracks[t].steps;
    result->noise = noise;
    result->cost = taken / logged;
}

/* ==== [tracks] Logs, on the simulator's clock ================================================ */

// A log has its own clock, with jitter and gaps, and the filter counts in physics steps. So each
// log is checked, cut at its long gaps, and has its controls spread over the steps.

ENVS_API int envs_reading_count(const envs_task *task)
{
    int count = 0;
    for (int i = 0; task && i < task->channel_count; i++)
        count += envs__is_measured(task->channels[i].reading.source);
    return count;
}

ENVS_API void envs_log_row(const void *handle, const float *action, double *readings,
                           double *controls)
{
    const envs__instance *instance = (const envs__instance *)handle;
    const envs_task *task = instance ? instance->task : NULL;
    for (int i = 0; task && readings && i < task->channel_count; i++)
        if (envs__is_measured(task->channels[i].reading.source))
            *readings++ = instance->seen[i];
    for (int i = 0; task && controls && i < task->nominal->nu; i++) {
        envs_label label = envs_action_label(task, i);
        double a = action ? envs__clamp(action[i], -1, 1) : 0;
        double control = (label.lo + label.hi) / 2 + a * (label.hi - label.lo) / 2;
        controls[i] = action ? envs__clamp(control, label.least, label.most) : envs__empty();
    }
}

// Describes each of the task's readings.
static void envs__list_columns(envs_fit *fit)
{
    const envs_task *task = fit->task;
    const mjModel *model = task->nominal;
    envs__column *column = fit->columns;
    for (int i = 0; i < task->channel_count; i++) {
        envs_reading reading = task->channels[i].reading;
        int joint = envs__encoder_of(model, reading);
        if (!envs__is_measured(reading.source))
            continue;
        column->channel = i;
        column->is_angle = joint >= 0 && model->jnt_type[joint] == mjJNT_HINGE;
        column->is_of_a_step =
            reading.source == ENVS_CONTROL || reading.source == ENVS_FORCE ||
            (reading.source == ENVS_SENSOR && model->sensor_needstage[reading.id] == mjSTAGE_ACC);
        column++;
    }
}

// Refuses a log that cannot be followed.
static envs_status envs__check_log(const envs_fit *fit, const envs_log *log, int index,
                                   envs_error *error)
{
    size_t m = (size_t)fit->column_count, controls = (size_t)fit->task->nominal->nu;
    if (log->rows < 2 || log->rows > ENVS_MAX_LOG_ROWS)
        return ENVS__REFUSE_PART(error, "logs", index, NULL, "has %d rows; it needs from 2 to %d",
                                 log->rows, ENVS_MAX_LOG_ROWS);
    if (!log->time || !log->readings || (controls > 0 && !log->controls))
        return ENVS__REFUSE_PART(error, "logs", index, NULL, "lacks one of its arrays");

    // Time must rise, and a cell must be a number or empty.
    for (size_t row = 0; row < (size_t)log->rows; row++) {
        if (!envs__is_finite(log->time[row]) || (row > 0 && log->time[row] <= log->time[row - 1]))
            return ENVS__REFUSE_PART(error, "logs", index, NULL,
                                     "has a time that does not rise, in row %d", (int)row);
        for (size_t i = 0; i < m + controls; i++) {
            double cell =
                i < m ? log->readings[row * m + i] : log->controls[row * controls + i - m];
            if (!envs__is_nan(cell) && (!envs__is_finite(cell) || fabs(cell) > 1e12))
                return ENVS__REFUSE_PART(error, "logs", index, NULL,
                                         "has a number that is far too large, in row %d", (int)row);
        }
    }

    // No control may be missing altogether.
    for (size_t i = 0; i < controls; i++) {
        size_t row = 0;
        while (row < (size_t)log->rows && envs__is_nan(log->controls[row * controls + i]))
            row++;
        if (row == (size_t)log->rows)
            return ENVS__REFUSE_PART(error, "logs", index, NULL, "has no control for \"%.64s\"",
                                     envs_action_label(fit->task, (int)i).name);
    }
    return ENVS_OK;
}

// A hash of a log's times and readings.
static uint64_t envs__mark_of(const envs_fit *fit, const envs_log *log)
{
    uint64_t mark = 0, bits;
    size_t rows = (size_t)log->rows;
    for (size_t i = 0; i < rows + rows * fit->column_count; i++) {
        memcpy(&bits, i < rows ? log->time + i : log->readings + (i - rows), sizeof bits);
        mark = (mark ^ bits ^ mark >> 29) * 0x9e3779b97f4a7c15u;
    }
    return mark;
}

// For qsort.
static int envs__compare_numbers(const void *one, const void *other)
{
    double a = *(const double *)one, b = *(const double *)other;
    return (a > b) - (a < b);
}

// The median of some numbers, which it sorts; or 0 if there are none.
static double envs__median(double *numbers, int count)
{
    qsort(numbers, (size_t)count, sizeof *numbers, envs__compare_numbers);
    return count > 0 ? numbers[count / 2] : 0;
}

// How far a row's reading is from the straight line between its neighbours' at some times. It is
// NaN if any of the three is empty.
static double envs__bend(const envs__track *track, const double *time, int row, int c, int m)
{
    const double *y = track->readings + (size_t)row * m + c;
    double share = (time[row] - time[row - 1]) / (time[row + 1] - time[row - 1]);
    return fabs(y[0] - y[-m] - share * (y[m] - y[-m]));
}

// A loop that runs evenly often has a clock that does not. So if the times are near an even grid,
// and the readings are smoother on that, it takes their place. `even` has room for the rows.
static void envs__steady_clock(const envs_fit *fit, envs__track *track, double period, double *even)
{
    // Number the rows, allowing for dropped ones, and fit a line to their times.
    double sums[4] = {0, 0, 0, 0}, count = track->rows, number = 0, phase = 0;
    for (int row = 0; row < track->rows; row++) {
        double beats = row > 0 ? fmax(1, floor((track->time[row] - phase) / period + 0.5)) : 0;
        phase += beats * period;
        phase += 0.25 * (track->time[row] - phase);
        even[row] = number += beats;
        sums[0] += number, sums[1] += number * number;
        sums[2] += track->time[row], sums[3] += number * track->time[row];
    }
    double slope = (count * sums[3] - sums[0] * sums[2]) / (count * sums[1] - sums[0] * sums[0]);
    double start = (sums[2] - slope * sums[0]) / count;
    for (int row = 0; row < track->rows; row++) {
        even[row] *= slope;
        if (fabs(start + even[row] - track->time[row]) > period)
            return;
    }

    // Let each column vote, by how many times smoother it is.
    double vote = 0;
    for (int c = 0; c < fit->column_count; c++) {
        double as_logged = 1e-30, as_even = 1e-30;
        for (int row = 1; row + 1 < track->rows; row++) {
            double bend = envs__bend(track, track->time, row, c, fit->column_count);
            if (envs__is_nan(bend))
                continue;
            as_logged += bend;
            as_even += envs__bend(track, even, row, c, fit->column_count);
        }
        vote += log(as_logged / as_even);
    }
    if (vote > 0)
        mju_copy(track->time, even, track->rows);
}

// Updates the controls that hold, with those that a row of a log gives.
static void envs__hold_controls(const envs_fit *fit, const envs_log *log, int row, double *held)
{
    size_t count = (size_t)fit->task->nominal->nu;
    for (size_t i = 0; i < count; i++)
        if (!envs__is_nan(log->controls[row * count + i]))
            held[i] = log->controls[row * count + i];
}

// Spreads a log's controls over a track's physics steps, each as its mean over the step. The fit's
// scratch space starts with the controls that held before the track.
static void envs__spread_controls(const envs_fit *fit, const envs_log *log, envs__track *track,
                                  double period)
{
    const envs_task *task = fit->task;
    int count = (int)task->nominal->nu;
    double *held = fit->scratch, *controls = held + count;
    for (int row = 0; row < track->rows; row++) {
        envs__hold_controls(fit, log, track->first_row + row, held);

        // With a mixing, the log holds actions.
        for (int i = 0; i < count; i++) {
            envs__span range = task->ranges[i];
            controls[i] = !task->mixing ? held[i]
                                        : (range.lo + range.hi) / 2 +
                                              (range.hi - range.lo) / 2 *
                                                  mju_dot(task->mixing + i * count, held, count);
        }

        // They act until the next row. If that is long in coming, rows were dropped.
        double from = track->time[row],
               to = row + 1 < track->rows ? track->time[row + 1] : track->steps;
        double unsure = from + fmax(period, task->config.frame_skip);
        for (int step = (int)from; step < to && step < track->steps; step++) {
            double share = fmin(to, step + 1) - fmax(from, step);
            mju_addToScl(track->controls + (size_t)step * count, controls, share, count);
            track->is_guessed[step] |= (char)(to > unsure + 0.5 * period && step + 0.5 > unsure);
        }
    }
}

// Makes a track of some of a log's rows, which are usually `period` physics steps apart.
static void envs__make_track(envs_fit *fit, const envs_log *log, envs__track *track, double period,
                             double *scratch)
{
    const mjModel *model = fit->task->nominal;
    int m = fit->column_count;
    track->time = ENVS__OWN(double, track->rows);
    track->readings = ENVS__OWN(double, (size_t)track->rows *m);
    track->start = ENVS__OWN(double, fit->state_size);
    if (fit->has_no_memory)
        return;

    // A speed at its clip may be any faster, and a contact has no slope. So both count as empty.
    for (int row = 0; row < track->rows; row++) {
        size_t logged = (size_t)track->first_row + (size_t)row;
        track->time[row] = (log->time[logged] - log->time[track->first_row]) / model->opt.timestep;
        for (int c = 0; c < m; c++) {
            envs_source source = fit->task->channels[fit->columns[c].channel].reading.source;
            double value = log->readings[logged * m + c];
            int is_clipped = source == ENVS_SPEED && !envs__is_nan(value) &&
                             fabs(fabs(value) / fit->task->config.speed_clip - 1) < 0.03;
            track->readings[(size_t)row * m + c] =
                is_clipped || source == ENVS_TOUCHING || source == ENVS_AIR_TIME ? envs__empty()
                                                                                 : value;
        }
    }
    envs__steady_clock(fit, track, period, scratch);

    // Cover the rows with whole frames.
    track->frames = (int)ceil((track->time[track->rows - 1] - 0.5) / fit->frame_steps) + 1;
    track->steps = mjMAX(track->frames - 1, 1) * fit->frame_steps;
    track->controls = ENVS__OWN(double, (size_t)track->steps * model->nu);
    track->is_guessed = ENVS__OWN(char, track->steps);
    if (!fit->has_no_memory)
        envs__spread_controls(fit, log, track, period);
}

// The physics steps that usually pass between a log's rows. `scratch` has room for those.
static double envs__usual_period(const envs_fit *fit, const envs_log *log, double *scratch)
{
    // Jitter blurs the median, so take the mean of the gaps that are near it.
    for (int row = 1; row < log->rows; row++)
        scratch[row - 1] = (log->time[row] - log->time[row - 1]) / fit->task->nominal->opt.timestep;
    double median = envs__median(scratch, log->rows - 1), sum = 0, count = 0;
    for (int i = 0; i < log->rows - 1; i++)
        if (fabs(scratch[i] - median) <= median / 2)
            sum += scratch[i], count++;
    return sum / count;
}

// Cuts a log into tracks at its long gaps, and leaves out any that are only a few frames long.
// Adds the physics steps that they last to *steps.
static envs_status envs__cut_log(envs_fit *fit, const envs_log *log, int index,
                                 envs__track **tracks, int *count, double *steps, envs_error *error)
{
    // A gap is long if it is of eight frames or rows. Make room for a track after each.
    double *scratch = ENVS__NEW(double, log->rows), timestep = fit->task->nominal->opt.timestep;
    if (!scratch)
        return ENVS__NO_MEMORY(error);
    double period = envs__usual_period(fit, log, scratch);
    double gap = 8 * fmax(period, fit->frame_steps) * timestep;
    int most = *count + 1, frames = 0, found = 0;
    for (int row = 1; row < log->rows; row++)
        most += log->time[row] - log->time[row - 1] > gap;
    envs__track *list = ENVS__OWN(envs__track, most);
    if (list && *count > 0)
        memcpy(list, *tracks, (size_t)*count * sizeof *list);
    *tracks = list;

    // Until a control is first given, it is taken to have that value.
    for (int row = log->rows - 1; row >= 0; row--)
        envs__hold_controls(fit, log, row, fit->scratch);
    for (int first = 0, end = 1; end <= log->rows && !fit->has_no_memory; end++) {
        if (end < log->rows && log->time[end] - log->time[end - 1] <= gap)
            continue;
        double length = (log->time[end - 1] - log->time[first]) / timestep;
        *steps += length;
        if (length > 2.5 * fit->frame_steps && *steps <= ENVS_MAX_LOG_STEPS) {
            envs__track *track = &list[(*count)++];
            track->log = index;
            track->first_row = first;
            track->rows = end - first;
            track->first_frame = frames;
            envs__make_track(fit, log, track, period, scratch);
            frames += track->frames;
            found = 1;
        }
        for (; first < end; first++)
            envs__hold_controls(fit, log, first, fit->scratch);
    }
    ENVS_FREE(scratch);
    if (fit->has_no_memory)
        return ENVS__NO_MEMORY(error);
    if (*steps > ENVS_MAX_LOG_STEPS)
        return ENVS__REFUSE_PART(
            error, "logs", index, NULL,
            "is too long: a fit's logs may last %d physics steps, which is %.0f s",
            ENVS_MAX_LOG_STEPS, ENVS_MAX_LOG_STEPS * timestep);
    if (!found)
        return ENVS__REFUSE_PART(error, "logs", index, NULL,
                                 "is too short: it needs %d ms with no long gap",
                                 (int)ceil(3000 * fit->frame_steps * timestep));
    return ENVS_OK;
}

// Gives each column a first guess of its noise: the task's, or else from how rough it is.
static void envs__guess_noise(envs_fit *fit)
{
    int m = fit->column_count;
    for (int c = 0; c < m; c++) {
        double count = 0, sum = 0, squares = 0, bends[512];
        int bend_count = 0;
        for (const envs__track *t = fit->tracks; t < fit->tracks + fit->track_count; t++)
            for (int row = 0; row < t->rows; row++) {
                double y = t->readings[(size_t)row * m + c];
                if (envs__is_nan(y))
                    continue;
                count++, sum += y, squares += y * y;
                if (row > 0 && row + 1 < t->rows && bend_count < ENVS__COUNT(bends)) {
                    bends[bend_count] = envs__bend(t, t->time, row, c, m);
                    bend_count += !envs__is_nan(bends[bend_count]);
                }
            }
        double spread = count > 0 ? sqrt(fmax(0, squares / count - pow(sum / count, 2))) : 1;
        double rough = bend_count > 0 ? 1.2 * envs__median(bends, bend_count) : 0.05 * spread;
        double stated = fit->lanes->instance->sensed.paths[fit->columns[c].channel].noise;
        fit->columns[c].spread = spread + 1e-3;
        fit->columns[c].roughness = fmax(stated, rough);
        fit->sensor_noise[c] =
            fmax(stated > 0 ? stated : rough, ENVS__LEAST_NOISE * fit->columns[c].spread);
    }
}

/* ==== [effects] What the fit tries besides the task's parameters ============================= */

// Each effect is one of the usual kinds of change, which scales or adds to what the task has.

// Adds an unknown with a name of its own, unless there is no more room for effects.
static void envs__add_effect(envs_fit *fit, envs_kind kind, envs_mode mode, const char *target,
                             int object)
{
    if (fit->count - fit->first_varied >= ENVS_MAX_EFFECTS)
        return;
    envs__unknown *x = &fit->unknowns[fit->count++];
    envs_param param = {x->name, kind, target ? x->target : NULL, 0, 0, mode};
    x->param = param;
    x->role = target ? ENVS__SINGLE : ENVS__SHARED;
    x->object = object;
    snprintf(x->target, sizeof x->target, "%s", target ? target : "");
    snprintf(x->name, sizeof x->name, "%s%s%s", envs_describe_kind(kind).name, target ? ":" : "",
             target ? target : "");
    for (const envs__unknown *other = fit->unknowns; other < x; other++) {
        size_t used = strlen(x->name);
        if (strcmp(other->name, x->name) == 0)
            snprintf(x->name + used, sizeof x->name - used,
                     mode == ENVS_SCALE ? "_factor" : "_added");
    }
}

// What a joint has of damping, rotor inertia, stiffness or dry friction, at the middle of the
// task's ranges.
static double envs__joint_value(const envs_task *task, envs_kind kind, int joint)
{
    const mjModel *model = task->nominal;
    int dof = model->jnt_dofadr[joint];
    envs__physics middle = {NULL, 0, {0}};
    envs__extreme_physics(task, 0, &middle);
    for (int i = 0; i < task->change_count; i++)
        middle.values[i] = envs_to_physical(envs__param_of(task, i), 0.5);
    middle.count = mjMIN(middle.count, task->first_effect);
    return envs__changed(&middle, kind, joint,
                         kind == ENVS_DAMPING     ? model->dof_damping[dof]
                         : kind == ENVS_ARMATURE  ? model->dof_armature[dof]
                         : kind == ENVS_STIFFNESS ? model->jnt_stiffness[joint]
                                                  : model->dof_frictionloss[dof]);
}

// Whether a joint is a real hinge or slide, and not part of how the robot roams.
static int envs__is_real_joint(const mjModel *model, int joint)
{
    int body = model->jnt_bodyid[joint], is_real = envs__is_hinge_or_slide(model, joint);
    for (int j = 0; j < model->body_jntnum[body]; j++)
        is_real &= !envs__roams(model, model->body_jntadr[body] + j);
    return is_real;
}

// Adds the effects on joints. What a joint has some of is scaled, and what it lacks is added. Where
// the joints differ, the whole robot gets both.
static void envs__add_joint_effects(envs_fit *fit, const envs_task *task, int is_single)
{
    const mjModel *model = task->nominal;
    for (int k = ENVS_DAMPING; k <= ENVS_FRICTIONLOSS; k++) {
        envs_kind kind = (envs_kind)k;
        envs__span values = {ENVS_UNBOUNDED, -1};
        for (int joint = 0; joint < model->njnt; joint++) {
            double value = envs__joint_value(task, kind, joint);
            int is_driven = envs__is_driven(model, mjOBJ_JOINT, joint);
            if (is_driven)
                values.lo = fmin(values.lo, value), values.hi = fmax(values.hi, value);
            int is_likely = kind == ENVS_DAMPING || kind == ENVS_FRICTIONLOSS || value > 0 ||
                            (kind == ENVS_ARMATURE && is_driven);
            if (is_single && is_likely && envs__is_real_joint(model, joint))
                envs__add_effect(fit, kind, value > 0 ? ENVS_SCALE : ENVS_ADD,
                                 envs__label(model, mjOBJ_JOINT, joint).name, joint);
        }
        if (!is_single && (values.hi == 0 || values.lo < values.hi))
            envs__add_effect(fit, kind, ENVS_ADD, NULL, -1);
        if (!is_single && values.hi > 0)
            envs__add_effect(fit, kind, ENVS_SCALE, NULL, -1);
    }

    // An encoder's offset matters where it is read.
    for (int joint = 0; is_single && joint < model->njnt; joint++) {
        int is_read = 0;
        for (int i = 0; i < task->channel_count; i++)
            is_read |= envs__encoder_of(model, task->channels[i].reading) == joint;
        if (is_read && envs__is_hinge_or_slide(model, joint) && !envs__roams(model, joint))
            envs__add_effect(fit, ENVS_ENCODER_OFFSET, ENVS_ADD,
                             envs__label(model, mjOBJ_JOINT, joint).name, joint);
    }
}

// Adds the effects on actuators, wherever they can have them.
static void envs__add_actuator_effects(envs_fit *fit, const envs_task *task, int is_single)
{
    static const struct {
        envs_kind kind;
        envs_mode mode;
        int may_be_single;
    } effects[] = {{ENVS_GAIN, ENVS_SCALE, 1}, {ENVS_ACTION_DELAY, ENVS_ADD, 1},
                   {ENVS_LAG, ENVS_ADD, 1},    {ENVS_TOP_SPEED, ENVS_ADD, 0},
                   {ENVS_KP, ENVS_SCALE, 0},   {ENVS_KD, ENVS_SCALE, 0}};
    const mjModel *model = task->nominal;
    int count = envs__actuator_count(model), has_gains = 1;
    for (int i = 0; i < count; i++)
        has_gains &= envs__plugin_of(model, i) < 0 && model->actuator_gaintype[i] != mjGAIN_USER &&
                     model->actuator_biastype[i] != mjBIAS_USER;
    for (int e = 0; e < ENVS__COUNT(effects); e++) {
        // Top speeds do not add up, so a task's own is left alone.
        envs_param param = {NULL, effects[e].kind, NULL, 0, 0, effects[e].mode};
        if ((param.kind == ENVS_GAIN && !has_gains) ||
            (param.kind == ENVS_TOP_SPEED && envs__uses(task, param.kind)))
            continue;
        int able = 0;
        for (int i = 0; i < count; i++) {
            if (envs__object_fault(task, &param, mjOBJ_ACTUATOR, i) ||
                !envs__slots_of(model, i).controls)
                continue;
            able++;
            if (is_single && effects[e].may_be_single && count > 1)
                envs__add_effect(fit, param.kind, param.mode,
                                 envs__label(model, mjOBJ_ACTUATOR, i).name, i);
        }

        // A log cannot tell late controls from late readings, so it goes by which the task has.
        if (param.kind == ENVS_ACTION_DELAY && envs__uses(task, ENVS_DELAY) &&
            !envs__uses(task, ENVS_ACTION_DELAY))
            param.kind = ENVS_DELAY;
        if (!is_single && able > 0)
            envs__add_effect(fit, param.kind, param.mode, NULL, -1);
    }
}

// Adds each moving body's mass, unless it is tiny; and for a large one, its inertia and its centre.
static void envs__add_body_effects(envs_fit *fit, const envs_task *task)
{
    const mjModel *model = task->nominal;
    double total = 0;
    for (int body = 1; body < model->nbody; body++)
        total += model->body_weldid[body] ? model->body_mass[body] : 0;
    for (int body = 1; body < model->nbody; body++) {
        envs_label name = envs__label(model, mjOBJ_BODY, body);
        double share = model->body_weldid[body] ? model->body_mass[body] / total : 0;
        if (share > 0.01)
            envs__add_effect(fit, ENVS_MASS, ENVS_SCALE, name.name, body);
        if (share <= 0.08)
            continue;
        envs__add_effect(fit, ENVS_INERTIA, ENVS_SCALE, name.name, body);
        int is_stuck = model->body_simple[body] && ENVS__SINCE(3, 0, 0) && !ENVS__SINCE(3, 11, 0);
        for (int axis = 0; axis < 3 && !is_stuck; axis++)
            envs__add_effect(fit, ENVS_COM, ENVS_ADD, envs__numbered(name, "[", axis, "]").name,
                             body);
    }
}

// Adds the delays of sensors against each other: of the encoders' angles, of their speeds, and of
// each other sensor, such as an IMU.
static void envs__add_sensor_effects(envs_fit *fit, const envs_task *task)
{
    const mjModel *model = task->nominal;
    for (int i = 0; i < task->channel_count; i++) {
        envs_reading reading = task->channels[i].reading;
        int is_encoder = (reading.source == ENVS_POSITION || reading.source == ENVS_SPEED) &&
                         envs__is_hinge_or_slide(model, reading.id) &&
                         envs__is_driven(model, mjOBJ_JOINT, reading.id);
        envs_label name =
            !is_encoder
                ? envs__reading_label(task, reading)
                : envs__plain_label(reading.source == ENVS_SPEED ? "speeds" : "angles", NULL, 0);
        int is_new = reading.source < ENVS_TOUCHING && reading.source != ENVS_CONTROL &&
                     reading.source != ENVS_FORCE && !name.name[envs__plain_length(name.name, 1)];
        for (const envs__unknown *x = fit->unknowns + fit->first_varied;
             x < fit->unknowns + fit->count; x++)
            is_new &= x->param.kind != ENVS_DELAY || strcmp(x->target, name.name) != 0;
        if (is_new)
            envs__add_effect(fit, ENVS_DELAY, ENVS_ADD, name.name, -1);
    }
}

// Lists the task's parameters, and then every effect that its model can have.
static void envs__list_unknowns(envs_fit *fit, const envs_config *config, const envs_task *task)
{
    for (; fit->count < config->param_count; fit->count++) {
        envs__unknown *x = &fit->unknowns[fit->count];
        x->param = config->params[fit->count];
        snprintf(x->name, sizeof x->name, "%s", x->param.name);
        snprintf(x->target, sizeof x->target, "%s", x->param.target ? x->param.target : "");
        x->param.name = x->name;
        x->param.target = x->param.target ? x->target : NULL;
    }
    fit->first_varied = fit->count; // until the effects are listed, where those begin
    if (!fit->options.effects)
        return;

    // Those of the whole robot.
    const mjModel *model = task->nominal;
    int has_contacts = model->npair > 0;
    for (int geom = 0; geom < model->ngeom; geom++)
        has_contacts |= model->geom_contype[geom] != 0;
    envs__add_joint_effects(fit, task, 0);
    envs__add_actuator_effects(fit, task, 0);
    envs__add_effect(fit, ENVS_SLOPE, ENVS_ADD, NULL, -1);
    if (has_contacts)
        envs__add_effect(fit, ENVS_FRICTION, ENVS_SCALE, NULL, -1);

    // Those of one part.
    envs__add_sensor_effects(fit, task);
    envs__add_body_effects(fit, task);
    envs__add_actuator_effects(fit, task, 1);
    envs__add_joint_effects(fit, task, 1);
}

// Finds the root mean square force and speed of each degree of freedom, at the logged states.
// The forces are the actuators', or gravity's and the motion's.
static void envs__survey_logs(envs_fit *fit, double *forces, double *speeds)
{
    const mjModel *model = fit->task->nominal;
    envs__lane *lane = fit->lanes;
    const mjData *data = lane->instance->data;
    double count = 0, *next = fit->window_start;
    mju_zero(forces, fit->dofs);
    mju_zero(speeds, fit->dofs);
    for (const envs__track *t = fit->tracks; t < fit->tracks + fit->track_count; t++) {
        mju_zero(fit->state, fit->state_size);
        mju_copy(fit->state, envs__home(fit->task), (int)model->nq);
        for (int row = 0; row + 1 < t->rows; row += 1 + t->rows / 100) {
            // Speeds that are not logged come from the next row's positions.
            const double *readings = t->readings + (size_t)row * fit->column_count;
            envs__take_logged_state(fit, lane, readings, fit->state);
            mju_copy(next, fit->state, fit->state_size);
            envs__take_logged_state(fit, lane, readings + fit->column_count, next);
            mj_differentiatePos(model, fit->state + model->nq,
                                (t->time[row + 1] - t->time[row]) * model->opt.timestep, fit->state,
                                next);
            for (int i = 0; i < fit->dofs; i++)
                fit->state[model->nq + i] = envs__clamp(fit->state[model->nq + i], -20, 20);
            envs__take_logged_state(fit, lane, readings, fit->state);

            // One physics step from there shows the forces.
            envs__replay replay = {fit, lane, t, t->time[row], 1, 0, 0, NULL, lane->readings};
            mju_copy(next, fit->state, fit->state_size);
            mju_copy(next + fit->state_size - model->nu,
                     t->controls + (size_t)fmin(t->time[row], t->steps - 1) * model->nu,
                     (int)model->nu);
            if (!envs__run_replay(&replay, next))
                continue;
            count++;
            for (int i = 0; i < fit->dofs; i++) {
                forces[i] += fmax(pow(data->qfrc_actuator[i], 2), pow(data->qfrc_bias[i], 2));
                fit->drive_force[i] += pow(data->qfrc_actuator[i], 2);
                speeds[i] += pow(fit->state[model->nq + i], 2);
            }
        }
    }

    // Each degree of freedom's usual force gives it the same energy as the others.
    double energy = 1e-6;
    for (int i = 0; i < fit->dofs; i++)
        energy += forces[i] / fmax(count, 1) / model->dof_M0[i] / fit->dofs;
    for (int i = 0; i < fit->dofs; i++) {
        fit->usual_force[i] = sqrt(energy * model->dof_M0[i]);
        fit->drive_force[i] = sqrt(fit->drive_force[i] / fmax(count, 1));
        fit->force_noise[i] = (fit->drive_force[i] > 0 ? 0.03 : 0.01) * fit->usual_force[i];
        forces[i] = fmax(sqrt(forces[i] / fmax(count, 1)), 0.1 * fit->usual_force[i]);
        speeds[i] = fmax(sqrt(speeds[i] / fmax(count, 1)), 0.1);
    }
}

// The prior sd of an effect on joints: enough to change their forces by about a tenth. For several
// joints it is the geometric mean of theirs.
static double envs__joint_effect_sd(const envs_fit *fit, const envs__unknown *x,
                                    const double *forces, const double *speeds)
{
    const mjModel *model = fit->task->nominal;
    envs_kind kind = x->param.kind;
    double logs = 0, count = 0;
    for (int joint = 0; joint < model->njnt; joint++) {
        int dof = model->jnt_dofadr[joint];
        if (x->object >= 0 ? joint != x->object : !envs__is_driven(model, mjOBJ_JOINT, joint))
            continue;
        double sd = kind == ENVS_DAMPING ? 0.1 * forces[dof] / speeds[dof]
                    : kind == ENVS_ARMATURE
                        ? 0.2 / fmax(model->dof_invweight0[dof], 1 / model->dof_M0[dof])
                    : kind == ENVS_STIFFNESS ? 0.2 * forces[dof]
                    : kind == ENVS_TOP_SPEED ? 0.15 / speeds[dof]
                                             : 0.1 * forces[dof];
        double own = x->param.mode == ENVS_SCALE ? envs__joint_value(fit->task, kind, joint) : 0;
        if (x->param.mode == ENVS_ADD || own > 0)
            logs += log(own > 0 ? fmax(0.5, sd / own) : sd), count++;
    }
    return count > 0 ? exp(logs / count) : 0.01;
}

// The prior sd of an encoder's offset, in radians or metres.
static double envs__offset_sd(const mjModel *model, int joint)
{
    return model->jnt_type[joint] == mjJNT_HINGE ? 0.05 : 0.005;
}

// The prior sd of any effect: how far off a careful model may well be.
static double envs__effect_sd(const envs_fit *fit, const envs__unknown *x, const double *forces,
                              const double *speeds)
{
    const mjModel *model = fit->task->nominal;
    int body = x->object;
    switch (x->param.kind) {
    case ENVS_MASS:
    case ENVS_GAIN:
    case ENVS_KP: return 0.2;
    case ENVS_INERTIA:
    case ENVS_FRICTION:
    case ENVS_KD: return 0.3;
    case ENVS_DELAY:
    case ENVS_ACTION_DELAY:
    case ENVS_LAG: return 0.015;
    case ENVS_SLOPE:
        return envs__is_afloat(model, (int)model->nbody - 1) || envs__is_afloat(model, 1) ? 4 : 0.5;
    case ENVS_ENCODER_OFFSET: return envs__offset_sd(model, x->object);
    case ENVS_COM: // a part of the body's size, or of the way to its joint
        return 0.1 * fmax(sqrt(mju_sum(model->body_inertia + 3 * body, 3) / model->body_mass[body]),
                          mju_norm3(model->body_ipos + 3 * body));
    default: return envs__joint_effect_sd(fit, x, forces, speeds);
    }
}

// Whether one of the task's parameters does just what an effect does. A delay of all the readings
// does what one of all the controls does.
static int envs__is_redundant(const envs_task *task, int change)
{
    const envs__change *effect = &task->changes[change];
    for (const envs__change *c = task->changes; c < task->changes + task->config.param_count; c++) {
        int is_same = c->param.kind == effect->param.kind &&
                      memcmp(c->covers, effect->covers, (size_t)envs__most_items(task)) == 0;
        int is_alike = c->param.kind == ENVS_DELAY && effect->param.kind == ENVS_ACTION_DELAY &&
                       !c->is_named && !effect->is_named;
        if (is_same || is_alike)
            return 1;
    }
    return 0;
}

// Gives a parameter, or a draw of the varied physics, the mean and sd of its range. A real robot
// may be outside a parameter's range, by half of that or down to half of its least value.
static void envs__set_range_prior(envs__unknown *x)
{
    double lo = x->param.lo, hi = x->param.hi,
           room = x->role == ENVS__PARAMETER ? (hi - lo) / 2 : 0;
    envs_kind kind = x->param.kind;
    int may_be_negative = envs__is_signed(kind);
    double least = may_be_negative ? lo - room : lo < 0 ? lo : fmax(lo - room, lo / 2);
    double most = fmin(hi + room, kind == ENVS_RESTITUTION ? ENVS_MAX_RESTITUTION
                                  : kind == ENVS_SLOPE     ? 90
                                                           : ENVS_UNBOUNDED);
    x->centre = (lo + hi) / 2;
    x->scale = (hi - lo) / sqrt(12.0);
    x->least = hi > lo ? (fmax(least, kind == ENVS_SLOPE ? -90 : least) - x->centre) / x->scale : 0;
    x->most = hi > lo ? (most - x->centre) / x->scale : 0;
    x->is_free = 1;

    // The random forces and the learned noise stand for these.
    x->is_idle = hi == lo || kind == ENVS_NOISE || kind == ENVS_ACTION_NOISE || kind == ENVS_PUSH;
}

// The seconds by which a shared delay may be shortened: the least that the task's settings give to
// any of its items.
static double envs__settled_delay(const envs_task *task, const envs__unknown *x)
{
    envs__physics settings = {NULL, 0, {0}};
    envs__extreme_physics(task, 0, &settings);
    settings.count = mjMIN(settings.count, task->first_effect);
    mju_zero(settings.values, task->config.param_count);
    double least = ENVS_UNBOUNDED;
    for (int item = 0; item < envs__most_items(task); item++)
        if (task->changes[x->change].covers[item])
            least = fmin(least, envs__changed(&settings, x->param.kind, item, 0));
    return least;
}

// Gives an effect its prior and its limits. Nothing may become negative, and no mass or gain zero.
static void envs__set_effect_prior(envs_fit *fit, envs__unknown *x, const double *forces,
                                   const double *speeds)
{
    envs_kind kind = x->param.kind;
    int may_be_negative = envs__is_signed(kind);
    int may_vanish =
        x->param.mode == ENVS_ADD || (kind >= ENVS_DAMPING && kind <= ENVS_FRICTIONLOSS);
    x->scale = envs__effect_sd(fit, x, forces, speeds);
    x->most = 20;
    x->least = may_be_negative ? -x->most : ((may_vanish ? 0 : 0.05) - x->centre) / x->scale;
    if (x->role == ENVS__SHARED && (kind == ENVS_DELAY || kind == ENVS_ACTION_DELAY))
        x->least -= 0.99 * envs__settled_delay(fit->task, x) / x->scale;
    x->is_idle |= envs__is_redundant(fit->task, x->change);
    x->is_free = x->role == ENVS__SHARED && !x->is_idle;
}

// The u at which an unknown has a physical value, found by bisection.
static double envs__unknown_at(const envs_fit *fit, const envs__unknown *x, double value)
{
    double lo = x->least, hi = x->most;
    int rises = envs__physical(fit, x, hi) > envs__physical(fit, x, lo);
    for (int i = 0; i < 50; i++)
        *((envs__physical(fit, x, (lo + hi) / 2) < value) == rises ? &lo : &hi) = (lo + hi) / 2;
    return lo;
}

// Makes an earlier fit's worlds the prior of the unknowns that they have. Their covariance is
// doubled, so that new logs can move a fit that was too sure of itself.
static envs_status envs__inherit_worlds(envs_fit *fit, const envs_config *config, envs_error *error)
{
    const envs_worlds *worlds = &config->worlds;
    int columns = worlds->width, width = 0, size = fit->count + 1;
    int *listed = ENVS__OWN(int, columns);
    double *u = ENVS__OWN(double, (size_t)columns * worlds->count),
           *covariance = ENVS__OWN(double, columns *columns);
    if (fit->has_no_memory)
        return ENVS__NO_MEMORY(error);

    // Find each column's unknown, and its values about the first world's.
    for (int i = 0; i < columns; i++) {
        const envs_param *param = &worlds->params[i];
        const envs__unknown *x = fit->unknowns + mjMIN(i, config->param_count);
        while (i >= config->param_count && x < fit->unknowns + fit->first_varied &&
               (x->is_inherited || x->param.kind != param->kind || x->param.mode != param->mode ||
                strcmp(x->target, param->target ? param->target : "") != 0))
            x++;
        if (x == fit->unknowns + fit->first_varied)
            return ENVS__REFUSE_FIELD(error, "worlds", "have an effect that this fit does not try");

        // An effect that the best world lacks only widened the rest, and must still earn its place.
        if (i >= config->param_count && worlds->values[i] == envs__physical(fit, x, 0))
            continue;
        int k = (int)(x - fit->unknowns);
        fit->u[k] = envs__unknown_at(fit, x, worlds->values[i]);
        for (int w = 0; w < worlds->count; w++)
            u[(size_t)width * worlds->count + w] =
                envs__unknown_at(fit, x, worlds->values[(size_t)w * columns + i]) - fit->u[k];
        fit->unknowns[k].is_free = 1;
        fit->unknowns[k].is_inherited = worlds->count > 2 * columns;
        listed[width++] = k;
    }

    // Too few worlds to show a covariance only tell where to start.
    if (worlds->count <= 2 * columns)
        return ENVS_OK;
    mju_mulMatMatT(covariance, u, u, width, worlds->count, width);
    mju_scl(covariance, covariance, 2.0 / worlds->count, width * width);
    for (int i = 0; i < width; i++)
        covariance[i * width + i] = fmin(1.01 * covariance[i * width + i], 1e4) + 1e-8;
    for (int i = 0; i < width; i++)
        envs__sweep(covariance, width, i);
    for (int i = 0; i < width; i++) {
        double *row = fit->earlier + listed[i] * size;
        for (int j = 0; j < width; j++) {
            row[listed[j]] = -covariance[i * width + j];
            row[fit->count] += row[listed[j]] * fit->u[listed[j]];
        }
        fit->earlier[fit->count * size + listed[i]] = row[fit->count];
    }
    return ENVS_OK;
}

/* ==== [fitting] Making a fit, stage by stage ================================================= */

ENVS_API envs_fit_config envs_fit_default_config(void)
{
    envs_fit_config config = {128, 300, 1, 1, 1, NULL, NULL};
    return config;
}

// Makes the fit's own task: the config's, with every effect that may be tried, and with no reward,
// ending or history to pay for. Which effects those are is found on the task without them.
static envs_status envs__make_fit_task(envs_fit *fit, const envs_config *given, envs_error *error)
{
    envs_config *config = ENVS__OWN(envs_config, 1);
    fit->unknowns = ENVS__OWN(envs__unknown, ENVS_MAX_PARAMS + 2 * ENVS_MAX_EFFECTS +
                                                 (given->varied_count ? ENVS_MAX_DRAWS : 0));
    envs_param *params = ENVS__OWN(envs_param, ENVS_MAX_PARAMS + ENVS_MAX_EFFECTS);
    double *values = ENVS__OWN(double, ENVS_MAX_PARAMS + ENVS_MAX_EFFECTS);
    if (fit->has_no_memory)
        return ENVS__NO_MEMORY(error);
    *config = *given;
    config->worlds.count = config->term_count = config->bound_count = config->measure_count = 0;
    config->forfeits = config->history = config->callbacks.obs_count = 0;
    config->callbacks.observe = NULL;
    config->callbacks.reward = NULL;
    envs_task *plain;
    envs_status status = envs_create(config, &plain, error);
    if (status)
        return status;
    envs__list_unknowns(fit, config, plain);
    envs_destroy(plain);

    // One world holds them all, at values that change nothing.
    for (int i = 0; i < fit->count; i++) {
        envs__unknown *x = &fit->unknowns[i];
        params[i] = x->param;
        x->centre = x->param.mode == ENVS_SCALE;
        values[i] = i < config->param_count           ? x->param.hi
                    : x->param.kind == ENVS_TOP_SPEED ? ENVS_UNBOUNDED
                                                      : x->centre;
        x->change = i < config->param_count ? i : i + config->setting_count;
    }
    envs_worlds worlds = {1, fit->count, params, values};
    config->worlds = worlds;
    if ((status = envs_create(config, &fit->task, error)) != ENVS_OK)
        return status;

    // The fit applies delays itself. The varied physics are the last of the unknowns.
    fit->task->sensed_rows = fit->task->sent_rows = 1;
    fit->first_varied = fit->count;
    for (int i = fit->task->first_varied; i < fit->task->change_count; i++) {
        envs__unknown *x = &fit->unknowns[fit->count++];
        x->role = ENVS__VARIED;
        x->param = fit->task->changes[i].param;
        x->change = i;
    }
    return ENVS_OK;
}

// Whether a joint is a hinge or a slide that no servo holds at a reading of its own.
static int envs__hangs_free(const envs_task *task, int joint)
{
    const mjModel *model = task->nominal;
    int is_free = envs__is_real_joint(model, joint);
    for (int i = 0; i < model->nu; i++)
        is_free &= envs__set_point_of(task, i).slope == 0 ||
                   envs__lever_arm(model, envs__actuator_of(model, i), joint) == 0;
    return is_free;
}

// Whether each log starts with all such joints' encoders at exactly zero. No robot comes to
// rest just there, so they were zeroed where it happened to be.
static int envs__were_zeroed(const envs_fit *fit, const envs_log *logs)
{
    const envs_task *task = fit->task;
    int zeroed = 0;
    for (int i = 0, c = 0; i < task->channel_count; i++) {
        int joint = envs__encoder_of(task->nominal, task->channels[i].reading);
        for (int l = 0; l < fit->log_count && joint >= 0 && envs__hangs_free(task, joint); l++) {
            double angle = logs[l].readings[c];
            if (!envs__is_nan(angle) && fabs(angle) > 1e-3)
                return 0;
            zeroed |= !envs__is_nan(angle);
        }
        c += envs__is_measured(task->channels[i].reading.source);
    }
    return zeroed;
}

// The offset of an encoder that is zeroed for each run tells nothing of the next run. So it becomes
// one of the varied physics, which each log has its own value of.
static void envs__vary_offsets(envs_fit *fit)
{
    for (envs__unknown *x = fit->unknowns; x < fit->unknowns + fit->first_varied; x++) {
        if (x->role != ENVS__SINGLE || x->param.kind != ENVS_ENCODER_OFFSET ||
            !envs__hangs_free(fit->task, x->object) || envs__is_redundant(fit->task, x->change))
            continue;
        envs__unknown *varied = &fit->unknowns[fit->count++];
        *varied = *x;
        varied->role = ENVS__VARIED;
        varied->param.hi = 4 * envs__offset_sd(fit->task->nominal, x->object);
        varied->param.lo = -varied->param.hi;
        x->is_idle = 1;
    }
}

// Makes the logs' tracks, and room for their blocks.
static envs_status envs__take_logs(envs_fit *fit, const envs_log *logs, envs_error *error)
{
    double steps = 0;
    for (int i = 0; i < fit->log_count; i++) {
        fit->marks[i] = envs__mark_of(fit, &logs[i]);
        envs_status status =
            envs__cut_log(fit, &logs[i], i, &fit->tracks, &fit->track_count, &steps, error);
        if (status)
            return status;
    }

    // Some reading must be there.
    int m = fit->column_count, logged = 0, frames[ENVS_MAX_LOGS] = {0};
    for (const envs__track *t = fit->tracks; t < fit->tracks + fit->track_count; t++) {
        frames[t->log] += t->frames;
        for (size_t i = 0; i < (size_t)t->rows * m; i++)
            logged |= fit->columns[i % m].is_logged |= !envs__is_nan(t->readings[i]);
    }
    if (!logged)
        return ENVS__REFUSE_FIELD(error, "logs", "have none of the task's readings");

    // A block is a whole number of windows, of one log.
    fit->block_frames =
        ENVS__WINDOW * (1 + (int)(steps / fit->frame_steps) / (ENVS__WINDOW * ENVS__BLOCKS));
    for (int i = 0; i < fit->log_count; i++) {
        fit->first_block[i] = fit->block_count;
        fit->block_count += (frames[i] - 1) / fit->block_frames + 1;
    }
    fit->blocks = ENVS__OWN(envs__block, fit->block_count);
    for (int i = 0; i < fit->log_count; i++)
        for (int b = fit->first_block[i]; !fit->has_no_memory && b < fit->block_count; b++)
            fit->blocks[b].log = i;
    for (int b = 0; !fit->has_no_memory && b < fit->block_count; b++)
        fit->blocks[b].terms = ENVS__OWN(double, (fit->count + 1) * (fit->count + 1));
    return fit->has_no_memory ? ENVS__NO_MEMORY(error) : ENVS_OK;
}

// Allocates all that depends on the sizes of the task, and opens the lanes.
static void envs__allocate_fit(envs_fit *fit)
{
    int m = fit->column_count, n = 2 * fit->dofs, draws = n + fit->dofs, size = fit->count + 1;
    int controls = (int)fit->task->nominal->nu;
    const struct {
        double **array;
        int count;
    } arrays[] = {{&fit->u, size},
                  {&fit->varied, fit->log_count * size},
                  {&fit->earlier, size * size},
                  {&fit->state, fit->state_size},
                  {&fit->window_start, fit->state_size},
                  {&fit->root, n * n},
                  {&fit->force_noise, fit->dofs},
                  {&fit->usual_force, fit->dofs},
                  {&fit->drive_force, fit->dofs},
                  {&fit->sensor_noise, m},
                  {&fit->outcomes, (draws + 1) * (fit->state_size + m + 1)},
                  {&fit->state_slopes, size * fit->state_size},
                  {&fit->error_slopes, size * ENVS__WINDOW * m},
                  {&fit->table, size * size},
                  {&fit->table_scratch, size * size},
                  {&fit->scratch, 4 * (size + draws + m + controls)}};
    for (int i = 0; i < ENVS__COUNT(arrays); i++)
        *arrays[i].array = ENVS__OWN(double, arrays[i].count);
    fit->columns = ENVS__OWN(envs__column, m);
    for (envs__frame *frame = fit->frames; frame < fit->frames + ENVS__WINDOW; frame++) {
        frame->sample = ENVS__OWN(double, m);
        frame->when = ENVS__OWN(double, m);
        frame->root = ENVS__OWN(double, n *n);
        frame->seen = ENVS__OWN(double, m *draws);
        frame->moved = ENVS__OWN(double, n *draws);
        frame->error_root = ENVS__OWN(double, m *m);
        frame->error = ENVS__OWN(double, m);
        frame->gain = ENVS__OWN(double, n *m);
        frame->forces = ENVS__OWN(double, fit->dofs);
    }

    // More lanes than a frame has simulations would have nothing to do.
    int lanes = fit->options.parallel ? mjMIN(fit->options.threads, draws + 1) : 1;
    fit->lanes = ENVS__OWN(envs__lane, lanes);
    while (!fit->has_no_memory && fit->lane_count < lanes) {
        envs__lane *lane = &fit->lanes[fit->lane_count++];
        lane->late = ENVS__OWN(double, m);
        lane->waits = ENVS__OWN(double, controls);
        lane->state = ENVS__OWN(double, fit->state_size);
        lane->change = ENVS__OWN(double, n);
        lane->error = ENVS__OWN(double, m);
        lane->at = ENVS__OWN(double, m);
        lane->readings = ENVS__OWN(double, (size_t)(fit->frame_steps + 1) * m);
        lane->senses = ENVS__OWN(char, fit->frame_steps + 1);
        lane->instance = (envs__instance *)envs__open(fit->task);
        fit->has_no_memory |= !lane->instance;
    }
}

// Does all that comes before the first pass.
static envs_status envs__prepare_fit(envs_fit *fit, const envs_config *config, const envs_log *logs,
                                     envs_error *error)
{
    // A frame is one of the task's steps, but no shorter than two physics steps or longer than 100.
    envs_status status = envs__make_fit_task(fit, config, error);
    if (status)
        return status;
    const mjModel *model = fit->task->nominal;
    fit->frame_steps = mjMIN(mjMAX(config->frame_skip, 2), 100);
    fit->column_count = envs_reading_count(fit->task);
    fit->dofs = (int)model->nv;
    fit->state_size = (int)(model->nq + 2 * model->nv + model->na + model->nu);
    if (fit->dofs > ENVS_MAX_FIT_DOFS || fit->column_count > ENVS_MAX_FIT_READINGS)
        return ENVS__REFUSE(
            error, "a fit takes at most %d degrees of freedom and %d readings, not %d and %d",
            ENVS_MAX_FIT_DOFS, ENVS_MAX_FIT_READINGS, fit->dofs, fit->column_count);

    // Check the logs, which may add unknowns, and then make room for everything.
    for (int i = 0; i < fit->log_count; i++)
        if (envs__check_log(fit, &logs[i], i, error))
            return ENVS_ERROR_ARGUMENT;
    if (envs__were_zeroed(fit, logs))
        envs__vary_offsets(fit);
    envs__allocate_fit(fit);
    if (fit->has_no_memory)
        return ENVS__NO_MEMORY(error);
    envs__list_columns(fit);
    if ((status = envs__take_logs(fit, logs, error)) != ENVS_OK)
        return status;

    // The priors of the effects depend on the logs' forces and speeds, in the model as it is.
    for (int i = 0; i < fit->task->change_count; i++)
        fit->lanes->instance->physics.values[i] = envs__param_of(fit->task, i)->lo;
    for (int i = 1; i < fit->lane_count; i++)
        fit->lanes[i].instance->physics = fit->lanes->instance->physics;
    for (int k = 0; k < fit->count; k++)
        if (k < config->param_count || k >= fit->first_varied)
            envs__set_range_prior(&fit->unknowns[k]);
    double *forces = fit->scratch, *speeds = forces + fit->dofs;
    envs__set_lane(fit, fit->lanes, NULL, -1, 0);
    envs__survey_logs(fit, forces, speeds);
    envs__guess_noise(fit);
    for (int k = 0; k < fit->count; k++) {
        if (k >= config->param_count && k < fit->first_varied)
            envs__set_effect_prior(fit, &fit->unknowns[k], forces, speeds);
        fit->unknowns[k].step = 0.02;
        fit->earlier[k * (fit->count + 1) + k] = 1;
    }
    fit->dispersion = 1;
    fit->impact_noise = 3;
    return config->worlds.count > 0 ? envs__inherit_worlds(fit, config, error) : ENVS_OK;
}

ENVS_API envs_status envs_fit_create(const envs_config *config, const envs_log *logs, int log_count,
                                     const envs_fit_config *options, envs_fit **out,
                                     envs_error *error)
{
    if (out)
        *out = NULL;
    if (!config || !logs || !options || !out)
        return ENVS__REFUSE(error, "%s is NULL",
                            !config    ? "config"
                            : !logs    ? "logs"
                            : !options ? "options"
                                       : "out");
    if (log_count < 1 || log_count > ENVS_MAX_LOGS)
        return ENVS__REFUSE_FIELD(error, "logs", "must number from 1 to %d, not %d", ENVS_MAX_LOGS,
                                  log_count);
    if (options->worlds < 1 || options->worlds > 100000)
        return ENVS__REFUSE_FIELD(error, "worlds", "must be from 1 to 100000, not %d",
                                  options->worlds);
    if (!envs__is_finite(options->effort) || options->effort <= 0)
        return ENVS__REFUSE_FIELD(error, "effort", "must be finite and positive");
    if (options->threads < 1 || (options->threads > 1 && !options->parallel))
        return ENVS__REFUSE_FIELD(error, "threads", "must be 1, or more with a `parallel`");
    if (envs__check_config(config, error))
        return ENVS_ERROR_ARGUMENT;

    envs_fit *fit = ENVS__NEW(envs_fit, 1);
    if (!fit)
        return ENVS__NO_MEMORY(error);
    fit->options = *options;
    fit->log_count = log_count;
    fit->state_delay = -1;
    envs_status status = envs__prepare_fit(fit, config, logs, error);
    if (status == ENVS_OK)
        envs__run_fit(fit);
    if (status == ENVS_OK && fit->has_no_memory)
        status = ENVS__NO_MEMORY(error);
    if (status) {
        envs_fit_destroy(fit);
        return status;
    }
    fit->options.parallel = NULL; // the caller's, so judging does without
    *out = fit;
    return envs__succeed(error);
}

// Frees all that a fit has allocated since `kept` was the latest.
static void envs__free_since(envs_fit *fit, void **kept)
{
    while (fit->owned != kept) {
        void **link = fit->owned;
        fit->owned = (void **)*link;
        ENVS_FREE((void *)link);
    }
}

ENVS_API void envs_fit_destroy(envs_fit *fit)
{
    if (!fit)
        return;
    for (int i = 0; i < fit->lane_count; i++)
        envs__close(fit->lanes[i].instance);
    envs_destroy(fit->task);
    envs__free_since(fit, NULL);
    ENVS_FREE(fit);
}

ENVS_API envs_fit_result envs_fit_get(const envs_fit *fit)
{
    return fit->result;
}

/* ==== [judge] Predicting a log with no feedback ============================================== */

// The filter corrects itself at every frame, which hides a poor model. So to judge a fit, each
// window starts from the filter's state and then runs on the logged controls alone.

// Where the judging of one log has come to.
typedef struct {
    const envs__track *track;
    double *states;   // [frames][state_size]: the filter's, at the end of each frame
    double *readings; // of one window's replay
    double *rows[2];  // the predictions before and after, or NULL
    double squares[2], count;
    int grade; // of the columns that count
} envs__judging;

// How well a column stands for the robot's pose: 2 for a hinge's angle, 1 for a place or an
// attitude, and otherwise 0.
static int envs__column_grade(const envs_fit *fit, int c)
{
    const mjModel *model = fit->task->nominal;
    envs_reading reading = fit->task->channels[fit->columns[c].channel].reading;
    int is_pose =
        reading.source == ENVS_POSITION || reading.source == ENVS_ATTITUDE ||
        reading.source == ENVS_POS || reading.source == ENVS_GRAVITY ||
        (reading.source == ENVS_SENSOR && model->sensor_needstage[reading.id] == mjSTAGE_POS);
    return fit->columns[c].is_angle ? 2 : is_pose;
}

// Filters a track in the best world, and keeps each frame's state. Each window's start is first
// improved by a trial run, which also learns this log's noise.
static void envs__follow_track(envs_fit *fit, envs__track *track, double *states)
{
    if (envs__filter_window(fit, track, 0, mjMIN(track->frames, ENVS__WINDOW), 1))
        envs__learn_noise(fit, track);
    for (int frame = 0, starts = 1; frame < track->frames; frame++) {
        fit->frame_count = 0;
        if (starts)
            envs__start_filter(fit, track, frame * fit->frame_steps);
        int steps = starts ? 0 : fit->frame_steps;
        starts = !envs__filter_frame(fit, frame * fit->frame_steps - steps, steps);
        mju_copy(states + (size_t)frame * fit->state_size, fit->state, fit->state_size);
    }
}

// Predicts the rows after `first`, up to `last`, before the fit or after it. Adds the last row's
// errors to the sums if the window is whole.
static void envs__judge_window(envs_fit *fit, envs__judging *judging, int first, int last,
                               int is_after, int is_whole)
{
    // Go from the filter's last state to the row, and take what the row tells outright.
    const envs__track *track = judging->track;
    envs__lane *lane = fit->lanes;
    int m = fit->column_count;
    double start = track->time[first];
    int frame = mjMIN((int)((start + 0.5) / fit->frame_steps), track->frames - 1);
    envs__replay replay = {
        fit, lane, track, (double)frame * fit->frame_steps, 0, 0, 0, NULL, judging->readings};
    replay.steps = (int)(start + 0.5 - replay.from);
    mju_copy(lane->state, judging->states + (size_t)frame * fit->state_size, fit->state_size);
    envs__run_replay(&replay, lane->state);
    envs__take_logged_state(fit, lane, track->readings + (size_t)first * m, lane->state);

    // Simulate the window. A model that breaks down is taken to predict no motion.
    replay.from = start;
    replay.steps = (int)ceil(track->time[last] - start - 1e-3);
    if (!envs__run_replay(&replay, lane->state))
        replay.steps = 0;
    for (int row = first + (first > 0); row <= last; row++) {
        const double *logged = track->readings + (size_t)row * m;
        double *predicted = judging->rows[is_after]
                                ? judging->rows[is_after] + (size_t)(track->first_row + row) * m
                                : lane->error;
        for (int c = 0; c < m; c++)
            predicted[c] = envs__replayed_reading(
                &replay, c, fmax(0, track->time[row] - lane->late[c] - start));
        envs__match_form(fit, logged, predicted);
        for (int c = 0; c < m; c++) {
            if (row < last || !is_whole || envs__is_nan(logged[c]) ||
                envs__column_grade(fit, c) != judging->grade)
                continue;
            judging->squares[is_after] += pow(logged[c] - predicted[c], 2);
            judging->count += is_after;
        }
    }
}

// Judges one track, in windows of at least so many physics steps. Returns how many were whole.
static int envs__judge_track(envs_fit *fit, envs__judging *judging, envs__track *track,
                             double length)
{
    judging->track = track;
    judging->states = ENVS__OWN(double, (size_t)track->frames * fit->state_size);
    double longest = 0;
    for (int row = 1; row < track->rows; row++)
        longest = fmax(longest, track->time[row] - track->time[row - 1]);
    size_t steps = (size_t)(fmin(length, track->steps) + longest) + (size_t)fit->frame_steps + 3;
    judging->readings = ENVS__OWN(double, steps * fit->column_count);
    if (fit->has_no_memory)
        return 0;
    envs__hold_state_delay(fit, fit->u);
    envs__follow_track(fit, track, judging->states);

    // Until the first controls arrive, the robot is under ones that are not in the log.
    double wait = 0;
    for (int i = 0; i < fit->task->nominal->nu; i++)
        wait = fmax(wait, floor(fit->lanes->waits[i]));
    int begin = envs__row_at(track, wait - 1e-3) + 1;

    // Each window ends at the first row that is late enough, and the next begins there.
    int windows = 0;
    for (int is_after = 0; is_after < 2; is_after++) {
        envs__hold_state_delay(fit, is_after ? fit->u : NULL);
        envs__set_lane(fit, fit->lanes, is_after ? fit->u : NULL, -1, 0);
        for (int first = begin, last; first + 1 < track->rows; first = last) {
            last = mjMAX(envs__row_at(track, track->time[first] + length - 1e-3), first) + 1;
            int is_whole = last < track->rows;
            last -= !is_whole;
            envs__judge_window(fit, judging, first, last, is_after, is_whole);
            windows += is_whole && is_after;
        }
    }
    return windows;
}

ENVS_API envs_status envs_fit_judge(envs_fit *fit, const envs_log *log, double seconds,
                                    envs_judgement *out, double *before, double *after,
                                    envs_error *error)
{
    if (!fit || !log || !out)
        return ENVS__REFUSE(error, "%s is NULL", !fit ? "fit" : !log ? "log" : "out");
    if (!envs__is_finite(seconds) || seconds <= 0)
        return ENVS__REFUSE_FIELD(error, "seconds", "must be finite and positive");
    if (envs__check_log(fit, log, 0, error))
        return ENVS_ERROR_ARGUMENT;

    // A log that was fitted has its own varied physics. Any other's are at the middle of their ranges.
    int first = fit->first_varied;
    uint64_t mark = envs__mark_of(fit, log);
    mju_zero(fit->u + first, fit->count - first);
    for (int i = 0; i < fit->log_count; i++)
        if (fit->marks[i] == mark)
            mju_copy(fit->u + first, fit->varied + (size_t)i * fit->count + first,
                     fit->count - first);

    // Cut it into tracks, and find which columns count.
    void **kept = fit->owned;
    envs__track *tracks = NULL;
    int m = fit->column_count, count = 0;
    double steps = 0, *noise = ENVS__OWN(double, fit->dofs + m);
    envs_status status =
        noise ? envs__cut_log(fit, log, 0, &tracks, &count, &steps, error) : ENVS__NO_MEMORY(error);
    envs__judging judging = {NULL, NULL, NULL, {before, after}, {0, 0}, 0, 0};
    for (size_t i = 0; i < (size_t)log->rows * m; i++) {
        if (!envs__is_nan(log->readings[i]))
            judging.grade = mjMAX(judging.grade, envs__column_grade(fit, (int)(i % m)));
        for (int is_after = 0; is_after < 2; is_after++)
            if (judging.rows[is_after])
                judging.rows[is_after][i] = envs__empty();
    }

    // Each track starts from the fit's own noise, so that no judging depends on another.
    out->windows = 0;
    for (int t = 0; t < count && status == ENVS_OK; t++) {
        mju_copy(noise, fit->force_noise, fit->dofs);
        mju_copy(noise + fit->dofs, fit->sensor_noise, m);
        out->windows += envs__judge_track(fit, &judging, &tracks[t],
                                          seconds / fit->task->nominal->opt.timestep);
        mju_copy(fit->force_noise, noise, fit->dofs);
        mju_copy(fit->sensor_noise, noise + fit->dofs, m);
        status = fit->has_no_memory ? ENVS__NO_MEMORY(error) : ENVS_OK;
    }
    envs__free_since(fit, kept);
    fit->has_no_memory = 0;
    out->before = judging.count > 0 ? sqrt(judging.squares[0] / judging.count) : envs__empty();
    out->after = judging.count > 0 ? sqrt(judging.squares[1] / judging.count) : envs__empty();
    return status ? status : envs__succeed(error);
}

#endif /* ENVS_NO_MUJOCO */

/* ==== [auccess] Scoring a ranking of actions ================================================= */

// AUCCESS = sum_k w_k s_k / sum_k w_k, where s_k is 1 if the task is solved within k attempts, and
// w_k = ln(k + 1) - ln k (Semage et al., section III-A). A task stays solved, so both sums
// telescope, and leave 1 - ln(solved_at) / ln(attempts + 1).
ENVS_API double envs_auccess(int solved_at, int attempts)
{
    return solved_at < 1 || solved_at > attempts ? 0 : 1 - log(solved_at) / log(attempts + 1.0);
}

ENVS_API int envs_play(const simprior_bandit *bandit, int task, const int *actions, int count,
                       int attempts, const double *theta)
{
    for (int i = 0, made = 0; bandit && actions && i < count && made < attempts; i++) {
        // An invalid action costs no attempt.
        simprior_verdict verdict = bandit->attempt(bandit->user, task, actions[i], theta);
        made += verdict != SIMPRIOR_INVALID;
        if (verdict == SIMPRIOR_SOLVED)
            return made;
    }
    return 0;
}

/* ==== [scenes] What a game is made of ======================================================== */

// A task is a scene of balls and bars. An action adds red things to it, and then it is played out.

static const char *const envs__game_names[] = {"bowling", "basketball", NULL};

ENVS_API const char *envs_game_name(int index)
{
    return index >= 0 && index < ENVS__COUNT(envs__game_names) ? envs__game_names[index] : NULL;
}

#ifndef ENVS_NO_CHIPMUNK

#define ENVS__MAX_TASKS 100
#define ENVS__ACTION_DIM 3

// An attempt in progress. The balls are in the order of the scene's.
typedef struct {
    int frame;
    double x[ENVS_MAX_BALLS], y[ENVS_MAX_BALLS];
    int streak; // frames for which the goal has held
} envs__attempt_state;

// How an attempt stands. The later values are the more final.
typedef enum {
    ENVS__UNDECIDED,
    ENVS__HOPELESS, // it goes on, but cannot succeed
    ENVS__LOST,
    ENVS__WON
} envs__attempt_progress;

// A game: its sizes, and how to draw a task, place an action, judge a frame and vary a task.
typedef struct {
    int folds[3], actions; // how many
    int substeps;          // of a frame
    envs_scene (*layout)(uint64_t *random);
    int unsolvable[5], unsolvable_count; // layouts to leave out, counted as they come
    int (*place)(envs_scene *scene, const float *action); // returns 0 if the action is invalid
    envs__attempt_progress (*judge)(const envs_scene *scene, envs__attempt_state *now);
    void (*vary)(envs_scene *scene, uint64_t *random, float *scale, float *shift);
} envs__game_rules;

// A whole number below `count`, by Knuth's 64-bit congruence. The games are the same everywhere.
static int envs__random_below(uint64_t *state, int count)
{
    *state = *state * UINT64_C(6364136223846793005) + UINT64_C(1442695040888963407);
    return (int)((*state >> 32) * (uint64_t)count >> 32);
}

// A bar: all that lies within `radius` of the line between two points.
static envs_shape envs__bar(double x0, double y0, double x1, double y1, double radius,
                            envs_colour colour)
{
    envs_shape bar = {{x0, y0}, {x1, y1}, radius, colour};
    return bar;
}

// A ball is a bar of no length.
static envs_shape envs__ball(double x, double y, double radius, envs_colour colour)
{
    return envs__bar(x, y, x, y, radius, colour);
}

// A scene's shapes in turn: the balls, and then the bars.
#define ENVS__SHAPE(scene, i)                                                                      \
    ((i) < (scene)->ball_count ? &(scene)->balls[i] : &(scene)->bars[(i) - (scene)->ball_count])

// How far a point is outside a shape; negative inside it.
static double envs__distance(const envs_shape *shape, double x, double y)
{
    // Measure from the start of the shape's line.
    double dx = shape->to[0] - shape->from[0], dy = shape->to[1] - shape->from[1];
    x -= shape->from[0];
    y -= shape->from[1];

    // Find the nearest point of the line, as a share of the way along it.
    double length = dx * dx + dy * dy, along = x * dx + y * dy;
    along = along <= 0 ? 0 : along >= length ? 1 : along / length;
    x -= along * dx;
    y -= along * dy;
    return sqrt(x * x + y * y) - shape->radius;
}

// Whether a ball is wholly within the scene's walls.
static int envs__is_inside_scene(const envs_shape *ball)
{
    double least = fmin(ball->from[0], ball->from[1]), most = fmax(ball->from[0], ball->from[1]);
    return least >= ball->radius && most <= ENVS_SCENE - ball->radius;
}

// Adds a ball. By PHYRE's rule it must be wholly inside the scene, and overlap nothing.
static int envs__add_ball(envs_scene *scene, envs_shape ball)
{
    int valid = envs__is_inside_scene(&ball);
    for (int i = 0; i < scene->ball_count + scene->bar_count; i++)
        valid &= envs__distance(ENVS__SHAPE(scene, i), ball.from[0], ball.from[1]) >= ball.radius;
    scene->balls[scene->ball_count++] = ball;
    return valid;
}

// Moves a whole task along an axis by up to `most` each way, and returns how far.
static double envs__nudge(envs_scene *scene, int axis, double most, uint64_t *random)
{
    // The sum of two draws makes small moves the likelier.
    double by =
        most * (envs__random_below(random, 1001) + envs__random_below(random, 1001) - 1000) / 1000;
    for (int i = 0; i < scene->ball_count + scene->bar_count; i++) {
        ENVS__SHAPE(scene, i)->from[axis] += by;
        ENVS__SHAPE(scene, i)->to[axis] += by;
    }
    return by;
}

/* ==== [bowling] Make the green and blue balls touch for 3 seconds ============================ */

// This is PHYRE's template 00000. The action drops a red ball (Semage et al., section III-A).

#define ENVS__TOUCHING_FRAMES (3 * ENVS_FRAME_RATE)

// The template: two balls at rest in mid-air, well apart, with their bottoms level.
static envs_scene envs__bowling_layout(uint64_t *random)
{
    // Draw until a layout meets the template's conditions.
    for (;;) {
        envs_scene scene;
        memset(&scene, 0, sizeof scene);
        int largest = 0, inside = 1;

        // Draw one of 5 heights; and for green and then blue, one of 3 sizes and of 19 places.
        double bottom = (20 + 15 * envs__random_below(random, 5)) * ENVS_SCENE / 100.0;
        for (int i = 0; i < 2; i++) {
            int size = envs__random_below(random, 3);
            double x = (1 + envs__random_below(random, 19)) * ENVS_SCENE / 20.0,
                   radius = 7.5 + 4 * size;
            inside &=
                envs__add_ball(&scene, envs__ball(x, bottom + radius, radius, (envs_colour)i));
            largest = size > largest ? size : largest;
        }

        // Green must be on the left, and larger balls further apart.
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

// How an attempt stands after a frame.
static envs__attempt_progress envs__judge_bowling(const envs_scene *scene, envs__attempt_state *now)
{
    // Count the frames for which green and blue have touched without a break.
    const envs_shape *ball = scene->balls;
    double dx = now->x[0] - now->x[1], dy = now->y[0] - now->y[1];
    double reach = ball[0].radius + ball[1].radius + 0.1;
    now->streak = dx * dx + dy * dy < reach * reach ? now->streak + 1 : 0;
    if (now->streak == ENVS__TOUCHING_FRAMES)
        return ENVS__WON;

    // It is hopeless if the red ball starts clear of both, so that all only move up and down; or if
    // too few frames are left.
    int apart = 1;
    for (int i = 0; i < 2; i++)
        apart &= fabs(ball[2].from[0] - ball[i].from[0]) > ball[2].radius + ball[i].radius;
    int too_late = now->streak + ENVS_MAX_FRAMES - now->frame < ENVS__TOUCHING_FRAMES;
    return apart || too_late ? ENVS__HOPELESS : ENVS__UNDECIDED;
}

// Draws a variant of a task, and says how an action must change with it.
static void envs__vary_bowling(envs_scene *scene, uint64_t *random, float *scale, float *shift)
{
    // Mirror it half of the time, with green still on the left. That is exact.
    if (envs__random_below(random, 2)) {
        const envs_scene own = *scene;
        for (int i = 0; i < 2; i++) {
            const envs_shape *twin = &own.balls[1 - i];
            scene->balls[i] =
                envs__ball(ENVS_SCENE - twin->from[0], twin->from[1], twin->radius, (envs_colour)i);
        }
        scale[0] = -1;
        shift[0] = 257.0f / 255;
    }

    // Move it a little. That is not exact, since the walls and the floor stay.
    for (int axis = 0; axis < 2; axis++)
        shift[axis] += (float)(envs__nudge(scene, axis, 28, random) / 255);
}

/* ==== [basketball] Bounce a ball off a plank into the basket ================================= */

#define ENVS__PLANK_RIGHT 112.0 // the plank's centre stays left of this line,
#define ENVS__PLANK_TOP 104.0   // and below this one
#define ENVS__PLANK_HALF 8.0    // its ends are this far from its centre, along each axis
#define ENVS__BASKETBALL 5.0    // the ball's radius
#define ENVS__BASKET_WIDTH 16.0
#define ENVS__BASKET_DEPTH 16.0

// Draws a task, which is the place of the basket.
static envs_scene envs__basketball_layout(uint64_t *random)
{
    envs_scene scene;
    memset(&scene, 0, sizeof scene);

    // A lower basket is further away, so that all need a lively ball.
    int drop = 35 + envs__random_below(random, 31);
    double rim = ENVS__PLANK_TOP - drop, base = rim - ENVS__BASKET_DEPTH;
    double left = ENVS__PLANK_RIGHT + 24 + 0.625 * drop + envs__random_below(random, 9);
    double right = left + ENVS__BASKET_WIDTH;

    // It is a floor and two sides.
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

    // The plank slopes down towards the basket at 45 degrees, and the ball is dropped over it.
    scene->bars[scene->bar_count++] =
        envs__bar(x - half, y + half, x + half, y - half, 2, ENVS_RED);
    return envs__add_ball(
        scene, envs__ball(x, ENVS_SCENE * (double)action[2], ENVS__BASKETBALL, ENVS_RED));
}

// How an attempt stands after a frame.
static envs__attempt_progress envs__judge_basketball(const envs_scene *scene,
                                                     envs__attempt_state *now)
{
    // The ball must drop wholly into the basket. It is out of play once it is lower than that.
    const envs_shape *base = &scene->bars[0], *plank = &scene->bars[3];
    double x = now->x[0], y = now->y[0], rim = scene->bars[1].to[1];
    if (y < base->from[1])
        return ENVS__LOST;
    if (x > base->from[0] && x < base->to[0] && y < rim - ENVS__BASKETBALL)
        return ENVS__WON;

    // A ball that starts under the plank just falls, and one that meets it too low is out first.
    int misses =
        scene->balls[0].from[1] < plank->to[1] || plank->from[1] + ENVS__BASKETBALL < base->from[1];
    return misses ? ENVS__HOPELESS : ENVS__UNDECIDED;
}

// Draws a variant of a task, and says how an action must change with it.
static void envs__vary_basketball(envs_scene *scene, uint64_t *random, float *scale, float *shift)
{
    // Move the basket. With the plank and the ball moved alike, only a shot off a wall changes.
    double margin = 2 * ENVS__PLANK_HALF;
    double across = envs__nudge(scene, 0, 12, random), up = envs__nudge(scene, 1, 12, random);

    // Put those moves in the action's units.
    shift[0] = (float)(across / (ENVS__PLANK_RIGHT - margin));
    shift[1] = (float)(up / (ENVS__PLANK_TOP - margin));
    shift[2] = (float)(up / ENVS_SCENE);
    (void)scale;
}

/* ==== [games] Each game's rules as data, and its tasks ======================================= */

// Bowling, and then Basketball. The five layouts that Bowling leaves out are those that no action
// solves in the damped world, at PHYRE's physics.
// clang-format off
static const envs__game_rules envs__games[] = {
    {{60, 20, 20}, 5000, 1, envs__bowling_layout, {36, 40, 43, 73, 75}, 5,
     envs__place_bowling, envs__judge_bowling, envs__vary_bowling},
    {{15, 5, 5}, 40000, 2, envs__basketball_layout, {0}, 0,
     envs__place_basketball, envs__judge_basketball, envs__vary_basketball},
};
// clang-format on

// Whether two shapes start at the same point, to within half a pixel.
static int envs__same_place(const envs_shape *a, const envs_shape *b)
{
    return fabs(a->from[0] - b->from[0]) + fabs(a->from[1] - b->from[1]) < 0.5;
}

// Draws a game's tasks. The seed is fixed, so they are the same in every run.
static void envs__draw_tasks(const envs__game_rules *rules, envs_scene *tasks, int count)
{
    uint64_t random = 0;
    for (int layout = 0, kept = 0; kept < count; layout++) {
        const envs_scene *next = &tasks[kept];
        int wanted = 1;
        tasks[kept] = rules->layout(&random);

        // Leave out a layout that no action solves.
        for (int i = 0; i < rules->unsolvable_count; i++)
            wanted &= layout != rules->unsolvable[i];

        // Leave out a repeat. Two balls, or a basket's floor, are enough to tell layouts apart.
        for (const envs_scene *old = tasks; old < next; old++)
            wanted &= !envs__same_place(&old->balls[0], &next->balls[0]) ||
                      !envs__same_place(&old->balls[1], &next->balls[1]) ||
                      !envs__same_place(&old->bars[0], &next->bars[0]);
        kept += wanted;
    }
}

/* ==== [attempts] Playing a scene on Chipmunk2D =============================================== */

#include <chipmunk/chipmunk.h>

#define ENVS__GRAVITY 58.8 // PHYRE's 9.8 m/s^2, at 6 pixels to the metre
#define ENVS__WALL 64.0    // half a wall's thickness: Chipmunk sees only where a step ends

// A scene as Chipmunk holds it. Each attempt builds its own, so that no contact is remembered.
typedef struct {
    cpSpace *space;
    cpBody *bodies[ENVS_MAX_BALLS];
    cpShape *shapes[ENVS_MAX_BALLS + ENVS_MAX_BARS + 4];
    int shape_count;
} envs__chipmunk_scene;

// Adds a shape with theta's friction and restitution. In a contact Chipmunk multiplies the two
// shapes' frictions, and their elasticities, so each gets the square root.
static void envs__add_shape(envs__chipmunk_scene *built, cpShape *shape, const double *theta)
{
    cpShapeSetFriction(shape, sqrt(theta[0]));
    cpShapeSetElasticity(shape, sqrt(theta[1]));
    built->shapes[built->shape_count++] = cpSpaceAddShape(built->space, shape);
}

// Adds a bar that never moves.
static void envs__add_bar(envs__chipmunk_scene *built, envs_shape bar, const double *theta)
{
    cpVect from = cpv(bar.from[0], bar.from[1]), to = cpv(bar.to[0], bar.to[1]);
    cpBody *ground = cpSpaceGetStaticBody(built->space);
    envs__add_shape(built, cpSegmentShapeNew(ground, from, to, bar.radius), theta);
}

// Builds a scene in Chipmunk, with theta's friction and restitution.
static void envs__build_space(envs__chipmunk_scene *built, const envs_scene *scene,
                              const double *theta, double damping)
{
    memset(built, 0, sizeof *built);
    built->space = cpSpaceNew();
    cpSpaceSetGravity(built->space, cpv(0, -ENVS__GRAVITY));
    cpSpaceSetDamping(built->space, damping);

    // Put four walls around it, and add its bars.
    double sides[2] = {-ENVS__WALL, ENVS_SCENE + ENVS__WALL};
    for (int i = 0; i < 2; i++) {
        double at = sides[i];
        envs__add_bar(built, envs__bar(sides[0], at, sides[1], at, ENVS__WALL, ENVS_BLACK), theta);
        envs__add_bar(built, envs__bar(at, sides[0], at, sides[1], ENVS__WALL, ENVS_BLACK), theta);
    }
    for (int i = 0; i < scene->bar_count; i++)
        envs__add_bar(built, scene->bars[i], theta);

    // The balls are discs of one density: m = r^2, and the moment of inertia is m r^2 / 2.
    for (int i = 0; i < scene->ball_count; i++) {
        const envs_shape *ball = &scene->balls[i];
        double mass = ball->radius * ball->radius;
        cpBody *body = built->bodies[i] =
            cpSpaceAddBody(built->space, cpBodyNew(mass, mass * mass / 2));
        cpBodySetPosition(body, cpv(ball->from[0], ball->from[1]));
        envs__add_shape(built, cpCircleShapeNew(body, ball->radius, cpvzero), theta);
    }
}

// Frees it. A space does not own its shapes or its bodies.
static void envs__free_space(envs__chipmunk_scene *built, int balls)
{
    cpSpaceFree(built->space);
    for (int i = 0; i < built->shape_count; i++)
        cpShapeFree(built->shapes[i]);
    for (int i = 0; i < balls; i++)
        cpBodyFree(built->bodies[i]);
}

// Plays until the attempt is decided. Without a film, that includes when it becomes hopeless.
static simprior_verdict envs__play_out(const envs__game_rules *rules, const envs_scene *scene,
                                       const double *theta, double damping, int frames,
                                       envs_film *film)
{
    // Judge the scene as it starts, since many attempts are hopeless without any physics.
    envs__attempt_state now;
    memset(&now, 0, sizeof now);
    for (int i = 0; i < scene->ball_count; i++) {
        now.x[i] = scene->balls[i].from[0];
        now.y[i] = scene->balls[i].from[1];
    }
    envs__attempt_progress last = film ? ENVS__HOPELESS : ENVS__UNDECIDED,
                           progress = rules->judge(scene, &now);
    if (progress > last && !film)
        return SIMPRIOR_FAILED;

    // Simulate one frame after another.
    envs__chipmunk_scene built;
    envs__build_space(&built, scene, theta, damping);
    while (progress <= last && now.frame < frames) {
        for (int step = 0; step < rules->substeps; step++)
            cpSpaceStep(built.space, 1.0 / (ENVS_FRAME_RATE * rules->substeps));

        // Note where the balls are, for the judge and for any film.
        for (int i = 0; i < scene->ball_count; i++) {
            cpVect centre = cpBodyGetPosition(built.bodies[i]);
            now.x[i] = centre.x;
            now.y[i] = centre.y;
            if (film) {
                film->path[now.frame][i][0] = (float)centre.x;
                film->path[now.frame][i][1] = (float)centre.y;
            }
        }
        now.frame++;
        progress = rules->judge(scene, &now);
    }
    envs__free_space(&built, scene->ball_count);
    if (film)
        film->frames = now.frame;

    // Only a win counts; running out of frames is a failure.
    return progress == ENVS__WON ? SIMPRIOR_SOLVED : SIMPRIOR_FAILED;
}

/* ==== [pictures] Rasterising a scene ========================================================= */

// Paints one shape. A pixel holds about how much of it each colour covers, so a small picture still
// shows where things are to a fraction of a pixel. The first row is the top one.
static void envs__paint(const envs_shape *shape, int size, float *picture)
{
    // The samples lie about half of one of the scene's pixels apart.
    int samples = (2 * ENVS_SCENE + size - 1) / size, fine = size * samples;
    double step = (double)ENVS_SCENE / fine;
    float share = 1.0f / (float)(samples * samples);

    // Find the box of samples around the shape.
    int first[2], last[2];
    for (int axis = 0; axis < 2; axis++) {
        double low = fmin(shape->from[axis], shape->to[axis]) - shape->radius;
        double high = fmax(shape->from[axis], shape->to[axis]) + shape->radius;
        first[axis] = (int)fmax(low / step, 0);
        last[axis] = (int)fmin(high / step, fine - 1);
    }

    // Each sample that is inside the shape adds its share to its pixel, in the shape's colour.
    for (int j = first[1]; j <= last[1]; j++)
        for (int i = first[0]; i <= last[0]; i++) {
            if (envs__distance(shape, (i + 0.5) * step, (j + 0.5) * step) >= 0)
                continue;
            int pixel = (size - 1 - j / samples) * size + i / samples;
            float *cover = &picture[pixel * ENVS_RED + shape->colour];
            *cover = *cover + share < 1 ? *cover + share : 1;
        }
}

// Draws a scene as picture[size][size][3]: green, blue and black.
static void envs__rasterise(const envs_scene *scene, int size, float *picture)
{
    memset(picture, 0, sizeof *picture * size * size * ENVS_RED);
    for (int i = 0; i < scene->ball_count + scene->bar_count; i++)
        envs__paint(ENVS__SHAPE(scene, i), size, picture);
}

/* ==== [bandits] A game's folds, as bandits =================================================== */

// The training, validation or test tasks. A bandit's `user` points to one.
typedef struct {
    const envs_game *game;
    const envs_scene *tasks;
    int count;
} envs__game_fold;

// A game with its tasks drawn. Its actions, [actions][3] floats, follow it in memory.
struct envs_game {
    const envs__game_rules *rules;
    int picture_size;
    double damping;
    envs__game_fold folds[3];
    envs_scene tasks[ENVS__MAX_TASKS];
};

// One of the game's actions, as three numbers from 0 to 1.
static const float *envs__action_at(const envs_game *game, int action)
{
    return (const float *)(game + 1) + action * ENVS__ACTION_DIM;
}

ENVS_API envs_game_config envs_game_default_config(const char *name)
{
    envs_game_config config = {name, 32, 1};
    return config;
}

// As in PHYRE, the actions are uniform among those that would be valid in an empty scene.
static void envs__draw_actions(const envs__game_rules *rules, float *actions)
{
    uint64_t random = 1;
    for (float *next = actions; next < actions + rules->actions * ENVS__ACTION_DIM;) {
        // Draw three numbers, and move on to the next action only if they are valid.
        envs_scene empty;
        memset(&empty, 0, sizeof empty);
        for (int i = 0; i < ENVS__ACTION_DIM; i++)
            next[i] = (float)envs__random_below(&random, 1 << 16) / (1 << 16);
        next += rules->place(&empty, next) ? ENVS__ACTION_DIM : 0;
    }
}

ENVS_API envs_status envs_game_create(const envs_game_config *config, envs_game **out,
                                      envs_error *error)
{
    // Check the config.
    if (out)
        *out = NULL;
    if (!config || !out)
        return ENVS__REFUSE(error, "%s is NULL", config ? "out" : "config");
    int index = ENVS__FIND_NAME(config->name, envs__game_names, "game", error);
    if (index < 0)
        return ENVS_ERROR_ARGUMENT;
    if (config->picture_size < 1 || config->picture_size > ENVS_MAX_PICTURE)
        return ENVS__REFUSE_FIELD(error, "picture_size", "must be from 1 to %d", ENVS_MAX_PICTURE);
    if (!envs__is_finite(config->damping) || config->damping <= 0 || config->damping > 1)
        return ENVS__REFUSE_FIELD(error, "damping", "must be above 0, and at most 1");

    // Allocate the game and its actions as one block.
    const envs__game_rules *rules = &envs__games[index];
    size_t size = sizeof(envs_game) + sizeof(float) * ENVS__ACTION_DIM * rules->actions;
    envs_game *game = (envs_game *)envs__allocate_zeroed(1, size);
    if (!game)
        return ENVS__NO_MEMORY(error);
    game->rules = rules;
    game->picture_size = config->picture_size;
    game->damping = config->damping;

    // Share the tasks out among the three folds. Then draw them, and the actions.
    int count = 0;
    for (int f = 0; f < 3; count += rules->folds[f++]) {
        envs__game_fold fold = {game, game->tasks + count, rules->folds[f]};
        game->folds[f] = fold;
    }
    envs__draw_tasks(rules, game->tasks, count);
    envs__draw_actions(rules, (float *)(game + 1));

    // Chipmunk's first space sets a global flag. Let that happen before there are threads.
    cpSpaceFree(cpSpaceNew());
    *out = game;
    return envs__succeed(error);
}

ENVS_API void envs_game_destroy(envs_game *game)
{
    envs__release(game);
}

// A task's scene with an action's things in it. Returns 0 if there is no such scene.
static int envs__scene_with_action(const envs__game_fold *fold, int task, int action,
                                   envs_scene *scene)
{
    const envs__game_rules *rules = fold->game->rules;
    if (task < 0 || task >= fold->count || action < 0 || action >= rules->actions)
        return 0;
    *scene = fold->tasks[task];
    return rules->place(scene, envs__action_at(fold->game, action));
}

// Plays one action at one task, with a film or without.
static simprior_verdict envs__try_action(const envs__game_fold *fold, int task, int action,
                                         const double *theta, int frames, envs_film *film)
{
    // Chipmunk aborts on a negative friction or elasticity, so theta is checked first.
    envs_scene own, *scene = film ? &film->scene : &own;
    for (int i = 0; i < 2; i++)
        if (!fold || !theta || !envs__is_finite(theta[i]) || theta[i] < 0 || theta[i] > 1)
            return SIMPRIOR_INVALID;

    // Add the action's things to the task's scene, and play that out.
    if (!envs__scene_with_action(fold, task, action, scene))
        return SIMPRIOR_INVALID;
    return envs__play_out(fold->game->rules, scene, theta, fold->game->damping, frames, film);
}

// This and the next three are the calls of a simprior_bandit, which says what each does.
static void envs__picture_task(const void *user, int task, float *picture)
{
    const envs__game_fold *fold = (const envs__game_fold *)user;
    envs__rasterise(&fold->tasks[task], fold->game->picture_size, picture);
}

static void envs__picture_variant(const void *user, int task, uint64_t seed, float *picture,
                                  float *scale, float *shift)
{
    const envs__game_fold *fold = (const envs__game_fold *)user;
    envs_scene scene = fold->tasks[task];
    fold->game->rules->vary(&scene, &seed, scale, shift);
    envs__rasterise(&scene, fold->game->picture_size, picture);
}

static int envs__allows(const void *user, int task, int action)
{
    envs_scene scene;
    return envs__scene_with_action((const envs__game_fold *)user, task, action, &scene);
}

static simprior_verdict envs__attempt(const void *user, int task, int action, const double *theta)
{
    return envs__try_action((const envs__game_fold *)user, task, action, theta, ENVS_MAX_FRAMES,
                            NULL);
}

ENVS_API simprior_bandit envs_bandit(const envs_game *game, envs_fold fold)
{
    // The sizes, and the list of actions.
    simprior_bandit bandit;
    bandit.tasks = game->folds[fold].count;
    bandit.actions = game->rules->actions;
    bandit.action_dim = ENVS__ACTION_DIM;
    bandit.theta_dim = 2;
    bandit.size = game->picture_size;
    bandit.channels = ENVS_RED;
    bandit.action_set = envs__action_at(game, 0);

    // The calls, each of which is handed the fold.
    bandit.user = &game->folds[fold];
    bandit.draw = envs__picture_task;
    bandit.allows = envs__allows;
    bandit.attempt = envs__attempt;
    bandit.vary = envs__picture_variant;
    return bandit;
}

ENVS_API simprior_verdict envs_record(const simprior_bandit *bandit, int task, int action,
                                      const double *theta, int frames, envs_film *film)
{
    if (!bandit || !film)
        return SIMPRIOR_INVALID;

    // The film stays empty if the attempt is invalid.
    film->frames = film->scene.ball_count = film->scene.bar_count = 0;
    return envs__try_action((const envs__game_fold *)bandit->user, task, action, theta,
                            frames < ENVS_MAX_FRAMES ? frames : ENVS_MAX_FRAMES, film);
}

#endif /* ENVS_NO_CHIPMUNK */
#endif /* ENVS_IMPLEMENTATION */
