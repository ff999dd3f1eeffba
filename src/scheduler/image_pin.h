/* image_pin: the one image that a campaign's jobs run, where the scheduler runs images. A name such
 * as tools:latest may stand for another image at any time, and for different ones on two nodes. So
 * a run looks it up once, and keeps the answer in DIR/.images/CAMPAIGN.pin. Jobs are submitted with
 * that answer, and tasks depend on that file. */
#pragma once

#include "base/error.h"
#include "model/spec.h"

struct image_pin {
    char *id;              /* a name by digest; NULL where there is none */
    bool is_from_registry; /* else it is what one node had under the name */
};

void image_pin_free(struct image_pin *pin);

/* Whether the scheduler runs the image, and its name can move. */
bool image_pin_is_needed(const struct spec *spec);
char *image_pin_path(const struct spec *spec); /* the caller frees it */
/* The campaign's pin, if it has one for this name. */
struct image_pin image_pin_read(const struct spec *spec);
bool image_pin_write(const struct spec *spec, const struct image_pin *pin, struct error *err);
