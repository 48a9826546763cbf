/* Preloaded into llama.cpp, it makes the grammar engine slower. Each constrained token spins for the milliseconds that
   the file $LAB_SETTINGS gives, as in {"added_mask_ms": 2}. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

static double now_ms(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * 1e3 + now.tv_nsec / 1e6;
}

static double added_ms(void) {
    double ms = 0;
    FILE *settings = fopen(getenv("LAB_SETTINGS"), "r");
    if (settings) {
        if (fscanf(settings, "{\"added_mask_ms\": %lf", &ms) != 1) ms = 0;
        fclose(settings);
    }
    return ms;
}

void llama_sampler_accept(void *sampler, int token) {
    static void (*accept)(void *, int);
    static const char *(*name)(void *);
    if (!accept) {
        accept = dlsym(RTLD_NEXT, "llama_sampler_accept");
        name = dlsym(RTLD_NEXT, "llama_sampler_name");
    }
    if (sampler && strstr(name(sampler), "grammar")) {
        for (double until = now_ms() + added_ms(); now_ms() < until;) {}
    }
    accept(sampler, token);
}
