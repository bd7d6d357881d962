/* gpbo: the robot's side of a search. Each call is a new process, and the study file holds all
 * that lasts between them. */
#include "gpbo/commands.h"

static const cli_command commands[] = {
    {"new", command_new, "Start a study. It never overwrites a file.",
     "  gpbo new arm.study --prior arm.csv\n"
     "  gpbo new pid.study --param kp=0:10 --param kd=0:1 --minimize\n"
     "  gpbo new amp.study --param gain=1e-4:10:log --param taps=1:8:int"},
    {"ask", command_ask, "Print the setting to try next, as JSON.",
     "Asking again gives the same trial, until you tell how it went. With several systems,\n"
     "give each a trial from --count, or let each ask with --another; then tell with --trial."},
    {"tell", command_tell, "Record how a trial went.",
     "It closes the pending trial. With none pending, --at must give every parameter.\n\n"
     "  gpbo tell arm.study 912.5\n"
     "  gpbo tell arm.study -3.2 --sd 0.5 --at friction=0.41\n"
     "  gpbo tell arm.study --crashed\n"
     "  gpbo tell arm.study 880 --trial 7\n"
     "  gpbo tell arm.study --from earlier.csv"},
    {"undo", command_undo, "Take back the last trial told, and print it.",
     "If that trial was asked for, it is pending again, so the next tell corrects it.\n"
     "The trials of one file are taken back together."},
    {"prior", command_prior, "Give the study another table. Every trial is kept.",
     "  gpbo prior arm.study fitted.csv"},
    {"goal", command_goal, "Change or confirm which way is better. Every trial is kept.",
     "  gpbo goal arm.study lowest     the values told are costs, as under --minimize\n"
     "  gpbo goal arm.study highest    they are scores"},
    {"best", command_best, "Print the recommended setting, as JSON.",
     "  params          the setting to use\n"
     "  predicted, sd   its value by the model, and how unsure that is\n"
     "  observed        the trial with the best value, which may have been lucky\n"
     "  expected_gain   what one more trial should add; stop when that is not worth one\n"
     "                  (this and sd are null while there are too few values to tell)\n"
     "  trend           by how much values change with each trial, if they clearly do\n"
     "  similar_worlds  the table's worlds most like the real system, with probabilities\n"
     "  world_physics   the physics of those worlds, if the table gave them\n"
     "  fell_back       true if no world fits, so that the search goes by the trials alone"},
    {"show", command_show, "Print the trials, and the findings in words.", NULL},
    {"report", command_report, "Write a page with the history and slices of the model.", NULL},
    {0},
};

int main(int argc, char **argv)
{
    return cli_main("gpbo",
                    "Finds the best setting of a real system in few trials. Start a study, then\n"
                    "repeat: ask, run the system, tell.",
                    commands, argc, argv);
}
