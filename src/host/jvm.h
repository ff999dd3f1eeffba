/* jvm: the mark on the options that snug gives to JVMs, and the line with which they answer. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

/* The last of snug's own options in JAVA_TOOL_OPTIONS. The user's, if any, follow it. */
#define JVM_OPTIONS_END " -Dsnug.limits=true"

/* A JVM prints "Picked up JAVA_TOOL_OPTIONS: ..." as it starts, and cannot be told not to. Removes
 * each such line that names only snug's options, and returns the length that is left. */
size_t jvm_drop_notices(char *bytes, size_t length);

/* Whether a line of these scripts starts a JVM, and takes its standard error for more than a log.
 * The notice would then become part of a value or a result. */
bool jvm_errors_are_read(const char *scripts);
