/* paper: the papers' experiments, run again. */
#include "paper/bandits.h"
#include "paper/falls.h"
#include "paper/locomotion.h"
#include "paper/logged.h"
#include "paper/mso.h"

static const cli_command commands[] = {
    {"locomotion", command_locomotion, "Paper 1's study of Hopper, Walker and Cheetah.",
     "It prints the tables in Markdown, and draws the figures on a page. Finished stages are kept\n"
     "in DIR and not run again, so after an interruption the same command carries on.\n\n"
     "  paper locomotion examples/paper/records --policies examples/trained -o locomotion.html"},
    {"bandits", command_bandits, "Paper 1's study of Bowling and Basketball.",
     "It prints and draws as `locomotion` does, and carries on in the same way.\n\n"
     "  paper bandits examples/paper/records --policies examples/trained -o bandits.html"},
    {"mso", command_mso, "Paper 2's study of the Minitaur: its replication, and a fair run.",
     "It prints and draws as `locomotion` does, and carries on in the same way. Each policy's\n"
     "files are in DIR/mso.\n\n"
     "  paper mso examples/paper/records -o mso.html"},
    {"falls", command_falls, "Train a Minitaur to stay up, and find the worlds in which it does.",
     "It prints its tables in Markdown, and carries on as `locomotion` does.\n\n"
     "  paper falls examples/paper/records --policies examples/trained"},
    {"logged", command_logged, "What logged trials give with `fit`, beside searches on scores.",
     "It prints its tables in Markdown, and carries on as `locomotion` does. It takes the cases "
     "in\n"
     "turn, so a run that is cut short has as many of each row.\n\n"
     "  paper logged examples/paper/records/logged"},
    {0},
};

int main(int argc, char **argv)
{
    return program_main("paper", "Runs the papers' experiments.", commands, argc, argv);
}
