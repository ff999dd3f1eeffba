/* thread: helpers that take no signal, since signals are for the thread that started them. */
#pragma once

#include <pthread.h>
#include <stdbool.h>

/* On false, errno says why. */
bool thread_start(pthread_t *thread, void *(*body)(void *), void *context);
