/* Bayesian optimisation alone: find how to throw a ball furthest, from 20 noisy throws.

       cc -O2 -I. examples/bayes_opt.c -lm -o bayes_opt && ./bayes_opt */
#define GP_BO_IMPLEMENTATION
#include "gp_bo.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>

// The system that we may try but not look into. Backspin lifts the ball, and costs it speed.
static double throw_ball(double degrees, double spin, int throw_number)
{
    double angle = degrees * 3.14159265358979 / 180, speed = 25 - spin * spin / 300, dt = 0.001;
    double x = 0, y = 2, vx = speed * cos(angle), vy = speed * sin(angle);
    double wind = 0.2 * sin(2.4 * throw_number);
    while (y > 0) {
        double drag = 0.01 * hypot(vx - wind, vy), lift = 0.01 * spin;
        double ax = -drag * (vx - wind) - lift * vy, ay = -9.81 - drag * vy + lift * (vx - wind);
        x += dt * (vx += dt * ax);
        y += dt * (vy += dt * ay);
    }
    return x;
}

static void check(gpbo_status status, const gpbo_error *error)
{
    if (status != GPBO_OK) {
        fprintf(stderr, "%s\n", error->message);
        exit(1);
    }
}

int main(void)
{
    // Say what may vary, in your own units.
    double low[] = {5, 0}, high[] = {80, 50};
    gpbo_config config = gpbo_default_config(2, low, high);
    gpbo_search *search;
    gpbo_error error;
    check(gpbo_create(&config, &search, &error), &error);

    // The loop is yours: ask for a setting, try it, and tell how it went.
    for (int trial = 1; trial <= 20; trial++) {
        double setting[2];
        check(gpbo_ask(search, setting, &error), &error);
        double metres = throw_ball(setting[0], setting[1], trial);
        check(gpbo_tell(search, setting, metres, &error), &error);
        printf("%2d  %4.1f degrees, spin %4.1f: %5.2f m\n", trial, setting[0], setting[1], metres);
    }

    // The longest throw may have had the wind behind it, so let the model choose.
    gpbo_result best;
    check(gpbo_best(search, &best, &error), &error);
    printf("Best: %.1f degrees, spin %.1f, for %.2f +- %.2f m. Another throw would add %.2f m.\n",
           best.params[0], best.params[1], best.predicted, best.sd, best.expected_gain);
    gpbo_destroy(search);
    return 0;
}
