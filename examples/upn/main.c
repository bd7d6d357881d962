/* upn: the simulator's side. It trains a universal policy, learns how its settings transfer
 * between worlds, and rehearses the search on a stand-in for the real world. */
#include "upn/commands.h"

// clang-format off
#define MODEL_HELP                                                                                 \
    "KIND is mass, com or push (of a body); friction or restitution (a geom); damping, armature,\n" \
    "stiffness, frictionloss or encoder_offset (a joint); gain, kp, kd, lag, torque_limit or\n"    \
    "top_speed (an actuator); or delay or noise (a reading or an actuator). Without :NAME it is\n" \
    "all of them, and * in a NAME matches several. After the =, `times` or `plus` makes a value\n" \
    "or a range relative to the model's: --vary 'mass:*=times 0.9:1.1'.\n"                         \
    "An EXPR is a vector, made of readings with + - * / ^, comparisons, [i], [from:to] and sum,\n" \
    "norm, abs, sqrt, exp, sin, cos, min, max, clip. A reading is a sensor, a joint, JOINT.speed,\n" \
    "BODY.pos, .vel, .spin, .gravity or .touching, angles, speeds, home, action, last_action,\n"   \
    "time, or a name from --command or --let. docs/tasks.md has them all.\n\n"
// clang-format on

static const cli_command commands[] = {
    {"run", command_run, "Train, build a prior, compare the searches and write a report.",
     "DIR gets policy.upn, prior.csv and report.html.\n\n"
     "  upn run --env hopper -o hopper"},
    {"check", command_check, "Show a task as understood, and test it before training.",
     "It exits 1 for a parameter that changes nothing, a range that diverges, a reward that never\n"
     "varies, or episodes that always end within two steps.\n\n" MODEL_HELP
     "  upn check --model arm.xml --param mass:payload=0:2 --penalty tip_error=1"},
    {"train", command_train, "Train one policy for a whole range of physics.",
     "Progress is kept in POLICY.checkpoint. After an interruption the same command carries on,\n"
     "and ends with the same bytes.\n\n" MODEL_HELP
     "  upn train --env hopper --latents 2 --steps 2e6 -o hopper.upn"},
    {"prior", command_prior, "Play many settings of a policy in many worlds, and save the returns.",
     "  upn prior hopper.upn -o hopper.csv"},
    {"search", command_search, "Find the policy's best setting on a stand-in real world.",
     "Given a table and no --method, it searches by `worlds` and also shows how the other two\n"
     "methods fare with the same trials and seed.\n\n"
     "  upn search hopper.upn --prior hopper.csv --trials 5"},
    {"fit", command_fit, "Fit the simulator to a real trial's log, and find the setting to use.",
     "FITTED.upn is the same policy in the fitted worlds: `prior`, `eval`, `play`, `train --from`\n"
     "and a second `fit` work in those. `upn eval POLICY --log FILE` shows what a log looks like.\n"
     "The flags of a task, from --task to --history, are for fitting with no policy.\n\n"
     "  upn fit robot.upn trial1.csv -o fitted.upn\n"
     "  upn fit task.yaml run1.csv --judge run2.csv run3.csv"},
    {"eval", command_eval, "Measure a policy's mean return, or its AUCCESS in a game.",
     "Each episode has new simulated physics. With any of --truth, --real and --at, all run in "
     "the\n"
     "stand-in real world. The policy is told the true physics, except where --at says "
     "otherwise.\n\n"
     "It also gives each reward term's share, why episodes end, and how rough the actions are.\n"
     "--command, --vary and the like change the policy's own task, name by name.\n\n"
     "  upn eval hopper.upn --real damped --at friction=0.4"},
    {"play", command_play, "Watch a policy: in a window, or as a video or a page.",
     "It shows the episodes that `eval` scores with the same flags. In the window, the mouse "
     "moves\n"
     "the camera and pushes the robot, and keys set the commands and what the policy is told.\n"
     "A window needs GLFW, a video needs EGL and ffmpeg, and a page needs nothing.\n\n"
     "  upn play hopper.upn --real damped -o hopper.mp4"},
    {"report", command_report, "Write the report for a policy, from the files that exist.",
     "It trains nothing. With the policy's table it rehearses the searches, as `run` does, and "
     "with\n"
     "its curve it plots the training.\n\n"
     "  upn report hopper.upn --prior hopper.csv -o hopper.html"},
    {"export", command_export, "Write a policy as C or ONNX, or its fitted model as MJCF.",
     "The header is C99, and needs only libm. Its first comment says how to call it. An ONNX file\n"
     "says so in its metadata.\n\n"
     "  upn export arm.upn -o policy.h\n"
     "  upn export arm.upn -o policy.onnx\n"
     "  upn export fitted.upn -o fitted.xml"},
    {"import", command_import, "Make a policy of a net that was trained elsewhere.",
     "The net is dense layers with tanh, ReLU, ELU or swish, after any normaliser. The task says\n"
     "what its inputs are: those of --observe, and then any parameters. What `upn export` wrote\n"
     "needs no task. docs/exchange.md has a recipe for each trainer.\n\n"
     "  upn import go1.onnx --task go1.yaml -o go1.upn"},
    {"info", command_info, "Describe a policy.", NULL},
    {0},
};

int main(int argc, char **argv)
{
    return program_main("upn",
                        "Trains a policy for a range of physics, and finds its best setting in\n"
                        "few trials. For a real system, take its prior table to `gpbo`.",
                        commands, argc, argv);
}
