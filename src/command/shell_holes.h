/* shell_holes: collects what is found out about the holes of a command while it is read.
 *
 * Where nobody asks about the holes, `holes` is NULL and nothing is kept. A unit that is no hole is
 * passed over. */
#pragma once

#include "command/shell.h"

struct shell_holes;

struct shell_holes *shell_holes_new(size_t count);
/* For the same holes, in a script that a program hands to a shell. NULL if nested too deeply. */
struct shell_holes *shell_holes_new_within(const struct shell_holes *outer);
/* Frees `holes`, and returns what it has for each hole. The caller frees that. */
struct shell_hole *shell_holes_finish(struct shell_holes *holes);

/* `level` is the number of shells that read it before the one that sees this quoting. */
void shell_holes_set_quoting(struct shell_holes *holes, shell_unit unit, unsigned level,
                             enum shell_quoting quoting);
bool shell_holes_is_bare(const struct shell_holes *holes, shell_unit unit, unsigned level);
void shell_holes_set_program(struct shell_holes *holes, shell_unit unit);
void shell_holes_add_place(struct shell_holes *holes, shell_unit unit, struct code_place place);

/* A hole keeps its first refusal. `why` may be NULL, for none. */
void shell_holes_refuse(struct shell_holes *holes, shell_unit unit,
                        const struct shell_refusal *why);
void shell_holes_replace_refusal(struct shell_holes *holes, shell_unit unit,
                                 const struct shell_refusal *why);
