#include "host/worker.h"

#include <fcntl.h>
#include <sys/epoll.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "base/emit.h"
#include "base/json.h"
#include "os/file.h"

extern const char embedded_worker_py[];

enum { WORKER_IN = 3, WORKER_OUT = 4, READ_BYTES = 65536, KEEP_BYTES = 1 << 20 };

struct worker {
    int send_fd, answer_fd;    /* our ends, or -1 */
    int its_in_fd, its_out_fd; /* and the worker's */
    int order_fd;              /* see watch_order; or -1 */
    bool awaits_order, spoke_early;
    uint64_t key;
    int64_t uses;
    struct strbuf message, answer;
    size_t sent_bytes;
    bool answered, said_more;
};

static void reset(struct worker *worker)
{
    *worker = (struct worker){
        .send_fd = -1, .answer_fd = -1, .its_in_fd = -1, .its_out_fd = -1, .order_fd = -1};
}

struct worker *worker_new(void)
{
    struct worker *worker = xmalloc(sizeof *worker);
    reset(worker);
    return worker;
}

bool worker_is_started(const struct worker *worker)
{
    return worker->answer_fd >= 0;
}

static void add_command(struct strvec *argv, const struct launch *launch)
{
    for (char *const *word = launch->argv; *word; word++) {
        strvec_push(argv, *word);
        if (launch->bundled_worker && str_equal(*word, "-c"))
            strvec_push(argv, embedded_worker_py);
    }
}

/* Lets us tell whether the worker read a task before it wrote the next line. epoll lists events in
 * the order in which they came, and a pipe of one page has one as soon as it has been read. */
static void watch_order(struct worker *worker)
{
    if (fcntl(worker->send_fd, F_SETPIPE_SZ, 1) < 0)
        return;
    worker->order_fd = epoll_create1(EPOLL_CLOEXEC);
    epoll_ctl(worker->order_fd, EPOLL_CTL_ADD, worker->send_fd,
              &(struct epoll_event){.events = EPOLLOUT | EPOLLET});
    epoll_ctl(worker->order_fd, EPOLL_CTL_ADD, worker->answer_fd,
              &(struct epoll_event){.events = EPOLLIN | EPOLLET});
}

/* Notes which came first. It must precede any use of the pipes, which withdraws their events. */
static void note_order(struct worker *worker)
{
    struct epoll_event first;
    if (!worker->awaits_order || epoll_wait(worker->order_fd, &first, 1, 0) != 1)
        return;
    worker->awaits_order = false;
    worker->spoke_early |= first.events & EPOLLIN;
}

pid_t worker_start(struct worker *worker, const struct launch *launch, struct spawn spawn,
                   const char *tmpdir)
{
    if (!fd_open_pipe(&worker->its_in_fd, &worker->send_fd) ||
        !fd_open_pipe(&worker->answer_fd, &worker->its_out_fd))
        return -1;
    fcntl(worker->send_fd, F_SETFL, O_NONBLOCK);
    fcntl(worker->answer_fd, F_SETFL, O_NONBLOCK);
    if (!launch->bundled_worker)
        watch_order(worker);
    worker->key = launch->worker_key;
    spawn_add_fd(&spawn, worker->its_in_fd, WORKER_IN);
    spawn_add_fd(&spawn, worker->its_out_fd, WORKER_OUT);

    AUTO(strvec_free) struct strvec argv = {0};
    AUTO(strvec_free) struct strvec env = {0};
    add_command(&argv, launch);
    for (char *const *change = launch->env; *change; change++)
        strvec_push(&env, *change);
    strvec_take(&env, str_printf("SNUG_WORKER_IN=%d", WORKER_IN));
    strvec_take(&env, str_printf("SNUG_WORKER_OUT=%d", WORKER_OUT));
    spawn.argv = argv.items;
    return spawn_start_with(&spawn, env.items, tmpdir);
}

static size_t bytes_waiting(int fd)
{
    int waiting = 0;
    ioctl(fd, FIONREAD, &waiting);
    return waiting;
}

bool worker_suits(const struct worker *worker, const struct launch *launch)
{
    return worker->send_fd >= 0 && launch->message && !launch->fresh_worker &&
           worker->key == launch->worker_key && worker->sent_bytes == worker->message.length &&
           !worker->said_more && !worker->spoke_early && !bytes_waiting(worker->answer_fd);
}

