/* snug _doctor INDEX: what the job of `snug doctor --submit` runs. It describes its node. */
#include <sys/utsname.h>
#include <unistd.h>

#include "allocation/trial_job.h"
#include "base/emit.h"
#include "cli/subcommand.h"
#include "os/cgroup.h"
#include "os/file.h"
#include "os/fs_info.h"

static int64_t cgroup_limit_bytes(void)
{
    AUTO(cgroup_chain_free) struct cgroup_chain chain = cgroup_find("memory");
    int64_t least = 0;
    for (size_t i = 0; i < chain.dirs.count; i++) {
        int64_t limit = cgroup_mem_limit_bytes(chain.dirs.items[i], chain.v2);
        least = limit > 0 && (!least || limit < least) ? limit : least;
    }
    return least;
}

static void emit_tmpdir(struct strbuf *out)
{
    const char *set = getenv("TMPDIR"), *path = set && *set ? set : "/tmp";
    struct fs_info info = {.type = "unknown", .free_bytes = -1};
    fs_info_read(path, &info);
    const char *problem = access(path, F_OK) != 0 ? "it does not exist"
                          : !info.writable        ? "it cannot be written"
                          : fs_probe(path)        ? "it is full"
                                                  : NULL;
    emit_string(out, "tmpdir", path);
    emit_string(out, "tmpdir_file_system", info.type);
    emit_bool(out, "tmpdir_in_memory", info.in_memory);
    emit_limit(out, "tmpdir_free_bytes", info.free_bytes);
    emit_string(out, "tmpdir_problem", problem);
}

static int run(const struct invocation *call, struct error *err)
{
    (void)call, (void)err;
    AUTO(strbuf_free) struct strbuf out = {0};
    struct utsname node = {0};
    struct enclosing_job job = scheduler_enclosing_job();
    uname(&node);
    emit_object(&out, NULL);
    emit_string(&out, "host", job.host ? job.host : node.nodename);
    emit_string(&out, "arch", node.machine);
    emit_limit(&out, "cpus", job.cpus);
    emit_int(&out, "nodes", job.nodes);
    emit_limit(&out, "cgroup_mem", cgroup_limit_bytes());
    emit_tmpdir(&out);
    emit_object_end(&out);
    printf("\n%s%s\n", TRIAL_REPORT_MARK, out.data);
    return EXIT_ALL_OK;
}

const struct subcommand command__doctor = {.name = "_doctor", .run = run};
