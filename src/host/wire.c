#include "host/wire.h"

#include <errno.h>
#include <linux/sockios.h>
#include <sys/ioctl.h>
#include <sys/socket.h>

enum { READ_BYTES = 4096, KEEP_BYTES = 1 << 20 };

struct frame_header {
    uint64_t kind, length;
};

bool wire_fill(struct wire *wire)
{
    struct strbuf *in = &wire->in;
    if (wire->taken) {
        memmove(in->data, in->data + wire->taken, in->length - wire->taken);
        strbuf_resize(in, in->length - wire->taken);
        wire->taken = 0;
    }
    if (!in->length && in->capacity > KEEP_BYTES)
        strbuf_free(in);
    strbuf_reserve(in, MAX(in->length, READ_BYTES));
    ssize_t got =
        recv(wire->fd, in->data + in->length, in->capacity - in->length - 1, MSG_DONTWAIT);
    if (got <= 0)
        return got < 0 && (errno == EAGAIN || errno == EINTR);
    strbuf_resize(in, in->length + got);
    return true;
}

bool wire_next(struct wire *wire, struct frame *frame)
{
    struct frame_header header;
    size_t left = wire->in.length - wire->taken;
    if (left < sizeof header)
        return false;
    const char *start = wire->in.data + wire->taken;
    memcpy(&header, start, sizeof header);
    if (left - sizeof header < header.length)
        return false;
    *frame = (struct frame){header.kind, start + sizeof header, header.length};
    wire->taken += sizeof header + header.length;
    return true;
}

static struct strbuf begin_frame(const void *bytes, size_t length)
{
    struct strbuf frame = {0};
    strbuf_reserve(&frame, 1000);
    strbuf_resize(&frame, sizeof(struct frame_header));
    if (length)
        strbuf_add(&frame, bytes, length);
    return frame;
}

static bool send_frame(const struct wire *wire, enum wire_kind kind, struct strbuf *frame)
{
    struct frame_header header = {kind, frame->length - sizeof header};
    memcpy(frame->data, &header, sizeof header);
    for (size_t done = 0; done < frame->length;) {
        ssize_t sent = send(wire->fd, frame->data + done, frame->length - done, MSG_NOSIGNAL);
        if (sent < 0 && errno != EINTR)
            return false;
        done += MAX(sent, 0);
    }
    return true;
}

bool wire_send(const struct wire *wire, enum wire_kind kind, const void *bytes, size_t length)
{
    AUTO(strbuf_free) struct strbuf frame = begin_frame(bytes, length);
    return send_frame(wire, kind, &frame);
}

bool wire_is_drained(const struct wire *wire)
{
    int unread = 0;
    return ioctl(wire->fd, SIOCOUTQ, &unread) != 0 || unread == 0;
}

/* A string follows its struct only if the pointer to it there is not NULL. */
static void put_string(struct strbuf *frame, const char *text)
{
    if (text)
        strbuf_add(frame, text, strlen(text) + 1);
}

static const char *take_bytes(const char **at, size_t length)
{
    *at += length;
    return *at - length;
}

static void take_string(const char **at, const char **text)
{
    if (*text)
        *text = take_bytes(at, strlen(*at) + 1);
}

struct launch_head {
    struct launch launch;
    size_t argv_count, env_count;
};

static size_t count_words(char *const *words)
{
    size_t count = 0;
    while (words && words[count])
        count++;
    return count;
}

bool wire_send_launch(const struct wire *wire, const struct launch *launch)
{
    struct launch_head head = {*launch, count_words(launch->argv), count_words(launch->env)};
    AUTO(strbuf_free) struct strbuf frame = begin_frame(&head, sizeof head);
    for (size_t i = 0; i < head.argv_count; i++)
        put_string(&frame, launch->argv[i]);
    for (size_t i = 0; i < head.env_count; i++)
        put_string(&frame, launch->env[i]);
    put_string(&frame, launch->cwd);
    put_string(&frame, launch->out_dir);
    put_string(&frame, launch->tmpdir);
    put_string(&frame, launch->stdout_path);
    put_string(&frame, launch->stderr_path);
    put_string(&frame, launch->message);
    return send_frame(wire, WIRE_LAUNCH, &frame);
}

static char **take_words(const char **at, char **words, size_t count)
{
    for (size_t i = 0; i < count; i++)
        words[i] = (char *)take_bytes(at, strlen(*at) + 1);
    words[count] = NULL;
    return words;
}

void wire_read_launch(const struct frame *frame, struct launch_copy *copy)
{
    struct launch_head head;
    memcpy(&head, frame->bytes, sizeof head);
    copy->text.length = 0;
    strbuf_add(&copy->text, frame->bytes + sizeof head, frame->length - sizeof head);
    copy->words = xrealloc(copy->words, head.argv_count + head.env_count + 2, sizeof(char *));

    const char *at = copy->text.data;
    struct launch *launch = &copy->launch;
    *launch = head.launch;
    launch->argv = take_words(&at, copy->words, head.argv_count);
    launch->env = take_words(&at, copy->words + head.argv_count + 1, head.env_count);
    take_string(&at, &launch->cwd);
    take_string(&at, &launch->out_dir);
    take_string(&at, &launch->tmpdir);
    take_string(&at, &launch->stdout_path);
    take_string(&at, &launch->stderr_path);
    take_string(&at, &launch->message);
}

void launch_copy_free(struct launch_copy *copy)
{
    strbuf_free(&copy->text);
    free(copy->words);
}

static void put_capture(struct strbuf *frame, const struct capture *capture)
{
    if (capture->length)
        strbuf_add(frame, capture->bytes, capture->length);
    strbuf_putc(frame, '\0');
}

bool wire_send_report(const struct wire *wire, const struct launch_report *report)
{
    const struct pool_event *event = &report->event;
    AUTO(strbuf_free) struct strbuf frame = begin_frame(report, sizeof *report);
    put_capture(&frame, &event->out);
    put_capture(&frame, &event->err);
    put_string(&frame, event->evidence.stop_detail);
    put_string(&frame, event->evidence.shortage_path);
    put_string(&frame, event->answer);
    put_string(&frame, event->unfinished);
    return send_frame(wire, WIRE_REPORT, &frame);
}

void wire_read_report(const struct frame *frame, struct launch_report *report)
{
    memcpy(report, frame->bytes, sizeof *report);
    const char *at = frame->bytes + sizeof *report;
    struct pool_event *event = &report->event;
    event->out.bytes = take_bytes(&at, event->out.length + 1);
    event->err.bytes = take_bytes(&at, event->err.length + 1);
    take_string(&at, &event->evidence.stop_detail);
    take_string(&at, &event->evidence.shortage_path);
    take_string(&at, &event->answer);
    take_string(&at, &event->unfinished);
}