bool worker_is_worn(const struct worker *worker, const struct launch *launch)
{
    return launch->worker_uses > 0 && worker->uses >= launch->worker_uses;
}

static void add_tmpdir(struct strbuf *message, const char *tmpdir)
{
    strbuf_resize(message, message->length - strlen("}}"));
    emit_string(message, "TMPDIR", tmpdir);
    emit_object_end(message);
    emit_object_end(message);
}

void worker_ask(struct worker *worker, const char *message, const char *tmpdir)
{
    if (worker->answer.capacity > KEEP_BYTES)
        strbuf_free(&worker->answer);
    worker->message.length = worker->answer.length = worker->sent_bytes = 0;
    strbuf_puts(&worker->message, message);
    if (tmpdir)
        add_tmpdir(&worker->message, tmpdir);
    strbuf_putc(&worker->message, '\n');
    worker->answered = false;
    bool watches = worker->order_fd >= 0 && worker->uses;
    worker->uses = *message ? worker->uses + 1 : 0;
    worker->awaits_order = false;
    if (watches) {
        struct epoll_event earlier[2];
        epoll_wait(worker->order_fd, earlier, ARRAY_LEN(earlier), 0);
        worker->spoke_early = bytes_waiting(worker->answer_fd);
    }
    worker_send(worker);
    worker->awaits_order = watches;
}

struct pollfd worker_wanted_to_send(const struct worker *worker)
{
    bool more = worker->sent_bytes < worker->message.length;
    return (struct pollfd){.fd = more ? worker->send_fd : -1, .events = POLLOUT};
}

struct pollfd worker_wanted_to_hear(const struct worker *worker)
{
    return (struct pollfd){.fd = worker->answered ? -1 : worker->answer_fd, .events = POLLIN};
}

void worker_send(struct worker *worker)
{
    note_order(worker);
    ssize_t sent = write(worker->send_fd, worker->message.data + worker->sent_bytes,
                         worker->message.length - worker->sent_bytes);
    worker->sent_bytes += MAX(sent, 0);
}

void worker_hear(struct worker *worker)
{
    if (worker->answer_fd < 0 || worker->answered)
        return;
    note_order(worker);
    struct strbuf *answer = &worker->answer;
    strbuf_reserve(answer, READ_BYTES);
    char *fresh = answer->data + answer->length;
    ssize_t got = read(worker->answer_fd, fresh, READ_BYTES);
    if (got <= 0)
        return;
    char *end = memchr(fresh, '\n', got);
    worker->answered = end != NULL;
    worker->said_more = end && end + 1 < fresh + got;
    size_t length = (size_t)((end ? end : fresh + got) - answer->data);
    strbuf_resize(answer, MIN(length, (size_t)WORKER_MAX_ANSWER_BYTES + 1));
}

const char *worker_answer(const struct worker *worker)
{
    static const char out_of_turn[] =
        "{\"error\": \"the worker wrote a line before it had read this "
        "task; it must write one line for each\"}";
    if (!worker->answered)
        return NULL;
    return worker->spoke_early ? out_of_turn : strbuf_text(&worker->answer);
}

bool worker_says_error(const char *answer)
{
    AUTO(error_clear) struct error err = {0};
    AUTO(json_free) struct json *root = NULL;
    return strstr(answer, "\"error\"") && json_parse(answer, strlen(answer), &root, &err) &&
           json_get(root, "error");
}

bool worker_never_looked(const struct worker *worker)
{
    return worker->its_in_fd >= 0 && bytes_waiting(worker->its_in_fd) >= worker->sent_bytes;
}

void worker_hang_up(struct worker *worker)
{
    fd_close(&worker->send_fd);
}

void worker_close(struct worker *worker)
{
    fd_close(&worker->send_fd);
    fd_close(&worker->answer_fd);
    fd_close(&worker->order_fd);
    fd_close(&worker->its_in_fd);
    fd_close(&worker->its_out_fd);
    strbuf_free(&worker->message);
    strbuf_free(&worker->answer);
    reset(worker);
}
