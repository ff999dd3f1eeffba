#include "store/record.h"

#include <math.h>

#include "base/emit.h"

/* These names are the format: never change or reuse one. */
static const char *const confidences[] = {[CONFIDENCE_CERTAIN] = "certain",
                                          [CONFIDENCE_LIKELY] = "likely",
                                          [CONFIDENCE_LOW] = "low",
                                          NULL};
static const char *const verbs[] = {[NEXT_NOTHING] = "nothing",
                                    [NEXT_RETRY] = "retry",
                                    [NEXT_WAIT] = "wait",
                                    [NEXT_PROPOSE] = "propose",
                                    NULL};
static const char *const stop_causes[] = {
    [STOPPED_FAILED] = "failed",        [STOPPED_FINISHED] = "finished",
    [STOPPED_HALTED] = "halted",        [STOPPED_CANCELLED] = "cancelled",
    [STOPPED_SIGNAL] = "signal",        [STOPPED_DETACHED] = "detached",
    [STOPPED_SUPERSEDED] = "succeeded", NULL};
static const char *const job_outcomes[] = {[JOB_NO_OUTCOME] = "nothing",
                                           [JOB_COMPLETED] = "completed",
                                           [JOB_FAILED] = "failed",
                                           [JOB_OOM] = "memory",
                                           [JOB_TIMEOUT] = "time",
                                           [JOB_CANCELLED] = "cancelled",
                                           [JOB_PREEMPTED] = "preempted",
                                           [JOB_NODE_FAILED] = "node_failed",
                                           [JOB_OUT_OF_STORAGE] = "storage",
                                           [JOB_NEVER_STARTED] = "never_started",
                                           NULL};

static const char *const roles[] = {[ROLE_NAMED] = "named",         [ROLE_INPUT] = "input",
                                    [ROLE_INPUT_DIR] = "input_dir", [ROLE_INDEX] = "index",
                                    [ROLE_STAGE] = "stage",         [ROLE_DECLARED] = "declared",
                                    [ROLE_GLOB] = "glob",           [ROLE_MODULE] = "module",
                                    [ROLE_CHECK] = "check",         NULL};
static const char *const changes[] = {
    [DURING_NOTHING] = "nothing",     [DURING_UNKNOWN] = "unknown", [DURING_TOUCHED] = "touched",
    [DURING_REWRITTEN] = "rewritten", [DURING_CHANGED] = "changed", [DURING_GROWN] = "grown",
    [DURING_ARRIVING] = "arriving",   [DURING_ADDED] = "added",     [DURING_CREATED] = "created",
    [DURING_REMOVED] = "removed",     [DURING_EDITED] = "edited",   NULL};

#define PART(name, defaults, ...)                                                                  \
    static const struct codec_field name##_fields[] = {__VA_ARGS__};                               \
    static const struct codec name##_codec = CODEC(struct name, name##_fields, defaults)
#define OF(name, ...) FIELD(struct name, __VA_ARGS__)

/* clang-format off */
PART(request, NULL,
    OF(request, "mem", mem_bytes, INT64),
    OF(request, "time", time_s, INT64),
    OF(request, "cpus", cpus, INT32),
    OF(request, "gpus", gpus, INT32),
    OF(request, "vram", vram_bytes, INT64),
    OF(request, "ranks", ranks, INT32),
    OF(request, "nodes", nodes, INT32));

PART(stamp, NULL,
    OF(stamp, "size", size_bytes, INT64),
    OF(stamp, "mtime_ns", mtime_ns, INT64),
    OF(stamp, "hash", hash, HASH));

PART(batch_entry, NULL,
    OF(batch_entry, "id", id, TEXT),
    OF(batch_entry, "input", stamp, OBJECT, .codec = &stamp_codec));

PART(dependency, NULL,
    OF(dependency, "path", path, TEXT),
    OF(dependency, "role", role, ENUM, .names = roles),
    OF(dependency, "slot", slot, UINT32),
    OF(dependency, "size", print.size_bytes, INT64),
    OF(dependency, "mark", print.mark, HASH),
    OF(dependency, "hash", print.hash, HASH),
    OF(dependency, "large", print.large, HASH),
    OF(dependency, "large_written", print.large_written, HASH),
    OF(dependency, "large_attributes", print.large_attributes, HASH),
    OF(dependency, "during", change, ENUM, .names = changes),
    OF(dependency, "word", word, TEXT));

