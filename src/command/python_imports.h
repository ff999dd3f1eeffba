/* python_imports: the user's own Python files that a script or function imports, as far as their
 * `import` and `from` lines show. They are looked for beside the script, in the working directory,
 * on PYTHONPATH, and in folders that a line with `sys.path` names. Installed packages are not. */
#pragma once

#include "model/spec.h"

/* Each appends the files that are imported, and those that they import. `dirs` are searched as if
 * they were on PYTHONPATH. A script, and the file of the --python function, are appended too. */
void python_imports_of_script(const char *script, const struct spec *spec,
                              const struct strvec *dirs, struct strvec *files);
void python_imports_of_code(const char *code, const struct spec *spec, const struct strvec *dirs,
                            struct strvec *files);
void python_imports_of_function(const struct spec *spec, const struct strvec *dirs,
                                struct strvec *files);
