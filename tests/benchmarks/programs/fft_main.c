/* The job that ST times in its notes on memories: one FFT, its magnitudes and their maximum. */

#include <stdlib.h>

#include "arm_const_structs.h"
#include "arm_math.h"
#include "bench.h"

enum { POINTS = 1024 };

static float32_t signal[2 * POINTS], magnitudes[POINTS], peak;
static uint32_t peak_bin;

__attribute__((noipa)) void find_peak(void)
{
    arm_cfft_f32(&arm_cfft_sR_f32_len1024, signal, 0, 1);
    arm_cmplx_mag_f32(signal, magnitudes, POINTS);
    arm_max_f32(magnitudes, POINTS, &peak, &peak_bin);
}

int main(int argc, char **argv)
{
    require(argc == 2, "usage: PERIOD");
    int period = atoi(argv[1]);
    for (int i = 0; i < POINTS; i++)
        signal[2 * i] = (float32_t)(i % period - period / 2);

    find_peak();

    checksum_add(&peak, sizeof peak);
    checksum_add(&peak_bin, sizeof peak_bin);
    return checksum_print();
}