PART(process, NULL,
    OF(process, "host", host, TEXT),
    OF(process, "machine", machine, TEXT),
    OF(process, "boot", boot, TEXT),
    OF(process, "pid_ns", pid_namespace, INT64),
    OF(process, "pid", pid, INT64),
    OF(process, "start", start_ticks, INT64));

PART(listed_words, NULL,
    OF(listed_words, "at", at, UINT32),
    OF(listed_words, "from", from, UINT32),
    OF(listed_words, "count", count, UINT32),
    OF(listed_words, "dot_slash", dot_slash, BOOL),
    OF(listed_words, "end_slash", end_slash, BOOL));

PART(shard, NULL,
    OF(shard, "index", index, UINT32),
    OF(shard, "count", count, UINT32));

PART(caps, NULL,
    OF(caps, "mem", mem_bytes, INT64),
    OF(caps, "time", time_s, INT64),
    OF(caps, "vram", vram_bytes, INT64),
    OF(caps, "attempts", attempts, INT64),
    OF(caps, "jobs", jobs, INT64),
    OF(caps, "core_hours", budget.amount[BUDGET_CORE_HOURS], DOUBLE, .decimals = 9),
    OF(caps, "gib_hours", budget.amount[BUDGET_GIB_HOURS], DOUBLE, .decimals = 9),
    OF(caps, "gpu_hours", budget.amount[BUDGET_GPU_HOURS], DOUBLE, .decimals = 9),
    OF(caps, "cost", budget.amount[BUDGET_COST], DOUBLE, .decimals = 9));

static const struct tier blank_tier = {.price = NAN};
PART(tier, &blank_tier,
    OF(tier, "name", name, TEXT),
    OF(tier, "cpus", cpus, INT32),
    OF(tier, "gpus", gpus, INT32),
    OF(tier, "mem", mem_bytes, INT64),
    OF(tier, "vram", vram_bytes, INT64),
    OF(tier, "max_time", max_time_s, INT64),
    OF(tier, "price", price, DOUBLE, .decimals = 9),
    OF(tier, "partition", partition, TEXT),
    OF(tier, "constraint", constraint, TEXT),
    OF(tier, "gpu_type", gpu_type, TEXT),
    OF(tier, "nodes", nodes, TEXT),
    OF(tier, "select", select, PAIRS),
    OF(tier, "selector", selector, PAIRS),
    OF(tier, "tolerations", tolerations, TEXTS),
    OF(tier, "least", least, OBJECT, .codec = &request_codec),
    OF(tier, "min_nodes", min_nodes, INT32),
    OF(tier, "cpu_step", cpu_step, INT32),
    OF(tier, "max_mem_per_cpu", mem_per_cpu_bytes, INT64),
    OF(tier, "whole_node", whole_node, BOOL),
    OF(tier, "omit_mem", omit_mem, BOOL));

PART(site, NULL,
    OF(site, "source", source, TEXT),
    OF(site, "tiers", tiers, LIST, .codec = &tier_codec));

PART(packed, NULL,
    OF(packed, "id", id, TEXT),
    OF(packed, "n", n, UINT32),
    OF(packed, "batch", batch, LIST, .codec = &batch_entry_codec),
    OF(packed, "request", request, OBJECT, .codec = &request_codec));

const struct codec record_batch_codec = CODEC(struct batch_entry, batch_entry_fields, NULL);
const struct codec record_request_codec = CODEC(struct request, request_fields, NULL);

#define IS(...) FIELD(struct event, __VA_ARGS__)
#define REQUEST(key, member) IS(key, member, OBJECT, .codec = &request_codec)
#define AT IS("at", at_s, DOUBLE, .decimals = 3)
#define WHY IS("why", why, TEXT)
#define OWN_FILES(key, member) IS(key, member, LIST, .codec = &dependency_codec, .bulky = true, \
    .if_unread = offsetof(struct event, is_abridged))
#define OF_TASK AT, IS("id", id, TEXT), IS("n", n, UINT32)

static const struct codec_field plain_fields[] = {AT, WHY};
static const struct codec_field note_fields[] = {OF_TASK, WHY};
static const struct codec_field stop_fields[] = {AT, IS("cause", stop, ENUM, .names = stop_causes), WHY};
static const struct codec_field handover_fields[] = {
    AT,
    IS("number", handover.number, UINT32),
    IS("refused", handover.refused, BOOL),
    IS("caps", handover.caps, OBJECT, .codec = &caps_codec),
    WHY,
};
static const struct codec_field stretch_fields[] = {OF_TASK, REQUEST("request", stretch), WHY};

