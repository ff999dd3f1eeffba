/* fs_info: what kind of file system a path is on. */
#pragma once

/* How late another host's writes may show in this directory: 0 on a local file system. */
double fs_lag_s(const char *dir);
