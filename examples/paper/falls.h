/* The Minitaur that ships: a policy that is trained to stay up, and the worlds in which it does. */
#ifndef PAPER_FALLS_H
#define PAPER_FALLS_H

void command_falls(int argc, char **argv);

#endif