static const struct codec_field header_fields[] = {
    AT,
    IS("format", header.format, INT64),
    IS("version", header.version, TEXT),
    IS("runner", header.run_number, UINT32),
    IS("job", header.job, UINT32),
    IS("process", header.process, OBJECT, .codec = &process_codec),
    IS("inside", header.inside, TEXT),
    IS("job_cluster", header.job_cluster, TEXT),
    IS("job_user", header.job_user, TEXT),
    IS("job_id", header.job_id, TEXT),
    IS("command_hash", header.command_hash, HASH),
    IS("program_hash", header.program_hash, HASH),
    IS("installed_hash", header.installed_hash, HASH),
    IS("shard", header.shard, OBJECT, .codec = &shard_codec),
    IS("tasks", header.tasks, TEXT),
    IS("cwd", header.cwd, TEXT),
    IS("continues", header.continues, UINT32),
    IS("cwd_mark", header.cwd_mark, HASH),
    IS("run_dir", header.run_dir, TEXT),
    IS("identity", header.identity, PAIRS),
    IS("caps", header.caps, OBJECT, .codec = &caps_codec),
    IS("site", header.site, OBJECT, .codec = &site_codec),
    IS("cluster", header.cluster, TEXT),
    IS("gpu_name", header.gpu_name, TEXT),
    IS("gpu_memory", header.gpu_bytes, INT64),
    IS("command_line", header.command_line, TEXTS),
    IS("listed_words", header.listed_words, OBJECT, .codec = &listed_words_codec),
    IS("later", header.later, TEXTS),
    IS("settings", header.settings, JSON),
    IS("names", header.names, PAIRS),
    IS("kept_unlisted", header.kept_unlisted, PAIRS),
    IS("known_files", header.known_files, LIST, .codec = &dependency_codec),
};

static const struct codec_field files_fields[] = {
    AT,
    IS("hash", files.hash, HASH),
    IS("files", files.list, LIST, .codec = &dependency_codec),
};

static const struct codec_field start_fields[] = {
    OF_TASK,
    REQUEST("request", start.request),
    IS("out", start.has_out, BOOL),
    IS("tier", start.tier, TEXT),
    IS("price", start.price, DOUBLE, .decimals = 9),
    IS("devices", start.devices, TEXT),
    IS("device_memory", start.device_bytes, INT64),
    IS("device_shared", start.device_shared, BOOL),
    IS("shrunk", start.shrunk, PAIRS),
    IS("resumed_from", start.resumed_from, HASH),
    IS("input", start.stamp, OBJECT, .codec = &stamp_codec),
    WHY,
    IS("missing", start.missing, TEXTS, .bulky = true),
    IS("batch", start.batch, LIST, .codec = &batch_entry_codec),
    IS("command", start.command, TEXTS, .bulky = true),
};

static const struct event blank_end = {
    .end = {.usage = {-1, -1, -1, -1, -1}, .cost = NAN, .exit_code = -1}};

static const struct codec_field end_fields[] = {
    OF_TASK,
    IS("status", end.status, STATUS),
    IS("exit", end.exit_code, INT32),
    IS("signal", end.signal, INT32),
    REQUEST("request", end.request),
    IS("started", end.started_s, DOUBLE, .decimals = 3),
    IS("elapsed", end.usage.elapsed_s, FLOAT, .decimals = 4),
    IS("cpu", end.usage.cpu_s, FLOAT, .decimals = 4),
    IS("peak_mem", end.usage.peak_mem_bytes, INT64),
    IS("peak_vram", end.usage.peak_vram_bytes, INT64),
    IS("mapped", end.usage.mapped_bytes, INT64),
    IS("input", end.stamp, OBJECT, .codec = &stamp_codec),
    IS("start_offset", end.start_offset, INT64),
    IS("out", end.has_out, BOOL),
    IS("tier", end.tier, TEXT),
    IS("cost", end.cost, FLOAT, .decimals = 9),
    IS("used_worker", end.notes.used_worker, BOOL),
    IS("stdout", end.streams[STREAM_STDOUT], BYTES),
    IS("stderr", end.streams[STREAM_STDERR], BYTES),
    IS("result", end.streams[STREAM_RESULT], BYTES),
    IS("stdout_file", end.streams[STREAM_STDOUT].in_file, BOOL),
    IS("stderr_file", end.streams[STREAM_STDERR].in_file, BOOL),
    IS("result_file", end.streams[STREAM_RESULT].in_file, BOOL),
    IS("detail", end.notes.detail, TEXT),
    IS("evidence", end.notes.evidence, TEXT),
    IS("confidence", end.notes.confidence, ENUM, .names = confidences),
    IS("need", end.notes.need_bytes, INT64),
    REQUEST("first", end.notes.first),
    IS("why", end.notes.why, TEXT),
    IS("shrunk", end.notes.shrunk, PAIRS),
    IS("device_memory", end.notes.device_bytes, INT64),
    IS("device_shared", end.notes.device_shared, BOOL),
    IS("checkpoint", end.notes.checkpoint, HASH),
    IS("resumed_from", end.notes.resumed_from, HASH),
    IS("analysis_errors", end.notes.analysis_errors, TEXT),
    IS("batch", end.notes.batch, LIST, .codec = &batch_entry_codec),
    IS("named_by", end.tracking.named_by, HASH),
    IS("shared", end.tracking.shared_hash, HASH),
    IS("checks", end.tracking.checks, HASH),
    IS("rejected", end.tracking.rejected, TEXT),
    IS("edits", end.tracking.edits, BOOL),
    IS("appends", end.tracking.appends, BOOL),
    OWN_FILES("files", end.tracking.own),
    OWN_FILES("results", end.tracking.results),
    IS("of_runner", end.of_run_number, UINT32),
    IS("of_job", end.of_job, UINT32),
};

