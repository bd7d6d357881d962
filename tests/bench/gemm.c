/* upn_gemm on the products of a PPO update, on one thread: GFLOP/s by kernel.
 *
 *     gemm [LIBRARY.so ..]     also times the cblas_sgemm of each library, and gives the ratio */
#include <dlfcn.h>
#include <math.h>
#include <string.h>

#include "timing.h"
#include "upn.h"

enum {
    REPEATS = 9,
    MOST_PEERS = 4,
    ROW_MAJOR = 101,
    PLAIN = 111,
    TRANSPOSED = 112
};

typedef void sgemm(int order, int a_form, int b_form, int m, int n, int k, float alpha,
                   const float *a, int lda, const float *b, int ldb, float beta, float *c, int ldc);

/* A kernel of ours, or a peer. */
typedef struct {
    const char *name;
    upn_kernel kernel;
    sgemm *peer;
} rival;

static void multiply(const rival *who, const upn_product *p, int a_transposed, int b_transposed)
{
    if (who->peer)
        who->peer(ROW_MAJOR, a_transposed ? TRANSPOSED : PLAIN, b_transposed ? TRANSPOSED : PLAIN,
                  p->m, p->n, p->k, 1, p->a.data, a_transposed ? p->m : p->k, p->b.data,
                  b_transposed ? p->k : p->n, p->d ? 1 : 0, p->c, p->n);
    else
        upn_gemm(who->kernel, p);
}

/* Times one of a layer's three products. Returns our best kernel's speed over the best peer's. */
static double compare(const rival *rivals, int count, int pass, int rows, int in, int out)
{
    static float x[512 * 256] __attribute__((aligned(64))),
        w[256 * 256] __attribute__((aligned(64))), y[512 * 256] __attribute__((aligned(64))),
        c[512 * 256] __attribute__((aligned(64)));
    upn_rng rng = {1};
    for (int i = 0; i < 512 * 256; i++) {
        x[i] = upn_rng_normal(&rng), y[i] = upn_rng_normal(&rng), c[i] = 0;
        w[i / 2] = upn_rng_normal(&rng);
    }
    const char *names[] = {"forward", "d_weight", "d_input"};
    const upn_product products[] = {{rows, out, in, {x, in, 1}, {w, 1, in}, NULL, 0, c, out},
                                    {out, in, rows, {y, 1, out}, {x, in, 1}, c, in, c, in},
                                    {rows, in, out, {y, out, 1}, {w, in, 1}, NULL, 0, c, in}};
    const upn_product *p = &products[pass];

    // the rivals take turns, so that a change in the machine's speed touches all alike
    double flop = 2.0 * rows * in * out, speeds[UPN_KERNEL_COUNT + MOST_PEERS][REPEATS];
    int calls = (int)(1e8 / (flop + 5e4)) + 1;
    for (int repeat = 0; repeat < REPEATS; repeat++)
        for (int r = 0; r < count; r++) {
            multiply(&rivals[r], p, pass == 1, pass == 0);
            double start = read_clock(CLOCK_PROCESS_CPUTIME_ID);
            for (int call = 0; call < calls; call++)
                multiply(&rivals[r], p, pass == 1, pass == 0);
            speeds[r][repeat] = flop * calls / (read_clock(CLOCK_PROCESS_CPUTIME_ID) - start) / 1e9;
        }

    double ours = 0, theirs = 0;
    printf("%4d x %3d -> %-3d %-9s", rows, in, out, names[pass]);
    for (int r = 0; r < count; r++) {
        double speed = median(speeds[r], REPEATS);
        printf("%10.1f", speed);
        theirs = rivals[r].peer ? fmax(theirs, speed) : theirs;
        ours = rivals[r].peer ? ours : speed;
    }
    printf(theirs > 0 ? "%9.2fx\n" : "\n", ours / theirs);
    return ours / theirs;
}

/* A library must say that it runs on one thread, and which kernel it chose. */
static rival load_peer(const char *path)
{
    void *library = dlopen(path, RTLD_NOW | RTLD_LOCAL);
    rival peer = {strstr(path, "mkl") ? "MKL" : "OpenBLAS", UPN_KERNEL_PORTABLE, NULL};
    const char *(*openblas_config)(void);
    void (*mkl_version)(char *, int);
    if (!library || !(*(void **)&peer.peer = dlsym(library, "cblas_sgemm"))) {
        fprintf(stderr, "%s\n", dlerror());
        exit(1);
    }
    char text[256] = "";
    if ((*(void **)&openblas_config = dlsym(library, "openblas_get_config")))
        snprintf(text, sizeof text, "%s", openblas_config());
    if ((*(void **)&mkl_version = dlsym(library, "MKL_Get_Version_String")))
        mkl_version(text, sizeof text - 1);
    puts(text);
    return peer;
}

int main(int argc, char **argv)
{
    // Hopper's actor and critic: 128 rows go through together. Then a larger block and a wider net.
    static const int layers[][3] = {{128, 16, 64}, {128, 64, 64}, {128, 64, 3},
                                    {128, 64, 1},  {512, 64, 64}, {128, 256, 256}};
    rival rivals[UPN_KERNEL_COUNT + MOST_PEERS];
    int count = 0, shapes = 0;
    for (upn_kernel kernel = UPN_KERNEL_PORTABLE; kernel < UPN_KERNEL_COUNT; kernel++)
        if (upn_kernel_name(kernel))
            rivals[count++] = (rival){upn_kernel_name(kernel), kernel, NULL};
    for (int i = 1; i < argc && i <= MOST_PEERS; i++)
        rivals[count++] = load_peer(argv[i]);

    printf("%-26s", "SGEMM, GFLOP/s");
    for (int r = 0; r < count; r++)
        printf("%10s", rivals[r].name);
    puts(argc > 1 ? "     ratio" : "");

    double logs = 0, worst = 1e9;
    for (int l = 0; l < 6; l++)
        for (int pass = 0; pass < (l == 0 ? 2 : 3); pass++, shapes++) {
            double ratio = compare(rivals, count, pass, layers[l][0], layers[l][1], layers[l][2]);
            logs += log(ratio);
            worst = fmin(worst, ratio);
        }
    if (argc > 1)
        printf("Against the faster peer: geometric mean %.2fx (target 1.0), worst %.2fx (target "
               "0.8)\n",
               exp(logs / shapes), worst);
    return 0;
}
