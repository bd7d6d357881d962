#include "common/spread.h"

#include <math.h>

spread spread_of(const double *values, int count, size_t stride)
{
    spread s = {count, 0, 0};
    for (int i = 0; i < count; i++)
        s.mean += values[i * stride] / count;
    for (int i = 0; count > 1 && i < count; i++)
        s.sd += pow(values[i * stride] - s.mean, 2) / (count - 1);
    s.sd = sqrt(s.sd);
    return s;
}

// The chance that |t| < sqrt(dof) tan(angle). In the angle, t's density is cos^(dof - 1), and its
// integral follows by parts, two powers at a time.
static double student_within(double angle, int dof)
{
    double part = dof % 2 ? angle : sin(angle), whole = dof % 2 ? M_PI / 2 : 1;
    for (int power = 3 - dof % 2; power < dof; power += 2) {
        part = (pow(cos(angle), power - 1) * sin(angle) + (power - 1) * part) / power;
        whole *= (power - 1.0) / power;
    }
    return part / whole;
}

double spread_student(int dof)
{
    double low = 0, high = M_PI / 2;
    for (int i = 0; i < 50; i++) {
        double middle = (low + high) / 2;
        *(student_within(middle, dof) < 0.95 ? &low : &high) = middle;
    }
    return sqrt(dof) * tan(low);
}

double spread_interval(spread s)
{
    return s.count < 2 ? 0 : spread_student(s.count - 1) * s.sd / sqrt(s.count);
}