static const struct codec_field decision_fields[] = {
    OF_TASK,
    IS("next", decided.decision.verb, ENUM, .names = verbs),
    REQUEST("old", decided.old),
    REQUEST("request", decided.decision.request),
    IS("shrunk", decided.decision.shrunk, PAIRS),
    IS("from_checkpoint", decided.decision.from_checkpoint, BOOL),
    IS("fresh_worker", decided.decision.fresh_worker, BOOL),
    IS("whole_card", decided.decision.whole_gpu, BOOL),
    IS("flag", decided.decision.flag, TEXT),
    IS("reason", decided.decision.reason, TEXT),
};

static const struct codec_field submit_fields[] = {
    AT,
    IS("first", submit.first, UINT32),
    IS("count", submit.count, UINT32),
    IS("name", submit.name, TEXT),
    IS("on", submit.on, TEXT),
    REQUEST("request", submit.request),
    IS("tier", submit.tier, TEXT),
    IS("throttle", submit.throttle, UINT32),
    IS("agents", submit.agents, UINT32),
    IS("slots", submit.slots, UINT32),
    IS("fed", submit.is_fed, BOOL),
    WHY,
};

static const struct codec_field pack_fields[] = {
    AT,
    IS("runner", pack.run_number, UINT32),
    IS("job", pack.job, UINT32),
    IS("chunk", pack.chunk, UINT32),
    IS("last", pack.is_last, BOOL),
    IS("tasks", pack.tasks, LIST, .codec = &packed_codec),
};

static const struct codec_field accepted_fields[] = {
    AT,
    IS("runner", accepted.run_number, UINT32),
    IS("first", accepted.first, UINT32),
    IS("job_id", accepted.job_id, TEXT),
    WHY,
};

static const struct codec_field job_end_fields[] = {
    AT,
    IS("runner", job_end.run_number, UINT32),
    IS("job", job_end.job, UINT32),
    IS("word", job_end.outcome, ENUM, .names = job_outcomes),
    WHY,
};

static const struct codec_field revoke_fields[] = {
    AT,
    IS("format", revoke.format, INT64),
    IS("cancelled", revoke.cancelled, BOOL),
};
/* clang-format on */

