/* python_imports: the user's own Python files that a script or function imports, as far as their
 * `import` and `from` lines show. They are looked for beside the script, in the working directory,
 * on PYTHONPATH, and in folders that a line with `sys.path` names. Installed packages are not. */
#pragma once

#include "model/spec.h"

/* By its suffix, or by the #! line of one that has none. */
bool python_imports_is_script(const char *path);
/* Appends the files that the script imports, and those that they import. */
void python_imports_find(const char *script, const struct spec *spec, struct strvec *files);
/* The same for the function of --python, with its own file. */
void python_imports_of_function(const struct spec *spec, struct strvec *files);
