/* Runs each kernel with a thread for each lane. `inputs` holds each one's table, and then its first output. */

#include <pthread.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>

typedef void Kernel(char *, const char *, const char *, uint64_t, uint32_t, uint16_t, uint8_t);
extern Kernel *const kernels[];

static _Alignas(64) char table[TABLE_BYTES], output[OUTPUT_BYTES];
static pthread_barrier_t barrier;
static Kernel *kernel;
static int group;
static _Thread_local int lane;

int host_lane(void) { return lane; }
int host_group(void) { return group; }
void host_barrier(void) { pthread_barrier_wait(&barrier); }

static void *run_lane(void *number) {
    uint64_t scalar;
    memcpy(&scalar, table, sizeof scalar);
    lane = (intptr_t)number;
    kernel(output, table, table, scalar, scalar, scalar, scalar);
    return NULL;
}

int main(void) {
    FILE *inputs = fopen("inputs", "rb");
    pthread_barrier_init(&barrier, NULL, GROUP_SIZE);
    for (int index = 0; (kernel = kernels[index]); index++) {
        if (!fread(table, sizeof table, 1, inputs) || !fread(output, sizeof output, 1, inputs)) return 1;
        for (group = 0; group < GROUPS; group++) {
            pthread_t threads[GROUP_SIZE];
            for (intptr_t number = 0; number < GROUP_SIZE; number++)
                if (pthread_create(&threads[number], NULL, run_lane, (void *)number)) return 1;
            for (int number = 0; number < GROUP_SIZE; number++) pthread_join(threads[number], NULL);
        }
        fwrite(output, sizeof output, 1, stdout);
    }
}