static const struct {
    const char *name;
    struct codec codec;
} kinds[EVENT_KIND_COUNT] = {
    [EVENT_UNKNOWN] = {"unknown", CODEC(struct event, plain_fields, NULL)},
    [EVENT_HEADER] = {"header", CODEC(struct event, header_fields, NULL)},
    [EVENT_HEARTBEAT] = {"heartbeat", CODEC(struct event, plain_fields, NULL)},
    [EVENT_STOP] = {"stop", CODEC(struct event, stop_fields, NULL)},
    [EVENT_HANDOVER] = {"handover", CODEC(struct event, handover_fields, NULL)},
    [EVENT_FILES] = {"files", CODEC(struct event, files_fields, NULL)},
    [EVENT_START] = {"start", CODEC(struct event, start_fields, NULL)},
    [EVENT_STRETCH] = {"stretch", CODEC(struct event, stretch_fields, NULL)},
    [EVENT_END] = {"end", CODEC(struct event, end_fields, &blank_end)},
    [EVENT_DECISION] = {"decision", CODEC(struct event, decision_fields, NULL)},
    [EVENT_REDO] = {"redo", CODEC(struct event, note_fields, NULL)},
    [EVENT_WITHDRAW] = {"withdraw", CODEC(struct event, note_fields, NULL)},
    [EVENT_RELIST] = {"relist", CODEC(struct event, note_fields, NULL)},
    [EVENT_INFEASIBLE] = {"infeasible", CODEC(struct event, note_fields, NULL)},
    [EVENT_WAITING] = {"waiting", CODEC(struct event, note_fields, NULL)},
    [EVENT_SUBMIT] = {"submit", CODEC(struct event, submit_fields, NULL)},
    [EVENT_PACK] = {"pack", CODEC(struct event, pack_fields, NULL)},
    [EVENT_RELEASE] = {"release", CODEC(struct event, pack_fields, NULL)},
    [EVENT_ACCEPTED] = {"accepted", CODEC(struct event, accepted_fields, NULL)},
    [EVENT_PENDING] = {"pending", CODEC(struct event, accepted_fields, NULL)},
    [EVENT_JOB_END] = {"job_end", CODEC(struct event, job_end_fields, NULL)},
    [EVENT_REVOKE] = {"revoke", CODEC(struct event, revoke_fields, NULL)},
};

/* Slurm's largest array has 4,000,001 elements. */
enum { MAX_JOBS_SUBMITTED = 1 << 22 };

void record_add(struct strbuf *out, const struct event *event)
{
    line_add(out, kinds[event->kind].name, &kinds[event->kind].codec, event);
}

static bool has_paths(const struct dep_list *list)
{
    for (size_t i = 0; i < list->count; i++)
        if (!list->items[i].path)
            return false;
    return true;
}

static bool is_whole(const struct event *event)
{
    if (event->kind == EVENT_END &&
        !(has_paths(&event->end.tracking.own) && has_paths(&event->end.tracking.results)))
        return false;
    switch (event->kind) {
    case EVENT_HEADER:
        return has_paths(&event->header.known_files);
    case EVENT_FILES:
        return has_paths(&event->files.list);
    case EVENT_START:
    case EVENT_STRETCH:
    case EVENT_END:
        return event->id && event->n && event->n < UINT32_MAX;
    case EVENT_DECISION:
    case EVENT_REDO:
    case EVENT_WITHDRAW:
    case EVENT_RELIST:
    case EVENT_INFEASIBLE:
    case EVENT_WAITING:
        return event->id && event->n < UINT32_MAX;
    case EVENT_SUBMIT:
        return event->submit.name && event->submit.count <= MAX_JOBS_SUBMITTED &&
               event->submit.count % submit_agents(&event->submit) == 0;
    case EVENT_PACK:
    case EVENT_RELEASE:
        for (size_t i = 0; i < event->pack.count; i++)
            if (!event->pack.tasks[i].id)
                return false;
        return event->pack.job;
    case EVENT_JOB_END:
        return event->job_end.run_number && event->job_end.job;
    default:
        return true;
    }
}

bool record_read(const struct line *line, struct event *event, bool with_bulky, struct arena *arena)
{
    if (line->damaged)
        return false;
    int kind = EVENT_UNKNOWN + 1;
    while (kind < EVENT_KIND_COUNT && !line_is(line, kinds[kind].name))
        kind++;
    kind %= EVENT_KIND_COUNT;
    if (!codec_read(line->text, &kinds[kind].codec, event, with_bulky, arena))
        return false;
    event->kind = kind;
    return is_whole(event);
}

int64_t record_format(const struct line *line)
{
    AUTO(arena_free) struct arena arena = {0};
    struct event event;
    char *copy = arena_dup(&arena, line->text);
    codec_read(copy, &kinds[EVENT_REVOKE].codec, &event, false, &arena);
    return event.revoke.format;
}

struct header *record_copy_header(const struct header *header, struct arena *arena)
{
    const struct codec *codec = &kinds[EVENT_HEADER].codec;
    AUTO(strbuf_free) struct strbuf text = {0};
    struct event event = {.header = *header};
    emit_object(&text, NULL);
    codec_write(&text, codec, &event);
    emit_object_end(&text);
    codec_read(arena_dup(arena, text.data), codec, &event, true, arena);
    return memcpy(arena_alloc(arena, sizeof *header), &event.header, sizeof *header);
}
