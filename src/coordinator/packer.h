/* packer: decides how much of the queue to submit next, and cuts it into arrays of jobs. */
#pragma once

#include "coordinator/dispatch.h"

struct packer;

/* Borrows both. */
struct packer *packer_open(const struct coordinator *run, struct dispatch *dispatch);
void packer_close(struct packer *packer);

/* Returns whether all that can be submitted for now has been. */
bool packer_step(struct packer *packer);
double packer_submitted_s(const struct packer *packer); /* when it last did; -INFINITY: never */
